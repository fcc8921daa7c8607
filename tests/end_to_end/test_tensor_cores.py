"""--tf32 and --kernels-of."""

import numpy as np
import onnx
import pytest

from comparison import relative_l2
from models import SMALL_INPUT_SHAPE, random_array
from onnx_builder import Net
from targets import CPU_FP32, has_gpu

needs_gpu = pytest.mark.skipif(not has_gpu(), reason="this machine has no NVIDIA GPU")
FP16 = ["--precision", "fp16"]


@pytest.fixture
def model(kiln):
    """Wide enough for tensor cores to pay."""
    net = Net(*SMALL_INPUT_SHAPE)
    net.output(net.conv(net.conv(net.input, 64, 3), 64, 3, act=None))
    path = kiln.folder / "wide.onnx"
    onnx.save(net.model(), path)
    return path


def build(kiln, model, device, *flags):
    """Build a.engine, and return what was said about it."""
    result = kiln.call("build", model, "-o", "a.engine", "--device", device, *flags, status=None)
    if "needs NVRTC" in result.stderr:
        pytest.skip("NVRTC is not installed")
    assert result.returncode == 0, result.stderr
    return result.stderr


def uses_mma(description):
    return any(layer["tactic"].startswith("mma_") for layer in description["layers"])


def test_tf32_is_used_only_if_asked_for(kiln, model):
    build(kiln, model, "sm_86")
    plain = kiln.json("inspect", "a.engine")
    assert not uses_mma(plain)
    assert "tf32" not in plain["recipe"]
    assert "no TF32" not in build(kiln, model, "sm_86", "--tf32")
    asked = kiln.json("inspect", "a.engine")
    assert uses_mma(asked)
    assert asked["recipe"]["tf32"] is True


@pytest.mark.parametrize(("device", "name"), [("cpu", "a CPU"), ("sm_75", "sm_75")])
def test_a_device_without_tf32_says_so(kiln, model, device, name):
    assert f"{name} has no TF32" in build(kiln, model, device, "--tf32")
    assert not uses_mma(kiln.json("inspect", "a.engine"))


def test_hopper_takes_the_kernels_of_an_older_card(kiln, model):
    build(kiln, model, "sm_90", *FP16, "--kernels-of", "sm_75")
    description = kiln.json("inspect", "a.engine")
    assert uses_mma(description)
    assert description["recipe"]["target"] == "sm_90"
    assert description["recipe"]["kernels_of"] == "sm_75"


def test_a_cpu_has_no_other_kernels(kiln, model):
    flags = ["-o", "a.engine", "--device", "cpu", "--kernels-of", "sm_75"]
    assert "is for a GPU" in kiln.call("build", model, *flags, status=2).stderr


@needs_gpu
@pytest.mark.parametrize(
    "flags",
    [["cuda", *FP16, "--kernels-of", "sm_75"], ["cuda", "--tf32"], ["cpu", "--tf32"]],
    ids=["turing", "tf32", "tf32-planned-again"],
)
def test_results_on_cuda(kiln, model, flags):
    said = build(kiln, model, *flags)
    if "sm_75 has no TF32" in said:
        pytest.skip("this GPU has no TF32")
    inputs = {"input": random_array(1, *SMALL_INPUT_SHAPE)}
    np.save(kiln.folder / "x.npy", inputs["input"])
    result = kiln.call("run", "a.engine", "--input", "x.npy", "--save", "out", "--device", "cuda")
    assert ("with TF32" in result.stderr) if flags[0] == "cpu" else (result.stderr == "")
    expected = kiln.run(kiln.build([model], CPU_FP32), inputs, CPU_FP32)["conv2"]
    # FP32 itself would be closer.
    assert 1e-5 < relative_l2(np.load(kiln.folder / "out" / "conv2.npy"), expected) < 2e-3
    kiln.call("verify", "a.engine", "--device", "cuda")
