"""Turns a blob's records into a graph."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from skerry._internal.validation import quote
from skerry.errors import GraphError
from skerry.worker.graph.gapi.cursor import Mat
from skerry.worker.graph.gapi.records import Blob, OpRecord, Ref, Stored
from skerry.worker.graph.gapi.rules import Draft, constant, named, plugin_draft
from skerry.worker.graph.gapi.table import rule_for
from skerry.worker.graph.ir.catalog import built_in_ops
from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.graph import IR, Constant, Node
from skerry.worker.graph.ir.values import Array, Image, Opaque, Scalar, Value

_ELEMENTS = {
    "unknown": "any",
    "int64": "int",
    "uint64": "int",
    "double": "float",
    "mat": "tensor",
    "prim": "drawing",
}
_ITALIC = 16


@contextmanager
def blaming(record: OpRecord) -> Iterator[None]:
    try:
        yield
    except GraphError as error:
        raise GraphError(f"op {quote(record.id)}: {error}") from None


def translate(blob: Blob, elements: Mapping[Ref, str]) -> IR:
    """`elements` says what each input holds, if it is an array or an opaque."""
    names = _Names(_constants(blob))
    inputs = {
        names.define(ref, names.fresh(f"in{index}")): _kind(ref.shape, elements[ref])
        for index, ref in enumerate(blob.inputs)
    }
    drafts = []
    for record in _in_order(blob):
        with blaming(record):
            draft = _draft(record)
        name = names.fresh(draft.op.rpartition(".")[2][:100] or "node")
        count = len(record.results) + draft.spare_results
        makes = (name,) if count == 1 else tuple(f"{name}.{index}" for index in range(count))
        for ref, output in zip(record.results, makes, strict=False):
            names.define(ref, output)
        drafts.append((name, draft, makes))
    nodes = []
    for name, draft, makes in drafts:
        reads = tuple(None if edge is None else names.of(edge) for edge in draft.inputs)
        plugin = rule_for(draft.record.id) is None
        nodes.append(Node(name, draft.op, 1, reads, makes, draft.params, plugin=plugin))
    outputs = {f"out{index}": names.of(ref) for index, ref in enumerate(blob.outputs)}
    return IR(inputs, names.constants, tuple(nodes), outputs, deserialized=True)


class _Names:
    def __init__(self, stored: Mapping[Ref, Constant]) -> None:
        self.constants: dict[str, Constant] = {}
        self._stored = stored
        self._names: dict[Ref | Constant, str] = {}
        self._uses: Counter[str] = Counter()
        self._taken: set[str] = set()

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem] + 1}"
        self._taken.add(name)
        return name

    def define(self, ref: Ref, name: str) -> str:
        if ref in self._names or ref in self._stored:
            raise GraphError(f"this G-API blob is damaged: {ref} has two sources")
        self._names[ref] = name
        return name

    def of(self, edge: Ref | Constant) -> str:
        edge = self._stored.get(edge, edge) if isinstance(edge, Ref) else edge
        if edge not in self._names:
            if isinstance(edge, Ref):
                raise GraphError(f"this G-API blob is damaged: nothing makes {edge}")
            self._names[edge] = self.fresh("constant")
            self.constants[self._names[edge]] = edge
        return self._names[edge]


def _in_order(blob: Blob) -> list[OpRecord]:
    """The ops as met on a walk back from the outputs.

    Releases differ in the order that they write, and this one gives a graph the same node names and
    digest from each. A cycle or a second maker is left in, for the checks that follow to name.
    """
    maker = {ref: index for index, record in enumerate(blob.ops) for ref in record.results}
    first = [maker[ref] for ref in blob.outputs if ref in maker]
    stack = [(index, False) for index in reversed([*first, *range(len(blob.ops))])]
    ordered, seen = [], set()
    while stack:
        index, fed = stack.pop()
        if fed:
            ordered.append(blob.ops[index])
        elif index not in seen:
            seen.add(index)
            reads = [ref for ref in blob.ops[index].arguments if isinstance(ref, Ref)]
            stack.append((index, True))
            stack += [(maker[ref], False) for ref in reversed(reads) if ref in maker]
    return ordered


def _draft(record: OpRecord) -> Draft:
    rule = rule_for(record.id)
    if rule is None and record.id in built_in_ops():
        raise GraphError("one of Skerry's ops has this id; give yours another in C++")
    draft = rule.draft(record) if rule else plugin_draft(record)
    for name, value in draft.params.items():
        for number in value if isinstance(value, tuple) else (value,):
            if isinstance(number, float) and not math.isfinite(number):
                raise GraphError(f"{name} must be finite, got {value}")
    return draft


def _kind(shape: str, element: str) -> Value:
    element = _ELEMENTS.get(element, element)
    if shape == "array":
        return Array(of=element)
    held = element if shape == "opaque" else shape
    whole = {"mat": Image, "tensor": Image, "scalar": Scalar, "frame": VideoFrame}
    return whole[held]() if held in whole else Opaque(of=held)


def _constants(blob: Blob) -> dict[Ref, Constant]:
    marked = {at: record.ref for at, record in enumerate(blob.data) if record.is_constant}
    if marked and blob.constants is None:
        raise GraphError(
            f"this G-API blob has lost the values of its constants ({len(marked)} of them), which "
            "OpenCV did not write before 4.5.5. Serialize the graph with a later release, or make "
            "the constants inputs of the graph."
        )
    stored = dict(blob.constants or ())
    shapes = {at: value.shape for at, value in stored.items()}
    if shapes != {at: ref.shape for at, ref in marked.items()}:
        raise GraphError("this G-API blob is damaged: its constants do not match their values")
    return {ref: _constant(stored[at]) for at, ref in marked.items()}


def _constant(stored: Stored) -> Constant:
    def data(value: Any) -> Any:
        if isinstance(value, dict):
            return primitive(value)
        return value.array() if isinstance(value, Mat) else value

    value = list(map(data, stored.value)) if stored.shape == "array" else data(stored.value)
    return constant(value, _kind(stored.shape, stored.element))


def primitive(record: dict[str, Any]) -> dict[str, Any]:
    """One of G-API's drawing primitives as a drawing that the `draw` op takes."""
    drawing = dict(record)
    if "color" in drawing:
        drawing["color"] = [min(max(level, 0.0), 255.0) for level in drawing["color"]]
        drawing["line_type"] = named("line type", drawing["line_type"])
        if drawing["thickness"] < 0 and drawing["kind"] in ("rect", "circle"):
            drawing["filled"] = True
        drawing["thickness"] = max(drawing["thickness"], 1)
    match drawing["kind"]:
        case "text":
            font = drawing["font"]
            drawing.update(font=named("font", font & ~_ITALIC), italic=bool(font & _ITALIC))
        case "polygon":  # G-API fills every polygon, whatever its thickness.
            drawing.update(filled=True, thickness=1)
        case "mosaic":
            del drawing["decimation"]
        case "image":
            pixels, alpha = drawing["pixels"], drawing["alpha"]
            if pixels.dtype != "uint8" or pixels.shape != (*alpha.shape, 3):
                raise GraphError("an image to draw must be uint8 BGR, with an alpha of its size")
            drawing.update(pixels=pixels.array(), alpha=alpha.array())
    return drawing
