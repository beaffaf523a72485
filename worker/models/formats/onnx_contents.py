"""Reads what an ONNX file refers to, by its protobuf's structure and with no runtime.

The `onnx` package would parse every weight into memory, in the API and for a file not yet trusted.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from mmap import mmap

# For each kind of message, the kind in each field that can lead to a tensor or a node.
_CHILDREN = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "entry"},
}
_GRAPH, _OP_TYPE, _KEY, _VALUE = 7, 4, 1, 2
_FIXED_BYTES = {1: 8, 5: 4}


@dataclass
class Contents:
    ops: set[str] = field(default_factory=set)
    locations: set[str] = field(default_factory=set)  # Of external data.


def read_contents(data: mmap) -> Contents:
    """Raises ValueError unless the data is an ONNX model."""
    whole = slice(0, len(data))
    if data[0] != 0x08 or _GRAPH not in dict(_fields(data, whole)):  # It opens with its version.
        raise ValueError("no graph")
    contents, waiting = Contents(), [("model", whole)]
    while waiting:
        kind, span = waiting.pop()
        if kind == "entry":
            entry = dict(_fields(data, span))  # As in protobuf, the last of a repeated field wins.
            if data[entry.get(_KEY, slice(0))] == b"location":
                contents.locations.add(os.fsdecode(data[entry.get(_VALUE, slice(0))]))
            continue
        for number, inner in _fields(data, span):
            if number in _CHILDREN[kind]:
                waiting.append((_CHILDREN[kind][number], inner))
            elif (kind, number) == ("node", _OP_TYPE):
                contents.ops.add(os.fsdecode(data[inner]))
    return contents


def _fields(data: mmap, span: slice) -> Iterator[tuple[int, slice]]:
    """The number and the place of each field that has a length."""
    return ((number, inner) for number, wire, inner in read_fields(data, span) if wire == 2)


def read_fields(data: mmap, span: slice) -> Iterator[tuple[int, int, slice]]:
    """The number, the wire type and the place of each field."""
    position = span.start
    while position < span.stop:
        tag, start = _varint(data, position)
        if not 8 <= tag < 2**32:  # A runtime would cut a longer one short, and see another field.
            raise ValueError("no such field")
        if (wire := tag & 7) == 0:
            position = _varint(data, start)[1]
        elif wire == 2:
            length, start = _varint(data, start)
            position = start + length
        elif wire in _FIXED_BYTES:
            position = start + _FIXED_BYTES[wire]
        else:
            raise ValueError("no such wire type")
        if position > span.stop:
            raise ValueError("cut short")
        yield tag >> 3, wire, slice(start, position)


def read_varints(data: mmap, span: slice) -> Iterator[int]:
    """The signed integers of a field, packed or not."""
    position = span.start
    while position < span.stop:
        value, position = _varint(data, position)
        yield value - 2**64 * (value >= 2**63)


def _varint(data: mmap, position: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, position + place + 1
    raise ValueError("cut short")
