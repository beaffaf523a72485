"""The nodes of an ONNX file, which ONNX Runtime does not show."""

from collections import defaultdict
from dataclasses import dataclass, field
from mmap import ACCESS_READ, mmap
from pathlib import Path

import numpy as np

from skerry.worker.models.formats.activations import Layer
from skerry.worker.models.formats.onnx_contents import read_fields, read_varints

_FLOAT, _INT8, _INT16 = 1, 3, 5  # Among TensorProto's data types.
_Fields = dict[int, list[slice]]


@dataclass
class OnnxGraph:
    makers: dict[str, Layer] = field(default_factory=dict)  # By the names of their outputs.
    numbers: dict[str, float] = field(default_factory=dict)  # The constants of one number.
    map_keys: dict[str, list[str | int]] = field(default_factory=dict)  # In the columns' order.


def read_onnx_graph(path: Path) -> OnnxGraph:
    """Empty for a file of another format."""
    try:
        with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
            return _Reader(data).graph()
    except (OSError, ValueError, IndexError):
        return OnnxGraph()


class _Reader:
    """The numbers of the fields are those of onnx.proto."""

    def __init__(self, data: mmap) -> None:
        self.data = data

    def graph(self) -> OnnxGraph:
        graph = OnnxGraph()
        body = self._fields(self._fields(slice(0, len(self.data)))[7][0])
        tensors = {self._texts(t[8])[0]: t for t in map(self._fields, body[5])}
        for node in map(self._fields, body[1]):
            op, outputs = self._texts(node[4])[0].lower(), self._texts(node[2])
            attributes = {self._texts(a[1])[0]: a for a in map(self._fields, node[5])}
            axis = self._integers(attributes["axis"][3]) if "axis" in attributes else []
            layer = Layer(op, self._texts(node[1]), axis[0] if axis else None)
            graph.makers.update(dict.fromkeys(outputs, layer))
            if op == "constant" and "value" in attributes:
                tensors[outputs[0]] = self._fields(attributes["value"][5][0])
            elif op == "zipmap":
                keys = graph.map_keys[outputs[0]] = []
                for labels in attributes.values():
                    keys += self._texts(labels[9]) or self._integers(labels[8])
        for name, tensor in tensors.items():
            if all(size == 1 for size in self._integers(tensor[1])):
                graph.numbers[name] = self._number(tensor)
        return graph

    def _number(self, tensor: _Fields) -> float:
        (dtype,), raw = self._integers(tensor[2]), tensor[9] or tensor[4]
        if not raw:
            return next(iter(self._integers(tensor[5])), np.nan)
        if dtype == _FLOAT:
            return float(np.frombuffer(self.data[raw[0]], "<f4")[0])
        if dtype > _INT16:
            return np.nan
        return int.from_bytes(self.data[raw[0]], "little", signed=dtype in (_INT8, _INT16))

    def _fields(self, span: slice) -> _Fields:
        fields = defaultdict(list)
        for number, _, inner in read_fields(self.data, span):
            fields[number].append(inner)
        return fields

    def _texts(self, spans: list[slice]) -> list[str]:
        return [self.data[span].decode(errors="replace") for span in spans]

    def _integers(self, spans: list[slice]) -> list[int]:
        return [number for span in spans for number in read_varints(self.data, span)]
