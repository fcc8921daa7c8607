"""bench/cpu.py's figures, and the memory that it finds kiln to take."""

import json
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import cpu
from cpu_report import MEBIBYTE, ONE_THREAD, Result, Section
from onnx_builder import Net
from report import KILN

SCRIPT = Path(cpu.__file__)
QUICK = ["--rounds", "1", "--seconds", "0.01"]


def pointwise_model(path, channels, layers):
    net = Net(channels, 4, 4)
    x = net.input
    for _ in range(layers):
        x = net.conv(x, channels, 1)
    net.output(x)
    onnx.save(net.model(), path)
    return path


def call(binary, *arguments):
    command = [sys.executable, SCRIPT, "--kiln", binary, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_ratios_are_against_the_fastest_peer_of_each_case():
    peaks = {KILN: 30 * MEBIBYTE, "ONNX Runtime": 100 * MEBIBYTE}
    results = [
        Result("a", {KILN: 1, ONE_THREAD: 1.9, "ONNX Runtime": 8, "OpenCV": 9}, peaks),
        Result("b", {KILN: 2, ONE_THREAD: 3, "ONNX Runtime": 7, "OpenCV": 4}, peaks),
    ]
    runtimes = [KILN, ONE_THREAD, "ONNX Runtime", "OpenCV"]
    section = Section("main", "fp32", runtimes, 40 * MEBIBYTE, results)
    lines = section.markdown().splitlines()
    assert "| a | 1.000 | 8.000 | 9.000 | 8.00x | 1.900 | 1.90x |" in lines
    assert "| b | 2.000 | 7.000 | 4.000 | 2.00x | 3.000 | 1.50x |" in lines
    assert "| a | 30 | 100 | 0.30 | 60 | 0.50 |" in lines
    assert section.document()["speed_up"] == pytest.approx(4)
    assert section.is_complete()

    results.append(Result("failed"))
    assert section.document()["speed_up"] is None
    assert not section.is_complete()


def test_peak_memory_is_the_command_s_own():
    ballast = b"x" * (200 * MEBIBYTE)
    program = f"data = b'x' * {50 * MEBIBYTE}; print('{{}}')"
    _, peak = cpu.run_alone([sys.executable, "-S", "-c", program])
    assert 50 * MEBIBYTE < peak < len(ballast) / 2


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_file_is_measured_at_a_given_shape(binary, tmp_path, precision):
    model = pointwise_model(tmp_path / "a net.onnx", 8, 2)
    flags = ["--precision", precision, "--shape", "1x8x5x6", "--json", tmp_path / "cpu.json"]
    done = call(binary, model, "--peers", "onnxruntime", *QUICK, *flags)
    assert done.returncode == 0, done.stderr
    (section,) = json.loads((tmp_path / "cpu.json").read_text())["sections"]
    (row,) = section["rows"]
    assert row["case"] == "a net"
    assert row["speed_up"] == row["times"]["ONNX Runtime"] / row["times"][KILN]
    assert row["scaling"] == row["times"][ONE_THREAD] / row["times"][KILN]
    assert 0 < row["memory_ratio"] < row["memory_ratio_less_import"]


def test_what_cannot_be_measured_is_named(binary, tmp_path):
    done = call(binary, "resnet51")
    assert done.returncode == 2
    assert "'resnet51' is neither a file nor one of" in done.stderr

    (tmp_path / "text.onnx").write_text("no model")
    done = call(binary, tmp_path / "text.onnx", "--peers", "none")
    assert done.returncode == 1
    assert "text: cannot read" in done.stderr


def test_an_engine_s_weights_are_in_memory_once(binary, tmp_path):
    def peak(layers):
        model = pointwise_model(tmp_path / "net.onnx", 512, layers)
        engine = tmp_path / "net.engine"
        subprocess.run([binary, "build", model, "-o", engine, "--device", "cpu"], check=True)
        return cpu.run_alone([binary, "bench", engine, "--json", "--seconds", "0"])[1]

    # Each layer has 1 MiB of weights. Held twice, 96 more would take 192.
    assert peak(97) - peak(1) < 144 * MEBIBYTE
