#!/usr/bin/env python3
"""Measure the time and peak memory of kiln and its CPU peers at batch 1, and print tables.

Every measurement is a fresh process, which loads the model and runs it. The runtimes take turns
over several rounds, so that a noisy spell hits them all, and each keeps its best median. The
speed-up is against the fastest peer of each network. In INT8, kiln calibrates the network itself,
and the one peer is ONNX Runtime with what its quantize_static makes of it.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import platform
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import cpu_cases
from cpu_cases import Case, CaseError, Shapes
from cpu_peers import ONNX_RUNTIME, PEERS
from cpu_report import ONE_THREAD, Result, Section
from kiln_runner import Kiln, KilnError, add_kiln_option
from report import KILN

BENCH = Path(__file__).resolve().parent
PEER_PROGRAM = [sys.executable, str(BENCH / "cpu_peers.py")]


class RunError(Exception):
    """A runtime's process failed."""


def run_alone(command: list[str]) -> tuple[dict[str, Any], int]:
    """Return the JSON that a command prints, and its peak resident memory in bytes."""
    with tempfile.NamedTemporaryFile("r", prefix="kiln-peak-") as peak:
        done = subprocess.run(
            [sys.executable, "-S", BENCH / "peak_memory.py", peak.name, *command],
            # NumPy's own threads would spin beside the peer's, and add to its memory.
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            last_words = "\n".join(done.stderr.strip().splitlines()[-3:])
            raise RunError(f"ended with status {done.returncode}:\n{last_words}")
        return json.loads(done.stdout), int(peak.read())


@dataclass
class Benchmark:
    kiln: Kiln
    peers: list[str]  # Keys of PEERS.
    threads: int
    rounds: int
    seconds: float
    has_scaling: bool

    def peers_at(self, precision: str) -> list[str]:
        return [key for key in self.peers if precision == "fp32" or PEERS[key] == ONNX_RUNTIME]

    def runtimes(self, precision: str) -> list[str]:
        ours = [KILN, ONE_THREAD] if self.has_scaling else [KILN]
        return [*ours, *(PEERS[key].name for key in self.peers_at(precision))]

    def measure(self, case: Case, precision: str) -> Result:
        result = Result(case.name)
        with tempfile.TemporaryDirectory(prefix="kiln-bench-") as folder:
            try:
                commands = self._prepare(case, precision, Path(folder))
            except (CaseError, KilnError) as error:
                print(f"{case.name}: {error}", file=sys.stderr)
                return result
            # Writing the files back to disk would take processor time from the first round.
            os.sync()
            for _ in range(self.rounds):
                for runtime, command in list(commands.items()):
                    try:
                        printed, peak_bytes = run_alone([*command, "--seconds", str(self.seconds)])
                        result.record(runtime, printed["median_ms"], peak_bytes)
                    except RunError as error:
                        print(f"{case.name}: {runtime} {error}", file=sys.stderr)
                        del commands[runtime]
        return result

    def _prepare(self, case: Case, precision: str, folder: Path) -> dict[str, list[str]]:
        """Write the case's files, and return each runtime's command."""
        model = folder / "model.onnx"
        engine = folder / "model.engine"
        feed = case.write(model)
        if precision == "fp32":
            self.kiln.build(model, engine, "--device", "cpu")
        else:
            self.kiln.build_int8(model, engine, "--device", "cpu")
            if self.peers_at(precision):
                # In a process of its own, which takes ONNX Runtime's threads with it.
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
                    quantized = folder / "int8.onnx"
                    other.submit(cpu_cases.quantize, model, next(iter(feed)), quantized).result()
                model = quantized

        bench = [self.kiln.binary, "bench", str(engine), "--json", "--threads"]
        commands = {KILN: [*bench, str(self.threads)]}
        if self.has_scaling:
            commands[ONE_THREAD] = [*bench, "1"]
        flags = ["--threads", str(self.threads)]
        for index, (name, x) in enumerate(feed.items()):
            np.save(folder / f"{index}.npy", x)
            flags += ["--input", name, str(folder / f"{index}.npy")]
        for key in self.peers_at(precision):
            commands[PEERS[key].name] = [*PEER_PROGRAM, key, str(model), *flags]
        return commands


def processor_name() -> str:
    found = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()


def named_shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    if not re.fullmatch(r"[1-9]\d*(x[1-9]\d*)*", sizes):
        raise argparse.ArgumentTypeError(f"'{text}' is not like 1x3x224x224 or images=1x3x224x224")
    return name, [int(size) for size in sizes.split("x")]


def installed_peers(text: str) -> list[str]:
    keys = [] if text == "none" else text.split(",")
    for key in keys:
        if key not in PEERS:
            raise argparse.ArgumentTypeError(f"no peer '{key}'; there are {', '.join(PEERS)}")
        if not PEERS[key].is_installed():
            raise argparse.ArgumentTypeError(f"{key} is not installed; `make bench-cpu` does that")
    return keys


def choose_cases(words: list[str], precision: str | None, shapes: Shapes) -> list[tuple[str, Case]]:
    """Return each case with its precision."""
    if words:
        wanted = {precision or "fp32": words}
    else:
        wanted = {"fp32": list(cpu_cases.GROUPS), "int8": cpu_cases.INT8_NETWORKS}
        wanted = {precision: wanted[precision]} if precision else wanted
        if "fp32" in wanted and not os.environ.get("KILN_CORPUS"):
            print("note: without KILN_CORPUS, its models are left out", file=sys.stderr)
            wanted["fp32"].remove(cpu_cases.CORPUS)
    cases = [
        (each, case)
        for each, names in wanted.items()
        for name in names
        for case in cpu_cases.select(name, shapes)
    ]
    if shapes and all(case.group != cpu_cases.FILES for _, case in cases):
        raise CaseError("--shape is for ONNX files, and none is named")
    return cases


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "cases",
        nargs="*",
        help=f"networks, ONNX files or groups ({', '.join(cpu_cases.GROUPS)}); default: every "
        f"group in FP32, and {', '.join(cpu_cases.INT8_NETWORKS)} in INT8",
    )
    add_kiln_option(parser)
    add("--precision", choices=["fp32", "int8"], help="default for cases that are named: fp32")
    add(
        "--shape",
        type=named_shape,
        action="append",
        default=[],
        metavar="[NAME=]1x3x224x224",
        help="the shape of an input of the ONNX files",
    )
    add(
        "--peers",
        type=installed_peers,
        default=",".join(k for k, p in PEERS.items() if p.is_installed() or p == ONNX_RUNTIME),
        help=f"some of {','.join(PEERS)}, or none; default: those that are installed",
    )
    add("--no-scaling", action="store_true", help="do not also time kiln on one thread")
    add("--threads", type=int, default=2, help="default: 2")
    add("--rounds", type=int, default=3, help="default: 3")
    add("--seconds", type=float, default=1, help="for each runtime in each round; default: 1")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    return parser


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    if not all(number > 0 for number in (arguments.threads, arguments.rounds, arguments.seconds)):
        parser.error("--threads, --rounds and --seconds must be above 0")
    try:
        cases = choose_cases(arguments.cases, arguments.precision, dict(arguments.shape))
    except CaseError as error:
        parser.error(str(error))
    benchmark = Benchmark(
        kiln=arguments.kiln,
        peers=arguments.peers,
        threads=arguments.threads,
        rounds=arguments.rounds,
        seconds=arguments.seconds,
        has_scaling=arguments.threads > 1 and not arguments.no_scaling,
    )

    setup = f"{processor_name()}, {arguments.threads} threads, batch 1."
    import_bytes = 0
    for key in benchmark.peers:
        printed, peak_bytes = run_alone([*PEER_PROGRAM, key])
        setup += f" {PEERS[key].name} {printed['version']}."
        if PEERS[key] == ONNX_RUNTIME:
            import_bytes = peak_bytes
    if cap := os.environ.get("KILN_CPU_ISA"):
        setup += f" KILN_CPU_ISA={cap} limits kiln, but not the peers."
    print(setup, flush=True)

    sections = []
    for (precision, group), some in itertools.groupby(cases, lambda it: (it[0], it[1].group)):
        results = [benchmark.measure(case, precision) for _, case in some]
        section = Section(group, precision, benchmark.runtimes(precision), import_bytes, results)
        print(f"\n{section.markdown()}", flush=True)
        sections.append(section)
    if arguments.json:
        document = {
            "setup": setup,
            "import_bytes": import_bytes,
            "sections": [section.document() for section in sections],
        }
        arguments.json.write_text(json.dumps(document, indent=2) + "\n")
    return 0 if all(section.is_complete() for section in sections) else 1


if __name__ == "__main__":
    sys.exit(main())
