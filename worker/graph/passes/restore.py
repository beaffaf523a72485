"""The Deserialized path: gives a loaded graph's nodes their shape rules back."""

from dataclasses import replace

from skerry.worker.graph.ir import IR, Node, blaming
from skerry.worker.graph.registry import find_op, is_declared, require


def restore_ops(graph: IR) -> IR:
    """Look each op up by id and version, and check the node's parameters against it."""
    if not graph.deserialized:
        return graph
    nodes = []
    for node in graph.nodes:
        with blaming(node, graph):
            nodes.append(_restored(node))
    note = f"restored the shape rules of {len(nodes)} deserialized nodes"
    return graph.after("restore_ops", note, nodes=tuple(nodes))


def _restored(node: Node) -> Node:
    require(
        is_declared(node.op) or not node.plugin,
        "its op comes from a plugin that is not loaded. Install the plugin, or give the worker "
        "--plugin MODULE",
    )
    op = find_op(node.op, node.version)
    op.signature.ports_for(len(node.inputs))
    params = op.signature.read_params(node.params)
    count = op.count_results(params)
    require(len(node.outputs) == count, f"it makes {count} outputs, not {len(node.outputs)}")
    return replace(node, params=params, restored=op)
