"""Picks the nodes that are compiled into one model with a network."""

from collections import Counter, defaultdict
from dataclasses import replace

from skerry._internal.validation import quote
from skerry.worker.graph.backend import CPU, Fuser, Target
from skerry.worker.graph.ir.graph import IR, Island, Node
from skerry.worker.graph.ir.values import Image, Tensor, Value
from skerry.worker.graph.passes.islands import divide_island
from skerry.worker.graph.passes.shapes import infer_shapes


def fuse_networks(graph: IR, target: Target) -> IR:
    """Join to each network the neighbours whose shapes are the same for every picture."""
    uses = Counter(node.network.tag for node in graph.nodes if node.network is not None)
    hosts = [
        (node, backend)
        for node in graph.nodes
        if node.network is not None
        and uses[node.network.tag] == 1  # Else each use would hold a copy of the weights.
        and isinstance(backend := target.backends[node.network.backend], Fuser)
    ]
    if not hosts or target.lower == "none":
        return graph
    inputs = {name: _any_size(v, graph.declared.get(name, v)) for name, v in graph.inputs.items()}
    general = infer_shapes(replace(graph, inputs=inputs))
    joined: dict[Node, Node] = {}
    refused: dict[Node, str] = {}
    for host, backend in hosts:
        _grow(host, backend, general, target, joined, refused)
    while strays := _strays(graph, joined):
        for node in strays:
            refused[node] = "a path between the two leaves the model"
            del joined[node]
    notes = [f"{node} is compiled with {quote(host.network.tag)}" for node, host in joined.items()]
    notes += [
        f"{node} is not compiled with a network, as {reason}"
        for node, reason in refused.items()
        if node not in joined
    ]
    joined |= {host: host for host in joined.values()}
    nodes = tuple(
        replace(node, backend=joined[node].backend, fused_with=joined[node].network.tag)
        if node in joined
        else node
        for node in graph.nodes
    )
    return graph.after("fuse_networks", *notes, nodes=nodes)


def _any_size(value: Value, declared: Value) -> Value:
    """An input as it is, but with only those sizes that the graph's author fixed."""
    if isinstance(value, Image) and isinstance(declared, Image):
        return value.changed(width=declared.width, height=declared.height)
    if isinstance(value, Tensor) and isinstance(declared, Tensor) and value.ranked:
        shape = declared.shape if declared.ranked else [None] * len(value.shape)
        return Tensor(shape=shape, dtype=value.dtype)
    return value


def _grow(
    host: Node,
    backend: Fuser,
    graph: IR,
    target: Target,
    joined: dict[Node, Node],
    refused: dict[Node, str],
) -> None:
    borders = backend.borders(host, graph)
    if borders is None:
        return
    makers = {name: [node] for node in graph.nodes for name in node.outputs}
    readers = defaultdict(list)
    for node in graph.nodes:
        for name in node.sources:
            readers[name].append(node)

    def joins(node: Node) -> bool:
        if node in joined or node.network is not None or not _is_free(node, host, target):
            return False
        values = [graph.shapes[name] for name in (*node.sources, *node.outputs)]
        if not all(value.exact for value in values if isinstance(value, Tensor)):
            reason: str | None = "its shapes may change from item to item"
        elif borders.intersection(node.outputs):
            reason = "OpenCV must first fit its result to the network"
        else:
            reason = backend.fusion_refusal(node, host, graph)
        if reason:
            refused[node] = reason
        return reason is None

    for neighbours, edge in ((makers, "sources"), (readers, "outputs")):
        frontier = [host]
        while frontier:
            for name in getattr(frontier.pop(), edge):
                for node in filter(joins, neighbours.get(name, ())):
                    joined[node] = host
                    frontier.append(node)


def _is_free(node: Node, host: Node, target: Target) -> bool:
    """Whether joining would overrule no name, pin or choice of device."""
    places = {(each.island, each.path, each.loops, each.guards) for each in (node, host)}
    if len(places) > 1:
        return False
    unplaced = target.preferred == (CPU,) and node.island not in target.pins
    return unplaced or node.backend == host.backend


def _strays(graph: IR, joined: dict[Node, Node]) -> list[Node]:
    """The nodes that cannot share their network's model without a cycle."""
    if not joined:
        return []

    def label(node: Node) -> str:
        host = joined.get(node, node)
        return f"{node.backend} {node.island}" if host.network is None else f"with {host.name}"

    parts = divide_island(Island("", CPU, graph.nodes, (), ()), graph, label)
    place = {node: part for part in parts for node in part.nodes}
    return [node for node, host in joined.items() if place[node] is not place[host]]
