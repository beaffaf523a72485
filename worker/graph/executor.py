"""Runs the islands of a plan in order."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from skerry.worker.graph.backend import Backend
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
        borrowed = {id(part) for data in inputs for part in _parts(data)}
        return {
            output: _detached(values[name], borrowed) for output, name in self.plan.outputs.items()
        }


def _parts(data: Any) -> list[Any]:
    return [part for each in data for part in _parts(each)] if isinstance(data, list) else [data]


def _detached(data: Any, borrowed: set[int]) -> Any:
    """An output is the caller's to keep and change: never an input, a constant or a view of one."""
    if isinstance(data, list):
        return [_detached(element, borrowed) for element in data]
    if not isinstance(data, np.ndarray):
        return data
    if data.base is None and data.flags.writeable and id(data) not in borrowed:
        borrowed.add(id(data))  # The same value may be an output twice.
        return data
    return data.copy()
