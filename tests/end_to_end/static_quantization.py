"""A network that ONNX Runtime's quantize_static has quantised, and what it then computes.

For a machine without ONNX Runtime, write the files on another and name the folder in
KILN_QUANTIZED_MODELS:

    PYTHONPATH=bench python tests/end_to_end/static_quantization.py FOLDER
"""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from comparison import onnxruntime_outputs
from onnx_builder import Net

SHAPE = (3, 22, 26)
BATCH = 3
LAYERS_WITH_WEIGHTS = 11
# The type of the weights, and whether each filter has a scale. Activations are uint8.
SCHEMES = {
    "u8u8": ("QUInt8", False),
    "u8u8-per-channel": ("QUInt8", True),
    "u8s8": ("QInt8", False),
    "u8s8-per-channel": ("QInt8", True),
}


def float_network():
    net = Net(*SHAPE)

    def conv(x, channels, kernel, **attributes):
        depth = x.c // attributes.get("group", 1)
        # Skewed weights have a zero point far from the middle.
        weights = net.rng.standard_exponential((channels, depth, kernel, kernel), np.float32) - 1
        # The bias does the same for the results.
        bias = net.rng.uniform(0, 2, channels).astype(np.float32)
        inputs = [x.name, net.constant(weights / kernel / depth**0.5), net.constant(bias)]
        return x._replace(name=net.node("Conv", inputs, **attributes), c=channels)

    stem = net.act(conv(net.input, 32, 3, pads=[1] * 4), "leaky")
    strided = conv(stem, 64, 3, pads=[0, 0, 1, 1], strides=[2, 2])
    dilated = conv(strided, 64, 3, pads=[2] * 4, dilations=[2, 2])
    depthwise = conv(net.add(strided, dilated), 64, 3, pads=[1] * 4, group=64)
    narrow = net.act(conv(depthwise, 24, 1), "relu")
    grouped = conv(depthwise, 16, 5, pads=[2] * 4, group=4)
    pooled = net.pool(net.concat(narrow, grouped), 3, 2, (1, 1))
    halved = conv(pooled, 40, 5, pads=[2] * 4, strides=[2, 2], group=40)
    mean = net.node("AveragePool", [halved.name], kernel_shape=[3, 3], pads=[1] * 4)
    # The border of this one is nothing but padding.
    framed = conv(halved._replace(name=mean), 48, 1, pads=[1] * 4)
    features = net.act(conv(framed, 32, 3, pads=[1] * 4), "relu6")
    flat = net.node("Flatten", [net.node("GlobalAveragePool", [features.name])])
    hidden = net.node("Gemm", [flat, net.random(0.2, 20, 32), net.random(0.3, 20)], transB=1)
    product = net.node("MatMul", [hidden, net.random(0.2, 20, 10)])
    net.nodes.append(helper.make_node("Add", [product, net.random(0.3, 10)], ["scores"]))
    net.outputs.append(helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["N", 10]))
    return net.model()


def samples(seed):
    """Mostly above 0, so that the input too has a zero point that is neither 0 nor 128."""
    rng = np.random.default_rng(seed)
    return (rng.random((BATCH, *SHAPE)) * rng.uniform(0.5, 3, (BATCH, 3, 1, 1)) - 0.4).astype("f")


def quantize(path, scheme, form):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        batches = ({"input": samples(seed)} for seed in range(4))

        def get_next(self):
            return next(self.batches, None)

    weight_type, per_channel = SCHEMES[scheme]
    quantization.quantize_static(
        float_network(),
        path,
        Reader(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType[weight_type],
        per_channel=per_channel,
    )


def roundings(model):
    """Each QuantizeLinear with the DequantizeLinear that reads it."""
    makers = {node.output[0]: node for node in model.graph.node if node.op_type == "QuantizeLinear"}
    return [(makers[node.input[0]], node) for node in model.graph.node if node.input[0] in makers]


def with_roundings_as_outputs(path):
    model = onnx.load(path)
    del model.graph.output[:]
    for _, dequantize in roundings(model):
        model.graph.output.append(helper.make_empty_tensor_value_info(dequantize.output[0]))
    return model


def cut_into_layers(path, tensors):
    """Each layer reads inputs of the model, so that it inherits no error from the one before.

    Returns the model, its inputs, and the step of each output.
    """
    model = with_roundings_as_outputs(path)
    graph = model.graph
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    inputs, steps = {"input": tensors["input"]}, {}
    for quantize, dequantize in roundings(model):
        name, grid = dequantize.output[0], quantize.input[1:]
        steps[name] = float(constants[grid[0]])
        readers = [node for node in graph.node if name in node.input]
        if not readers:
            continue
        for node in readers:
            node.input[:] = [f"{name}.read" if each == name else each for each in node.input]
        given, shape = f"{name}.given", ["N", *tensors[name].shape[1:]]
        inputs[given] = tensors[name]
        graph.input.append(helper.make_tensor_value_info(given, TensorProto.FLOAT, shape))
        graph.node.insert(0, helper.make_node("QuantizeLinear", [given, *grid], [f"{name}.bytes"]))
        graph.node.insert(
            1, helper.make_node("DequantizeLinear", [f"{name}.bytes", *grid], [f"{name}.read"])
        )
    return model, inputs, steps


def write_case(folder, scheme):
    """Writes SCHEME.onnx, SCHEME.npz with its rounded tensors, and SCHEME-operators.onnx."""
    path = folder / f"{scheme}.onnx"
    quantize(path, scheme, "QDQ")
    quantize(folder / f"{scheme}-operators.onnx", scheme, "QOperator")
    inputs = {"input": samples(seed=9)}
    tensors = onnxruntime_outputs(with_roundings_as_outputs(path).SerializeToString(), inputs)
    np.savez_compressed(folder / f"{scheme}.npz", **inputs, **tensors)


if __name__ == "__main__":
    destination = Path(sys.argv[1])
    destination.mkdir(parents=True, exist_ok=True)
    for each in SCHEMES:
        write_case(destination, each)
