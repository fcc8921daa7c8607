"""An engine runs on another kind of device than it was built for, and says so in one line."""

import numpy as np
import pytest

from comparison import relative_l2
from models import SMALL_INPUT_SHAPE, random_array, write_small_network
from targets import CPU_FP32, has_gpu

needs_gpu = pytest.mark.skipif(not has_gpu(), reason="this machine has no NVIDIA GPU")
needs_no_gpu = pytest.mark.skipif(has_gpu(), reason="this machine has a GPU")


@pytest.mark.parametrize(
    ("built_for", "device"),
    [
        ("sm_87", "cpu"),
        pytest.param("sm_90", "auto", marks=needs_no_gpu),
        pytest.param("cpu", "cuda", marks=needs_gpu),
        pytest.param("sm_87", "cuda", marks=needs_gpu),
        pytest.param("cuda", "cpu", marks=needs_gpu),
    ],
)
def test_another_device(kiln, built_for, device):
    model = write_small_network(kiln.folder / "small.onnx")
    flags = ["-o", "a.engine", "--device", built_for, "--precision", "fp16"]
    if "needs NVRTC" in kiln.call("build", model, *flags, status=None).stderr:
        pytest.skip("NVRTC is not installed")
    stored = (kiln.folder / "a.engine").read_bytes()
    inputs = {"input": random_array(1, *SMALL_INPUT_SHAPE)}
    np.save(kiln.folder / "x.npy", inputs["input"])

    result = kiln.call("run", "a.engine", "--input", "x.npy", "--save", "out", "--device", device)
    (line,) = result.stderr.splitlines()
    assert "the engine was built for" in line
    assert "planning it for" in line
    expected = kiln.run(kiln.build([model], CPU_FP32), inputs, CPU_FP32)["conv2"]
    assert relative_l2(np.load(kiln.folder / "out" / "conv2.npy"), expected) < 2e-3
    assert (kiln.folder / "a.engine").read_bytes() == stored
