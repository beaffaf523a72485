"""One leased chunk, from its first item to its commit."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from time import perf_counter

from skerry.schema.job import JobSpec
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.queue import recovery
from skerry.storage.queue.commits import Outcome, checkpoint, commit
from skerry.storage.queue.leases import Lease
from skerry.storage.results.result_rows import NewResult, Provenance
from skerry.worker.graph.execution.compiled import take_timings
from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.jobs.crash_records import CrashRecord
from skerry.worker.jobs.pipeline.pipelines import Pipeline, Pipelines
from skerry.worker.jobs.read import ChunkReader, Decoded
from skerry.worker.jobs.read_ahead import Decoders, reading_ahead
from skerry.worker.jobs.reports import Report
from skerry.worker.jobs.reuse import Reusing
from skerry.worker.media.items import Defer

CHECKPOINT_SECONDS = 2.0


@dataclass(frozen=True)
class Bench:
    """What a process has for its work on one job."""

    database: Database
    artifacts: ArtifactStore
    box: CrashRecord
    threads: int
    pipelines: Pipelines
    spec: JobSpec
    pipeline: Pipeline
    made: Provenance
    defer: Defer | None
    decoders: Decoders | None


class ChunkRun:
    def __init__(self, bench: Bench, lease: Lease, lost: threading.Event) -> None:
        self._bench, self.lease, self.lost = bench, lease, lost
        spec, pipeline = bench.spec, bench.pipeline
        self._started = self._saved = perf_counter()
        self._reusing = Reusing(bench.database, bench.artifacts, lease, spec, pipeline)
        self._reader = ChunkReader(
            lease,
            spec,
            frames=isinstance(pipeline.media_kind, VideoFrame) and not spec.images.gray,
            threads=bench.threads,
            stopped=lost.is_set,
            starting=partial(bench.box.note_item, spec.item_timeout),
            reused=self._reusing.taken,
            regular=self._reusing.before,
            divisor=pipeline.demand.divisor if pipeline.demand else None,
            defer=bench.defer,
            decoders=bench.decoders,
        )
        self._rows: list[NewResult] = []
        self._decode_ms = 0.0
        self._handed_over: float | None = None

    def read(self) -> Iterator[Decoded]:
        fresh = (source for source in self.lease.sources if source not in self._reusing.taken)
        with reading_ahead(list(map(self.lease.address, fresh))):
            yield from self._reader

    def hand_over(self) -> None:
        """The next chunk is being read, so the time from here on is its own."""
        self._handed_over = perf_counter()

    def add(self, row: NewResult) -> None:
        bench = self._bench
        self._rows.append(row)
        self._decode_ms += row.decode_ms or 0
        # A video that cannot be split may be hours long. Its rows must not pile up.
        is_frame = self.lease.segment is not None and row.frame >= 0
        if is_frame and perf_counter() - self._saved > CHECKPOINT_SECONDS:
            bench.box.note(recovery.WRITING, bench.spec.item_timeout)
            if not checkpoint(bench.database, self.lease, self._rows, bench.made):
                self.lost.set()
            self._rows, self._saved = [], perf_counter()

    def commit(self) -> Report:
        bench, lease, reader = self._bench, self.lease, self._reader
        dropped = Report(lease.job_id, lease.spec["graph"], lease.chunk_id, committed=False)
        if self.lost.is_set():
            return dropped
        islands = take_timings(bench.pipeline.run)
        parts = {("decode", None): self._decode_ms / 1000} | islands
        outcome = Outcome(
            self._rows,
            bench.made,
            reader.sources_read,
            (self._handed_over or perf_counter()) - self._started,
            [{"name": n, "backend": b, "seconds": s} for (n, b), s in parts.items()],
            reader.splits,
            self._reusing.finish(reader.sources_read, reader.after_reading),
            reader.skipped,
        )
        # A commit may wait for long, but the next chunk's items must keep their limit.
        limit = max(bench.spec.item_timeout, 600) if self._handed_over else 0
        bench.box.note(recovery.WRITING, limit)
        if islands:
            bench.pipelines.keep_plan(lease, bench.pipeline)
        if not commit(bench.database, lease, outcome):
            return dropped
        errors = [row.error for row in self._rows if row.error is not None]
        reused = sum(earlier.items for earlier in outcome.reused.taken.values())
        ok = len(self._rows) - len(errors)
        return Report(
            lease.job_id, dropped.graph, lease.chunk_id, True, ok, len(errors), reused, errors
        )
