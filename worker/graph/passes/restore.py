"""The Deserialized path: gives a loaded graph's nodes their shape rules back."""

from dataclasses import replace

from skerry.worker.graph.ir.graph import IR, Node, blaming
from skerry.worker.graph.ir.registry import find_op, is_declared, require, upgraded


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
    count = op.count_results(params)
    require(len(node.outputs) == count, f"it makes {count} outputs, not {len(node.outputs)}")
    return replace(node, version=op.version, params=params, restored=op)
