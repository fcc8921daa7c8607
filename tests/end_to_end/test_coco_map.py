"""The scorer that the accuracy tests rely on, against cases worked out on paper."""

import pytest
from PIL import Image

from coco_map import Detection, average_precision, iou, mean_average_precision

LEFT, MIDDLE, RIGHT = (0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10)
NOWHERE = (70, 70, 80, 80)


def ranked(*boxes):
    return [Detection("a", 1 / rank, box) for rank, box in enumerate(boxes, start=1)]


@pytest.mark.parametrize(("box", "expected"), [(LEFT, 1), ((5, 0, 15, 10), 1 / 3), (NOWHERE, 0)])
def test_iou(box, expected):
    assert iou(LEFT, box) == pytest.approx(expected)


def test_precision_is_taken_from_the_envelope():
    # The hits come at precisions 1, 2/3 and 3/4; the envelope lifts the second to 3/4.
    detections = ranked(LEFT, NOWHERE, MIDDLE, RIGHT)
    labels = {"a": [LEFT, MIDDLE, RIGHT]}
    assert average_precision(detections, labels) == pytest.approx((1 + 3 / 4 + 3 / 4) / 3)


def test_a_label_is_matched_once():
    assert average_precision(ranked(LEFT, LEFT), {"a": [LEFT, RIGHT]}) == 0.5


def test_a_label_of_another_picture_is_no_match():
    assert average_precision(ranked(LEFT), {"b": [LEFT]}) == 0


def test_the_mean_is_over_labelled_classes(tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "labels").mkdir()
    Image.new("RGB", (200, 100)).save(tmp_path / "images" / "a.png")
    (tmp_path / "labels" / "a.txt").write_text("0 0.25 0.5 0.1 0.4\n1 0.75 0.5 0.1 0.4\n")
    objects = [{"class": number, "score": 0.9, "box": [40, 30, 60, 70]} for number in (0, 7)]
    assert mean_average_precision([{"file": "images/a.png", "objects": objects}], tmp_path) == 0.5
