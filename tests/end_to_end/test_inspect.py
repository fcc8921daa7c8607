"""kiln inspect."""

import json
import struct

import numpy as np
import onnx
import pytest

from models import DEMO_CFG, DEMO_HEAD_SHAPES, DEMO_WEIGHTS, write_small_network
from onnx_builder import Net
from targets import CPU_FP32


def test_every_byte_of_the_file_is_accounted_for(kiln, target):
    engine = kiln.build([write_small_network(kiln.folder / "m.onnx")], target)
    description = kiln.json("inspect", engine)
    parts = description["file_parts"]
    assert sum(parts.values()) == description["file_bytes"] == engine.stat().st_size
    (text_bytes,) = struct.unpack_from("<Q", engine.read_bytes(), 24)
    assert parts["recipe"] + parts["graph"] + parts["plan"] == text_bytes
    assert (parts["kernels"] > 0) == (target.device == "cuda")
    assert sum(description["weight_types"].values()) == parts["weights"]
    filters = [weight for weight in description["weights"] if len(weight["shape"]) == 4]
    size = {"fp32": 4, "fp16": 2}[target.precision]
    assert [(item["layer"], item["bytes"]) for item in filters] == [
        ("conv0", 8 * 3 * 3 * 3 * size),
        ("conv2", 5 * 8 * size),
    ]
    assert sum(description["arena_parts"].values()) == description["arena_bytes"]


def test_an_engine_has_the_shape_of_each_tensor_of_its_model(kiln):
    net = Net(3, 16, 16)
    stem = net.conv(net.input, 8, 3, 2, act="leaky")
    branch = net.conv(stem, 8, 3, act=None)
    net.output(net.conv(stem._replace(name=net.node("Add", [stem.name, branch.name])), 4, 3, 2))
    model = onnx.shape_inference.infer_shapes(net.model())
    onnx.save(model, kiln.folder / "m.onnx")
    expected = {
        value.name: [3, *(size.dim_value for size in value.type.tensor_type.shape.dim[1:])]
        for value in (*model.graph.input, *model.graph.value_info, *model.graph.output)
    }
    assert len(expected) == 7
    flags = [word for name in expected for word in ("--tensor", name)]
    engine = kiln.build(["m.onnx"], CPU_FP32, "--batch", 3)
    for subject in ([engine], ["m.onnx", "--batch", 3]):
        tensors = kiln.json("inspect", *subject, *flags)["tensors"]
        assert {tensor["name"]: tensor["shape"] for tensor in tensors} == expected


def test_layers_form_a_connected_graph(kiln, demo_engine):
    for subject in (demo_engine, DEMO_CFG):
        layers = kiln.json("inspect", subject)["layers"]
        for index, layer in enumerate(layers):
            assert layer["reads_layers"] or layer["reads_inputs"] == [0]
            assert all(source < index for source in layer["reads_layers"])


def test_one_tensor_as_text(kiln, demo_engine):
    lines = kiln.call("inspect", demo_engine, "--tensor", "conv_20").stdout.splitlines()
    shape = "x".join(map(str, (2, *DEMO_HEAD_SHAPES["conv_20"])))
    assert [line.split()[:3] for line in lines[1:]] == [["conv_20", "float32", shape]]
    assert "'conv_20'" in kiln.call("inspect", demo_engine, "--tensor", "cnv_20", status=2).stderr


def test_memory_as_text(kiln, demo_engine):
    text = kiln.call("inspect", demo_engine, "--memory").stdout
    memory = kiln.json("inspect", demo_engine, "--memory")
    assert f"{demo_engine.stat().st_size:,}" in text
    assert all(f"{buffer['bytes']:,}" in text for buffer in memory["buffers"])
    assert all(weight["layer"] in text for weight in memory["weights"])
    assert "is for an engine" in kiln.call("inspect", DEMO_CFG, "--memory", status=2).stderr


def test_page_is_written_but_not_over_the_engine(kiln):
    engine = kiln.build([DEMO_CFG, DEMO_WEIGHTS], CPU_FP32)
    assert "Wrote pages/a.html" in kiln.call("inspect", engine, "--html", "pages/a.html").stdout
    assert "conv_20" in (kiln.folder / "pages" / "a.html").read_text()
    before = engine.read_bytes()
    assert "is an input" in kiln.error("inspect", engine, "--html", engine)
    assert engine.read_bytes() == before


@pytest.mark.parametrize("metadata", [None, {"task": "detect"}], ids=["plain", "ultralytics"])
def test_tensorrt_engine_is_recognised(kiln, metadata):
    text = json.dumps(metadata).encode()
    prefix = struct.pack("<I", len(text)) + text if metadata else b""
    (kiln.folder / "t.engine").write_bytes(prefix + b"ftrt" + np.random.default_rng(0).bytes(999))
    for command in (["inspect"], ["bench"], ["diff", "t.engine"], ["build", "-o", "a.engine"]):
        message = kiln.error(*command, "t.engine")
        assert "t.engine: " in message
        assert "a TensorRT engine" in message
        assert "the model" in message


def test_the_nearest_name_is_suggested_first(kiln, demo_engine):
    result = kiln.call("inspect", demo_engine, "--tensor", "conv5", status=2)
    assert "near to that: 'conv_5'" in result.stderr
