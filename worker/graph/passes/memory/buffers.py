"""Buffer planning: gives the large intermediates of CPU islands a place in pooled memory.

Values that are not alive together share bytes.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from skerry._internal.validation import quote
from skerry.worker.graph.backend import CPU
from skerry.worker.graph.ir.graph import IR, Island, Node, Strips
from skerry.worker.graph.ir.values import Image, Value
from skerry.worker.graph.kernels import find_kernel

# The allocator hands out smaller arrays from warm memory, in less time than a pool would take.
SMALLEST = 2**20
_WIDEST_PIXEL = 32  # Four channels of float64.
LINE = 64  # Bytes in a cache line. Every value starts on one.


def plan_buffers(graph: IR) -> IR:
    """Pool each large image that stays in its island, if its kernel can write into a buffer."""
    sizes = large_images(graph, SMALLEST)
    if not sizes:
        return graph
    islands = [_planned(i, sizes) if i.backend == CPU else i for i in graph.islands]
    notes = [
        f"island {quote(island.name)} keeps {', '.join(map(quote, island.offsets))} "
        f"in {island.pooled / 2**20:.1f} MiB of pooled memory"
        for island in islands
        if island.pooled
    ]
    return graph.after("plan_buffers", *notes, islands=tuple(islands)) if notes else graph


def large_images(graph: IR, smallest: int) -> dict[str, int]:
    """The bytes of each image made by a node that has at least `smallest` of them."""
    return {
        name: size
        for node in graph.nodes
        for name in node.outputs
        if isinstance(value := graph.shapes[name], Image)
        and value.width * value.height * _WIDEST_PIXEL >= smallest
        and (size := bytes_of(value)) >= smallest
    }


def turns_of(island: Island) -> list[Node | Strips]:
    """The island's work in order, with each set of strips in the place of its nodes."""
    fused = {node: strips for strips in island.strips for node in strips.nodes}
    return list(dict.fromkeys(fused.get(node, node) for node in island.nodes))


def _planned(island: Island, sizes: dict[str, int]) -> Island:
    turns = turns_of(island)
    written, kept = set[str](), set(island.outputs)
    for turn in turns:
        if isinstance(turn, Strips):
            written.update(turn.outputs)
            continue
        kernel = find_kernel(CPU, turn)
        if kernel is None or not kernel.forgets:
            kept.update(turn.sources)
        elif kernel.abilities.writes:
            written.update(turn.outputs)
    pooled = {name: sizes[name] for name in written - kept if name in sizes}
    if not pooled:
        return island
    together = [turn.nodes if isinstance(turn, Strips) else [turn] for turn in turns]
    offsets, total = lay_out(together, pooled, {})
    return replace(island, offsets=offsets, pooled=total)


def bytes_of(value: Value) -> int:
    """The size of an image of known, interleaved shape, and 0 for any other value."""
    if not isinstance(value, Image) or value.planar or not value.exact:
        return 0
    return math.prod(value.shape) * np.dtype(value.dtype).itemsize


def lay_out(
    turns: Sequence[Sequence[Node]], sizes: Mapping[str, int], heirs: Mapping[str, Sequence[str]]
) -> tuple[dict[str, int], int]:
    """The offset of each value in `sizes`, and the bytes that they take in all.

    The nodes of a turn run together, so what they write shares nothing with what they read.
    But a value in `heirs` takes the place of one of those listed for it, if that is read no more.
    """
    last = {name: turn for turn, nodes in enumerate(turns) for n in nodes for name in n.sources}
    offsets: dict[str, int] = {}
    alive: list[tuple[int, int, int]] = []  # Start, end, and the turn of the last reader.
    total = 0
    for turn, nodes in enumerate(turns):
        alive = [span for span in alive if span[2] >= turn]
        for name in (name for node in nodes for name in node.outputs if name in sizes):
            spent = [old for old in heirs.get(name, ()) if last[old] == turn]
            if spent:
                alive = [span for span in alive if span[0] != offsets[spent[0]]]
            start, size = offsets[spent[0]] if spent else 0, -(-sizes[name] // LINE) * LINE
            for taken, end, _ in [] if spent else sorted(alive):
                if start + size <= taken:
                    break
                start = end
            offsets[name], total = start, max(total, start + size)
            alive.append((start, start + size, last.get(name, turn)))
    return offsets, total
