"""What `kiln build` promises of an engine, and what its flags do."""

import json

import numpy as np
import onnx
import pytest

from comparison import assert_outputs_match, onnxruntime_outputs
from models import (
    DEMO_CFG,
    DEMO_INPUT_SHAPE,
    DEMO_WEIGHTS,
    SMALL_INPUT_SHAPE,
    random_array,
    write_small_network,
)
from onnx_builder import Net
from targets import CPU_FP32, Target, has_gpu


def test_engine_is_the_weights_plus_a_little(demo_engine):
    assert demo_engine.stat().st_size < 1.2 * DEMO_WEIGHTS.stat().st_size


@pytest.mark.parametrize(("precision", "weight_size"), [("fp32", 4), ("fp16", 2)])
def test_thousands_of_layers_add_little_to_the_weights(kiln, tmp_path, precision, weight_size):
    net = Net(16, 4, 4)
    x = net.input
    for _ in range(1000):
        x = net.add(x, net.conv(x, 16, 1, gain=0.01))
    net.output(x)
    onnx.save(net.model(), tmp_path / "deep.onnx")
    engine = kiln.build([tmp_path / "deep.onnx"], Target("cpu", precision))
    weight_bytes = 1000 * (16 * 16 * weight_size + 16 * 4)
    assert weight_bytes < engine.stat().st_size <= 1.02 * weight_bytes + 2e6


def test_engine_needs_no_model_file(kiln, tmp_path, target):
    model = write_small_network(tmp_path / "small.onnx")
    inputs = {"input": random_array(1, *SMALL_INPUT_SHAPE)}
    expected = onnxruntime_outputs(model, inputs)
    engine = kiln.build([model], target)
    model.unlink()
    assert_outputs_match(kiln.run(engine, inputs, target), expected, target.tolerance)


def test_engine_runs_on_the_cpu_whatever_it_was_built_for(kiln, tmp_path, target):
    model = write_small_network(tmp_path / "small.onnx")
    inputs = {"input": random_array(1, *SMALL_INPUT_SHAPE)}
    engine = kiln.build([model], target)
    as_built = engine.read_bytes()
    outputs = kiln.run(engine, inputs, Target("cpu", target.precision))
    assert_outputs_match(outputs, onnxruntime_outputs(model, inputs), target.tolerance)
    assert engine.read_bytes() == as_built


def test_sample_does_not_depend_on_its_slot_or_neighbours(kiln, target):
    engine = kiln.build([DEMO_CFG, DEMO_WEIGHTS], target, "--batch", 3)
    first, second = (random_array(3, *DEMO_INPUT_SHAPE, seed=seed) for seed in (1, 2))
    second[2] = first[0]
    from_first, from_second = (kiln.run(engine, {"data": x}, target) for x in (first, second))
    assert from_first
    for name, array in from_first.items():
        np.testing.assert_array_equal(from_second[name][2], array[0])


def test_shape_flag_builds_at_another_size(kiln, target):
    engine = kiln.build([DEMO_CFG, DEMO_WEIGHTS], target, "--shape", "1x3x96x416")
    outputs = kiln.run(engine, {"data": random_array(1, 3, 96, 416)}, target)
    shapes = {name: array.shape for name, array in outputs.items()}
    assert shapes == {"conv_20": (1, 39, 6, 26), "conv_28": (1, 39, 12, 52)}


def test_output_flag_picks_an_inner_tensor(kiln, tmp_path, target):
    model = write_small_network(tmp_path / "small.onnx")
    onnx.utils.extract_model(str(model), str(tmp_path / "cut.onnx"), ["input"], ["relu1"])
    inputs = {"input": random_array(1, *SMALL_INPUT_SHAPE)}
    outputs = kiln.run(kiln.build([model], target, "--output", "relu1"), inputs, target)
    expected = onnxruntime_outputs(tmp_path / "cut.onnx", inputs)
    assert_outputs_match(outputs, expected, target.tolerance)


@pytest.mark.parametrize(
    "flags", [("--output", "no_such_tensor"), ("--shape", "no_such_tensor=1x3x96x96")], ids=str
)
def test_unknown_tensor_is_named(kiln, flags):
    arguments = DEMO_CFG, DEMO_WEIGHTS, "-o", "out.engine", *CPU_FP32.flags, *flags
    assert "no_such_tensor" in kiln.error("build", *arguments)


def test_random_weights_flag_says_when_it_has_no_effect(kiln, tmp_path):
    def build(*model_files):
        flags = ["-o", "out.engine", "--random-weights", "--json", *CPU_FP32.flags]
        result = kiln.call("build", *model_files, *flags)
        return json.loads(result.stdout)["recipe"]["random_weights"], "ignored" in result.stderr

    assert build(DEMO_CFG) == (True, False)
    assert build(DEMO_CFG, DEMO_WEIGHTS) == (False, True)
    assert build(write_small_network(tmp_path / "small.onnx")) == (False, True)


def test_asking_for_an_absent_gpu_is_refused(kiln):
    device = "cuda:99" if has_gpu() else "cuda"
    message = kiln.error("build", DEMO_CFG, DEMO_WEIGHTS, "-o", "out.engine", "--device", device)
    assert any(word in message.lower() for word in ("cuda", "gpu"))
