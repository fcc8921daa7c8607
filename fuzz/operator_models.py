"""Small ONNX models that between them use every family of operators, from operators.txt."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

DEFAULT_OPSET = 23
CONSTANTS = {
    "channels": np.full(4, 0.5, np.float32),
    "filters": np.full((4, 2, 3, 3), 0.25, np.float32),
    "half": np.array(0.5, np.float32),
    "last": np.array([-1]),
    "levels": np.array([0, 1], np.float32),
    "matrix": np.eye(6, dtype=np.float32),
    "origin": np.array([0, 0]),
    "pads": np.array([0, 0, 1, 1, 0, 0, 1, 1]),
    "pair": np.array([2, 3]),
    "scales": np.array([1, 1, 2, 1.5], np.float32),
    "two": np.array(2),
    "zero": np.array(0),
}


def parse_model(line: str, inputs: str) -> onnx.ModelProto:
    opset, _, body = line.rpartition(": ")
    header = f'<ir_version: 10, opset_import: ["": {opset or DEFAULT_OPSET}]>'
    model = onnx.parser.parse_model(f"{header} seed ({inputs}) => (float y) {{ {body} }}")
    used = sorted(CONSTANTS.keys() & re.findall(r"\w+", body))
    model.graph.initializer.extend(numpy_helper.from_array(CONSTANTS[name], name) for name in used)
    return model


def models() -> Iterator[onnx.ModelProto]:
    """Each line with x as an input, and with x as a constant, which reaches the reference code."""
    for line in Path(__file__).with_name("operators.txt").read_text().splitlines():
        if line.startswith("#"):
            continue
        yield parse_model(line, "float[N,4,6,6] x")
        folded = parse_model(line, "float[1] unused")
        x = np.linspace(-1, 1, 144, dtype=np.float32).reshape(1, 4, 6, 6)
        folded.graph.initializer.append(numpy_helper.from_array(x, "x"))
        yield folded
