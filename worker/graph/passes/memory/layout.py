"""Places values in one block of memory, so that those not alive together share bytes."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from skerry.worker.graph.ir.graph import Node
from skerry.worker.graph.ir.values import Image, Value

LINE = 64  # Bytes in a cache line. Every value starts on one.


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
