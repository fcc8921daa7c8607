"""Build an engine from the shipped detector, and run it on scenes that it has never seen."""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

from demo import scenes
from demo.figures import FIGURES

MODEL = Path(__file__).parent / "model" / "streets"
SCENE_COUNT = 12
# Where figures overlap, this small network adds a second, poorer box that scores about 0.5.
THRESHOLD = 0.7


def run(*command: str | Path) -> str:
    """Show a command as the user could type it, run it, and return its standard output."""
    words = [str(word) for word in command]
    shown = [word.removeprefix(f"{Path.cwd()}/") for word in words]
    print(f"\n$ {shlex.join(shown)}", flush=True)
    result = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"The demo stopped: that command ended with status {result.returncode}.")
    return result.stdout


def print_counts(found: Counter[int], labels_folder: Path) -> None:
    drawn = Counter(
        int(line.split()[0])
        for file in labels_folder.iterdir()
        for line in file.read_text().splitlines()
    )
    print(f"\n{'':15}drawn  found")
    for class_id, figure in enumerate(FIGURES):
        print(f"{figure.label:15}{drawn[class_id]:5}{found[class_id]:7}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m demo", description=__doc__)
    parser.add_argument("--kiln", type=Path, default=Path("build/bin/kiln"))
    parser.add_argument("--folder", type=Path, default=Path("build/demo"), help="for the results")
    arguments = parser.parse_args()
    kiln, folder = arguments.kiln, arguments.folder
    if not shutil.which(kiln):
        sys.exit(f"error: {kiln} is not a program; `make demo` builds it")
    engine, annotated = folder / "streets.engine", folder / "annotated"

    print(f"Drawing {SCENE_COUNT} new street scenes in {folder / 'images'}")
    scenes.write_unseen_scenes(folder, SCENE_COUNT)
    run(kiln, "build", MODEL.with_suffix(".cfg"), MODEL.with_suffix(".weights"), "-o", engine)
    detections = run(
        *(kiln, "detect", engine, "--data", folder / "images", "--threshold", str(THRESHOLD)),
        *("--labels", MODEL.with_suffix(".names"), "--save", annotated, "--json"),
    )
    milliseconds = json.loads(run(kiln, "bench", engine, "--json"))["median_ms"]

    objects = [item for picture in json.loads(detections) for item in picture["objects"]]
    print_counts(Counter(item["class"] for item in objects), folder / "labels")
    rate = 1000 / milliseconds
    print(f"\nThe network takes {milliseconds:.2f} ms a picture: {rate:,.0f} pictures a second.")
    print(f"The annotated pictures are in {annotated}/")


if __name__ == "__main__":
    main()
