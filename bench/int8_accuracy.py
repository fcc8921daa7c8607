#!/usr/bin/env python3
"""Measure what INT8 costs trained models on the corpus's labelled photographs.

The detector is calibrated on the ImageNet photographs and judged on the COCO ones, and the
classifiers the other way round. ResNet-50 is downloaded unless FOLDER/resnet50.onnx is there,
which takes the packages huggingface_hub and safetensors.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import timm_resnet
from coco_map import mean_average_precision
from kiln_runner import Kiln, KilnError, add_kiln_option

DEFAULT_FOLDER = Path(__file__).resolve().parent.parent / "build" / "int8"
BATCH = 16
CENTRE = (16, 16, 240, 240)  # Of the corpus's ImageNet photographs, which are 256 pixels square.
IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_DEVIATION = (58.395, 57.12, 57.375)

Arrays = dict[str, np.ndarray]


class JsonKiln(Kiln):
    def json(self, *arguments: object) -> Any:
        return json.loads(self._call(*map(str, arguments), "--json"))


def detector_input(picture: Image.Image) -> np.ndarray:
    pixels = np.asarray(picture.resize((320, 320), Image.Resampling.BILINEAR))
    return np.transpose(pixels / 255, (2, 0, 1))


def resnet_input(picture: Image.Image) -> np.ndarray:
    pixels = np.asarray(picture.crop(CENTRE))
    return np.transpose((pixels - IMAGENET_MEAN) / IMAGENET_DEVIATION, (2, 0, 1))


def mobilenet_input(picture: Image.Image) -> np.ndarray:
    pixels = np.asarray(picture.crop(CENTRE).resize((128, 128), Image.Resampling.BOX))
    return np.asarray(pixels / 127.5 - 1)


class Case(NamedTuple):
    """A model. One without files is downloaded; one without a first class is a detector."""

    files: tuple[str, ...]
    flags: tuple[str, ...]
    prepare: Callable[[Image.Image], np.ndarray]
    first_class: int | None = None


def listed(numbers: Sequence[float]) -> str:
    return ",".join(map(str, numbers))


CASES = {
    "yolo-fastest-1.1": Case(
        ("yolo-fastest-1.1.cfg", "yolo-fastest-1.1.weights"), (), detector_input
    ),
    "resnet50": Case(
        (),
        ("--resize", "crop", "--mean", listed(IMAGENET_MEAN), "--std", listed(IMAGENET_DEVIATION)),
        resnet_input,
        first_class=0,
    ),
    "mobilenet-v1-0.25": Case(
        ("mobilenet-v1-0.25.onnx",),
        ("--resize", "crop", "--mean", "127.5", "--std", "127.5"),
        mobilenet_input,
        first_class=1,
    ),
}


class Result(NamedTuple):
    """A score is mAP@0.5, or the number of photographs that get the right class."""

    fp32_score: float
    int8_score: float
    error: float  # Relative L2 over all photographs, of the raw output for which it is largest.
    int8_share: float  # Of the multiply-adds.

    def __str__(self) -> str:
        return (
            f"{self.int8_score:.4g} against {self.fp32_score:.4g} in FP32, "
            f"error {self.error:.4f}, {self.int8_share:.1%} in INT8"
        )


class Experiment:
    """One model on one device. Its INT8 engine and its FP32 results are kept in `folder`."""

    def __init__(self, binary: str, corpus: Path, name: str, device: str, folder: Path) -> None:
        self.kiln = JsonKiln(binary)
        self.corpus = corpus
        self.name = name
        self.case = CASES[name]
        self.device = device
        self.folder = folder
        self.engine = folder / f"{name}.int8.engine"
        self.fp32_results = folder / f"{name}.fp32.npz"
        self.coco = corpus / "images" / "coco"
        self.imagenet = corpus / "images" / "imagenet"
        photographs = [self.imagenet, self.coco / "images"]
        is_detector = self.case.first_class is None
        self.seen, self.unseen = photographs if is_detector else reversed(photographs)

    def run_fp32(self) -> None:
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            engine = Path(scratch) / "fp32.engine"
            self._build(engine)
            outputs: dict[str, Any] = self._raw_outputs(engine)
            np.savez(self.fp32_results, score=self._score(engine, outputs), **outputs)

    def build_int8(self, *flags: str) -> None:
        self._build(
            self.engine, "--precision", "int8", "--data", self.seen, *self.case.flags, *flags
        )

    def compare(self) -> Result:
        fp32 = np.load(self.fp32_results)
        outputs = self._raw_outputs(self.engine)
        errors = [np.linalg.norm(x - fp32[k]) / np.linalg.norm(fp32[k]) for k, x in outputs.items()]
        layers = self.kiln.json("inspect", self.engine)["layers"]
        int8_work = sum(layer["multiply_adds"] for layer in layers if layer["precision"] == "int8")
        return Result(
            float(fp32["score"]),
            self._score(self.engine, outputs),
            float(max(errors)),
            int8_work / sum(layer["multiply_adds"] for layer in layers),
        )

    def _model_files(self) -> list[Path]:
        if self.case.files:
            return [self.corpus / "models" / self.name / file for file in self.case.files]
        path = self.folder / f"{self.name}.onnx"
        if not path.exists():
            timm_resnet.download(path)
        return [path]

    def _build(self, engine: Path, *flags: object) -> None:
        common = ["-o", engine, "--device", self.device, "--batch", BATCH]
        self.kiln.json("build", *self._model_files(), *common, *flags)

    def _pictures(self) -> list[Path]:
        return sorted(self.unseen.glob("*.jpg"))

    def _raw_outputs(self, engine: Path) -> Arrays:
        """Without the probabilities that follow from a classifier's logits."""
        pictures = self._pictures()
        parts: dict[str, list[np.ndarray]] = {}
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            batch, saved = Path(scratch) / "batch.npy", Path(scratch) / "outputs"
            for start in range(0, len(pictures), BATCH):
                np.save(batch, [self._input(file) for file in pictures[start : start + BATCH]])
                flags = ["--input", batch, "--save", saved, "--device", self.device]
                self.kiln.run(engine, *map(str, flags))
                for file in saved.iterdir():
                    parts.setdefault(file.stem, []).append(np.load(file).astype(np.float32))
        return {name: np.concatenate(arrays) for name, arrays in parts.items() if name != "prob"}

    def _input(self, file: Path) -> np.ndarray:
        with Image.open(file) as picture:
            return np.ascontiguousarray(self.case.prepare(picture.convert("RGB")), np.float32)

    def _score(self, engine: Path, outputs: Arrays) -> float:
        if self.case.first_class is None:
            flags = ["--threshold", 0.005, "--no-clip", "--device", self.device]
            found = self.kiln.json("detect", engine, "--data", self.unseen, *flags)
            return mean_average_precision(found, self.coco)
        lines = (self.imagenet / "labels.txt").read_text().splitlines()
        labels = {file: int(label) for file, label in map(str.split, lines)}
        [logits] = outputs.values()
        expected = [labels[file.name] + self.case.first_class for file in self._pictures()]
        return int(np.count_nonzero(logits.argmax(axis=1) == expected))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", help=f"default: {' '.join(CASES)}")
    add_kiln_option(parser)
    parser.add_argument(
        "--corpus", type=Path, default=os.environ.get("KILN_CORPUS"), help="default: KILN_CORPUS"
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--method", nargs="+", default=[None], help="range methods to compare")
    parser.add_argument("--float-budget", nargs="+", default=[None], help="budgets to compare")
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER, help="keeps what is built")
    parser.add_argument(
        "--reuse",
        action="store_true",
        help="build nothing: take MODEL.int8.engine and MODEL.fp32.npz from the folder",
    )
    arguments = parser.parse_args()
    if not arguments.corpus:
        parser.error("give --corpus, or set KILN_CORPUS")
    if unknown := set(arguments.models) - set(CASES):
        parser.error(f"unknown model {min(unknown)}; choose from {', '.join(CASES)}")

    try:
        arguments.folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.models or CASES:
            experiment = Experiment(
                arguments.kiln.binary, arguments.corpus, name, arguments.device, arguments.folder
            )
            if arguments.reuse:
                print(f"{name}: {experiment.compare()}", flush=True)
                continue
            experiment.run_fp32()
            for method in arguments.method:
                for budget in arguments.float_budget:
                    flags = ["--method", method] if method else []
                    flags += ["--float-budget", budget] if budget else []
                    experiment.build_int8(*flags)
                    print(f"{' '.join([name, *flags])}: {experiment.compare()}", flush=True)
    except (KilnError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
