"""The published YOLO cfgs build and run. Their weights are too large to keep, so are random."""

import numpy as np
import pytest

from comparison import assert_outputs_match
from models import random_array
from targets import CPU_FP32

# The side of the input, and each head's channels and stride.
FAMILIES = {
    "yolov2": (416, {"conv_31": (425, 32)}),
    "yolov3-tiny": (416, {"conv_16": (255, 32), "conv_23": (255, 16)}),
    "yolov3": (416, {"conv_82": (255, 32), "conv_94": (255, 16), "conv_106": (255, 8)}),
    "yolov4": (608, {"conv_139": (255, 8), "conv_150": (255, 16), "conv_161": (255, 32)}),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_runs_with_random_weights(kiln, corpus, family, target):
    side, heads = FAMILIES[family]
    cfg = corpus / "darknet" / f"{family}.cfg"
    inputs = {"data": random_array(1, 3, side, side)}

    def outputs_on(chosen):
        return kiln.run(kiln.build([cfg], chosen, "--random-weights"), inputs, chosen)

    outputs = outputs_on(target)
    assert {name: array.shape for name, array in outputs.items()} == {
        name: (1, channels, side // stride, side // stride)
        for name, (channels, stride) in heads.items()
    }
    for array in outputs.values():
        assert np.isfinite(array).all()
        assert array.std(axis=(2, 3)).min() > 0
    if target != CPU_FP32:
        assert_outputs_match(outputs, outputs_on(CPU_FP32), target.tolerance)


@pytest.mark.parametrize(("height", "width"), [(704, 960), (1376, 1920)])
def test_yolov3_builds_at_other_sizes(kiln, corpus, height, width):
    flags = "--random-weights", "--shape", f"1x3x{height}x{width}"
    engine = kiln.build([corpus / "darknet" / "yolov3.cfg"], CPU_FP32, *flags)
    shapes = [port["shape"] for port in kiln.json("inspect", engine)["outputs"]]
    assert shapes == [[1, 255, height // stride, width // stride] for stride in (32, 16, 8)]


@pytest.mark.parametrize(
    "command", [("inspect",), ("build", "--random-weights", "-o", "out.engine")], ids=str
)
def test_yolov3_names_the_route_that_720_rows_do_not_fit(kiln, corpus, command):
    message = kiln.error(*command, corpus / "darknet" / "yolov3.cfg", "--shape", "1x3x720x1280")
    assert "'route_87': its inputs do not match: 46 rows against 45" in message
    assert "1x3x704x1280 and 1x3x736x1280" in message


def test_size_written_into_the_cfg_gets_suggestions_too(kiln, corpus, tmp_path):
    text = (corpus / "darknet" / "yolov3.cfg").read_text()
    cfg = tmp_path / "wide.cfg"
    cfg.write_text(text.replace("width=416", "width=1280").replace("height=416", "height=720"))
    message = kiln.error("inspect", cfg)
    assert all(part in message for part in ("route_87", "height=704", "height=736"))
