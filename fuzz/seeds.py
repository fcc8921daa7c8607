"""Collect the fuzzers' seeds: the small files that the end-to-end tests write, and a few more.

    python fuzz/seeds.py FOLDER

FOLDER gets a folder for each target. The tests need the kiln command, as `make test` builds it.
"""

import argparse
import hashlib
import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import operator_models

ROOT = Path(__file__).parents[1]
KILN = os.environ.get("KILN_BINARY") or ROOT / "build" / "bin" / "kiln"
# Those that write many small models.
TESTS = [
    "caffe",
    "etlt",
    "gathering",
    "input_sizes",
    "onnx_operators",
    "picture_files",
    "ranking",
    "uff_operations",
    "uff",
]
LARGEST_SEED = 64 << 10
TARGET_BY_SUFFIX = {
    ".cfg": "cfg",
    ".engine": "engine",
    ".etlt": "etlt",
    ".jpg": "picture",
    ".npy": "npy",
    ".onnx": "onnx",
    ".png": "picture",
    ".prototxt": "caffe",
    ".uff": "uff",
}


def run_tests(folder: Path) -> None:
    """Leave the tests' files in `folder`. No one else's model gets there without the corpus."""
    environment = {name: value for name, value in os.environ.items() if name != "KILN_CORPUS"}
    files = [f"tests/end_to_end/test_{name}.py" for name in TESTS]
    keep = [f"--basetemp={folder}", "-o", "tmp_path_retention_policy=all"]
    command = [sys.executable, "-m", "pytest", "-q", "-rN", "-k", "not cuda and not cpu-fp16"]
    subprocess.run([*command, *keep, *files], cwd=ROOT, env=environment, check=False)


def write_operator_models(folder: Path) -> None:
    """Write each model, and its engine."""
    for index, model in enumerate(operator_models.models()):
        path = folder / f"operators{index}.onnx"
        path.write_bytes(model.SerializeToString())
        flags = ["--device", "cpu", "--precision", "fp16" if index % 4 else "fp32"]
        subprocess.run(
            [KILN, "build", path, "-o", path.with_suffix(".engine"), *flags],
            check=True,
            capture_output=True,
        )


def taken_apart(engine: bytes) -> bytes:
    """The description, a zero byte and the data, which the target puts together again."""
    header = struct.Struct("<8sQQQ")
    end = header.size + header.unpack_from(engine)[3]
    return engine[header.size : end] + b"\0" + engine[end + -end % 64 : -8]


def seeds_from(file: Path) -> Iterator[tuple[str, bytes]]:
    """Pairs of a target and an input."""
    contents = file.read_bytes()
    yield TARGET_BY_SUFFIX[file.suffix], contents
    if file.suffix == ".engine" and len(contents) > 64:
        yield "engine", taken_apart(contents)
        # Loading plans for the engine's target, and needs neither the card nor its machine code.
        gpu = b'{"architecture":90,"device":"cuda","multiprocessors":132}'
        yield "engine", taken_apart(contents).replace(b'{"device":"cpu"}', gpu)
    for target, suffix in (("weights", ".weights"), ("caffe", ".caffemodel")):
        weights = file.with_suffix(suffix)
        if file.suffix in (".cfg", ".prototxt") and weights.is_file():
            yield target, contents + b"\0" + weights.read_bytes()


def collect(sources: list[Path], destination: Path) -> None:
    files = [file for source in sources for file in source.rglob("*") if file.is_file()]
    for file in files:
        if file.suffix not in TARGET_BY_SUFFIX:
            continue
        for target, seed in seeds_from(file):
            if len(seed) <= LARGEST_SEED:
                (destination / target).mkdir(parents=True, exist_ok=True)
                (destination / target / hashlib.sha256(seed).hexdigest()[:16]).write_bytes(seed)


def main() -> None:
    parser = argparse.ArgumentParser(description="Collect the fuzzers' seeds.")
    parser.add_argument("folder", type=Path)
    destination = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as scratch:
        written = Path(scratch) / "tests"
        run_tests(written)
        write_operator_models(written)
        collect([written, ROOT / "demo" / "model", ROOT / "tests" / "engine" / "data"], destination)


if __name__ == "__main__":
    main()
