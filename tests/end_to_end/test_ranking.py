"""TopK, ArgMax, Hardmax, CumSum and NonMaxSuppression at real sizes, against ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from comparison import onnxruntime_outputs
from driver import Kiln, shape_flag
from targets import CPU_FP32, Target

Arrays = dict[str, NDArray[Any]]


def write_node(
    folder: Path, node: onnx.NodeProto, inputs: Arrays, constants: Arrays, opset: int = 17
) -> Path:
    """A model of one node, whose inputs leave the batch open."""
    ports = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(array.dtype), ["batch", *array.shape[1:]]
        )
        for name, array in inputs.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
    stored = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph([node], "graph", ports, outputs, stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    path = folder / "model.onnx"
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


def assert_equals_onnxruntime(kiln: Kiln, target: Target, model: Path, *runs: Arrays) -> None:
    """Build for the shapes of the first run."""
    flags = [word for name, array in runs[0].items() for word in shape_flag(name, array.shape)]
    engine = kiln.build([model], target, *flags)
    for inputs in runs:
        actual = kiln.run(engine, inputs, target)
        expected = onnxruntime_outputs(model, inputs)
        assert actual.keys() == expected.keys()
        for name, array in expected.items():
            np.testing.assert_array_equal(actual[name], array, name, strict=True)


def steps(shape: tuple[int, ...], count: int, seed: int = 0) -> NDArray[np.float32]:
    """Values from 0 to 1 in `count` steps, so that there are ties."""
    return (np.random.default_rng(seed).integers(0, count, shape) / count).astype(np.float32)


@pytest.mark.parametrize(
    ("shape", "axis", "k", "largest"),
    [((2, 672_000), 1, 300, 1), ((3, 8400), -1, 300, 0), ((2, 80, 500), 1, 5, 1)],
)
def test_top_k(
    kiln: Kiln, target: Target, shape: tuple[int, ...], axis: int, k: int, largest: int
) -> None:
    node = helper.make_node("TopK", ["x", "k"], ["values", "places"], axis=axis, largest=largest)
    x = steps(shape, 4096)
    model = write_node(kiln.folder, node, {"x": x}, {"k": np.array([k])})
    assert_equals_onnxruntime(kiln, target, model, {"x": x}, {"x": np.sort(x[:1], axis)})


@pytest.mark.parametrize(
    ("op_type", "opset", "attributes"),
    [
        ("ArgMax", 13, {"axis": 1, "keepdims": 0}),
        ("ArgMin", 13, {"axis": -1, "select_last_index": 1}),
        ("Hardmax", 11, {"axis": 2}),
        ("Hardmax", 13, {"axis": 1}),
    ],
)
def test_extremes(
    kiln: Kiln, target: Target, op_type: str, opset: int, attributes: dict[str, Any]
) -> None:
    node = helper.make_node(op_type, ["x"], ["y"], **attributes)
    x = steps((2, 21, 65, 67), 16)
    model = write_node(kiln.folder, node, {"x": x}, {}, opset)
    assert_equals_onnxruntime(kiln, target, model, {"x": x}, {"x": x[1:]})


@pytest.mark.parametrize("axis", [0, -1])
def test_cumulative_sum(kiln: Kiln, target: Target, axis: int) -> None:
    node = helper.make_node("CumSum", ["x", "axis"], ["y"], exclusive=1, reverse=1)
    inputs = {"x": steps((3, 5000), 16)}
    model = write_node(kiln.folder, node, inputs, {"axis": np.array(axis)})
    assert_equals_onnxruntime(kiln, target, model, inputs)


def detections(samples: int, classes: int, count: int, centered: bool) -> Arrays:
    centers = 640 * steps((samples, count, 2), 1024, seed=1)
    sides = 8 + 128 * steps((samples, count, 2), 64, seed=2)
    corners = np.concatenate([centers - sides / 2, centers + sides / 2], -1)
    corners[:, ::3] = np.roll(corners[:, ::3], 2, -1)  # Either pair of corners will do.
    return {
        "boxes": np.concatenate([centers, sides], -1) if centered else corners,
        "scores": steps((samples, classes, count), 1 << 16, seed=3),
    }


def write_suppression(folder: Path, inputs: Arrays, limits: list[float], centered: bool) -> Path:
    types = {"most": np.int64, "overlap": np.float32, "score": np.float32}
    pairs = zip(types.items(), limits, strict=False)
    constants: Arrays = {name: np.array([limit], kind) for (name, kind), limit in pairs}
    node = helper.make_node(
        "NonMaxSuppression", [*inputs, *constants], ["rows"], center_point_box=int(centered)
    )
    return write_node(folder, node, inputs, constants)


@pytest.mark.parametrize(
    ("sizes", "limits", "centered"),
    [
        pytest.param((2, 80, 8400), [100, 0.45, 0.999], True, id="few candidates"),
        pytest.param((1, 2, 25_200), [2**63 - 1, 0.3, 0.8], False, id="thousands"),
        pytest.param((1, 3, 500), [20, 0.5, 2], False, id="none"),
        pytest.param((1, 3, 500), [], False, id="no room"),
    ],
)
def test_suppression(
    kiln: Kiln, target: Target, sizes: tuple[int, int, int], limits: list[float], centered: bool
) -> None:
    inputs = detections(*sizes, centered)
    model = write_suppression(kiln.folder, inputs, limits, centered)
    assert_equals_onnxruntime(kiln, target, model, inputs)


def test_suppression_without_a_score_threshold_takes_every_box(kiln: Kiln, target: Target) -> None:
    inputs = detections(1, 2, 50, centered=False)
    inputs["scores"][0, 1, 7] = -np.inf
    model = write_suppression(kiln.folder, inputs, [50, 0.9], centered=False)
    assert_equals_onnxruntime(kiln, target, model, inputs)


def test_a_k_that_depends_on_the_data_is_refused(kiln: Kiln) -> None:
    node = helper.make_node("TopK", ["x", "k"], ["values", "places"])
    model = write_node(kiln.folder, node, {"x": steps((1, 9), 9), "k": np.array([2])}, {})
    message = kiln.error("build", model, "-o", "model.engine", *CPU_FP32.flags)
    assert "'k'" in message
    assert "must be known when the engine is built" in message
