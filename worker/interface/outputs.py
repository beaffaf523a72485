"""What a job's graph says of its outputs, as far as that is known without its models."""

from contextlib import suppress
from typing import Any, NamedTuple

from skerry._internal.validation import quote
from skerry.errors import SkerryError, UsageError
from skerry.schema.records import ResultFilter
from skerry.storage.blobs import graphs
from skerry.storage.db.database import Database
from skerry.storage.export.cell_types import ARTIFACT, ELEMENTS, CellType, ListOf
from skerry.storage.export.selection import ClassList, Row, Selection
from skerry.storage.results import result_rows
from skerry.worker.graph.builder import ir_of, load_graph
from skerry.worker.graph.compiler import kinds_of
from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.graph import IR, Node
from skerry.worker.graph.ir.values import Array, Image, Opaque, Scalar, Tensor, Value
from skerry.worker.graph.passes.roles import Lineage, lineage_of
from skerry.worker.graph.passes.shapes import restore_ops


def output_types(database: Database, digest: str) -> dict[str, CellType]:
    with suppress(SkerryError):  # Only the workers may have a plugin's ops.
        graph = restore_ops(_stored(database, digest))
        kinds = _kinds(graph)
        return {name: _cell_type(kinds[value]) for name, value in graph.outputs.items()}
    return {}


def class_lists(database: Database, digest: str) -> dict[str, ClassList]:
    """For each output of names from `lookup`, or of numbers from a decoder that counts them."""
    try:
        graph = _stored(database, digest)
    except SkerryError:
        return {}
    makers = {value: node for node in graph.nodes for value in node.outputs}
    values = {name: _original(value, makers) for name, value in graph.outputs.items()}
    outputs = {value: name for name, value in values.items()}
    lists = {}
    for name, value in values.items():
        node = makers.get(value)
        if node and node.traits.names_classes:
            numbers = outputs.get(_original(node.sources[0], makers))
            lists[name] = ClassList(tuple(node.params["labels"]), numbers)
            continue
        while node and node.traits.selects:
            node = makers.get(_original(node.sources[2], makers))
        if node and not node.plugin and (count := node.params.get("class_count")):
            lists[name] = ClassList(tuple(map(str, range(count))), name)
    return lists


def _stored(database: Database, digest: str) -> IR:
    return ir_of(load_graph(graphs.document(database, digest)))


def _original(value: str, makers: dict[str, Node]) -> str:
    """The value whose elements this one passes on."""
    while (node := makers.get(value)) and (node.traits.identity or node.traits.carries is not None):
        value = node.sources[(node.traits.carries or 0) + node.outputs.index(value)]
    return value


def _kinds(graph: IR) -> dict[str, Value]:
    kinds = {**graph.inputs, **{name: fixed.kind for name, fixed in graph.constants.items()}}
    for node in graph.nodes:
        inputs = [None if name is None else kinds[name] for name in node.inputs]
        results = node.rule.kinds_of_results(inputs, len(node.outputs))
        kinds.update(zip(node.outputs, results, strict=True))
    return kinds


def _cell_type(kind: Value) -> CellType:
    match kind:
        case Image():
            return ARTIFACT
        case Tensor():
            return None  # How deep its lists go, or whether it is an artifact, shows in the rows.
        case Scalar():
            return ListOf("float64")
        case Array():
            return ListOf(_cell_type(kind.item))
        case Opaque():
            return ELEMENTS.get(kind.of)
    return None


class ImageOutput(NamedTuple):
    name: str
    takes_overlays: bool  # Whether the source's boxes and masks fit it.


def image_output(selection: Selection) -> ImageOutput | None:
    """The job's image of the source's size or, failing that, one that is more than a resized copy.

    An annotated export shows it in the place of the source. A graph that makes a new version of its
    source may do so to hide something, such as faces.

    Raises:
        UsageError: There are several, and the wrong one could show what the other hides.
    """
    job = selection.job
    graph, kinds = _graph_of(selection)
    rows = result_rows.page(selection.database, job.id, None, 1, ResultFilter(status="ok"))[
        "results"
    ]
    row: Row = rows[0] if rows else {}
    outputs = row.get("outputs") or {}
    whole, others = [], []
    for name in dict.fromkeys([*outputs, *(graph.outputs if graph else ())]):
        if (role := job.roles.get(name)) == "mask":
            continue
        value, made = outputs.get(name), graph.outputs.get(name) if graph else None
        lineage = lineage_of(graph, made) if graph and made else Lineage()
        size, kind = size_of(value), kinds.get(made or "")
        if role == "picture" or (size and size == (row["width"], row["height"])):
            whole.append(ImageOutput(name, not lineage.moved))
        elif value is None and made and isinstance(kind, Image | VideoFrame | None):
            # With no row to go by, whatever may be an image counts as one.
            if kind is not None or not rows:
                others.append(ImageOutput(name, not lineage.moved))
        elif size and _is_image(value, kind) and lineage.altered and not lineage.mask:
            others.append(ImageOutput(name, not lineage.moved))
    pictures = [each for each in whole if job.roles.get(each.name) == "picture"]
    found = pictures or whole or others
    if len(found) > 1 and rows:
        raise UsageError(
            f"format: the job has several images that could be the one to show: "
            f"{', '.join(quote(each.name) for each in found)}. Keep one among the graph's "
            "outputs, or give the others the role mask, as in `roles: {NAME: mask}`"
        )
    return found[0] if found else None


def size_of(value: Any) -> tuple[int, int] | None:
    """The width and height of an output, as its row has it, that has the shape of an image."""
    match value:
        case {"format": str(), "planes": [first, *_]}:
            return size_of(first)
        case {"artifact": str(), "shape": [int(height), int(width)]}:
            return width, height
        case {"artifact": str(), "shape": [int(height), int(width), 1 | 2 | 3 | 4]}:
            return width, height
        case {"artifact": str(), "shape": [3 | 4, int(height), int(width)]}:  # Planar.
            return width, height
    return None


def _is_image(value: Any, kind: Value | None) -> bool:
    """A table of numbers has two axes too."""
    return isinstance(kind, Image) or "planes" in value or value["artifact"].endswith(".png")


def _graph_of(selection: Selection) -> tuple[IR | None, dict[str, Value]]:
    """With the kinds of the values that no missing plugin makes."""
    graph = None
    try:
        graph = _stored(selection.database, selection.job.graph)
        return graph, kinds_of(graph, {})
    except SkerryError:
        return graph, {}
