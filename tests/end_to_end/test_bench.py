"""kiln bench: percentiles, the profile and the trace."""

import json
import re
from itertools import pairwise

import pytest
from onnx import helper

from models import write_graph, write_small_network
from targets import CPU_FP32

QUICK = ["--seconds", 0.05, "--threads", 1]


@pytest.fixture
def engine(kiln, tmp_path, target):
    """3x20x28 to 8x10x14 by a 3x3 convolution, then to 5x10x14 by a 1x1: maybe one chain."""
    return kiln.build([write_small_network(tmp_path / "small.onnx")], target, "--batch", 4)


@pytest.fixture
def bench(engine, target):
    return ["bench", engine, "--device", target.device, "--batch", 2, *QUICK]


def slices(trace, category):
    return [event for event in trace["traceEvents"] if event.get("cat") == category]


def test_percentiles_are_those_of_the_single_runs(kiln, bench, tmp_path):
    result = kiln.json(*bench, "--trace", "trace.json")
    runs = slices(json.loads((tmp_path / "trace.json").read_text()), "run")
    times = [run["dur"] / 1000 for run in runs]
    latency = result["latency"]
    assert latency["runs"] == len(times)
    for percent in (50, 90, 95, 99):
        # The trace rounds to nanoseconds.
        value = latency[f"p{percent}_ms"]
        assert 100 * sum(time <= value + 5.1e-7 for time in times) >= percent * len(times)
        assert 100 * sum(time < value - 5.1e-7 for time in times) < percent * len(times)
    assert latency["min_ms"] == pytest.approx(min(times), abs=1e-6)
    assert latency["max_ms"] == pytest.approx(max(times), abs=1e-6)
    assert "layers" not in result


def test_too_few_runs_for_p99_are_pointed_out(kiln, demo_engine):
    text = kiln.call("bench", demo_engine, "--seconds", 0, "--threads", 1).stdout
    assert re.search(r"p99 [\d.]+, max [\d.]+ ms \(of \d single runs?: too few for p99", text)


def test_profile_gives_rates_at_the_measured_batch(kiln, bench):
    layers = kiln.json(*bench, "--profile")["layers"]
    operations = [layer["tflops"] * 1e9 * layer["ms"] for layer in layers if layer["tflops"] > 0]
    pixels = 2 * 10 * 14
    apart = [2 * pixels * 8 * 3 * 3 * 3, 2 * pixels * 5 * 8]
    assert operations == pytest.approx(apart if len(operations) > 1 else [sum(apart)])
    total = sum(layer["ms"] for layer in layers)
    for layer in layers:
        assert layer["share"] == pytest.approx(layer["ms"] / total)
        moved = layer["gigabytes_per_second"] * 1e6 * layer["ms"]
        assert moved > 0
        assert moved == pytest.approx(layer["moved_bytes"])


def test_profile_shows_the_shapes_beside_the_times(kiln, bench):
    text = kiln.call(*bench, "--profile").stdout
    assert re.match(r"Layer +Operation +Inputs +Outputs +Tactic +ms +Share +TFLOP/s +GB/s\n", text)
    last = r"(  Conv 1x1 +2x8x10x14|, Conv 1x1 +2x3x20x28)"
    assert re.search(last + r" +2x5x10x14 +\S+ +[\d.]+ +[\d.]+%", text)


def test_trace_lays_the_layers_end_to_end(kiln, bench, tmp_path):
    layers = kiln.json(*bench, "--profile", "--trace", "new/trace.json")["layers"]
    trace = json.loads((tmp_path / "new" / "trace.json").read_text())
    events = slices(trace, "layer")
    assert [event["name"] for event in events] == [layer["name"] for layer in layers]
    microseconds = [1000 * layer["ms"] for layer in layers]
    assert [event["dur"] for event in events] == pytest.approx(microseconds, abs=1e-3)
    assert events[-1]["args"]["outputs"] == "2x5x10x14"

    named = [event for event in trace["traceEvents"] if event["name"] == "thread_name"]
    for track, name in zip((events, slices(trace, "run")), named, strict=True):
        places = {(event["ph"], event["pid"], event["tid"]) for event in track}
        assert places == {("X", name["pid"], name["tid"])}
        assert all(0 <= b["ts"] - a["ts"] - a["dur"] < 0.002 for a, b in pairwise(track))


def test_trace_keeps_a_name_as_text(kiln, tmp_path):
    name = '"},{\\ 街\n'
    nodes = [helper.make_node("Relu", ["x"], ["y"], name=name)]
    engine = kiln.build([write_graph(tmp_path / "name.onnx", nodes, ["x"], ["y"])], CPU_FP32)
    kiln.call("bench", engine, "--seconds", 0, "--trace", "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())
    assert name in [event["name"] for event in slices(trace, "layer")]


def test_a_bad_trace_path_is_refused_before_the_timing(kiln, tmp_path):
    engine = kiln.build([write_small_network(tmp_path / "small.onnx")], CPU_FP32)
    before = engine.read_bytes()
    an_hour = ["bench", engine, "--seconds", 3600]
    assert "is a folder" in kiln.error(*an_hour, "--trace", tmp_path)
    assert "is an input" in kiln.error(*an_hour, "--trace", engine)
    assert engine.read_bytes() == before
