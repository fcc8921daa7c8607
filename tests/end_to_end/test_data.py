"""--data and its pre-processing, with Pillow and NumPy as the judges.

The network here subtracts its two inputs, so `kiln verify` reports, as that layer's largest
magnitude, how far the data is from what was expected.
"""

import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from PIL import Image

from targets import CPU_FP32

HEIGHT, WIDTH = 48, 56
NCHW = (1, 3, HEIGHT, WIDTH)
IMAGENET = ["--mean", "123.675,116.28,103.53", "--std", "58.395,57.12,57.375"]


def write_subtraction(path, shape=NCHW, element=TensorProto.FLOAT, metadata=None):
    nodes = [
        helper.make_node("Cast", ["x"], ["real"], "cast", to=TensorProto.FLOAT),
        helper.make_node("Sub", ["real", "expected"], ["y"], "difference"),
    ]
    x = helper.make_tensor_value_info("x", element, shape)
    expected, y = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, shape) for n in ("expected", "y")
    )
    graph = helper.make_graph(nodes, "subtraction", [x, expected], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


@pytest.fixture
def build(kiln, tmp_path):
    return lambda **model: kiln.build([write_subtraction(tmp_path / "m.onnx", **model)], CPU_FP32)


@pytest.fixture
def distance(kiln, build, tmp_path):
    """The largest difference between the data at `source` and an array."""

    def measure(source, expected, *flags, **model):
        np.save(tmp_path / "expected.npy", expected)
        data = ["--data", f"x={source}", "--data", "expected=expected.npy"]
        return kiln.json("verify", build(**model), *data, *flags)["layers"][-1]["largest"]

    return measure


def write_noise(path, width, height, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    Image.fromarray(pixels).save(path)
    return pixels.transpose(2, 0, 1).astype(np.float32)


def resized(planes, width, height):
    """Pillow's filter is anti-aliased, which makes a difference only where it shrinks."""
    return np.stack([Image.fromarray(p).resize((width, height), Image.BILINEAR) for p in planes])


def letterboxed(planes, padding):
    ratio = min(HEIGHT / planes.shape[1], WIDTH / planes.shape[2])
    height, width = (round(size * ratio) for size in planes.shape[1:])
    top, left = (HEIGHT - height) // 2, (WIDTH - width) // 2
    result = np.full(NCHW[1:], padding, np.float32)
    result[:, top : top + height, left : left + width] = resized(planes, width, height)
    return result


def test_an_unknown_model_gets_stretched_rgb_and_a_note(kiln, build, distance, tmp_path):
    planes = write_noise(tmp_path / "p.png", 31, 17)
    assert distance("p.png", resized(planes, WIDTH, HEIGHT) / 255) < 1e-6
    call = ["verify", build(), "--data", "x=p.png", "expected=expected.npy"]
    assert "--channels rgb --scale 1/255 --mean 0 --resize stretch" in kiln.call(*call).stderr
    told = kiln.call(*call, "--channels", "rgb", *IMAGENET, "--resize", "crop")
    assert "assuming" not in told.stderr


def test_the_mean_is_in_the_order_of_the_input(distance, tmp_path):
    planes = write_noise(tmp_path / "p.png", WIDTH, HEIGHT)
    expected = 0.017 * (planes[::-1] - np.array([104, 117, 123]).reshape(3, 1, 1))
    flags = ["--channels", "bgr", "--scale", 0.017, "--mean", "104,117,123"]
    assert distance("p.png", expected, *flags) < 1e-5


@pytest.mark.parametrize("size", [(31, 17), (14, 37), (1, 1)], ids=str)
def test_letterbox_pads_before_it_normalises(distance, tmp_path, size):
    planes = write_noise(tmp_path / "p.png", *size)
    expected = (letterboxed(planes, 7) - 127.5) / 127.5
    assert distance("p.png", expected, "--pad", 7, "--mean", 127.5, "--std", 127.5) < 1e-5


def test_an_ultralytics_export_is_letterboxed_with_114(distance, tmp_path):
    planes = write_noise(tmp_path / "p.png", 31, 17)
    metadata = {"author": "Ultralytics", "task": "detect"}
    assert distance("p.png", letterboxed(planes, 114) / 255, metadata=metadata) < 1e-6


@pytest.mark.parametrize("size", [(500, 333), (121, 407), (40, 30)], ids=str)
def test_crop_is_what_imagenet_classifiers_are_tested_with(distance, tmp_path, size):
    planes = write_noise(tmp_path / "p.png", *size)
    width, height = (64 * side // min(size) for side in size)
    left, top = round((width - 56) / 2), round((height - 56) / 2)
    crop = resized(planes, width, height)[:, top : top + 56, left : left + 56] / 255
    mean, deviation = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))
    flags = ["--resize", "crop", *IMAGENET]
    assert distance("p.png", (crop - mean) / deviation, *flags, shape=(1, 3, 56, 56)) < 1e-5


def test_a_channels_last_input_of_bytes_gets_rounded_pixels(distance, tmp_path):
    expected = resized(write_noise(tmp_path / "p.png", 31, 17), WIDTH, HEIGHT).transpose(1, 2, 0)
    model = {"shape": (1, HEIGHT, WIDTH, 3), "element": TensorProto.UINT8}
    assert distance("p.png", expected, **model) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(("channels", "flags"), [(1, []), (3, ["--channels", "grey"])])
def test_grey_is_pillows(distance, tmp_path, channels, flags):
    write_noise(tmp_path / "p.png", WIDTH, HEIGHT)
    grey = np.stack([Image.open(tmp_path / "p.png").convert("F")] * channels)
    assert distance("p.png", grey, "--scale", 1, *flags, shape=(1, channels, HEIGHT, WIDTH)) < 1e-3


def test_arrays_may_be_single_or_stacked_in_any_storage(distance, tmp_path):
    samples = np.random.default_rng(0).random((4, 2, 3)).astype(np.float16)
    (tmp_path / "arrays").mkdir()
    np.save(tmp_path / "arrays" / "a.npy", samples[0])
    np.save(tmp_path / "arrays" / "b.npy", samples[1:2].astype(np.float64))
    np.save(tmp_path / "arrays" / "c.npy", np.asfortranarray(samples[2:, None], np.float32))
    expected = samples.astype(np.float64)
    assert distance("arrays", expected, shape=(1, 2, 3)) == 0
    expected[3, 1, 2] += 2
    assert distance("arrays", expected, shape=(1, 2, 3)) == 2


def test_a_damaged_picture_is_left_out_with_a_warning(kiln, demo_engine, pictures, tmp_path):
    folder = shutil.copytree(pictures, tmp_path / "data")
    write_noise(folder / "cut.png", 64, 64)
    (folder / "cut.png").write_bytes((folder / "cut.png").read_bytes()[:3000])
    result = kiln.call("verify", demo_engine, "--data", folder)
    assert "cut.png" in result.stderr
    assert "left out" in result.stderr
    assert "on 4 samples" in result.stdout
    assert "cut.png" in kiln.error("verify", demo_engine, "--data", folder / "cut.png")


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.zeros((2, HEIGHT, WIDTH, 3), np.float32), "takes 1x3x48x56"),
        (np.zeros(NCHW, np.uint8), "no pre-processing"),
        (np.full(NCHW, np.nan, np.float32), "NaN"),
        (np.zeros((0, *NCHW[1:]), np.float32), "no sample"),
        (np.zeros((2, *NCHW[1:]), np.float32), "equally many"),
    ],
    ids=["shape", "type", "nan", "empty", "count"],
)
def test_arrays_that_do_not_fit_are_refused(kiln, build, tmp_path, array, words):
    np.save(tmp_path / "bad.npy", array)
    np.save(tmp_path / "good.npy", np.zeros(NCHW, np.float32))
    assert words in kiln.error("verify", build(), "--data", "x=bad.npy", "expected=good.npy")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--mean", "0.485,0.456,0.406"], "--mean 123.675,116.28,103.53"),
        (["--mean", "1,2"], "3 channels"),
        (["--std", "0"], "--std must be"),
        (["--scale", "1/0"], "1/255"),
        (["--resize", "crop", "--pad", "0"], "only for --resize letterbox"),
        (["--crop", "2"], "--crop must be"),
    ],
)
def test_wrong_settings_are_a_wrong_call(kiln, demo_engine, pictures, flags, words):
    assert words in kiln.call("verify", demo_engine, "--data", pictures, *flags, status=2).stderr


def test_letterboxed_and_cropped_boxes_are_in_the_pictures_pixels(
    kiln, demo_engine, pictures, tmp_path
):
    def boxes(picture, *flags):
        picture.save(tmp_path / "p.png")
        (result,) = kiln.json("detect", demo_engine, "--data", "p.png", "--no-clip", *flags)
        return np.array([item["box"] for item in result["objects"]])

    scene = Image.open(min(pictures.iterdir())).resize((320, 192))
    tall = Image.new("RGB", (320, 292))
    tall.paste(scene, (0, 50))
    assert len(boxes(scene)) > 0
    np.testing.assert_allclose(
        boxes(tall, "--crop", 1), boxes(scene) + np.array([0, 50] * 2), atol=0.01
    )

    narrow = scene.crop((20, 0, 300, 192))
    padded = Image.new("RGB", scene.size, (114, 114, 114))
    padded.paste(narrow, (20, 0))
    found = boxes(narrow, "--resize", "letterbox")
    assert len(found) > 0
    np.testing.assert_allclose(found, boxes(padded) - [20, 0, 20, 0], atol=0.01)
