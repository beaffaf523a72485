"""Gives a loaded graph's nodes their shape rules back (the Deserialized path), and applies them."""

from collections.abc import Mapping
from dataclasses import replace

from skerry.errors import GraphError, ModelError, SkerryError
from skerry.worker.graph.ir.conditions import check_condition
from skerry.worker.graph.ir.graph import IR, Guard, Node, blaming
from skerry.worker.graph.ir.registry import find_op, is_declared, require, upgraded
from skerry.worker.graph.ir.sizes import known
from skerry.worker.graph.ir.tracebacks import explain_failure
from skerry.worker.graph.ir.values import Array, Image, Tensor, Value

# Beyond any memory. Without a limit, a chain of ops could square a size at each step.
_MAX_SIZE = 2**48


def infer_shapes(graph: IR) -> IR:
    """Describe every value, by applying each op's rule to the descriptions of its inputs."""
    shapes = {**graph.inputs, **{name: fixed.kind for name, fixed in graph.constants.items()}}
    for_items = any(graph.inputs[n].exact and not v.exact for n, v in _images(graph.declared))
    unfit: dict[frozenset[Guard], GraphError | ModelError] = {}
    for node in graph.nodes:
        for name in shapes.keys() & node.when if node.when else ():
            with blaming(node, graph):
                check_condition(shapes[name])
        try:
            results = infer_node(node, shapes, graph)
        except (GraphError, ModelError) as error:
            if not (node.guards and for_items):  # A guard may be there to keep out this very size.
                raise
            unfit.setdefault(node.guards, error)
            inputs = [None if name is None else shapes[name] for name in node.inputs]
            results = node.rule.kinds_of_results(inputs, len(node.outputs))
        shapes.update(zip(node.outputs, results, strict=True))
    note = f"described {len(shapes)} values"
    return graph.after("infer_shapes", note, shapes=shapes, unfit=unfit)


def _images(inputs: Mapping[str, Value]) -> list[tuple[str, Value]]:
    return [(name, kind) for name, kind in inputs.items() if kind.kind in ("image", "frame")]


def infer_node(node: Node, shapes: Mapping[str, Value], graph: IR) -> list[Value]:
    inputs = [None if name is None else shapes[name] for name in node.inputs]
    try:
        results = node.rule.infer(inputs, node.params, len(node.outputs))
        for result in results:
            _refuse_vast(result)
    except SkerryError:
        with blaming(node, graph):
            raise
    except Exception as error:
        raise GraphError(f"{node}: its shape rule failed: {explain_failure(error)}") from error
    return results


def ignores_size(node: Node, graph: IR) -> bool:
    """Whether the node's rule says what it did in planning for any image that is not empty."""
    traits = node.traits
    if not traits.resizes or traits.place or not traits.any_size(node.params):
        return False
    given, result = graph.shapes[node.sources[0]], graph.shapes[node.outputs[0]]
    return isinstance(given, Image) and given.described and result.exact


def _refuse_vast(value: Value) -> None:
    while isinstance(value, Array):
        value = value.item
    sizes = value.shape if isinstance(value, Tensor) and value.ranked else ()
    if any(known(size) and size > _MAX_SIZE for size in sizes):
        raise GraphError(f"its result would be too large to hold: {value}")


def restore_ops(graph: IR) -> IR:
    """Look each op up by id and version, upgrade the node, and check its parameters."""
    if not graph.deserialized:
        return graph
    nodes = []
    for node in graph.nodes:
        with blaming(node, graph):
            nodes.append(_restored(node, graph))
    note = f"restored the shape rules of {len(nodes)} deserialized nodes"
    return graph.after("restore_ops", note, nodes=tuple(nodes))


def _restored(node: Node, graph: IR) -> Node:
    require(
        is_declared(node.op) or not node.plugin,
        "its op comes from a plugin that is not loaded. Install the plugin, or give the worker "
        "--plugin MODULE",
    )
    op = find_op(node.op, node.version)
    op.signature.ports_for(len(node.inputs))
    constants = [getattr(graph.constants.get(name or ""), "data", None) for name in node.inputs]
    params = op.read_params(upgraded(node.op, node.version, node.params), constants)
    count = op.count_results(params, len(node.inputs))
    require(len(node.outputs) == count, f"it makes {count} outputs, not {len(node.outputs)}")
    return replace(node, version=op.version, params=params, restored=op)
