"""Translate the few operators of the benchmark networks into a PyTorch module on the GPU.

The weights are FP16 and channels-last.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch.fx import Graph, GraphModule, Node
from torch.nn import functional


def translate(model: onnx.ModelProto, fuse_relu: bool) -> GraphModule:
    """With `fuse_relu`, use cuDNN's fused convolution + bias (+ add) + ReLU."""
    return _Translator(model, fuse_relu).module()


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {item.name: helper.get_attribute_value(item) for item in node.attribute}


class _Translator:
    def __init__(self, model: onnx.ModelProto, fuse_relu: bool) -> None:
        self.source = model.graph
        self.fuse_relu = fuse_relu
        self.arrays = {item.name: numpy_helper.to_array(item) for item in self.source.initializer}
        self.producers = {node.output[0]: node for node in self.source.node}
        self.use_counts = Counter(name for node in self.source.node for name in node.input)
        self.parameters = torch.nn.Module()
        self.graph = Graph()
        self.values = {"input": self.graph.placeholder("x")}

    def module(self) -> GraphModule:
        for node in self.source.node:
            results = self._split(node) if node.op_type == "Split" else [self._operator(node)]
            self.values.update(zip(node.output, results, strict=True))
        self.graph.output([self.values[output.name] for output in self.source.output])
        module = GraphModule(self.parameters, self.graph)
        # Fusing leaves the unfused convolution, or SiLU's sigmoid, without a reader.
        module.graph.eliminate_dead_code()
        module.recompile()
        return module.eval()

    def _operator(self, node: onnx.NodeProto) -> Node:
        x = self._value(node.input[0])
        match node.op_type:
            case "Conv":
                return self._call(functional.conv2d, *self._conv_arguments(node))
            case "Relu":
                return self._relu(node.input[0])
            case "LeakyRelu":
                return self._call(functional.leaky_relu, x, _attributes(node)["alpha"])
            case "Clip":
                return self._call(functional.relu6, x)
            case "Sigmoid":
                return self._call(torch.sigmoid, x)
            case "Mul":  # These networks multiply only in x * sigmoid(x).
                return self._call(functional.silu, x)
            case "Add":
                return self._call(torch.add, x, self._value(node.input[1]))
            case "MaxPool":
                return self._max_pool(x, _attributes(node))
            case "Concat":
                return self._call(torch.cat, [self._value(name) for name in node.input], 1)
            case "Resize":
                return self._call(functional.interpolate, x, None, 2.0)
            case "GlobalAveragePool":
                return self._call(functional.adaptive_avg_pool2d, x, 1)
            case "Flatten":
                return self._call(torch.flatten, x, 1)
            case "Gemm":
                return self._call(functional.linear, *map(self._value, node.input))
        raise ValueError(f"{node.name}: no translation for {node.op_type}")

    def _split(self, node: onnx.NodeProto) -> list[Node]:
        x, half = self._value(node.input[0]), int(self.arrays[node.input[1]][0])
        return [self._call(torch.narrow, x, 1, start, half) for start in (0, half)]

    def _relu(self, name: str) -> Node:
        source = self.producers[name]
        if self.fuse_relu and source.op_type == "Conv" and self.use_counts[name] == 1:
            return self._call(torch.cudnn_convolution_relu, *self._conv_arguments(source))
        if self.fuse_relu and source.op_type == "Add":
            x, weights, *rest = self._conv_arguments(self.producers[source.input[0]])
            skip = self._value(source.input[1])
            return self._call(torch.cudnn_convolution_add_relu, x, weights, skip, 1.0, *rest)
        return self._call(functional.relu, self._value(name))

    def _max_pool(self, x: Node, attributes: dict[str, Any]) -> Node:
        before, after = attributes["pads"][0], attributes["pads"][2]
        if before != after:
            x = self._call(functional.pad, x, [before, after] * 2, "constant", float("-inf"))
            before = 0
        size, strides = attributes["kernel_shape"], attributes["strides"]
        return self._call(functional.max_pool2d, x, size, strides, before)

    def _conv_arguments(self, node: onnx.NodeProto) -> list[object]:
        attributes = _attributes(node)
        geometry = attributes["strides"], attributes["pads"][:2], [1, 1], attributes["group"]
        return [*map(self._value, node.input), *geometry]

    def _value(self, name: str) -> Node:
        if name not in self.values:
            tensor = torch.from_numpy(self.arrays[name].copy()).cuda().half()
            if tensor.dim() == 4:
                tensor = tensor.contiguous(memory_format=torch.channels_last)
            parameter = torch.nn.Parameter(tensor, requires_grad=False)
            self.parameters.register_parameter(name, parameter)
            self.values[name] = self.graph.get_attr(name)
        return self.values[name]

    def _call(self, function: Callable[..., object], *arguments: object) -> Node:
        return self.graph.call_function(function, arguments)
