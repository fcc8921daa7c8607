"""Train a YOLO11n from scratch, export it, and record what the ultralytics package finds."""

import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import shape_scenes

INPUT_SIZE = 128
EPOCHS = 16
TRAINING_SEEDS = range(640)
CALIBRATION_SEEDS = range(1000, 1100)
TEST_SEEDS = range(2000, 2100)


def train_and_record(folder: Path, threshold: float, nms_iou: float) -> None:
    """Write yolo11n.onnx, the scenes in calibration/ and test/, and last of all expected.json."""
    shape_scenes.write_scenes(folder / "calibration", CALIBRATION_SEEDS)
    shape_scenes.write_scenes(folder / "test", TEST_SEEDS)
    with tempfile.TemporaryDirectory(prefix="kiln-yolo-") as scratch:
        ultralytics = _offline_package(Path(scratch))
        checkpoint = folder / "yolo11n.pt"
        if not checkpoint.exists():
            shutil.copy(_train(ultralytics, Path(scratch), folder / "calibration"), checkpoint)
        ultralytics.YOLO(checkpoint).export(format="onnx")

        yolo = ultralytics.YOLO(checkpoint)
        expected = {
            picture.name: {
                "objects": _predict(yolo, picture, threshold, nms_iou),
                "candidates": _predict(yolo, picture, threshold, 1.0),
            }
            for picture in sorted((folder / "test" / "images").iterdir())
        }
    (folder / "expected.json").write_text(json.dumps(expected))


def _offline_package(scratch: Path) -> Any:
    """Import it so that it reports nothing, fetches nothing and leaves the user's settings be."""
    os.environ |= {
        "YOLO_OFFLINE": "1",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": str(scratch),
        "ORT_DISABLE_TELEMETRY": "1",
    }
    import ultralytics

    ultralytics.settings.update({"sync": False})
    # It would download this font, which only plots use.
    (ultralytics.utils.USER_CONFIG_DIR / "Arial.ttf").touch()
    return ultralytics


def _train(ultralytics: Any, scratch: Path, validation: Path) -> Path:
    shape_scenes.write_scenes(scratch / "train", TRAINING_SEEDS)
    data = {
        "train": str(scratch / "train"),
        "val": str(validation.resolve()),
        "names": shape_scenes.CLASSES,
    }
    (scratch / "shapes.yaml").write_text(json.dumps(data))
    yolo = ultralytics.YOLO("yolo11n.yaml")
    yolo.train(
        data=scratch / "shapes.yaml",
        project=scratch / "runs",
        imgsz=INPUT_SIZE,
        epochs=EPOCHS,
        # So short a run needs a step after every batch, and no hard augmentation.
        batch=16,
        nbs=16,
        optimizer="AdamW",
        lr0=0.004,
        warmup_epochs=1,
        warmup_bias_lr=0.0,
        mosaic=0.0,
        scale=0.2,
        hsv_s=0.2,
        hsv_v=0.2,
        device="cpu",
        workers=0,
        cache="ram",
        val=False,
        plots=False,
        # Both would download weights.
        pretrained=False,
        amp=False,
    )
    return Path(yolo.trainer.last)


def _predict(yolo: Any, picture: Path, threshold: float, nms_iou: float) -> list[dict[str, Any]]:
    # Without rect=False the package pads less than the export's square input needs.
    (result,) = yolo.predict(
        picture, conf=threshold, iou=nms_iou, rect=False, device="cpu", verbose=False
    )
    return [
        {"label": result.names[int(class_id)], "score": score, "box": box}
        for *box, score, class_id in result.boxes.data.tolist()
    ]
