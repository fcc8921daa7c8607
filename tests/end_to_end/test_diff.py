"""kiln diff."""

import json

import onnx
import pytest
from onnx import helper, numpy_helper

from models import write_graph, write_small_network
from targets import CPU_FP32, Target


@pytest.fixture
def model(kiln):
    return write_small_network(kiln.folder / "m.onnx")


def differences(kiln, first, second):
    """The report as JSON and as text, once its sizes are seen to add up to those of the files."""
    report = json.loads(kiln.call("diff", first, second, "--json", status=1).stdout)
    growth = second.stat().st_size - first.stat().st_size
    assert not report["identical"]
    assert sum(part["difference"] for part in report["file_parts"]) == growth
    assert report["file_bytes"]["difference"] == growth
    return report, kiln.call("diff", first, second, status=1).stdout


def pairs(changes):
    return {change["name"]: (change["first"], change["second"]) for change in changes}


def test_identical(kiln, model):
    engines = [kiln.build([model], CPU_FP32) for _ in range(2)]
    assert "identical" in kiln.call("diff", *engines).stdout
    assert kiln.json("diff", *engines)["identical"]


def test_batch(kiln, model):
    engines = [kiln.build([model], CPU_FP32, "--batch", batch) for batch in (1, 30)]
    report, text = differences(kiln, *engines)
    assert pairs(report["recipe"]) == {"shapes.input": ("[1,3,20,28]", "[30,3,20,28]")}
    assert pairs(report["inputs"]) == {"input": ("float32 1x3x20x28", "float32 30x3x20x28")}
    assert report["weights"] == []
    assert report["arena_bytes"]["difference"] > 0
    assert "Their weights are the same" in text


def test_retrained_layer(kiln, model):
    first = kiln.build([model], CPU_FP32)
    network = onnx.load(model)
    bias = network.graph.initializer[-1]
    bias.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(bias) + 2, bias.name))
    onnx.save(network, model)
    report, text = differences(kiln, first, kiln.build([model], CPU_FP32))
    assert list(pairs(report["recipe"])) == ["model_hash"]
    (change,) = report["weights"]
    assert (change["name"], change["kind"], change["changed_values"]) == ("conv2", "values", 5)
    assert "other values: 5 of 45, by up to 2" in text


def test_target_and_precision(kiln, model):
    first, second = kiln.build([model], CPU_FP32), kiln.folder / "gpu.engine"
    result = kiln.call("build", model, "-o", second, *Target("sm_87", "fp16").flags, status=None)
    if "needs NVRTC" in result.stderr:
        pytest.skip("this machine has no NVRTC")
    report, text = differences(kiln, first, second)
    assert pairs(report["recipe"])["target"] == ("cpu", "sm_87")
    assert pairs(report["precisions"])["conv0"] == ("fp32", "fp16")
    assert {"conv0", "conv2"} <= pairs(report["tactics"]).keys()
    assert {change["kind"] for change in report["weights"]} == {"storage"}
    assert "larger than A, above all in its kernels" in text


def test_bad_file_is_named(kiln, model):
    engine = kiln.build([model], CPU_FP32)
    assert "m.onnx: not a Tensorkiln engine" in kiln.error("diff", engine, model)
    assert "missing.engine" in kiln.error("diff", "missing.engine", engine)
    kiln.call("diff", engine, status=2)


def test_other_wiring_is_a_difference(kiln):
    def build(operands):
        nodes = [
            helper.make_node("Tanh", ["x"], ["a"], "tanh"),
            helper.make_node("Sub", operands, ["y"], "sub"),
        ]
        return kiln.build([write_graph(kiln.folder / "m.onnx", nodes, ["x"], ["y"])], CPU_FP32)

    report, _ = differences(kiln, build(["x", "a"]), build(["a", "x"]))
    assert pairs(report["attributes"]) == {"sub.inputs": ("x, tanh", "tanh, x")}
