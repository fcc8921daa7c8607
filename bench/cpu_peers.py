"""The CPU runtimes that kiln is measured against, and how they are timed. All run in FP32."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

Inference = Callable[[], object]


class Peer(NamedTuple):
    name: str
    module: str
    load: Callable[[Path, np.ndarray, int], Inference]

    def is_installed(self) -> bool:
        return find_spec(self.module) is not None

    def version(self) -> str:
        return metadata.version(metadata.packages_distributions()[self.module][0])


def load_onnxruntime(model: Path, x: np.ndarray, threads: int) -> Inference:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feed)


def load_openvino(model: Path, x: np.ndarray, threads: int) -> Inference:
    # OpenVINO reports its use over the network unless this module fails to import.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape(list(x.shape))
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = core.compile_model(network, "CPU", config).create_infer_request()
    return lambda: request.infer([x], share_inputs=True, share_outputs=True)


def load_opencv(model: Path, x: np.ndarray, threads: int) -> Inference:
    import cv2

    cv2.setNumThreads(threads)
    network = cv2.dnn.readNetFromONNX(str(model))
    names = network.getUnconnectedOutLayersNames()
    return lambda: (network.setInput(x), network.forward(names))


ONNX_RUNTIME = Peer("ONNX Runtime", "onnxruntime", load_onnxruntime)
PEERS = [
    ONNX_RUNTIME,
    Peer("OpenVINO", "openvino", load_openvino),
    Peer("OpenCV", "cv2", load_opencv),
]


def random_input(model: Path) -> np.ndarray:
    """Return an input of batch 1 for `model`."""
    dimensions = onnx.load(model).graph.input[0].type.tensor_type.shape.dim
    shape = [dimension.dim_value or 1 for dimension in dimensions]
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def median_ms(infer: Inference, seconds: float = 2.0) -> float:
    """Return the median wall time of one inference, after a warm-up."""
    for _ in range(2):
        infer()
    times: list[float] = []
    until = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < until:
        start = time.perf_counter()
        infer()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3
