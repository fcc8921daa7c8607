"""What the CPU benchmark runs: generated networks, the corpus's models and any ONNX file."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from google.protobuf.message import DecodeError

import workloads
from cpu_peers import ONNX_RUNTIME, Feed
from kiln_runner import calibration_samples

MAIN = "main"
HELD_OUT = "held-out"
CORPUS = "corpus"
FILES = "files"
GROUPS = [MAIN, HELD_OUT, CORPUS]
INT8_NETWORKS = ["resnet50", "yolov3", "mobilenetv2"]

Shapes = dict[str, list[int]]


class CaseError(Exception):
    """A case cannot be made as it was asked for."""


@dataclass
class Case:
    name: str
    group: str
    read: Callable[[], onnx.ModelProto]
    # By input; "" stands for the first. The others keep their declared shapes, at batch 1.
    shapes: Shapes = field(default_factory=dict)

    def write(self, path: Path) -> Feed:
        """Write the model with fixed shapes, which every runtime can then fold; return inputs."""
        model = self.read()
        constants = {tensor.name for tensor in model.graph.initializer}
        inputs = [port for port in model.graph.input if port.name not in constants]
        shapes = {name or inputs[0].name: shape for name, shape in self.shapes.items()}
        if unknown := set(shapes) - {port.name for port in inputs}:
            raise CaseError(f"it has no input '{min(unknown)}'")
        feed = {port.name: _fix_input(port, shapes.get(port.name)) for port in inputs}
        if shapes:  # What the model says of its other tensors may no longer be true.
            del model.graph.value_info[:]
            for port in model.graph.output:
                port.type.tensor_type.ClearField("shape")
        onnx.save(model, path)
        return feed


def _fix_input(port: onnx.ValueInfoProto, shape: list[int] | None) -> np.ndarray:
    """Give the input a fixed shape, and return values like those of `kiln bench`."""
    tensor = port.type.tensor_type
    if shape is None:
        shape = [max(dimension.dim_value, 0) for dimension in tensor.shape.dim]
        if 0 in shape[1:]:
            raise CaseError(f"the size of its input '{port.name}' is open; give --shape")
        shape = [size or 1 for size in shape]
    del tensor.shape.dim[:]
    for size in shape:
        tensor.shape.dim.add().dim_value = size
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    random = np.random.default_rng(0)
    values = random.uniform(-1, 1, shape) if dtype.kind == "f" else random.integers(0, 2, shape)
    return np.asarray(values, dtype)


def _read(path: Path) -> onnx.ModelProto:
    try:
        return onnx.load(path)
    except (OSError, DecodeError) as error:
        raise CaseError(f"cannot read {path}: {error}") from error


def _network(name: str) -> Case:
    group = MAIN if name in workloads.NETWORKS else HELD_OUT
    return Case(name, group, lambda: workloads.ALL_NETWORKS[name]().model())


def _corpus() -> list[Case]:
    if not (folder := os.environ.get("KILN_CORPUS")):
        raise CaseError(f"the group '{CORPUS}' needs KILN_CORPUS")
    cases = []
    for file in sorted(Path(folder).glob("models/*/case.json")):
        about = json.loads(file.read_text())
        if about["format"] == "onnx":
            shapes = {name: [1, *port["shape"][1:]] for name, port in about["inputs"].items()}
            read = partial(_read, file.parent / about["model"])
            cases.append(Case(file.parent.name, CORPUS, read, shapes))
    if not cases:
        raise CaseError(f"KILN_CORPUS is {folder}, which has no ONNX model in models/")
    return cases


def select(word: str, shapes: Shapes) -> list[Case]:
    """Return what a word of the command line names. `shapes` are for a file."""
    if word == CORPUS:
        return _corpus()
    if word in GROUPS:
        return [case for case in map(_network, workloads.ALL_NETWORKS) if case.group == word]
    if word in workloads.ALL_NETWORKS:
        return [_network(word)]
    if Path(word).is_file():
        return [Case(Path(word).stem, FILES, partial(_read, Path(word)), shapes)]
    known = ", ".join([*GROUPS, *workloads.ALL_NETWORKS])
    raise CaseError(f"'{word}' is neither a file nor one of {known}")


def quantize(model: Path, input_name: str, quantized: Path) -> None:
    """Write ONNX Runtime's fastest INT8 form of `model`: QDQ, per-channel, U8S8.

    Without VNNI its sums may saturate.
    """
    ONNX_RUNTIME.imported()
    from onnxruntime import quantization

    feeds = ({input_name: sample} for sample in calibration_samples(model))
    quantization.quantize_static(
        model,
        quantized,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )
