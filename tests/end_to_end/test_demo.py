"""The demo runs from start to finish."""

import re
import subprocess
import sys
from pathlib import Path

from demo.__main__ import SCENE_COUNT
from driver import TIMEOUT_SECONDS


def test_demo_annotates_its_scenes_and_prints_the_speed(kiln, tmp_path):
    output = subprocess.check_output(
        [sys.executable, "-m", "demo", "--kiln", kiln.binary, "--folder", tmp_path],
        cwd=Path(__file__).parents[2],
        env=kiln.environment,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert re.search(r"takes \d+\.\d+ ms", output)
    assert len(list((tmp_path / "annotated").iterdir())) == SCENE_COUNT
