"""Gathers, scatters, GridSample and RoiAlign against ONNX Runtime, with inputs as positions."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from comparison import onnxruntime_outputs
from driver import Kiln
from targets import CPU_FP32, Target

Arrays = dict[str, NDArray[Any]]
OPEN = "batch"


class Model:
    """A small ONNX model with its inputs."""

    def __init__(self, opset: int, batch: int | str | None = None) -> None:
        """`batch` is what the model declares for the first axis of its inputs."""
        self.opset = opset
        self.batch = batch
        self.inputs: Arrays = {}
        self.nodes: list[onnx.NodeProto] = []
        self.outputs: list[str] = []
        self.random = np.random.default_rng(0)

    def input(self, array: NDArray[Any]) -> str:
        name = f"input{len(self.inputs)}"
        self.inputs[name] = array
        return name

    def floats(self, *shape: int, reach: float = 1) -> str:
        return self.input(self.random.uniform(-reach, reach, shape).astype(np.float32))

    def indices(self, *shape: int, sizes: int | list[int]) -> str:
        return self.input(self.random.integers(np.negative(sizes), sizes, shape))

    def constant(self, value: Any) -> str:
        return self.node("Constant", value=numpy_helper.from_array(np.array(value)))

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def output(self, op: str, *inputs: str, **attributes: Any) -> None:
        self.outputs.append(self.node(op, *inputs, **attributes))

    def save(self, path: Path, batch: int | str | None) -> Path:
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(array.dtype),
                [batch or len(array), *array.shape[1:]],
            )
            for name, array in self.inputs.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "graph", inputs, outputs)
        opsets = [helper.make_opsetid("", self.opset)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
        return path

    def check(self, kiln: Kiln, target: Target) -> Path:
        """A model with a batch gets an engine for more samples than it then runs."""
        flags = ["--batch", len(self.inputs["input0"]) + 2] if self.batch else []
        engine: Path = kiln.build([self.save(kiln.folder / "a.onnx", self.batch)], target, *flags)
        expected = onnxruntime_outputs(self.save(kiln.folder / "b.onnx", None), self.inputs)
        actual = kiln.run(engine, self.inputs, target)
        assert actual.keys() == expected.keys()
        for name, array in expected.items():
            np.testing.assert_allclose(actual[name], array, 1e-4, 1e-4, err_msg=name, strict=True)
        return engine


def test_gathers(kiln: Kiln, target: Target) -> None:
    model = Model(13, OPEN)
    x = model.floats(3, 6, 5, 4)
    model.output("GatherElements", x, model.indices(3, 9, 5, 4, sizes=6), axis=1)
    model.output("GatherElements", x, model.indices(3, 2, 3, 7, sizes=4), axis=-1)
    model.output("GatherND", x, model.indices(3, 7, 2, sizes=[6, 5]), batch_dims=1)
    model.output("GatherND", x, model.indices(3, 6, 2, sizes=[5, 4]), batch_dims=2)
    model.check(kiln, target)


def test_scatters(kiln: Kiln, target: Target) -> None:
    model = Model(18)
    x = model.floats(4, 6, 5)
    elements = (x, model.indices(3, 9, 4, sizes=6), model.floats(3, 9, 4))
    rows = (x, model.indices(2, 3, 2, sizes=[4, 6]), model.floats(2, 3, 5))
    for reduction in ("none", "add", "mul", "max", "min"):
        model.output("ScatterElements", *elements, axis=1, reduction=reduction)
        model.output("ScatterND", *rows, reduction=reduction)
    model.check(kiln, target)


def test_scatter_mean_counts_the_old_element_too(kiln: Kiln, target: Target) -> None:
    model = Model(29)
    arrays = [np.arange(3, dtype=np.float32), np.array([2, 0, 2]), np.full(3, 8, np.float32)]
    model.output("ScatterElements", *map(model.input, arrays), reduction="mean")
    engine = kiln.build([model.save(kiln.folder / "model.onnx", None)], target)
    (actual,) = kiln.run(engine, model.inputs, target).values()
    np.testing.assert_allclose(actual, [(0 + 8) / 2, 1, (2 + 8 + 8) / 3], 1e-6)


def assign(model: Model, x: str, lists: list[list[int] | None], **attributes: Any) -> str:
    """x[lists] = x[lists] * 2 + 1 as PyTorch exports it. None stands for a whole axis."""
    part = x
    ranges = []
    for axis, listed in enumerate(lists):
        if listed is None:
            size = model.node("Gather", model.node("Shape", x), model.constant(axis))
            positions = model.node("Range", model.constant(0), size, model.constant(1))
        else:
            positions = model.constant(listed)
            part = model.node("Gather", part, positions, axis=axis)
        column = model.constant([-1] + [1] * (len(lists) - 1 - axis))
        ranges.append(model.node("Reshape", positions, column))
    shape = model.node(
        "Slice", model.node("Shape", part), *map(model.constant, ([0], [len(lists)]))
    )
    grids = [model.node("Expand", positions, shape) for positions in ranges]
    last = model.constant([-1])
    indices = model.node(
        "Concat", *(model.node("Unsqueeze", grid, last) for grid in grids), axis=-1
    )
    doubled = model.node("Add", part, part)
    updates = model.node("Add", doubled, model.constant(np.float32(1)))
    return model.node("ScatterND", x, indices, updates, **attributes)


@pytest.mark.parametrize("batch", [OPEN, 1])
def test_slice_assignments_leave_no_scatter(kiln: Kiln, target: Target, batch: int | str) -> None:
    model = Model(16, batch)
    x = model.floats(2, 3, 5, 9)
    x = assign(model, x, [None, None, None, [0, 1]])
    x = assign(model, x, [None, None, None, [2, 3]])
    x = assign(model, x, [None, [1], [4, 0, -3]], reduction="add")
    model.outputs.append(assign(model, x, [None, None, None, None]))
    engine = model.check(kiln, target)
    report = kiln.call("inspect", engine).stdout
    words = set(report.split())
    assert "Add" in words
    assert "ScatterND" not in words


def test_constant_index_out_of_range_is_refused(kiln: Kiln, tmp_path: Path) -> None:
    model = Model(13)
    model.output("ScatterND", model.floats(4, 3), model.constant([[4]]), model.floats(1, 3))
    path = model.save(tmp_path / "model.onnx", None)
    message = kiln.error("build", path, "-o", "model.engine", *CPU_FP32.flags)
    assert "index 4 is out of range for an axis of 4" in message


@pytest.mark.parametrize(
    ("opset", "modes", "sizes"),
    [
        (16, ["nearest", "bilinear", "bicubic"], [5, 7]),
        (20, ["nearest", "linear"], [3, 5, 4]),
    ],
)
def test_grid_sample(
    kiln: Kiln, target: Target, opset: int, modes: list[str], sizes: list[int]
) -> None:
    model = Model(opset, OPEN)
    x = model.floats(2, 3, *sizes)
    grid = model.floats(2, *[6] * len(sizes), len(sizes), reach=3.5)
    for mode, padding, align in itertools.product(modes, ["zeros", "border", "reflection"], [0, 1]):
        model.output("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=align)
    model.check(kiln, target)


@pytest.mark.parametrize(
    ("opset", "coordinates"),
    [(10, {}), (16, {}), (16, {"coordinate_transformation_mode": "output_half_pixel"})],
)
def test_roi_align(kiln: Kiln, target: Target, opset: int, coordinates: dict[str, str]) -> None:
    model = Model(opset)
    x = model.floats(2, 5, 12, 15)
    corners = model.random.uniform(-30, 50, (40, 2))
    lengths = np.geomspace(0.5, 400, 80).reshape(40, 2)
    regions = model.input(np.hstack([corners, corners + lengths]).astype(np.float32))
    owners = model.input(model.random.integers(0, 2, 40))
    settings = {"output_height": 3, "output_width": 4, "spatial_scale": 0.25, **coordinates}
    for mode, ratio in itertools.product(["avg", "max"], [0, 1, 3]):
        model.output("RoiAlign", x, regions, owners, mode=mode, sampling_ratio=ratio, **settings)
    model.check(kiln, target)
