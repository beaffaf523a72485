"""Writes what a worker made of a chunk: the rows and the chunk's state, in one transaction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, insert

from skerry.storage.db.database import Database, now
from skerry.storage.jobs import job_sources
from skerry.storage.queue import planning, reuse, spans, stages
from skerry.storage.queue.leases import Lease, Segment
from skerry.storage.queue.progress import Step, advance
from skerry.storage.results import result_rows, stage_values
from skerry.storage.results.result_writes import Commit, Prepared
from skerry.storage.tables import ChunkRow, ChunkState


@dataclass(frozen=True)
class Outcome:
    rows: Sequence[result_rows.NewResult]
    provenance: result_rows.Provenance
    sources_read: int  # From the chunk's start. The others go back to the queue.
    seconds: float
    timings: Sequence[dict[str, Any]] = ()
    # The segments that remain of the sources that were split, by the source's number.
    splits: Mapping[int, Sequence[Segment]] = field(default_factory=dict)
    reused: reuse.Reuse = field(default_factory=reuse.Reuse)
    skipped: Mapping[str, str] = field(default_factory=dict)  # Sources with no items, and why.
    # For a graph with state. Its `splits` go by these routes.
    routes: stages.Routes = field(default_factory=stages.Routes)
    as_values: bool = False  # Whether `rows` are the records of a stage that is not the last.


def commit(database: Database, lease: Lease, outcome: Outcome) -> bool:
    """Finish a chunk. Returns False, writing nothing, if the lease has passed to another."""
    timings = {"total": outcome.seconds, "parts": list(outcome.timings)}
    done = {"state": ChunkState.DONE, "finished_at": now(), "timings": timings}
    if 0 < outcome.sources_read < len(lease.sources):
        done |= spans.columns_for(lease.numbers[: outcome.sources_read])
    pages = stage_values.Pages(outcome.rows) if outcome.as_values else None
    rows = () if pages else outcome.rows
    new = Prepared(lease.job.roles, rows, outcome.provenance, lease.job.task)

    def write(connection: Connection, gain: Commit) -> Step:
        _queue_the_rest(connection, lease, outcome)
        if pages:
            finished = 0
            _add_values(connection, lease, outcome, pages)
        elif lease.segment is None:
            finished = _add_sources(connection, lease, outcome, gain)
        else:
            finished = _add_segment(connection, lease, outcome, gain)
        skipped = planning.add_skipped(connection, lease.job_id, outcome.skipped)
        return Step(
            _last_failure(rows),
            sources=finished,
            work=finished if lease.segment is None else stages.spend_share(connection, lease),
            skipped=skipped,
            timings=outcome.timings,
            pace=(outcome.sources_read, outcome.seconds) if lease.segment is None else (0, 0),
        )

    return advance(database, lease, done, new, write)


def checkpoint(
    database: Database,
    lease: Lease,
    rows: Sequence[result_rows.NewResult],
    made: result_rows.Provenance,
    as_values: bool = False,
) -> bool:
    """Write the next frames of a long segment. Whoever runs it again goes on after them."""
    pages = stage_values.Pages(rows) if as_values else None
    new = Prepared(lease.job.roles, () if pages else rows, made, lease.job.task)

    def write(connection: Connection, gain: Commit) -> Step:
        job_sources.lock(connection, lease.job.key, lease.start)
        work = stages.spend_share(connection, lease, len(rows))
        if pages:
            stages.store(connection, lease, pages, completes=False)
            return Step(work=work)
        gain.add(_numbers(lease), reuse.versions(lease, reuse.Reuse()), begun=lease.sources)
        return Step(_last_failure(rows), work=work)

    return advance(database, lease, {"next_frame": rows[-1].frame + 1}, new, write)


def _last_failure(rows: Sequence[result_rows.NewResult]) -> str | None:
    return next((row.error for row in reversed(rows) if row.error), None)


def _numbers(lease: Lease) -> dict[str, int]:
    return dict(zip(lease.sources, lease.numbers, strict=False))


def _add_sources(connection: Connection, lease: Lease, outcome: Outcome, gain: Commit) -> int:
    """Returns how many are finished. One whose earlier set has gone meanwhile is queued again."""
    numbers, reused = _numbers(lease), outcome.reused
    versions = reuse.versions(lease, reused)
    for number in outcome.splits:  # It may have its first rows now, but is not on offer yet.
        source = lease.sources[lease.numbers.index(number)]
        versions[source] = versions[source]._replace(key=None)
    gain.add(numbers, versions, begun=lease.kept)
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
    last = stages.is_last(connection, lease)
    reuse.settle_segment(connection, lease, outcome.reused, split_as, last=last)
    return int(last)


def _add_values(
    connection: Connection, lease: Lease, outcome: Outcome, pages: stage_values.Pages
) -> None:
    """The lock lets exactly one segment see that it ends its stage."""
    split_as = job_sources.lock(connection, lease.job.key, lease.start)
    agrees = reuse.is_as_split(connection, lease, outcome.reused, split_as)
    last = stages.is_last(connection, lease)
    stages.store(connection, lease, pages, completes=last and agrees)
    if last:
        stages.queue_next(connection, lease)
    else:
        stages.queue_follower(connection, lease, outcome.seconds)


def _queue_the_rest(connection: Connection, lease: Lease, outcome: Outcome) -> None:
    chunks = stages.chunks_for(connection, lease, outcome.routes, outcome.reused)
    for number, segments in outcome.splits.items():
        for segment in () if number in outcome.routes.legs else segments:
            share = 1 / len(segments)
            paced = stages.paced(segment, share, segment.get("frames", 0))
            chunks.append(spans.columns_for([number]) | {"segment": paced, "share": share})
    if outcome.sources_read < len(lease.sources):
        rest = spans.columns_for(lease.numbers[outcome.sources_read :])
        chunks.append(rest | {"segment": None, "share": 1.0})
    if chunks:
        suspects = {what: list(suspect) for what, suspect in lease.suspects.items()}
        shared = {"job_id": lease.job_id, "state": ChunkState.PENDING, "suspects": suspects or None}
        connection.execute(insert(ChunkRow), [shared | chunk for chunk in chunks])
