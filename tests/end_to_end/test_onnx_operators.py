"""The forms of ONNX's operators that its conformance cases in Debian are too old to have."""

from itertools import product

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from comparison import assert_outputs_match, onnxruntime_outputs
from driver import shape_flag
from targets import CPU_FP32


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int64)


class Model:
    """Nodes whose operands are names, arrays that become constants, or "" for none."""

    def __init__(self, opset=23, **inputs):
        self.opset = opset
        self.inputs = inputs
        self.nodes = []
        self.constants = []
        self.functions = []
        self.outputs = []

    def add(self, operator, *operands, **attributes):
        name = f"{operator}{len(self.nodes)}"
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def output(self, operator, *operands, **attributes):
        self.outputs.append(self.add(operator, *operands, **attributes))

    def save(self, folder, open_sizes=False, **options):
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(array.dtype),
                [None] * array.ndim if open_sizes else array.shape,
            )
            for name, array in self.inputs.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "graph", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("local", 1)]
        model = helper.make_model(
            graph, opset_imports=opsets, functions=self.functions, ir_version=10
        )
        onnx.save(model, folder / "model.onnx", **options)
        return folder / "model.onnx"

    def _constant(self, array):
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name


def specified_outputs(file, inputs):
    """By the ONNX project's own code."""
    evaluator = ReferenceEvaluator(str(file))
    return dict(zip(evaluator.output_names, evaluator.run(None, inputs), strict=True))


@pytest.fixture
def run(kiln, tmp_path, target):
    """Give a model's outputs on the target."""
    return lambda model: kiln.run(kiln.build([model.save(tmp_path)], target), model.inputs, target)


@pytest.fixture
def check(run, tmp_path, target):
    def check_against(model, reference=onnxruntime_outputs):
        expected = reference(model.save(tmp_path), model.inputs)
        assert_outputs_match(run(model), expected, target.tolerance)

    return check_against


def test_the_last_window_of_an_average_counts_padding_but_not_overhang(run):
    x = [2.0903, 4.6493, 1.6320, -3.2051, 4.6975, 4.7296, 3.3653, -1.5815, -2.3832]
    model = Model(x=np.float32([[x]]))
    window = {"kernel_shape": [7], "strides": [3], "pads": [3, 3]}
    model.output("AveragePool", "x", **window, ceil_mode=1, count_include_pad=1)
    [y] = run(model).values()
    np.testing.assert_allclose(y, [[[0.73807, 2.56556, 0.80323, -0.09990]]], atol=2e-5)


@pytest.mark.parametrize("after_a_layer", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_squares_beyond_the_range_of_fp16_do_not_spoil_a_norm(run, dtype, after_a_layer):
    model = Model(x=np.array([[300, 400]], dtype))
    x = model.add("MatMul", "x", np.eye(2, dtype=dtype)) if after_a_layer else "x"
    for squares in (model.add("Mul", x, x), model.add("Pow", x, np.array(2, dtype))):
        model.output("Div", x, model.add("Sqrt", model.add("ReduceSum", squares)))
    model.output("Div", x, model.add("ReduceL2", x))
    model.output("LpNormalization", x)
    outputs = run(model)
    assert len(outputs) == 4
    for y in outputs.values():
        np.testing.assert_allclose(y, [[0.6, 0.8]], atol=1e-3)


def test_einsum(run, target):
    equations = {
        "bhqd,bhkd->bhqk": [(2, 3, 5, 4), (2, 3, 6, 4)],
        "bqc,bchw->bqhw": [(2, 5, 4), (2, 4, 3, 6)],
        "bmchw,bnmc->bmhwn": [(1, 2, 4, 3, 5), (1, 6, 2, 4)],
        "...ij, ...jk": [(2, 1, 3, 4), (5, 4, 2)],
        "i...j,j->...i": [(2, 3, 4, 5), (5,)],
        "i,j->ji": [(3,), (4,)],
        "ij,ij->": [(3, 4), (3, 4)],
        "ij,jk->ik": [(3, 1), (4, 2)],
        "ij,jk,kl->li": [(2, 3), (3, 4), (4, 5)],
        "ab,cb,cd->a": [(2, 3), (4, 3), (4, 5)],
        "iji,jj->i": [(3, 4, 3), (4, 4)],
        "iii": [(3, 3, 3)],
        "bA": [(2, 3)],
        "i,j->j": [(2,), (3,)],
    }
    model = Model()
    expected = {}
    for equation, shapes in equations.items():
        operands = {
            f"x{len(model.inputs) + i}": normal(*shape, seed=i) for i, shape in enumerate(shapes)
        }
        model.inputs |= operands
        model.output("Einsum", *operands, equation=equation)
        expected[model.outputs[-1]] = np.einsum(equation, *operands.values())
    assert_outputs_match(run(model), expected, target.tolerance)


def test_resize_with_antialiasing(check):
    model = Model(x=normal(1, 2, 13, 17))
    filters = product(["linear", "cubic"], ["half_pixel", "align_corners"], [0, 1])
    for mode, coordinates, exclude in filters:
        settings = {"coordinate_transformation_mode": coordinates, "exclude_outside": exclude}
        for sizes in (ints(1, 2, 4, 9), ints(1, 2, 20, 5)):
            model.output("Resize", "x", "", "", sizes, mode=mode, antialias=1, **settings)
    check(model, specified_outputs)


def test_resize_that_crops_or_keeps_the_aspect_ratio(check):
    model = Model(x=normal(1, 2, 9, 14))
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 3.0}
    for mode in ("nearest", "linear", "cubic"):
        settings = {"mode": mode, "axes": [3, 2]}
        for roi in ([0.1, 0.22, 0.8, 0.71], [-0.33, 0.21, 0.9, 1.4], [0.93, 1.2, 0.1, -0.1]):
            model.output("Resize", "x", np.float32(roi), "", ints(7, 6), **settings, **crop)
        for policy, sizes in product(["not_larger", "not_smaller"], [ints(5, 5), ints(20, 19)]):
            model.output("Resize", "x", "", "", sizes, **settings, keep_aspect_ratio_policy=policy)
    check(model, specified_outputs)


def test_bytes_can_be_pooled_and_resized(check):
    model = Model(x=np.arange(0, 240, 5, dtype=np.uint8).reshape(1, 2, 4, 6))
    model.output("MaxPool", "x", kernel_shape=[2, 3])
    model.output("Resize", "x", "", np.float32([1, 1, 2, 3]))
    check(model)


def test_norms(check):
    x = normal(2, 4, 5, 6)
    x[0, :, 0, 0] = 0
    model = Model(opset=21, x=x)
    model.output("GroupNormalization", "x", normal(4), normal(4, seed=1), num_groups=2)
    for p in (1, 2):
        model.output("LpNormalization", "x", axis=1, p=p)
    model.output("LpPool", "x", kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 1, 1], p=3)
    model.output("GlobalLpPool", "x")
    check(model)


def test_rms_normalization(check):
    model = Model(x=normal(2, 4, 5, 6))
    model.output("RMSNormalization", "x", normal(5, 6), axis=-2)
    model.output("RMSNormalization", "x", normal(6), epsilon=0.5)
    check(model)


def test_attention(check):
    shapes = {"q": (2, 4, 5, 8), "k": (2, 2, 7, 8), "v": (2, 2, 7, 3)}
    inputs = {name: normal(*shape) for name, shape in shapes.items()}
    merged = {
        f"merged_{name}": x.swapaxes(1, 2).reshape(2, x.shape[2], -1) for name, x in inputs.items()
    }
    model = Model(**inputs, **merged)
    model.output("Attention", *inputs)
    model.output("Attention", *inputs, normal(5, 7) > -0.5, scale=0.2)
    model.output("Attention", *inputs, normal(2, 1, 5, 7), is_causal=1)
    model.output("Attention", *merged, q_num_heads=4, kv_num_heads=2, softcap=1.5)
    check(model, specified_outputs)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_spelled_out_gelu_joins_the_layer_before_it(kiln, tmp_path, target, dtype):
    model = Model(opset=13, x=normal(2, 5, 16).astype(dtype))
    half, one, root = (np.array(number, dtype) for number in (0.5, 1, 2**0.5))

    def layer_and_gate(scaling, factor):
        sums = model.add("MatMul", "x", normal(16, 8, seed=len(model.nodes)).astype(dtype))
        x = model.add("Add", normal(8).astype(dtype), sums)
        return x, model.add("Add", model.add("Erf", model.add(scaling, x, factor)), one)

    x, gate = layer_and_gate("Div", root)
    model.output("Mul", model.add("Mul", x, gate), half)
    x, gate = layer_and_gate("Mul", np.array(0.5**0.5, dtype))
    model.output("Mul", gate, model.add("Mul", half, x))
    x, gate = layer_and_gate("Div", root)
    model.output("Mul", x, model.add("Mul", half, gate))
    x, gate = layer_and_gate("Div", np.array(1.5, dtype))
    model.output("Mul", model.add("Mul", x, gate), half)

    file = model.save(tmp_path)
    engine = kiln.build([file], target)
    # The three may be merged into one.
    fused = [row for row in kiln.json("inspect", engine)["layers"] if "+ Gelu" in row["operation"]]
    assert sum(row["multiply_adds"] for row in fused) == 3 * (2 * 5) * 16 * 8
    expected = onnxruntime_outputs(file, model.inputs)
    assert_outputs_match(kiln.run(engine, model.inputs, target), expected, target.tolerance)


def test_positions_follow_the_size_of_the_input(kiln, tmp_path, target):
    model = Model(x=normal(2, 5, 7))
    width = model.add("Gather", model.add("Shape", "x"), np.array(2))
    columns = model.add("Range", np.array(0), width, np.array(1))
    model.output("Add", "x", model.add("Sin", model.add("CastLike", columns, "x")))
    model.output("Trilu", "x", np.array(1), upper=0)
    classes = model.add("Mod", model.add("Cast", "x", to=onnx.TensorProto.INT64), np.array(3))
    model.output("OneHot", classes, width, np.float32([-1, 2]), axis=1)
    file = model.save(tmp_path, open_sizes=True)
    for shape in [(2, 5, 7), (1, 6, 4)]:
        inputs = {"x": 3 * normal(*shape)}
        outputs = kiln.run(kiln.build([file], target, *shape_flag("x", shape)), inputs, target)
        assert_outputs_match(outputs, onnxruntime_outputs(file, inputs), target.tolerance)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_weights_of_another_type_in_an_external_file(kiln, tmp_path, target, dtype):
    model = Model(x=normal(3, 40))
    x = model.add("Cast", "x", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    y = model.add("Gemm", x, normal(24, 40).astype(dtype), normal(24).astype(dtype), transB=1)
    model.output("Cast", model.add("Mul", y, np.array(0.1, dtype)), to=onnx.TensorProto.FLOAT)
    expected = onnxruntime_outputs(model.save(tmp_path), model.inputs)
    file = model.save(tmp_path, save_as_external_data=True, location="data", size_threshold=0)
    engine = kiln.build([file], target)
    (tmp_path / "data").unlink()
    assert_outputs_match(kiln.run(engine, model.inputs, target), expected, target.tolerance)


def test_functions_of_the_model(check):
    model = Model(x=normal(2, 6))
    header = '<domain: "local", opset_import: ["": 23, "local": 1]>'
    bodies = [
        "Bend <slope: float = 0.5> (x, top) => (y)"
        "{ t = LeakyRelu <alpha: float = @slope> (x) y = Clip(t, , top) }",
        "Twice <first> (x) => (y){ t = local.Bend <slope: float = @first> (x) y = local.Bend(t) }",
    ]
    model.functions = [onnx.parser.parse_function(header + body) for body in bodies]
    model.output("Twice", model.add("Twice", "x", domain="local", first=3.0), domain="local")
    model.output("Bend", "x", np.array(0.3, np.float32), domain="local")
    check(model)


def test_a_range_that_depends_on_the_data_is_refused(kiln, tmp_path):
    model = Model(x=normal(3))
    zero, one = np.array(0, np.float32), np.array(1, np.float32)
    model.output("Range", zero, model.add("ReduceMax", "x", keepdims=0), one)
    message = kiln.error("build", model.save(tmp_path), "-o", "e", *CPU_FP32.flags)
    assert "'Range1'" in message
    assert "depends on the network's input data" in message
