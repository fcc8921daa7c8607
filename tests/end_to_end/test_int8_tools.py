"""kiln verify, inspect and diff on INT8 engines, with NumPy as the judge."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from models import DEMO_CFG, DEMO_WEIGHTS
from targets import CPU_FP32, Target, has_gpu

CPU_INT8 = Target("cpu", "int8")
CHANNELS, CLASSES = 32, 16
RANDOM = np.random.default_rng(0)
FIRST = RANDOM.normal(0, 0.2, (CHANNELS, CHANNELS, 1, 1)).astype(np.float32)
SECOND = RANDOM.normal(0, 0.2, (CLASSES, CHANNELS, 1, 1)).astype(np.float32)
SAMPLES = RANDOM.normal(0, 1, (40, CHANNELS, 1, 1)).astype(np.float32)
SCALES = {"x": 2**-5, "hidden": 2**-4}


@pytest.fixture(params=["cpu", "cuda"])
def int8(request):
    if request.param == "cuda" and not has_gpu():
        pytest.skip("this machine has no NVIDIA GPU")
    return Target(request.param, "int8")


def write_model(path, nodes, constants):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, (1, CHANNELS, 1, 1))
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, (1, CLASSES, 1, 1))
    tensors = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "classifier", [x], [y], tensors)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def write_classifier(path, first=FIRST):
    nodes = [
        helper.make_node("Conv", ["x", "w1"], ["raw"], "first"),
        helper.make_node("Relu", ["raw"], ["hidden"], "relu"),
        helper.make_node("Conv", ["hidden", "w2"], ["y"], "second"),
    ]
    return write_model(path, nodes, {"w1": first, "w2": SECOND})


def write_quantized_classifier(path):
    """As exporters do, it leaves the ReLU to a range that starts at 0."""
    nodes, constants = [], {}

    def dequantize(name, scale, zero_point):
        constants.update({f"{name}.s": np.float32(scale), f"{name}.z": zero_point})
        inputs = [f"{name}.q", f"{name}.s", f"{name}.z"]
        nodes.append(helper.make_node("DequantizeLinear", inputs, [f"{name}.dq"]))
        return f"{name}.dq"

    def rounded(name, scale, zero_point):
        inputs = [name, f"{name}.s", f"{name}.z"]
        nodes.append(helper.make_node("QuantizeLinear", inputs, [f"{name}.q"]))
        return dequantize(name, scale, np.uint8(zero_point))

    def conv(name, source, weights, result):
        constants[f"{name}.q"] = np.rint(weights * 128).astype(np.int8)
        inputs = [source, dequantize(name, 1 / 128, np.int8(0))]
        nodes.append(helper.make_node("Conv", inputs, [result], name))
        return result

    hidden = conv("first", rounded("x", 2**-5, 120), FIRST, "hidden")
    conv("second", rounded(hidden, 2**-5, 0), SECOND, "y")
    return write_model(path, nodes, constants)


@pytest.fixture
def model(tmp_path):
    np.save(tmp_path / "samples.npy", SAMPLES)
    return write_classifier(tmp_path / "classifier.onnx")


@pytest.fixture
def build(kiln, model, tmp_path):
    def with_scales(target=CPU_INT8, *flags, source=model, **scales):
        lines = [f"{k}: {np.float32(v).view(np.uint32):08x}" for k, v in (SCALES | scales).items()]
        (tmp_path / "table").write_text("\n".join(["TRT-8601-EntropyCalibration2", *lines, ""]))
        return kiln.build([source], target, "--calib", "table", *flags)

    return with_scales


def by_name(items):
    return {item["name"]: item for item in items}


def errors_of(actual, expected):
    return np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)


def failure(kiln, *arguments):
    return json.loads(kiln.call("verify", *arguments, "--json", status=1).stdout)


def test_the_loss_is_what_numpy_finds(kiln, build, model, int8):
    engine = build(int8, "--batch", len(SAMPLES), hidden=0.5)
    actual = kiln.run(engine, {"x": SAMPLES}, int8)["y"].squeeze()
    expected = np.maximum(SAMPLES.squeeze() @ FIRST.squeeze().T, 0) @ SECOND.squeeze().T
    errors = errors_of(actual, expected)
    agreement = np.mean(actual.argmax(1) == expected.argmax(1))
    assert agreement < 1

    report = kiln.json("verify", engine, "--model", model, "--data", "samples.npy")
    assert (report["passed"], report["data_samples"]) == (True, len(SAMPLES))
    assert report["outputs"] == [
        {
            "name": "y",
            "error": pytest.approx(errors.max(), 1e-3),
            "mean_error": pytest.approx(errors.mean(), 1e-3),
            "worst_sample": f"samples.npy[{errors.argmax()}]",
            "agreement": pytest.approx(agreement),
        }
    ]
    strict = ["--model", model, "--data", "samples.npy", "--tolerance", errors.mean() / 11]
    assert failure(kiln, engine, *strict)["finding"]["verdict"] == "drifts"


def test_the_flag_for_the_costliest_layer_lessens_the_loss(kiln, build, model, int8):
    def verify(*flags):
        engine = build(int8, *flags, hidden=0.5)
        return kiln.json("verify", engine, "--model", model, "--data", "samples.npy")

    before = verify()
    assert [layer["name"] for layer in before["costly_layers"]] == ["second", "first"]
    after = verify(*before["costly_layers"][0]["fix"])
    assert after["outputs"][0]["mean_error"] < before["outputs"][0]["mean_error"] / 5


def test_scales_that_do_not_fit_the_data_fail_and_show_as_saturation(kiln, build, int8, tmp_path):
    engine = build(int8, x=2**-10)
    np.save(tmp_path / "one.npy", SAMPLES[:1])
    report = failure(kiln, engine, "--input", "one.npy")
    assert (report["finding"]["verdict"], report["finding"]["layer"]) == ("drifts", "first")
    assert "saturates" in report["finding"]["message"]
    steps = SAMPLES[0] * 2**10
    assert report["layers"][0]["saturated"] == np.mean((steps > 127.5) | (steps < -128.5))
    assert failure(kiln, engine, "--data", "samples.npy")["finding"]["layer"] == "first"
    # Made-up inputs say nothing about the scales.
    assert kiln.json("verify", engine)["passed"]


def test_a_large_loss_passes_only_with_a_warning(kiln, build):
    sound = kiln.call("verify", build(), "--data", "samples.npy")
    assert "loss is large" not in sound.stdout + sound.stderr
    # Steps of 1 err by 1 / sqrt(12) of these samples' deviation.
    coarse = kiln.call("verify", build(x=1), "--data", "samples.npy")
    assert "warning: the loss is large" in coarse.stderr
    assert "loss is large" in coarse.stdout.splitlines()[-3]


def test_other_weights_are_told_from_rounded_ones(kiln, build, int8, tmp_path):
    other = write_classifier(tmp_path / "other.onnx", FIRST[::-1])
    report = failure(kiln, build(int8), "--model", other, "--data", "samples.npy")
    assert [layer["name"] for layer in report["layers"] if layer["verdict"] != "ok"] == ["first"]


@pytest.mark.parametrize("with_model", [False, True])
def test_a_range_that_stands_for_a_relu_is_no_loss(kiln, model, int8, tmp_path, with_model):
    quantized = write_quantized_classifier(tmp_path / "qdq.onnx")
    flags = ["--model", quantized] if with_model else []
    report = kiln.json("verify", kiln.build([quantized], int8), "--data", "samples.npy", *flags)
    assert 0.002 < report["outputs"][0]["mean_error"] < 0.03
    assert not any(layer["saturated"] for layer in report["layers"])
    assert [layer["fix"] for layer in report["costly_layers"]] == [[], []]


def test_a_calibrated_detector_passes(kiln, pictures, int8):
    engine = kiln.build([DEMO_CFG, DEMO_WEIGHTS], int8, "--data", pictures, "--batch", 2)
    report = kiln.json("verify", engine, "--model", DEMO_CFG, DEMO_WEIGHTS, "--data", pictures)
    # The links of a chain may be rounded the other way, which moves its result further.
    chains = {
        row["name"] for row in kiln.json("inspect", engine)["layers"] if ", " in row["operation"]
    }
    steps = [row["own_steps"] or 0 for row in report["layers"] if row["name"] not in chains]
    assert 0.49 < max(steps) <= 1
    assert all(0.002 < output["mean_error"] < 0.1 for output in report["outputs"])


def test_a_float_layer_after_a_route_inherits_no_int8_error(kiln, pictures, int8):
    model = [DEMO_CFG, DEMO_WEIGHTS]
    flags = ["--data", pictures, "--float-budget", 0, "--layer-precision", "conv_23=fp32"]
    report = kiln.json("verify", kiln.build(model, int8, *flags), "--model", *model, *flags[:2])
    assert report["passed"]


def test_the_loss_of_other_precisions_is_small(kiln, pictures, target):
    engine = kiln.build([DEMO_CFG, DEMO_WEIGHTS], target, "--io", "fp16-nhwc")
    report = kiln.json("verify", engine, "--model", DEMO_CFG, DEMO_WEIGHTS, "--data", pictures)
    assert all(
        output["mean_error"] <= output["error"] < target.tolerance for output in report["outputs"]
    )


@pytest.mark.parametrize("device", ["cpu", "sm_90"])
def test_inspect_shows_scales_shares_and_whose_weights_they_are(kiln, build, device):
    engine = build(Target(device, "int8"))
    report = kiln.json("inspect", engine)
    assert report["multiply_adds_by_precision"] == {"int8": FIRST.size + SECOND.size}
    # On a GPU the two layers may be one chain.
    (x,) = next(layer for layer in report["layers"] if layer["multiply_adds"])["inputs"]
    hidden, raw = kiln.json("inspect", engine, "--tensor", "hidden", "--tensor", "raw")["tensors"]
    for data, tensor in [(x, "x"), (hidden, "hidden")]:
        assert (data["type"], data["scale"], data["zero_point"]) == ("int8", SCALES[tensor], 0)
    weights = {
        item["layer"]: item["bytes"] for item in report["weights"] if len(item["shape"]) == 4
    }
    assert weights == {"first": FIRST.size, "second": SECOND.size}
    assert {item["layer"] for item in report["weights"]} == {"first", "second"}
    assert sum(item["bytes"] for item in report["weights"]) == report["file_parts"]["weights"]
    assert sum(report["file_parts"].values()) == engine.stat().st_size

    assert (raw["fused"], "scale" in raw) == (True, False)
    text = kiln.call("inspect", engine).stdout
    assert str(SCALES["x"]) in text
    assert "(100.0% int8)" in text


def test_inspect_finds_a_rounded_tensor_by_either_name(kiln, tmp_path):
    engine = kiln.build([write_quantized_classifier(tmp_path / "qdq.onnx")], CPU_INT8)
    before, after = kiln.json("inspect", engine, "--tensor", "hidden", "--tensor", "hidden.dq")[
        "tensors"
    ]
    assert before == after
    assert (after["scale"], after["zero_point"]) == (2**-5, -128)


def diff(kiln, first, second):
    return json.loads(kiln.call("diff", first, second, "--json", status=1).stdout)


def test_diff_reports_the_scale_that_differs(kiln, build):
    report = diff(kiln, build(), build(hidden=0.5))
    assert report["scales"] == [{"name": "hidden", "first": "0.0625", "second": "0.5"}]
    assert report["weights"] == report["attributes"] == []


@pytest.mark.parametrize("other", [CPU_FP32, Target("cpu", "fp16")], ids=str)
def test_diff_compares_what_the_weights_stand_for(kiln, build, tmp_path, other):
    changed = FIRST.copy()
    changed[3, 5] += 0.05
    report = diff(
        kiln, build(), kiln.build([write_classifier(tmp_path / "b.onnx", changed)], other)
    )
    first, second = report["weights"]
    assert (first["name"], first["kind"], first["changed_values"]) == ("first", "values", 1)
    assert first["largest_change"] == pytest.approx(
        0.05, abs=float(np.abs(FIRST[3]).max()) / 127 + 1e-3
    )
    assert (second["name"], second["kind"]) == ("second", "storage")
    total = by_name(report["file_parts"])["weights"]["difference"]
    assert first["difference"] + second["difference"] == total
