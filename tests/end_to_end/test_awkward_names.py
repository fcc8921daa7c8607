"""Files and tensors may be called anything."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from comparison import assert_outputs_match
from models import DEMO_CFG, DEMO_NAMES, DEMO_WEIGHTS, random_array, write_graph
from targets import CPU_FP32

FILE_NAMES = ["two words", "straße-街道", 'it\'s "quoted"', "{0}%s\\n", "v1.2.final", "a=b,c"]
# Each with the stem of the file that it is saved as.
TENSOR_NAMES = {
    "/head/conv.1/Relu_output_0": "_head_conv.1_Relu_output_0",
    "Identity:0": "Identity_0",
    "../outside": ".._outside",
    'say "{}" %s\\': "say_______s_",
    "*/ #error\nline two": "____error_line_two",
    "758": "758",
}
X = random_array(1, 4, 6, 6) - 0.5


@pytest.mark.parametrize("name", FILE_NAMES)
def test_file_names(kiln, pictures, tmp_path, name):
    folder = tmp_path / name
    folder.mkdir()
    cfg, weights, _, picture = (
        shutil.copy(file, folder / f"{name}{file.suffix}")
        for file in (DEMO_CFG, DEMO_WEIGHTS, DEMO_NAMES, pictures / "street-000.png")
    )
    engine = folder / f"{name}.engine"
    kiln.call("build", cfg, weights, "-o", engine, *CPU_FP32.flags)
    [result] = kiln.json("detect", engine, "--data", picture, "--save", folder / "annotated")
    assert Path(result["file"]).name == picture.name
    assert result["objects"]
    assert [file.stem for file in (folder / "annotated").iterdir()] == [name]


def test_tensor_names(kiln, tmp_path, target):
    source = "serving/input 1:0"
    slopes = {name: (index + 1) / 8 for index, name in enumerate(TENSOR_NAMES)}
    nodes = [
        helper.make_node("LeakyRelu", [source], [name], name=name, alpha=slope)
        for name, slope in slopes.items()
    ]
    model = write_graph(tmp_path / "names.onnx", nodes, [source], TENSOR_NAMES)
    engine = kiln.build([model], target)

    assert [item["name"] for item in kiln.json("inspect", engine)["outputs"]] == list(TENSOR_NAMES)
    expected = {TENSOR_NAMES[name]: np.maximum(X, slope * X) for name, slope in slopes.items()}
    assert_outputs_match(kiln.run(engine, {source: X}, target), expected, target.tolerance)


def test_outputs_that_share_a_file_name_are_not_lost(kiln, tmp_path):
    nodes = [helper.make_node("Relu", ["x"], ["a/b"]), helper.make_node("Sigmoid", ["x"], ["a:b"])]
    engine = kiln.build(
        [write_graph(tmp_path / "twins.onnx", nodes, ["x"], ["a/b", "a:b"])], CPU_FP32
    )
    np.save(tmp_path / "x.npy", X)
    result = kiln.call("run", engine, "--input", "x.npy", "--save", "out", status=None)
    refused = result.returncode == 1 and "a/b" in result.stderr and "a:b" in result.stderr
    assert refused or len(list((tmp_path / "out").glob("*.npy"))) == 2
