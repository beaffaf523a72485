"""What an ONNX or OpenVINO file says of itself: its metadata and its ports."""

from functools import lru_cache
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from skerry.errors import ModelError, cause
from skerry.worker.models.files import ModelFile, stamp
from skerry.worker.models.formats.file_faults import fault_of, refuse_stand_ins
from skerry.worker.models.formats.onnx_contents import read_fields, read_varints

Shape = tuple[int | None, ...]  # None for a size that is free. Empty if not even the rank is known.


class Header(NamedTuple):
    metadata: dict[str, str]
    inputs: dict[str, Shape]
    outputs: dict[str, Shape]


def read_header(path: Path) -> Header:
    """Empty for a format that only its runtime can read."""
    try:
        refuse_stand_ins(ModelFile(path, ""))
        if path.suffix.lower() == ".onnx":
            return _of_onnx(path, stamp(path))
        return _of_ir(path) if path.suffix.lower() == ".xml" else Header({}, {}, {})
    except OSError as error:
        raise ModelError(f"cannot read {error.filename or path}: {cause(error)}") from None
    except (ValueError, LookupError, StopIteration, ElementTree.ParseError):
        fault = fault_of(path, "") or f"{path.name} is not an ONNX or OpenVINO model"
        raise ModelError(f"cannot run {path}: {fault}") from None


@lru_cache(maxsize=64)
def _of_onnx(path: Path, version: tuple[int, ...]) -> Header:
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
        return _OnnxReader(data).header()


class _OnnxReader:
    """The numbers of the fields are those of onnx.proto."""

    def __init__(self, data: mmap) -> None:
        self.data = data

    def header(self) -> Header:
        model = slice(0, len(self.data))
        graph = self._all(model, 7)[0]
        weights = {self._text(tensor, 8) for tensor in self._all(graph, 5)}
        inputs, outputs = (
            {self._text(port, 1): self._shape(port) for port in self._all(graph, number)}
            for number in (11, 12)
        )
        return Header(
            {self._text(entry, 1): self._text(entry, 2) for entry in self._all(model, 14)},
            {name: shape for name, shape in inputs.items() if name not in weights},
            outputs,
        )

    def _shape(self, port: slice) -> Shape:
        spans = [port]
        for number in (2, 1, 2, 1):  # Its type, that of a tensor, its shape, and each size.
            spans = [inner for span in spans for inner in self._all(span, number)]
        sizes = [[*read_varints(self.data, (self._all(s, 1) or [slice(0, 0)])[0])] for s in spans]
        return tuple(size[0] if size and size[0] > 0 else None for size in sizes)

    def _all(self, span: slice, wanted: int) -> list[slice]:
        return [inner for number, _, inner in read_fields(self.data, span) if number == wanted]

    def _text(self, span: slice, number: int) -> str:
        return b"".join(self.data[s] for s in self._all(span, number)).decode(errors="replace")


def _of_ir(path: Path) -> Header:
    net = ElementTree.parse(path).getroot()
    if net.tag != "net":
        raise ValueError("no net")
    layers = {layer.get("id"): layer for layer in net.iterfind("layers/layer")}

    def port(layer: ElementTree.Element, place: str) -> tuple[str, Shape]:
        found = next(layer.iterfind(place))
        sizes = (dim.text or "" for dim in found.iterfind("dim"))
        name = found.get("names", layer.get("name", "")).split(",")[0]
        return name, tuple(int(size) if size.isdecimal() else None for size in sizes)

    edges = {edge.get("to-layer"): edge for edge in net.iterfind("edges/edge")}
    results = [edges[key] for key, layer in layers.items() if layer.get("type") == "Result"]
    sources = [(edge.get("from-layer"), int(edge.attrib["from-port"])) for edge in results]
    said = [*net.iterfind("rt_info/model_info/*"), *net.iterfind("rt_info/framework/*")]
    return Header(
        {entry.get("name", entry.tag): entry.get("value", "") for entry in said},
        dict(port(x, "output/port") for x in layers.values() if x.get("type") == "Parameter"),
        dict(port(layers[layer], f"output/port[@id='{number}']") for layer, number in sources),
    )
