"""A bad file gives one error that names it, and status 1."""

import random
import shutil

import numpy as np
import pytest
from onnx import helper

from models import (
    DEMO_CFG,
    DEMO_INPUT_SHAPE,
    DEMO_WEIGHTS,
    random_array,
    write_graph,
    write_small_network,
)
from uff_networks import detectnet

DAMAGE = {
    "missing": lambda path, good: None,
    "empty": lambda path, good: path.write_bytes(b""),
    "cut-early": lambda path, good: path.write_bytes(good[:10]),
    "cut-midway": lambda path, good: path.write_bytes(good[: len(good) // 2]),
    "cut-late": lambda path, good: path.write_bytes(good[:-1]),
    "noise": lambda path, good: path.write_bytes(random.Random(0).randbytes(4099)),
    "web-page": lambda path, good: path.write_text("<!DOCTYPE html>\n<title>Not found</title>\n"),
    "folder": lambda path, good: path.mkdir(),
}
OUTPUT = ["-o", "out.engine", "--device", "cpu"]


def damages(*, without=()):
    return pytest.mark.parametrize("damage", [name for name in DAMAGE if name not in without])


@pytest.fixture
def damaged(tmp_path, damage):
    """Make a damaged copy of a good file."""

    def make(good):
        path = tmp_path / f"damaged{good.suffix}"
        DAMAGE[damage](path, good.read_bytes())
        return path

    return make


@pytest.fixture
def assert_refused(kiln, tmp_path):
    def check(culprit, *arguments):
        files_before = set(tmp_path.rglob("*"))
        message = kiln.error(*arguments)
        assert culprit.name in message.splitlines()[0]
        assert {path for path in tmp_path.rglob("*") if path.is_file()} <= files_before

    return check


@damages()
def test_damaged_onnx(assert_refused, damaged, tmp_path):
    model = damaged(write_small_network(tmp_path / "good.onnx"))
    assert_refused(model, "build", model, *OUTPUT)
    assert_refused(model, "inspect", model)


@damages()
def test_damaged_uff(assert_refused, damaged, tmp_path):
    model = damaged(detectnet(random_array(1, 3, 16, 16)).save(tmp_path / "good.uff"))
    assert_refused(model, "build", model, *OUTPUT)
    assert_refused(model, "inspect", model)


# A cfg is text without an end mark, so a late cut can leave a valid one.
@damages(without=["cut-midway", "cut-late"])
def test_damaged_cfg(assert_refused, damaged):
    cfg = damaged(DEMO_CFG)
    assert_refused(cfg, "build", cfg, DEMO_WEIGHTS, *OUTPUT)


@damages()
def test_damaged_weights(assert_refused, damaged, pictures):
    weights = damaged(DEMO_WEIGHTS)
    assert_refused(weights, "build", DEMO_CFG, weights, *OUTPUT)
    assert_refused(weights, "detect", DEMO_CFG, weights, "--data", pictures)


@damages()
def test_damaged_engine(assert_refused, damaged, demo_engine, pictures, tmp_path):
    engine = damaged(demo_engine)
    np.save(tmp_path / "x.npy", random_array(1, *DEMO_INPUT_SHAPE))
    assert_refused(engine, "run", engine, "--input", "x.npy", "--save", "out")
    assert_refused(engine, "bench", engine)
    assert_refused(engine, "inspect", engine)
    assert_refused(engine, "detect", engine, "--data", pictures)


@damages()
def test_damaged_tensor(assert_refused, damaged, demo_engine, tmp_path):
    np.save(tmp_path / "good.npy", random_array(1, *DEMO_INPUT_SHAPE))
    tensor = damaged(tmp_path / "good.npy")
    assert_refused(tensor, "run", demo_engine, "--input", tensor, "--save", "out")


# A picture that lacks only its last byte still has all of its pixels.
@damages(without=["cut-late"])
@pytest.mark.parametrize("name", ["street-000.png", "street-001.jpg"])
def test_damaged_picture(assert_refused, damaged, demo_engine, pictures, name):
    picture = damaged(pictures / name)
    assert_refused(picture, "detect", demo_engine, "--data", picture)


@pytest.mark.parametrize("place", [0, 0.0001, 0.001, 0.01, 0.5, 1])
def test_one_flipped_bit_in_an_engine(assert_refused, demo_engine, tmp_path, place):
    contents = bytearray(demo_engine.read_bytes())
    contents[round(place * (len(contents) - 1))] ^= 0x10
    engine = tmp_path / "flipped.engine"
    engine.write_bytes(contents)
    assert_refused(engine, "bench", engine)


def test_files_of_the_wrong_kind(assert_refused, demo_engine, pictures, tmp_path):
    model, picture = write_small_network(tmp_path / "small.onnx"), pictures / "street-000.png"
    for not_a_model in (picture, DEMO_WEIGHTS, demo_engine):
        assert_refused(not_a_model, "build", not_a_model, *OUTPUT)
    for not_weights in (picture, model, demo_engine, DEMO_CFG):
        assert_refused(not_weights, "build", DEMO_CFG, not_weights, *OUTPUT)
    for not_an_engine in (picture, model, DEMO_WEIGHTS):
        assert_refused(not_an_engine, "bench", not_an_engine)


def test_cfg_without_weights(assert_refused):
    assert_refused(DEMO_CFG, "build", DEMO_CFG, *OUTPUT)


def test_output_that_cannot_be_written(kiln, tmp_path):
    (tmp_path / "a-file").touch()
    assert "a-file" in kiln.error("build", DEMO_CFG, DEMO_WEIGHTS, "-o", "a-file/out.engine")


def test_failed_build_keeps_the_old_engine(kiln, demo_engine, tmp_path):
    shutil.copy(demo_engine, tmp_path / "out.engine")
    (tmp_path / "short.weights").write_bytes(DEMO_WEIGHTS.read_bytes()[:1000])
    kiln.error("build", DEMO_CFG, "short.weights", *OUTPUT)
    assert (tmp_path / "out.engine").read_bytes() == demo_engine.read_bytes()


def test_unsupported_onnx_operators_are_listed_at_once(kiln, tmp_path):
    nodes = [
        helper.make_node("Glaze", ["x"], ["a"], domain="example.pottery"),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("RandomNormalLike", ["b"], ["c"]),
        helper.make_node("Anneal", ["c"], ["y"], domain="example.pottery"),
    ]
    model = write_graph(tmp_path / "odd.onnx", nodes, ["x"], ["y"], domains=["example.pottery"])
    message = kiln.error("build", model, *OUTPUT)
    expected = ["odd.onnx", "Glaze", "RandomNormalLike", "Anneal"]
    assert [word for word in expected if word not in message] == []


def test_unsupported_darknet_sections_are_listed_at_once(kiln, tmp_path):
    convolution = "[convolutional]\nfilters=4\nactivation=linear\n"
    sections = ["[net]\nwidth=32\nheight=32\nchannels=3\n", convolution, "[crnn]\n", convolution]
    (tmp_path / "odd.cfg").write_text("".join([*sections, "[conv_lstm]\n"]))
    message = kiln.error("build", "odd.cfg", "--random-weights", *OUTPUT)
    assert [word for word in ("odd.cfg", "crnn", "conv_lstm") if word not in message] == []
