"""The types of a graph's outputs in result rows, as far as they are known without its models."""

from contextlib import suppress

from skerry.errors import SkerryError
from skerry.storage import graphs
from skerry.storage.database import Database
from skerry.storage.export.cell_types import ARTIFACT, CellType, ListOf
from skerry.worker.graph.builder import ir_of, load_graph
from skerry.worker.graph.ir import IR
from skerry.worker.graph.passes.restore import restore_ops
from skerry.worker.graph.values import Array, Image, Opaque, Scalar, Tensor, Value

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
