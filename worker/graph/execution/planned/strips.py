"""Runs fused nodes strip by strip.

A node computes a strip and its margins as if they were a whole image. At the image's edge that
gives the true border. Elsewhere it spoils a halo of rows, which the margins keep out of the strip.
"""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skerry.errors import OpError, cause
from skerry.worker.graph.execution.interpreter import Step
from skerry.worker.graph.ir.graph import IR, Node, Strips
from skerry.worker.graph.passes.memory.strips import cut_inputs

Values = Mapping[str | None, Any]


class Crew:
    """The threads that share an image's strips. The caller's is one of them."""

    def __init__(self, size: int) -> None:
        self.size = max(size, 1)
        self._others = ThreadPoolExecutor(self.size - 1, "skerry-strips") if size > 1 else None

    def run(self, work: Callable[[int], None]) -> None:
        """Call `work(0)`, and with the other numbers on the threads that are free meanwhile."""
        if self._others is None:
            work(0)
            return
        futures = [self._others.submit(work, number) for number in range(1, self.size)]
        try:
            work(0)
        finally:
            started = [future for future in futures if not future.cancel()]
            wait(started)  # They write into memory that is about to be given back.
        for future in started:
            future.result()


class Call(NamedTuple):
    """What a node does to each strip: `function(*arguments, dst=...)`."""

    node: Node
    margin: int
    function: Callable[..., Any]
    arguments: list[Any]
    cut: Mapping[int, str]  # By position, the arguments that are strips, and of which value.
    results: Mapping[str, str]  # By keyword.


# A call on strips of one shape: its node, function, arguments and keywords, and the places among
# those that take rows of a whole image, each with that image and its rows from the strip's top.
Bound = tuple[Node, Callable[..., Any], list[Any], dict[str, Any], list[tuple[Any, ...]]]


class StripRunner:
    def __init__(self, strips: Strips, graph: IR, steps: Mapping[Node, Step], crew: Crew) -> None:
        self.strips, self._graph, self._steps, self._crew = strips, graph, steps, crew
        shapes: Mapping[str, Any] = graph.shapes
        self._shapes = shapes
        self._height: int = shapes[strips.outputs[0]].height
        self._fixed: dict[Node, list[Call]] = {}  # For the nodes that take no run-time scalar.

    def run(self, values: Values, scratch: Any) -> None:
        """Fill in the arrays that `values` has for the outputs."""
        strips, calls = self.strips, []
        for node, margin in zip(strips.nodes, strips.margins, strict=True):
            try:
                calls += self._fixed.get(node) or self._calls_of(node, margin, values)
            except Exception as error:
                raise OpError(f"{node} failed: {cause(error)}") from error
        tops = iter(range(0, self._height, strips.rows))  # Each thread takes the next that is left.
        self._crew.run(lambda n: self._sweep(tops, calls, values, scratch[n * strips.scratch :]))

    def _sweep(self, tops: Iterator[int], calls: list[Call], values: Values, scratch: Any) -> None:
        margin, rows = max(self.strips.margins), self.strips.rows
        bound: dict[tuple[int, int], list[Bound]] = {}
        for top in tops:
            room = min(top, margin), min(self._height - top, rows + margin)
            if room not in bound:  # All strips but those at the edges are alike.
                bound[room] = list(self._bind(calls, *room, values, scratch))
            for node, function, arguments, keywords, moving in bound[room]:
                for holder, key, image, start, stop in moving:
                    holder[key] = image[top + start : top + stop]
                try:
                    function(*arguments, **keywords)
                except Exception as error:
                    raise OpError(f"{node} failed: {cause(error)}") from error

    def _bind(
        self, calls: list[Call], above: int, below: int, values: Values, scratch: Any
    ) -> Iterator[Bound]:
        """The calls for a strip whose top has these many rows of the image above and below."""
        strips = self.strips
        rows = min(strips.rows, below)
        buffers: dict[str, tuple[Any, int]] = {}  # Each with the row at which it starts.
        for call in calls:
            start, stop = -min(call.margin, above), min(rows + call.margin, below)
            buffered = [name for name in call.results.values() if name in strips.offsets]
            for name in buffered:
                value = self._shapes[name]
                shape = (stop - start, *value.shape[1:])
                buffers[name] = np.ndarray(shape, value.dtype, scratch, strips.offsets[name]), start
            arguments, keywords, moving = call.arguments.copy(), dict[str, Any](), []
            places: list[tuple[Any, Any, str]] = [(arguments, *pair) for pair in call.cut.items()]
            for holder, key, name in places + [(keywords, *pair) for pair in call.results.items()]:
                if name in buffers:
                    buffer, first = buffers[name]
                    holder[key] = buffer[start - first : stop - first]
                else:
                    moving.append((holder, key, values[name], start, stop))
            yield call.node, call.function, arguments, keywords, moving
            for name in buffered:
                if name in strips.outputs:
                    pair = [None, buffers[name][0][-start : rows - start]]
                    yield call.node, np.copyto, pair, {}, [(pair, 0, values[name], 0, rows)]

    def _calls_of(self, node: Node, margin: int, values: Values) -> list[Call]:
        """The calls that the kernel makes through `into`, or else the kernel and a copy."""
        step, cut = self._steps[node], cut_inputs(node, self._graph)
        shapes = {"shapes": step.shapes} if step.kernel.wants_shapes else {}
        kernel = partial(step.function, **shapes)
        arguments = [None if port in cut else values[n] for port, n in enumerate(node.inputs)]
        calls: list[Call] = []
        if step.kernel.abilities.writes:
            probes = {name: self._row_of(name) for name in cut.values()}
            names = {id(probe): name for name, probe in probes.items()}

            def note(function: Callable[..., Any], /, *given: Any, **options: Any) -> None:
                strips = {i: names[id(data)] for i, data in enumerate(given) if id(data) in names}
                bound = partial(function, **options) if options else function
                result = {"dst": node.outputs[len(calls)]}
                calls.append(Call(node, margin, bound, list(given), strips, result))

            kernel(*(probes[cut[p]] if p in cut else a for p, a in enumerate(arguments)), into=note)
        if not calls:
            results = {f"dst{port}": name for port, name in enumerate(node.outputs)}
            calls = [Call(node, margin, partial(_copying, kernel), arguments, cut, results)]
        whole = [name for port, name in enumerate(node.inputs) if port not in cut]
        if all(name is None or name in self._graph.constants for name in whole):
            self._fixed[node] = calls
        return calls

    def _row_of(self, name: str) -> Any:
        value = self._shapes[name]
        return np.zeros((1, *value.shape[1:]), value.dtype)


def _copying(kernel: Callable[..., Any], /, *arguments: Any, **buffers: Any) -> None:
    results = kernel(*arguments)
    for port in range(len(buffers)):
        np.copyto(buffers[f"dst{port}"], results[port] if len(buffers) > 1 else results, "no")
