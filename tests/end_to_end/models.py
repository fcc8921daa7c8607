"""The models that the tests use without a corpus: the demo's, and small ones written here."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from onnx_builder import Net

DEMO_CFG = Path(__file__).parents[2] / "demo" / "model" / "streets.cfg"
DEMO_WEIGHTS = DEMO_CFG.with_suffix(".weights")
DEMO_NAMES = DEMO_CFG.with_suffix(".names")
DEMO_INPUT_SHAPE = (3, 192, 320)
# Three anchors of 5 + 8 channels each, at strides 16 and 8.
DEMO_HEAD_SHAPES = {"conv_20": (39, 12, 20), "conv_28": (39, 24, 40)}

SMALL_INPUT_SHAPE = (3, 20, 28)


def random_array(*shape, seed=0):
    """Values from 0 to 1, like pixels."""
    return np.random.default_rng(seed).random(shape, np.float32)


def write_small_network(path):
    """Two convolutions, from `input` through `relu1` to `conv2`."""
    net = Net(*SMALL_INPUT_SHAPE)
    net.output(net.conv(net.conv(net.input, 8, 3, 2), 5, 1, act=None))
    onnx.save(net.model(), path)
    return path


def write_graph(path, nodes, inputs, outputs, shape=(1, 4, 6, 6), domains=()):
    """Write ONNX `nodes` whose inputs and outputs all have one shape."""

    def describe(names):
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names]

    graph = helper.make_graph(nodes, "graph", describe(inputs), describe(outputs))
    opsets = [helper.make_opsetid("", 17), *(helper.make_opsetid(name, 1) for name in domains)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path
