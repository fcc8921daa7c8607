#!/usr/bin/env python3
"""Score the output of `kiln detect --json` against YOLO label files, as mAP@0.5.

    kiln detect MODEL --data DATA/images --threshold 0.005 --no-clip --json | coco_map.py DATA

DATA/labels holds NAME.txt for each picture DATA/images/NAME.*, with one `class cx cy w h` line
per object, in fractions of the picture. In score order, a detection takes the best unmatched label
of its class at IoU >= 0.5. AP is the all-point area under the precision envelope; the mean is
over the classes that have labels.
"""

import argparse
import json
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

MIN_IOU = 0.5
PICTURE_SUFFIXES = {".jpeg", ".jpg", ".png"}

Box = Sequence[float]  # x1, y1, x2, y2 in pixels
BoxesByPicture = dict[str, list[Box]]


class Detection(NamedTuple):
    picture: str
    score: float
    box: Box


def iou(a: Box, b: Box) -> float:
    across = min(a[2], b[2]) - max(a[0], b[0])
    down = min(a[3], b[3]) - max(a[1], b[1])
    if across <= 0 or down <= 0:
        return 0.0
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return across * down / (areas - across * down)


def average_precision(detections: list[Detection], labels: BoxesByPicture) -> float:
    """Return the AP of one class."""
    unmatched = {picture: list(boxes) for picture, boxes in labels.items()}
    precision_at_each_hit: list[float] = []
    for rank, detection in enumerate(sorted(detections, key=lambda d: -d.score), start=1):
        candidates = unmatched.get(detection.picture, [])
        overlaps = [iou(detection.box, box) for box in candidates]
        if overlaps and max(overlaps) >= MIN_IOU:
            del candidates[overlaps.index(max(overlaps))]
            precision_at_each_hit.append((len(precision_at_each_hit) + 1) / rank)
    # Each hit raises recall by one label's worth, at the best precision from there on.
    envelope = accumulate(reversed(precision_at_each_hit), max)
    return sum(envelope) / sum(len(boxes) for boxes in labels.values())


def read_labels(data: Path) -> dict[int, BoxesByPicture]:
    """Return the labelled boxes by class. A picture without a label file holds no objects."""
    labels: dict[int, BoxesByPicture] = defaultdict(lambda: defaultdict(list))
    for picture in sorted((data / "images").iterdir()):
        file = data / "labels" / f"{picture.stem}.txt"
        if picture.suffix.lower() not in PICTURE_SUFFIXES or not file.exists():
            continue
        with Image.open(picture) as image:
            width, height = image.size
        for line in filter(str.strip, file.read_text().splitlines()):
            class_id, x, y, w, h = map(float, line.split())
            box = (
                (x - w / 2) * width,
                (y - h / 2) * height,
                (x + w / 2) * width,
                (y + h / 2) * height,
            )
            labels[int(class_id)][picture.stem].append(box)
    return labels


def average_precisions(results: list[dict[str, Any]], data: Path) -> dict[int, float]:
    """Return the AP of each class that has labels. `results` is what `kiln detect` printed."""
    detections: dict[int, list[Detection]] = defaultdict(list)
    for result in results:
        picture = Path(result["file"]).stem
        for item in result["objects"]:
            detections[item["class"]].append(Detection(picture, item["score"], item["box"]))
    return {
        class_id: average_precision(detections[class_id], boxes)
        for class_id, boxes in sorted(read_labels(data).items())
    }


def mean_average_precision(results: list[dict[str, Any]], data: Path) -> float:
    return statistics.fmean(average_precisions(results, data).values())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder that holds images/ and labels/")
    parser.add_argument("detections", nargs="?", type=Path, help="default: standard input")
    parser.add_argument("--per-class", action="store_true", help="also print each class's AP")
    arguments = parser.parse_args()
    try:
        text = arguments.detections.read_text() if arguments.detections else sys.stdin.read()
        precisions = average_precisions(json.loads(text), arguments.data)
    except json.JSONDecodeError as error:
        sys.exit(f"error: the detections are not JSON: {error}")
    except OSError as error:
        sys.exit(f"error: {error}")
    if not precisions:
        sys.exit(f"error: {arguments.data / 'labels'} holds no labels for these pictures")
    if arguments.per_class:
        for class_id, precision in precisions.items():
            print(f"class {class_id}: AP {precision:.4f}")
    print(f"mAP@0.5 {statistics.fmean(precisions.values()):.4f} over {len(precisions)} classes")


if __name__ == "__main__":
    main()
