"""The output of `kiln detect`, and what its flags do."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from coco_map import iou
from demo.scenes import PICTURE_SIZE
from driver import Kiln
from models import DEMO_CFG, DEMO_NAMES, DEMO_WEIGHTS, write_small_network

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


def test_fp16_nhwc_engine_finds_the_same_objects(kiln, detect, pictures, target):
    engine = kiln.build([DEMO_CFG, DEMO_WEIGHTS], target, "--io", "fp16-nhwc", "--batch", 3)
    found = objects_of(kiln.json("detect", engine, "--data", pictures, "--threshold", 0.7))
    for expected in objects_of(detect("--threshold", 0.8)):
        boxes = [item["box"] for item in found if item["class"] == expected["class"]]
        # Rounding may let a neighbouring cell's box win the suppression.
        assert max(iou(box, expected["box"]) for box in boxes) > 0.7


def test_engine_finds_what_its_model_finds(kiln, detect, demo_engine, pictures):
    from_engine = kiln.json("detect", demo_engine, "--data", pictures, "--device", "cpu")
    np.testing.assert_allclose(boxes_of(from_engine), boxes_of(detect()), atol=0.1)


@pytest.mark.parametrize("size", [(1, 1), (640, 480), (3, 2000)], ids=str)
def test_blank_picture_has_no_objects(detect, tmp_path, size):
    Image.new("RGB", size, "skyblue").save(tmp_path / "sky.png")
    [result] = detect(data="sky.png")
    assert result["objects"] == []


def test_nms_flag_sets_the_overlap_that_is_allowed(detect):
    strict, default, lax = (
        len(objects_of(detect(*flags))) for flags in (["--nms", 0], [], ["--nms", 1])
    )
    assert strict < default < lax


def test_text_names_each_picture_and_object(kiln, demo_engine, pictures):
    arguments = "detect", demo_engine, "--data", pictures
    text, results = kiln.call(*arguments).stdout, kiln.json(*arguments)
    assert all(f"{result['file']}: {len(result['objects'])} objects" in text for result in results)
    assert all(item["label"] in text for item in objects_of(results))


def test_bad_picture_does_not_stop_the_others(kiln, demo_engine, pictures, tmp_path):
    folder = shutil.copytree(pictures, tmp_path / "mixed")
    (folder / "street-001.jpg").write_text("not a picture")
    result = kiln.call("detect", demo_engine, "--data", folder, "--json", status=1)
    assert "street-001.jpg" in result.stderr
    found = {Path(item["file"]).name: item["objects"] for item in json.loads(result.stdout)}
    assert sorted(found) == ["street-000.png", "street-002.png", "street-003.jpg"]
    [alone] = kiln.json("detect", demo_engine, "--data", folder / "street-003.jpg")
    assert [x["class"] for x in found["street-003.jpg"]] == [x["class"] for x in alone["objects"]]


def test_model_that_is_no_detector_is_refused(kiln, pictures, tmp_path):
    message = kiln.error("detect", write_small_network(tmp_path / "small.onnx"), "--data", pictures)
    assert "small.onnx" in message
    assert "[yolo]" in message


def test_build_flags_are_refused_with_an_engine(kiln, demo_engine, pictures):
    result = kiln.call("detect", demo_engine, "--data", pictures, "--precision", "fp16", status=2)
    assert "--precision" in result.stderr


def test_save_overwrites_neither_originals_nor_namesakes(kiln, demo_engine, pictures, tmp_path):
    original = pictures / "street-000.png"
    for name in "ab":
        (tmp_path / name).mkdir()
        shutil.copy(original, tmp_path / name / "x.png")
    kiln.call("detect", demo_engine, "--data", "a", "b", "--save", "a")
    assert {file.name for file in (tmp_path / "a").iterdir()} == {"x.png", "x-2.png", "x-3.png"}
    assert (tmp_path / "a" / "x.png").read_bytes() == original.read_bytes()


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


def test_example_program_agrees_with_the_command(kiln, binary, pictures, tmp_path):
    example = binary.with_name("example-detect")
    if not example.exists():
        pytest.skip(f"{example} has not been built")
    picture = pictures / "street-000.png"
    Kiln(example, tmp_path, tmp_path).call(DEMO_CFG, DEMO_WEIGHTS, picture, "example.png")
    kiln.call(
        "detect", DEMO_CFG, DEMO_WEIGHTS, "--data", picture, "--threshold", 0.5, "--save", "."
    )
    annotated = (tmp_path / "example.png").read_bytes()
    assert annotated == (tmp_path / picture.name).read_bytes()
