"""Writes UFF files, field by field, as NVIDIA's converter lays them out."""

import struct
from pathlib import Path

import numpy as np

from wire_format import field, varint

RUN = 2**31 - 1  # After 2: all the spatial axes.
ORDERS = {
    "N+C": [0, 2, RUN, 1],
    "NC+": [0, 1, 2, RUN],
    "+CK": [2, RUN, 1, 0],
    "+KC": [2, RUN, 0, 1],
    "NC": [0, 1],
    "KC": [0, 1],
    "CK": [1, 0],
}
DATA_TYPES = {"int32": 0x10020, "int64": 0x10040, "float16": 0x20010, "float32": 0x20020}


def integers(values):
    return field(1, b"".join(map(varint, values)))


def entry(key, value):
    return field(1, key) + field(2, value)


def data(value):
    """A Data message; bytes are taken to be one already."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, np.dtype):
        return field(101, DATA_TYPES[value.name])
    if not isinstance(value, list | tuple):
        return field({str: 1, float: 3, bool: 5, int: 7}[type(value)], value)
    if any(isinstance(item, float) for item in value):
        return field(4, field(1, struct.pack(f"<{len(value)}d", *value)))
    return field(8, integers(value))


class Uff:
    def __init__(self):
        self.nodes = []
        self.references = {}

    def node(self, operation, name, inputs=(), orders=(), **fields):
        if orders:
            lists = [field(1, field(1, entry(-1, integers(ORDERS[order])))) for order in orders]
            key = "orders_" + "_".join(orders)
            fields["inputs_orders"] = self._reference(key, field(104, b"".join(lists)))
        parts = [field(1, name), *(field(2, source) for source in inputs), field(3, operation)]
        parts += [field(4, entry(key, data(value))) for key, value in fields.items()]
        self.nodes.append(b"".join(parts))
        return name

    def plugin(self, operation, name, inputs=(), **fields):
        """A custom node, whose fields are named as graphsurgeon names them."""

        def suffix(value):
            if isinstance(value, list):
                return "_u_flist" if isinstance(value[0], float) else "_u_ilist"
            return "_u_float" if isinstance(value, float) else "_u_int"

        typed = {key + suffix(value): value for key, value in fields.items()}
        return self.node(f"_{operation}", name, inputs, dtype=np.dtype("float32"), **typed)

    def input(self, name, shape):
        return self.node("Input", name, shape=shape, dtype=np.dtype("float32"))

    def const(self, name, array):
        values = self._reference(f"weights_{name}", field(9, array.tobytes()))
        return self.node("Const", name, shape=array.shape, dtype=array.dtype, values=values)

    def ints(self, values):
        return self.const(f"ints_{len(self.nodes)}", np.array(values, np.int32))

    def output(self, source):
        self.node("MarkOutput", f"MarkOutput_{len(self.nodes)}", [source])

    def to_bytes(self):
        """Like real files, it lists the nodes roughly from the outputs to the inputs."""
        graph = field(1, "main") + b"".join(field(2, node) for node in reversed(self.nodes))
        descriptor = field(1, "tensorflow_extension") + field(2, 1)
        references = [field(5, entry(key, value)) for key, value in self.references.items()]
        header = field(1, 1) + field(2, 1) + field(3, descriptor)
        return header + field(4, graph) + b"".join(references)

    def save(self, path):
        Path(path).write_bytes(self.to_bytes())
        return path

    def _reference(self, key, value):
        self.references[key] = value
        return field(100, key)
