"""Build and time engines through the kiln command, as a user would."""

import argparse
import json
import shutil
import subprocess
from pathlib import Path

DEFAULT_BINARY = Path(__file__).resolve().parent.parent / "build" / "bin" / "kiln"


class KilnError(Exception):
    """A kiln command failed."""


class Kiln:
    def __init__(self, binary: str) -> None:
        if not shutil.which(binary):
            raise argparse.ArgumentTypeError(f"{binary} is not a program; `make` builds it")
        self.binary = binary

    def build(self, model: Path, engine: Path, *flags: str) -> None:
        self._call("build", str(model), "-o", str(engine), *flags)

    def run(self, engine: Path, *flags: str) -> None:
        self._call("run", str(engine), *flags)

    def median_ms(self, engine: Path, *flags: str) -> float:
        return float(json.loads(self._call("bench", str(engine), "--json", *flags))["median_ms"])

    def _call(self, *arguments: str) -> str:
        command = [self.binary, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise KilnError(
                f"`{' '.join(command)}` ended with status {result.returncode}:\n"
                + result.stderr.rstrip()
            )
        return result.stdout


def add_kiln_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kiln", type=Kiln, default=str(DEFAULT_BINARY), metavar="PATH", help="the binary to use"
    )
