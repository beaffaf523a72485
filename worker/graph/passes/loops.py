"""Finds the nodes that run once for each region, and puts those of one loop next to each other."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from skerry._internal.validation import quote
from skerry.errors import GraphError
from skerry.worker.graph.ir.graph import IR, Node, blaming
from skerry.worker.graph.ir.registry import require
from skerry.worker.graph.ir.values import Opaque

Loops = tuple[str, ...]


def resolve_loops(graph: IR) -> IR:
    """Put each node in its loops, and wire in the number of the region whose turn it is."""
    if not any(node.traits.loop for node in graph.nodes):
        return graph
    made_in: dict[str, Loops] = {}
    regions: dict[str | None, Loops] = {}  # The values that `gather` takes first.
    inputs, nodes = dict(graph.inputs), []
    for node in graph.nodes:
        with blaming(node, graph):
            loops = _innermost([made_in.get(name, ()) for name in node.reads])
            if node.traits.loop == "opens":
                require(len(node.sources) == 2, "turn is set by the loop. Leave it out")
                loops = regions[node.outputs[1]] = (*loops, node.name)
                inputs[turn := f"(turn of {node.name})"] = Opaque(of="int")
                node = replace(node, inputs=(*node.sources, turn))
            elif node.traits.loop == "closes":
                require(node.inputs[0] in regions, "region must be each_region's second result")
                if regions[node.inputs[0]] != loops:
                    raise GraphError(f"it reads from inside {quote(loops[-1])}. Gather that first")
        made_in |= dict.fromkeys(
            node.outputs, loops[:-1] if node.traits.loop == "closes" else loops
        )
        nodes.append(replace(node, loops=loops))
    for output, name in graph.outputs.items():
        if loops := made_in.get(name, ()):
            raise GraphError(
                f"output {quote(output)} has a value for each region of {quote(loops[-1])}. "
                "Pass it through gather"
            )
    notes = [f"the nodes after {quote(loops[-1])} run on each region" for loops in regions.values()]
    return graph.after("resolve_loops", *notes, inputs=inputs, nodes=tuple(_together(nodes, 0)))


def _innermost(arriving: Sequence[Loops]) -> Loops:
    deepest = max(arriving, key=len, default=())
    for loops in arriving:
        if loops != deepest[: len(loops)]:
            raise GraphError(
                f"it joins the regions of {quote(loops[-1])} and those of {quote(deepest[-1])}. "
                "Gather one of them first"
            )
    return deepest


def _together(nodes: Sequence[Node], depth: int) -> Iterator[Node]:
    """The nodes in an order that can run, in which each loop at this depth counts as one."""
    units: defaultdict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        units[(*node.loops, node.name)[depth]].append(node)
    makers = {name: unit for unit, some in units.items() for n in some for name in n.outputs}
    needs = {unit: _needs(unit, some, makers, depth) for unit, some in units.items()}
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        loop = next(unit for unit in error.args[1] if len(units[unit][0].loops) > depth)
        raise GraphError(
            f"a node inside {quote(loop)} needs what is gathered from all of its regions. "
            "Give that node an each_region of its own"
        ) from None
    for unit in order:
        is_loop = len(units[unit][0].loops) > depth
        yield from _together(units[unit], depth + 1) if is_loop else units[unit]


def _needs(unit: str, nodes: Sequence[Node], makers: Mapping[str, str], depth: int) -> list[str]:
    """The units that it reads from. A loop that reads what it gathers needs itself."""
    closing = (n for n in nodes if n.traits.loop == "closes" and len(n.loops) == depth + 1)
    gathered = {name for node in closing for name in node.outputs}
    read = [name for node in nodes for name in node.reads if name in makers]
    return [makers[name] for name in read if makers[name] != unit or name in gathered]
