"""Caffe's layers give what NumPy does, at a batch and size that the prototxt does not name."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from comparison import assert_outputs_match
from corpus_case import CorpusCase
from driver import shape_flag
from formulas import overlap, sigmoid, softmax
from wire_format import field, varint

DECLARED = (1, 6, 8, 8)
OTHER_SIZE = (3, 6, 9, 12)


def caffemodel(name, blobs):
    """A NetParameter with one layer."""
    layer = field(1, name.encode())
    for blob in blobs:
        shape = field(1, b"".join(map(varint, blob.shape)))
        layer += field(7, field(7, shape) + field(5, blob.astype("<f4").tobytes()))
    return field(100, layer)


def declare(name, shape):
    return f'input: "{name}" input_shape {{ {" ".join(f"dim: {size}" for size in shape)} }}\n'


def layer(kind, options="", bottoms="x", tops="y"):
    """The layer has its first top's name."""
    wires = [f'bottom: "{name}"' for name in bottoms.split()]
    wires += [f'top: "{name}"' for name in tops.split()]
    return f'layer {{ name: "{tops.split()[0]}" type: "{kind}" {" ".join(wires)} {options} }}\n'


def per_channel(values):
    return values.reshape(-1, 1, 1)


def padded(x, rows, columns, value=0.0):
    return np.pad(x, [(0, 0), (0, 0), rows, columns], constant_values=value)


def convolve(x, weights, pad=(0, 0), stride=(1, 1), dilation=1, group=1):
    span = [(size - 1) * dilation + 1 for size in weights.shape[2:]]
    windows = sliding_window_view(padded(x, pad[:1] * 2, pad[1:] * 2), span, (2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], ::dilation, ::dilation]
    pairs = zip(np.split(windows, group, 1), np.split(weights, group), strict=True)
    return np.concatenate([np.einsum("nchwij,kcij->nkhw", *pair) for pair in pairs], 1)


def deconvolve(x, weights, bias):
    """With a stride of 2, padding of 1 and two groups."""
    height, width = x.shape[2:]
    pairs = zip(np.split(x, 2, 1), np.split(weights, 2), strict=True)
    taps = np.concatenate([np.einsum("nchw,ckij->nkijhw", *pair) for pair in pairs], 1)
    y = np.zeros((len(x), len(bias), 2 * height + 2, 2 * width + 2))
    for i, j in np.ndindex(4, 4):
        y[:, :, i : i + 2 * height : 2, j : j + 2 * width : 2] += taps[:, :, i, j]
    return y[:, :, 1:-1, 1:-1] + per_channel(bias)


def pool(x, reduce, size, stride, pad=0, rounding=np.ceil):
    """An average counts the padding, but not a window's overhang beyond it."""

    def starts(length):
        count = int(rounding((length + 2 * pad - size) / stride)) + 1
        return [i * stride for i in range(count) if i * stride < length + pad]

    source = padded(x, (pad, pad), (pad, pad), -np.inf if reduce is np.max else 0)
    cells = [
        [reduce(source[:, :, i : i + size, j : j + size], (2, 3)) for j in starts(x.shape[3])]
        for i in starts(x.shape[2])
    ]
    return np.transpose(cells, (2, 3, 0, 1))


def interpolate(x, *sizes):
    for axis, size in enumerate(sizes, 2):
        known = np.arange(x.shape[axis])
        wanted = np.linspace(0, known[-1], size)
        x = np.apply_along_axis(lambda line, a=wanted, b=known: np.interp(a, b, line), axis, x)
    return x


def across_channels(x):
    squares = np.pad(x * x, [(0, 0), (1, 1), (0, 0), (0, 0)])
    return x / (2 + 0.5 * sliding_window_view(squares, 3, 1).mean(-1)) ** 0.6


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / (x.std(axes, keepdims=True) + 0.1)


def best_two(x):
    rows = x.reshape(len(x), -1)
    places = np.argsort(-rows)[:, :2]
    return np.stack([places, np.take_along_axis(rows, places, 1)], 1)[..., None]


class Case(NamedTuple):
    """Layers from x to y. `expected` takes x, then the blobs of the layer y."""

    layers: str
    expected: Callable
    blob_shapes: tuple = ()
    shape: tuple = OTHER_SIZE


SAME_SIZE = (3, *DECLARED[1:])
TANH = layer("TanH", tops="t")
MEANS = layer("Pooling", "pooling_param { pool: AVE global_pooling: true }", tops="m")
HALVED = layer("Pooling", "pooling_param { kernel_size: 2 stride: 2 }", tops="h")

CASES = {
    "Convolution": Case(
        layer(
            "Convolution",
            "convolution_param { num_output: 4 kernel_h: 3 kernel_w: 2 pad_h: 2 pad_w: 1"
            " stride_h: 1 stride_w: 2 dilation: 2 group: 2 }",
        ),
        lambda x, w, b: convolve(x, w, (2, 1), (1, 2), 2, 2) + per_channel(b),
        ((4, 3, 3, 2), (4,)),
    ),
    "ConvolutionDepthwise": Case(
        layer(
            "ConvolutionDepthwise",
            "convolution_param { num_output: 6 kernel_size: 3 kernel_size: 1 bias_term: false }",
        ),
        lambda x, w: convolve(x, w, group=6),
        ((6, 1, 3, 1),),
    ),
    "Deconvolution": Case(
        layer(
            "Deconvolution",
            "convolution_param { num_output: 4 kernel_size: 4 stride: 2 pad: 1 group: 2 }",
        ),
        deconvolve,
        ((6, 2, 4, 4), (4,)),
    ),
    "InnerProduct": Case(
        layer("InnerProduct", "inner_product_param { num_output: 5 }"),
        lambda x, w, b: x.reshape(3, -1) @ w.T + b,
        ((5, 384), (5,)),
        SAME_SIZE,
    ),
    "InnerProduct-transposed": Case(
        layer("InnerProduct", "inner_product_param { num_output: 5 axis: 2 transpose: true }"),
        lambda x, w, b: x.reshape(3, 6, -1) @ w + b,
        ((64, 5), (5,)),
        SAME_SIZE,
    ),
    "Pooling-max": Case(
        layer("Pooling", "pooling_param { kernel_size: 2 stride: 2 pad: 1 }"),
        lambda x: pool(x, np.max, 2, 2, 1),
    ),
    "Pooling-average": Case(
        layer("Pooling", "pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 }"),
        lambda x: pool(x, np.mean, 3, 2, 1),
    ),
    "Pooling-floor": Case(
        layer("Pooling", "pooling_param { kernel_size: 3 stride: 2 round_mode: FLOOR }"),
        lambda x: pool(x, np.max, 3, 2, rounding=np.floor),
    ),
    "Upsample": Case(
        layer("Upsample", "upsample_param { scale: 3 }"), lambda x: x.repeat(3, 2).repeat(3, 3)
    ),
    "Interp-zoom": Case(
        layer("Interp", "interp_param { zoom_factor: 3 }"), lambda x: interpolate(x, 25, 34)
    ),
    "Interp-shrink": Case(
        layer("Interp", "interp_param { shrink_factor: 2 }"), lambda x: interpolate(x, 5, 6)
    ),
    "Interp-size": Case(
        layer("Interp", "interp_param { height: 7 width: 20 }"),
        lambda x: interpolate(x, 7, 20),
        shape=SAME_SIZE,
    ),
    "Interp-like": Case(
        HALVED + layer("Interp", bottoms="h x"), lambda x: interpolate(pool(x, np.max, 2, 2), 9, 12)
    ),
    "AbsVal": Case(layer("AbsVal"), np.abs),
    "BNLL": Case(layer("BNLL"), lambda x: np.log1p(np.exp(x))),
    "Clip": Case(layer("Clip", "clip_param { min: -1 max: 2 }"), lambda x: x.clip(-1, 2)),
    "Dropout": Case(layer("Dropout", "dropout_param { dropout_ratio: 0.3 }"), lambda x: x),
    "ELU": Case(
        layer("ELU", "elu_param { alpha: 2 }"), lambda x: np.where(x > 0, x, 2 * np.expm1(x))
    ),
    "Exp": Case(
        layer("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }"), lambda x: 2 ** (x / 2 + 1)
    ),
    "Log": Case(
        layer("Log", "log_param { base: 10 scale: 2 shift: 40 }"), lambda x: np.log10(2 * x + 40)
    ),
    "Mish": Case(layer("Mish"), lambda x: x * np.tanh(np.log1p(np.exp(x)))),
    "Power": Case(
        layer("Power", "power_param { power: 1.5 scale: -2 shift: 40 }"),
        lambda x: (40 - 2 * x) ** 1.5,
    ),
    "PReLU": Case(layer("PReLU"), lambda x, a: np.where(x > 0, x, per_channel(a) * x), ((6,),)),
    "PReLU-shared": Case(
        layer("PReLU", "prelu_param { channel_shared: true }"),
        lambda x, a: np.where(x > 0, x, a * x),
        ((1,),),
    ),
    "ReLU": Case(
        layer("ReLU", "relu_param { negative_slope: 0.2 }"), lambda x: np.maximum(x, x / 5)
    ),
    "ReLU6": Case(layer("ReLU6"), lambda x: x.clip(0, 6)),
    "Sigmoid": Case(layer("Sigmoid"), sigmoid),
    "Swish": Case(layer("Swish", "swish_param { beta: 2 }"), lambda x: x * sigmoid(2 * x)),
    "Threshold": Case(layer("Threshold", "threshold_param { threshold: 1 }"), lambda x: x > 1),
    "Eltwise-sum": Case(
        TANH + layer("Eltwise", "eltwise_param { coeff: 1 coeff: -3 coeff: 0.5 }", "x t x"),
        lambda x: 1.5 * x - 3 * np.tanh(x),
    ),
    "Eltwise-product": Case(
        TANH + layer("Eltwise", "eltwise_param { operation: PROD }", "x t"),
        lambda x: x * np.tanh(x),
    ),
    "Eltwise-max": Case(
        TANH + layer("Eltwise", "eltwise_param { operation: MAX }", "x t"),
        lambda x: np.maximum(x, np.tanh(x)),
    ),
    "Scale": Case(
        layer("Scale", "scale_param { bias_term: true }"),
        lambda x, a, b: x * per_channel(a) + per_channel(b),
        ((6,), (6,)),
    ),
    "Scale-by-bottom": Case(
        MEANS + layer("Flatten", "", "m", "f") + layer("Scale", "scale_param { axis: 0 }", "x f"),
        lambda x: x * x.mean((2, 3), keepdims=True),
    ),
    "Bias": Case(
        layer("Bias", "bias_param { axis: 1 num_axes: 2 }"),
        lambda x, b: x + b[..., None],
        ((6, 8),),
        SAME_SIZE,
    ),
    "Axpy": Case(
        MEANS + TANH + layer("Axpy", bottoms="m x t"),
        lambda x: x.mean((2, 3), keepdims=True) * x + np.tanh(x),
    ),
    "BatchNorm": Case(
        layer("BatchNorm", "batch_norm_param { eps: 2 }"),
        lambda x, m, v, f: (x - per_channel(m / f)) / np.sqrt(per_channel(v / f) + 2),
        ((6,), (6,), (1,)),
    ),
    "LRN-across": Case(
        layer("LRN", "lrn_param { local_size: 3 alpha: 0.5 beta: 0.6 k: 2 }"), across_channels
    ),
    "LRN-within": Case(
        layer("LRN", "lrn_param { local_size: 3 norm_region: WITHIN_CHANNEL }"),
        lambda x: x / (1 + pool(x * x, np.mean, 3, 1, 1)) ** 0.75,
    ),
    "MVN": Case(layer("MVN", "mvn_param { eps: 0.1 }"), lambda x: standardised(x, (2, 3))),
    "MVN-across": Case(
        layer("MVN", "mvn_param { eps: 0.1 across_channels: true }"),
        lambda x: standardised(x, (1, 2, 3)),
    ),
    "Normalize": Case(
        layer("Normalize", "norm_param { across_spatial: false channel_shared: false }"),
        lambda x, a: per_channel(a) * x / np.linalg.norm(x, axis=1, keepdims=True),
        ((6,),),
    ),
    "Normalize-whole": Case(
        layer("Normalize"),
        lambda x, a: a * x / np.sqrt((x * x).sum((1, 2, 3), keepdims=True)),
        ((1,),),
    ),
    "Softmax": Case(layer("Softmax"), lambda x: softmax(x, 1)),
    "Reduction": Case(
        layer("Reduction", "reduction_param { operation: ASUM axis: 2 coeff: 3 }"),
        lambda x: 3 * np.abs(x).sum((2, 3)),
    ),
    "ArgMax": Case(
        layer("ArgMax", "argmax_param { axis: 1 }"), lambda x: x.argmax(1, keepdims=True)
    ),
    "ArgMax-with-values": Case(
        layer("ArgMax", "argmax_param { top_k: 2 out_max_val: true }"), best_two
    ),
    "Slice-points": Case(
        layer("Slice", "slice_param { axis: -1 slice_point: 2 slice_point: 5 }", tops="a b c")
        + layer("Concat", "concat_param { axis: 3 }", "c a b"),
        lambda x: np.roll(x, -5, 3),
        shape=SAME_SIZE,
    ),
    "Slice-equal": Case(
        layer("Slice", tops="a b") + layer("Concat", bottoms="b a"), lambda x: np.roll(x, 3, 1)
    ),
    "Split": Case(layer("Split", tops="a b") + layer("Eltwise", bottoms="a b"), lambda x: 2 * x),
    "Crop": Case(
        HALVED + layer("Crop", "crop_param { offset: 1 offset: 3 }", "x h"),
        lambda x: x[:, :, 1:6, 3:9],
    ),
    "Flatten": Case(
        layer("Flatten", "flatten_param { axis: 1 end_axis: 2 }"), lambda x: x.reshape(3, 54, 12)
    ),
    "Reshape": Case(
        layer("Reshape", "reshape_param { axis: 1 num_axes: 1 shape { dim: 2 dim: -1 } }"),
        lambda x: x.reshape(3, 2, 3, 9, 12),
    ),
    "Permute": Case(
        layer("Permute", "permute_param { order: 0 order: 2 }"), lambda x: x.transpose(0, 2, 1, 3)
    ),
    "ShuffleChannel": Case(
        layer("ShuffleChannel", "shuffle_channel_param { group: 2 }"),
        lambda x: x[:, [0, 3, 1, 4, 2, 5]],
    ),
    "Tile": Case(
        layer("Tile", "tile_param { axis: 2 tiles: 3 }"), lambda x: np.tile(x, (1, 1, 3, 1))
    ),
}


def write_case(folder, case):
    """Return the model's files, its input and the output that it should give."""
    random = np.random.default_rng(1)
    x = (3 * random.standard_normal(case.shape)).astype(np.float32)
    blobs = [random.uniform(0.1, 2, shape) for shape in case.blob_shapes]
    files = [folder / "net.prototxt"]
    files[0].write_text(declare("x", DECLARED) + case.layers)
    if blobs:
        files.append(folder / "net.caffemodel")
        files[1].write_bytes(caffemodel("y", blobs))
    return files, x, case.expected(x.astype(np.float64), *blobs)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_layer_matches_numpy(kiln, case, target):
    files, x, y = write_case(kiln.folder, case)
    engine = kiln.build(files, target, *shape_flag("x", case.shape))
    for batch in (3, 2):
        outputs = kiln.run(engine, {"x": x[:batch]}, target)
        assert_outputs_match(outputs, {"y": y[:batch]}, target.tolerance)


def detect(shifts, scores):
    """One sample's rows for SSD_LAYERS, whose anchors lie on a 9x12 picture."""
    sides = [(4, 4), (6, 6), (8, 2), (2, 8)]
    anchors = np.array([(x + 0.5, y + 0.5, *side) for y, x in np.ndindex(9, 12) for side in sides])
    anchors /= (12, 9, 12, 9)
    centres = anchors[:, :2] + 0.1 * shifts[:, :2] * anchors[:, 2:]
    radii = np.exp(0.2 * shifts[:, 2:]) * anchors[:, 2:] / 2
    boxes = np.hstack([centres - radii, centres + radii])
    rows = []
    for label in (1, 2):
        kept = []
        for i in np.argsort(-scores[:, label])[:30]:
            if scores[i, label] > 0.9 and all(overlap(boxes[i], box) <= 0.3 for box in kept):
                kept.append(boxes[i])
                rows.append([0, label, scores[i, label], *boxes[i]])
    return sorted(rows, key=lambda row: -row[2])[:20]


SSD_LAYERS = layer(
    "PriorBox",
    "prior_box_param { min_size: 4 max_size: 9 aspect_ratio: 4 variance: [0.1, 0.1, 0.2, 0.2] }",
    "x x",
    "priors",
) + layer(
    "DetectionOutput",
    "detection_output_param { num_classes: 3 code_type: CENTER_SIZE keep_top_k: 20"
    " confidence_threshold: 0.9 nms_param { nms_threshold: 0.3 top_k: 30 } }",
    "shifts scores priors",
    "rows count",
)


def write_ssd(folder):
    declared = {"x": DECLARED, "shifts": (1, 256, 4), "scores": (1, 256, 3)}
    model = folder / "ssd.prototxt"
    model.write_text("".join(declare(*item) for item in declared.items()) + SSD_LAYERS)
    return model


def test_ssd_follows_a_new_size_and_batch(kiln, target):
    random = np.random.default_rng(2)
    shifts = random.standard_normal((3, 9 * 12 * 4, 4)).astype(np.float32)
    scores = random.random((3, 9 * 12 * 4, 3), np.float32)
    scores *= np.reshape([1, 0.91, 0.5], (3, 1, 1))  # Too many objects, a few, and none.
    inputs = {"x": np.zeros(OTHER_SIZE, np.float32), "shifts": shifts, "scores": scores}
    flags = [word for name, array in inputs.items() for word in shape_flag(name, array.shape)]
    outputs = kiln.run(kiln.build([write_ssd(kiln.folder)], target, *flags), inputs, target)

    expected = [detect(*sample) for sample in zip(shifts, scores, strict=True)]
    counts = [len(rows) for rows in expected]
    assert counts[0] == 20 > counts[1] > counts[2] == 0
    assert outputs["count"].dtype == np.int32
    assert outputs["count"].ravel().tolist() == counts
    for actual, rows in zip(outputs["rows"], expected, strict=True):
        unused = [[0, -1, 0, 0, 0, 0, 0]] * (20 - len(rows))
        np.testing.assert_allclose(actual, [rows + unused], atol=1e-5)


def test_trained_ssd_finds_the_reference_box(kiln, corpus, target):
    """In a relative error over all rows, the unused ones would hide a wrong box."""
    case = CorpusCase(corpus, "wechat-qr-detect")
    outputs = kiln.run(kiln.build(case.model_files, target), case.inputs(), target)
    expected = case.outputs()["detection_output"]
    np.testing.assert_allclose(outputs["detection_output"], expected, atol=target.tolerance)


def test_trained_ssd_runs_a_batch_in_one_pass(kiln, corpus):
    files = CorpusCase(corpus, "wechat-qr-detect").model_files
    flags = ["--device", "cpu", "--shape", "4x1x256x320"]
    result = kiln.call("build", *files, "-o", "ssd.engine", *flags)
    assert "one sample after another" not in result.stderr
    outputs = kiln.json("inspect", "ssd.engine")["outputs"]
    assert [output["shape"] for output in outputs] == [[4, 1, 100, 7]]


def test_detectnet_inspects_at_a_new_size(kiln, corpus):
    model = corpus / "caffe" / "resnet10.prototxt"
    outputs = kiln.json("inspect", model, "--shape", "1x3x544x960")["outputs"]
    shapes = {output["name"]: output["shape"] for output in outputs}
    assert shapes == {"conv2d_bbox": [1, 16, 34, 60], "conv2d_cov/Sigmoid": [1, 4, 34, 60]}


@pytest.mark.parametrize(
    ("name", "source", "shape", "results"),
    [
        ("resnet10", "input_1", (2, 3, 96, 160), {(2, 16, 6, 10), (2, 4, 6, 10)}),
        ("TrailNet_SResNet-18", "data", (2, 3, 180, 320), {(2, 6)}),
    ],
)
def test_random_weights_give_lively_outputs(kiln, corpus, target, name, source, shape, results):
    model = corpus / "caffe" / f"{name}.prototxt"
    engine = kiln.build([model], target, "--random-weights", *shape_flag(source, shape))
    x = np.random.default_rng(3).random(shape, np.float32)
    outputs = kiln.run(engine, {source: x}, target).values()
    assert {array.shape for array in outputs} == results
    for array in outputs:
        assert np.isfinite(array).all()
        assert not np.array_equal(array[0], array[1])


def test_caffemodel_in_the_wrong_place_or_cut_off_is_explained(kiln):
    (model, weights), _, _ = write_case(kiln.folder, CASES["Convolution"])
    assert "give the prototxt first" in kiln.error("inspect", weights, model)
    assert "needs its caffemodel" in kiln.error("build", model, "-o", "net.engine")
    weights.write_bytes(weights.read_bytes()[:-9])
    assert "net.caffemodel: it is cut off" in kiln.error("inspect", model, weights)
