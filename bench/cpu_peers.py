"""The CPU runtimes that kiln is measured against, and how they are timed."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import onnx

Inference = Callable[[], object]


class Peer(NamedTuple):
    name: str
    module: str
    load: Callable[[Path, np.ndarray, int], Inference]
    precisions: tuple[str, ...] = ("fp32", "int8")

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
    Peer("OpenCV", "cv2", load_opencv, ("fp32",)),
]


def quantize(model: Path, samples: list[np.ndarray]) -> Path:
    """Write ONNX Runtime's fastest INT8 form of `model` beside it: QDQ, per-channel, U8S8.

    Without VNNI its sums may saturate.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime import quantization

    name = onnx.load(model).graph.input[0].name
    feeds = ({name: sample} for sample in samples)
    quantized = model.with_suffix(".int8.onnx")
    quantization.quantize_static(
        model,
        quantized,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )
    return quantized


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
