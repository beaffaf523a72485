"""The transaction in which a worker advances its job, and the one moment at which it locks it.

All rows are written first. Then one UPDATE adds to the job's counts and takes a commit number. On
PostgreSQL it travels with the COMMIT, so the lock waits for no network and no worker. That is
possible only for a commit that leaves the job running, which the UPDATE itself makes sure of. One
that may end the job takes a round trip more, to look at the counts.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import (
    Connection,
    Double,
    Integer,
    bindparam,
    case,
    exists,
    func,
    select,
    text,
    update,
)
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import aliased

from skerry.storage.db.bulk_insert import new_ids, taking_ids
from skerry.storage.db.database import Database, unanswered
from skerry.storage.jobs import counters, jobs
from skerry.storage.queue import recovery
from skerry.storage.queue.leases import Lease, change_and_ask
from skerry.storage.results.result_writes import Commit, Prepared
from skerry.storage.tables import ChunkRow, ChunkState, JobRow, ResultRow
from skerry.storage.tables.columns import Json


@dataclass(frozen=True)
class Step:
    """What a transaction has given its job."""

    failure: str | None = None  # The last among its rows.
    sources: int = 0  # Those that it finished.
    work: float = 0  # Sources, and parts of videos.
    skipped: int = 0
    timings: Sequence[dict[str, Any]] = ()
    pace: tuple[int, float] = (0, 0.0)  # So many whole sources took so many seconds.


Writer = Callable[[Connection, Commit], Step]

_THE_JOB = JobRow.id == bindparam("job")
_OTHER = aliased(ChunkRow)
_HAS_MORE = exists().where(_OTHER.job_id == bindparam("job"), _OTHER.state == ChunkState.PENDING)
_NEW_IDS = text(taking_ids(ResultRow))
_TIMINGS_SO_FAR = select(JobRow.timings).where(_THE_JOB)

_COUNTS = ("ok", "failed", "reused", "indexed", "skipped", "sources_done", "work_done")
_ADDED = {name: getattr(JobRow, name) + bindparam(f"more_{name}") for name in _COUNTS}
_TIMINGS = bindparam("parts", type_=Json)
_SUMMED_BY_THE_SERVER = text("""(
    SELECT jsonb_agg(jsonb_build_object('name', name, 'backend', backend, 'seconds', seconds)
        ORDER BY first)
    FROM (
        SELECT part ->> 'name' AS name, part ->> 'backend' AS backend, min(place) AS first,
            round(sum(CAST(part -> 'seconds' AS numeric)), 6) AS seconds
        FROM jsonb_array_elements(coalesce(timings, '[]') || :parts) WITH ORDINALITY p(part, place)
        GROUP BY 1, 2
    ) sums
)""").bindparams(_TIMINGS)
# For the pace, the past counts for as much as this chunk, unless it is of fewer sources.
_TIMED, _SECONDS = bindparam("timed", type_=Integer), bindparam("seconds", type_=Double)
_PACE = func.coalesce(JobRow.seconds_per_source, 0.0)
_PAST = case((_PACE == 0, 0), (JobRow.sources_done < _TIMED, JobRow.sources_done), else_=_TIMED)
_NEW_PACE = case(
    (_TIMED > 0, (_SECONDS + _PAST * _PACE) / (_TIMED + _PAST)), else_=JobRow.seconds_per_source
)
_ADD = update(JobRow).where(_THE_JOB).values(**_ADDED, notice=None, seconds_per_source=_NEW_PACE)
_GOES_ON = jobs.IS_ACTIVE & (~JobRow.listed | (_ADDED["sources_done"] < JobRow.sources))
# Nobody reads the answer, so it refuses by failing: `commits` must not be NULL.
_ADD_UNSEEN = _ADD.values(
    commits=case((_GOES_ON, JobRow.commits + 1)), timings=_SUMMED_BY_THE_SERVER
)
_ADD_AND_SEE = {
    dialect: _ADD.where(jobs.IS_ACTIVE)
    .values(commits=JobRow.commits + 1, timings=timings)
    .returning(JobRow.sources, JobRow.sources_done, JobRow.ok, JobRow.failed, JobRow.retries)
    for dialect, timings in (("postgresql", _SUMMED_BY_THE_SERVER), ("sqlite", _TIMINGS))
}


def advance(
    database: Database, lease: Lease, chunk: dict[str, Any], new: Prepared, write: Writer
) -> bool:
    """Change the chunk and `write` its rows. Returns False, writing nothing, if the lease is void.

    `write` may be called a second time, after all that it wrote has been undone.
    """
    attempt = partial(_attempt, database, lease, chunk, new, write)
    try:
        return attempt(careful=database.dialect.name == "sqlite")
    except IntegrityError as error:
        if getattr(getattr(error.orig, "diag", None), "column_name", None) != "commits":
            raise
    # Within this very transaction the job was ended, or others did all that was left of it.
    return attempt(careful=True)


def _attempt(
    database: Database,
    lease: Lease,
    chunk: dict[str, Any],
    new: Prepared,
    write: Writer,
    *,
    careful: bool,
) -> bool:
    with database.write(routine=True) as connection:
        if (fenced := _fence(connection, lease, chunk, new.ids_needed)) is None:
            return False
        has_more, ids = fenced
        rows = Commit(connection, lease.job_id, lease.job.key, new, ids)
        step = write(connection, rows)
        rows.close()
        given = _additions(connection, lease, rows, step)
        with unanswered(connection):
            _add_to_counters(connection, lease, rows, step)
            if has_more and not (careful or step.failure):
                connection.execute(_ADD_UNSEEN, given)
                rows.publish()
                return True
        job = connection.execute(_ADD_AND_SEE[connection.dialect.name], given).first()
        if job is None:
            connection.rollback()
            return False
        rows.publish()
        if job.sources_done >= job.sources or not has_more:
            jobs.finish_if_done(connection, lease.job_id)
        if step.failure:
            recovery.stop_if_failing(connection, lease, job, step.failure)
        return True


def _fence(
    connection: Connection, lease: Lease, chunk: dict[str, Any], count: int
) -> tuple[bool, Sequence[int]] | None:
    """Whether the job has chunks waiting, and ids for the new rows. None if the lease is void."""
    if connection.dialect.name == "sqlite":
        held = change_and_ask(connection, lease, (_HAS_MORE,), job=lease.job_id, **chunk)
        return held and (held[0], new_ids(connection, ResultRow, count))
    questions = (_HAS_MORE, _NEW_IDS)
    held = change_and_ask(connection, lease, questions, job=lease.job_id, count=count, **chunk)
    return held and (held[0], sorted(held[1]))


def _additions(connection: Connection, lease: Lease, rows: Commit, step: Step) -> dict[str, Any]:
    job, parts = {"job": lease.job_id}, list(step.timings)
    if connection.dialect.name == "sqlite":  # Its one writer has the job to itself already.
        parts = [*(connection.scalar(_TIMINGS_SO_FAR, job) or ()), *parts]
    amounts = (rows.ok + rows.reused, rows.failed, rows.reused, rows.items, step.skipped)
    more = zip(_COUNTS, (*amounts, step.sources, float(step.work)), strict=True)
    return {
        **job,
        "timed": step.pace[0],
        "seconds": float(step.pace[1]),
        "parts": _summed(parts),
        **{f"more_{name}": amount for name, amount in more},
    }


def _summed(timings: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    totals: defaultdict[tuple[str, str | None], float] = defaultdict(float)
    for timing in timings:
        totals[timing["name"], timing["backend"]] += timing["seconds"]
    return [{"name": n, "backend": b, "seconds": round(s, 6)} for (n, b), s in totals.items()]


def _add_to_counters(connection: Connection, lease: Lease, rows: Commit, step: Step) -> None:
    amounts: defaultdict[tuple[str, str], float] = defaultdict(float)
    amounts[counters.ITEMS, "ok"] = rows.ok
    amounts[counters.ITEMS, "reused"] = rows.reused
    amounts[counters.ITEMS, "failed"] = rows.failed
    for timing in step.timings:
        amounts[counters.ISLAND_SECONDS, timing["backend"] or "decode"] += timing["seconds"]
    counters.add(connection, lease.job, amounts)
