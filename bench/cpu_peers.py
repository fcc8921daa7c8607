#!/usr/bin/env python3
"""Time one of the CPU runtimes that kiln is measured against, and print its median as JSON.

This is a program of its own, so that the peer's threads end with it and its memory holds nothing
but NumPy, the peer and the inputs. Without a model it only imports the peer.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np

Feed = dict[str, np.ndarray]
Inference = Callable[[], object]


class Peer(NamedTuple):
    name: str
    module: str
    load: Callable[[ModuleType, Path, Feed, int], Inference]

    def is_installed(self) -> bool:
        return find_spec(self.module) is not None

    def imported(self) -> ModuleType:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        # OpenVINO reports its use over the network unless this module fails to import.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        return import_module(self.module)


def _load_onnxruntime(onnxruntime: ModuleType, model: Path, feed: Feed, threads: int) -> Inference:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    # Bound once, as kiln's are, the tensors cost a run no conversion and no allocation.
    binding = session.io_binding()
    for name, x in feed.items():
        binding.bind_cpu_input(name, x)
    for output in session.get_outputs():
        binding.bind_output(output.name)
    return lambda: session.run_with_iobinding(binding)


def _load_openvino(openvino: ModuleType, model: Path, feed: Feed, threads: int) -> Inference:
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = openvino.Core().compile_model(model, "CPU", config).create_infer_request()
    for name, x in feed.items():
        request.set_tensor(name, openvino.Tensor(x, shared_memory=True))
    return lambda: request.infer(share_outputs=True)


def _load_opencv(cv2: ModuleType, model: Path, feed: Feed, threads: int) -> Inference:
    cv2.setNumThreads(threads)
    network = cv2.dnn.readNetFromONNX(str(model))
    names = network.getUnconnectedOutLayersNames()

    def infer() -> object:
        for name, x in feed.items():
            network.setInput(x, name)
        return network.forward(names)

    return infer


ONNX_RUNTIME = Peer("ONNX Runtime", "onnxruntime", _load_onnxruntime)
PEERS = {
    "onnxruntime": ONNX_RUNTIME,
    "openvino": Peer("OpenVINO", "openvino", _load_openvino),
    "opencv": Peer("OpenCV", "cv2", _load_opencv),
}


def median_ms(infer: Inference, seconds: float) -> float:
    """Return the median wall time of one inference, after a warm-up like `kiln bench`'s."""

    def times(duration: float, fewest: int) -> list[float]:
        found: list[float] = []
        until = time.perf_counter() + duration
        while len(found) < fewest or time.perf_counter() < until:
            start = time.perf_counter()
            infer()
            found.append(time.perf_counter() - start)
        return found

    times(seconds / 10, 2)
    return statistics.median(times(seconds * 9 / 10, 3)) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("model", type=Path, nargs="?", help="an ONNX file with fixed shapes")
    parser.add_argument(
        "--input", nargs=2, action="append", default=[], metavar=("NAME", "X.npy"), dest="inputs"
    )
    parser.add_argument("--threads", type=int, default=2, help="default: 2")
    parser.add_argument("--seconds", type=float, default=1, help="default: 1")
    arguments = parser.parse_args()

    # Some peers print warnings, which must not mix with the result.
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as results:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        peer = PEERS[arguments.peer]
        module = peer.imported()
        result: dict[str, object] = {"version": module.__version__.partition("-")[0]}
        if arguments.model:
            feed = {name: np.load(file) for name, file in arguments.inputs}
            infer = peer.load(module, arguments.model, feed, arguments.threads)
            result["median_ms"] = median_ms(infer, arguments.seconds)
        json.dump(result, results)


if __name__ == "__main__":
    main()
