"""Runs a model on batches."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from skerry.worker.backends.inference.feeding import Feed
from skerry.worker.backends.inference.runtime import Engine, Session
from skerry.worker.backends.torch.device import Accelerator, torch
from skerry.worker.graph.backend import Activation

RUNS_BEFORE = 3  # Recording costs a few runs, so a shape must have come back.
MOST_GRAPHS = 16
MOST_VALUES = 50_000_000  # That go into a network at once. So many fill any card.

Function = Callable[..., Sequence[Any]]


class Replaying:
    """Calls a function of tensors, whose steps do not depend on their data, as a CUDA graph.

    Launching ResNet-50's kernels one by one takes 4 ms, ten times one image's run.
    """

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

    def forget(self) -> None:
        """Give the graphs' memory back, and record no more."""
        self._graphs, self._room = {}, 0

    def _record(self, key: Hashable, inputs: Sequence[Any]) -> None:
        graph, slots = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        room, self._room = self._room, 0  # After a failure, there is no second try.
        recording = torch.cuda.graph(graph, self._pool, self._device.stream, "thread_local")
        try:
            with self._device.without_decoders(), recording:
                results = self._function(*slots)
        except RuntimeError:  # It waits for the device somewhere, or memory is short.
            self._device.check_alive()
        else:
            self._graphs[key], self._room = (graph, slots, results), room - 1


@dataclass
class TorchEngine(Engine):
    accelerator: Accelerator
    function: Function
    batches: range | None  # The sizes that it takes, if its items are along the first axes.
    shared: frozenset[int]  # The inputs of which a whole batch gets one.
    activations: Callable[[int], Activation | None]

    def activation(self, output: int) -> Activation | None:
        return self.activations(output)

    def open(self, feeds: Sequence[Feed | None]) -> Session:
        """Nothing needs preparing, and the batch kernels call `run` themselves."""

        def answer(arrays: Sequence[Any]) -> Sequence[Any]:
            pairs = zip(feeds, arrays, strict=True)
            given = [feed.to_tensor(array) if feed else array for feed, array in pairs]
            with self.accelerator.computing():
                results = self.run([self.accelerator.tensor(array)[None] for array in given], 1)
                return [result[0].cpu().numpy() for result in results]

        return lambda requests: list(map(answer, requests))

    def step(self, values: int) -> int:
        """How many items to run at once, where each has so many values."""
        if not self.batches:
            return 1
        fitting = 1 << max(MOST_VALUES // max(values, 1), 1).bit_length() - 1
        return max(min(self.accelerator.batch, self.batches[-1], fitting), self.batches[0])

    def run(self, inputs: Sequence[Any], count: int) -> list[Any]:
        """Each tensor has an axis of items before the shape of its port. A shared one has one."""
        if self.batches is None:
            return self.alone(inputs, 0)
        # cuDNN plans anew for each size of batch, so there are only a few.
        wanted = 1 << (count - 1).bit_length() if self.accelerator.is_gpu else count
        size = max(min(wanted, self.batches[-1]), self.batches[0])
        rows: Any = slice(None)
        if size > count:
            rows = torch.arange(size, device=inputs[0].device).clamp(max=count - 1)
        given = [t[0] if n in self.shared else t[:, 0][rows] for n, t in enumerate(inputs)]
        return [result[:count, None] for result in self.function(*given)]

    def alone(self, inputs: Sequence[Any], item: int) -> list[Any]:
        given = (t[0 if n in self.shared else item] for n, t in enumerate(inputs))
        return [result[None] for result in self.function(*given)]

    def free_memory(self) -> None:
        if isinstance(self.function, Replaying):
            self.function.forget()
