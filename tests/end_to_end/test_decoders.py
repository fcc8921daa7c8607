"""`kiln detect` on each family of detector, against a decoding in NumPy.

The models give fixed outputs for a white picture, and zeros for a black one.
"""

from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from corpus_case import CorpusCase

WIDTH, HEIGHT = 64, 32
SIZE = np.array([WIDTH, HEIGHT] * 2)
CELLS = 8 * 4 + 4 * 2 + 2 * 1
ZOOM = 2
LABELS = ["cat", "dog's bowl", "écureuil"]
THRESHOLD = 0.6


class Case(NamedTuple):
    """The outputs for one sample, and what each row of them means."""

    outputs: dict
    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    metadata: dict | None = None


def uniform(low, high, *shape):
    """Numbers that FP16 holds exactly, so that no precision moves one across the threshold."""
    values = np.random.default_rng(shape).uniform(low, high, shape)
    return values.astype(np.float16).astype(np.float32)


def centers(count):
    """Centres and sizes, in fractions, of boxes that stay inside the picture."""
    return np.hstack([uniform(0.3, 0.7, count, 2), uniform(0.1, 0.3, 2, count).T])


def corners(boxes):
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


def ranked(count):
    """Corners in fractions, scores and classes."""
    boxes = corners(centers(count)).astype(np.float16).astype(np.float32)
    return boxes, uniform(0, 1, count), np.arange(count) % 3


def ultralytics(task="detect"):
    names = str(dict(enumerate(LABELS)))
    return {"author": "Ultralytics", "stride": "32", "task": task, "names": names}


def yolo_v8():
    boxes, scores = centers(CELLS) * SIZE, uniform(0, 0.7, CELLS, 3)
    outputs = {"output0": np.hstack([boxes, scores]).T}
    return Case(outputs, corners(boxes), scores.max(1), scores.argmax(1), ultralytics())


def yolo_v5():
    boxes, numbers = centers(3 * CELLS) * SIZE, uniform(0, 1, 3 * CELLS, 4)
    scores = numbers[:, :1] * numbers[:, 1:]
    outputs = {"output0": np.hstack([boxes, numbers])}
    metadata = {"stride": "32", "names": str(LABELS)}
    return Case(outputs, corners(boxes), scores.max(1), scores.argmax(1), metadata)


def yolo_v10():
    boxes, scores, classes = ranked(20)
    outputs = {"output0": np.column_stack([boxes * SIZE, scores, classes])}
    return Case(outputs, boxes * SIZE, scores, classes, ultralytics())


def deepstream_yolo():
    case = yolo_v10()
    return case._replace(outputs={"output": case.outputs["output0"]}, metadata=None)


def deepstream_yolo_centers():
    boxes, scores, classes = centers(CELLS) * SIZE, *ranked(CELLS)[1:]
    outputs = {"output": np.column_stack([boxes, scores, classes])}
    return Case(outputs, corners(boxes), scores, classes)


def ssd():
    boxes, scores, classes = ranked(20)
    rows = np.column_stack([0 * scores, classes, scores, boxes])
    outputs = {"NMS": rows[None], "NMS_1": np.full((1, 1, 1), 15, np.int32)}
    return Case(outputs, boxes[:15] * SIZE, scores[:15], classes[:15])


def efficientdet():
    boxes, scores, classes = ranked(20)
    outputs = {
        "num_detections": np.array([15], np.int32),
        "detection_boxes": (boxes * SIZE)[:, [1, 0, 3, 2]],
        "detection_scores": scores,
        "detection_classes": classes.astype(np.int32),
    }
    return Case(outputs, boxes[:15] * SIZE, scores[:15], classes[:15])


def detr():
    boxes, logits = centers(20), uniform(-4, 4, 20, 4)
    scores = (np.exp(logits) / np.exp(logits).sum(1, keepdims=True))[:, :-1]
    outputs = {"logits": logits, "pred_boxes": boxes}
    return Case(outputs, corners(boxes) * SIZE, scores.max(1), scores.argmax(1))


def deformable_detr():
    boxes, logits = centers(300), uniform(-9, 1, 300, 3)
    outputs = {"pred_logits": logits, "pred_boxes": boxes}
    scores = 1 / (1 + np.exp(-logits))
    return Case(outputs, corners(boxes) * SIZE, scores.max(1), scores.argmax(1))


def detectnet():
    coverage, distances = uniform(0, 1, 3, 2, 4), uniform(0.1, 0.4, 3, 4, 2, 4)
    classes, y, x = np.indices(coverage.shape).reshape(3, -1)
    origins = np.column_stack([x, y, x, y]) * 16 + 0.5
    boxes = origins + distances[classes, :, y, x] * [-35, -35, 35, 35]
    outputs = {"output_cov/Sigmoid": coverage, "output_bbox/BiasAdd": distances.reshape(12, 2, 4)}
    return Case(outputs, boxes.clip(0), coverage.ravel(), classes)


FAMILIES = [
    *(yolo_v5, yolo_v8, yolo_v10, deepstream_yolo, deepstream_yolo_centers),
    *(ssd, efficientdet, detr, deformable_detr, detectnet),
]


def write_model(path, outputs, metadata=None, batch="batch", last_nodes=(), constants=None):
    """With `last_nodes`, the only output is their `output`."""
    nodes = [
        helper.make_node("ReduceMax", ["images"], ["brightest"], axes=[1, 2, 3]),
        helper.make_node("Round", ["brightest"], ["is_white"]),
    ]
    constants = dict(constants or {})
    results = []
    for name, values in outputs.items():
        kind = TensorProto.INT32 if values.dtype == np.int32 else TensorProto.FLOAT
        constants[f"{name}.values"] = values[None].astype(np.float32)
        constants[f"{name}.shape"] = np.array([-1] + [1] * values.ndim)
        nodes += [
            helper.make_node("Reshape", ["is_white", f"{name}.shape"], [f"{name}.switch"]),
            helper.make_node("Mul", [f"{name}.switch", f"{name}.values"], [f"{name}.floats"]),
            helper.make_node("Cast", [f"{name}.floats"], [name], to=kind),
        ]
        results.append(helper.make_tensor_value_info(name, kind, None))
    if last_nodes:
        results = [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)]
    images = helper.make_tensor_value_info("images", TensorProto.FLOAT, [batch, 3, HEIGHT, WIDTH])
    tensors = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = helper.make_graph([*nodes, *last_nodes], "detector", [images], results, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


@pytest.fixture
def detect(kiln, tmp_path):
    """The objects in a black picture, a white one, and so on."""
    (tmp_path / "plain").mkdir()
    for index, color in enumerate(["black", "white"] * 2):
        picture = Image.new("RGB", (ZOOM * WIDTH, ZOOM * HEIGHT), color)
        picture.save(tmp_path / "plain" / f"{index}.png")

    def call(model, *flags):
        flags = "--data", "plain", "--threshold", THRESHOLD, "--nms", 1, *flags
        return [result["objects"] for result in kiln.json("detect", model, *flags)]

    return call


def check(results, case):
    rows = [row for row in np.argsort(-case.scores, kind="stable") if case.scores[row] > THRESHOLD]
    assert 1 < len(rows) < len(case.scores)
    assert results[0] == results[2] == []
    assert results[1] == results[3]
    found = results[1]
    assert [item["class"] for item in found] == list(case.classes[rows])
    np.testing.assert_allclose([item["score"] for item in found], case.scores[rows], atol=1e-4)
    np.testing.assert_allclose([item["box"] for item in found], ZOOM * case.boxes[rows], atol=0.01)
    if case.metadata:
        assert [item["label"] for item in found] == [LABELS[item["class"]] for item in found]


@pytest.mark.parametrize("family", FAMILIES)
def test_family_is_recognised_and_decoded(kiln, detect, tmp_path, target, family):
    case = family()
    model = write_model(tmp_path / "model.onnx", case.outputs, case.metadata)
    engine = kiln.build([model], target, "--batch", 3)
    check(detect(engine, "--device", target.device), case)


@pytest.mark.parametrize("family", [ssd, detectnet])
def test_fp16_channels_last_outputs(kiln, detect, tmp_path, target, family):
    case = family()
    model = write_model(tmp_path / "model.onnx", case.outputs)
    engine = kiln.build([model], target, "--batch", 2, "--io", "fp16-nhwc")
    check(detect(engine, "--device", target.device), case)


def test_rows_whose_number_depends_on_the_data(kiln, detect, tmp_path, target):
    case = deepstream_yolo()
    table = case.outputs["output"]
    outputs = {"boxes": table[:, :4], "scores": table[None, :, 4], "table": table}
    limits = {"most": np.array([20]), "iou": np.float32([1]), "least": np.float32([0.5])}
    nodes = [
        helper.make_node("NonMaxSuppression", ["boxes", "scores", *limits], ["kept"]),
        helper.make_node("Gather", ["kept", "two"], ["rows"], axis=1),
        helper.make_node("Gather", ["table", "rows"], ["output"], axis=1),
    ]
    constants = limits | {"two": np.array(2)}
    model = write_model(tmp_path / "model.onnx", outputs, None, 1, nodes, constants)
    check(detect(kiln.build([model], target), "--device", target.device), case)


def test_parser_flag_settles_what_the_outputs_cannot(kiln, detect, tmp_path):
    case = yolo_v8()._replace(metadata=None)
    model = write_model(tmp_path / "model.onnx", {"output0": case.outputs["output0"].T}, batch=1)
    message = kiln.error("detect", model, "--data", "plain")
    assert "'output0' (float32 42x7)" in message
    assert "--parser" in message
    check(detect(model, "--parser", "KilnParseYoloV8"), case)


def test_rotated_boxes_are_refused(kiln, pictures, tmp_path):
    outputs = {"output0": uniform(0, 1, 8, CELLS)}
    model = write_model(tmp_path / "obb.onnx", outputs, ultralytics("obb"), batch=1)
    assert "rotated boxes" in kiln.error("detect", model, "--data", pictures)


def test_ssd_finds_the_qr_code(kiln, corpus, tmp_path, target):
    case = CorpusCase(corpus, "wechat-qr-detect")
    Image.fromarray(np.load(case.folder / "input.npy")[0, 0]).save(tmp_path / "code.png")
    engine = kiln.build(case.model_files, target, "--shape", "2x1x384x384")
    [result] = kiln.json("detect", engine, "--data", "code.png", "--device", target.device)
    expected = [row for row in np.load(case.folder / "out0.npy").reshape(-1, 7) if row[2] > 0.25]
    assert len(result["objects"]) == len(expected) > 0
    for item, row in zip(result["objects"], sorted(expected, key=lambda row: -row[2]), strict=True):
        assert item["class"] == row[1]
        assert item["score"] == pytest.approx(row[2], abs=target.tolerance)
        assert item["box"] == pytest.approx(384 * row[3:].clip(0, 1), abs=384 * target.tolerance)
