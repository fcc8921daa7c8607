"""--calib with other tools' tables. Where each scale belongs is worked out here, anew."""

import json
import re
import resource
import struct
from collections import Counter
from itertools import pairwise

import numpy as np
import onnx
import pytest

import uff_networks
from models import DEMO_CFG, DEMO_WEIGHTS, random_array, write_graph
from onnx_builder import Net
from targets import Target

CPU_INT8 = Target("cpu", "int8")
SMALL = ["--random-weights", "--shape", "1x3x64x64"]
YOLOV3_WEIGHTS_BYTES = 248_007_048

# The cfg, the scheme, and the words that name it.
DARKNET_TABLES = {
    "yolov3-calibration.table.trt5.1": ("yolov3", "deepstream4", "DeepStream 4"),
    "yolov3-calibration.table.trt7.0": ("yolov3", "deepstream5", "DeepStream 5"),
    "calib_yolov3-int8-608.bin": ("yolov3", "onnx", "yolov3_onnx"),
    "calib_yolov4-int8-608.bin": ("yolov4", "onnx", "yolov3_onnx"),
    "yolov2-calibration.table.trt4": ("yolov2", "trt4", "TensorRT 4"),
    "yolov3-tiny-calibration.table.trt5.0": ("yolov3-tiny", "trt5.0", "TensorRT 5.0"),
}
CAFFE_TABLES = {
    "resnet10_cal_trt.bin": "resnet10",
    "trailnet_int8_calib.cache": "TrailNet_SResNet-18",
}


def read_scales(path):
    entries = (line.rsplit(": ", 1) for line in path.read_text().splitlines()[1:])
    return {name: struct.unpack(">f", bytes.fromhex(bits.zfill(8)))[0] for name, bits in entries}


def write_table(path, scales):
    lines = [f"{name}: {struct.pack('>f', scale).hex()}\n" for name, scale in scales.items()]
    path.write_text("TRT-7000-EntropyCalibration2\n" + "".join(lines))
    return path


def distinct_scales(names):
    return {name: (64 + index) / 4096 for index, name in enumerate(names)}


def read_sections(cfg):
    """Each with its options and "type". [net] is number 0."""
    sections = []
    for line in cfg.read_text().splitlines():
        line = re.sub(r"\s|[#;].*", "", line)
        if line.startswith("["):
            sections.append({"type": line[1:-1]})
        elif line:
            sections[-1].setdefault(*line.split("=", 1))
    return sections


def own_name(sections, number):
    kind = sections[number]["type"].replace("convolutional", "conv")
    return f"{kind}_{number}" if number else "data"


def stages(sections, number):
    """Our names for the results of a section, in order."""
    name = own_name(sections, number)
    return [f"{name}/raw", f"{name}/bn", name] if "batch_normalize" in sections[number] else [name]


def deepstream_layers(sections, scheme):
    """Our name for the result of each layer that the sample makes, or None."""
    layers = [None, "data"] if scheme in ("deepstream4", "trt5.0") else []
    for number, section in enumerate(sections[1:], 1):
        if section["type"] == "upsample":
            layers += [None, None, None]
        if section["type"] in ("yolo", "region"):
            layers.append(None)
        elif section["type"] != "route" or "," in section["layers"] or scheme == "deepstream5":
            layers += stages(sections, number)
    return layers


def onnx_names(sections):
    """Ours by those of yolov3_onnx."""
    names = {}
    for number, section in enumerate(sections):
        stem = f"{number:03}_{section['type']}"
        activation = {"leaky": "_lrelu", "mish": "_mish"}.get(section.get("activation"))
        suffixes = ["", "_bn", activation] if "batch_normalize" in section else [""]
        theirs = [stem + suffix for suffix in suffixes]
        names.update(zip(theirs, stages(sections, number), strict=True))
    return names


def expected_scales(sections, scheme, table):
    if scheme == "onnx":
        names = onnx_names(sections)
        return {names[name]: scale for name, scale in table.items() if name in names}
    layers = deepstream_layers(sections, scheme)
    scales = {} if "data" in layers else {"data": table["data"]}
    for name, scale in table.items():
        if found := re.fullmatch(r"\(Unnamed (?:Layer\* (\d+)\) .*|ITensor\* (\d+)\))", name):
            scales[layers[int(found[1]) if found[1] else int(found[2]) - 1]] = scale
    scales.pop(None, None)
    return scales


def thinned(cfg, folder):
    """The same sections with a sixteenth of the filters. No scheme's names depend on those."""
    text = re.sub(
        r"(?m)^filters=(32|64|128|256|512|1024)\s*$",
        lambda found: f"filters={int(found[1]) // 16}",
        cfg.read_text(),
    )
    (folder / cfg.name).write_text(text)
    return folder / cfg.name


def translate(kiln, model, table, *flags, shape=(1, 3, 64, 64)):
    """The table under the model's names, and what was said about it."""
    np.save(kiln.folder / "sample.npy", random_array(*shape))
    flags = ["--calib", table, "--data", "sample.npy", "--float-budget", 0, *flags]
    result = kiln.call("calibrate", model, "-o", "own.table", "--device", "cpu", *flags)
    return read_scales(kiln.folder / "own.table"), result.stderr


def convolutions(kiln, engine):
    layers = kiln.json("inspect", engine)["layers"]
    return {layer["name"]: layer for layer in layers if layer["operation"].startswith("Conv")}


def precisions(layers):
    return Counter(layer["precision"] for layer in layers.values())


def input_scale(layer):
    return np.float32(layer["inputs"][0]["scale"])


def assert_scales_reach_the_convolutions(layers, sections, scales):
    numbers = [n for n, section in enumerate(sections) if section["type"] == "convolutional"]
    assert precisions(layers) == {"int8": len(numbers)}
    routed = {
        reference + (number if reference < 0 else 1)
        for number, section in enumerate(sections)
        if section["type"] == "route"
        for reference in map(int, section["layers"].split(","))
    }
    for number in numbers:
        scale, source = input_scale(layers[f"conv_{number}"]), number - 1
        if (
            sections[source]["type"] in ("net", "convolutional", "shortcut")
            and source not in routed
        ):
            assert scale == np.float32(scales[own_name(sections, source)]), number
        else:
            # Tensors that are moved into one another share one of their scales.
            assert scale in np.float32(list(scales.values())), number


def refusal(kiln, model, table, weights="--random-weights"):
    flags = [weights, "--calib", table, *CPU_INT8.flags]
    message = kiln.error("build", model, *flags, "-o", "refused.engine")
    assert f"{table}: this table is of another network" in message
    assert not (kiln.folder / "refused.engine").exists()
    return message


def test_the_numbering_here_meets_the_known_points_of_yolov3(corpus):
    sections = read_sections(corpus / "darknet" / "yolov3.cfg")
    for scheme, points in {
        "deepstream4": {"conv_1/raw": 2, "conv_1": 4, "conv_82": 199, "upsample_86": 207},
        "deepstream5": {"conv_1": 2, "conv_82": 197, "route_84": 199, "upsample_86": 206},
    }.items():
        layers = deepstream_layers(sections, scheme)
        assert (len(layers), layers.index("conv_106")) == (257, 255)
        assert {name: layers.index(name) for name in points} == points


@pytest.mark.parametrize("table", DARKNET_TABLES)
def test_each_scale_of_a_darknet_table_lands_on_its_tensor(kiln, corpus, table):
    network, scheme, words = DARKNET_TABLES[table]
    cfg = thinned(corpus / "darknet" / f"{network}.cfg", kiln.folder)
    expected = expected_scales(read_sections(cfg), scheme, read_scales(corpus / "calib" / table))
    scales, notes = translate(kiln, cfg, corpus / "calib" / table, *SMALL)
    assert scales == expected
    assert 127 * scales["data"] == pytest.approx(1, abs=0.01)
    assert f"{words} names; matched {len(expected)} tensors" in notes.replace(
        " YOLO names", " names"
    )
    assert "ignoring" not in notes


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize("table", DARKNET_TABLES)
def test_a_darknet_table_gives_every_convolution_its_scales(kiln, corpus, table, batch):
    network, scheme, _ = DARKNET_TABLES[table]
    cfg = thinned(corpus / "darknet" / f"{network}.cfg", kiln.folder)
    path = corpus / "calib" / table
    engine = kiln.build([cfg], CPU_INT8, *SMALL, "--batch", batch, "--calib", path)
    sections = read_sections(cfg)
    scales = expected_scales(sections, scheme, read_scales(path))
    assert_scales_reach_the_convolutions(convolutions(kiln, engine), sections, scales)


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize("table", CAFFE_TABLES)
def test_a_caffe_table_gives_every_convolution_its_scales(kiln, corpus, table, batch):
    prototxt = corpus / "caffe" / f"{CAFFE_TABLES[table]}.prototxt"
    path = corpus / "calib" / table
    engine = kiln.build([prototxt], CPU_INT8, "--random-weights", "--batch", batch, "--calib", path)
    layers, scales = convolutions(kiln, engine), read_scales(path)
    blocks = re.split(r"\blayer\s*{", prototxt.read_text())[1:]
    fields = [dict(reversed(re.findall(r'(\w+): *"(.*?)"', block))) for block in blocks]
    pooled = {layer["top"]: layer["bottom"] for layer in fields if layer["type"] == "Pooling"}
    bottoms = {layer["name"]: layer["bottom"] for layer in fields if layer["type"] == "Convolution"}
    assert bottoms
    for name, bottom in bottoms.items():
        assert layers[name]["precision"] == "int8"
        assert input_scale(layers[name]) in (scales[bottom], scales.get(pooled.get(bottom)))


def test_trailnets_numbered_tensors_are_the_stages_of_its_blobs(kiln, corpus):
    prototxt = corpus / "caffe" / "TrailNet_SResNet-18.prototxt"
    path = corpus / "calib" / "trailnet_int8_calib.cache"
    scales, _ = translate(kiln, prototxt, path, "--random-weights", shape=(1, 3, 180, 320))
    table = read_scales(path)
    layers = re.findall(r'layer\s*{\s*name: "(.*?)"', prototxt.read_text())
    expected = {}
    for name, scale in table.items():
        if found := re.fullmatch(r"\(Unnamed ITensor\* (\d+)\)", name):
            expected[layers[int(found[1]) - 1]] = scale
        elif not name.endswith(" copy"):
            expected[name] = scale
    assert scales == expected
    assert scales["res1_1_sum"] == table["(Unnamed ITensor* 12)"]


@pytest.mark.parametrize(
    "network", ["yolov2", "yolov3", "yolov3-tiny", "yolov4", *CAFFE_TABLES.values()]
)
def test_every_table_of_another_network_is_refused(kiln, corpus, network):
    if network.startswith("yolo"):
        model = thinned(corpus / "darknet" / f"{network}.cfg", kiln.folder)
    else:
        model = corpus / "caffe" / f"{network}.prototxt"
    networks = CAFFE_TABLES | {table: row[0] for table, row in DARKNET_TABLES.items()}
    others = [path for path in (corpus / "calib").iterdir() if networks.get(path.name) != network]
    assert len(others) >= 10
    for path in others:
        refusal(kiln, model, path)


@pytest.mark.parametrize(("version", "scheme"), [("5.1", "DeepStream 4"), ("7.0", "DeepStream 5")])
def test_a_refusal_names_the_tables_own_scheme(kiln, corpus, version, scheme):
    cfg = corpus / "models/yolo-fastest-1.1/yolo-fastest-1.1.cfg"
    table = corpus / "calib" / f"yolov3-calibration.table.trt{version}"
    assert f"as {scheme} YOLO counts" in refusal(kiln, cfg, table)


def test_the_resnet10_table_is_refused_for_yolov3_within_a_second(kiln, corpus):
    def processor_seconds():
        """Unlike the clock, this does not count the tests that run beside this one."""
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    weights = kiln.folder / "zeros.weights"
    with weights.open("wb") as file:
        file.write(struct.pack("<3iq", 0, 2, 0, 0))
        file.truncate(YOLOV3_WEIGHTS_BYTES)
    cfg, table = corpus / "darknet" / "yolov3.cfg", corpus / "calib" / "resnet10_cal_trt.bin"
    start = processor_seconds()
    message = refusal(kiln, cfg, table, weights)
    assert processor_seconds() - start < 1
    assert "'input_1'" in message
    assert "'conv_1'" in message


@pytest.mark.parametrize(
    "table",
    [
        "ssd_mobilenet_uff_trt6.cache",
        "tlt_detectnet_v2_cal.bin",
        "tlt_yolov3_cal.bin",
        "trafficcamnet_onnx_cal_trt.bin",
        "yolo_pytorch_onnx_trt8.5.table",
    ],
)
def test_a_table_whose_model_is_not_in_the_corpus_is_read_whole(kiln, corpus, table):
    """The stand-in is a chain of tensors with the table's names."""
    scales = read_scales(corpus / "calib" / table)
    made_by_tensorrt = re.compile(r"\(Unnamed .*|ONNXTRT_.*|.*_output|BatchedNMS.*")
    names = [name for name in scales if not made_by_tensorrt.fullmatch(name)]
    nodes = [onnx.helper.make_node("Tanh", [a], [b]) for a, b in pairwise(names)]
    model = write_graph(kiln.folder / "chain.onnx", nodes, names[:1], names[-1:])
    translated, _ = translate(kiln, model, corpus / "calib" / table, shape=(1, 4, 6, 6))
    assert translated == {name: scales[name] for name in names}


@pytest.fixture
def demo_table(tmp_path):
    """For the demo's detector, as if it had been calibrated through yolov3_onnx."""
    names = onnx_names(read_sections(DEMO_CFG))
    return write_table(tmp_path / "demo.table", distinct_scales(names))


def test_a_generated_table_gives_every_convolution_its_scales(kiln, demo_table):
    engine = kiln.build([DEMO_CFG, DEMO_WEIGHTS], CPU_INT8, "--calib", demo_table)
    sections = read_sections(DEMO_CFG)
    scales = expected_scales(sections, "onnx", read_scales(demo_table))
    assert_scales_reach_the_convolutions(convolutions(kiln, engine), sections, scales)


def test_how_a_table_is_written_does_not_change_the_engine(kiln, demo_table):
    def build(text):
        (kiln.folder / "other.bin").write_bytes(text.encode())
        return kiln.build([DEMO_CFG, DEMO_WEIGHTS], CPU_INT8, "--calib", "other.bin").read_bytes()

    header, *lines = demo_table.read_text().splitlines()
    ranges = {name: 127 * scale for name, scale in read_scales(demo_table).items()}
    engine = build("\n".join([header, *lines]))
    assert build("\ufeff" + "\r\n\r\n".join([header, *lines, ""])) == engine
    assert build("\n".join(["1", *reversed(lines)])) == engine
    assert build(json.dumps({"tensor_scales": ranges}, indent=4)) == engine
    assert build("\n".join([header, *lines, "000_net: 3c010204"])) != engine


def test_a_layer_without_a_scale_stays_in_floating_point_and_is_listed(kiln):
    net = Net(8, 6, 6)
    first = net.conv(net.input, 8, 3)
    second = net.conv(first, 8, 3)
    net.output(net.conv(second, 8, 3))
    onnx.save(net.model(), kiln.folder / "model.onnx")
    table = write_table(kiln.folder / "a.table", {"input": 0.25, f"{second.name}:0": 0.5})
    result = kiln.call("build", "model.onnx", "-o", "a.engine", *CPU_INT8.flags, "--calib", table)
    layers = convolutions(kiln, "a.engine")
    assert [layer["precision"] for layer in layers.values()] == ["int8", "fp32", "int8"]
    assert list(layers)[1] in result.stdout + result.stderr


@pytest.mark.parametrize("order", ["NC+", "N+C"])
def test_the_names_of_a_uff_model_outlast_its_transposes(kiln, order):
    net = uff_networks.Network(random_array(1, 3, 8, 8), order)
    first = net.block(net.x, 8)
    second = net.block(first, 8)
    net.finish(net.conv(second, 8, 1))
    net.save(kiln.folder / "model.uff")
    scales = distinct_scales(signal.name for signal in (net.x, first, second))
    table = write_table(kiln.folder / "a.table", scales)
    layers = convolutions(kiln, kiln.build(["model.uff"], CPU_INT8, "--calib", table))
    assert [input_scale(layer) for layer in layers.values()] == list(scales.values())
