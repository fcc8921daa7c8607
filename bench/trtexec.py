"""Time a model with TensorRT's trtexec, as kiln is timed: a CUDA graph, and no transfers."""

import argparse
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

# Where TensorRT's packages and containers put it.
USUAL_PLACES = ["trtexec", "/usr/src/tensorrt/bin/trtexec", "/opt/tensorrt/bin/trtexec"]
# Each is passed if the release lists it.
TIMING_FLAGS = ["--useCudaGraph", "--noDataTransfers", "--useSpinWait"]
PRECISION_FLAGS = {"fp16": ["--fp16"], "int8": ["--fp16", "--int8"]}


class TrtexecError(Exception):
    """trtexec failed, or cannot run a case."""


class Trtexec:
    def __init__(self, binary: str) -> None:
        if not shutil.which(binary):
            raise argparse.ArgumentTypeError(f"{binary} is not a program")
        self.binary = binary

    def median_ms(self, model: Path, batch: int, precision: str) -> float:
        """Build an engine, which takes minutes, and return its device time for a batch."""
        usage = self._call("--help").stdout
        known = set(re.findall(r"^\s*(--\w+)", usage, re.MULTILINE))
        flags = [*_shape_flags(model, batch), *(flag for flag in TIMING_FLAGS if flag in known)]
        with tempfile.TemporaryDirectory(prefix="kiln-trtexec-") as folder:
            if known.issuperset(PRECISION_FLAGS[precision]):
                flags += PRECISION_FLAGS[precision]
                flags += ["--inputIOFormats=fp16:chw", "--outputIOFormats=fp16:chw"]
            elif precision == "fp16":  # From TensorRT 11 on, the model's types decide.
                halved = in_fp16(onnx.load(model))
                model = Path(folder) / model.name
                onnx.save(halved, model)
            else:
                raise TrtexecError("this trtexec has no --int8, and takes only quantised models")
            result = self._call(f"--onnx={model}", *flags)
        median = re.search(r"GPU Compute Time: .*?median = (\S+) ms", result.stdout)
        if result.returncode != 0 or not median:
            ending = "\n".join(result.stdout.splitlines()[-10:])
            raise TrtexecError(f"trtexec gave no time, and status {result.returncode}:\n{ending}")
        return float(median[1])

    def _call(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.binary, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )


def find() -> Trtexec | None:
    return next((Trtexec(place) for place in USUAL_PLACES if shutil.which(place)), None)


def _shape_flags(model: Path, batch: int) -> list[str]:
    port = onnx.load(model, load_external_data=False).graph.input[0]
    fixed_batch, *sizes = (dimension.dim_value for dimension in port.type.tensor_type.shape.dim)
    if fixed_batch == batch:
        return []
    if fixed_batch:
        raise TrtexecError(f"the model fixes its batch at {fixed_batch}, which trtexec keeps")
    return [f"--shapes={port.name}:{'x'.join(map(str, [batch, *sizes]))}"]


def in_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    """Convert the ports and the weights, but not a Resize's scales, which ONNX wants in FP32."""
    graph = model.graph
    scales = {name for node in graph.node if node.op_type == "Resize" for name in node.input[1:]}
    for weights in graph.initializer:
        if weights.data_type == TensorProto.FLOAT and weights.name not in scales:
            halves = numpy_helper.to_array(weights).astype(np.float16)
            weights.CopyFrom(numpy_helper.from_array(halves, weights.name))
    for port in [*graph.input, *graph.output]:
        if port.type.tensor_type.elem_type == TensorProto.FLOAT:
            port.type.tensor_type.elem_type = TensorProto.FLOAT16
    del graph.value_info[:]
    return model
