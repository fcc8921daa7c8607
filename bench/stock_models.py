"""Export published models to ONNX with their own packages' default settings.

Each exporter imports its packages itself, since they are not needed once the files exist.
"""

import os
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def export_module(module: Any, size: int, outputs: list[str], path: Path) -> None:
    import torch

    example = torch.rand(1, 3, size, size)
    torch.onnx.export(
        module.eval(), (example,), path, input_names=["images"], output_names=outputs, verbose=False
    )


def export_resnet(path: Path) -> None:
    import timm

    module = timm.create_model("hf-hub:timm/resnet50.a1_in1k", pretrained=True)
    export_module(module, 224, ["logits"], path)


def export_vit(path: Path) -> None:
    from transformers import ViTForImageClassification

    module = ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    export_module(module, 224, ["logits"], path)


def export_detr(path: Path) -> None:
    from transformers import DetrForObjectDetection

    module = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    export_module(module, 800, ["logits", "pred_boxes"], path)


def untrained_yolo(name: str) -> Any:
    """From the description in the package that has this name."""
    # Otherwise the package reports its use over the network, and installs others as it likes.
    os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false"}
    import torch
    from ultralytics import YOLO

    torch.manual_seed(0)
    yolo = YOLO(f"{name}.yaml")
    # With their initial statistics the layers shrink the picture to nothing, and any runtime
    # would match. So each batch norm takes those of one batch.
    for layer in yolo.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        yolo.model.train()(torch.rand(2, 3, 640, 640))
    return yolo


def export_yolo(path: Path) -> None:
    yolo = untrained_yolo(path.stem)
    checkpoint = path.with_suffix(".pt")
    yolo.save(checkpoint)
    type(yolo)(checkpoint).export(format="onnx")
    checkpoint.unlink()


EXPORTERS: dict[str, Callable[[Path], None]] = {
    "resnet50": export_resnet,
    "vit-base": export_vit,
    "detr-resnet-50": export_detr,
    "yolov8n": export_yolo,
    "yolo11n": export_yolo,
    "yolo11s": export_yolo,
}
DEFAULT_FOLDER = Path(__file__).resolve().parent.parent / "build" / "stock"


def original_module(name: str) -> Any:
    """The PyTorch module behind an export, with other weights; None without its package."""
    if name.startswith("yolo") and find_spec("ultralytics"):
        module = untrained_yolo(name).model.eval().fuse(verbose=False)
        module.model[-1].export = True  # The decoded boxes are then its only output.
        return module
    if name == "vit-base" and find_spec("transformers"):
        from transformers import ViTConfig, ViTForImageClassification

        config = ViTConfig(num_labels=1000, attn_implementation="sdpa")
        return ViTForImageClassification(config).eval()
    return None


def exported(name: str, folder: Path) -> Path:
    """The model's ONNX file in `folder`, which is exported unless it is there."""
    path = folder / f"{name}.onnx"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as staging:
        EXPORTERS[name](Path(staging) / path.name)
        # The model comes after its external data, so that an interrupted export is done again.
        for file in sorted(Path(staging).iterdir(), key=lambda file: file.name == path.name):
            file.replace(folder / file.name)
    return path
