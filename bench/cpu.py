#!/usr/bin/env python3
"""Time kiln and its CPU peers at batch 1, and print a table of ratios.

The runtimes take turns over several rounds, so that a noisy spell hits them all, and each keeps
its best median. Only one of them is loaded at any time. In INT8, kiln calibrates the network
itself, and the peers run what ONNX Runtime's quantize_static makes of it.
"""

import argparse
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

import cpu_peers
import workloads
from cpu_peers import ONNX_RUNTIME, Peer
from kiln_runner import Kiln, KilnError, add_kiln_option, calibration_samples, random_input
from report import KILN, Report, Row


def processor_name() -> str:
    found = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()


def measure(
    network: str, precision: str, kiln: Kiln, peers: list[Peer], threads: int, rounds: int
) -> Row:
    row = Row(network)
    with tempfile.TemporaryDirectory(prefix="kiln-bench-") as folder:
        model = workloads.write(network, Path(folder))
        engine = model.with_suffix(".engine")
        x = random_input(model)
        try:
            if precision == "int8":
                kiln.build_int8(model, engine, "--device", "cpu")
                if peers:
                    model = cpu_peers.quantize(model, calibration_samples(model))
            else:
                kiln.build(model, engine, "--device", "cpu", "--precision", precision)
            # Writing the files back to disk would take processor time from the first round.
            os.sync()
            for _ in range(rounds):
                row.record(KILN, kiln.median_ms(engine, "--batch", "1", "--threads", str(threads)))
                for peer in peers:
                    row.record(peer.name, cpu_peers.median_ms(peer.load(model, x, threads)))
        except KilnError as error:
            print(error, file=sys.stderr)
            return Row(network)
    return row


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", type=workloads.network_name, help="default: all")
    add_kiln_option(parser)
    parser.add_argument(
        "--precision", choices=["fp32", "int8"], default="fp32", help="default: fp32"
    )
    parser.add_argument("--no-peers", action="store_true", help="time kiln alone")
    parser.add_argument("--threads", type=int, default=2, help="default: 2")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    if not arguments.no_peers and not ONNX_RUNTIME.is_installed():
        parser.error("onnxruntime is not installed; run `make bench-cpu`, or add --no-peers")

    networks = arguments.networks or list(workloads.NETWORKS)
    precision = arguments.precision
    peers = [
        peer
        for peer in ([] if arguments.no_peers else cpu_peers.PEERS)
        if precision in peer.precisions and peer.is_installed()
    ]
    rows = [
        measure(network, precision, arguments.kiln, peers, arguments.threads, arguments.rounds)
        for network in networks
    ]
    setup = f"{processor_name()}, {arguments.threads} threads, {precision.upper()}, batch 1."
    if peers:
        setup += " " + ", ".join(f"{peer.name} {peer.version()}" for peer in peers) + "."
    if cap := os.environ.get("KILN_CPU_ISA"):
        setup += f" KILN_CPU_ISA={cap} limits kiln, but not the peers."
    report = Report(
        setup=setup,
        peers=[peer.name for peer in peers],
        rivals=[ONNX_RUNTIME.name] if peers else [],
        rows=rows,
        groups={f"all {len(networks)} networks": networks},
    )
    report.publish(arguments.json)
    return 0 if report.is_complete() else 1


if __name__ == "__main__":
    sys.exit(main())
