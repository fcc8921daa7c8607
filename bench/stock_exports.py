#!/usr/bin/env python3
"""Check kiln against ONNX Runtime on published models, as their own packages export them.

Prints the relative L2 error of each output. The first run downloads about 600 MB of weights.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

import stock_models
from kiln_runner import Kiln, KilnError, add_kiln_option

TOLERANCES = {"fp32": 2e-3, "fp16": 2e-2}

Arrays = dict[str, np.ndarray]


def reference_run(model: Path) -> tuple[Arrays, Arrays]:
    """Seeded inputs, and ONNX Runtime's outputs for them."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    random = np.random.default_rng(0)
    inputs = {port.name: random.random(port.shape, np.float32) for port in session.get_inputs()}
    names = [port.name for port in session.get_outputs()]
    return inputs, dict(zip(names, session.run(names, inputs), strict=True))


def kiln_run(kiln: Kiln, model: Path, inputs: Arrays, device: str, precision: str) -> Arrays:
    with tempfile.TemporaryDirectory(prefix="kiln-stock-") as name:
        folder = Path(name)
        engine = folder / "model.engine"
        kiln.build(model, engine, "--device", device, "--precision", precision)
        flags = ["--device", device, "--save", str(folder / "outputs")]
        for port, array in inputs.items():
            np.save(folder / f"{port}.npy", array)
            flags += ["--input", f"{port}={folder / port}.npy"]
        kiln.run(engine, *flags)
        return {file.stem: np.load(file) for file in (folder / "outputs").iterdir()}


def relative_l2(actual: np.ndarray, expected: np.ndarray) -> float:
    if actual.shape != expected.shape:
        return float("inf")
    wide = expected.astype(np.float64)
    return float(np.linalg.norm(actual - wide) / np.linalg.norm(wide))


def matches(kiln: Kiln, model: Path, device: str, precisions: list[str]) -> bool:
    """Print the model's rows of the table."""
    inputs, expected = reference_run(model)
    verdicts = []
    for precision in precisions:
        try:
            actual = kiln_run(kiln, model, inputs, device, precision)
        except KilnError as error:
            print(error, file=sys.stderr)
            verdicts.append(False)
            continue
        for output, array in expected.items():
            distance = relative_l2(actual[output], array)
            verdicts.append(distance <= TOLERANCES[precision])
            note = "" if verdicts[-1] else " (too large)"
            print(f"| {model.stem} | {output} | {precision} | {distance:.1e}{note} |", flush=True)
    return all(verdicts)


def main() -> int:
    known = list(stock_models.EXPORTERS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"default: {' '.join(known)}")
    add_kiln_option(parser)
    parser.add_argument(
        "--folder",
        type=Path,
        default=stock_models.DEFAULT_FOLDER,
        help="where the exports are kept",
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="default: cpu")
    parser.add_argument("--precision", choices=list(TOLERANCES), help="default: both")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(known):
        parser.error(f"{min(unknown)} is not one of {', '.join(known)}")

    models = [stock_models.exported(name, arguments.folder) for name in arguments.models or known]
    precisions = [arguments.precision] if arguments.precision else list(TOLERANCES)
    print("| Model | Output | Precision | Relative L2 error |\n|---|---|---|---:|")
    verdicts = [matches(arguments.kiln, model, arguments.device, precisions) for model in models]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
