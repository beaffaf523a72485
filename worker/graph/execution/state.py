"""Runs stateful kernels. Their instances belong to a source, and not to a plan or a process."""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skerry.errors import GraphError
from skerry.worker.graph.backend import CPU
from skerry.worker.graph.execution.interpreter import Step
from skerry.worker.graph.ir.elements import sketch
from skerry.worker.graph.ir.frames import Frame
from skerry.worker.graph.ir.graph import IR, Island, Node, blaming
from skerry.worker.graph.kernels import Kernel, Shapes, Stamp, find_kernel

# The hidden inputs through which a member reaches its source's state.
STATE, STAMP = "(state)", "(stamp)"
State = dict[str, Callable[..., Any]]  # One source's kernels, by the names of their nodes.
_MOST_SHAPES = 512


class _RememberingStep(Step):
    """One process runs all of a source's frames, and a shape rule costs as much as most kernels."""

    def __init__(self, node: Node, kernel: Kernel, graph: IR) -> None:
        super().__init__(node, kernel, graph)
        self._known: dict[Hashable, Shapes] = {}

    def _shapes_of(self, arguments: Sequence[Any]) -> Shapes:
        if (shapes := self._known.get(key := tuple(map(_outline, arguments)))) is None:
            if len(self._known) == _MOST_SHAPES:
                self._known.clear()
            shapes = self._known[key] = super()._shapes_of(arguments)
        return shapes


def _outline(data: Any) -> Hashable:
    """All that `Value.describe` learns from it."""
    if isinstance(data, np.ndarray):
        return data.shape, data.dtype
    if isinstance(data, Frame):
        return data.format, data.width, data.height
    return len(data) if isinstance(data, list | tuple) else None if data is None else "one"


class StatefulProgram:
    """The program of an island of one stateful node. Its last two inputs are STATE and STAMP."""

    def __init__(self, island: Island, graph: IR) -> None:
        (self.node,) = island.nodes
        self.island = replace(island, inputs=(*island.inputs, STATE, STAMP))
        kernel = find_kernel(CPU, self.node)
        assert kernel is not None, "choose_kernels asked first"
        self._kernel = kernel
        # The step checks each result against the shape rule, and names the node in errors.
        self.step = _RememberingStep(replace(self.node, proven={}), Kernel(self._call, True), graph)
        self._constants: dict[str | None, Any] = {None: None}
        self._constants |= {
            name: graph.constants[name].data
            for name in self.node.sources
            if name in graph.constants
        }
        if any(self.step.spread):
            with blaming(self.node, graph):
                raise GraphError("it keeps state, so it takes one value and not an array of them")

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        results = self.step(self.arguments(inputs), _source=inputs[-2:])
        made = dict(zip(self.node.outputs, results, strict=True))
        return [made[name] for name in self.island.outputs]

    def arguments(self, inputs: Sequence[Any]) -> list[Any]:
        values = self._constants | dict(zip(self.island.inputs, inputs, strict=True))
        return [values[name] for name in self.node.inputs]

    def _call(self, /, *arguments: Any, _source: Sequence[Any], shapes: Any, **_: Any) -> Any:
        return self.call(arguments, *_source, shapes=shapes)

    def call(self, arguments: Sequence[Any], state: State, stamp: Stamp, *, shapes: Any) -> Any:
        name, kernel = self.node.name, self._kernel
        if name not in state:
            state[name] = kernel.function(**self.node.params)
        extra: dict[str, Any] = {"stamp": stamp} if kernel.wants_stamp else {}
        if kernel.wants_shapes:
            extra["shapes"] = shapes
        return state[name](*arguments, **extra)


class LookAhead:
    """The frames of one source whose results a kernel still owes, and those that it has given."""

    def __init__(self, node: Node, state: State) -> None:
        assert node.traits.looks_ahead is not None
        self._node, self._state = node, state
        self._limit = node.traits.looks_ahead(node.params)
        self._owed: deque[tuple[StatefulProgram, Stamp, Any]] = deque()

    def push(
        self, program: StatefulProgram, arguments: Sequence[Any], stamp: Stamp
    ) -> list[list[Any] | Exception]:
        """Give it one more frame. Returns the results of those that it finished, oldest first."""
        self._owed.append((program, stamp, arguments))

        def finish() -> Any:
            shapes = program.step.shapes_for(arguments)
            return program.call(arguments, self._state, stamp, shapes=shapes)

        return self._settle(finish, stamp)

    def flush(self) -> list[list[Any] | Exception]:
        """At the source's end, the results that are left."""
        if not self._owed:
            return []
        kernel: Any = self._state[self._node.name]
        return self._settle(lambda: kernel.flush(), None)

    def _settle(self, finish: Callable[[], Any], now: Stamp | None) -> list[list[Any] | Exception]:
        """A kernel that fails takes all that it holds with it. A new one gets the next frame."""
        owed = self._owed
        try:
            returned = finish()
            self._check_count(returned, now)
            results: list[list[Any] | Exception] = [
                program.step.checked(result, program.step.shapes_for(arguments))
                for (program, _, arguments), result in zip(owed, returned, strict=False)
            ]
        except Exception as error:
            self._state.pop(self._node.name, None)
            results = [owed[-1][0].step.failure(error)] * len(owed)
        for _ in results:
            owed.popleft()
        return results

    def _check_count(self, returned: Any, now: Stamp | None) -> None:
        if not isinstance(returned, list):
            raise ValueError(
                "it looks ahead, so its kernel must return a list with the results of the frames "
                f"that it has finished, got {sketch(returned)}"
            )
        left, (frames, seconds) = len(self._owed) - len(returned), self._limit
        if left < 0 or (left and now is None):
            raise ValueError(
                f"its kernel gave {len(returned)} results for {len(self._owed)} frames"
            )
        if now and left > frames:
            waited = now.time - self._owed[-left][1].time
            if not seconds or waited > seconds + 1e-6:
                limit = f"{seconds:g} seconds" if seconds else f"{frames} frames"
                raise ValueError(
                    f"its kernel looks further ahead than the {limit} that it declares"
                )
