"""A GPU holds little more than the weights and the tensors that are live at once."""

import json
import subprocess
from pathlib import Path

import pytest

import workloads


@pytest.mark.parametrize("name", workloads.NETWORKS)
def test_benchmark_networks_keep_to_the_bound(kiln, binary, name, report_figure):
    program = Path(binary).with_name("device_memory")
    if not program.exists():
        pytest.skip("bench/device_memory.cpp is not built")
    model = workloads.write(name, kiln.folder)
    worst = 0
    for batch in (1, 16):
        flags = ["--device", "cpu", "--precision", "fp16", "--io", "fp16-nhwc", "--batch", batch]
        kiln.call("build", model, "-o", "net.engine", *flags)
        for architecture in ("86", "90"):
            sizes = json.loads(
                subprocess.check_output([program, kiln.folder / "net.engine", architecture])
            )
            beyond = sizes["engine"] + sizes["context"] - sizes["weights"] - sizes["workspace"]
            assert beyond <= 1.3 * sizes["live"], (batch, architecture, sizes)
            worst = max(worst, beyond / sizes["live"])
    report_figure(f"the weights and {worst:.2f} times the live tensors")
    model.unlink()
    (kiln.folder / "net.engine").unlink()
