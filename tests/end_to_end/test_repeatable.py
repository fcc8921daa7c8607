"""The same model gives the same engine, however it is built, and a mishap loses no file."""

import contextlib
import fcntl
import hashlib
import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from driver import TIMEOUT_SECONDS, Kiln
from models import DEMO_CFG, DEMO_NAMES, DEMO_WEIGHTS, write_small_network
from targets import CPU_FP32, Target

OLD = b"the engine from before"
BUILD_DEMO = ["build", DEMO_CFG, DEMO_WEIGHTS, *CPU_FP32.flags]


@pytest.fixture(params=[Target(d, p) for d in ("cpu", "sm_90") for p in ("fp32", "fp16")], ids=str)
def build_target(request, kiln, tmp_path_factory):
    """Building for a GPU needs its compiler, but no GPU."""
    folder = tmp_path_factory.mktemp("probe")
    model = write_small_network(folder / "small.onnx")
    result = kiln.call("build", model, "-o", folder / "e", *request.param.flags, status=None)
    if "needs NVRTC" in result.stderr:
        pytest.skip("this machine has no NVRTC")
    return request.param


def with_empty_cache(binary, folder, **variables):
    folder.mkdir(parents=True)
    kiln = Kiln(binary, folder / "cache", folder)
    kiln.environment |= variables
    return kiln


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def contents_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@contextlib.contextmanager
def on_one_busy_core():
    """What is started meanwhile has one core, and shares it with a process that spins."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
            try:
                yield
            finally:
                spinner.kill()
    finally:
        os.sched_setaffinity(0, cores)


def assert_three_builds_agree(binary, folder, model_files, companions, target):
    flags = [*target.flags, "--batch", 2]
    first = with_empty_cache(binary, folder / "first")
    first.call("build", *model_files, "-o", first.folder / "a.engine", *flags)

    second = with_empty_cache(
        binary,
        folder / "zweiter Ordner" / "größer",
        LC_ALL="de_DE.UTF-8",
        TZ="Asia/Tokyo",
        KILN_CPU_ISA="baseline",
        MALLOC_PERTURB_="165",  # A byte that nobody set would differ.
    )
    for file in (*model_files, *companions):
        shutil.copy(file, second.folder)
    second.call("build", *(file.name for file in model_files), "-o", "b.engine", *flags)

    third = with_empty_cache(binary, folder / "third", LC_ALL="C")
    relative = [os.path.relpath(file, third.folder) for file in model_files]
    with on_one_busy_core():
        third.call("build", *relative, "-o", "../c.engine", *flags)

    # This one finds its kernels in the cache.
    first.call("build", *model_files, "-o", "d.engine", *flags)
    hashes = [sha256(engine) for engine in folder.rglob("*.engine")]
    assert hashes == [hashes[0]] * 4


def test_onnx_builds_have_one_hash(binary, tmp_path, build_target):
    model = write_small_network(tmp_path / "small.onnx")
    assert_three_builds_agree(binary, tmp_path, [model], [], build_target)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_darknet_builds_have_one_hash(binary, tmp_path, precision):
    """Its batch norms are folded, so the builder computes the weights that it stores."""
    files = [DEMO_CFG, DEMO_WEIGHTS]
    assert_three_builds_agree(binary, tmp_path, files, [DEMO_NAMES], Target("cpu", precision))


def test_builds_of_one_engine_at_once_all_succeed(kiln, binary, tmp_path, build_target):
    model = write_small_network(tmp_path / "small.onnx")
    expected = kiln.build([model], build_target).read_bytes()
    rival = with_empty_cache(binary, tmp_path / "shared")
    arguments = ["build", model, "-o", "new/out.engine", *build_target.flags]
    with ThreadPoolExecutor() as pool:
        builds = [pool.submit(rival.call, *arguments) for _ in range(3)]
    assert [build.result().stderr for build in builds if "warning" in build.result().stderr] == []
    assert contents_of(rival.folder / "new") == {"out.engine": expected}
    assert list(rival.folder.rglob(".*")) == []


def build_with_size_limit(kiln, engine, limit, signal_action):
    """The system sends SIGXFSZ at the very byte, and fails the write if that is ignored."""

    def prepare():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        signal.signal(signal.SIGXFSZ, signal_action)

    return subprocess.run(
        [kiln.binary, *BUILD_DEMO, "-o", engine],
        env=kiln.environment,
        preexec_fn=prepare,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 1])
@pytest.mark.parametrize("signal_action", [signal.SIG_DFL, signal.SIG_IGN], ids=["dies", "fails"])
def test_write_that_stops_at_any_byte_keeps_the_old_file(kiln, tmp_path, share, signal_action):
    engine = kiln.build([DEMO_CFG, DEMO_WEIGHTS], CPU_FP32)
    limit = round(share * (engine.stat().st_size - 1))
    engine.write_bytes(OLD)
    result = build_with_size_limit(kiln, engine, limit, signal_action)
    if signal_action == signal.SIG_IGN or result.returncode != -signal.SIGXFSZ:
        assert result.returncode == 1
        assert f"{engine}: cannot write: File too large" in result.stderr
    assert contents_of(engine.parent) == {engine.name: OLD}


def test_full_disk_keeps_the_old_file(kiln, tmp_path):
    """The disk is a small one in memory, which exists only in a namespace of the test's own."""
    disk, afterwards = tmp_path / "disk", tmp_path / "afterwards"
    disk.mkdir()
    (tmp_path / "out.engine").write_bytes(OLD)
    script = """
        mount -t tmpfs -o size=64k small disk && cp out.engine disk || exit
        "$@" -o disk/out.engine
        status=$?
        cp -a disk afterwards
        exit $status
    """
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    result = subprocess.run(
        [*command, kiln.binary, *BUILD_DEMO],
        cwd=tmp_path,
        env=kiln.environment,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    if not afterwards.exists():
        pytest.skip(f"this machine lets no user mount a file system: {result.stderr.strip()}")
    assert result.returncode == 1
    assert "disk/out.engine: cannot write: No space left on device" in result.stderr
    assert contents_of(afterwards) == {"out.engine": OLD}


def test_next_build_removes_what_a_killed_one_left(kiln, tmp_path):
    """Not every file system has files without a name. One that is being written is locked."""
    abandoned, in_use = tmp_path / ".kiln-1-0000000a.part", tmp_path / ".kiln-2-0000000b.part"
    unrelated = tmp_path / "download.part"
    for file in (abandoned, in_use, unrelated):
        file.write_bytes(b"half")
    with in_use.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        kiln.call(*BUILD_DEMO, "-o", "out.engine")
    assert set(tmp_path.iterdir()) == {in_use, unrelated, tmp_path / "out.engine"}
