"""Leases on chunks: claiming and renewing them.

A claim raises the chunk's fencing token, and a commit must show that token. So of all the workers
that ever ran a chunk, only the last one to claim it can write its rows.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    and_,
    bindparam,
    exists,
    insert,
    select,
    update,
)

from skerry.schema.records import JobState
from skerry.storage.db.database import Clock, Database, now, update_one
from skerry.storage.jobs import jobs
from skerry.storage.queue.control import kept_frames
from skerry.storage.tables import ChunkRow, ChunkState, DeclineRow, JobRow, SourceRow

# A task and a commit cost about 5 ms. A second of work hides that, and is little to lose.
TARGET_SECONDS = 1.0
SHORTEST_SECONDS = 0.05
LAST_SECONDS = 0.3  # A share of the job's end that is this short is not divided again.
RAMP = 32  # A chunk holds at most so many times the sources that are done.
FIRST_SHARES = 64  # Until a job has been timed, no chunk takes more than one of so many.
LONGEST_SECONDS = 3.0
# Between two chunks a process waits for about four claims' time. That should be a fiftieth.
CLAIMS_IN_A_CHUNK = 200
# A file that takes its whole machine down leaves no trace but leases that expire. After so many,
# a chunk's sources go one by one; after twice as many, the one that is left fails.
EXPIRIES_TO_SPLIT = 8


@dataclass(frozen=True)
class Lease:
    job_id: str
    chunk_id: int
    token: int
    attempts: int
    expiries: int
    suspects: Mapping[str, Any]  # For what was in hand when a process died: the count and cause.
    start: int  # The number of its first source.
    sources: Sequence[str]
    columns: Mapping[str, dict[str, Any] | None]
    segment: dict[str, Any] | None
    share: float
    next_frame: int
    spec: dict[str, Any]
    networks: dict[str, Any] | None
    kept: Mapping[str, set[int]]  # By source, the frames whose rows outlived a retry.
    policy: dict[str, Any] | None = None
    addresses: Mapping[str, str] = field(default_factory=dict, repr=False)
    fingerprints: Mapping[str, str | None] = field(default_factory=dict)  # As listed, in order.

    def address(self, source: str) -> str:
        """Where to read a source, with the secrets that its name leaves out."""
        return self.addresses.get(source, source)


@dataclass(frozen=True)
class Backlog:
    """The most urgent job that waits on a queue."""

    queue: str
    job_id: str
    graph_digest: str


_READY = and_(ChunkRow.state == ChunkState.PENDING, ChunkRow.not_before <= Clock())
_WAITING = select(JobRow.id, JobRow.priority, JobRow.queue, JobRow.graph_digest).where(
    JobRow.state.in_(jobs.ACTIVE), exists().where(ChunkRow.job_id == JobRow.id, _READY)
)
_DECLINED = exists().where(
    DeclineRow.job_id == JobRow.id,
    DeclineRow.worker == bindparam("worker"),
    DeclineRow.until > Clock(),
)
_IN_TURN = (JobRow.served, JobRow.created_at)  # Equal jobs take turns.


def _most_urgent(among: ColumnElement[bool]) -> Any:
    order = (JobRow.priority.desc(), JobRow.id != bindparam("prefer"), *_IN_TURN)
    return _WAITING.where(among).order_by(*order).limit(1)


# Built once, since building a statement costs more than running it, and most run under the lock.
_OF_QUEUE = _most_urgent(and_(JobRow.queue == bindparam("among"), ~_DECLINED))
_OF_JOB = _most_urgent(JobRow.id == bindparam("among"))
_BACKLOG = _WAITING.where(JobRow.queue.is_not(None)).order_by(JobRow.priority.desc(), *_IN_TURN)
_OURS = ChunkRow.job_id == bindparam("job")
_NEXT = select(ChunkRow).where(_OURS, _READY).order_by(ChunkRow.start, ChunkRow.id).limit(1)
_IN_HAND = select(ChunkRow.stop - ChunkRow.start, ChunkRow.started_at).where(
    _OURS, ChunkRow.state == ChunkState.RUNNING
)
_ADD = insert(ChunkRow)
_TAKE = (
    update(ChunkRow)
    .where(ChunkRow.id == bindparam("chunk"))
    .values(state=ChunkState.RUNNING, lease_expires=Clock() + bindparam("seconds", type_=Double))
)
_SERVE = update(JobRow).where(JobRow.id == bindparam("job")).values(served=Clock())
_FENCED = update(ChunkRow).where(
    ChunkRow.id == bindparam("chunk"),
    ChunkRow.token == bindparam("shown"),
    ChunkRow.state == ChunkState.RUNNING,
)
_SOURCES = (
    select(SourceRow.source, SourceRow.columns, SourceRow.address, SourceRow.fingerprint)
    .where(SourceRow.job_id == bindparam("job"))
    .where(SourceRow.number.between(bindparam("first"), bindparam("last")))
    .order_by(SourceRow.number)
)


def worker_of(process: str) -> str:
    """A worker's processes have its name, a slash and their number."""
    return process.partition("/")[0]


def target_seconds(claims: Collection[float]) -> float:
    """How long a chunk should run, for a process whose last claims took so many seconds.

    The quickest of several tells how far off the database is; the others may have met a lock.
    """
    wanted = CLAIMS_IN_A_CHUNK * min(claims) if len(claims) > 2 else 0
    return min(max(wanted, TARGET_SECONDS), LONGEST_SECONDS)


def claim(
    database: Database,
    worker: str,
    seconds: float,
    *,
    queue: str = "",
    job_id: str = "",
    prefer: str = "",
    target: float = TARGET_SECONDS,
    batch: int = 1,
) -> Lease | None:
    """Lease the most urgent work of a queue, or of one job. Of equal jobs, `prefer` goes first.

    The chunk holds `target` seconds of work or a whole `batch`, whichever is more.
    """
    waiting = _OF_JOB if job_id else _OF_QUEUE
    given = {"among": job_id or queue, "prefer": prefer, "worker": worker_of(worker)}
    while True:
        with database.read() as connection:  # An idle worker takes no lock.
            best = connection.execute(waiting, given).first()
        if best is None:
            return None
        with database.write(outlasts_machine=False) as connection:
            if connection.dialect.name != "sqlite":
                # Rather than wait for a job that another worker has locked, take an equal one.
                equal = waiting.where(JobRow.priority >= best.priority)
                unlocked = equal.with_for_update(key_share=True, skip_locked=True)
                free = connection.scalar(unlocked, given)
            else:  # The order may have changed during the wait for the lock.
                free = connection.scalar(waiting, given)
            claimed = _claim_from(connection, free or best.id, worker, seconds, target, batch)
        if claimed:
            with database.read() as connection:  # Nobody else need wait for this.
                return _lease(connection, *claimed)


def _claim_from(
    connection: Connection, job_id: str, worker: str, seconds: float, target: float, batch: int
) -> tuple[Any, Any, int] | None:
    """The rows of the job and of the chunk as they were, and where the chunk now stops."""
    job = jobs.lock_active(connection, job_id)
    chunk = connection.execute(_NEXT, {"job": job_id}).first()
    if job is None or chunk is None:
        return None
    size = 1 if chunk.expiries >= EXPIRIES_TO_SPLIT else _size(connection, job, target, batch)
    stop = min(chunk.stop, chunk.start + size)
    if stop < chunk.stop:
        rest = {"job_id": job_id, "start": stop, "stop": chunk.stop, "suspects": chunk.suspects}
        rest["expiries"] = EXPIRIES_TO_SPLIT if chunk.expiries >= EXPIRIES_TO_SPLIT else 0
        connection.execute(_ADD, rest)
    taken = {"stop": stop, "token": chunk.token + 1, "worker": worker, "started_at": now()}
    connection.execute(_TAKE, {"chunk": chunk.id, "seconds": seconds, **taken})
    connection.execute(_SERVE, {"job": job_id})
    if job.state == JobState.QUEUED:
        jobs.move(connection, job_id, JobState.RUNNING)
    return job, chunk, stop


def _lease(connection: Connection, job: Any, chunk: Any, stop: int) -> Lease:
    span = {"job": job.id, "first": chunk.start, "last": stop - 1}
    rows = connection.execute(_SOURCES, span).all()  # There are none if the job has been deleted.
    sources, columns, addresses, fingerprints = zip(*rows, strict=True) if rows else [()] * 4
    return Lease(
        job_id=job.id,
        chunk_id=chunk.id,
        token=chunk.token + 1,
        attempts=chunk.attempts,
        expiries=chunk.expiries,
        suspects=chunk.suspects or {},
        start=chunk.start,
        sources=list(sources),
        columns=dict(zip(sources, columns, strict=True)),
        segment=chunk.segment,
        share=chunk.share,
        next_frame=chunk.next_frame,
        spec=job.spec,
        networks=job.networks,
        kept=kept_frames(connection, job.id, chunk.start, stop) if job.retries else {},
        policy=job.reach,
        addresses={s: address for s, address in zip(sources, addresses, strict=True) if address},
        fingerprints=dict(zip(sources, fingerprints, strict=True)),
    )


def _size(connection: Connection, job: Any, target: float, batch: int) -> int:
    """How many sources to take: `target` seconds' worth, and fewer as the end nears."""
    if not job.seconds_per_source:  # Whoever runs batches waits long for the first timing.
        return max(1, min(batch, job.sources // FIRST_SHARES))
    size = target / job.seconds_per_source
    size = min(size, RAMP * job.sources_done)  # The first few files are a poor guide to the rest.
    size = max(size, batch)
    if job.listed:
        size = min(size, _share_of_the_end(connection, job))
    return max(1, math.ceil(size))


def _share_of_the_end(connection: Connection, job: Any) -> float:
    """So many sources that the workers end together, in few chunks."""
    pace, moment = job.seconds_per_source, now()
    others = connection.execute(_IN_HAND, {"job": job.id}).all()
    # Another host's clock may be off, which costs no more than some balance.
    done = 0.0
    for size, started in others:
        done += min(max((moment - (started or moment)).total_seconds() / pace, 0), size)
    left = job.sources - job.sources_done - done
    fair = left / max(len(others) + 1, 2)  # One who seems alone may have a peer between chunks.
    if fair * pace > LAST_SECONDS:
        return float(fair * 0.8)  # The rest evens out what the pace has got wrong.
    return float(max(round(fair), SHORTEST_SECONDS / pace))


def change_held(connection: Connection, chunk_id: int, token: int, **values: Any) -> bool:
    """Change a chunk in its worker's name. Returns False, doing nothing, if the lease is void."""
    shown = {"chunk": chunk_id, "shown": token}
    return update_one(connection, _FENCED, shown, values)


def give_back(database: Database, lease: Lease) -> None:
    with database.write() as connection:
        change_held(connection, lease.chunk_id, lease.token, state=ChunkState.PENDING)


def renew(database: Database, lease: Lease, seconds: float) -> bool:
    """Extend a lease. Returns False once it is lost or its job has ended."""
    active = exists().where(JobRow.id == lease.job_id, JobRow.state.in_(jobs.ACTIVE))
    with database.write(outlasts_machine=False) as connection:
        return bool(connection.scalar(select(active))) and change_held(
            connection, lease.chunk_id, lease.token, lease_expires=Clock() + seconds
        )


def backlog(database: Database) -> list[Backlog]:
    with database.read() as connection:
        rows = connection.execute(_BACKLOG).all()
    by_queue = {str(row.queue): row for row in reversed(rows)}
    return [Backlog(queue, row.id, row.graph_digest) for queue, row in by_queue.items()]
