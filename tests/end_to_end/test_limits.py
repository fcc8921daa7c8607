"""A file that declares absurd sizes is refused within a second, under a memory cap of 1 GB."""

import ctypes
import os
import re
import resource
import struct
import subprocess
from itertools import pairwise

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from models import DEMO_WEIGHTS
from uff_writer import Uff
from wire_format import field

MEMORY_CAP = 10**9
HUGE = 1_000_000
BUILD = ["-o", "out.engine", "--device", "cpu"]
TOO_LARGE = "too large: a tensor has at most 8589934592 elements"
TOO_MUCH_COMPUTED = "the constants that the model computes exceed the limit of 2048 MiB"
TOO_MUCH_INLINED = "its functions expand to more than 64 MiB"


@pytest.fixture
def assert_refused(kiln):
    """The time is the processor's, which other work on the machine does not stretch."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    def check(cause, culprit, *arguments):
        with subprocess.Popen(
            [kiln.binary, *map(str, arguments)],
            cwd=kiln.folder,
            env=kiln.environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=cap,
        ) as process:
            message = process.stderr.read()
            _, status, usage = os.wait4(process.pid, 0)
        assert os.waitstatus_to_exitcode(status) == 1, message
        assert re.search(f"error: .*{re.escape(culprit.name)}: .*{re.escape(cause)}", message)
        assert usage.ru_utime + usage.ru_stime < 1

    return check


@pytest.fixture
def assert_model_refused(assert_refused):
    def check(cause, model, *build_flags):
        assert_refused(cause, model, "build", model, *BUILD, *build_flags)
        assert_refused(cause, model, "inspect", model)

    return check


def constant(name, values, dtype=np.int64):
    return numpy_helper.from_array(np.array(values, dtype), name)


def node(operator, inputs, output="y", **attributes):
    return helper.make_node(operator, inputs.split(), [output], **attributes)


def onnx_model(nodes, constants=(), shape=(1,), functions=()):
    """From x to y."""
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    y = helper.make_empty_tensor_value_info("y")
    graph = helper.make_graph(nodes, "graph", [x], [y], constants)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    return helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10)


def adding(nodes, *constants):
    """Adds c, which `nodes` compute from constants, to the input."""
    one = constant("one", [[1]], np.float32)
    return onnx_model([*nodes, node("Add", "x c")], [one, *constants])


def from_outer_sum(side, operator, inputs="sum", **attributes):
    operands = [
        constant("rows", np.ones((side, 1)), np.float32),
        constant("columns", np.ones(side), np.float32),
    ]
    return adding(
        [node("Add", "rows columns", "sum"), node(operator, inputs, "c", **attributes)], *operands
    )


def counting_to(limit):
    bounds = {"start": 0, "limit": limit, "delta": 1}
    constants = [constant(name, value, np.float32) for name, value in bounds.items()]
    return adding([node("Range", "start limit delta", "c")], *constants)


def wide_window():
    pool = node("MaxPool", "pixel", "c", kernel_shape=[HUGE], pads=[HUGE - 1] * 2)
    return adding([pool], constant("pixel", [[[1]]], np.float32))


def doubling(times):
    names = ["one", *(f"t{i}" for i in range(1, times)), "c"]
    return adding([node("Concat", f"{old} {old}", new, axis=0) for old, new in pairwise(names)])


def function(name, nodes, attributes=()):
    opsets = [helper.make_opsetid("", 18)]
    return helper.make_function("local", name, ["x"], ["y"], nodes, opsets, attributes)


def call(name, inputs="x", output="y", **attributes):
    return node(name, inputs, output, domain="local", **attributes)


def calls_within_calls(depth):
    functions = [function("f0", [node("Relu", "x")])]
    for i in range(depth):
        functions.append(function(f"f{i + 1}", [call(f"f{i}", "x", "t"), call(f"f{i}", "t")]))
    return onnx_model([call(f"f{depth}")], functions=functions)


def repeated_attribute():
    inner = node("Constant", "")
    reference = onnx.AttributeProto(name="value", ref_attr_name="big")
    inner.attribute.extend([reference] * 10_000)
    big = constant("big", np.zeros(HUGE), np.uint8)
    return onnx_model([call("f", big=big)], functions=[function("f", [inner], ["big"])])


def repeated_name():
    functions = [function("f", [node("Sum", "x " * 10_000)])]
    return onnx_model([node("Relu", "x", "n" * HUGE), call("f", "n" * HUGE)], functions=functions)


def shape_from_a_large_sum():
    nodes = [
        node("ConstantOfShape", "size", "ones", value=constant("value", [1])),
        node("ReduceSum", "ones", "sum"),
        node("Reshape", "x sum"),
    ]
    return onnx_model(nodes, [constant("size", [10**8])])


ONNX = {
    "input": (TOO_LARGE, lambda: onnx_model([node("Relu", "x")], shape=(1, 3, 10**5, 10**5))),
    "input-that-overflows": (TOO_LARGE, lambda: onnx_model([node("Relu", "x")], shape=[2**62] * 4)),
    "rank": ("the limit is 12", lambda: onnx_model([node("Relu", "x")], shape=[1] * 13)),
    "initializer": (
        TOO_LARGE,
        lambda: adding([], TensorProto(name="c", data_type=1, dims=[HUGE, HUGE], raw_data=b"1234")),
    ),
    "initializer-without-its-data": (
        "needs 4000000000 bytes but it has 4",
        lambda: adding([], TensorProto(name="c", data_type=1, dims=[10**9], raw_data=b"1234")),
    ),
    "ConstantOfShape": (
        TOO_LARGE,
        lambda: adding([node("ConstantOfShape", "size", "c")], constant("size", [HUGE, HUGE])),
    ),
    "Expand": (
        TOO_LARGE,
        lambda: adding([node("Expand", "one size", "c")], constant("size", [HUGE, HUGE])),
    ),
    "Tile": (
        TOO_LARGE,
        lambda: adding([node("Tile", "one repeats", "c")], constant("repeats", [HUGE, HUGE])),
    ),
    "Range": (TOO_MUCH_COMPUTED, lambda: counting_to(1e9)),
    "endless-Range": ("it cannot count", lambda: counting_to(1e30)),
    "outer-sum": (TOO_MUCH_COMPUTED, lambda: from_outer_sum(50_000, "Relu")),
    "long-product": (TOO_MUCH_COMPUTED, lambda: from_outer_sum(6000, "MatMul", "sum sum")),
    "long-Einsum": (
        TOO_MUCH_COMPUTED,
        lambda: from_outer_sum(6000, "Einsum", "sum sum", equation="ij,jk"),
    ),
    "wide-window": (TOO_MUCH_COMPUTED, wide_window),
    "long-padded-axis": (
        "results along one axis",
        lambda: onnx_model(
            [node("Pad", "x pads", mode="reflect")], [constant("pads", [0, 2**28])], (6,)
        ),
    ),
    "long-pooled-axis": (
        "results along one axis",
        lambda: onnx_model([node("LRN", "x", size=3)], shape=(1, 4, 6, 2**24)),
    ),
    "doubling": (TOO_MUCH_COMPUTED, lambda: doubling(31)),
    "shape-arithmetic": ("arithmetic on shapes exceeds the limit", shape_from_a_large_sum),
    "operands": ("the limit is 65536", lambda: onnx_model([node("Concat", "x " * 70_000, axis=0)])),
    "calls-within-calls": (TOO_MUCH_INLINED, lambda: calls_within_calls(50)),
    "repeated-attribute": (TOO_MUCH_INLINED, repeated_attribute),
    "repeated-name": (TOO_MUCH_INLINED, repeated_name),
    "recursion": (
        "calls itself",
        lambda: onnx_model([call("f")], functions=[function("f", [call("f")])]),
    ),
}


@pytest.mark.parametrize(("cause", "make"), ONNX.values(), ids=ONNX)
def test_onnx(assert_model_refused, tmp_path, cause, make):
    model = tmp_path / "absurd.onnx"
    model.write_bytes(make().SerializeToString())
    assert_model_refused(cause, model)


def nested_subgraphs(depth):
    graph = b""
    for _ in range(depth):
        branch = field(1, "then_branch") + field(6, graph) + field(20, 5)
        graph = field(1, field(2, "z") + field(4, "If") + field(5, branch))
    return graph


# Protobuf merges a second graph field into the first.
ONNX_ENDINGS = {
    "nodes": ("more than 262144 nodes", lambda: field(7, field(1, b"") * 300_000)),
    "subgraphs": ("operators are not supported: If", lambda: field(7, nested_subgraphs(3000))),
    "groups": ("not valid protobuf", lambda: b"\x7b" * HUGE + b"\x7c" * HUGE),
}


@pytest.mark.parametrize(("cause", "make"), ONNX_ENDINGS.values(), ids=ONNX_ENDINGS)
def test_onnx_protobuf(assert_model_refused, tmp_path, cause, make):
    model = tmp_path / "absurd.onnx"
    model.write_bytes(onnx_model([node("Relu", "x")]).SerializeToString() + make())
    assert_model_refused(cause, model)


def cfg(layers, side=32):
    return f"[net]\nwidth={side}\nheight={side}\nchannels=3\n{layers}"


CFGS = {
    "input": (TOO_LARGE, lambda: cfg("[dropout]\n", side=HUGE)),
    "number": ("out of range", lambda: cfg("[convolutional]\nfilters=99999999999999999999\n")),
    "filters": (TOO_LARGE, lambda: cfg(f"[convolutional]\nfilters={HUGE}\n" * 2)),
    "weights": ("the limit is 4096 MiB", lambda: cfg("[convolutional]\nfilters=5000\n" * 100)),
    "upsampling": (TOO_LARGE, lambda: cfg("[upsample]\nstride=100\n" * 3)),
    "doubling": (
        TOO_LARGE,
        lambda: cfg("[cost]" + "\n[route]\nlayers=-1,-1" * 40),
    ),
    "list": ("more than 65536 numbers", lambda: cfg("[cost]\n[route]\nlayers=" + "0," * HUGE)),
    "sections": ("more than 262144 sections", lambda: cfg("[cost]\n" * HUGE)),
    "file": ("the limit for a cfg is 16 MiB", lambda: cfg("a=1\n" * 5 * HUGE)),
}


@pytest.mark.parametrize(("cause", "make"), CFGS.values(), ids=CFGS)
def test_cfg(assert_model_refused, tmp_path, cause, make):
    model = tmp_path / "absurd.cfg"
    model.write_text(make())
    assert_model_refused(cause, model, "--random-weights")


def test_cfg_that_needs_more_than_its_weights(assert_refused, tmp_path):
    model = tmp_path / "absurd.cfg"
    model.write_text(CFGS["weights"][1]())
    assert_refused("it is cut off", DEMO_WEIGHTS, "build", model, DEMO_WEIGHTS, *BUILD)


def prototxt(layers, shape=(1, 3, 8, 8)):
    return f'input: "x" input_shape {{ dim: {list(shape)} }}\n{layers}'


def in_place(kind, options=""):
    return f'layer {{ name: "{kind}" type: "{kind}" bottom: "x" top: "x" {options} }}\n'


def dense(outputs):
    return in_place("InnerProduct", f"inner_product_param {{ num_output: {outputs} }}")


PROTOTXTS = {
    "input": (TOO_LARGE, lambda: prototxt(in_place("ReLU"), (1, 3, HUGE, HUGE))),
    "rank": ("the limit is 12", lambda: prototxt(in_place("ReLU"), [1] * 13)),
    "one-blob": ("the limit is 4096 MiB", lambda: prototxt(dense(10 * HUGE))),
    "many-blobs": ("the limit is 4096 MiB", lambda: prototxt(dense(5000) * 100)),
    "nesting": ("nested more than 64 deep", lambda: prototxt("layer {" * HUGE)),
    "fields": ("more than 1048576 fields", lambda: prototxt("a: [" + "1," * 5 * HUGE + "1]")),
    "repeated-name": ("the limit is 128", lambda: prototxt("a" * HUGE + f": {[1] * 10_000}")),
    "file": ("the limit for a prototxt is 16 MiB", lambda: prototxt("a:1\n" * 5 * HUGE)),
}


@pytest.mark.parametrize(("cause", "make"), PROTOTXTS.values(), ids=PROTOTXTS)
def test_prototxt(assert_model_refused, tmp_path, cause, make):
    model = tmp_path / "absurd.prototxt"
    model.write_text(make())
    assert_model_refused(cause, model, "--random-weights")


def uff_input(net):
    return net.node("Activation", "y", [net.input("x", [1, 3, HUGE, HUGE])], func="relu")


def uff_sum(net, source):
    return net.node("Binary", "y", [net.input("x", [1, 1]), source], func="add")


def uff_constant(net):
    values = field(9, b"1234")
    return uff_sum(net, net.node("Const", "c", shape=[HUGE, HUGE], values=values))


def uff_outer_sum(net):
    zeros = np.zeros((50_000, 1), np.float32)
    operands = [net.const("a", zeros), net.const("b", zeros.T)]
    return uff_sum(net, net.node("Binary", "c", operands, func="add"))


def uff_repeated_data(net):
    net.const("c", np.zeros(HUGE, np.float32))
    for i in range(1000):
        net.node("Const", f"c{i}", shape=[HUGE], values=field(100, "weights_c"))
    return net.node("Concat", "y", [f"c{i}" for i in range(1000)], axis=0)


UFFS = {
    "input": (TOO_LARGE, uff_input),
    "constant": (TOO_LARGE, uff_constant),
    "outer-sum": (TOO_MUCH_COMPUTED, uff_outer_sum),
    "repeated-data": ("the same data over and over", uff_repeated_data),
}


@pytest.mark.parametrize(("cause", "add"), UFFS.values(), ids=UFFS)
def test_uff(assert_model_refused, tmp_path, cause, add):
    net = Uff()
    net.output(add(net))
    assert_model_refused(cause, net.save(tmp_path / "absurd.uff"))


@pytest.mark.parametrize(
    ("cause", "shape"),
    [(TOO_LARGE, (HUGE, HUGE)), ("is cut off", (10**9,)), ("more than 12 dimensions", (1,) * 13)],
)
def test_npy(assert_refused, demo_engine, tmp_path, cause, shape):
    header = str({"descr": "<f4", "fortran_order": False, "shape": shape}).encode()
    tensor = tmp_path / "absurd.npy"
    tensor.write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(4))
    assert_refused(cause, tensor, "run", demo_engine, "--input", tensor, "--save", "out")


def test_files_that_are_too_long(assert_refused, assert_model_refused, demo_engine, tmp_path):
    """They are sparse, and take no room."""
    model, engine = tmp_path / "long.onnx", tmp_path / "long.engine"
    model.write_bytes(onnx_model([node("Relu", "x")]).SerializeToString())
    os.truncate(model, 3 << 30)
    assert_model_refused("the limit for a model file is 2 GiB", model)
    engine.write_bytes(demo_engine.read_bytes())
    os.truncate(engine, 65 << 30)
    assert_refused("the limit is 64 GiB", engine, "bench", engine)


def checksum(contents):
    """XXH3, from the library that kiln itself needs."""
    hash_function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    hash_function.restype = ctypes.c_uint64
    return struct.pack("<Q", hash_function(contents, ctypes.c_size_t(len(contents))))


def edited_engine(engine, pattern, replacement):
    """Changes the description, and gives the file the right sizes and checksum."""
    header = struct.Struct("<8sQQQ")
    magic, version, _, length = header.unpack_from(engine)
    end = header.size + length
    text, count = re.subn(pattern, replacement, engine[header.size : end].decode(), count=1)
    assert count == 1
    description = text.encode()
    rest = (
        description + bytes(-(header.size + len(description)) % 64) + engine[end + -end % 64 : -8]
    )
    body = header.pack(magic, version, header.size + len(rest) + 8, len(description)) + rest
    return body + checksum(body)


SHAPE = r'(?<="shape":)\[[\d,]+\]'
LARGE_CONSTANT = (
    '{"constant":{"offset":0,"shape":[100000]},"name":"","scale":[1],"scale_axis":0,'
    '"source_names":[],"type":"float32","zero_point":[0]},'
)
ENGINES = {
    "input": (TOO_LARGE, r'(?<="input_shapes":\[)\[.*?\]', str([2, 3, HUGE, HUGE])),
    "batch": (TOO_LARGE, r'(?<="input_shapes":\[\[)2', str(2**40)),
    "rank": ("the limit is 12", r'(?<="shape":\[)-1', "1," * 20 + "1"),
    "constant": (TOO_LARGE, SHAPE, str([HUGE, HUGE])),
    "constant-without-its-data": ("are not in its data", SHAPE, str([10**9])),
    "repeated-data": ("the same data over and over", r'(?<="values":\[)', LARGE_CONSTANT * 6000),
    "nesting": ("nested more than 64 deep", '(?<="recipe":{)', f'"a":{"[" * HUGE}{"]" * HUGE},'),
}


@pytest.mark.parametrize(("cause", "pattern", "replacement"), ENGINES.values(), ids=ENGINES)
def test_engine(assert_refused, demo_engine, tmp_path, cause, pattern, replacement):
    engine = tmp_path / "absurd.engine"
    engine.write_bytes(edited_engine(demo_engine.read_bytes(), pattern, replacement))
    assert_refused(cause, engine, "inspect", engine)
    assert_refused(cause, engine, "bench", engine)
