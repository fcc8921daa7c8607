"""UFF models: real ones from the corpus, and networks in NVIDIA's styles against NumPy."""

import numpy as np
import pytest

import uff_networks as networks
from comparison import assert_outputs_match
from driver import saved_name, shape_flag
from models import random_array
from targets import CPU_FP32, Target
from uff_writer import Uff

DETECTORS = {
    "yolo": (networks.yolo, (64, 96)),
    "ssd": (networks.ssd, (48, 48)),
    "oblong-ssd": (networks.ssd, (32, 64)),
    "tao-ssd": (networks.tao_ssd, (40, 56)),
}


def pictures(batch, height, width):
    return random_array(batch, 3, height, width) * 8 - 4


def shapes(description, key):
    return {item["name"]: tuple(item["shape"]) for item in description[key]}


def assert_detections_match(actual, expected):
    assert actual.keys() == {saved_name(name) for name in expected}
    for name, array in expected.items():
        assert actual[name].shape == array.shape
        np.testing.assert_allclose(actual[name], array, atol=1e-4, err_msg=name)


def read_digits(corpus):
    files = [corpus / "uff" / "digits" / f"{digit}.pgm" for digit in range(10)]
    pixels = [np.frombuffer(file.read_bytes()[-28 * 28 :], np.uint8) for file in files]
    return np.stack(pixels).astype(np.float32) / 255


@pytest.mark.parametrize("name", ["lenet5.uff", "lenet5_conv.uff"])
@pytest.mark.parametrize("shape", [(10, 28, 28, 1), (10, 1, 28, 28)], ids=["nhwc", "planar"])
def test_lenet_reads_all_ten_digits(kiln, corpus, target, name, shape):
    engine = kiln.build([corpus / "uff" / name], target, *shape_flag("input_1", shape))
    scores = kiln.run(engine, {"input_1": read_digits(corpus).reshape(shape)}, target)
    assert scores["dense_1_Softmax"].argmax(1).tolist() == list(range(10))


def test_one_dimensional_convolutions(kiln, corpus):
    engine = kiln.build([corpus / "uff" / "conv1d.uff"], CPU_FP32, "--batch", 4)
    assert shapes(kiln.json("inspect", engine), "outputs") == {"output/BiasAdd": (4, 3)}


def test_custom_operations_of_a_real_file_are_listed_at_once(kiln, corpus):
    message = kiln.error("inspect", corpus / "uff" / "attention_custom_ops.uff")
    assert [word for word in ("_BatchMatMulV2", "_MatrixBandPart") if word not in message] == []


@pytest.mark.parametrize("order", ["N+C", "NC+"])
def test_resnet(kiln, tmp_path, target, order):
    net = networks.resnet(pictures(2, 48, 64), order)
    engine = kiln.build([net.save(tmp_path / "resnet.uff")], target, "--batch", 3)
    assert_outputs_match(kiln.run(engine, net.feed, target), net.expected, target.tolerance)


@pytest.mark.parametrize("plan", [CPU_FP32, Target("sm_90", "fp16")], ids=str)
def test_nhwc_network_plans_to_the_steps_of_its_nchw_twin(kiln, tmp_path, plan):
    def steps(order):
        model = networks.resnet(pictures(1, 48, 64), order).save(tmp_path / "resnet.uff")
        flags = ["-o", "out.engine", *plan.flags, "--shape", "2x3x48x64"]
        result = kiln.call("build", model, *flags, status=None)
        if result.returncode != 0 and "NVRTC" in result.stderr and plan.device != "cpu":
            pytest.skip("this machine has no NVRTC")
        assert result.returncode == 0, result.stderr
        layers = kiln.json("inspect", "out.engine")["layers"]
        return [(layer["operation"], layer["shape"], layer.get("tactic")) for layer in layers]

    channels_last = steps("N+C")
    assert channels_last == steps("NC+")
    operations = [part for operation, _, _ in channels_last for part in operation.split(", ")]
    assert operations.count("Conv 3x3 + skip + Relu") == 2
    assert {"Add", "Relu", "Pad", "BatchNorm"}.isdisjoint(operations)


def test_nhwc_network_at_another_size_in_either_order(kiln, tmp_path):
    model = networks.resnet(pictures(1, 48, 64), "N+C").save(tmp_path / "resnet.uff")
    batch = pictures(2, 80, 32)
    expected = networks.resnet(batch, "N+C").expected
    for array in (batch, batch.transpose(networks.TO_NHWC)):
        engine = kiln.build([model], CPU_FP32, *shape_flag("Input", array.shape))
        assert_outputs_match(kiln.run(engine, {"Input": array}, CPU_FP32), expected, 1e-4)


def test_detectnet_at_another_size(kiln, tmp_path):
    model = networks.detectnet(pictures(1, 48, 80)).save(tmp_path / "detectnet.uff")
    engine = kiln.build([model], CPU_FP32, "--shape", "1x3x544x960")
    assert shapes(kiln.json("inspect", engine), "outputs") == {
        "output_cov/Sigmoid": (1, 4, 34, 60),
        "output_bbox/BiasAdd": (1, 16, 34, 60),
    }
    large = networks.detectnet(pictures(1, 544, 960))
    assert_outputs_match(kiln.run(engine, large.feed, CPU_FP32), large.expected, 1e-4)


@pytest.mark.parametrize("name", DETECTORS)
def test_detector(kiln, tmp_path, target, name):
    make, size = DETECTORS[name]
    net = make(pictures(2, *size))
    engine = kiln.build([net.save(tmp_path / "model.uff")], target, "--batch", 3)
    actual = kiln.run(engine, net.feed, target)
    if target.precision == "fp32":
        assert_detections_match(actual, net.expected)
    else:  # Close scores may change places, but the best ones stay about the same.
        best = [
            outputs["BatchedNMS_2"][:, 0] if name == "yolo" else outputs["NMS"][:, 0, 0, 2]
            for outputs in (actual, net.expected)
        ]
        np.testing.assert_allclose(*best, atol=target.tolerance)


@pytest.mark.parametrize(
    ("name", "size", "anchors"),
    [
        ("yolo", (96, 128), "_anchor/Const"),
        ("yolo", (96, 64), "_anchor/Const"),
        ("tao-ssd", (56, 40), "ssd_anchor_0/Const"),
        ("oblong-ssd", (64, 32), "priors"),
    ],
)
def test_baked_anchors_give_right_boxes_or_are_named(kiln, tmp_path, name, size, anchors):
    make, exported_size = DETECTORS[name]
    model = make(pictures(1, *exported_size)).save(tmp_path / "model.uff")
    resized = make(pictures(1, *size))
    flags = ["-o", "out.engine", *CPU_FP32.flags, *shape_flag("Input", resized.x.array.shape)]
    result = kiln.call("build", model, *flags, status=None)
    if result.returncode == 0:
        assert_detections_match(kiln.run("out.engine", resized.feed, CPU_FP32), resized.expected)
    else:
        assert result.returncode == 1
        assert anchors in result.stderr


def test_input_without_a_shape(kiln, tmp_path):
    uff = Uff()
    uff.output(uff.node("Unary", "y", [uff.input("x", [])], func="neg"))
    model = uff.save(tmp_path / "bare.uff")
    assert "--shape x=" in kiln.error("inspect", model)
    assert shapes(kiln.json("inspect", model, "--shape", "2x5x7"), "outputs") == {"y": (2, 5, 7)}


def test_planar_shape_in_the_file_of_an_nhwc_network(kiln, tmp_path):
    """NVIDIA's SSD sample replaces the input by one of the shape that TensorRT is fed."""
    batch = pictures(1, 16, 16)
    net = networks.Network(batch, "N+C")
    net.nodes.clear()
    net.input("Input", [1, 3, 16, 16])
    model = net.finish(net.conv(net.relu(net.x), 4, 3)).save(tmp_path / "planar.uff")
    assert "NCHW" in kiln.call("build", model, "-o", "out.engine", *CPU_FP32.flags).stderr
    assert_outputs_match(kiln.run("out.engine", {"Input": batch}, CPU_FP32), net.expected, 1e-4)
