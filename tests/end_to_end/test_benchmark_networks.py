"""The networks that we time compute what ONNX Runtime computes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest

import workloads
from comparison import assert_outputs_match, onnxruntime_outputs
from targets import Target

BATCH = 2


class Network(NamedTuple):
    model: Path
    input: np.ndarray
    outputs: dict


@pytest.fixture(scope="module", params=workloads.NETWORKS)
def network(request, tmp_path_factory):
    net = workloads.NETWORKS[request.param]()
    model = tmp_path_factory.mktemp("network") / f"{request.param}.onnx"
    onnx.save(net.model(), model)
    x = np.random.default_rng(1).standard_normal((BATCH, *net.input[1:]), np.float32)
    yield Network(model, x, onnxruntime_outputs(model, {"input": x}))
    model.unlink()


def channels_last(array):
    return array.transpose(0, 2, 3, 1) if array.ndim == 4 else array


def test_matches_onnxruntime(kiln, network, target, report_figure):
    engine = kiln.build([network.model], target)
    outputs = kiln.run(engine, {"input": network.input[:1]}, target)
    expected = {name: array[:1] for name, array in network.outputs.items()}
    error = assert_outputs_match(outputs, expected, target.tolerance)
    report_figure(f"relative L2 error {error:.1e}")


@pytest.mark.parametrize(
    "target", [Target("cpu", "fp16"), Target("cuda", "fp16")], ids=str, indirect=True
)
def test_matches_onnxruntime_with_fp16_nhwc_io(kiln, network, target, report_figure):
    engine = kiln.build([network.model], target, "--io", "fp16-nhwc", "--batch", 2 * BATCH)
    outputs = kiln.run(engine, {"input": channels_last(network.input).astype(np.float16)}, target)
    expected = {name: channels_last(array) for name, array in network.outputs.items()}
    error = assert_outputs_match(outputs, expected, target.tolerance)
    report_figure(f"relative L2 error {error:.1e}")
    for array in outputs.values():
        assert array.dtype == (np.float16 if array.ndim == 4 else np.float32)
