"""Writes what a worker made of a chunk: the rows and the chunk's state, in one transaction."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, exists, insert, select

from skerry.storage.db.database import Database, now
from skerry.storage.jobs import counters, job_sources, jobs
from skerry.storage.queue import planning, recovery, reuse, spans
from skerry.storage.queue.leases import Lease, Segment, change_held
from skerry.storage.results import result_rows
from skerry.storage.results.result_writes import Commit, Prepared
from skerry.storage.tables import ChunkRow, ChunkState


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
    new = Prepared(lease.job.roles, outcome.rows, outcome.provenance)
    with database.write(routine=True) as connection:
        if not change_held(connection, lease.chunk_id, lease.token, **done):
            return False
        _queue_the_rest(connection, lease, outcome)
        gain = Commit(connection, lease.job_id, lease.job.key, new)
        if lease.segment is None:
            finished = _add_sources(connection, lease, outcome, gain)
            work: float = finished
        else:
            finished, work = _add_segment(connection, lease, outcome, gain), lease.share
        skipped = planning.add_skipped(connection, lease.job_id, outcome.skipped)
        gain.close()
        if (job := _lock_job(connection, lease)) is None:
            return False
        pace = {} if lease.segment else {"seconds_per_source": _pace(job, outcome)}
        _record(
            connection,
            job,
            gain,
            outcome.timings,
            sources_done=job.sources_done + finished,
            work_done=job.work_done + work,
            skipped=job.skipped + skipped,
            timings=_summed([*(job.timings or ()), *outcome.timings]),
            **pace,
        )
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
    new = Prepared(lease.job.roles, rows, made)
    with database.write(routine=True) as connection:
        if not change_held(connection, lease.chunk_id, lease.token, next_frame=rows[-1].frame + 1):
            return False
        gain = Commit(connection, lease.job_id, lease.job.key, new)
        job_sources.lock(connection, lease.job.key, lease.start)
        gain.add(_numbers(lease), reuse.versions(lease, reuse.Reuse()), begun=lease.sources)
        gain.close()
        if (job := _lock_job(connection, lease)) is None:
            return False
        _record(connection, job, gain, ())
        _stop_if_failing(connection, lease, rows)
        return True


def _numbers(lease: Lease) -> dict[str, int]:
    return dict(zip(lease.sources, lease.numbers, strict=False))


def _add_sources(connection: Connection, lease: Lease, outcome: Outcome, gain: Commit) -> int:
    """Returns how many are finished. One whose earlier set has gone meanwhile is queued again."""
    numbers, reused = _numbers(lease), outcome.reused
    gain.add(numbers, reuse.versions(lease, reused), begun=lease.kept)
    taken = {
        numbers[source]: (earlier.set_id, earlier.fingerprint)
        for source in lease.sources[: outcome.sources_read]
        if (earlier := reused.taken.get(source))
    }
    gone = gain.link(taken)
    planning.add_chunks(connection, lease.job_id, sorted(gone))
    for number in outcome.splits:
        reuse.note_split(connection, lease, reused, number)
    return outcome.sources_read - len(outcome.splits) - len(gone)


def _add_segment(connection: Connection, lease: Lease, outcome: Outcome, gain: Commit) -> int:
    """Returns 1 if it finishes its video. The lock lets exactly one segment see that it does."""
    split_as = job_sources.lock(connection, lease.job.key, lease.start)
    gain.add(_numbers(lease), reuse.versions(lease, outcome.reused), begun=lease.sources)
    last = _was_last_segment(connection, lease)
    reuse.settle_segment(connection, lease, outcome.reused, split_as, last=last)
    return int(last)


def _lock_job(connection: Connection, lease: Lease) -> Any:
    """The job's row. If the job has ended, it undoes the transaction and gives None."""
    if (job := jobs.lock_active(connection, lease.job_id)) is None:
        connection.rollback()
    return job


def _record(
    connection: Connection,
    job: Any,
    gain: Commit,
    parts: Sequence[dict[str, Any]],
    **changes: Any,
) -> None:
    counts = {
        "ok": job.ok + gain.ok + gain.reused,
        "failed": job.failed + gain.failed,
        "reused": job.reused + gain.reused,
        "indexed": job.indexed + gain.items,
    }
    jobs.change(connection, job.id, commits=job.commits + 1, notice=None, **counts, **changes)
    gain.publish()
    _add_to_counters(connection, job, counts, parts)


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
