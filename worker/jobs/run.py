"""The second step."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain
from time import perf_counter
from typing import Any, TypeVar

from skerry.access.urls import redacted
from skerry.errors import SkerryError, UnavailableError, cause
from skerry.schema.devices import Device
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.results.result_rows import NewResult
from skerry.worker.graph.ir.encoded import Encoded
from skerry.worker.graph.ir.values import Image
from skerry.worker.jobs.outputs import to_json
from skerry.worker.jobs.pipeline.pipelines import Pipeline
from skerry.worker.jobs.read import milliseconds
from skerry.worker.media.items import Item

T = TypeVar("T")
# Whatever the caller wants back, a row, and the row's item if it has yet to be run.
Entry = tuple[T, NewResult | None, Item | None]

# A batch closes early at so many values, or after so long a wait for slow files.
BATCH_VALUES = 160_000_000
BATCH_SECONDS = 1.0
_SHARE_STEP = 0.1


class ItemRunner:
    def __init__(self, pipeline: Pipeline, artifacts: ArtifactStore, lanes: "Lanes") -> None:
        self._pipeline, self._artifacts, self._lanes = pipeline, artifacts, lanes
        self._opened = self._closed = 0  # Batches.
        self._device_share, self._credit = 1.0, 0.0

    def defer(self) -> bool:
        """Whether the device should decode the next JPEG.

        It gets them all while it keeps up. As it falls behind, this core decodes more.
        """
        batcher, kind = self._pipeline.batcher, self._pipeline.media_kind
        if not (batcher and isinstance(kind, Image) and batcher.decodes):
            return False
        due, self._credit = divmod(self._credit + self._device_share, 1)
        return bool(due)

    def run(self, entries: Iterable[Entry[T]], *, alone: bool) -> Iterator[Entry[T]]:
        """In order. With `alone`, nothing is read before the item in hand has been run."""
        if alone:
            return map(self._one, entries)
        if self._pipeline.batcher is None:
            return self._lanes.map(self._one, entries)
        return chain.from_iterable(self._lanes.map(self._many, self._batches(entries)))

    def _one(self, entry: Entry[T]) -> Entry[T]:
        key, row, item = entry
        if row is not None and item is not None:
            started = perf_counter()
            try:
                outputs: Any = self._pipeline(item)
            except UnavailableError:
                raise
            except Exception as error:
                outputs = error
            self._fill(row, outputs, milliseconds(perf_counter() - started))
        return key, row, None

    def _batches(self, entries: Iterable[Entry[T]]) -> Iterator[list[Entry[T]]]:
        batcher = self._pipeline.batcher
        assert batcher is not None
        batch: list[Entry[T]] = []
        count, values, due = 0, 0, perf_counter() + BATCH_SECONDS
        for entry in entries:
            batch.append(entry)
            if (item := entry[2]) is not None:
                count += 1
                values += math.prod((item.frame.planes[0] if item.frame else item.image).shape)
            if count >= batcher.size or values >= BATCH_VALUES or perf_counter() > due:
                step = -_SHARE_STEP if self._opened > self._closed else _SHARE_STEP
                self._device_share = min(max(self._device_share + step, 0), 1)
                self._opened += 1
                yield batch
                batch, count, values, due = [], 0, 0, perf_counter() + BATCH_SECONDS
        yield batch

    def _many(self, batch: Sequence[Entry[T]]) -> list[Entry[T]]:
        if todo := [(row, item) for _, row, item in batch if row and item]:
            started = perf_counter()
            results = self._pipeline.many([item for _, item in todo])
            each = milliseconds((perf_counter() - started) / len(todo))
            for (row, item), outputs in zip(todo, results, strict=True):
                if isinstance(item.image, Encoded):
                    row.decoder = item.image.decoder
                self._fill(row, outputs, each)
        self._closed += 1
        return [(key, row, None) for key, row, _ in batch]

    def _fill(self, row: NewResult, outputs: dict[str, Any] | Exception, run_ms: float) -> None:
        try:
            if isinstance(outputs, Exception):
                raise outputs
            row.run_ms, kinds = run_ms, self._pipeline.outputs
            row.outputs = {
                n: to_json(data, kinds[n], self._artifacts) for n, data in outputs.items()
            }
        except UnavailableError:
            raise
        except Exception as error:
            problem = error if isinstance(error, SkerryError) else cause(error)
            row.error = f"{redacted(row.source)}: {problem}"


R = TypeVar("R")

MAX_LANES = 4  # Each holds a decoded picture, and one thread decodes for all.


class Lanes:
    def __init__(self, device: Device, threads: int) -> None:
        # One core gains nothing from overlap, unless an accelerator does the waiting.
        self.count = min(max(threads, 1 if device.kind == "cpu" else 2), MAX_LANES)
        self._pool = ThreadPoolExecutor(self.count, thread_name_prefix="lane")

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Like the built-in `map`: in order, and reading only a little ahead."""
        if self.count == 1:
            yield from map(function, items)
            return
        flying: deque[Future[R]] = deque()
        try:
            for item in items:
                flying.append(self._pool.submit(function, item))
                if len(flying) > self.count:
                    yield flying.popleft().result()
            while flying:
                yield flying.popleft().result()
        finally:
            wait(flying)
