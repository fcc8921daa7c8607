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
