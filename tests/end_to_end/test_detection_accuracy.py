"""`kiln detect` finds the objects in photographs and in the demo's scenes."""

import numpy as np
import pytest
from PIL import Image

from coco_map import iou, mean_average_precision
from corpus_case import CorpusCase
from demo import scenes
from models import DEMO_CFG, DEMO_WEIGHTS

# OpenCV gets 0.362, and rounding alone moves that by 0.01.
MIN_COCO_MAP = 0.345
MIN_DEMO_MAP = 0.97

REFERENCE_THRESHOLD = 0.25
# JPEG decoders and resizers differ in the last bit of a pixel, and small networks feel that.
SCORE_TOLERANCE = 0.04
MIN_BOX_IOU = 0.9


@pytest.fixture(scope="module")
def unseen_scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    scenes.write_unseen_scenes(folder, 60)
    return folder


def measure_map(kiln, model_files, data, target):
    flags = ["--data", data / "images", "--threshold", 0.005, "--no-clip", *target.flags]
    results = kiln.json("detect", *model_files, *flags)
    assert len(results) == len(list((data / "images").iterdir()))
    return mean_average_precision(results, data)


def is_same_object(a, b):
    return (
        a["class"] == b["class"]
        and iou(a["box"], b["box"]) >= MIN_BOX_IOU
        and abs(a["score"] - b["score"]) <= SCORE_TOLERANCE
    )


def test_yolo_fastest_on_coco(kiln, corpus, target, report_figure):
    model_files = CorpusCase(corpus, "yolo-fastest-1.1").model_files
    score = measure_map(kiln, model_files, corpus / "images" / "coco", target)
    report_figure(f"mAP@0.5 {score:.4f}")
    assert score >= MIN_COCO_MAP


def test_demo_model_on_unseen_scenes(kiln, unseen_scenes, target, report_figure):
    score = measure_map(kiln, [DEMO_CFG, DEMO_WEIGHTS], unseen_scenes, target)
    report_figure(f"mAP@0.5 {score:.4f}")
    assert score >= MIN_DEMO_MAP


@pytest.mark.parametrize("name", ["yolo-fastest-1.1", "yoloface-50k"])
def test_finds_the_reference_boxes(kiln, corpus, name, target):
    case = CorpusCase(corpus, name)
    # A box near the reference's threshold may fall on either side of it here.
    flags = ["--threshold", REFERENCE_THRESHOLD - SCORE_TOLERANCE, "--no-clip", *target.flags]
    for reference in case.detections():
        picture = corpus / reference["image"]
        with Image.open(picture) as image:
            to_pixels = np.tile(image.size, 2)
        expected = [
            {"class": item["class_id"], "score": item["score"], "box": to_pixels * item["box"]}
            for item in reference["detections"]
        ]
        [result] = kiln.json("detect", *case.model_files, "--data", picture, *flags)
        found = result["objects"]
        confident = [x for x in found if x["score"] > REFERENCE_THRESHOLD + SCORE_TOLERANCE]

        missed = [x for x in expected if not any(is_same_object(x, y) for y in found)]
        extra = [x for x in confident if not any(is_same_object(x, y) for y in expected)]
        assert not missed, f"{picture.name}: found only {found}"
        assert not extra, f"{picture.name}: expected only {expected}"
