"""Trained models that were exported for one size build at others, or say what pins them.

The reference is ONNX Runtime, on a copy of the model whose frozen sizes the test rewrites from what
it knows of that network.
"""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from comparison import assert_outputs_match, onnxruntime_outputs
from corpus_case import CorpusCase
from driver import shape_flag
from models import random_array
from targets import CPU_FP32


class PatchedModel:
    """An ONNX model that takes any size, and whose constants can be replaced."""

    def __init__(self, path):
        self.model = onnx.load(path)
        self.graph = self.model.graph
        self.constants = {tensor.name: tensor for tensor in self.graph.initializer}
        for node in self.nodes("Constant"):
            self.constants[node.output[0]] = node.attribute[0].t
        inputs = [value for value in self.graph.input if value.name not in self.constants]
        del self.graph.value_info[:]
        for value in (*inputs, *self.graph.output):
            value.type.tensor_type.ClearField("shape")

    def nodes(self, op_type):
        return [node for node in self.graph.node if node.op_type == op_type]

    def replace_constants(self, op_type, change):
        """Apply `change` to the list in each such node's second input, if that is a constant."""
        for name in {node.input[1] for node in self.nodes(op_type)} & self.constants.keys():
            tensor = self.constants[name]
            items = change(numpy_helper.to_array(tensor).tolist())
            tensor.CopyFrom(numpy_helper.from_array(np.array(items, np.int64), tensor.name))

    def replace_attribute(self, op_type, name, change):
        for node in self.nodes(op_type):
            (attribute,) = (each for each in node.attribute if each.name == name)
            attribute.ints[:] = change(list(attribute.ints))


def patch_fastestdet(model, height, width):
    def rewrite(target):
        if len(target) == 3:
            return [target[0], 2, target[2] * height * width // 352**2]
        return [*target[:3], target[3] * height // 352, target[4] * width // 352]

    model.replace_constants("Reshape", rewrite)


def patch_selfie_segmentation(model, height, width):
    def scale(sizes):
        return [sizes[0] * height // 256, sizes[1] * width // 256]

    model.replace_attribute("AveragePool", "kernel_shape", scale)
    model.replace_attribute("ConvTranspose", "output_shape", scale)
    model.replace_constants("Concat", scale)
    model.replace_constants("Reshape", lambda _: [1, height, width, 1])


def patch_super_resolution(model, height, width):
    targets = {6: [-1, 1, 3, 3, height, width], 4: [-1, 1, 3 * height, 3 * width]}
    model.replace_constants("Reshape", lambda target: targets[len(target)])


def patch_mobilenet(model, height, width):
    model.replace_attribute("AveragePool", "kernel_shape", lambda _: [height // 32, width // 32])


def stretched(array, shape):
    positions = (np.arange(new) * old // new for old, new in zip(array.shape, shape, strict=True))
    return array[np.ix_(*positions)]


# The new shape of the input, the axis of its height, and how to rewrite the model for it.
CASES = {
    "fastestdet": ((2, 3, 192, 416), 2, patch_fastestdet),
    "selfie-segmentation": ((2, 144, 320, 3), 1, patch_selfie_segmentation),
    "super-resolution": ((2, 1, 37, 50), 2, patch_super_resolution),
    "mobilenet-v1-0.25": ((2, 256, 96, 3), 1, patch_mobilenet),
}


@pytest.mark.parametrize("name", CASES)
def test_frozen_model_takes_another_size_and_batch(kiln, corpus, name):
    shape, height_axis, patch = CASES[name]
    case = CorpusCase(corpus, name)
    (path,) = case.model_files
    patched = PatchedModel(path)
    patch(patched, *shape[height_axis : height_axis + 2])
    reference = patched.model.SerializeToString()
    ((input_name, picture),) = case.inputs().items()
    batch = stretched(np.concatenate([picture, np.flip(picture, height_axis + 1)]), shape)
    samples = [onnxruntime_outputs(reference, {input_name: x[np.newaxis]}) for x in batch]
    expected = {key: np.concatenate([sample[key] for sample in samples]) for key in samples[0]}

    flags = shape_flag(input_name, shape)
    built = kiln.call("build", path, "-o", "model.engine", *CPU_FP32.flags, *flags)
    assert built.stderr.count("re-derived") == 1
    outputs = kiln.run("model.engine", {input_name: batch}, CPU_FP32)
    assert_outputs_match(outputs, expected, CPU_FP32.tolerance)
    described = kiln.json("inspect", path, *flags)["outputs"]
    assert {port["name"]: tuple(port["shape"]) for port in described} == {
        key: array.shape for key, array in expected.items()
    }


@pytest.mark.parametrize(
    ("name", "shape", "nearest"),
    [
        ("fastestdet", "1x3x368x352", "1x3x352x352 and 1x3x384x352"),
        ("selfie-segmentation", "1x256x250x3", "1x256x240x3 and 1x256x256x3"),
    ],
)
def test_size_that_the_strides_do_not_allow_gets_neighbours(kiln, corpus, name, shape, nearest):
    files = CorpusCase(corpus, name).model_files
    assert f"sizes that work are {nearest}" in kiln.error("inspect", *files, "--shape", shape)
    for suggested in nearest.split(" and "):
        kiln.build(files, CPU_FP32, "--shape", suggested)


def test_convolutional_caffe_model_takes_any_size(kiln, corpus):
    prototxt = corpus / "caffe" / "resnet10.prototxt"
    outputs = kiln.json("inspect", prototxt, "--shape", "1x3x544x960")["outputs"]
    assert sorted(port["shape"] for port in outputs) == [[1, 4, 34, 60], [1, 16, 34, 60]]


@pytest.mark.parametrize(
    ("own", "layer", "side"),
    [
        (7, 'type: "Pooling" pooling_param { pool: AVE kernel_size: 7 }', 8),
        (16, 'type: "Pooling" pooling_param { pool: AVE kernel_size: 4 stride: 4 }', 8),
        (16, 'type: "Interp" interp_param { height: 64 width: 64 }', 64),
        (16, 'type: "Power" power_param { scale: 0.0625 }', 32),
        (16, 'type: "Reshape" reshape_param { shape { dim: 0 dim: -1 dim: 16 dim: 16 } }', 16),
    ],
)
def test_numbers_of_a_prototxt_mean_what_they_say(kiln, tmp_path, own, layer, side):
    prototxt = tmp_path / "net.prototxt"
    prototxt.write_text(f"""
        input: "data" input_shape {{ dim: 1 dim: 3 dim: {own} dim: {own} }}
        layer {{ name: "a" bottom: "data" top: "a" type: "Convolution"
                 convolution_param {{ num_output: 4 kernel_size: 1 }} }}
        layer {{ name: "b" bottom: "a" top: "b" {layer} }}""")
    (output,) = kiln.json("inspect", prototxt, "--shape", f"1x3x{2 * own}x{2 * own}")["outputs"]
    assert output["shape"][2:] == [side, side]


def write_model(folder, nodes, output, shape, **constants):
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)]
    outputs = [helper.make_empty_tensor_value_info(output)]
    tensors = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "graph", inputs, outputs, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def test_standardised_weights_take_another_size(kiln, tmp_path):
    statistics = ["gain", "bias", "old_mean", "old_variance"]
    results = ["rows", "mean", "variance"]
    nodes = [
        helper.make_node("BatchNormalization", ["raw", *statistics], results, training_mode=1),
        helper.make_node("Reshape", ["rows", "target"], ["weights"]),
        helper.make_node("Conv", ["x", "weights"], ["y"]),
    ]
    constants = {
        "raw": random_array(1, 4, 27),
        "gain": random_array(4, seed=1),
        "bias": random_array(4, seed=2),
        "old_mean": random_array(4, seed=3),
        "old_variance": random_array(4, seed=4),
        "target": np.array([4, 3, 3, 3]),
    }
    x = random_array(2, 3, 5, 12)
    expected = onnxruntime_outputs(
        write_model(tmp_path, nodes, "y", x.shape, **constants), {"x": x}
    )
    model = write_model(tmp_path, nodes, "y", (1, 3, 8, 8), **constants)
    engine = kiln.build([model], CPU_FP32, *shape_flag("x", x.shape))
    assert_outputs_match(kiln.run(engine, {"x": x}, CPU_FP32), expected, CPU_FP32.tolerance)


def test_tiled_value_follows_the_map_that_it_joins(kiln, tmp_path):
    nodes = [
        helper.make_node("GlobalMaxPool", ["x"], ["peak"]),
        helper.make_node("Tile", ["peak", "repeats"], ["tiled"]),
        helper.make_node("Concat", ["x", "tiled"], ["joined"], axis=1),
    ]

    def save(output):
        return write_model(tmp_path, nodes, output, (1, 3, 8, 8), repeats=np.array([1, 1, 8, 8]))

    x = random_array(2, 3, 5, 12)
    flags = shape_flag("x", x.shape)
    message = kiln.error("build", save("tiled"), "-o", "out.engine", *flags)
    assert "its 8 rows may be a fixed number" in message
    engine = kiln.build([save("joined")], CPU_FP32, *flags)
    peaks = np.broadcast_to(x.max((2, 3), keepdims=True), x.shape)
    expected = {"joined": np.concatenate([x, peaks], 1)}
    assert_outputs_match(kiln.run(engine, {"x": x}, CPU_FP32), expected, CPU_FP32.tolerance)


def test_single_shot_detector_gets_priors_for_the_new_size(kiln, corpus):
    files = CorpusCase(corpus, "wechat-qr-detect").model_files
    layers = kiln.json("inspect", *files, "--shape", "1x1x192x320")["layers"]
    shapes = {layer["name"]: layer["shape"] for layer in layers}
    boxes = shapes["mbox_conf_reshape"][1]
    assert (shapes["mbox_loc"], shapes["mbox_priorbox"]) == ([1, 4 * boxes], [1, 2, 4 * boxes])


def test_fully_connected_layer_pins_the_size(kiln, corpus):
    files = CorpusCase(corpus, "lenet-mnist").model_files
    # 8x2 cells are as many as the 4x4 that the weights were trained on.
    message = kiln.error("build", *files, "-o", "out.engine", "--shape", "1x1x44x20")
    assert "'ip1': its weights are made for 50x4x4 features, and this size gives 50x8x2" in message
