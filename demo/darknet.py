"""A PyTorch network built from a Darknet cfg, and its export as Darknet weights."""

import struct
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Section(NamedTuple):
    kind: str
    options: dict[str, str]

    def integer(self, key: str) -> int:
        return int(self.options[key])

    def integers(self, key: str) -> list[int]:
        return [int(item) for item in self.options[key].split(",")]


class Head(NamedTuple):
    """What a [yolo] section receives, and what it takes to decode it."""

    logits: Tensor  # image, anchor, row, column, (x, y, w, h, objectness, classes...)
    anchors: Tensor  # anchor, (w, h) in cells
    scale_xy: float


def read_sections(cfg: Path) -> list[Section]:
    sections: list[Section] = []
    for line in cfg.read_text().splitlines():
        if line.startswith("["):
            sections.append(Section(line.strip("[]"), {}))
        elif line and not line.startswith("#"):
            key, value = line.split("=")
            sections[-1].options[key] = value
    return sections


class Darknet(nn.Module):
    """Covers only the sections and options that the demo's cfg uses."""

    def __init__(self, cfg: Path) -> None:
        super().__init__()
        net, *self.sections = read_sections(cfg)
        self.input_size = net.integer("width"), net.integer("height")
        self.convolutions = nn.ModuleDict()
        channels: list[int] = []
        for index, section in enumerate(self.sections):
            count = channels[-1] if channels else net.integer("channels")
            if section.kind == "convolutional":
                self.convolutions[str(index)] = _convolution(section, count)
                count = section.integer("filters")
            elif section.kind == "route":
                count = sum(channels[layer] for layer in section.integers("layers"))
            channels.append(count)

    def forward(self, x: Tensor) -> list[Head]:
        # Darknet's layer references, absolute or negative, are Python's list indices.
        layers: list[Tensor] = []
        heads = []
        for index, section in enumerate(self.sections):
            match section.kind:
                case "convolutional":
                    x = self.convolutions[str(index)](x)
                case "shortcut":
                    x = x + layers[section.integer("from")]
                case "route":
                    x = torch.cat([layers[layer] for layer in section.integers("layers")], 1)
                case "upsample":
                    x = nn.functional.interpolate(x, scale_factor=section.integer("stride"))
                case "yolo":
                    heads.append(self._head(section, x))
                case _:
                    raise ValueError(f"cannot train a [{section.kind}] section")
            layers.append(x)
        return heads

    def save_weights(self, path: Path, images_seen: int) -> None:
        arrays: list[Tensor] = []
        for block in self.convolutions.values():
            state = block.state_dict()
            order = ["conv.bias", "norm.bias", "norm.weight", "norm.running_mean"]
            order += ["norm.running_var", "conv.weight"]
            arrays += [state[name] for name in order if name in state]
        header = struct.pack("<iiiq", 0, 2, 0, images_seen)
        path.write_bytes(header + b"".join(array.numpy().tobytes() for array in arrays))

    def _head(self, section: Section, x: Tensor) -> Head:
        mask = section.integers("mask")
        images, _, rows, columns = x.shape
        anchors = torch.tensor(section.integers("anchors")).view(-1, 2)[mask]
        logits = x.reshape(images, len(mask), -1, rows, columns).permute(0, 1, 3, 4, 2)
        stride = self.input_size[0] / columns
        return Head(logits, anchors / stride, float(section.options["scale_x_y"]))


def _convolution(section: Section, in_channels: int) -> nn.Sequential:
    filters, size, stride = (section.integer(key) for key in ("filters", "size", "stride"))
    normalised = section.options.get("batch_normalize") == "1"
    block = nn.Sequential()
    block.add_module(
        "conv", nn.Conv2d(in_channels, filters, size, stride, size // 2, bias=not normalised)
    )
    if normalised:
        block.add_module("norm", nn.BatchNorm2d(filters))
    if section.options["activation"] == "leaky":
        block.add_module("activation", nn.LeakyReLU(0.1, inplace=True))
    return block
