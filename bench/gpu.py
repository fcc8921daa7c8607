#!/usr/bin/env python3
"""Time kiln and its PyTorch peers on a GPU, and print a table of ratios for FP16 and for INT8.

Both sides are timed alike: device time per batch of a replayed CUDA graph, with FP16
channels-last input and outputs on the device. The peers run in FP16 for both tables. The
engines are built first, in parallel; the timing is serial.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import onnx

import workloads
from kiln_runner import Kiln, KilnError, add_kiln_option
from report import KILN, Report, Row


class Case(NamedTuple):
    network: str
    batch: int

    def __str__(self) -> str:
        return f"{self.network}:{self.batch}"


BATCHES = {
    "detectnet10": [1, 30],
    "dashcam18": [1, 16],
    "yolov3": [1, 4],
    "yolov8s": [1, 16],
    "resnet50": [1, 8, 128],
    "mobilenetv2": [32],
}
CASES = [Case(network, batch) for network, batches in BATCHES.items() for batch in batches]
# Dense convolutions with ReLU or leaky ReLU, where cuDNN is at its best.
CLASSIC_NETWORKS = ["detectnet10", "dashcam18", "yolov3", "resnet50"]
PRECISIONS = ["fp16", "int8"]
DEFAULT_PEERS = ["cudnn", "compile"]


def parse_cases(text: str) -> list[Case]:
    """Read NETWORK:BATCH, or NETWORK alone for its standard batches."""
    name, _, batch = text.partition(":")
    network = workloads.network_name(name)
    if not batch:
        return [Case(network, size) for size in BATCHES.get(network, [1])]
    if not batch.isdecimal() or int(batch) < 1:
        raise argparse.ArgumentTypeError(f"'{batch}' is not a batch size")
    return [Case(network, int(batch))]


def gpu_name() -> str:
    query = ["nvidia-smi", "--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        name, driver = subprocess.check_output(query, text=True).strip().rsplit(", ", 1)
    except (OSError, subprocess.CalledProcessError):
        return "A GPU that nvidia-smi could not name"
    return f"{name}, driver {driver}"


def build_engine(kiln: Kiln, case: Case, precision: str, model: Path) -> Path:
    engine = model.with_name(f"{case.network}-{case.batch}-{precision}.engine")
    flags = ["--device", "cuda", "--io", "fp16-nhwc", "--batch", str(case.batch)]
    if precision == "int8":
        kiln.build_int8(model, engine, *flags)
    else:
        kiln.build(model, engine, "--precision", precision, *flags)
    return engine


def measure(
    kiln: Kiln, cases: list[Case], precisions: list[str], peers: list[str], folder: Path
) -> dict[str, list[Row]]:
    """Return a row for each case, by precision."""
    print(f"building {len(cases) * len(precisions)} engines", file=sys.stderr, flush=True)
    networks = {case.network for case in cases}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        written = pool.map(lambda network: workloads.write(network, folder), networks)
        models = dict(zip(networks, written, strict=True))
        engines = {
            (case, precision): pool.submit(
                build_engine, kiln, case, precision, models[case.network]
            )
            for case in cases
            for precision in precisions
        }

    tables: dict[str, list[Row]] = {precision: [] for precision in precisions}
    for case in cases:
        peer_row = Row(str(case))
        for peer in peers:
            peer_row.record(peer, time_peer(peer, models[case.network], case.batch))
        for precision, rows in tables.items():
            rows.append(Row(str(case), dict(peer_row.times)))
            try:
                engine = engines[case, precision].result()
                rows[-1].record(KILN, kiln.median_ms(engine, "--batch", str(case.batch)))
            except KilnError as error:
                print(error, file=sys.stderr)
    return tables


def time_peer(peer: str, model: Path, batch: int) -> float:
    import gpu_peers  # Late, so that --no-peers needs no PyTorch.

    return gpu_peers.time_peer(peer, onnx.load(model), batch)


def describe_setup(precision: str, peers: list[str]) -> str:
    setup = f"{gpu_name()}; kiln in {precision.upper()}."
    if not peers:
        return setup
    import gpu_peers

    return f"{setup} Peers in FP16: {gpu_peers.versions()}."


def case_groups(cases: list[Case]) -> dict[str, list[str]]:
    classic = [str(case) for case in CASES if case.network in CLASSIC_NETWORKS]
    return {
        f"all {len(cases)} cases": [str(case) for case in cases],
        f"the {len(classic)} cases of {', '.join(CLASSIC_NETWORKS)}": classic,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", type=parse_cases, metavar="NETWORK[:BATCH]", help="default: all"
    )
    add_kiln_option(parser)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--peer",
        action="append",
        choices=[*DEFAULT_PEERS, "autotune"],
        help="may be repeated; default: cudnn and compile",
    )
    choice.add_argument("--no-peers", action="store_true", help="time kiln alone")
    parser.add_argument(
        "--precision", action="append", choices=PRECISIONS, help="may be repeated; default: both"
    )
    parser.add_argument(
        "--json",
        type=Path,
        metavar="FILE",
        help="also write the results; a second table goes beside FILE",
    )
    arguments = parser.parse_args()
    peers = [] if arguments.no_peers else arguments.peer or DEFAULT_PEERS
    if peers and not find_spec("torch"):
        parser.error("PyTorch is not installed; use `make bench-gpu`, or pass --no-peers")

    cases = list(dict.fromkeys(case for named in arguments.cases for case in named)) or CASES
    with tempfile.TemporaryDirectory(prefix="kiln-bench-") as folder:
        precisions = arguments.precision or PRECISIONS
        tables = measure(arguments.kiln, cases, precisions, peers, Path(folder))
    is_complete = True
    for precision, rows in tables.items():
        report = Report(describe_setup(precision, peers), peers, peers, rows, case_groups(cases))
        json_file = arguments.json
        if json_file and precision != precisions[0]:
            json_file = json_file.with_stem(f"{json_file.stem}-{precision}")
        report.publish(json_file)
        print()
        is_complete = is_complete and report.is_complete()
    return 0 if is_complete else 1


if __name__ == "__main__":
    sys.exit(main())
