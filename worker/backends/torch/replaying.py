"""CUDA graphs. Launching ResNet-50's kernels one by one takes 4 ms, ten times one picture's run."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from skerry.worker.backends.torch.device import Accelerator, torch

RUNS_BEFORE = 3  # Recording costs a few runs, so a shape must have come back.
MOST_GRAPHS = 16

Function = Callable[..., Sequence[Any]]


class Replaying:
    """Calls a function of tensors whose steps do not depend on their data."""

    def __init__(self, function: Function, device: Accelerator) -> None:
        self._function, self._device = function, device
        self._pool = torch.cuda.graph_pool_handle()
        self._runs: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, tuple[Any, Sequence[Any], Sequence[Any]]] = {}
        self._room = MOST_GRAPHS

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        key = tuple(tensor.shape for tensor in inputs)
        if key not in self._graphs and self._room:
            self._runs[key] += 1
            if self._runs[key] > RUNS_BEFORE:
                self._record(key, inputs)
        if key not in self._graphs:
            return self._function(*inputs)
        graph, slots, results = self._graphs[key]
        for slot, tensor in zip(slots, inputs, strict=True):
            slot.copy_(tensor)
        graph.replay()
        return [result.clone() for result in results]

    def _record(self, key: Hashable, inputs: Sequence[Any]) -> None:
        graph, slots = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        room, self._room = self._room, 0  # After a failure, there is no second try.
        try:
            with torch.cuda.graph(graph, self._pool, self._device.stream, "thread_local"):
                results = self._function(*slots)
        except RuntimeError:  # It waits for the device somewhere, or memory is short.
            self._device.check_alive()
        else:
            self._graphs[key], self._room = (graph, slots, results), room - 1
