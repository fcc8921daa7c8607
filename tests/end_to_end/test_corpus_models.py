"""Trained models give the outputs that ONNX Runtime and OpenCV gave for them."""

import numpy as np
import pytest

from comparison import assert_outputs_match
from corpus_case import CorpusCase

CASES = [
    "fastestdet",
    "lenet-mnist",
    "mobilenet-v1-0.25",
    "mtcnn-det1",
    "mtcnn-det2",
    "selfie-segmentation",
    "super-resolution",
    "wechat-qr-detect",
    "yolo-fastest-1.1",
    "yoloface-50k",
    "yunet-n-dynamic",
]
MAX_BATCH = 5


@pytest.fixture(params=CASES)
def case(request, corpus):
    return CorpusCase(corpus, request.param)


def ending_with_first_sample(array, batch):
    """The other slots hold it upside down, so that mixing slots up changes the result."""
    return np.concatenate([np.flip(array[:1], axis=2)] * (batch - 1) + [array[:1]])


def test_matches_reference(kiln, case, target, report_figure):
    engine = kiln.build(case.model_files, target, *case.flags)
    outputs = kiln.run(engine, case.inputs(), target)
    error = assert_outputs_match(outputs, case.outputs(), target.tolerance)
    report_figure(f"relative L2 error {error:.1e}")
    assert all(array.dtype == np.float32 for array in outputs.values())


def test_serves_batches_up_to_its_maximum(kiln, case, target):
    engine = kiln.build(case.model_files, target, *case.flags, "--batch", MAX_BATCH)
    expected = {name: array[:1] for name, array in case.outputs().items()}
    for batch in (1, 3, MAX_BATCH):
        inputs = {name: ending_with_first_sample(x, batch) for name, x in case.inputs().items()}
        outputs = kiln.run(engine, inputs, target)
        assert {len(array) for array in outputs.values()} == {batch}
        last_slot = {name: array[-1:] for name, array in outputs.items()}
        assert_outputs_match(last_slot, expected, target.tolerance)
