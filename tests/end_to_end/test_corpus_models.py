"""Trained models give the outputs that ONNX Runtime and OpenCV gave for them."""

import numpy as np
import pytest
from PIL import Image

from comparison import assert_outputs_match, relative_l2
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

QUANTIZED_CASE = "mobilenet-v1-0.25-qdq"
# Of 150. ONNX Runtime gets 72.
MIN_QUANTIZED_TOP_1 = 70
MIN_INT8_SHARE = 0.8
# A step that falls the other way moves all later layers. ONNX Runtime's logits with and without its
# own INT8 kernels are 0.04 to 0.12 apart on the corpus's photographs.
QUANTIZED_TOLERANCE = 0.12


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


def area_weights(old_size, new_size):
    """How much of each new pixel each old one covers."""
    edges = np.linspace(0, old_size, new_size + 1)[:, None]
    covered = np.clip(edges - np.arange(old_size), 0, 1)
    return np.diff(covered, axis=0) * new_size / old_size


def mobilenet_input(file):
    """The centre 224x224 at 128x128, as OpenCV's INTER_AREA makes it, from -1 to 1."""
    centre = np.asarray(Image.open(file).convert("RGB"), float)[16:240, 16:240]
    weights = area_weights(224, 128)
    pixels = np.rint(np.einsum("yi,ijc,xj->yxc", weights, centre, weights, optimize=True))
    return ((pixels - 127.5) / 127.5).astype(np.float32)


def test_quantized_model_keeps_its_accuracy_in_int8(kiln, corpus, target, report_figure):
    folder = corpus / "images" / "imagenet"
    labels = dict(line.split() for line in (folder / "labels.txt").read_text().splitlines())
    model_files = CorpusCase(corpus, QUANTIZED_CASE).model_files
    engine = kiln.build(model_files, target, "--batch", len(labels))
    images = np.stack([mobilenet_input(folder / file) for file in labels])
    # The model's class 0 is the background.
    classes = kiln.run(engine, {"input": images}, target)["logits"].argmax(axis=1) - 1
    correct = np.sum(classes == [int(label) for label in labels.values()])

    layers = kiln.json("inspect", engine)["layers"]
    in_int8 = sum(layer["multiply_adds"] for layer in layers if layer["precision"] == "int8")
    share = in_int8 / sum(layer["multiply_adds"] for layer in layers)
    report_figure(f"top-1 {correct} of {len(labels)}, {share:.0%} of the multiply-adds in INT8")
    assert correct >= MIN_QUANTIZED_TOP_1
    assert share >= MIN_INT8_SHARE


def test_quantized_model_matches_reference(kiln, corpus, target, report_figure):
    case = CorpusCase(corpus, QUANTIZED_CASE)
    outputs = kiln.run(kiln.build(case.model_files, target, *case.flags), case.inputs(), target)
    actual, expected = outputs["logits"], case.outputs()["logits"]
    report_figure(f"relative L2 error {relative_l2(actual, expected):.1e}")
    assert relative_l2(actual, expected) <= QUANTIZED_TOLERANCE
    np.testing.assert_array_equal(actual.argmax(axis=1), expected.argmax(axis=1))
