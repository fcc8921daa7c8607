"""kiln verify and --layer-precision, with NumPy as the judge of what overflows."""

import json
import shlex

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from models import DEMO_CFG, DEMO_INPUT_SHAPE, DEMO_WEIGHTS, random_array, write_small_network
from targets import CPU_FP32, Target

SHAPE = (1, 8, 6, 6)
SM_90_FP16 = Target("sm_90", "fp16")
LOUD = "it's loud"
# Each layer multiplies by the gain. The one in the middle has a batch norm and a Relu.
GAINS = {"first": 300.0, LOUD: 1000.0, "quiet": 1e-3}


def write_amplifier(path, gains=GAINS):
    def constant(name, array):
        return numpy_helper.from_array(np.asarray(array, np.float32), name)

    def conv(name, source, result):
        return helper.make_node("Conv", [source, f"{name}.w"], [result], name)

    statistics = ["raw", "ones", "zeros", "zeros", "ones"]
    nodes = [
        conv("first", "x", "raised"),
        conv(LOUD, "raised", "raw"),
        helper.make_node("BatchNormalization", statistics, ["normal"], "norm", epsilon=0.0),
        helper.make_node("Relu", ["normal"], ["active"], "relu"),
        conv("quiet", "active", "y"),
    ]
    identity = np.eye(8).reshape(8, 8, 1, 1)
    constants = [constant(f"{name}.w", gain * identity) for name, gain in gains.items()]
    constants += [constant("ones", np.ones(8)), constant("zeros", np.zeros(8))]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, SHAPE) for name in "xy")
    graph = helper.make_graph(nodes, "amplifier", [x], [y], constants)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


@pytest.fixture
def amplifier(tmp_path):
    return write_amplifier(tmp_path / "amplifier.onnx")


def failure(kiln, *arguments):
    return json.loads(kiln.call("verify", *arguments, "--json", status=1).stdout)


def precisions(kiln, engine):
    return {layer["name"]: layer["precision"] for layer in kiln.json("inspect", engine)["layers"]}


def test_a_trained_detector_passes_against_its_model(kiln, target):
    engine = kiln.build([DEMO_CFG, DEMO_WEIGHTS], target, "--batch", 2)
    report = kiln.json("verify", engine, "--model", DEMO_CFG, DEMO_WEIGHTS)
    assert (report["passed"], report["finding"]) == (True, None)
    # A chain is one layer of the engine, and has a row for each of its parts.
    operations = [layer["operation"] for layer in kiln.json("inspect", engine)["layers"]]
    assert ", ".join(layer["operation"] for layer in report["layers"]) == ", ".join(operations)
    assert all(0 < output["error"] < target.tolerance for output in report["outputs"])
    assert any("random" in note for note in report["notes"])


def test_every_sample_of_the_given_input_is_checked(kiln, demo_engine, tmp_path):
    pictures = random_array(2, *DEMO_INPUT_SHAPE)
    largest = []
    for second in (0, 1000):
        np.save(tmp_path / "x.npy", pictures * np.float32([1, second]).reshape(2, 1, 1, 1))
        report = kiln.json("verify", demo_engine, "--input", "x.npy")
        largest.append(report["layers"][0]["largest"])
    assert largest[1] > 100 * largest[0]
    np.save(tmp_path / "x.npy", pictures[:, :2])
    assert "must be float32" in kiln.error("verify", demo_engine, "--input", "x.npy")


def test_the_recipe_is_applied_to_the_model(kiln, target, tmp_path):
    model = write_small_network(tmp_path / "small.onnx")
    flags = ["--shape", "2x3x30x18", "--output", "relu1", "--io", "fp16-nhwc"]
    report = kiln.json("verify", kiln.build([model], target, *flags), "--model", model)
    assert [output["name"] for output in report["outputs"]] == ["relu1"]


def test_made_up_weights_are_made_up_again(kiln):
    engine = kiln.build([DEMO_CFG], CPU_FP32, "--random-weights")
    assert kiln.json("verify", engine, "--model", DEMO_CFG)["passed"]
    report = failure(kiln, engine, "--model", DEMO_CFG, DEMO_WEIGHTS)
    assert report["finding"]["layer"] == report["layers"][0]["name"]


def test_other_weights_are_traced_to_their_layer(kiln, target, tmp_path):
    gains = dict.fromkeys(GAINS, 1.0)
    engine = kiln.build([write_amplifier(tmp_path / "a.onnx", gains)], target)
    other = write_amplifier(tmp_path / "b.onnx", gains | {LOUD: 1.25})
    report = failure(kiln, engine, "--model", other)
    layers = {layer["name"]: layer for layer in report["layers"]}
    assert (report["finding"]["layer"], report["finding"]["fix"]) == (LOUD, [])
    assert layers[LOUD]["own_error"] == pytest.approx(0.2, rel=0.01)
    assert layers["quiet"]["verdict"] == "ok"
    assert layers["quiet"]["total_error"] == pytest.approx(0.2, rel=0.01)
    assert any("b.onnx is not the file" in note for note in report["notes"])
    assert kiln.json("verify", engine, "--model", other, "--tolerance", 0.3)["passed"]


def test_a_model_with_other_ports_is_refused(kiln, demo_engine, amplifier):
    assert "does not fit the engine" in kiln.error("verify", demo_engine, "--model", amplifier)
    assert "--model" in kiln.call("verify", demo_engine, amplifier, status=2).stderr


def test_a_cpu_predicts_the_overflow_of_a_gpu_engine_and_the_advice_cures_it(kiln, amplifier):
    engine = kiln.build([amplifier], SM_90_FP16)
    np.save(kiln.folder / "x.npy", np.ones(SHAPE, np.float32))
    check = ["--device", "cpu", "--input", "x.npy"]
    text = kiln.call("verify", engine, *check, status=1).stdout
    assert f"'{LOUD}' would overflow on a GPU: the reference reaches 300000" in text
    assert "were not checked" in text
    advice = shlex.split(text.splitlines()[-1].split(": ", 1)[1])
    assert advice == ["--layer-precision", f"{LOUD}=fp32"]
    kiln.call("verify", kiln.build([amplifier], SM_90_FP16, *advice), *check)


def test_a_pinned_engine_gives_the_right_result(kiln, target, amplifier):
    x = random_array(*SHAPE)
    plain = kiln.build([amplifier], target)
    overflows = target == Target("cuda", "fp16")
    assert np.isfinite(kiln.run(plain, {"x": x}, target)["y"]).all() != overflows
    if overflows:
        finding = failure(kiln, plain)["finding"]
        assert (finding["verdict"], finding["layer"]) == ("overflows", LOUD)
    pinned = kiln.build([amplifier], target, "--layer-precision", f"{LOUD}=fp32")
    np.testing.assert_allclose(kiln.run(pinned, {"x": x}, target)["y"], 300 * x, rtol=2e-3)
    kiln.call("verify", pinned, "--model", amplifier)


@pytest.mark.parametrize("name", ["norm", "relu", "raw", "active", f"{LOUD}.w", f"{LOUD}/copy"])
def test_any_name_of_a_fused_layer_pins_it(kiln, amplifier, name):
    engine = kiln.build([amplifier], SM_90_FP16, "--layer-precision", f"{name}=fp32")
    found = precisions(kiln, engine)
    assert (found["first"], found[LOUD], found["quiet"]) == ("fp16", "fp32", "fp32")
    assert kiln.json("inspect", engine)["recipe"]["layer_precisions"] == {name: "fp32"}


def test_pins_that_cannot_be_honoured_are_refused(kiln, amplifier):
    build = ["build", amplifier, "-o", "x.engine", "--device", "cpu"]
    assert "nearest names are 'quiet'" in kiln.error(*build, "--layer-precision", "quite=fp32")
    lowered = kiln.call(*build, "--layer-precision", "quiet=fp16", status=2)
    assert "--precision fp16" in lowered.stderr
    assert "layer_precisions" not in kiln.json(*build)["recipe"]


def test_an_underflow_is_predicted_and_its_pin_cures_it(kiln, tmp_path):
    model = write_amplifier(tmp_path / "m.onnx", {"first": 1e-4, LOUD: 1e-4, "quiet": 1e4})
    finding = failure(kiln, kiln.build([model], SM_90_FP16), "--device", "cpu")["finding"]
    assert (finding["verdict"], finding["layer"]) == ("underflows", LOUD)
    kiln.call("verify", kiln.build([model], SM_90_FP16, *finding["fix"]), "--device", "cpu")


@pytest.mark.parametrize("with_model", [False, True])
def test_an_output_without_a_finite_element_does_not_pass(kiln, tmp_path, target, with_model):
    model = write_amplifier(tmp_path / "m.onnx", {"first": 1.0, LOUD: 1.0, "quiet": np.nan})
    flags = ["--model", model] if with_model else []
    finding = failure(kiln, kiln.build([model], target), *flags)["finding"]
    assert (finding["verdict"], finding["layer"], finding["fix"]) == ("undefined", "quiet", [])
