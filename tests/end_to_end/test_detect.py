"""The output of `kiln detect`, and what its flags do."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from demo.scenes import PICTURE_SIZE
from models import DEMO_CFG, DEMO_NAMES, DEMO_WEIGHTS

LABELS = DEMO_NAMES.read_text().splitlines()


@pytest.fixture
def detect(kiln, pictures):
    """Run the demo's detector on the CPU, by default over the four scenes."""

    def call(*flags, data=pictures):
        return kiln.json(
            "detect", DEMO_CFG, DEMO_WEIGHTS, "--device", "cpu", "--data", data, *flags
        )

    return call


def objects_of(results):
    objects = [item for result in results for item in result["objects"]]
    assert objects
    return objects


def boxes_of(results):
    return np.array([item["box"] for item in objects_of(results)])


def test_reports_each_picture_in_order(detect, pictures):
    names = [Path(result["file"]).name for result in detect()]
    assert names == sorted(file.name for file in pictures.iterdir())


def test_objects_have_class_label_score_and_box(detect):
    for item in objects_of(detect()):
        assert item["label"] == LABELS[item["class"]]
        assert 0 < item["score"] <= 1
        x1, y1, x2, y2 = item["box"]
        assert x1 < x2
        assert y1 < y2


def test_labels_flag_overrides_the_names_file(detect, tmp_path):
    (tmp_path / "loud.txt").write_text(DEMO_NAMES.read_text().upper())
    for item in objects_of(detect("--labels", "loud.txt")):
        assert item["label"] == LABELS[item["class"]].upper()


def test_threshold_keeps_the_higher_scores(detect):
    low, high = (objects_of(detect("--threshold", value)) for value in (0.005, 0.7))
    assert len(high) < len(low)
    assert high == [item for item in low if item["score"] > 0.7]


def test_boxes_are_clipped_unless_asked_otherwise(detect):
    clipped = boxes_of(detect("--threshold", 0.005))
    whole = boxes_of(detect("--threshold", 0.005, "--no-clip"))
    assert not np.array_equal(clipped, whole)
    np.testing.assert_allclose(clipped, whole.clip(0, np.tile(PICTURE_SIZE, 2)), atol=0.01)


def test_engine_finds_what_its_model_finds(kiln, detect, demo_engine, pictures):
    from_engine = kiln.json("detect", demo_engine, "--data", pictures, "--device", "cpu")
    np.testing.assert_allclose(boxes_of(from_engine), boxes_of(detect()), atol=0.1)


@pytest.mark.parametrize("size", [(1, 1), (640, 480), (3, 2000)], ids=str)
def test_blank_picture_has_no_objects(detect, tmp_path, size):
    Image.new("RGB", size, "skyblue").save(tmp_path / "sky.png")
    [result] = detect(data="sky.png")
    assert result["objects"] == []


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", ".png"), ("P", ".png"), ("RGBA", ".png"), ("L", ".jpg")]
)
def test_other_pixel_formats_read_as_their_rgb(detect, pictures, tmp_path, mode, suffix):
    other = tmp_path / f"other{suffix}"
    with Image.open(pictures / "street-000.png") as scene:
        scene.convert(mode).save(other)
    with Image.open(other) as written:
        written.convert("RGB").save(tmp_path / "rgb.png")
    np.testing.assert_allclose(
        boxes_of(detect(data=other)), boxes_of(detect(data="rgb.png")), atol=1
    )


def test_save_draws_the_boxes(detect, pictures, tmp_path):
    results = detect("--save", "annotated")
    saved = {file.stem: file for file in (tmp_path / "annotated").iterdir()}
    assert saved.keys() == {file.stem for file in pictures.iterdir()}

    with (
        Image.open(pictures / "street-000.png") as before,
        Image.open(saved["street-000"]) as after,
    ):
        assert after.size == before.size
        difference = np.asarray(after.convert("RGB"), int) - np.asarray(before, int)
    changed = np.abs(difference).max(axis=2) > 24
    assert changed.mean() < 0.25
    for x1, y1, x2, y2 in boxes_of(results[:1]).round().astype(int):
        left_edge = changed[y1:y2, max(x1 - 2, 0) : x1 + 3].any(axis=1)
        right_edge = changed[y1:y2, x2 - 3 : x2 + 2].any(axis=1)
        assert (left_edge | right_edge).mean() > 0.5
