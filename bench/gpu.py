#!/usr/bin/env python3
"""Time kiln and its peers on a GPU, and print a table of ratios for FP16 and for INT8.

Both sides are timed alike: device time per batch of a replayed CUDA graph, with FP16
channels-last input and outputs on the device. The PyTorch peers run in FP16 for both tables.
Engines and peers are compiled first; the timing is serial.

The suites are standard, stock (published models with their decoding, in FP16 against
torch.compile) and held-out (networks that no cost model is fitted on).
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import stock_models
import trtexec
from gpu_cases import SUITES, Case, case_groups, model_of, parse_cases
from kiln_runner import KilnError, add_kiln_option
from peer_process import PeerProcess
from report import KILN, TUNED, Report, Row

PRECISIONS = ["fp16", "int8"]
TRTEXEC = "trtexec"


def gpu_name() -> str:
    query = ["nvidia-smi", "--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        name, driver = subprocess.check_output(query, text=True).strip().rsplit(", ", 1)
    except (OSError, subprocess.CalledProcessError):
        return "A GPU that nvidia-smi could not name"
    return f"{name}, driver {driver}"


class Benchmark:
    def __init__(self, options: argparse.Namespace, cases: list[Case], folder: Path) -> None:
        self.options = options
        self.cases = cases
        self.folder = folder
        self.tables = options.tables or folder
        self.models: dict[str, Path] = {}
        self.peers: dict[Case, PeerProcess] = {}
        self.engines: dict[tuple[Case, str, str], Future[Path]] = {}
        self.variants: dict[str, list[str]] = {KILN: []}
        if options.kernels_of:
            self.variants[f"kiln as {options.kernels_of}"] = ["--kernels-of", options.kernels_of]
        if options.tune:
            self.variants[TUNED] = ["--tune", "--timing-cache", str(folder / "timing.json")]

    def precisions_of(self, case: Case) -> list[str]:
        return self.options.precision or (["fp16"] if case.is_stock else PRECISIONS)

    def peers_of(self, case: Case) -> list[str]:
        if self.options.no_peers:
            return []
        return self.options.peer or (["compile"] if case.is_stock else ["cudnn", "compile"])

    def prepare(self, cleanup: ExitStack) -> None:
        def write_model(case: Case) -> None:
            self.models[case.network] = model_of(case, self.folder, self.options.stock_folder)

        def start_peers(case: Case) -> None:
            model, timeout = self.models[case.network], self.options.peer_timeout
            self.peers[case] = PeerProcess(case, model, self.peers_of(case), timeout)
            cleanup.callback(self.peers[case].close)

        cores, jobs = os.cpu_count(), self.options.jobs
        networks = {case.network: case for case in self.cases}.values()
        with ThreadPoolExecutor(cores) as builders, ThreadPoolExecutor(jobs) as starters:
            list(builders.map(write_model, networks))
            print("compiling the engines and the peers", file=sys.stderr, flush=True)
            started = starters.map(start_peers, filter(self.peers_of, self.cases))
            list(builders.map(self.calibrate, networks))
            self.engines = {
                (case, precision, variant): builders.submit(self.build, case, precision, variant)
                for case in self.cases
                for precision in self.precisions_of(case)
                for variant in self.variants
                if variant != TUNED  # That needs the GPU to itself.
            }
            list(started)

    def table_of(self, case: Case) -> Path:
        return Path(self.tables) / f"{case.network}.table"

    def calibrate(self, case: Case) -> None:
        if "int8" in self.precisions_of(case) and not self.table_of(case).exists():
            self.options.kiln.write_table(self.models[case.network], self.table_of(case))

    def build(self, case: Case, precision: str, variant: str) -> Path:
        number = list(self.variants).index(variant)
        engine = self.folder / f"{case.network}-{case.batch}-{precision}-{number}.engine"
        flags = ["--device", "cuda", "--io", "fp16-nhwc", "--batch", str(case.batch)]
        flags += ["--precision", precision, *self.variants[variant]]
        if precision == "int8":
            flags += ["--calib", str(self.table_of(case))]
        self.options.kiln.build(self.models[case.network], engine, *flags)
        return engine

    def time_runtime(self, case: Case, precision: str, runtime: str) -> float:
        if runtime == TRTEXEC:
            model = self.models[case.network]
            return float(self.options.trtexec.median_ms(model, case.batch, precision))
        built = self.engines.get((case, precision, runtime))
        engine = built.result() if built else self.build(case, precision, runtime)
        flags = ["--batch", str(case.batch), "--seconds", str(self.options.seconds)]
        return float(self.options.kiln.median_ms(engine, *flags))

    def measure(self, case: Case) -> dict[str, Row]:
        """Return the case's row for each precision."""
        peer_row = Row(str(case))
        for peer, milliseconds in (self.peers[case].times() if case in self.peers else {}).items():
            peer_row.record(peer, milliseconds)
        rows = {}
        for precision in self.precisions_of(case):
            print(f"{case}: timing {precision}", file=sys.stderr, flush=True)
            row = rows[precision] = Row(str(case), dict(peer_row.times), case.batch)
            for runtime in [*self.variants, *self.other_runtimes()]:
                try:
                    row.record(runtime, self.time_runtime(case, precision, runtime))
                except (KilnError, trtexec.TrtexecError) as error:
                    print(f"{case}: {error}", file=sys.stderr)
        return rows

    def other_runtimes(self) -> list[str]:
        return [TRTEXEC] if self.options.trtexec else []

    def describe_setup(self, cases: list[Case], precision: str) -> str:
        setup = f"{gpu_name()}; kiln in {precision.upper()}."
        ready = [case for case in cases if case in self.peers and self.peers[case].versions]
        if ready:
            setup += f" PyTorch peers in FP16: {self.peers[ready[0]].versions}."
        for case in {case.network: case for case in ready if case.is_stock}.values():
            source = "its package's module" if self.peers[case].runs_original else "the ONNX graph"
            setup += f" For {case.network} they run {source}."
        return setup

    def reports(self, cases: list[Case]) -> dict[str, Report]:
        """Time cases that have the same peers, and return a table for each precision."""
        rows = [self.measure(case) for case in cases]
        rivals = self.peers_of(cases[0])
        return {
            precision: Report(
                self.describe_setup(cases, precision),
                [*rivals, *self.other_runtimes()],
                rivals,
                [by_precision[precision] for by_precision in rows],
                case_groups(cases),
                list(self.variants)[1:],
                precision.upper(),
            )
            for precision in self.precisions_of(cases[0])
        }


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "cases",
        nargs="*",
        type=parse_cases,
        metavar="SUITE|NETWORK[:BATCH]",
        help="default: standard",
    )
    add_kiln_option(parser)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--peer",
        action="append",
        choices=["cudnn", "compile", "autotune"],
        help="may be repeated; default: cudnn and compile",
    )
    choice.add_argument("--no-peers", action="store_true", help="time kiln without PyTorch")
    add(
        "--trtexec",
        type=trtexec.Trtexec,
        metavar="PATH",
        help="also time TensorRT; default: where it is installed, unless --peer or --no-peers",
    )
    add("--precision", action="append", choices=PRECISIONS, help="may be repeated; default: both")
    add("--tune", action="store_true", help="also time tuned engines")
    add("--kernels-of", metavar="ARCH", help="also time an older card's kernels, such as sm_80's")
    add("--seconds", type=float, default=1, help="for each of kiln's engines; default: 1")
    add(
        "--jobs",
        type=int,
        default=1,
        help="how many peers compile at once; more is quicker, but they tune beside each other",
    )
    add("--peer-timeout", type=float, metavar="SECONDS", help="for compiling one case's peers")
    add("--tables", type=Path, metavar="FOLDER", help="keep the INT8 tables here, and reuse them")
    add(
        "--stock-folder",
        type=Path,
        default=stock_models.DEFAULT_FOLDER,
        metavar="FOLDER",
        help="where the stock exports are, or are written",
    )
    add(
        "--json", type=Path, metavar="FILE", help="also write the results, further tables beside it"
    )
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if not options.no_peers and not find_spec("torch"):
        parser.error("PyTorch is not installed; use `make bench-gpu`, or pass --no-peers")
    if not (options.trtexec or options.peer or options.no_peers):
        options.trtexec = trtexec.find()
    return options


def publish(benchmark: Benchmark, json_file: Path | None) -> bool:
    """Time all cases, and return whether every table is complete."""
    published: list[Report] = []
    for suffix, is_stock in [("", False), ("-stock", True)]:
        cases = [case for case in benchmark.cases if case.is_stock == is_stock]
        for precision, report in (benchmark.reports(cases) if cases else {}).items():
            path = json_file
            if json_file and published:
                path = json_file.with_stem(f"{json_file.stem}{suffix}-{precision}")
            report.publish(path)
            print()
            published.append(report)
    return all(report.is_complete() for report in published)


def main() -> int:
    options = parse_options()
    cases = list(dict.fromkeys(case for named in options.cases for case in named))
    if options.jobs > 1:  # Otherwise each peer starts a compiler for every core.
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    with tempfile.TemporaryDirectory(prefix="kiln-bench-") as folder, ExitStack() as cleanup:
        benchmark = Benchmark(options, cases or SUITES["standard"], Path(folder))
        try:
            benchmark.prepare(cleanup)
        except KilnError as error:
            sys.exit(str(error))
        except ModuleNotFoundError as error:
            sys.exit(f"exporting a stock model needs {error.name}; `make stock` writes the exports")
        return 0 if publish(benchmark, options.json) else 1


if __name__ == "__main__":
    sys.exit(main())
