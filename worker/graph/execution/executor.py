"""Runs the islands of a plan in order."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from time import perf_counter
from typing import Any, NamedTuple

from skerry.worker.graph.backend import Backend, BatchProgram, Program
from skerry.worker.graph.ir.data import arrays_in, map_arrays
from skerry.worker.graph.ir.graph import IR, MAIN, Island
from skerry.worker.graph.ir.values import Scalar
from skerry.worker.graph.passes.intrinsics import STAMPS

Timings = defaultdict[tuple[str, str], float]  # Seconds, by island and backend.
Values = dict[str, Any]  # One frame's data, by data node.


class Stamp(NamedTuple):
    """Where a frame stands in its video or stream."""

    number: int = 0
    time: float = 0.0


class Executable:
    """A graph compiled for one set of input shapes."""

    def __init__(self, plan: IR, backends: Mapping[str, Backend], timings: Timings) -> None:
        self.plan, self._timings = plan, timings
        self.paths: dict[str, list[tuple[Island, Program]]] = {
            p: [] for p in (MAIN, *plan.branches)
        }
        for island in plan.islands:
            program = backends[island.backend].compile(island, plan)
            self.paths[island.nodes[0].path].append((island, program))
        self.lanes = [backends[island.backend].lanes(island) for island, _ in self.paths[MAIN]]
        made_on = {name: node.path for node in plan.nodes for name in node.outputs}
        self._path_of = {output: made_on.get(name, MAIN) for output, name in plan.outputs.items()}
        wanted = set(plan.outputs.values())
        self._constants = {n: fixed.data for n, fixed in plan.constants.items() if n in wanted}
        self._stamp_names = [name for name, _ in STAMPS.values()]
        kinds = (plan.shapes[name] for name in wanted)
        # Then no output waits for a branch, or needs a copy.
        self._plain = not plan.branches and all(isinstance(kind, Scalar) for kind in kinds)

    def run(self, inputs: Values, stamp: Stamp) -> dict[str, Any]:
        values = self.start(inputs, stamp)
        self.advance(values, MAIN)
        if self._plain:
            return {output: values[name] for output, name in self.plan.outputs.items()}
        return self.finish(values, self.due(stamp), inputs)

    def start(self, inputs: Values, stamp: Stamp) -> Values:
        number, time = self._stamp_names
        return {number: stamp[0], time: stamp[1], **inputs, **self._constants}

    def due(self, stamp: Stamp) -> list[str]:
        return [name for name, every in self.plan.branches.items() if stamp.number % every == 0]

    def advance(self, values: Values, path: str, islands: slice = slice(None)) -> None:
        for island, program in self.paths[path][islands]:
            started = perf_counter()
            results = program([values[name] for name in island.inputs])
            self.count(island, perf_counter() - started)
            values.update(zip(island.outputs, results, strict=True))

    def count(self, island: Island, seconds: float) -> None:
        self._timings[island.name, island.backend] += seconds

    @cached_property
    def read_on_host(self) -> set[str]:
        """The values that cannot be left `Encoded`."""
        read = set(self.plan.outputs.values())
        for path, islands in self.paths.items():
            for island, program in islands:
                if not (path == MAIN and isinstance(program, BatchProgram) and program.decodes):
                    read.update(island.inputs)
        return read

    def finish(self, values: Values, branches: Sequence[str], lent: Values) -> dict[str, Any]:
        """After the main path, run these branches. The outputs of the others are None."""
        for branch in branches:
            self.advance(values, branch)
        return dict.fromkeys(self.plan.outputs) | self.outputs(values, [MAIN, *branches], lent)

    def outputs(self, values: Values, paths: Sequence[str], lent: Values) -> dict[str, Any]:
        """Outputs are the caller's to keep and change: never a constant, or part of `lent`."""
        borrowed = {id(array) for array in arrays_in(lent)}

        def own(array: Any) -> Any:
            if array.base is not None or not array.flags.writeable or id(array) in borrowed:
                return array.copy()
            borrowed.add(id(array))  # The same value may be an output twice.
            return array

        return {
            output: map_arrays(own, values[name])
            for output, name in self.plan.outputs.items()
            if self._path_of[output] in paths
        }
