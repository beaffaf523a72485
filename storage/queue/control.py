"""Cancels jobs, and opens ended ones again."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, update

from skerry.access.policy import AccessPolicy
from skerry.errors import ConflictError
from skerry.schema.records import Job, JobState
from skerry.storage.blobs import references
from skerry.storage.blobs.files import JobFiles
from skerry.storage.blobs.references import Holder
from skerry.storage.db.database import Database
from skerry.storage.gc import erasure
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.projects import audit
from skerry.storage.queue import planning, recovery, spans, stages
from skerry.storage.results import result_sets, stage_values
from skerry.storage.tables import ChunkRow, ChunkState, HolderKind, JobRow

_UNDONE = ChunkRow.state != ChunkState.DONE
_WHOLE = ChunkRow.segment.is_(None)


def cancel(database: Database, job_id: str) -> Job:
    """From here on no commit is accepted. Each worker drops its chunk at its next heartbeat."""
    project = jobs.get(database, job_id).project
    database.make_room()
    with database.write() as connection:
        if cancelled := jobs.move(connection, job_id, JobState.CANCELLED, error=None):
            audit.note(connection, "cancel", "job", job_id, project=project)
    job = jobs.get(database, job_id)
    if not cancelled and job.state != JobState.CANCELLED:
        raise ConflictError(f"job {job_id} has {job.state} already, so there is nothing to cancel")
    return job


def retry(
    database: Database,
    job_id: str,
    *,
    here: bool = False,
    files: JobFiles | None = None,
    policy: AccessPolicy | None = None,
) -> Job:
    """Queue what failed or never ran. A job that lacks nothing stays as it is.

    With `here`, the caller undertakes to run the job if it belongs to no queue. `files`
    replace those of a job that has no ok row, and `policy` replaces its limits.
    """
    if jobs.get(database, job_id).local and not here:
        raise ConflictError(
            f"job {job_id} was started by `skerry run`, so the service does not run it. "
            f"On the machine that did, say: skerry retry {job_id}"
        )
    with database.write() as connection:
        # A commit from before the job's end may still hold its chunk, and be about to lock the job.
        ended = exists().where(JobRow.id == job_id, JobRow.state.not_in(jobs.ACTIVE))
        unfinished = select(ChunkRow.id).where(ChunkRow.job_id == job_id, jobs.CHUNK_IS_OPEN, ended)
        connection.execute(unfinished.order_by(ChunkRow.id).with_for_update()).all()
        lacking = (JobRow.state != JobState.SUCCEEDED) | (JobRow.failed > 0)
        afresh: dict[str, Any] = {
            "error": None,
            "listing_expires": 0.0,
            "retries": JobRow.retries + 1,
        }
        if moved := jobs.move(connection, job_id, JobState.QUEUED, lacking, **afresh):
            row = jobs.lock_active(connection, job_id)
            audit.note(connection, "retry", "job", job_id, project=row.project)
            if files and not recovery.has_succeeded(connection, row):
                jobs.change(connection, job_id, files=files)
                needed = references.in_spec(row.spec, files)
                references.replace(connection, Holder(HolderKind.JOB, job_id), needed)
            if policy:
                jobs.change(connection, job_id, reach=policy.model_dump())
            _reopen(connection, row)
    job = jobs.get(database, job_id)
    if not moved and not job.state.ended:
        raise ConflictError(
            f"job {job_id} is still {job.state}. Wait for its end, or: skerry cancel {job_id}"
        )
    return job


def _reopen(connection: Connection, job: Any) -> None:
    mine = ChunkRow.job_id == job.id
    failed = set(result_sets.drop_failures(connection, job)) if job.failed else set()
    if flawed := stage_values.failed_sources(connection, job.key):  # Their rows are yet to come.
        unfinished = set(connection.scalars(select(ChunkRow.start).where(mine, _UNDONE, ~_WHOLE)))
        failed |= unfinished & {*job_sources.numbers_of(connection, job.key, flawed).values()}
    if failed:
        job = _forget_stages(connection, job, failed)
        job = _list_failed_folders_again(connection, job, failed)
        _queue_again(connection, job.id, failed)
    connection.execute(
        update(ChunkRow)
        .where(mine, jobs.CHUNK_IS_OPEN)
        .values(state=ChunkState.PENDING, token=ChunkRow.token + 1, worker=None, suspects=None)
        .values(deaths=0, attempts=0, expiries=0, not_before=0.0)
    )

    def total(of: ColumnElement[Any], which: ColumnElement[bool]) -> Any:
        return connection.scalar(select(of).where(mine, _UNDONE, which)) or 0

    begun = job.sources - total(func.sum(spans.SIZE), _WHOLE)
    jobs.change(
        connection,
        job.id,
        failed=0,
        crashes=0,
        notice=None,
        sources_done=begun - total(func.count(ChunkRow.start.distinct()), ~_WHOLE),
        work_done=max(begun - total(func.sum(ChunkRow.share), ~_WHOLE), 0),
        # The rows of one job all come from the same models.
        networks=job.networks if recovery.has_succeeded(connection, job) else None,
    )
    jobs.finish_if_done(connection, job.id)


def _forget_stages(connection: Connection, job: Any, failed: set[int]) -> Any:
    """With state, a frame that succeeds now changes the later ones. So its source starts over.

    Returns the job's new row.
    """
    for some in _in_groups(failed):
        last = select(func.max(ChunkRow.id)).where(
            ChunkRow.job_id == job.id, ~_WHOLE, ChunkRow.start.in_(some)
        )
        chunks = select(ChunkRow).where(ChunkRow.id.in_(last.group_by(ChunkRow.start)))
        staged = [c.start for c in connection.execute(chunks) if stages.stage_of(c.segment)]
        for entry, _ in job_sources.numbered(connection, job.key, staged).values():
            stage_values.drop_unfinished(connection, job.key, entry.source)
            if its := result_sets.of_source(connection, job.key, entry.source):
                erasure.discard(connection, job.id, job.key, its.id)
    return jobs.lock_active(connection, job.id)


def _list_failed_folders_again(connection: Connection, job: Any, failed: set[int]) -> Any:
    """Drop the sources that stand for folders and archives, from the job and from `failed`.

    One that fails again is new to the job, and so gets a row again. Returns the job's new row.
    """
    numbers = [
        number
        for some in _in_groups(failed)
        for number, (entry, _) in job_sources.numbered(connection, job.key, some).items()
        if entry.unlisted
    ]
    if not numbers:
        return job
    unfinished = exists().where(ChunkRow.job_id == job.id, _UNDONE)
    can_renumber = not connection.scalar(select(unfinished))  # Chunks name sources by number.
    count = job.sources
    for number in reversed(numbers):
        job_sources.remove(connection, job.key, number, number)
        failed.remove(number)
        count -= can_renumber
        for entry, _ in job_sources.numbered(connection, job.key, [count]).values():
            job_sources.renumber(connection, job.key, count, number)
            result_sets.renumber(connection, job.key, entry.source, number)
            if count in failed:
                failed ^= {count, number}
    jobs.change(connection, job.id, listed=False, sources=count)
    return jobs.lock_active(connection, job.id)


def _queue_again(connection: Connection, job_id: str, numbers: set[int]) -> None:
    mine = ChunkRow.job_id == job_id
    # A video is split anew, since its file may have been mended.
    split = numbers.intersection(connection.scalars(select(ChunkRow.start).where(mine, ~_WHOLE)))
    for some in _in_groups(split):
        connection.execute(delete(ChunkRow).where(mine, ~_WHOLE, ChunkRow.start.in_(some)))
    waiting = select(ChunkRow.start, ChunkRow.stop, ChunkRow.numbers).where(
        mine, jobs.CHUNK_IS_OPEN, _WHOLE
    )
    unqueued = set(numbers)
    for chunk in connection.execute(waiting):
        unqueued.difference_update(spans.numbers_of(chunk))
    planning.add_chunks(connection, job_id, sorted(unqueued))


def _in_groups(numbers: set[int]) -> list[list[int]]:
    rising = sorted(numbers)
    return [rising[start : start + 2000] for start in range(0, len(rising), 2000)]
