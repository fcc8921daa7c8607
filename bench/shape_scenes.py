"""Scenes of plain shapes, which a detector learns from scratch in a few minutes on one core."""

from pathlib import Path
from random import Random
from typing import NamedTuple

from PIL import Image, ImageDraw

# No name is one of COCO's, and one has a blank, so labels can only have come from the export.
CLASSES = ["disc", "crate", "warning sign"]
# Wide, tall and square, so that each side gets a border.
SIZES = [(320, 192), (200, 300), (256, 256), (400, 300)]

Box = tuple[float, float, float, float]


class Scene(NamedTuple):
    picture: Image.Image
    objects: list[tuple[int, Box]]


def generate(seed: int) -> Scene:
    rng = Random(seed)
    width, height = SIZES[seed % len(SIZES)]
    picture = Image.new("RGB", (width, height), _colour(rng, 0, 90))
    canvas = ImageDraw.Draw(picture)
    for _ in range(12):
        ends = [(rng.uniform(0, width), rng.uniform(0, height)) for _ in range(2)]
        canvas.line(ends, _colour(rng, 0, 110), rng.randint(2, 12))

    objects: list[tuple[int, Box]] = []
    for _ in range(8):
        across = rng.uniform(0.16, 0.36) * max(width, height)
        down = across * rng.uniform(0.8, 1.25)
        left, top = rng.uniform(0, width - across), rng.uniform(0, height - down)
        box = (left, top, left + across, top + down)
        if any(_touches(box, other) for _, other in objects):
            continue
        class_id = rng.randrange(len(CLASSES))
        _draw(canvas, class_id, box, rng)
        objects.append((class_id, box))
    return Scene(picture, objects)


def write_scenes(folder: Path, seeds: range) -> None:
    """Write FOLDER/images, and FOLDER/labels with a `class cx cy w h` line for each object."""
    for subfolder in ("images", "labels"):
        (folder / subfolder).mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        picture, objects = generate(seed)
        picture.save(folder / "images" / f"{seed}.png", compress_level=1)
        width, height = picture.size
        lines = [
            f"{class_id} {(x1 + x2) / 2 / width} {(y1 + y2) / 2 / height} "
            f"{(x2 - x1) / width} {(y2 - y1) / height}\n"
            for class_id, (x1, y1, x2, y2) in objects
        ]
        (folder / "labels" / f"{seed}.txt").write_text("".join(lines))


def _colour(rng: Random, darkest: int, lightest: int) -> tuple[int, ...]:
    return tuple(rng.randint(darkest, lightest) for _ in range(3))


def _touches(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def _draw(canvas: ImageDraw.ImageDraw, class_id: int, box: Box, rng: Random) -> None:
    # Each class leans to one channel, so that swapped channels would show.
    fill = tuple(rng.randint(*(190, 255) if c == class_id else (60, 170)) for c in range(3))
    x1, y1, x2, y2 = box
    if class_id == 0:
        canvas.ellipse(box, fill)
    elif class_id == 1:
        canvas.rectangle(box, fill)
    else:
        canvas.polygon([(x1, y2), (x2, y2), ((x1 + x2) / 2, y1)], fill)
