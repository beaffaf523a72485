"""Runs the islands of a plan in order."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

from skerry.worker.graph.backend import Backend
from skerry.worker.graph.data import arrays_in, map_arrays
from skerry.worker.graph.ir import IR

Timings = defaultdict[str, float]  # Seconds by island.


class Executable:
    """A graph compiled for one set of input shapes."""

    def __init__(self, plan: IR, backends: Mapping[str, Backend]) -> None:
        self.plan = plan
        self.programs = [
            (island, backends[island.backend].compile(island, plan)) for island in plan.islands
        ]
        wanted = set(plan.outputs.values())
        self._constants = {n: fixed.data for n, fixed in plan.constants.items() if n in wanted}

    def run(self, inputs: Sequence[Any], timings: Timings) -> dict[str, Any]:
        values = dict(zip(self.plan.inputs, inputs, strict=True))
        for island, program in self.programs:
            started = perf_counter()
            results = program([values[name] for name in island.inputs])
            timings[island.name] += perf_counter() - started
            values.update(zip(island.outputs, results, strict=True))
        values |= self._constants
        return detached({out: values[name] for out, name in self.plan.outputs.items()}, inputs)


def detached(outputs: dict[str, Any], inputs: Sequence[Any]) -> dict[str, Any]:
    """Outputs are the caller's to keep and change: never an input, a constant or a view of one."""
    borrowed = {id(array) for array in arrays_in(list(inputs))}

    def own(array: Any) -> Any:
        if array.base is not None or not array.flags.writeable or id(array) in borrowed:
            return array.copy()
        borrowed.add(id(array))  # The same value may be an output twice.
        return array

    return {name: map_arrays(own, data) for name, data in outputs.items()}
