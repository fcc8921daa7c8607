"""The page of `kiln inspect --html`. The tests of what it draws need Chromium."""

import json
import random
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from html.parser import HTMLParser
from itertools import combinations

import pytest
from onnx import helper

from models import DEMO_CFG, DEMO_HEAD_SHAPES, write_graph
from targets import CPU_FP32

MARKUP_NAMES = [
    "</script><h1>a</h1>",
    "<!--<script>",
    "\"'><img src=x>",
    "&amp; {{script}}",
    "街道",
]


@dataclass
class Element:
    tag: str
    attributes: dict
    text: str = ""
    classes: set = field(default_factory=set)


class Document(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements = []
        self._open = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        element = Element(tag, dict(attributes))
        element.classes = set(element.attributes.get("class", "").split())
        self.elements.append(element)
        if tag not in ("meta", "input"):
            self._open.append(element)

    def handle_endtag(self, tag):
        assert self._open.pop().tag == tag

    def handle_data(self, data):
        for element in self._open:
            element.text += data

    def find(self, tag, *classes):
        return [each for each in self.elements if each.tag == tag and each.classes >= set(classes)]

    def node_names(self):
        return [name.text for name in self.find("span", "name")]

    def edges(self):
        return [path.attributes for path in self.find("path") if "data-from" in path.attributes]

    def named_edges(self):
        names = self.node_names()
        return {(names[int(e["data-from"])], names[int(e["data-to"])]) for e in self.edges()}


@pytest.fixture
def write_page(kiln, tmp_path):
    def write(source):
        kiln.call("inspect", source, "--html", "page.html")
        return tmp_path / "page.html"

    return write


@pytest.fixture
def render(write_page, tmp_path):
    """The page as it is once its scripts have run."""
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("Chromium is not installed")

    def run(source):
        # Chromium's sandbox refuses to start as root, as in a container.
        flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
        flags += ["--enable-logging=stderr", f"--user-data-dir={tmp_path / 'browser'}"]
        command = [browser, *flags, write_page(source).as_uri()]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        assert ":CONSOLE" not in result.stderr
        return Document(result.stdout)

    return run


@pytest.fixture
def markup_model(tmp_path):
    """Its file, its layers and its tensors are named like markup, and its input is not UTF-8."""
    tensors = ["in??", *MARKUP_NAMES]
    nodes = [
        helper.make_node("Softmax", [source], [name], name=name)
        for source, name in zip(tensors, MARKUP_NAMES, strict=False)
    ]
    path = write_graph(tmp_path / "<b>&lt;.onnx", nodes, tensors[:1], tensors[-1:])
    path.write_bytes(path.read_bytes().replace(b"in??", b"in\xff\xc0"))
    return path


def box_of(node):
    left, top, width, height = map(float, re.findall(r"([\d.]+)px", node.attributes["style"]))
    return left, top, left + width, top + height


def overlap(a, b):
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def boxes_around(path):
    """A box around each piece of an edge."""
    x = y = 0
    for command, numbers in re.findall(r"([MVC])([\d. ]+)", path):
        values = [float(number) for number in numbers.split()]
        to_x, to_y = (x, values[0]) if command == "V" else values[-2:]
        if command != "M":
            yield min(x, to_x), y, max(x, to_x), to_y
        x, y = to_x, to_y


def test_the_page_is_self_contained_and_repeats(write_page, demo_engine):
    text = write_page(demo_engine).read_text()
    assert write_page(demo_engine).read_text() == text
    assert not any({"src", "href"} & set(each.attributes) for each in Document(text).elements)
    assert set(re.findall(r"https?://[\w./]+", text)) == {"http://www.w3.org/2000/svg"}
    assert "default-src 'none'" in text


def test_names_do_not_become_markup(write_page, markup_model):
    document = Document(write_page(markup_model).read_text(encoding="utf-8"))
    [heading] = document.find("h1")
    assert heading.text.endswith("<b>&lt;.onnx")
    data, _ = document.find("script")
    assert "<" not in data.text
    assert [layer["name"] for layer in json.loads(data.text)["layers"]] == MARKUP_NAMES


def test_names_are_drawn_as_text(render, markup_model):
    document = render(markup_model)
    assert set(document.node_names()) == {"in\\xff\\xc0", *MARKUP_NAMES}
    assert len(document.find("h1")) == 1
    assert not document.find("img")


def test_an_engine_shows_its_layers_and_memory(kiln, render, demo_engine):
    document = render(demo_engine)
    layers = kiln.json("inspect", demo_engine)["layers"]
    assert len(document.find("div", "node", "fp32")) == len(layers)
    assert len(document.find("tr", "fp32")) == len(layers)
    assert {(f"{head}/copy", head) for head in DEMO_HEAD_SHAPES} <= document.named_edges()
    assert "2x39x12x20" in [cell.text for cell in document.find("td")]
    assert document.find("rect", "buffer")
    parts_of_file = re.findall(r"B([\d,]+) B", document.find("table", "plain")[1].text)
    assert sum(int(size.replace(",", "")) for size in parts_of_file) == demo_engine.stat().st_size


def test_outputs_that_are_joined_in_place_have_their_parts(kiln, render, tmp_path):
    nodes = [
        helper.make_node("Relu", ["x"], ["a"], name="a"),
        helper.make_node("Sigmoid", ["x"], ["b"], name="b"),
        helper.make_node("Concat", ["a", "b"], ["y"], axis=1),
    ]
    document = render(
        kiln.build([write_graph(tmp_path / "join.onnx", nodes, ["x"], ["y"])], CPU_FP32)
    )
    assert document.named_edges() == {("x", "a"), ("x", "b"), ("a", "y"), ("b", "y")}


def test_a_model_has_no_memory_to_show(write_page):
    data, _ = Document(write_page(DEMO_CFG).read_text()).find("script")
    assert not {"recipe", "file", "arena"} & set(json.loads(data.text))


def test_a_tangled_graph_has_every_edge_and_nothing_overlaps(render, tmp_path):
    generator = random.Random(1)
    names = ["x"]
    nodes = []
    for index in range(120):
        sources = [generator.choice(names[-3:]), generator.choice(names[-30:])]
        names.append(f"sum{index}")
        nodes.append(helper.make_node("Add", sources, names[-1:], name=names[-1]))
    edges = {(source, node.name) for node in nodes for source in node.input}
    outputs = sorted(set(names) - {source for source, _ in edges})
    document = render(write_graph(tmp_path / "tangle.onnx", nodes, ["x"], outputs))

    assert document.named_edges() == edges | {(name, name) for name in outputs}
    boxes = [box_of(node) for node in document.find("div", "node")]
    assert not any(overlap(a, b) for a, b in combinations(boxes, 2))
    pieces = {piece for edge in document.edges() for piece in boxes_around(edge["d"])}
    assert len(pieces) >= len(edges)
    assert not any(overlap(piece, box) for piece in pieces for box in boxes)
