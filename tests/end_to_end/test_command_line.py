"""The JSON keys and the exit statuses that scripts rely on."""

import numpy as np
import pytest
from onnx import helper

from models import (
    DEMO_CFG,
    DEMO_HEAD_SHAPES,
    DEMO_INPUT_SHAPE,
    DEMO_WEIGHTS,
    random_array,
    write_graph,
)
from targets import CPU_FP32

COMMANDS = ["build", "run", "bench", "inspect", "detect"]
BUILD = ["build", DEMO_CFG, DEMO_WEIGHTS, "-o", "out.engine"]
WRONG_CALLS = {
    "no command": [],
    "unknown command": ["bake"],
    "unknown flag": [*BUILD, "--glaze"],
    "build without a model": ["build", "-o", "out.engine"],
    "build without an output": ["build", DEMO_CFG, DEMO_WEIGHTS],
    "unknown precision": [*BUILD, "--precision", "fp7"],
    "unknown device": [*BUILD, "--device", "abacus"],
    "unknown io": [*BUILD, "--io", "fp7-hwcn"],
    "batch of zero": [*BUILD, "--batch", "0"],
    "batch in words": [*BUILD, "--batch", "many"],
    "malformed shape": [*BUILD, "--shape", "1x3xx"],
    "run without an engine": ["run"],
    "bench without an engine": ["bench"],
    "inspect without a file": ["inspect"],
    "detect without data": ["detect", DEMO_CFG, DEMO_WEIGHTS],
    "threshold in words": ["detect", DEMO_CFG, DEMO_WEIGHTS, "--data", ".", "--threshold", "high"],
    "flag for a list's value": ["detect", DEMO_CFG, DEMO_WEIGHTS, "--data", "--threshold", "2"],
    "flag for a value": ["build", DEMO_CFG, DEMO_WEIGHTS, "-o", "--json"],
    "short flag for a value": [*BUILD, "--output", "-o"],
    "key without a value": [*BUILD, "--key"],
}


def assert_describes_demo_model(description, batch):
    def shapes(key):
        return {item["name"]: tuple(item["shape"]) for item in description[key]}

    assert shapes("inputs") == {"data": (batch, *DEMO_INPUT_SHAPE)}
    assert shapes("outputs") == {name: (batch, *shape) for name, shape in DEMO_HEAD_SHAPES.items()}
    after_first_convolution = (batch, 16, 96, 160)
    assert after_first_convolution in shapes("layers").values()


def test_help_lists_the_commands(kiln):
    text = kiln.call("--help").stdout
    assert [command for command in COMMANDS if command not in text] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(kiln, command):
    assert command in kiln.call(command, "--help").stdout


@pytest.mark.parametrize("arguments", WRONG_CALLS.values(), ids=WRONG_CALLS)
def test_wrong_call_has_status_2(kiln, tmp_path, arguments):
    result = kiln.call(*arguments, status=2)
    assert result.stderr.strip()
    assert result.stdout == ""
    assert list(tmp_path.iterdir()) == []


def test_flags_may_come_before_the_model(kiln, pictures):
    model, data = [DEMO_CFG, DEMO_WEIGHTS], ["--data", pictures / "street-000.png"]
    assert kiln.json("detect", *data, *model) == kiln.json("detect", *model, *data)


def test_inspect_model(kiln):
    assert_describes_demo_model(kiln.json("inspect", DEMO_CFG, DEMO_WEIGHTS), batch=1)


def test_inspect_engine(kiln, demo_engine):
    description = kiln.json("inspect", demo_engine)
    assert_describes_demo_model(description, batch=2)
    assert description["recipe"]
    assert {layer["precision"] for layer in description["layers"]} == {"fp32"}


def test_inspect_as_text(kiln, demo_engine):
    text = kiln.call("inspect", demo_engine).stdout
    assert [name for name in ("data", *DEMO_HEAD_SHAPES) if name not in text] == []


def test_bench_times_a_smaller_batch(kiln, target):
    engine = kiln.build([DEMO_CFG, DEMO_WEIGHTS], target, "--batch", 4)
    assert 0 < kiln.json("bench", engine, "--batch", 2, "--threads", 1)["median_ms"] < 10_000


def test_bench_profile_names_the_layers(kiln, demo_engine):
    assert "conv_20" in kiln.call("bench", demo_engine, "--profile", "--threads", 1).stdout


def test_bench_refuses_a_batch_over_the_maximum(kiln, demo_engine):
    assert "batch" in kiln.error("bench", demo_engine, "--batch", 3)


def test_run_needs_no_name_for_a_sole_input(kiln, demo_engine, tmp_path):
    np.save(tmp_path / "x.npy", random_array(1, *DEMO_INPUT_SHAPE))
    kiln.call("run", demo_engine, "--input", "x.npy", "--save", "new/folder")
    saved = {file.name for file in (tmp_path / "new" / "folder").iterdir()}
    assert saved == {f"{name}.npy" for name in DEMO_HEAD_SHAPES}


@pytest.mark.parametrize("shape", [(1, 3, 192, 321), (1, 4, 192, 320), (3, 3, 192, 320)], ids=str)
def test_run_refuses_a_wrong_shape(kiln, demo_engine, tmp_path, shape):
    np.save(tmp_path / "x.npy", random_array(*shape))
    assert "data" in kiln.error("run", demo_engine, "--input", "x.npy", "--save", "out")


def test_open_axes_are_shown_and_take_other_sizes(kiln, tmp_path):
    nodes = [helper.make_node("Neg", ["x"], ["y"])]
    model = write_graph(tmp_path / "open.onnx", nodes, ["x"], ["y"], ["n", 4, "h", "w"])
    engine = kiln.build([model], CPU_FP32, "--shape", "1x4x6x6")
    assert kiln.json("inspect", engine)["inputs"][0]["open_axes"] == [2, 3]
    assert "any size along axes 2, 3" in kiln.call("inspect", engine).stdout
    x = random_array(1, 4, 9, 5)
    assert np.array_equal(kiln.run(engine, {"x": x}, CPU_FP32)["y"], -x)


def test_value_that_looks_like_a_flag_goes_after_an_equals_sign(kiln, demo_engine, tmp_path):
    np.save(tmp_path / "x.npy", random_array(1, *DEMO_INPUT_SHAPE))
    kiln.call("run", demo_engine, "--input", "x.npy", "--save=--odd")
    assert (tmp_path / "--odd" / "conv_20.npy").exists()


def test_run_refuses_an_unknown_input(kiln, demo_engine, tmp_path):
    np.save(tmp_path / "x.npy", random_array(1, *DEMO_INPUT_SHAPE))
    assert "pixels" in kiln.error("run", demo_engine, "--input", "pixels=x.npy", "--save", "out")
