"""ONNX models with QuantizeLinear and DequantizeLinear run in INT8, and give what they say."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import static_quantization
from comparison import relative_l2
from driver import saved_name, shape_flag
from static_quantization import BATCH, LAYERS_WITH_WEIGHTS, SCHEMES
from targets import CPU_FP32, Target
from test_onnx_operators import Model, ints, normal, specified_outputs

# ONNX's reference code for MaxPool casts NaN to bytes, for padding that it does not use.
pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered in cast")


def assert_runs_in_int8(kiln, engine, count):
    """`count` is of the model's layers, several of which may share a kernel."""
    rows = [row for row in kiln.json("inspect", engine)["layers"] if row["multiply_adds"] > 0]
    assert {row["precision"] for row in rows} <= {"int8"}, rows
    assert sum(row["operation"].count("Conv") for row in rows) == count, rows


# Models from ONNX Runtime's quantize_static.


@pytest.fixture(scope="module", params=SCHEMES)
def quantized(request, tmp_path_factory):
    """The model's file, and the tensors that ONNX Runtime gives for it."""
    if prepared := os.environ.get("KILN_QUANTIZED_MODELS"):
        folder = Path(prepared).absolute()
    else:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        pytest.importorskip("onnxruntime", reason="it needs onnxruntime, or KILN_QUANTIZED_MODELS")
        folder = tmp_path_factory.mktemp("quantized")
        static_quantization.write_case(folder, request.param)
    return folder / f"{request.param}.onnx", dict(np.load(folder / f"{request.param}.npz"))


def test_each_layer_is_within_a_step_of_onnxruntime(kiln, quantized, target, report_figure):
    path, tensors = quantized
    model, inputs, steps = static_quantization.cut_into_layers(path, tensors)
    onnx.save(model, kiln.folder / "layers.onnx")
    engine = kiln.build(["layers.onnx"], target, "--batch", BATCH)
    assert_runs_in_int8(kiln, engine, LAYERS_WITH_WEIGHTS)
    outputs = kiln.run(engine, inputs, target)
    errors = {
        name: np.rint(np.abs(outputs[saved_name(name)] - tensors[name]) / step)
        for name, step in steps.items()
    }
    assert {name: error.max() for name, error in errors.items() if not error.max() <= 1} == {}
    off = sum(error.sum() for error in errors.values())
    total = sum(error.size for error in errors.values())
    report_figure(f"{off:.0f} of {total} numbers in {len(errors)} tensors are a step off")


@pytest.mark.parametrize("form", ["", "-operators"])
def test_a_whole_model_stays_near_onnxruntime(kiln, quantized, target, form):
    path, tensors = quantized
    engine = kiln.build([path.with_stem(path.stem + form)], target, "--batch", BATCH)
    assert_runs_in_int8(kiln, engine, LAYERS_WITH_WEIGHTS)
    scores = kiln.run(engine, {"input": tensors["input"]}, target)["scores"]
    # A step is 1% of the scores' usual size, and one that falls the other way moves later ones.
    assert relative_l2(scores, tensors["scores"]) < 0.03
    single = kiln.run(engine, {"input": tensors["input"][-1:]}, target)["scores"]
    np.testing.assert_array_equal(single, scores[-1:])


@pytest.mark.parametrize("quantized", ["u8u8"], indirect=True)
def test_a_build_for_a_gpu_that_is_not_here_is_int8_too(kiln, quantized):
    engine = kiln.build([quantized[0]], Target("sm_90", "fp16"), "--batch", BATCH)
    assert_runs_in_int8(kiln, engine, LAYERS_WITH_WEIGHTS)


def test_inspect_shows_the_model_as_it_is_written(kiln, quantized):
    path, tensors = quantized
    layers = kiln.json("inspect", path, "--batch", BATCH)["layers"]
    shapes = {layer["outputs"][0]["name"]: layer["shape"] for layer in layers}
    rounded = {name: list(array.shape) for name, array in tensors.items() if name != "input"}
    assert rounded.items() <= shapes.items()
    assert {"Quantize", "Dequantize"} <= {layer["operation"] for layer in layers}


# The ways in which exporters write a quantised model. All scales are powers of two, so that every
# sum is exact, and the results must be those of ONNX's reference code to the bit.

SIGNED = (np.float32(1 / 32), np.int8(0))
UNSIGNED = (np.float32(1 / 32), np.uint8(100))
COARSE = (np.float32(1 / 8), np.uint8(131))
CHANNELS = 16
IMAGE = (1, CHANNELS, 7, 9)
SAME = {"pads": [1, 1, 1, 1]}
TO_PLANAR, TO_CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


class QuantizedModel(Model):
    def __init__(self, x):
        super().__init__(opset=21, x=x)
        self.int8_layers = 0

    def rounded(self, x, grid=UNSIGNED):
        return self.add("DequantizeLinear", self.add("QuantizeLinear", x, *grid), *grid)

    def weights(self, *shape, axis=0):
        self.int8_layers += 1
        rng = np.random.default_rng(len(self.nodes))
        stored = rng.integers(-128, 128, shape, np.int8)
        scales = np.float32(2) ** rng.integers(-11, -8, shape[axis]).astype(np.float32)
        return self.add("DequantizeLinear", stored, scales, axis=axis)

    def bias(self, count=CHANNELS):
        stored = np.arange(count, dtype=np.int32) * 1001 - 9000
        return self.add("DequantizeLinear", stored, np.full(count, 2**-14, np.float32), axis=0)

    def conv(self, x, **attributes):
        return self.add(
            "Conv", x, self.weights(CHANNELS, CHANNELS, 3, 3), self.bias(), **attributes
        )

    def finish(self, y):
        self.outputs.append(self.rounded(y, COARSE))
        return self


def by_channel(*values):
    return np.resize(np.float32(values), CHANNELS)


def trained_with_roundings():
    """Float weights that the model rounds, and a batch norm that is not yet folded."""
    model = QuantizedModel(normal(*IMAGE))
    grid = (by_channel(2**-9, 2**-10), np.zeros(CHANNELS, np.int8))
    stored = model.add("QuantizeLinear", normal(CHANNELS, CHANNELS, 3, 3) / 16, *grid, axis=0)
    weights = model.add("DequantizeLinear", stored, *grid, axis=0)
    model.int8_layers = 1
    y = model.add("Conv", model.rounded("x", SIGNED), weights, **SAME)
    statistics = by_channel(2, -1, 0, 0.5), by_channel(0.25, -1, 3), by_channel(0.5, 0)
    y = model.add("BatchNormalization", y, *statistics, by_channel(4, 0.25, 1), epsilon=0.0)
    y = model.add("Mul", y, by_channel(-0.5, 2).reshape(-1, 1, 1))
    return model.finish(model.add("Relu", y))


def with_a_zero_point_for_each_filter():
    """quantize_static makes such weights symmetric, even in uint8."""
    model = QuantizedModel(normal(*IMAGE))
    stored = np.random.default_rng(0).integers(0, 256, (CHANNELS, CHANNELS, 3, 3), np.uint8)
    grids = by_channel(2**-11, 2**-10), by_channel(0, 255, 128, 90, 171).astype(np.uint8)
    weights = model.add("DequantizeLinear", stored, *grids, axis=0)
    model.int8_layers = 1
    return model.finish(model.add("Conv", model.rounded("x"), weights, **SAME))


def rounded_for_each_reader():
    model = QuantizedModel(normal(*IMAGE))
    trunk = model.add("Relu", model.conv(model.rounded("x"), **SAME))
    branch = model.conv(model.rounded(trunk), **SAME)
    return model.finish(model.add("Add", branch, model.rounded(trunk)))


def rounded_in_two_ways():
    model = QuantizedModel(normal(*IMAGE))
    trunk = model.rounded(model.conv(model.rounded("x"), **SAME), SIGNED)
    branch = model.conv(model.rounded(trunk), **SAME)
    return model.finish(model.add("Relu", model.add("Add", branch, model.rounded(trunk, COARSE))))


def one_quantize_for_two_readers():
    model = QuantizedModel(normal(*IMAGE))
    stored = model.add("QuantizeLinear", model.conv(model.rounded("x"), **SAME), *UNSIGNED)
    first, second = (model.add("DequantizeLinear", stored, *UNSIGNED) for _ in range(2))
    return model.finish(model.add("Add", model.conv(first, **SAME), second))


def moved_as_integers():
    model = QuantizedModel(normal(*IMAGE))
    y = model.add("QuantizeLinear", model.conv(model.rounded("x"), **SAME), *UNSIGNED)
    y = model.add("MaxPool", y, kernel_shape=[2, 2])
    halves = [model.add("Slice", y, ints(start), ints(start + 8), ints(1)) for start in (8, 0)]
    y = model.add("Transpose", model.add("Concat", *halves, axis=1), perm=[0, 1, 3, 2])
    y = model.add("Reshape", y, model.add("Shape", y))
    y = model.add("Pad", y, ints(0, 0, 1, 1, 0, 0, 1, 1), np.uint8(7))
    return model.finish(model.conv(model.add("DequantizeLinear", y, *UNSIGNED)))


def padded_before_rounding():
    model = QuantizedModel(normal(*IMAGE))
    padded = model.add("Pad", "x", ints(0, 0, 1, 2, 0, 0, 2, 1))
    return model.finish(model.conv(model.rounded(padded)))


def padded_by_reflection():
    model = QuantizedModel(normal(*IMAGE))
    padded = model.add("Pad", model.rounded("x"), ints(0, 0, 1, 1, 0, 0, 1, 1), mode="reflect")
    return model.finish(model.conv(padded))


def channels_last():
    model = QuantizedModel(normal(1, 7, 9, CHANNELS))
    y = model.add("Pad", "x", ints(0, 1, 1, 0, 0, 1, 1, 0))
    for _ in range(2):
        weights = model.add(
            "Transpose", model.weights(3, 3, CHANNELS, CHANNELS, axis=3), perm=[3, 2, 0, 1]
        )
        y = model.add("Conv", model.add("Transpose", model.rounded(y), perm=TO_PLANAR), weights)
        y = model.add("Add", model.add("Transpose", y, perm=TO_CHANNELS_LAST), model.bias())
        y = model.add("Relu", y)
    return model.finish(y)


def bytes_in_and_out(grid):
    model = QuantizedModel(np.random.default_rng(0).integers(0, 256, IMAGE).astype(grid[1].dtype))
    y = model.conv(model.add("DequantizeLinear", "x", *grid), **SAME)
    model.output("QuantizeLinear", y, COARSE[0], grid[1])
    return model


def unsigned_ports():
    return bytes_in_and_out(UNSIGNED)


def signed_ports():
    return bytes_in_and_out((SIGNED[0], np.int8(-5)))


def one_dimension():
    model = QuantizedModel(normal(1, CHANNELS, 11))
    weights = model.weights(8, CHANNELS, 3)
    return model.finish(model.add("Conv", model.rounded("x"), weights, pads=[1, 1]))


def matrices():
    model = QuantizedModel(normal(1, 5, 24))
    y = model.add("MatMul", model.rounded("x"), model.weights(24, CHANNELS, axis=1))
    y = model.add("Reshape", model.rounded(model.add("Add", model.bias(), y)), ints(1, -1))
    y = model.add("Gemm", y, model.weights(CHANNELS, 80), model.bias(), transB=1, alpha=0.5)
    y = model.add("Gemm", model.rounded(y), model.weights(CHANNELS, 40, axis=1), model.bias(40))
    return model.finish(y)


def with_other_constants():
    model = QuantizedModel(normal(*IMAGE))
    y = model.rounded(model.conv(model.rounded("x"), **SAME))
    y = model.add("Add", y, model.rounded(normal(*IMAGE, seed=1), SIGNED))
    return model.finish(y)


FORMS = [
    trained_with_roundings,
    with_a_zero_point_for_each_filter,
    rounded_for_each_reader,
    rounded_in_two_ways,
    one_quantize_for_two_readers,
    moved_as_integers,
    padded_before_rounding,
    padded_by_reflection,
    channels_last,
    unsigned_ports,
    signed_ports,
    one_dimension,
    matrices,
    with_other_constants,
]


def assert_gives(outputs, file, inputs):
    [(name, expected)] = specified_outputs(file, inputs).items()
    assert len(np.unique(expected)) > 5
    np.testing.assert_array_equal(outputs[name], expected, strict=True)


@pytest.mark.parametrize("form", FORMS)
def test_runs_in_int8_with_the_specified_result(kiln, target, form):
    model = form()
    file = model.save(kiln.folder)
    engine = kiln.build([file], target)
    assert_runs_in_int8(kiln, engine, model.int8_layers)
    assert_gives(kiln.run(engine, model.inputs, target), file, model.inputs)


@pytest.mark.parametrize("form", FORMS)
def test_a_model_made_for_one_sample_takes_a_batch(kiln, form):
    model = form()
    file = model.save(kiln.folder)
    result = kiln.call("build", file, "-o", "m.engine", *CPU_FP32.flags, "--batch", 4)
    assert "one sample after another" not in result.stderr
    assert_runs_in_int8(kiln, "m.engine", model.int8_layers)
    samples = [np.roll(model.inputs["x"], shift) for shift in range(3)]
    [(name, y)] = kiln.run("m.engine", {"x": np.concatenate(samples)}, CPU_FP32).items()
    for sample, result in zip(samples, y, strict=True):
        assert_gives({name: result[None]}, file, {"x": sample})


@pytest.mark.parametrize("form", [trained_with_roundings, moved_as_integers, unsigned_ports])
def test_builds_at_another_size(kiln, form):
    model = form()
    file = model.save(kiln.folder)
    inputs = {"x": np.resize(model.inputs["x"], (1, CHANNELS, 12, 10))}
    engine = kiln.build([file], CPU_FP32, *shape_flag("x", inputs["x"].shape))
    assert_runs_in_int8(kiln, engine, model.int8_layers)
    assert_gives(kiln.run(engine, inputs, CPU_FP32), file, inputs)


def test_takes_fp16_with_the_channels_last(kiln, target):
    model = rounded_for_each_reader()
    file = model.save(kiln.folder)
    engine = kiln.build([file], target, "--io", "fp16-nhwc")
    assert_runs_in_int8(kiln, engine, model.int8_layers)
    x = model.inputs["x"].astype(np.float16)
    [(name, y)] = kiln.run(engine, {"x": x.transpose(TO_CHANNELS_LAST)}, target).items()
    assert_gives({name: y.transpose(TO_PLANAR).astype("f")}, file, {"x": x.astype("f")})


def test_conversions_that_are_no_single_rounding_are_computed_as_written(kiln, target):
    model = QuantizedModel(normal(*IMAGE))
    grids = by_channel(1 / 4, 1 / 16), np.arange(CHANNELS, dtype=np.int8) - 8
    y = model.add("QuantizeLinear", "x", *grids, axis=-3)
    y = model.add("DequantizeLinear", y, *grids)
    y = model.add("QuantizeLinear", y, np.float32(-1 / 8), output_dtype=TensorProto.INT8)
    y = model.add("DequantizeLinear", y, np.float32(1 / 2))
    y = model.add("QuantizeLinear", y, np.float32(1 / 16))
    model.output("DequantizeLinear", y, *COARSE)
    file = model.save(kiln.folder)
    assert_gives(kiln.run(kiln.build([file], target), model.inputs, target), file, model.inputs)


@pytest.mark.parametrize(
    ("operator", "operands", "attributes", "message"),
    [
        ("QuantizeLinear", [np.ones((2, 2), "f")], {"block_size": 2}, "block_size=2 is not"),
        ("QuantizeLinear", [np.float32(1), np.int16(0)], {}, "type INT16 is not supported"),
        ("QuantizeLinear", SIGNED[:1], {"output_dtype": TensorProto.INT4}, "type INT4 is not"),
        ("QuantizeLinear", SIGNED[:1], {"output_dtype": TensorProto.FLOAT8E5M2}, "FLOAT8E5M2"),
        ("QuantizeLinear", UNSIGNED, {"output_dtype": TensorProto.INT8}, "zero point is uint8"),
        ("QuantizeLinear", [np.ones(3, "f")], {}, "there are 3 scales for axis 1 of 2x4"),
        ("DequantizeLinear", SIGNED, {}, "the input is float32, not int8, uint8 or int32"),
        ("DynamicQuantizeLinear", [], {}, "with ONNX Runtime's quantize_static"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(kiln, operator, operands, attributes, message):
    model = QuantizedModel(normal(2, 4))
    model.output(operator, "x", *operands, **attributes)
    assert message in kiln.error("build", model.save(kiln.folder), "-o", "m", *CPU_FP32.flags)
