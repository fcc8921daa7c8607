"""bench/gpu.py's tables, with stand-ins for kiln and trtexec, and the chart of its results."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import onnx
import pytest

import trtexec
import workloads
from report import KILN, Report, Row

BENCH = Path(__file__).parents[2] / "bench"

# An engine holds the flags that it was built with, and its time follows from them.
KILN_STAND_IN = """
command, file, *flags = sys.argv[1:]
if command == "bench":
    built = Path(file).read_text().split()
    times = {"--tune": 0.25, "--kernels-of": 2, "int8": 0.5, "fp16": 1}
    print('{"median_ms": %s}' % next(times[flag] for flag in times if flag in built))
else:
    Path(flags[flags.index("-o") + 1]).write_text(" ".join(flags))
"""
TRTEXEC_STAND_IN = """
if sys.argv[1] == "--help":
    sys.exit(print("\\n".join(f"  {flag}   What it does" for flag in FLAGS)))
given = [flag.partition("=")[0] for flag in sys.argv[1:]]
if unknown := set(given) - set(FLAGS):
    sys.exit(f"[E] Unknown option: {min(unknown)}")
Path(sys.argv[0]).with_suffix(".flags").write_text(" ".join(sys.argv[1:]))
print("[I] Latency: min = 9 ms, max = 9 ms, mean = 9 ms, median = 9 ms")
median = 0.75 if "--int8" in given else 1.5
print(f"[I] GPU Compute Time: min = 0.1 ms, max = 8 ms, mean = 7 ms, median = {median} ms")
"""
TYPED_FLAGS = ["--onnx", "--shapes", "--useSpinWait"]
UNTYPED_FLAGS = [*TYPED_FLAGS, "--fp16", "--int8", "--inputIOFormats", "--outputIOFormats"]


def write_program(path, body):
    path.write_text(f"#!{sys.executable}\nimport sys\nfrom pathlib import Path\n{body}")
    path.chmod(0o755)
    return path


def write_trtexec(folder, flags):
    return write_program(folder / "trtexec", f"FLAGS = {flags}{TRTEXEC_STAND_IN}")


def call(script, *arguments):
    command = [sys.executable, BENCH / script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_every_kind_of_engine_gets_a_column(tmp_path):
    kiln = write_program(tmp_path / "kiln", KILN_STAND_IN)
    tensorrt = write_trtexec(tmp_path, [*UNTYPED_FLAGS, "--useCudaGraph", "--noDataTransfers"])
    flags = ["--no-peers", "--tune", "--kernels-of", "sm_80", "--json", tmp_path / "gpu.json"]
    result = call("gpu.py", "mobilenetv2:8", "--kiln", kiln, "--trtexec", tensorrt, *flags)
    assert result.returncode == 0, result.stderr
    assert "| mobilenetv2:8 | 1.000 | 2.000 | 0.250 | 1.500 | 8,000 | 4.000 |" in result.stdout
    int8 = json.loads((tmp_path / "gpu-int8.json").read_text())["rows"][0]["times"]
    assert (int8["kiln"], int8["trtexec"]) == (0.5, 0.75)
    given = set((tmp_path / "trtexec.flags").read_text().split())
    assert {"--shapes=input:8x3x224x224", "--useCudaGraph", "--noDataTransfers"} < given


def test_a_trtexec_without_precision_flags_gets_an_fp16_model(tmp_path):
    model = workloads.write("yolov3_tiny", tmp_path)
    tensorrt = trtexec.Trtexec(str(write_trtexec(tmp_path, TYPED_FLAGS)))
    assert tensorrt.median_ms(model, 1, "fp16") == 1.5
    assert str(model) not in (tmp_path / "trtexec.flags").read_text()
    halved = trtexec.in_fp16(onnx.load(model))
    onnx.checker.check_model(halved, full_check=True)
    assert halved.graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
    with pytest.raises(trtexec.TrtexecError, match="no --int8"):
        tensorrt.median_ms(model, 1, "int8")


def test_a_failed_trtexec_says_why(tmp_path):
    broken = write_program(tmp_path / "trtexec", "sys.exit('[E] no CUDA device')")
    with pytest.raises(trtexec.TrtexecError, match=r"status 1:\n.*no CUDA device"):
        trtexec.Trtexec(str(broken)).median_ms(workloads.write("mobilenetv2", tmp_path), 1, "fp16")


def test_a_failed_peer_leaves_no_mean_that_could_flatter():
    rows = [Row("a", {KILN: 1, "slow": 9, "fast": 2}), Row("b", {KILN: 1, "slow": 9})]
    report = Report("", ["slow", "fast"], ["slow", "fast"], rows, {"a": ["a"], "all": ["a", "b"]})
    assert report.geometric_means() == {"a": pytest.approx(2)}
    assert not report.is_complete()


def test_the_charts_bars_are_as_long_as_the_speed_ups(tmp_path):
    rows = [Row("<a>", {KILN: 2, "peer": 3}), Row("b", {KILN: 1, "peer": 3})]
    Report("", ["peer"], ["peer"], rows, {}, title="FP16").publish(tmp_path / "results.json")
    assert call("chart.py", tmp_path / "results.json", "-o", tmp_path / "chart.svg").returncode == 0
    chart = ElementTree.parse(tmp_path / "chart.svg")
    _, first, second = (float(bar.get("width")) for bar in chart.findall("{*}rect"))
    assert second == pytest.approx(2 * first, abs=0.2)
    assert {"<a>", "1.50", "FP16"} < {label.text for label in chart.findall("{*}text")}
    assert "no benchmark's results" in call("chart.py", BENCH / "chart.py", "-o", "x.svg").stderr
