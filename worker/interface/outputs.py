"""What a stored graph says of its outputs, as far as that is known without its models."""

from contextlib import suppress

from skerry.errors import SkerryError
from skerry.storage.blobs import graphs
from skerry.storage.db.database import Database
from skerry.storage.export.cell_types import ARTIFACT, CellType, ListOf
from skerry.storage.export.selection import ClassList
from skerry.worker.graph.builder import ir_of, load_graph
from skerry.worker.graph.ir.graph import IR, Node
from skerry.worker.graph.ir.values import Array, Image, Opaque, Scalar, Tensor, Value
from skerry.worker.graph.passes.restore import restore_ops

_ELEMENTS: dict[str, CellType] = {
    "bool": "bool",
    "int": "int64",
    "float": "float64",
    "string": "string",
    **dict.fromkeys(("point", "size", "rect"), ListOf("int64")),
    **dict.fromkeys(("point2f", "point3f"), ListOf("float64")),
}


def output_types(database: Database, digest: str) -> dict[str, CellType]:
    with suppress(SkerryError):  # Only the workers may have a plugin's ops.
        graph = restore_ops(ir_of(load_graph(graphs.document(database, digest))))
        kinds = _kinds(graph)
        return {name: _cell_type(kinds[value]) for name, value in graph.outputs.items()}
    return {}


def class_lists(database: Database, digest: str) -> dict[str, ClassList]:
    """For each output of names from `lookup`, or of numbers from a decoder that counts them."""
    try:
        graph = ir_of(load_graph(graphs.document(database, digest)))
    except SkerryError:
        return {}
    makers = {value: node for node in graph.nodes for value in node.outputs}
    values = {name: _original(value, makers) for name, value in graph.outputs.items()}
    outputs = {value: name for name, value in values.items()}
    lists = {}
    for name, value in values.items():
        node = makers.get(value)
        if node and node.op == "lookup":
            numbers = outputs.get(_original(node.sources[0], makers))
            lists[name] = ClassList(tuple(node.params["labels"]), numbers)
            continue
        while node and node.op in ("nms", "filter_boxes"):
            node = makers.get(_original(node.sources[2], makers))
        if node and not node.plugin and (count := node.params.get("class_count")):
            lists[name] = ClassList(tuple(map(str, range(count))), name)
    return lists


def _original(value: str, makers: dict[str, Node]) -> str:
    while value in makers and makers[value].op in ("copy", "desync"):
        value = makers[value].sources[0]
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
            return _ELEMENTS.get(kind.of)
    return None
