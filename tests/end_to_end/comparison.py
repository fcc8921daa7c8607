"""Compares kiln's outputs with those of an independent reference."""

import os

import numpy as np

from driver import saved_name


def relative_l2(actual, expected):
    expected = expected.astype(np.float64)
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def assert_outputs_match(actual, expected, tolerance):
    """Check names, shapes and values, and return the largest relative L2 error."""
    expected = {saved_name(name): array for name, array in expected.items()}
    shapes = {name: array.shape for name, array in actual.items()}
    assert shapes == {name: array.shape for name, array in expected.items()}
    errors = {name: relative_l2(actual[name], array) for name, array in expected.items()}
    assert all(error <= tolerance for error in errors.values()), f"over {tolerance}: {errors}"
    return max(errors.values())


def onnxruntime_outputs(model, inputs):
    """Run an ONNX file as written, without ONNX Runtime's own rewrites."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 2  # Other tests are running beside this one.
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))
