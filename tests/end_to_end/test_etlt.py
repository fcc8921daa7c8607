"""TAO's encrypted models. Most tests put a stand-in for NVIDIA's package on PYTHONPATH."""

import hashlib
import json
import os
import struct
import subprocess
import sys

import pytest

import uff_networks as networks
from comparison import assert_outputs_match, onnxruntime_outputs
from models import SMALL_INPUT_SHAPE, random_array, write_small_network
from targets import CPU_FP32

KEY = "s3cret 'key' $HOME\né"
BUILD = ["-o", "out.engine", "--device", "cpu"]
INSTALL = "pip install nvidia-eff-tao-encryption"

# It has the real one's interface and a cipher of its own. It records how it was started, and
# chatters, as a package may.
STAND_IN = """
import hashlib, json, os, sys

def decrypt_stream(source, sink, key, encryption, rewind):
    assert encryption and not rewind and isinstance(key, bytes)
    with open("/proc/self/cmdline") as words, open(os.environ["STAND_IN_LOG"], "w") as log:
        json.dump([words.read(), *os.environ.values()], log)
    for stream in (sys.stdout, sys.stderr):
        print("using the key", key.decode(), "." * 1_000_000, file=stream)
    nonce, text = source.read(16), source.read()
    pad = hashlib.shake_256(nonce + key).digest(len(text))
    sink.write(bytes(a ^ b for a, b in zip(text, pad)))
"""
REAL_ENCRYPTION = """
import io, sys
from eff_tao_encryption.tao_codec import encrypt_stream
payload = io.BytesIO()
model = io.BytesIO(sys.stdin.buffer.read())
encrypt_stream(model, payload, b"tlt_encode", encryption=True, rewind=False)
sys.stdout.buffer.write(payload.getvalue())
"""


def write_etlt(path, input_name, payload):
    path.write_bytes(struct.pack("<i", len(input_name)) + input_name.encode() + payload)
    return path


def encrypt(model, key=KEY):
    nonce = hashlib.shake_256(model).digest(16)
    pad = hashlib.shake_256(nonce + key.encode()).digest(len(model))
    return nonce + bytes(a ^ b for a, b in zip(model, pad, strict=True))


@pytest.fixture
def install(kiln, tmp_path):
    """Make `source` the package's module."""

    def write(source):
        package = tmp_path / "packages" / "eff_tao_encryption"
        package.mkdir(parents=True)
        (package / "__init__.py").touch()
        (package / "tao_codec.py").write_text(source)
        kiln.environment["PYTHONPATH"] = str(package.parent)
        kiln.environment["KILN_PYTHON"] = sys.executable
        kiln.environment["STAND_IN_LOG"] = str(tmp_path / "started.json")

    return write


@pytest.fixture
def detectnet():
    return networks.detectnet(random_array(1, 3, 32, 48))


@pytest.fixture
def model(tmp_path, detectnet):
    """Larger than the buffers between two processes."""
    detectnet.random(500_000)
    return write_etlt(tmp_path / "model.etlt", "input_1", encrypt(detectnet.to_bytes()))


def test_uff_inside(kiln, install, model, detectnet):
    install(STAND_IN)
    engine = kiln.build([model], CPU_FP32, "--key", KEY)
    assert_outputs_match(kiln.run(engine, detectnet.feed, CPU_FP32), detectnet.expected, 1e-4)
    assert kiln.json("inspect", model, "--key", KEY)["inputs"][0]["shape"] == [1, 3, 32, 48]


def test_onnx_inside(kiln, install, tmp_path):
    install(STAND_IN)
    plain = write_small_network(tmp_path / "plain.onnx")
    model = write_etlt(tmp_path / "model.etlt", "", encrypt(plain.read_bytes()))
    inputs = {"input": random_array(1, *SMALL_INPUT_SHAPE)}
    actual = kiln.run(kiln.build([model], CPU_FP32, "--key", KEY), inputs, CPU_FP32)
    assert_outputs_match(actual, onnxruntime_outputs(plain, inputs), 1e-4)


@pytest.mark.parametrize("by_flag", [True, False], ids=["flag", "variable"])
def test_key_reaches_only_the_package(kiln, install, model, tmp_path, by_flag):
    install(STAND_IN)
    (tmp_path / "temporary").mkdir()
    kiln.environment["TMPDIR"] = str(tmp_path / "temporary")
    kiln.environment["MY_KEY" if by_flag else "KILN_KEY"] = KEY
    result = kiln.call("build", model, *BUILD, "--json", *(["--key", KEY] if by_flag else []))
    started_with = json.loads((tmp_path / "started.json").read_text())
    assert [
        text for text in (*started_with, result.stdout, result.stderr) if "s3cret" in text
    ] == []
    assert b"s3cret" not in (tmp_path / "out.engine").read_bytes()
    assert list((tmp_path / "temporary").iterdir()) == []


def test_wrong_key(kiln, install, model):
    install(STAND_IN)
    message = kiln.error("build", model, *BUILD, "--key", "guess")
    assert "model.etlt: wrong key" in message
    assert "guess" not in message


def test_no_key(kiln, model):
    kiln.environment.pop("KILN_KEY", None)
    assert "--key" in kiln.error("build", model, *BUILD)


def test_cut_off_model(kiln, install, model):
    install(STAND_IN)
    model.write_bytes(model.read_bytes()[:5000])
    assert "cut off" in kiln.error("build", model, *BUILD, "--key", KEY)


def test_absent_package_is_not_taken_from_the_working_folder(kiln, install, model, tmp_path):
    install(STAND_IN)
    (tmp_path / "packages" / "eff_tao_encryption").rename(tmp_path / "eff_tao_encryption")
    bare_python = tmp_path / "python"
    bare_python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare_python.chmod(0o755)
    kiln.environment["KILN_PYTHON"] = str(bare_python)
    assert f"{bare_python} -m {INSTALL}" in kiln.error("build", model, *BUILD, "--key", KEY)


def test_absent_python(kiln, model):
    kiln.environment["KILN_PYTHON"] = "no-such-python"
    message = kiln.error("build", model, *BUILD, "--key", KEY)
    assert [word for word in ("no-such-python", INSTALL) if word not in message] == []


def test_program_that_reads_nothing(kiln, model):
    kiln.environment["KILN_PYTHON"] = "false"
    assert "exited with status 1" in kiln.error("build", model, *BUILD, "--key", KEY)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def decrypt_stream(a, b, key, **c): raise ValueError(key)", "ValueError"),
        ("import no_such_module", "no_such_module"),
        ("import os; os.kill(os.getpid(), 9)", "signal 9"),
    ],
)
def test_failing_package(kiln, install, model, source, cause):
    install(source)
    message = kiln.error("build", model, *BUILD, "--key", KEY)
    assert cause in message
    assert "s3cret" not in message


def test_with_nvidias_package(kiln, tmp_path, detectnet):
    python = kiln.environment["KILN_PYTHON"] = os.environ.get("KILN_PYTHON") or sys.executable
    if subprocess.run([python, "-c", "import eff_tao_encryption"], capture_output=True).returncode:
        pytest.skip(f"{python} lacks nvidia-eff-tao-encryption; KILN_PYTHON chooses the Python")
    payload = subprocess.check_output([python, "-c", REAL_ENCRYPTION], input=detectnet.to_bytes())
    model = write_etlt(tmp_path / "real.etlt", "input_1", payload)
    engine = kiln.build([model], CPU_FP32, "--key", "tlt_encode")
    assert_outputs_match(kiln.run(engine, detectnet.feed, CPU_FP32), detectnet.expected, 1e-4)
    assert "wrong key" in kiln.error("build", model, *BUILD, "--key", "nvidia_tlt")
