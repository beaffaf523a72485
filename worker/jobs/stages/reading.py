"""The first step of a later stage: what the stage before has stored, with pixels or without."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

from skerry.access.urls import redacted
from skerry.errors import MediaError
from skerry.storage.db.database import Database
from skerry.storage.queue.stages import set_to_read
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


class StageReader(ChunkReader):
    def __init__(self, database: Database, stage: Stage, chunk: Chunk, decoding: Decoding) -> None:
        super().__init__(chunk, decoding)
        self._database, self._stage = database, stage
        self._earlier: Any = None  # The set of values that it reads.
        self._records: Iterator[NewResult] | None = None
        self._record: NewResult | None = None  # The first that is not behind the decoder.

    def _is_wanted(self, source: str, frame: int) -> bool:
        """State is never stored, so the ordered stage replays the frames that have their rows."""
        return self._stage.part.name == ORDERED or super()._is_wanted(source, frame)

    def _read(self) -> Generator[Work | PendingImage, None, None]:
        if (set_id := set_to_read(self._lease.segment)) is None:
            yield from super()._read()
            return
        (source,) = self._lease.sources
        with self._database.read() as connection:
            earlier = stage_values.find(connection, set_id)
        self._earlier = earlier
        try:
            with naming(source):
                self._guard.opening(self._lease.start)
                if earlier is None:
                    raise MediaError("it was erased during the job")
                self._check_version(source)
        except MediaError as error:
            yield Work(self._chunk, NewResult(source, -1, error=str(error)))
        else:
            yield from super()._read() if self._stage.part.decodes else self._without_pixels(source)
        self._chunk.sources_read = 1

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
        earlier = self._earlier
        for record in stage_values.records(self._database, earlier):
            size = (record.width, record.height) if record.width and record.height else None
            row = NewResult(source, record.frame, record.time, record.width, record.height)
            row.decode_scale, row.decoder = record.decode_scale, record.decoder
            row.shown_at = record.shown_at
            item = Item(None, record.frame, record.time, original=size, shown_at=record.shown_at)
            work = Work(self._chunk, row, item)
            if reason := self._guard.running(self._lease.start, record.frame):
                row.error, work.item = f"{redacted(source)}: {reason}", None
            yield self._joined(work, record)
        if earlier.fault is not None:
            yield Work(self._chunk, NewResult(source, -1, earlier.fault_time, error=earlier.fault))

    def _begin(self, source: str, number: int, item: Item, seconds: float) -> Work:
        work = super()._begin(source, number, item, seconds)
        if self._earlier is None:
            return work
        if self._records is None:
            self._records = stage_values.records(self._database, self._earlier, item.index)
            self._record = next(self._records, None)
        while self._record and self._record.frame < item.index:
            self._record = next(self._records, None)
        if self._record and self._record.frame == item.index:
            return self._joined(work, self._record)
        missing = f"{redacted(source)}: an earlier stage did not read this frame"
        return self._joined(
            work, NewResult(source, item.index, error=self._earlier.fault or missing)
        )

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
