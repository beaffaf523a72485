"""The program of an island that has strips or pooled buffers, and the memory that plans share."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from skerry.worker.graph.execution.interpreter import Step
from skerry.worker.graph.execution.planned.strips import Crew, StripRunner
from skerry.worker.graph.ir.data import map_arrays
from skerry.worker.graph.ir.graph import IR, Island, Node, Strips
from skerry.worker.graph.passes.memory.buffers import LINE, turns_of

_PATIENCE = 64  # Loans in a row that use under a quarter of a block, before it is let go.


class Pool:
    """Lends each run a block of its own, and so holds as many as there were runs at once."""

    def __init__(self) -> None:
        self._idle: list[tuple[Any, int]] = []  # Each block, and how long it has been too large.
        self._lock = threading.Lock()

    @contextmanager
    def lend(self, size: int) -> Iterator[Any]:
        with self._lock:
            block, oversized = self._idle.pop() if self._idle else (None, 0)
        if block is not None:
            oversized = oversized + 1 if size < len(block) // 4 else 0
        if block is None or len(block) < size or oversized > _PATIENCE:
            block = np.empty(size + LINE, np.uint8)
            block, oversized = block[-block.ctypes.data % LINE :][:size], 0
        try:
            yield block
        finally:
            with self._lock:
                self._idle.append((block, oversized))


class PlannedIsland:
    """It holds no memory itself: each run borrows a block, with the strips' scratch at its end."""

    def __init__(
        self, island: Island, graph: IR, steps: Mapping[Node, Step], pool: Pool, crew: Crew
    ) -> None:
        self._island, self._pool = island, pool
        self._shapes: Mapping[str, Any] = graph.shapes
        self._size = island.pooled + crew.size * max((s.scratch for s in island.strips), default=0)
        turns = turns_of(island)
        reads = [
            {name for node in (t.nodes if isinstance(t, Strips) else [t]) for name in node.sources}
            for t in turns
        ]
        last = {name: index for index, names in enumerate(reads) for name in names}
        self._constants: dict[str | None, Any] = {None: None}
        self._constants |= {n: graph.constants[n].data for n in last if n in graph.constants}
        self._turns = [
            (
                StripRunner(turn, graph, steps, crew) if isinstance(turn, Strips) else steps[turn],
                [name for name in names if last[name] == index and name not in island.outputs],
            )
            for index, (turn, names) in enumerate(zip(turns, reads, strict=True))
        ]

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        values = self._constants.copy()
        values.update(zip(self._island.inputs, inputs, strict=True))
        with self._pool.lend(self._size) as block:
            for turn, finished in self._turns:
                if isinstance(turn, StripRunner):
                    values.update((name, self._array(name, block)) for name in turn.strips.outputs)
                    turn.run(values, block[self._island.pooled :])
                else:
                    results = self._step(turn, values, block)
                    values.update(zip(turn.node.outputs, results, strict=True))
                for name in finished:
                    values.pop(name, None)  # What lives only in strips was never there.
        return [values[name] for name in self._island.outputs]

    def _array(self, name: str, block: Any) -> Any:
        value, offset = self._shapes[name], self._island.offsets.get(name)
        if offset is None:
            return np.empty(value.shape, value.dtype)
        return np.ndarray(value.shape, value.dtype, block, offset)

    def _step(self, step: Step, values: Mapping[str | None, Any], block: Any) -> Sequence[Any]:
        node, offsets = step.node, self._island.offsets
        arguments = [values[name] for name in node.inputs]
        if offsets.keys().isdisjoint(node.outputs):
            buffers, results = [], step(arguments)
        else:
            buffers = [self._array(name, block) for name in node.outputs]
            results = step(arguments, into=partial(_write, iter(buffers).__next__))
        if offsets.keys().isdisjoint(node.inputs):
            return results

        def detach(array: Any) -> Any:
            """A view, such as a crop, would outlive the place of the value that it shows."""
            borrowed = np.may_share_memory(array, block) and not any(array is b for b in buffers)
            return array.copy() if borrowed else array

        return [map_arrays(detach, result) for result in results]


def _write(
    buffer: Callable[[], Any], function: Callable[..., Any], /, *arguments: Any, **options: Any
) -> Any:
    return function(*arguments, dst=buffer(), **options)
