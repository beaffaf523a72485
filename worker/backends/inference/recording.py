"""Keeps what a network is fed, while it runs as usual."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from skerry.worker.backends.inference.feeding import Feed
from skerry.worker.backends.inference.runtime import Engine, Session
from skerry.worker.graph.backend import Activation

PER_ITEM = 4  # So that one crowd does not outweigh all the other images.
MAX_REQUESTS = 400
MAX_BYTES = 512 << 20


class Request(NamedTuple):
    """Images are kept as `Feed.fit` leaves them, at a quarter of their tensors' size."""

    feeds: Sequence[Feed | None]
    arrays: Sequence[Any]

    def tensors(self) -> list[Any]:
        pairs = zip(self.feeds, self.arrays, strict=True)
        return [array if feed is None else feed.to_tensor(array) for feed, array in pairs]


class Recorder(Engine):
    lanes = 1

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.inputs, engine.outputs, engine.precision, device=engine.device)
        self.engine, self.metadata = engine, engine.metadata
        self.requests: list[Request] = []
        self._of_item: list[Request] = []
        self._bytes = 0

    def activation(self, output: int) -> Activation | None:
        return self.engine.activation(output)

    def open(self, feeds: Sequence[Feed | None]) -> Session:
        session = self.engine.open(feeds)

        def run(requests: Iterable[Sequence[Any]]) -> Sequence[Sequence[Any]]:
            copies = [[np.array(array) for array in arrays] for arrays in requests]
            self._of_item += [Request(feeds, arrays) for arrays in copies]
            return session(copies)

        return run

    @property
    def full(self) -> bool:
        return len(self.requests) >= MAX_REQUESTS or self._bytes >= MAX_BYTES

    def end_item(self) -> None:
        """Keep a few of the requests since the last call."""
        # One NaN would become the range of every layer after it.
        sound = [r for r in self._of_item if all(np.isfinite(array).all() for array in r.arrays)]
        self._of_item = []
        count = 0 if self.full else min(PER_ITEM, len(sound))
        for place in range(count):
            self.requests.append(request := sound[place * len(sound) // count])
            self._bytes += sum(array.nbytes for array in request.arrays)

    def digest(self) -> str:
        whole = hashlib.sha256()
        for feeds, arrays in self.requests:
            whole.update(repr([feeds, [(a.shape, a.dtype.str) for a in arrays]]).encode())
            for array in arrays:
                whole.update(array.tobytes())
        return whole.hexdigest()
