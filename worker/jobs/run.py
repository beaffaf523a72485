"""The second step: runs decoded items through the graph, in batches, and completes their rows."""

import io
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain
from time import perf_counter
from typing import Any, TypeVar

import cv2
import numpy as np

from skerry._internal.validation import quote
from skerry.access.urls import redacted
from skerry.errors import MediaError, OpError, SkerryError, UnavailableError, cause
from skerry.schema.devices import Device
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.results.result_rows import NewResult
from skerry.storage.results.stage_values import VALUES
from skerry.worker.graph.backend import VideoDecoder
from skerry.worker.graph.ir.data import Encoded
from skerry.worker.graph.ir.elements import sketch
from skerry.worker.graph.ir.frames import Frame
from skerry.worker.graph.ir.values import AnyArray, Array, Image, Value
from skerry.worker.jobs.chunk import Work, milliseconds
from skerry.worker.jobs.pictures import store_pictures
from skerry.worker.jobs.pipeline import stored_values
from skerry.worker.jobs.pipeline.column_values import with_columns
from skerry.worker.jobs.pipeline.pipelines import Pipeline

T = TypeVar("T")
R = TypeVar("R")

MAX_LANES = 4  # Each holds a decoded image, and one thread decodes for all.
# A batch closes early after so many values, at the next power of two, which needs no padding. It
# does so too after so long a wait for slow files.
BATCH_VALUES = 80_000_000
_ON_DEVICE = 4  # Images that the device decodes may be so many times as large.
BATCH_SECONDS = 1.0
_SHOWN = ((), (1,), (3,), (4,))  # The channels that a picture may have.
INLINE_NUMBERS = 4096  # Enough for the scores of a classifier, or for an embedding.


class Lanes:
    """Keeps several batches in flight, so that decoding overlaps inference."""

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


class ItemRunner:
    def __init__(self, pipeline: Pipeline, artifacts: ArtifactStore, lanes: Lanes) -> None:
        self._pipeline, self._artifacts, self._lanes = pipeline, artifacts, lanes

    def defer(self) -> bool:
        """Whether the device should decode the next JPEG."""
        return bool((backend := self._pipeline.batcher.decoder) and backend.decodes_jpeg())

    def offer(self) -> VideoDecoder | None:
        backend = self._pipeline.batcher.decoder
        return backend.video_decoder() if backend else None

    def run(self, stream: Iterable[Work], *, one_at_a_time: bool) -> Iterator[Work]:
        """In order. With `one_at_a_time`, nothing is read before the last item has been run."""
        gathers = self._pipeline.batcher.batches and not one_at_a_time
        batches: Iterable[Sequence[Work]] = self._batches(stream) if gathers else zip(stream)
        done = map(self._run, batches) if one_at_a_time else self._lanes.map(self._run, batches)
        return store_pictures(chain.from_iterable(done), self._artifacts)

    def _batches(self, stream: Iterable[Work]) -> Iterator[list[Work]]:
        batcher = self._pipeline.batcher
        batch: list[Work] = []
        count, values, due = 0, 0, perf_counter() + BATCH_SECONDS
        for work in stream:
            batch.append(work)
            if (item := work.item) is not None:
                count += 1
                size = math.prod((item.frame.planes[0] if item.frame else item.image).shape)
                values += size // _ON_DEVICE if isinstance(item.image, Encoded) else size
            is_full = count >= batcher.size or (values >= BATCH_VALUES and count.bit_count() == 1)
            if is_full or values >= 2 * BATCH_VALUES or perf_counter() > due:
                yield batch
                batch, count, values, due = [], 0, 0, perf_counter() + BATCH_SECONDS
        yield batch

    def _run(self, batch: Sequence[Work]) -> Sequence[Work]:
        if self._pipeline.inputs.columns:
            for work in batch:
                add_columns(work)
        if items := [work.item for work in batch if work.item]:
            started = perf_counter()
            results = iter(self._pipeline.many(items))
            each = milliseconds((perf_counter() - started) / len(items))
            for work in batch:
                if work.row and work.item:
                    if isinstance(work.item.image, Encoded):
                        work.row.decoder = work.item.image.decoder
                    self._fill(work, work.row, next(results), each)
                    work.item = None  # Its pixels need not wait for the commit step.
        return batch

    def _fill(
        self, work: Work, row: NewResult, outputs: dict[str, Any] | Exception, run_ms: float
    ) -> None:
        try:
            if isinstance(outputs, Exception):
                raise outputs
            row.run_ms, kinds = run_ms, self._pipeline.outputs
            if self._pipeline.stores_values:
                row.outputs = {VALUES: stored_values.pack(outputs)}
                return
            pictures = _pictures(outputs, work.chunk.lease.job.roles)
            coding = work.item.coding if pictures and work.item else None
            if coding:  # They are stored as video, with those of the frames that follow.
                outputs = outputs | dict.fromkeys(pictures)
            row.outputs = {
                n: to_json(data, Image() if n in pictures else kinds[n], self._artifacts)
                for n, data in outputs.items()
            }
            if coding:
                work.pictures, work.coding = pictures, coding
        except UnavailableError:
            raise
        except Exception as error:
            image = work.item.image if work.item else None
            if isinstance(error, MediaError) and isinstance(image, Encoded):  # As `read` has it.
                told = f"cannot read {redacted(row.source)}: {error}"
                work.row = NewResult(row.source, -1, None, error=told)
                return
            problem = error if isinstance(error, SkerryError) else cause(error)
            row.error = f"{redacted(row.source)}: {problem}"


def _pictures(outputs: dict[str, Any], roles: dict[str, str]) -> dict[str, Any]:
    """The outputs of the role `picture` that are not null."""
    pictures = {}
    for name, role in roles.items():
        if role == "picture" and (image := outputs.get(name)) is not None:
            is_image = isinstance(image, np.ndarray) and image.size and image.ndim > 1
            if not (is_image and image.dtype in ("uint8", "uint16") and image.shape[2:] in _SHOWN):
                raise OpError(
                    f"the picture {quote(name)} must be a grey, BGR or BGRA image of uint8 or "
                    f"uint16, got {sketch(image)}"
                )
            pictures[name] = image
    return pictures


def add_columns(work: Work) -> None:
    if work.row and work.item:
        (work.item,) = with_columns([work.item], work.chunk.lease.columns.get(work.row.source))


def to_json(data: Any, kind: Value | None, store: ArtifactStore) -> Any:
    """A graph's output as JSON. Images and large tensors become artifacts."""
    if isinstance(data, (list, tuple)):
        kinds = set(map(type, data))
        if kinds <= {int, str} or (kinds == {float} and math.isfinite(sum(data))):
            return list(data)
        item = kind.item if isinstance(kind, Array) else None
        return [to_json(element, item, store) for element in data]
    if isinstance(data, float):
        return data if math.isfinite(data) else None
    if isinstance(data, (int, str)) or data is None:
        return data
    if isinstance(data, dict):
        return {str(key): to_json(value, None, store) for key, value in data.items()}
    if isinstance(data, Frame):
        return {"format": data.format, "planes": [to_json(p, Image(), store) for p in data.planes]}
    if isinstance(data, np.generic):
        return to_json(data.item(), None, store)
    if not isinstance(data, np.ndarray):
        raise TypeError(f"a {type(data).__name__} cannot be stored as JSON")
    kind = kind.describe(data) if isinstance(kind, AnyArray) else kind
    if data.size > INLINE_NUMBERS or (isinstance(kind, Image) and data.size):
        uri = store.put(*_encode(data, kind))
        return {"artifact": uri, "shape": list(data.shape), "dtype": data.dtype.name}
    if data.dtype.kind == "f" and not np.isfinite(data).all():
        return to_json(data.tolist(), None, store)
    return data.tolist()


def _encode(array: Any, kind: Value | None) -> tuple[bytes, str]:
    """Both formats are lossless."""
    channels = array.shape[2:]
    if isinstance(kind, Image) and array.dtype in ("uint8", "uint16") and channels != (2,):
        return cv2.imencode(".png", array)[1].tobytes(), ".png"
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue(), ".npy"
