"""Write timm's trained ResNet-50 as ONNX, straight from its weights and so without PyTorch."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from onnx_builder import Net

REPOSITORY = "timm/resnet50.a1_in1k"
BLOCKS_BY_STAGE = (3, 4, 6, 3)
SIZE = 224
CLASSES = 1000


class TrainedNet(Net):
    """Its layers take their weights from a checkpoint, by their names in it."""

    def __init__(self, checkpoint: dict[str, np.ndarray]) -> None:
        super().__init__(3, SIZE, SIZE)
        self.checkpoint = checkpoint

    def parameters(self, layer: str, *kinds: str) -> list[str]:
        return [self.constant(self.checkpoint[f"{layer}.{kind}"]) for kind in kinds]

    def normalised_conv(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        padding = self.checkpoint[f"{conv}.weight"].shape[-1] // 2
        inputs = [x, *self.parameters(conv, "weight")]
        y = self.node("Conv", inputs, strides=[stride] * 2, pads=[padding] * 4)
        statistics = self.parameters(norm, "weight", "bias", "running_mean", "running_var")
        return self.node("BatchNormalization", [y, *statistics])

    def bottleneck(self, x: str, block: str, stride: int) -> str:
        y = self.node("Relu", [self.normalised_conv(x, f"{block}.conv1", f"{block}.bn1")])
        y = self.node("Relu", [self.normalised_conv(y, f"{block}.conv2", f"{block}.bn2", stride)])
        y = self.normalised_conv(y, f"{block}.conv3", f"{block}.bn3")
        if f"{block}.downsample.0.weight" in self.checkpoint:
            x = self.normalised_conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        return self.node("Relu", [self.node("Add", [y, x])])


def resnet50(checkpoint: dict[str, np.ndarray]) -> onnx.ModelProto:
    net = TrainedNet(checkpoint)
    x = net.node("Relu", [net.normalised_conv(net.input.name, "conv1", "bn1", stride=2)])
    x = net.node("MaxPool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate(BLOCKS_BY_STAGE, start=1):
        for block in range(blocks):
            stride = 2 if stage > 1 and block == 0 else 1
            x = net.bottleneck(x, f"layer{stage}.{block}", stride)
    x = net.node("Flatten", [net.node("GlobalAveragePool", [x])])
    logits = net.node("Gemm", [x, *net.parameters("fc", "weight", "bias")], transB=1)
    net.outputs.append(helper.make_tensor_value_info(logits, TensorProto.FLOAT, ["N", CLASSES]))
    return net.model()


def download(path: Path) -> None:
    """Fetches 100 MB from Hugging Face."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    model = resnet50(load_file(hf_hub_download(REPOSITORY, "model.safetensors")))
    partial = path.with_suffix(".partial")
    partial.write_bytes(model.SerializeToString())
    partial.replace(path)
