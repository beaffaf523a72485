"""The third step: gathers each chunk's rows, and stores them if its lease still holds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from skerry.storage.db.database import Database
from skerry.storage.queue import commits, stages
from skerry.storage.queue.stages import Routes
from skerry.storage.results.result_rows import NewResult, Provenance
from skerry.worker.graph.execution.compiled import take_timings
from skerry.worker.jobs.chunk import Chunk, Work
from skerry.worker.jobs.pipeline.pipelines import Pipeline, Pipelines
from skerry.worker.jobs.reports import Report
from skerry.worker.jobs.stages.routes import plan_routes

CHECKPOINT_SECONDS = 2.0
MOST_VALUES = 400_000  # In one transaction: some 5 MB when stored, and ten times that in memory.


@dataclass(frozen=True)
class Committer:
    database: Database
    pipelines: Pipelines
    pipeline: Pipeline
    provenance: Provenance

    def commit(self, stream: Iterable[Work]) -> Iterator[Report]:
        """A report as each chunk ends."""
        rows: list[NewResult] = []
        decode_ms, saved, values = 0.0, 0.0, 0
        for work in stream:
            chunk, row = work.chunk, work.row
            if row is None:
                yield self._finish(chunk, rows, decode_ms)
                rows, decode_ms, saved, values = [], 0.0, 0.0, 0
                continue
            rows.append(row)
            decode_ms += row.decode_ms or 0
            if work.earlier:  # A row tells what its frame took in all stages.
                row.decode_ms = _sum(row.decode_ms, work.earlier.decode_ms)
                row.run_ms = _sum(row.run_ms, work.earlier.run_ms)
            values += _values_in(row.outputs)
            chunk.full = values >= MOST_VALUES
            # A video that cannot be split may be hours long. Its rows must not pile up.
            is_frame = chunk.lease.segment is not None and row.frame >= 0
            is_due = perf_counter() - (saved or chunk.started) > CHECKPOINT_SECONDS
            if is_frame and (is_due or chunk.full) and not work.is_midway:
                self.database.require_room()
                chunk.guard.between_items()
                if not self._checkpoint(chunk, rows):
                    chunk.lost.set()
                rows, saved, values = [], perf_counter(), 0

    def _checkpoint(self, chunk: Chunk, rows: list[NewResult]) -> bool:
        as_values = self.pipeline.stores_values
        return commits.checkpoint(self.database, chunk.lease, rows, self.provenance, as_values)

    def _finish(self, chunk: Chunk, rows: list[NewResult], decode_ms: float) -> Report:
        lease = chunk.lease
        if chunk.lost.is_set():
            return Report.dropped(lease)
        if chunk.unfinished:
            return self._hand_back(chunk, rows)
        islands = take_timings(self.pipeline.run)
        parts = {("decode", None): decode_ms / 1000} | islands
        read = chunk.reuse.finish(lease, chunk.sources_read, chunk.after_reading)
        is_routed = self.pipeline.stages and lease.segment is None
        outcome = commits.Outcome(
            rows,
            self.provenance,
            chunk.sources_read,
            (chunk.followed or perf_counter()) - chunk.started,
            [{"name": n, "backend": b, "seconds": s} for (n, b), s in parts.items()],
            chunk.splits,
            read,
            chunk.skipped,
            plan_routes(self.database, self.pipeline, chunk, read) if is_routed else Routes(),
            self.pipeline.stores_values,
        )
        chunk.guard.committing(overlapped=chunk.followed is not None)
        if islands:
            self.pipelines.keep_plan(lease, self.pipeline)
        if not commits.commit(self.database, lease, outcome):
            return Report.dropped(lease)
        errors = [row.error for row in rows if row.error is not None]
        reused = sum(earlier.items for earlier in outcome.reused.taken.values())
        counts = len(rows) - len(errors), len(errors), reused
        return Report(lease.job_id, lease.job.graph, lease.chunk_id, True, *counts, errors)

    def _hand_back(self, chunk: Chunk, rows: list[NewResult]) -> Report:
        """Whoever takes the segment next goes on after these rows."""
        lease = chunk.lease
        chunk.guard.committing(overlapped=False)
        if rows and not self._checkpoint(chunk, rows):
            return Report.dropped(lease)
        stages.give_back(self.database, lease)
        errors = [row.error for row in rows if row.error is not None]
        counts = len(rows) - len(errors), len(errors), 0
        return Report(lease.job_id, lease.job.graph, lease.chunk_id, True, *counts, errors)


def _sum(own: float | None, earlier: float | None) -> float | None:
    return own if earlier is None else round((own or 0) + earlier, 3)


def _values_in(data: Any) -> int:
    """About how many numbers it amounts to. A list is judged by its first element."""
    if isinstance(data, list):
        return len(data) * _values_in(data[0]) if data else 1
    if isinstance(data, dict):
        return sum(map(_values_in, data.values()))
    return 1 + len(data) // 12 if isinstance(data, str) else 1
