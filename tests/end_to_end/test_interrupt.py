"""Ctrl-C or a kill stops a build at once, and leaves the output folder as it was."""

import contextlib
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

import workloads
from driver import TIMEOUT_SECONDS

MAX_SECONDS_TO_STOP = 1.5


@pytest.fixture(scope="module")
def large_model(tmp_path_factory):
    """A quarter of a gigabyte, so that each stage of its build lasts long enough to catch."""
    model = workloads.write("yolov3", tmp_path_factory.mktemp("large"))
    yield model
    model.unlink()


def is_reading(process, output_folder):
    resident_pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return resident_pages * resource.getpagesize() > 100e6


def is_writing(process, output_folder):
    """Look at the open files, since a temporary one need not have a name."""
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            if descriptor.readlink().parent == output_folder and descriptor.stat().st_size > 1e6:
                return True
    return False


@pytest.mark.parametrize("old_files", [{}, {"out.engine": b"old"}], ids=["new", "replacing"])
@pytest.mark.parametrize("has_reached_stage", [is_reading, is_writing])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_signal_during_build(kiln, large_model, tmp_path, stop, has_reached_stage, old_files):
    folder = tmp_path.resolve()
    for name, contents in old_files.items():
        (folder / name).write_bytes(contents)

    # Whatever started the tests may ignore SIGINT, and kiln would inherit that.
    command = ["env", "--default-signal=INT", kiln.binary, "build", large_model]
    command += ["-o", folder / "out.engine", "--device", "cpu"]
    with subprocess.Popen(command, env=kiln.environment) as process:
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not has_reached_stage(process, folder):
                assert process.poll() is None, "the build ended before it could be interrupted"
                assert time.monotonic() < deadline
                time.sleep(0.001)
            process.send_signal(stop)
            # Killed by the signal, or exiting with the status that a shell gives to that.
            assert process.wait(MAX_SECONDS_TO_STOP) in {-stop, 128 + stop}
        finally:
            process.kill()

    sizes = {file.name: file.stat().st_size for file in folder.iterdir()}
    assert sizes == {name: len(contents) for name, contents in old_files.items()}
