"""Writes what a worker made of a chunk: the rows and the chunk's state, in one transaction."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, bindparam, exists, insert, select

from skerry.storage.db.database import Database, now
from skerry.storage.jobs import counters, jobs
from skerry.storage.queue import planning, recovery, reuse, source_columns, spans
from skerry.storage.queue.leases import Lease, Segment, change_held
from skerry.storage.results import result_index, result_rows
from skerry.storage.tables import ChunkRow, ChunkState, JobRow

_ROLES = select(JobRow.roles).where(JobRow.id == bindparam("job"))


@dataclass(frozen=True)
class Outcome:
    rows: Sequence[result_rows.NewResult]
    provenance: result_rows.Provenance
    sources_read: int  # From the chunk's start. The others go back to the queue.
    seconds: float
    timings: Sequence[dict[str, Any]] = ()
    # The segments of the videos that were split instead of run, by the source's number.
    splits: Mapping[int, Sequence[Segment]] = field(default_factory=dict)
    reused: reuse.Reuse = field(default_factory=reuse.Reuse)
    skipped: Mapping[str, str] = field(default_factory=dict)  # Sources with no items, and why.


def commit(database: Database, lease: Lease, outcome: Outcome) -> bool:
    """Finish a chunk. Returns False, writing nothing, if the lease has passed to another."""
    timings = {"total": outcome.seconds, "parts": list(outcome.timings)}
    done = {"state": ChunkState.DONE, "finished_at": now(), "timings": timings}
    if 0 < outcome.sources_read < len(lease.sources):
        done |= spans.columns_for(lease.numbers[: outcome.sources_read])
    new = _prepared(database, lease, outcome.rows, outcome.provenance)
    whole = reuse.whole(outcome.reused, outcome.rows)
    keys = reuse.keys(outcome.reused, lease.sources[: outcome.sources_read])
    with database.write() as connection:
        if (job := _lock_and_change(connection, lease, done)) is None:
            return False
        _queue_the_rest(connection, lease, outcome)
        known = result_index.last_id(connection, job.id)
        new, counts = _add_rows(connection, job, lease, new, outcome.rows, outcome.provenance)
        if lease.segment is None:
            copied, requeued = reuse.settle(
                connection, lease, outcome.reused, outcome.sources_read, outcome.splits, whole, keys
            )
            counts |= {"ok": counts["ok"] + copied, "reused": job.reused + copied}
            finished: float = outcome.sources_read - len(outcome.splits) - requeued
            changes = {
                "sources_done": job.sources_done + finished,
                "seconds_per_source": _pace(job, outcome),
            }
        else:
            finished = lease.share
            last = _was_last_segment(connection, lease)
            reuse.settle_segment(connection, lease, outcome.reused, last=last)
            changes = {"sources_done": job.sources_done + last}
        counts["skipped"] = job.skipped + planning.add_skipped(connection, job.id, outcome.skipped)
        changes |= counts | result_index.add(connection, job, known, new.filing)
        summed = _summed([*(job.timings or ()), *outcome.timings])
        jobs.change(
            connection, job.id, work_done=job.work_done + finished, timings=summed, **changes
        )
        _add_to_counters(connection, job, counts, outcome.timings)
        jobs.finish_if_done(connection, job.id)
        _stop_if_failing(connection, lease, outcome.rows)
        return True


def checkpoint(
    database: Database,
    lease: Lease,
    rows: Sequence[result_rows.NewResult],
    made: result_rows.Provenance,
) -> bool:
    """Write the next frames of a long segment. Whoever runs it again goes on after them."""
    new = _prepared(database, lease, rows, made)
    with database.write() as connection:
        if (job := _lock_and_change(connection, lease, {"next_frame": rows[-1].frame + 1})) is None:
            return False
        known = result_index.last_id(connection, job.id)
        new, counts = _add_rows(connection, job, lease, new, rows, made)
        index = result_index.add(connection, job, known, new.filing)
        jobs.change(connection, job.id, **counts, **index)
        _add_to_counters(connection, job, counts, ())
        _stop_if_failing(connection, lease, rows)
        return True


def _pace(job: Any, outcome: Outcome) -> float:
    """The past counts for as much as this chunk, unless it is of fewer sources."""
    past = min(job.sources_done, outcome.sources_read) if job.seconds_per_source else 0
    seconds = outcome.seconds + past * (job.seconds_per_source or 0)
    return float(seconds / (outcome.sources_read + past))


def _add_to_counters(
    connection: Connection, job: Any, counts: Mapping[str, Any], timings: Sequence[dict[str, Any]]
) -> None:
    reused = counts.get("reused", job.reused) - job.reused
    amounts: defaultdict[tuple[str, str], float] = defaultdict(float)
    amounts[counters.ITEMS, "ok"] = counts["ok"] - job.ok - reused
    amounts[counters.ITEMS, "reused"] = reused
    amounts[counters.ITEMS, "failed"] = counts["failed"] - job.failed
    for timing in timings:
        amounts[counters.ISLAND_SECONDS, timing["backend"] or "decode"] += timing["seconds"]
    counters.add(connection, job, amounts)


def _stop_if_failing(
    connection: Connection, lease: Lease, rows: Sequence[result_rows.NewResult]
) -> None:
    if failure := next((row.error for row in reversed(rows) if row.error), None):
        limit = lease.job.spec.max_failure_rate
        recovery.stop_if_failing(connection, lease.job_id, limit, failure)


def _lock_and_change(connection: Connection, lease: Lease, changes: dict[str, Any]) -> Any:
    """Lock the job and change the chunk. Returns the job's row, or None if the lease is void."""
    if not change_held(connection, lease.chunk_id, lease.token, **changes):
        return None
    if (job := jobs.lock_active(connection, lease.job_id)) is None:
        connection.rollback()
    return job


def _prepared(
    database: Database,
    lease: Lease,
    rows: Sequence[result_rows.NewResult],
    made: result_rows.Provenance,
) -> result_rows.Prepared:
    for row in rows:
        row.columns = source_columns.of_frame(lease.columns.get(row.source), row.frame)
    with database.read() as connection:
        roles = connection.scalar(_ROLES, {"job": lease.job_id})
    return result_rows.Prepared(database.dialect, lease.job_id, roles, rows, made)


def _add_rows(
    connection: Connection,
    job: Any,
    lease: Lease,
    new: result_rows.Prepared,
    rows: Sequence[result_rows.NewResult],
    made: result_rows.Provenance,
) -> tuple[result_rows.Prepared, dict[str, Any]]:
    """Returns what was added, and the job's new counts."""
    ends_in_failure = lease.segment is not None and rows and rows[-1].frame == -1
    if ends_in_failure and result_rows.merge_source_failure(connection, job, rows[-1]):
        new = result_rows.Prepared(connection.dialect, job.id, job.roles, rows[:-1], made)
    new.insert(connection)
    return new, {"ok": job.ok + new.ok, "failed": job.failed + new.failed, "notice": None}


def _queue_the_rest(connection: Connection, lease: Lease, outcome: Outcome) -> None:
    chunks: list[dict[str, Any]] = [
        spans.columns_for([number]) | {"segment": segment, "share": 1 / len(segments)}
        for number, segments in outcome.splits.items()
        for segment in segments
    ]
    if outcome.sources_read < len(lease.sources):
        rest = spans.columns_for(lease.numbers[outcome.sources_read :])
        chunks.append(rest | {"segment": None, "share": 1.0})
    if chunks:
        suspects = {what: list(suspect) for what, suspect in lease.suspects.items()}
        shared = {"job_id": lease.job_id, "suspects": suspects or None}
        connection.execute(insert(ChunkRow), [shared | chunk for chunk in chunks])


def _was_last_segment(connection: Connection, lease: Lease) -> bool:
    others = exists().where(
        ChunkRow.job_id == lease.job_id,
        ChunkRow.state.in_((ChunkState.PENDING, ChunkState.RUNNING)),
        ChunkRow.start == lease.start,
    )
    return not connection.scalar(select(others))


def _summed(timings: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    totals: defaultdict[tuple[str, str | None], float] = defaultdict(float)
    for timing in timings:
        totals[timing["name"], timing["backend"]] += timing["seconds"]
    return [{"name": n, "backend": b, "seconds": round(s, 6)} for (n, b), s in totals.items()]
