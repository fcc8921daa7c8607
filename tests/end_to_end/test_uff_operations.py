"""Each UFF operation against TensorFlow's definition of it, in NumPy."""

import numpy as np
import pytest

from comparison import assert_outputs_match
from driver import shape_flag
from formulas import sigmoid, softmax
from models import random_array
from targets import CPU_FP32, TARGETS
from uff_networks import Network, windows

# Rounding to FP16 would move the steps of floor and ArgMax.
FP32_TARGETS = [target for target in TARGETS if target.precision == "fp32"]
ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
    "softsign": lambda x: x / (1 + abs(x)),
    "softplus": lambda x: np.log1p(np.exp(x)),
}
UNARIES = {
    "neg": np.negative,
    "rsqrt": lambda x: x**-0.5,
    **{name: getattr(np, name) for name in ("abs", "sqrt", "square", "exp", "log", "ceil")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "tanh")},
}


def elementwise(net, x):
    for func, compute in ACTIVATIONS.items():
        yield net.add("Activation", [x], compute(x.array), func=func)
    yield net.add("LeakyRelu", [x], np.maximum(x.array, 0.2 * x.array), alpha=0.2)
    fraction = net.sigmoid(net.binary("mul", x, net.constant(0.25)))
    for func, compute in UNARIES.items():
        yield net.add("Unary", [fraction], compute(fraction.array), func=func)
    yield net.add("Unary", [x], np.floor(x.array), func="floor")
    above_one = net.binary("add", fraction, net.constant(1.0))
    yield net.add("Unary", [above_one], np.arccosh(above_one.array), func="acosh")
    other = net.random(4, low=0.5)
    for func, compute in {"div": np.divide, "min": np.minimum, "max": np.maximum}.items():
        yield net.add("Binary", [x, other], compute(x.array, other.array), func=func)


def convolutions(net, x):
    fields = {"orders": ["N+C", "+CK"], "implicit_padding": "same"}
    w = net.random(3, 3, 4, 2)
    y = np.einsum("nhwcrs,rscm->nhwcm", windows(x.array, 3, 2, True), w.array)
    y = y.reshape(*y.shape[:3], 8)
    yield net.add("Conv", [x, w], y, strides=[2, 2], number_groups=4, **fields)
    y = np.einsum("nhwcrs,rsck->nhwk", windows(x.array, 3, 1, True, dilation=2), w.array)
    yield net.add("Conv", [x, w], y, strides=[1, 1], dilation=[2, 2], **fields)
    padded = np.pad(x.array, [(0, 0), (2, 2), (1, 1), (0, 0)])
    y = np.einsum("nhwcrs,rsck->nhwk", windows(padded, 3, 1, False), w.array)
    yield net.add("Conv", [x, w], y, orders=["N+C", "+CK"], strides=[1, 1], padding=[2, 1])


def transposed_convolutions(net, x):
    w = net.random(3, 3, 5, 4)
    batch, rows, columns, _ = x.array.shape
    full = np.zeros((batch, 2 * rows + 1, 2 * columns + 1, 5))
    for r, s in np.ndindex(3, 3):
        full[:, r : r + 2 * rows : 2, s : s + 2 * columns : 2] += x.array @ w.array[r, s].T
    fields = {"orders": ["N+C", "+KC"], "strides": [2, 2]}
    yield net.add("ConvTranspose", [x, w, net.constant([1, *full.shape[1:]])], full, **fields)
    fields["implicit_padding"] = "same"
    sizes = net.add("Shape", [x], np.array(x.array.shape))
    doubled = net.binary("mul", sizes, net.constant([1, 2, 2, 1]))
    yield net.add("ConvTranspose", [x, w, doubled], full[:, :-1, :-1], **fields)
    odd = net.binary("sub", doubled, net.constant([0, 1, 1, 0]))
    yield net.add("ConvTranspose", [x, w, odd], full[:, 1:-1, 1:-1], **fields)


def pooling(net, x):
    fields = {"orders": ["N+C"], "kernel": [3, 3], "strides": [2, 2]}
    mean = np.nanmean(windows(x.array, 3, 2, True, np.nan), (4, 5))
    yield net.add("Pool", [x], mean, func="avg", implicit_padding="same", **fields)
    negative = net.binary("sub", x, net.constant(9.0))
    padded = windows(np.pad(negative.array, [(0, 0), (1, 1), (1, 1), (0, 0)]), 3, 2, False)
    yield net.add("Pool", [negative], padded.mean((4, 5)), func="avg", padding=[1, 1], **fields)
    yield net.add("Pool", [negative], padded.max((4, 5)), func="max", padding=[1, 1], **fields)
    energy = np.stack([(x.array[..., max(c - 1, 0) : c + 2] ** 2).sum(-1) for c in range(4)], -1)
    y = x.array / (2 + 0.1 * energy) ** 0.75
    yield net.add("LRN", [x], y, orders=["NC+"], window_size=1, alpha=0.1, beta=0.75, k=2.0)


def reductions(net, x):
    for func in ("sum", "prod", "min", "max", "mean"):
        keep = func.startswith("m")
        y = getattr(np, func)(x.array, (1,), keepdims=keep)
        yield net.add("Reduce", [x], y, func=func, axes=[1], keepdims=keep)
    yield net.add("ArgMax", [x], x.array.argmax(-1), axis=-1)
    yield net.add("ArgMin", [x], x.array.argmin(1), axis=1)
    yield net.add("Softmax", [x], softmax(x.array), orders=["N+C"], axis=0)
    flat = net.add("Flatten", [x], x.array.reshape(len(x.array), -1))
    w = net.random(5, flat.array.shape[1])
    yield net.add("FullyConnected", [flat, w], flat.array @ w.array.T, orders=["NC", "KC"])


def movement(net, x):
    def sliced(array, begin, end, strides, **masks):
        return net.add(
            "StridedSlice", [x, *map(net.constant, (begin, end, strides))], array, **masks
        )

    yield sliced(
        x.array[:, ::-1, 1:-1:2], [0, 0, 1], [0, 0, -1], [1, -1, 2], begin_mask=3, end_mask=3
    )
    masks = {"begin_mask": 1, "end_mask": 1, "shrink_axis_mask": 6}
    yield sliced(x.array[:, -1, 2], [0, -1, 2], [0, 0, 3], [1, 1, 1], **masks)
    yield net.add("Stack", [x, net.relu(x)], np.stack([x.array, x.array.clip(0)], -1), axis=-1)
    wide = net.add("ExpandDims", [x], x.array[:, :, None], axis=2)
    yield wide
    yield net.add("Squeeze", [wide], x.array, axes=[2])
    yield net.add("Squeeze", [wide], x.array, axes=[])
    pads = [[0, 0], [1, 2], [0, 3], [1, 0]]
    yield net.add("Pad", [x, net.constant(pads)], np.pad(x.array, pads))
    yield net.add("GatherV2", [x, net.constant([3, 0, 3])], x.array[..., [3, 0, 3]], axis=3)
    table, best = net.random(4, 2), net.add("ArgMax", [x], x.array.argmax(3), axis=3)
    yield net.add("Gather", [table, best], table.array[best.array])
    yield net.add("Identity", [x], x.array)


FAMILIES = [elementwise, convolutions, transposed_convolutions, pooling, reductions, movement]


def write(family, batch, height=6, width=7):
    net = Network(random_array(batch, 4, height, width) * 16 - 8, "N+C")
    return net.finish(*family(net, net.x))


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
@pytest.mark.parametrize("target", FP32_TARGETS, ids=str, indirect=True)
def test_operations(kiln, tmp_path, target, family, batch):
    net = write(family, batch)
    engine = kiln.build([net.save(tmp_path / "model.uff")], target, "--batch", batch)
    assert_outputs_match(kiln.run(engine, net.feed, target), net.expected, 1e-4)


@pytest.mark.parametrize("size", [(5, 6), (8, 9)], ids=str)
def test_constant_size_of_a_transposed_convolution_never_crops_or_pads(kiln, tmp_path, size):
    def first_only(net, x):
        return [next(transposed_convolutions(net, x))]

    model = write(first_only, 1).save(tmp_path / "model.uff")
    resized = write(first_only, 1, *size)
    flags = ["-o", "out.engine", *CPU_FP32.flags, *shape_flag("Input", resized.x.array.shape)]
    result = kiln.call("build", model, *flags, status=None)
    if result.returncode == 0:
        assert_outputs_match(kiln.run("out.engine", resized.feed, CPU_FP32), resized.expected, 1e-4)
    else:
        assert next(iter(resized.expected)) in result.stderr
