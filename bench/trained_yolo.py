#!/usr/bin/env python3
"""Check that kiln finds what the ultralytics package finds, with a YOLO11n that it has trained.

The first run trains for a few minutes on generated scenes, and keeps the export and the package's
results in the folder. With that folder, later runs need neither ultralytics nor PyTorch.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kiln_runner import Kiln, KilnError, add_kiln_option
from yolo_training import train_and_record

DEFAULT_FOLDER = Path(__file__).resolve().parent.parent / "build" / "trained-yolo"

# Objects above the first threshold are compared, from both sides. Their partners need only pass
# the second, since a score may lie on either side of a threshold.
COMPARED_ABOVE = 0.25
FOUND_ABOVE = 0.1
NMS_IOU = 0.45

# Each has a label, a score and a box, as in the JSON of `kiln detect`.
Object = dict[str, Any]
ObjectsByPicture = dict[str, list[Object]]


class Tolerance(NamedTuple):
    least_iou: float
    score: float
    least_share: float


# Even FP32 gets other pixels than the package, whose resizing rounds them to 8 bits.
TOLERANCES = {
    "fp32": Tolerance(least_iou=0.98, score=0.02, least_share=1.0),
    "fp16": Tolerance(least_iou=0.97, score=0.03, least_share=1.0),
    "int8": Tolerance(least_iou=0.85, score=0.15, least_share=0.95),
}
NETWORK_MODES = {"fp32": 0, "int8": 1, "fp16": 2}

# nvinfer has no key for the grey that the package pads with, so `padding-value` is Tensorkiln's.
CONFIG = """\
[property]
gie-unique-id=1
onnx-file={model}
model-engine-file=model.engine
network-mode={mode}
{table}
net-scale-factor=0.00392156862745098
maintain-aspect-ratio=1
symmetric-padding=1
padding-value=114
cluster-mode=2

[class-attrs-all]
pre-cluster-threshold={threshold}
nms-iou-threshold={nms_iou}
"""


class Pair(NamedTuple):
    iou: float
    score_error: float


def iou(first: Object, second: Object) -> float:
    a, b = first["box"], second["box"]
    across = max(0, min(a[2], b[2]) - max(a[0], b[0]))
    down = max(0, min(a[3], b[3]) - max(a[1], b[1]))
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return float(across * down / (areas - across * down)) if areas else 0.0


def pair_objects(
    found: list[Object], expected: dict[str, list[Object]], tolerance: Tolerance
) -> Iterator[Pair | None]:
    """Yield a pair for each object of one picture, or None for one that only one side has."""
    unpaired = list(found)
    for wanted in expected["objects"]:
        # Neighbouring anchors score almost alike, so rounding decides which of them NMS keeps.
        ties = [wanted] + [
            other
            for other in expected["candidates"]
            if other["label"] == wanted["label"]
            and abs(other["score"] - wanted["score"]) <= tolerance.score
            and iou(other, wanted) > NMS_IOU
        ]
        overlaps = [
            (max(iou(each, tie) for tie in ties), index)
            for index, each in enumerate(unpaired)
            if each["label"] == wanted["label"] and iou(each, wanted) > NMS_IOU
        ]
        if overlaps:
            overlap, index = max(overlaps)
            score = unpaired.pop(index)["score"]
            if max(score, wanted["score"]) > COMPARED_ABOVE:
                yield Pair(overlap, abs(score - wanted["score"]))
        elif wanted["score"] > COMPARED_ABOVE:
            yield None
    yield from (None for each in unpaired if each["score"] > COMPARED_ABOVE)


def agrees(title: str, found: ObjectsByPicture, expected: dict[str, Any], precision: str) -> bool:
    """Print one row of the table."""
    tolerance = TOLERANCES[precision]
    objects = [p for name in expected for p in pair_objects(found[name], expected[name], tolerance)]
    pairs = [pair for pair in objects if pair]
    same = sum(p.iou >= tolerance.least_iou and p.score_error <= tolerance.score for p in pairs)
    # A model that has learnt nothing would agree with anything.
    verdict = same >= max(tolerance.least_share * len(objects), len(expected))
    cells = [
        title,
        precision,
        f"{same} of {len(objects)}" + ("" if verdict else " (too few)"),
        str(len(objects) - len(pairs)),
        f"{min((pair.iou for pair in pairs), default=0):.3f}",
        f"{max((pair.score_error for pair in pairs), default=0):.3f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return verdict


def check(kiln: Kiln, folder: Path, device: str, precision: str) -> bool:
    model, pictures = folder / "yolo11n.onnx", folder / "test" / "images"
    with tempfile.TemporaryDirectory(prefix="kiln-yolo-") as scratch:
        table, config = Path(scratch) / "model.table", Path(scratch) / "config.txt"
        flags = ["--precision", precision, "--threshold", str(FOUND_ABOVE), "--nms", str(NMS_IOU)]
        if precision == "int8":
            kiln.calibrate(model, folder / "calibration" / "images", table, "--device", device)
            flags += ["--calib", str(table)]
        config.write_text(
            CONFIG.format(
                model=model,
                mode=NETWORK_MODES[precision],
                table=f"int8-calib-file={table}" if precision == "int8" else "",
                threshold=FOUND_ABOVE,
                nms_iou=NMS_IOU,
            )
        )
        plain = kiln.detect(pictures, str(model), "--device", device, *flags)
        through_config = {
            "kiln detect --config": kiln.detect(
                pictures, "--config", str(config), "--device", device
            )
        }
        if kiln.has_element():
            through_config["kilninfer"] = kiln.infer(pictures, config, device)

    expected = json.loads((folder / "expected.json").read_text())
    results = {"kiln detect": plain, **through_config}
    verdicts = [agrees(title, found, expected, precision) for title, found in results.items()]
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_kiln_option(parser)
    parser.add_argument(
        "--folder", type=Path, default=DEFAULT_FOLDER, help="where the model and results are kept"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="default: cpu")
    parser.add_argument("--precision", choices=list(TOLERANCES), help="default: all")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()

    if not (folder / "expected.json").exists():
        train_and_record(folder, FOUND_ABOVE, NMS_IOU)

    if not arguments.kiln.has_element():
        print("kilninfer is skipped: it or gst-launch-1.0 is missing", file=sys.stderr)
    print("| Through | Precision | Within tolerance | Unpaired | Least IoU | Largest score error |")
    print("|---|---|---:|---:|---:|---:|")
    precisions = [arguments.precision] if arguments.precision else list(TOLERANCES)
    try:
        verdicts = [check(arguments.kiln, folder, arguments.device, each) for each in precisions]
    except KilnError as error:
        print(error, file=sys.stderr)
        return 1
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
