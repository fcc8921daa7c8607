"""Networks in the style of TensorFlow and TAO. Each is computed in NumPy while it is written."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from formulas import overlap, sigmoid, softmax
from uff_writer import Uff

TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
CLASSES = 3
KEEP = 20


class Signal(NamedTuple):
    name: str
    array: np.ndarray


def windows(x, size, stride, same, fill=0.0, dilation=1):
    """[N, H, W, C] to [N, H', W', C, size, size]. An odd pixel of padding goes at the end."""
    span = (size - 1) * dilation + 1
    if same:
        totals = [max((-(-n // stride) - 1) * stride + span - n, 0) for n in x.shape[1:3]]
        margins = [(total // 2, total - total // 2) for total in totals]
        x = np.pad(x, [(0, 0), *margins, (0, 0)], constant_values=fill)
    view = sliding_window_view(x, (span, span), axis=(1, 2))
    return view[:, ::stride, ::stride, :, ::dilation, ::dilation]


class Network(Uff):
    """Takes a batch of NCHW pictures. Its weights depend on neither their size nor the order."""

    def __init__(self, pictures, order="NC+", name="Input"):
        super().__init__()
        self.order = order
        self.axis = 1 if order == "NC+" else 3
        self.rng = np.random.default_rng(0)
        self.expected = {}
        array = self.from_nhwc(pictures.transpose(TO_NHWC))
        self.feed = {name: array}
        self.x = Signal(self.input(name, [-1, *array.shape[1:]]), array)

    def to_nhwc(self, array):
        return array.transpose(TO_NHWC) if self.axis == 1 else array

    def from_nhwc(self, array):
        return array.transpose(TO_NCHW) if self.axis == 1 else array

    def add(self, operation, inputs, array, name=None, **fields):
        name = name or f"{operation.lower()}_{len(self.nodes)}"
        return Signal(self.node(operation, name, [each.name for each in inputs], **fields), array)

    def constant(self, array, name=None):
        array = np.asarray(array, np.int32 if isinstance(array, list) else np.float32)
        return Signal(self.const(name or f"const_{len(self.nodes)}", array), array)

    def random(self, *shape, low=-1.0, high=1.0):
        return self.constant(self.rng.uniform(low, high, shape))

    def finish(self, *signals):
        for signal in signals:
            self.output(signal.name)
            self.expected[signal.name] = signal.array
        return self

    def binary(self, func, a, b, name=None):
        compute = {"add": np.add, "sub": np.subtract, "mul": np.multiply}[func]
        return self.add("Binary", [a, b], compute(a.array, b.array), name, func=func)

    def relu(self, x):
        return self.add("Activation", [x], np.maximum(x.array, 0), func="relu")

    def sigmoid(self, x, name=None):
        return self.add("Activation", [x], sigmoid(x.array), name, func="sigmoid")

    def conv(self, x, filters, size, stride=1, same=True, name=None):
        """With its bias."""
        channels = x.array.shape[self.axis]
        limit = np.sqrt(3 / (size * size * channels))
        w = self.random(size, size, channels, filters, low=-limit, high=limit)
        patches = windows(self.to_nhwc(x.array), size, stride, same)
        y = self.from_nhwc(np.einsum("nhwcrs,rsck->nhwk", patches, w.array, optimize=True))
        fields = {"strides": [stride, stride]} | ({"implicit_padding": "same"} if same else {})
        y = self.add("Conv", [x, w], y, orders=[self.order, "+CK"], **fields)
        bias = self.random(*([filters, 1, 1] if self.axis == 1 else [filters]), low=-0.2, high=0.2)
        return self.binary("add", y, bias, name)

    def batch_norm(self, x):
        parts = [self.random(x.array.shape[self.axis], low=0.5) for _ in range(4)]
        gamma, beta, mean, variance = (part.array for part in parts)
        y = (self.to_nhwc(x.array) - mean) / np.sqrt(variance + 1e-3) * gamma + beta
        return self.add(
            "BatchNorm", [x, *parts], self.from_nhwc(y), orders=[self.order], epsilon=1e-3
        )

    def block(self, x, filters, size=3, stride=1):
        return self.relu(self.batch_norm(self.conv(x, filters, size, stride)))

    def pad(self, x, amount):
        pads = [[0, 0], *[[amount, amount]] * 2]
        pads.insert(self.axis, [0, 0])
        return self.add("Pad", [x, self.constant(pads)], np.pad(x.array, pads))

    def max_pool(self, x):
        y = self.from_nhwc(windows(self.to_nhwc(x.array), 3, 2, True, -np.inf).max((4, 5)))
        fields = {"kernel": [3, 3], "strides": [2, 2], "implicit_padding": "same"}
        return self.add("Pool", [x], y, orders=[self.order], func="max", **fields)

    def upsample(self, x):
        y = self.from_nhwc(self.to_nhwc(x.array).repeat(2, 1).repeat(2, 2))
        return Signal(
            self.plugin("ResizeNearest_TRT", f"up_{len(self.nodes)}", [x.name], scale=2.0), y
        )

    def concat(self, parts, axis):
        return self.add("Concat", parts, np.concatenate([p.array for p in parts], axis), axis=axis)

    def transpose(self, x, *order):
        return self.add("Transpose", [x], x.array.transpose(order), permutation=order)

    def reshape(self, x, *sample_shape):
        """As Keras does it: the batch comes from the tensor's own shape."""
        name = f"reshape_{len(self.nodes)}"
        bounds = [self.ints([number]) for number in (0, 1, 1)]
        shape = self.node("Shape", f"{name}/Shape", [x.name])
        batch = self.node("StridedSlice", f"{name}/batch", [shape, *bounds], shrink_axis_mask=1)
        sizes = self.node("Stack", f"{name}/shape", [batch, *map(self.ints, sample_shape)], axis=0)
        self.node("Reshape", name, [x.name, sizes])
        return Signal(name, x.array.reshape(len(x.array), *sample_shape))

    def columns(self, x, start, stop):
        """x[:, :, :, start:stop]"""
        bounds = [self.constant(row) for row in ([0, 0, 0, start], [0, 0, 0, stop], [1] * 4)]
        part = x.array[..., start:stop]
        return self.add("StridedSlice", [x, *bounds], part, begin_mask=7, end_mask=7)

    def rows(self, x, width):
        """A head's output as one row for each anchor: [N, anchors, 1, width]."""
        return self.reshape(self.transpose(x, *TO_NHWC) if self.axis == 1 else x, -1, 1, width)

    def tile(self, x, anchors, name):
        constant = self.constant(anchors, f"{name}/Const")
        copy = self.add("Identity", [constant], constant.array)
        self.plugin("BatchTilePlugin_TRT", f"{name}/FirstDimTile", [x.name, copy.name])
        return Signal(f"{name}/FirstDimTile", constant.array.repeat(len(x.array), 0))


def resnet(pictures, order):
    """It has a padded stem, both kinds of skip, a gate, a joined branch and a classifier."""
    net = Network(pictures, order)
    x = net.relu(net.batch_norm(net.conv(net.pad(net.x, 3), 16, 7, 2, same=False)))
    x = net.max_pool(x)
    x = net.relu(net.binary("add", net.batch_norm(net.conv(net.block(x, 16), 16, 3)), x))
    y = net.batch_norm(net.conv(net.block(x, 32, stride=2), 32, 3))
    y = net.relu(net.binary("add", y, net.conv(x, 32, 1, 2)))
    pixels = [2, 3] if net.axis == 1 else [1, 2]

    def mean(x, keepdims):
        array = x.array.mean(tuple(pixels), keepdims=keepdims)
        return net.add("Reduce", [x], array, func="mean", axes=pixels, keepdims=keepdims)

    y = net.binary("mul", y, net.sigmoid(net.conv(mean(y, True), 32, 1)))
    features = mean(net.block(net.concat([net.upsample(y), x], net.axis), 16, 1), False)
    w = net.random(16, 10)
    logits = net.add("FullyConnected", [features, w], features.array @ w.array, orders=["NC", "CK"])
    scores = net.add("Softmax", [logits], softmax(logits.array), "Softmax", orders=["N+C"], axis=0)
    return net.finish(scores)


def detectnet(pictures):
    net = Network(pictures, name="input_1")
    x = net.x
    for _ in range(4):
        x = net.block(x, 8, stride=2)
    coverage = net.sigmoid(net.conv(x, 4, 1), "output_cov/Sigmoid")
    return net.finish(coverage, net.conv(x, 16, 1, name="output_bbox/BiasAdd"))


def select(boxes, scores, threshold, background):
    """Each sample's KEEP best (label, score, x1, y1, x2, y2), and how many of them are in use."""
    rows, counts = np.zeros((len(boxes), KEEP, 6)), []
    rows[..., 0] = -1
    for sample, (corners, table) in enumerate(zip(boxes, scores, strict=True)):
        found = []
        for label in set(range(CLASSES)) - {background}:
            kept = []
            for i in np.argsort(-table[:, label], kind="stable")[:50]:
                is_apart = all(overlap(corners[i], corners[j]) <= 0.5 for j in kept)
                if table[i, label] > threshold and is_apart:
                    kept.append(i)
            found += [(label, table[i, label], *corners[i].clip(0, 1)) for i in kept]
        best = sorted(found, key=lambda row: -row[1])[:KEEP]
        rows[sample, : len(best)] = best
        counts.append(len(best))
    return rows, np.array(counts)


def yolo(pictures):
    """TAO's: a constant for each head has (y, x, height, width, y step, x step) of its anchors."""
    net = Network(pictures)
    fine = net.block(net.block(net.block(net.x, 8, stride=2), 8, stride=2), 16, stride=2)
    coarse = net.block(fine, 16, stride=2)
    merged = net.block(net.concat([net.upsample(coarse), fine], 1), 16)
    heads = []
    for name, x, sizes in [("bg", coarse, [0.5, 0.7]), ("sm", merged, [0.15, 0.3])]:
        head = net.conv(x, len(sizes) * (5 + CLASSES), 1)
        h, w = head.array.shape[2:]
        cells = np.ndindex(h, w)
        anchors = [[i / h, j / w, size, size, 1 / h, 1 / w] for i, j in cells for size in sizes]
        tiled = net.tile(head, np.reshape(anchors, (1, 1, -1, 6)), f"{name}_anchor")
        pair = [net.reshape(tiled, len(anchors), 1, 6), net.rows(head, 5 + CLASSES)]
        heads.append(net.concat(pair, -1))
    table = net.concat(heads, -3)

    def column(index):
        return net.columns(table, index, index + 1)

    def edges(axis):
        shift = net.binary("mul", net.sigmoid(column(6 + axis)), column(4 + axis))
        centre, logarithm = net.binary("add", column(axis), shift), column(8 + axis)
        ratio = net.add("Unary", [logarithm], np.exp(logarithm.array), func="exp")
        half = net.binary("mul", net.constant(0.5), net.binary("mul", column(2 + axis), ratio))
        return net.binary("sub", centre, half), net.binary("add", centre, half)

    (top, bottom), (left, right) = edges(0), edges(1)
    boxes = net.concat([left, top, right, bottom], -1)
    scores = net.binary("mul", net.sigmoid(net.columns(table, 11, 14)), net.sigmoid(column(10)))
    scores = net.reshape(scores, -1, CLASSES, 1)
    fields = {"shareLocation": 1, "backgroundLabelId": -1, "numClasses": CLASSES, "topK": 50}
    fields |= {"keepTopK": KEEP, "scoreThreshold": 0.1, "iouThreshold": 0.5, "isNormalized": 1}
    net.output(net.plugin("BatchedNMS_TRT", "BatchedNMS", [boxes.name, scores.name], **fields))
    rows, counts = select(boxes.array[:, :, 0], scores.array[..., 0], 0.1, -1)
    results = {"": counts, "_1": rows[..., 2:], "_2": rows[..., 1], "_3": rows[..., 0]}
    net.expected = {f"BatchedNMS{suffix}": array for suffix, array in results.items()}
    return net


VARIANCES = [0.1, 0.1, 0.2, 0.2]


def priors_of(rows, columns, shapes):
    """(x, y, width, height) for each cell and each (scale, aspect ratio)."""
    return [
        [(j + 0.5) / columns, (i + 0.5) / rows, scale * ratio**0.5, scale / ratio**0.5]
        for i, j in np.ndindex(rows, columns)
        for scale, ratio in shapes
    ]


def add_nms(net, inputs, priors, shifts, scores, **fields):
    """Ends an SSD. `shifts` are (x, y, width, height)."""
    fields |= {"shareLocation": 1, "backgroundLabelId": 0, "numClasses": CLASSES, "topK": 50}
    fields |= {"keepTopK": KEEP, "confidenceThreshold": 0.2, "nmsThreshold": 0.5, "isNormalized": 1}
    net.output(net.plugin("NMS_TRT", "NMS", inputs, **fields))
    shifts = shifts * VARIANCES
    centres = priors[:, :2] + shifts[..., :2] * priors[:, 2:]
    halves = priors[:, 2:] * np.exp(shifts[..., 2:]) / 2
    rows, counts = select(np.concatenate([centres - halves, centres + halves], -1), scores, 0.2, 0)
    detections = np.pad(rows, [(0, 0), (0, 0), (1, 0)])[:, None]
    net.expected = {"NMS": detections, "NMS_1": counts.reshape(-1, 1, 1, 1)}
    return net


def ssd(pictures):
    """That of TensorFlow's object detection: NHWC, with a plugin for its anchors."""
    net = Network(pictures, "N+C")
    fine = net.block(net.block(net.block(net.x, 8, stride=2), 8, stride=2), 16, stride=2)
    maps = [fine, net.block(fine, 16, stride=2)]
    shapes = [
        [(0.1, 1), (0.2, 2), (0.2, 0.5)],
        [(0.9, 1), (0.9, 2), (0.9, 0.5), (0.9**0.5, 1)],
    ]
    sides = [x.array.shape[1:3] for x in maps]
    is_square = sides[0][0] == sides[0][1]
    net.plugin(
        "GridAnchor_TRT" if is_square else "GridAnchorRect_TRT",
        "GridAnchor",
        numLayers=2,
        minSize=0.2,
        maxSize=0.9,
        aspectRatios=[1.0, 2.0, 0.5],
        variance=VARIANCES,
        featureMapShapes=[size for side in sides for size in side[: 1 if is_square else 2]],
    )
    priors = np.concatenate([priors_of(*side, s) for side, s in zip(sides, shapes, strict=True)])

    def joined_heads(name, width):
        heads = [net.conv(x, len(s) * width, 3) for x, s in zip(maps, shapes, strict=True)]
        parts = [net.rows(head, width) for head in heads]
        net.plugin("FlattenConcat_TRT", name, [part.name for part in parts], axis=1, ignoreBatch=0)
        return np.concatenate([part.array[:, :, 0] for part in parts], 1)

    shifts, logits = joined_heads("loc", 4), joined_heads("conf", CLASSES)
    inputs = ["loc", net.node("Concat", "priors", ["GridAnchor"], axis=2), "conf"]
    fields = {"inputOrder": [0, 2, 1], "confSigmoid": 1}
    return add_nms(net, inputs, priors, shifts[..., [1, 0, 3, 2]], sigmoid(logits), **fields)


def tao_ssd(pictures):
    """TAO's: tiled anchors, and a softmax whose own transposes the exporter has cut out."""
    net = Network(pictures)
    x = net.block(net.block(net.block(net.x, 8, stride=2), 8, stride=2), 16, stride=2)
    shifts = net.rows(net.conv(x, 8, 3), 4)
    logits = net.transpose(net.rows(net.conv(x, 2 * CLASSES, 3), CLASSES), 0, 3, 2, 1)
    scores = net.add("Softmax", [logits], softmax(logits.array, 1), orders=["N+C"], axis=0)
    scores = net.transpose(scores, 0, 3, 2, 1)
    priors = np.array(priors_of(*x.array.shape[2:], [(0.3, 1), (0.4, 2)]))
    centres, halves = priors[:, :2], priors[:, 2:] / 2
    table = np.hstack([centres - halves, centres + halves, np.tile(VARIANCES, (len(priors), 1))])
    anchors = net.reshape(net.tile(x, table.reshape(1, -1, 2, 8), "ssd_anchor_0"), -1, 2, 4)
    anchors = net.reshape(net.transpose(anchors, 0, 2, 1, 3), 2, -1, 1)
    inputs = [anchors.name, *(net.reshape(each, -1, 1, 1).name for each in (shifts, scores))]
    fields = {"inputOrder": [1, 2, 0], "codeType": 1}
    return add_nms(net, inputs, priors, shifts.array[:, :, 0], scores.array[:, :, 0], **fields)
