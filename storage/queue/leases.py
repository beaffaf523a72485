"""Leases on chunks: how one is claimed, renewed and given back, and how it expires.

A claim raises the chunk's fencing token, and every change in a worker's name must show that token
(`change_held`). So of all the workers that ever ran a chunk, only the last one to claim it can
write its rows.
"""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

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

from skerry.access.policy import AccessPolicy
from skerry.schema.job import JobSpec
from skerry.schema.records import JobState, ResolvedNetwork
from skerry.storage.db.background import repeating
from skerry.storage.db.database import Clock, Database, now, update_one
from skerry.storage.jobs import jobs
from skerry.storage.queue import source_columns
from skerry.storage.queue.chunk_sizes import TARGET_SECONDS, sources_to_take
from skerry.storage.tables import ChunkRow, ChunkState, DeclineRow, JobRow, ResultRow, SourceRow

# A file that takes its whole machine down leaves no trace but leases that expire. After so many,
# a chunk's sources go one by one; after twice as many, the one that is left fails.
EXPIRIES_TO_SPLIT = 8


Segment = dict[str, Any]  # A part of a video, as its decoder planned it. The queue only stores it.


class Suspect(NamedTuple):
    """How often a process died while it worked on one thing, and the last cause."""

    deaths: int
    cause: str


class LeasedJob:
    """A lease's job. Its parts are parsed on first use, so a claim cannot fail on them."""

    def __init__(self, row: Any) -> None:
        self._row = row

    @property
    def graph(self) -> str:
        """The graph's digest."""
        return str(self._row.spec["graph"])

    @property
    def name(self) -> str:
        return str(self._row.spec.get("name") or "")

    @cached_property
    def spec(self) -> JobSpec:
        return JobSpec.parse(self._row.spec)

    @cached_property
    def policy(self) -> AccessPolicy | None:
        return AccessPolicy.model_validate(self._row.reach) if self._row.reach else None

    @cached_property
    def networks(self) -> dict[str, ResolvedNetwork] | None:
        """None until a worker has fixed them."""
        return None if self._row.networks is None else resolved(self._row.networks)


@dataclass(frozen=True)
class Lease:
    """The right to write one chunk's rows, with all that is needed to compute them."""

    job_id: str
    chunk_id: int
    token: int
    job: LeasedJob
    start: int  # The number of its first source.
    sources: Sequence[str]
    # By source.
    columns: Mapping[str, source_columns.Columns | None] = field(default_factory=dict)
    addresses: Mapping[str, str] = field(default_factory=dict, repr=False)
    fingerprints: Mapping[str, str | None] = field(default_factory=dict)  # As listed, in order.
    kept: Mapping[str, set[int]] = field(default_factory=dict)  # Frames with rows before a retry.
    # For a part of one video.
    segment: Segment | None = None
    share: float = 1.0
    next_frame: int = 0
    # What became of earlier leases on the chunk.
    attempts: int = 0
    expiries: int = 0
    suspects: Mapping[str, Suspect] = field(default_factory=dict)  # By `recovery.item_key`.

    def named_frames(self, source: str) -> frozenset[int] | None:
        """The only frames of a source to run, if a manifest names them."""
        return source_columns.named_frames(self.columns.get(source))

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


def resolved(networks: Mapping[str, Any]) -> dict[str, ResolvedNetwork]:
    """A job's fixed networks, from their stored form."""
    return {tag: ResolvedNetwork.model_validate(network) for tag, network in networks.items()}


def worker_of(process: str) -> str:
    """A worker's processes have its name, a slash and their number."""
    return process.partition("/")[0]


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
    one_by_one = chunk.expiries >= EXPIRIES_TO_SPLIT
    size = 1 if one_by_one else sources_to_take(connection, job, target, batch)
    stop = min(chunk.stop, chunk.start + size)
    if stop < chunk.stop:
        rest = {"job_id": job_id, "start": stop, "stop": chunk.stop, "suspects": chunk.suspects}
        rest["expiries"] = EXPIRIES_TO_SPLIT if one_by_one else 0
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
        job=LeasedJob(job),
        attempts=chunk.attempts,
        expiries=chunk.expiries,
        suspects={what: Suspect(*marks) for what, marks in (chunk.suspects or {}).items()},
        start=chunk.start,
        sources=list(sources),
        columns=dict(zip(sources, columns, strict=True)),
        segment=chunk.segment,
        share=chunk.share,
        next_frame=chunk.next_frame,
        kept=_kept_frames(connection, job.id, chunk.start, stop) if job.retries else {},
        addresses={s: address for s, address in zip(sources, addresses, strict=True) if address},
        fingerprints=dict(zip(sources, fingerprints, strict=True)),
    )


def _kept_frames(connection: Connection, job_id: str, start: int, stop: int) -> dict[str, set[int]]:
    """The frames that have a row already, for each source in a range of numbers."""
    sources = select(SourceRow.source).where(
        SourceRow.job_id == job_id, SourceRow.number.between(start, stop - 1)
    )
    rows = select(ResultRow.source, ResultRow.frame).where(
        ResultRow.job_id == job_id, ResultRow.source.in_(sources)
    )
    kept: dict[str, set[int]] = {}
    for source, frame in connection.execute(rows):
        kept.setdefault(source, set()).add(frame)
    return kept


def change_held(connection: Connection, chunk_id: int, token: int, **values: Any) -> bool:
    """The fence: change a chunk, unless its lease is void. Returns whether it did."""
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


def renew_for_child(database: Database, chunk_id: int, token: int, seconds: float) -> None:
    """Renew a lease for a process that is known to be at work."""
    with database.write(outlasts_machine=False) as connection:
        change_held(connection, chunk_id, token, lease_expires=Clock() + seconds)


@contextmanager
def heartbeat(database: Database, lease: Lease, seconds: float) -> Iterator[threading.Event]:
    """Keep renewing a lease. Yields an event that is set once it is lost or the job has ended."""
    lost = threading.Event()

    def beat() -> None:
        if not (lost.is_set() or renew(database, lease, seconds)):
            lost.set()

    with repeating("heartbeat", min(seconds / 4, 2), beat, job=lease.job_id, chunk=lease.chunk_id):
        yield lost


def release_expired(database: Database) -> int:
    """Offer again what silent workers hold. A freeze or an outage looks the same, so blame none."""
    expired = select(ChunkRow.id).where(
        ChunkRow.state == ChunkState.RUNNING, ChunkRow.lease_expires < Clock()
    )
    with database.read() as connection:
        if connection.scalar(expired.limit(1)) is None:
            return 0
    with database.write() as connection:
        # A worker that is frozen inside its commit must not hold up the others' recovery.
        release = update(ChunkRow).where(ChunkRow.id.in_(expired.with_for_update(skip_locked=True)))
        release = release.values(state=ChunkState.PENDING, expiries=ChunkRow.expiries + 1)
        return connection.execute(release).rowcount


def backlog(database: Database) -> list[Backlog]:
    with database.read() as connection:
        rows = connection.execute(_BACKLOG).all()
    by_queue = {str(row.queue): row for row in reversed(rows)}
    return [Backlog(queue, row.id, row.graph_digest) for queue, row in by_queue.items()]
