"""The work of a build grows in step with the graph, whatever its form.

It is counted in instructions. Its time also depends on how much of a shared cache the machine's
other tenants leave to the large build; `build_scaling` without arguments measures that.
"""

import re
import shutil
import subprocess

import pytest

FORMS = ["chain", "residual", "dense", "wide", "hourglass", "transformer", "folding"]
COUNTER = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"]


def layers_and_instructions(program, form, layers):
    result = subprocess.run(
        [*COUNTER, program, form, str(layers)], capture_output=True, text=True, check=True
    )
    count = re.search(r"I\s+refs:\s+([\d,]+)", result.stderr)[1]
    return int(result.stdout), int(count.replace(",", ""))


@pytest.mark.parametrize("form", FORMS)
def test_ten_times_the_layers_take_at_most_eleven_times_the_work(binary, form, report_figure):
    program = binary.with_name("build_scaling")
    if not shutil.which("valgrind") or not program.exists():
        pytest.skip("it needs valgrind and the test programs, which `make test` brings")
    # Starting the process costs the same at any size, and would flatter the ratio.
    fewest, start = layers_and_instructions(program, form, 2)
    small, large = (
        (instructions - start) / (layers - fewest)
        for layers, instructions in (layers_and_instructions(program, form, n) for n in (300, 3000))
    )
    growth = 10 * large / small
    report_figure(f"{growth:.2f} times the instructions")
    assert growth <= 11
