"""What `kiln detect` makes of configs, classifiers and segmentation networks."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

SIDE = 8
COLOURS = ["red", "green", "blue"]


def write_network(path, nodes, element_type, shape, constants=()):
    """From a picture `x` to `y`."""
    graph = helper.make_graph(
        nodes,
        "graph",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 3, SIDE, SIDE])],
        [helper.make_tensor_value_info("y", element_type, ["batch", *shape])],
        constants,
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def write_config(folder, *lines):
    (folder / "labels.txt").write_text("\n".join(COLOURS))
    common = ["gie-unique-id=1", "onnx-file=model.onnx", "labelfile-path=labels.txt"]
    path = folder / "config.txt"
    path.write_text("\n".join(["[property]", *common, f"net-scale-factor={1 / 255}", *lines]))
    return path


def pixels_of(mask):
    runs = mask["runs"]
    return np.repeat(np.arange(len(runs)) % 2, runs).reshape(mask["height"], mask["width"])


@pytest.fixture
def flag(tmp_path):
    """80 by 40: blue, with the left quarter red and the bottom right eighth green."""
    pixels = np.full((40, 80, 3), (0, 0, 255), np.uint8)
    pixels[:, :20] = 255, 0, 0
    pixels[20:, 60:] = 0, 255, 0
    Image.fromarray(pixels).save(tmp_path / "flag.png")
    return "flag.png"


def test_classifier_gives_one_object_that_covers_the_picture(kiln, flag, tmp_path, target):
    mean = helper.make_node("ReduceMean", ["x"], ["y"], axes=[2, 3], keepdims=0)
    model = write_network(tmp_path / "model.onnx", [mean], TensorProto.FLOAT, [3])
    config = write_config(tmp_path, "network-type=1")
    for source in ["--config", config], [kiln.build([model], target), "--labels", "labels.txt"]:
        [result] = kiln.json("detect", *source, "--data", flag, "--device", target.device)
        expected = {"class": 2, "label": "blue", "score": 5 / 8, "box": [0, 0, 80, 40]}
        assert result["objects"] == [expected]


@pytest.mark.parametrize("form", ["scores", "channels-last", "classes"])
def test_each_class_of_a_segmenter_is_an_object_with_a_mask(kiln, flag, tmp_path, target, form):
    node, element_type, shape = {
        "scores": (helper.make_node("Relu", ["x"], ["y"]), TensorProto.FLOAT, [3, SIDE, SIDE]),
        "channels-last": (
            helper.make_node("Transpose", ["x"], ["y"], perm=[0, 2, 3, 1]),
            TensorProto.FLOAT,
            [SIDE, SIDE, 3],
        ),
        "classes": (
            helper.make_node("ArgMax", ["x"], ["y"], axis=1),
            TensorProto.INT64,
            [1, SIDE, SIDE],
        ),
    }[form]
    model = write_network(tmp_path / "model.onnx", [node], element_type, shape)
    config = write_config(tmp_path, "network-type=2")
    blue = np.ones((8, 6))
    blue[4:, 4:] = 0
    for source in ["--config", config], [kiln.build([model], target), "--labels", "labels.txt"]:
        [result] = kiln.json("detect", *source, "--data", flag, "--device", target.device)
        objects = {item["label"]: item for item in result["objects"]}
        boxes = {label: item["box"] for label, item in objects.items()}
        assert boxes == {"red": [0, 0, 20, 40], "green": [60, 20, 80, 40], "blue": [20, 0, 80, 40]}
        np.testing.assert_array_equal(pixels_of(objects["blue"]["mask"]), blue)


def test_logits_become_probabilities_without_a_config(kiln, flag, tmp_path):
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["mean"], axes=[2, 3], keepdims=0),
        helper.make_node("Mul", ["mean", "eight"], ["y"]),
    ]
    eight = numpy_helper.from_array(np.array(8, np.float32), "eight")
    model = write_network(tmp_path / "model.onnx", nodes, TensorProto.FLOAT, [3], [eight])
    [result] = kiln.json("detect", model, "--data", flag, "--device", "cpu")
    powers = np.exp([2, 1, 5])
    assert result["objects"][0]["score"] == pytest.approx(powers[2] / powers.sum(), abs=1e-4)


def stock_yolo_config(corpus, release, folder):
    """DeepStream's own YOLOv3 config, with only its paths and its threshold changed."""
    model = corpus / "models" / "yolo-fastest-1.1" / "yolo-fastest-1.1"
    text = (
        corpus / "configs" / f"ds{release}-yolo" / "config_infer_primary_yoloV3.txt"
    ).read_text()
    for key, value in {
        "custom-network-config": f"{model}.cfg",
        "model-file": f"{model}.weights\nmodel-engine-file=ds{release}.engine",
        "labelfile-path": corpus / "configs" / "ds4-yolo" / "labels.txt",
    }.items():
        text = re.sub(rf"(?m)^{key}=.*", f"{key}={value}", text)
    path = folder / f"ds{release}.txt"
    path.write_text(f"{text}\n[class-attrs-all]\nthreshold=0.3\n")
    return path


def test_stock_yolo_configs_of_deepstream_4_and_6_give_the_same_boxes(kiln, corpus, tmp_path):
    pictures = sorted((corpus / "images" / "coco" / "images").iterdir())[:24]
    old, new = (
        kiln.json(
            "detect", "--config", stock_yolo_config(corpus, release, tmp_path), "--data", *pictures
        )
        for release in (4, 6)
    )
    assert sum(len(result["objects"]) for result in new) > len(pictures)
    for old_result, new_result in zip(old, new, strict=True):
        for a, b in zip(old_result["objects"], new_result["objects"], strict=True):
            assert a["label"] == b["label"]
            # DeepStream 6 writes its scale as 0.0039215697906911373, which is 1/255 to 3e-7.
            assert a["score"] == pytest.approx(b["score"], abs=2e-4)
            assert a["box"] == pytest.approx(b["box"], abs=0.02)
