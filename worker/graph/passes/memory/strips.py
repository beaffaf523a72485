"""Strip fusion: finds the CPU nodes that can run together on a few rows at a time."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from skerry._internal.validation import quote
from skerry.worker.graph.backend import CPU
from skerry.worker.graph.ir.graph import IR, Island, Node, Strips
from skerry.worker.graph.ir.values import Image, Scalar
from skerry.worker.graph.kernels import Abilities, Shapes, find_kernel
from skerry.worker.graph.passes.memory.buffers import bytes_of, large_images, lay_out

_SMALLEST = 2**22  # Bytes of the largest value. Below, whole images stay in the cache anyway.
_NARROWEST = 8  # OpenCV takes a strip of up to four pixels for a scalar.
_FILTER_ROWS = 192  # OpenCV's filters take as long to start as to compute a dozen rows.
_LARGE_CACHE = 2**20
_CACHE_SIZE = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")


@cache
def cache_bytes() -> int:
    """The size of a core's second-level cache."""
    with suppress(OSError, ValueError):
        return max(int(_CACHE_SIZE.read_text().strip().removesuffix("K")) * 1024, 2**18)
    return 2**20


def fuse_strips(graph: IR, rows: int | None = None) -> IR:
    """Fuse pointwise and neighbourhood nodes on large images, or on any if `rows` is given."""
    large = {} if rows == 0 else large_images(graph, 1 if rows else _SMALLEST)
    if not large:
        return graph
    islands = [_fused(i, graph, large, rows) if i.backend == CPU else i for i in graph.islands]
    notes = [
        f"nodes {', '.join(quote(node.name) for node in strips.nodes)} run in strips of "
        f"{strips.rows} rows, with a halo of {max(strips.margins)}"
        for island in islands
        for strips in island.strips
    ]
    return graph.after("fuse_strips", *notes, islands=tuple(islands)) if notes else graph


def cut_inputs(node: Node, graph: IR) -> dict[int, str]:
    """By port, the inputs of which the node gets a strip. It gets the others whole."""
    ports = node.inputs[:1] if _abilities(node).tables else node.inputs
    return {
        port: name
        for port, name in enumerate(ports)
        if name is not None and not isinstance(graph.shapes[name], Scalar)
    }


def _abilities(node: Node) -> Abilities:
    kernel = find_kernel(CPU, node)
    return kernel.abilities if kernel else Abilities()


def _halo_of(node: Node, graph: IR) -> int | None:
    halo = _abilities(node).halo
    if halo is None:
        return None
    inputs, outputs = graph.shapes_of(node.inputs), graph.shapes_of(node.outputs)
    cut = [graph.shapes[name] for name in (*cut_inputs(node, graph).values(), *node.outputs)]
    if not all(map(bytes_of, cut)) or not all(value is None or value.exact for value in inputs):
        return None
    if _size(node, graph)[0] < _NARROWEST:
        return None
    return halo(Shapes(inputs, outputs), **node.params)


def _size(node: Node, graph: IR) -> tuple[int, int]:
    result = graph.shapes[node.outputs[0]]
    assert isinstance(result, Image)
    return result.size


def _fused(island: Island, graph: IR, large: Collection[str], rows: int | None) -> Island:
    halos = {node: halo for node in island.nodes if (halo := _halo_of(node, graph)) is not None}
    reads = Counter(name for node in island.nodes for name in node.sources)
    reads.update(island.outputs)
    groups, fused = _groups(island.nodes, halos, graph), []
    for nodes in groups:
        if len(nodes) > 1 and any(name in large for node in nodes for name in node.outputs):
            inside = Counter(name for node in nodes for name in node.sources)
            outputs = [name for n in nodes for name in n.outputs if reads[name] > inside[name]]
            strips = _planned(nodes, halos, outputs, graph, rows)
            if 0 < strips.rows * (1 if rows else 2) < _size(nodes[0], graph)[1]:
                fused.append(strips)
    if not fused:
        return island
    return replace(island, nodes=tuple(n for nodes in groups for n in nodes), strips=tuple(fused))


def _groups(nodes: Sequence[Node], halos: Mapping[Node, int], graph: IR) -> list[list[Node]]:
    """Connected nodes that have halos, and each other node alone, in an order that can run.

    As with islands, the stage rises wherever a value is needed whole, so groups form no cycle.
    """
    makers = {name: node for node in nodes for name in node.outputs}
    stages: dict[Node, int] = {}
    leaders = {node: node for node in nodes}

    def leader(node: Node) -> Node:
        while leaders[node] is not node:
            leaders[node] = leaders[leaders[node]]
            node = leaders[node]
        return node

    for node in nodes:
        cut = cut_inputs(node, graph) if node in halos else {}
        feeds = [
            (makers[name], port not in cut or makers[name] not in halos)
            for port, name in enumerate(node.inputs)
            if name is not None and name in makers
        ]
        stages[node] = max((stages[maker] + whole for maker, whole in feeds), default=0)
        for maker, _ in feeds:
            if stages[maker] == stages[node]:
                leaders[leader(maker)] = leader(node)
    groups: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        groups[leader(node)].append(node)
    return sorted(groups.values(), key=lambda group: stages[group[0]])


def _planned(
    nodes: list[Node], halos: Mapping[Node, int], outputs: list[str], graph: IR, rows: int | None
) -> Strips:
    needed: defaultdict[str, int] = defaultdict(int)
    margins: dict[Node, int] = {}
    for node in reversed(nodes):
        margins[node] = max(needed[name] for name in node.outputs) + halos[node]
        for name in node.sources:
            needed[name] = max(needed[name], margins[node])

    # A result with no margin goes straight to its place. Any other would spoil its neighbours.
    height = _size(nodes[0], graph)[1]
    buffered = {name: n for n in nodes for name in n.outputs if margins[n] or name not in outputs}
    row_bytes = {name: bytes_of(graph.shapes[name]) // height for name in buffered}
    turns = [[node] for node in nodes]
    heirs = {
        name: [
            old
            for old in node.sources
            if old in buffered
            and margins[buffered[old]] == margins[node]
            and str(graph.shapes[old]) == str(graph.shapes[name])
        ]
        for name, node in buffered.items()
        if _abilities(node).in_place
    }
    rows = rows or _rows_for(lay_out(turns, row_bytes, heirs)[1], max(margins.values()))
    sizes = {name: row_bytes[name] * (rows + 2 * margins[n]) for name, n in buffered.items()}
    return Strips(
        tuple(nodes),
        tuple(margins[node] for node in nodes),
        rows,
        tuple(outputs),
        *lay_out(turns, sizes, heirs),
    )


def _rows_for(live: int, margin: int) -> int:
    """The height of strips that hold `live` bytes a row, or 0 if no height would pay.

    Each call on a strip costs microseconds, and margins are computed twice. So strips do best
    somewhat above the second-level cache, and lose their point when they crowd the third.
    Filters gain from taller strips where the second is small and the third quick, as on Zen 3.
    On a Xeon, whose second is large and whose third is slow, they lose.
    """
    fitting = max(cache_bytes() // max(live, 1), 1)
    tall = _FILTER_ROWS if margin and cache_bytes() < _LARGE_CACHE else 0
    rows = min(max(4 * fitting, 24 * margin, tall), 16 * fitting)
    return rows if rows >= 12 * margin else 0
