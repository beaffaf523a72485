"""Keeps a graph from doing again what its model has done, which depends on the model bound."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from skerry._internal.validation import quote
from skerry.errors import GraphError
from skerry.worker.graph.backend import Activation, Quantization
from skerry.worker.graph.ir.catalog import built_in_ops
from skerry.worker.graph.ir.graph import IR, Node, blaming
from skerry.worker.graph.ir.registry import op_of


def makers_of(graph: IR) -> dict[str, Node]:
    return {name: node for node in graph.nodes for name in node.outputs}


def keeps_numbers(node: Node) -> bool:
    return node.traits.keeps_numbers(node.params)


def trace_to_network(name: str, makers: Mapping[str, Node]) -> tuple[Node, int, list[Node]] | None:
    """The inference node whose numbers a value holds, which result, and the nodes between."""
    between = []
    while (node := makers.get(name)) and keeps_numbers(node):
        between.append(node)
        name = node.sources[0]
    return (node, node.outputs.index(name), between) if node and node.network else None


def drop_repeated_activations(graph: IR) -> IR:
    """Remove a softmax or a sigmoid of a model's result that ends in the same one."""
    makers = makers_of(graph)
    alias: dict[str | None, str] = {}
    nodes, notes = [], []
    for node in graph.nodes:
        if node.traits.activation and (traced := trace_to_network(node.sources[0], makers)):
            host, index, between = traced
            own = host.network.activation(host.params["outputs"], index)
            if own and not own.amid:
                with blaming(node, graph):
                    _require_same(node, own, host, between)
                if set(node.when) <= set(makers[node.sources[0]].when):
                    alias[node.outputs[0]] = node.sources[0]
                else:  # Its result must still be null where its conditions do not hold.
                    copy = op_of(built_in_ops()["copy"])
                    as_copy = replace(node, op=copy.id, version=copy.version, restored=copy)
                    nodes.append(replace(as_copy, params={}))
                notes.append(f"dropped {node}, as {quote(host.network.tag)} ends in a {node.op}")
                continue
        nodes.append(node)
    if not notes:
        return graph
    return graph.after(
        "drop_repeated_activations",
        *notes,
        nodes=tuple(replace(n, inputs=tuple(alias.get(i, i) for i in n.inputs)) for n in nodes),
        outputs={output: alias.get(name, name) for output, name in graph.outputs.items()},
    )


def _require_same(node: Node, own: Activation, host: Node, between: list[Node]) -> None:
    ends = f"network {quote(host.network.tag)} ends in a {own.function}"
    if own.function != node.op:
        raise GraphError(f"{ends}, so its scores are probabilities already. Remove this {node.op}")
    if "axis" not in node.params:
        return
    if any(each.traits.axes == "cut" for each in between):
        raise GraphError(f"{ends} over more scores than this one gets. Remove this softmax")
    if own.axis is None or any(each.traits.axes == "moved" for each in between):
        return
    axis, rank = node.params["axis"], own.rank
    comparable = rank or (axis < 0) == (own.axis < 0)
    if comparable and axis not in (own.axis, own.axis - rank, own.axis + rank):
        raise GraphError(f"{ends} along axis {own.axis}, not {axis}. Remove this softmax")


def restore_integers(graph: IR) -> IR:
    """Give a quantized model's own integers to the nodes that dequantize its result themselves."""
    makers = makers_of(graph)
    readers: dict[str, list[Node]] = {}
    for node in graph.nodes:
        for name in node.sources[:1]:
            readers.setdefault(name, []).append(node)
    nodes, notes = [], []
    for node in graph.nodes:
        scaling = node.traits.factor and not keeps_numbers(node)
        if scaling and (traced := trace_to_network(node.sources[0], makers)):
            host, index, _ = traced
            own = host.network.quantization(host.params["outputs"], index)
            factors = _factors(node, readers, graph) if own else ()
            if any(math.isclose(factor, own.scale, rel_tol=0.02) for factor in factors):
                nodes.append(step := _quantizer(node, own))
                node = replace(node, inputs=(*step.outputs, *node.inputs[1:]))
                notes.append(f"{node} gets the integers of {quote(host.network.tag)}")
        nodes.append(node)
    return graph.after("restore_integers", *notes, nodes=tuple(nodes)) if notes else graph


def _factors(first: Node, readers: Mapping[str, list[Node]], graph: IR) -> Iterator[float]:
    """By how much each node has scaled the first one's input, along chains of arithmetic."""
    waiting = [(first, 1.0)]
    while waiting:
        node, factor = waiting.pop()
        if node.traits.factor:
            operand = graph.constants.get(node.sources[1]) if node.sources[1:] else None
            numbers = np.ravel(operand.data if operand else ())
            own = node.traits.factor(node.params, float(numbers[0]) if numbers.size else None)
            if own is None:
                continue
            factor *= own
        yield factor
        following = readers.get(node.outputs[0], ())
        waiting += [(n, factor) for n in following if n.traits.factor or keeps_numbers(n)]


def _quantizer(reader: Node, quantization: Quantization) -> Node:
    convert, name = op_of(built_in_ops()["convert"]), f"(integers for {reader.name})"
    params = {"dtype": None, "scale": 1 / quantization.scale, "offset": quantization.zero_point}
    return Node(
        name,
        convert.id,
        convert.version,
        (reader.sources[0],),
        (name,),
        params,
        island=reader.island,
        restored=convert,
        when=reader.when,
        path=reader.path,
        loops=reader.loops,
    )
