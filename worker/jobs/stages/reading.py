"""The first step of a stage: the values that are stored for it, with pixels or without."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from time import monotonic, sleep
from typing import Any

from skerry.access.urls import redacted
from skerry.errors import MediaError
from skerry.storage.db.database import Database
from skerry.storage.queue.stages import front, set_to_mend, set_to_read
from skerry.storage.results import stage_values
from skerry.storage.results.result_rows import NewResult
from skerry.worker.graph.passes.stages import ORDERED
from skerry.worker.jobs.chunk import Chunk, Work
from skerry.worker.jobs.pipeline import stored_values
from skerry.worker.jobs.pipeline.pipelines import Stage
from skerry.worker.jobs.read import ChunkReader, Decoding
from skerry.worker.jobs.read_ahead import PendingImage
from skerry.worker.media.items import Item
from skerry.worker.media.reading import naming
from skerry.worker.media.sources import fingerprints

_POLL_SECONDS = 0.05
PATIENCE_SECONDS = 2.0  # For another worker to take the segment that a follower needs next.


class StageReader(ChunkReader):
    def __init__(self, database: Database, stage: Stage, chunk: Chunk, decoding: Decoding) -> None:
        super().__init__(chunk, decoding)
        self._database, self._stage = database, stage
        self._earlier: Any = None  # The set of values that it reads.
        self._flawed: Any = None  # That of an earlier try at this stage.
        self._records: Iterator[NewResult] | None = None
        self._record: NewResult | None = None  # The first that is not behind the decoder.

    def _is_wanted(self, source: str, frame: int) -> bool:
        """State is never stored, so the ordered stage replays the frames that have their rows."""
        return self._stage.part.name == ORDERED or super()._is_wanted(source, frame)

    def _read(self) -> Generator[Work | PendingImage, None, None]:
        if (set_id := set_to_read(self._lease.segment)) is None:
            if flawed := set_to_mend(self._lease.segment):
                with self._database.read() as connection:
                    self._flawed = stage_values.find(connection, flawed)
            yield from super()._read()
            return
        (source,) = self._lease.sources
        try:
            with naming(source):
                self._guard.opening(self._lease.start)
                self._find(set_id)
                self._check_version(source)
            yield from super()._read() if self._stage.part.decodes else self._without_pixels(source)
        except MediaError as error:
            yield Work(self._chunk, NewResult(source, -1, error=str(error)))
        self._chunk.sources_read = 1

    def _find(self, set_id: int) -> None:
        with self._database.read() as connection:
            self._earlier = stage_values.find(connection, set_id)
        if self._earlier is None:
            raise MediaError("it was erased during the job")

    def _check_version(self, source: str) -> None:
        """Values of one file must not meet the pixels of another, as boxes to be blurred would."""
        earlier, address = self._earlier, self._lease.address(source)
        if self._stage.part.decodes and earlier.fingerprint:
            now = fingerprints.current([address])[address]
            # Without a fingerprint it is gone or out of reach, and reading has the words for that.
            if now and not fingerprints.is_recognized(
                address, now, earlier.fingerprint, earlier.checksum
            ):
                raise MediaError("it changed during the job")

    def _without_pixels(self, source: str) -> Iterator[Work]:
        for record in self._as_they_are_stored():
            size = (record.width, record.height) if record.width and record.height else None
            row = NewResult(source, record.frame, record.time, record.width, record.height)
            row.decode_scale, row.decoder = record.decode_scale, record.decoder
            row.shown_at = record.shown_at
            item = Item(None, record.frame, record.time, original=size, shown_at=record.shown_at)
            work = Work(self._chunk, row, item)
            if reason := self._guard.running(self._lease.start, record.frame):
                row.error, work.item = f"{redacted(source)}: {reason}", None
            yield self._joined(work, record)
        with naming(source):
            self._find(self._earlier.id)
        if (fault := self._earlier.fault) is not None and not self._chunk.unfinished:
            yield Work(self._chunk, NewResult(source, -1, self._earlier.fault_time, error=fault))

    def _as_they_are_stored(self) -> Iterator[NewResult]:
        """The stage before may still be running. If that stalls, this chunk is left unfinished."""
        chunk, reached, moved = self._chunk, 0, monotonic()
        while True:
            with self._database.read() as connection:
                ahead = front(connection, self._lease)
            stored = partial(stage_values.records, self._database, self._earlier, reached)
            if ahead is None:
                yield from stored()
                return
            if ahead.frame > reached:
                yield from stored(ahead.frame)
                reached, moved = ahead.frame, monotonic()
                continue
            has_stalled = monotonic() - moved > PATIENCE_SECONDS + ahead.patience
            if has_stalled or chunk.lost.is_set() or chunk.gives_way():
                chunk.unfinished = True
                return
            self._guard.between_items()
            sleep(_POLL_SECONDS)

    def _begin(self, source: str, number: int, item: Item, seconds: float) -> Work:
        work = super()._begin(source, number, item, seconds)
        if self._earlier is None:
            return self._with_kept_values(work) if self._flawed else work
        if record := self._record_of(self._earlier, item.index):
            return self._joined(work, record)
        missing = f"{redacted(source)}: an earlier stage did not read this frame"
        return self._joined(
            work, NewResult(source, item.index, error=self._earlier.fault or missing)
        )

    def _with_kept_values(self, work: Work) -> Work:
        """Every frame is decoded, to meet the faults anew. Only those that have no values run."""
        assert work.row is not None
        record = self._record_of(self._flawed, work.row.frame)
        return replace(work, row=record, item=None) if record and record.error is None else work

    def _record_of(self, its: Any, frame: int) -> NewResult | None:
        """A chunk reads one set, and asks for its frames in order."""
        if self._records is None:
            self._records = stage_values.records(self._database, its, frame)
            self._record = next(self._records, None)
        while self._record and self._record.frame < frame:
            self._record = next(self._records, None)
        return self._record if self._record and self._record.frame == frame else None

    def _joined(self, work: Work, record: NewResult) -> Work:
        assert work.row is not None
        work.earlier = record
        if record.error is not None:
            work.row.error, work.item = record.error, None
        elif work.item and record.outputs:
            values = stored_values.unpack(record.outputs[stage_values.VALUES])
            carried = dict(zip(self._stage.part.carried, values, strict=True))
            work.item = replace(work.item, carried=carried)
        return work
