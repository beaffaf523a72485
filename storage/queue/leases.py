"""Leases on chunks: how one is claimed, renewed and given back, and how it expires.

A claim raises the chunk's fencing token, and every change in a worker's name must show that token
(`change_held`). So of all the workers that ever ran a chunk, only the last one to claim it can
write its rows.

None of this locks the job's row, but for the claim that starts the job. Workers pass over the
chunks that others are claiming.
"""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple, cast

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    and_,
    bindparam,
    exists,
    false,
    insert,
    select,
    true,
    update,
)

from skerry.access.policy import AccessPolicy
from skerry.schema.job import JobSpec
from skerry.schema.records import JobState, ResolvedNetwork
from skerry.schema.value_columns import value_columns
from skerry.storage.db.background import repeating
from skerry.storage.db.database import (
    Clock,
    Database,
    commit_with_next,
    insert_new,
    now,
    unanswered,
    update_one,
)
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.queue import shares, source_columns, spans, urgency
from skerry.storage.queue.chunk_sizes import TARGET_SECONDS, sources_to_take
from skerry.storage.results import result_sets
from skerry.storage.tables import (
    ChunkRow,
    ChunkState,
    DeclineRow,
    JobRow,
    TurnRow,
    WorkerRow,
)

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
    def key(self) -> int:
        return int(self._row.key)

    @property
    def project(self) -> str:
        return str(self._row.project)

    @property
    def rank(self) -> int:
        """See `urgency`."""
        return int(self._row.rank)

    @property
    def roles(self) -> dict[str, str]:
        return self._row.roles or {}

    @property
    def name(self) -> str:
        return str(self._row.spec.get("name") or "")

    @property
    def task(self) -> str | None:
        return cast(str | None, self._row.spec.get("task"))

    @property
    def queue(self) -> str | None:
        """None for a job of `skerry run`."""
        return cast(str | None, self._row.queue)

    @property
    def device(self) -> str:
        return str(self._row.device)

    @cached_property
    def value_columns(self) -> list[str]:
        """The columns that feed its graph."""
        return sorted(value_columns(self._row.spec.get("values") or {}).values())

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
    numbers: Sequence[int]  # Of its sources. They rise, with gaps if a retry picked them.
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

    @property
    def start(self) -> int:
        """The number of its first source."""
        return self.numbers[0]

    def named_frames(self, source: str) -> frozenset[int] | None:
        """The only frames of a source to run, if a manifest names them."""
        return source_columns.named_frames(self.columns.get(source))

    def own_values(self, source: str) -> dict[int, dict[str, Any]]:
        """The cells of a source that feed the graph, for all its frames or for each named one."""
        if not (wanted := self.job.value_columns):
            return {}
        stored = self.columns.get(source)
        return {
            frame: {name: cells[name] for name in wanted if name in cells}
            for frame in sorted(self.named_frames(source) or [source_columns.WHOLE_FILE])
            for cells in [source_columns.of_frame(stored, frame) or {}]
        }

    def address(self, source: str) -> str:
        """Where to read a source, with the secrets that its name leaves out."""
        return self.addresses.get(source, source)


@dataclass(frozen=True)
class Backlog:
    """The most urgent job that waits on a queue."""

    queue: str
    job_id: str
    graph_digest: str
    rank: int


_READY = and_(ChunkRow.state == ChunkState.PENDING, ChunkRow.not_before <= Clock())
_WAITING = select(JobRow.id, JobRow.priority, JobRow.queue, JobRow.graph_digest).where(
    jobs.IS_ACTIVE, exists().where(ChunkRow.job_id == JobRow.id, _READY)
)
_DECLINED = exists().where(
    DeclineRow.job_id == JobRow.id,
    DeclineRow.worker == bindparam("worker"),
    DeclineRow.until > Clock(),
)
_DRAINED = exists().where(WorkerRow.name == bindparam("worker"), WorkerRow.drained)
_RANK = urgency.RANK.label("rank")
_IN_TURN = (urgency.AWAITED.desc(), jobs.SERVED, JobRow.created_at)  # Equal jobs take turns.
_OF_THE_CHUNK = (
    *(ChunkRow.id, ChunkRow.job_id, ChunkRow.start, ChunkRow.stop, ChunkRow.numbers),
    *(ChunkRow.token, ChunkRow.segment, ChunkRow.share, ChunkRow.next_frame),
    *(ChunkRow.attempts, ChunkRow.expiries, ChunkRow.suspects),
)
_OF_THE_JOB = (
    *(JobRow.state, JobRow.spec, JobRow.reach, JobRow.networks, JobRow.roles, JobRow.retries),
    *(JobRow.queue, JobRow.device, JobRow.project, _RANK),
    *(JobRow.listed, JobRow.sources, JobRow.sources_done, JobRow.seconds_per_source, JobRow.key),
)


class _Search:
    """Built once, since building a statement costs more than running it."""

    def __init__(self, among: ColumnElement[bool], *, fair: bool = False) -> None:
        order: tuple[Any, ...] = (
            JobRow.priority.desc(),
            JobRow.id != bindparam("prefer"),
            *(shares.IN_TURN if fair else ()),
            *_IN_TURN,
        )
        self.any_job = _WAITING.where(among).limit(1)
        self.jobs = (shares.joined(_WAITING) if fair else _WAITING).where(among).order_by(*order)
        shared = (shares.IS_SHARED if fair else false()).label("shared")
        job = (
            self.jobs.with_only_columns(JobRow.id.label("best"), shared, *_OF_THE_JOB)
            .limit(1)
            .cte()
        )
        first = (
            select(*_OF_THE_CHUNK)
            .where(ChunkRow.job_id == select(job.c.best).scalar_subquery(), _READY)
            .order_by(ChunkRow.start, ChunkRow.id)
            .limit(1)
        )

        def with_its_job(chunk: Any) -> Any:
            """No row if no job waits, and one without an `id` if no chunk could be locked."""
            locked = chunk.subquery()
            return select(job, locked).select_from(job.outerjoin(locked, true()))

        self.free_chunk = with_its_job(first.with_for_update(skip_locked=True))
        self.next_chunk = with_its_job(first.with_for_update())


_OF_QUEUE = _Search(and_(JobRow.queue == bindparam("among"), ~_DECLINED, ~_DRAINED), fair=True)
_OUTRANKING = _OF_QUEUE.any_job.where(
    bindparam("own_rank") < urgency.RANK, JobRow.id != bindparam("own")
)
_OF_JOB = _Search(JobRow.id == bindparam("among"))
_BACKLOG = (
    _WAITING.add_columns(_RANK)
    .where(JobRow.queue.is_not(None))
    .order_by(JobRow.priority.desc(), *_IN_TURN)
)
_ADD = insert(ChunkRow).inline()
_PROLONGED = {"lease_expires": Clock() + bindparam("seconds", type_=Double)}
_TAKE = (
    update(ChunkRow)
    .where(ChunkRow.id == bindparam("chunk"))
    .values(state=ChunkState.RUNNING, **_PROLONGED)
)
# Whoever has the turn locked is writing the same time.
_FREE_TURN = select(TurnRow.job_id).where(TurnRow.job_id == bindparam("job")).correlate(None)
_SERVE = (
    update(TurnRow)
    .where(TurnRow.job_id == _FREE_TURN.with_for_update(skip_locked=True).scalar_subquery())
    .values(served=Clock())
)
_FENCED = update(ChunkRow).where(
    ChunkRow.id == bindparam("chunk"),
    ChunkRow.token == bindparam("shown"),
    ChunkRow.state == ChunkState.RUNNING,
    exists().where(JobRow.id == ChunkRow.job_id, jobs.IS_ACTIVE),
)
_RENEW = _FENCED.values(_PROLONGED)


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
    search = _OF_JOB if job_id else _OF_QUEUE
    given = {"among": job_id or queue, "prefer": prefer, "worker": worker_of(worker)}
    one_lock = database.dialect.name == "sqlite"  # Then only the claim itself is worth holding it.
    contended = False
    while True:
        if one_lock:
            with database.read() as connection:
                if connection.execute(search.any_job, given).first() is None:
                    return None
        with database.write(outlasts_machine=False, routine=True) as connection:
            if contended:  # In a new transaction, which has kept no lock from its first try.
                found = _when_contended(connection, search, given)
            elif (found := connection.execute(search.free_chunk, given).first()) is None:
                return None
            if found is None or found.id is None:
                contended = not contended
                continue
            numbers = _take(connection, found, worker, seconds, target, batch)
            if not one_lock:
                return _lease(connection, found, numbers)
        with database.read() as connection:
            return _lease(connection, found, numbers)


def is_outranked(database: Database, worker: str, lease: Lease) -> bool:
    """Whether this worker could claim a more urgent job than the one that it is on."""
    given: dict[str, Any] = {"among": lease.job.queue, "worker": worker_of(worker)}
    given |= {"own": lease.job_id, "own_rank": lease.job.rank}
    with database.read(routine=True) as connection:
        return connection.execute(_OUTRANKING, given).first() is not None


def _when_contended(connection: Connection, search: _Search, given: dict[str, str]) -> Any:
    """Others are claiming all of the best job's chunks. Take an equal job's, or else wait.

    Those who wait line up for the job's turn, so that a finished claim wakes only one of them. The
    wait may still end with no chunk, since what another claim leaves over is a new one.
    """
    waiting = connection.execute(search.jobs, given).all()
    equal = [job.id for job in waiting if job.priority == waiting[0].priority]
    for job_id in equal[1:]:
        found = connection.execute(_OF_JOB.free_chunk, {"among": job_id, "prefer": ""}).first()
        if found is not None and found.id is not None:
            return found
    if not equal:
        return None
    if len(equal) == 1:  # Or a lock from the tries above could close a circle.
        with unanswered(connection):
            connection.execute(_FREE_TURN.with_for_update(), {"job": equal[0]})
    return connection.execute(_OF_JOB.next_chunk, {"among": equal[0], "prefer": ""}).first()


def _take(
    connection: Connection, found: Any, worker: str, seconds: float, target: float, batch: int
) -> Sequence[int]:
    """Lease the start of a locked chunk, and queue the rest. Returns the numbers that it took."""
    numbers = spans.numbers_of(found)
    one_by_one = found.expiries >= EXPIRIES_TO_SPLIT
    size = 1
    if len(numbers) > 1 and not one_by_one:
        size = sources_to_take(connection, found, found.start, target, batch)
    taken = {"token": found.token + 1, "worker": worker, "started_at": now()}
    taken |= spans.columns_for(numbers[:size])
    with unanswered(connection):
        if size < len(numbers):
            rest = {"job_id": found.job_id, "suspects": found.suspects}
            rest["expiries"] = EXPIRIES_TO_SPLIT if one_by_one else 0
            connection.execute(_ADD, rest | spans.columns_for(numbers[size:]))
        connection.execute(_TAKE, {"chunk": found.id, "seconds": seconds, **taken})
    if found.state == JobState.QUEUED and jobs.move(connection, found.job_id, JobState.RUNNING):
        connection.execute(insert_new(connection, TurnRow), {"job_id": found.job_id, "served": 0})
    with unanswered(connection):
        connection.execute(_SERVE, {"job": found.job_id})
        if found.shared:
            connection.execute(shares.SERVE, {"project": found.project})
    return numbers[:size]


def _lease(connection: Connection, found: Any, numbers: Sequence[int]) -> Lease:
    if not found.retries:
        commit_with_next(connection)
    listed = job_sources.numbered(connection, found.key, numbers).values()  # Empty, once deleted.
    sources = [each.entry.source for each in listed]
    return Lease(
        job_id=found.job_id,
        chunk_id=found.id,
        token=found.token + 1,
        job=LeasedJob(found),
        attempts=found.attempts,
        expiries=found.expiries,
        suspects={what: Suspect(*marks) for what, marks in (found.suspects or {}).items()},
        numbers=numbers,
        sources=sources,
        columns={
            e.source: source_columns.joined(e.unlisted, e.columns, e.frames) for e, _ in listed
        },
        segment=found.segment,
        share=found.share,
        next_frame=found.next_frame,
        kept=result_sets.frames(connection, found.key, sources) if found.retries else {},
        addresses={entry.source: address for entry, address in listed if address},
        fingerprints={entry.source: entry.fingerprint for entry, _ in listed},
    )


def change_held(connection: Connection, chunk_id: int, token: int, **values: Any) -> bool:
    """The fence: change a chunk, unless its lease is void or its job has ended."""
    shown = {"chunk": chunk_id, "shown": token}
    return update_one(connection, _FENCED, shown, values)


def change_and_ask(
    connection: Connection, lease: Lease, questions: tuple[Any, ...], **values: Any
) -> Any:
    """As `change_held`, but gives the values of some expressions, or else None."""
    shown = {"chunk": lease.chunk_id, "shown": lease.token}
    return connection.execute(_asking(questions), shown | values).first()


@cache
def _asking(questions: tuple[Any, ...]) -> Any:
    return _FENCED.returning(*questions)


def give_back(database: Database, lease: Lease) -> None:
    with database.write() as connection:
        change_held(connection, lease.chunk_id, lease.token, state=ChunkState.PENDING)


def renew(database: Database, lease: Lease, seconds: float) -> bool:
    """Extend a lease. Returns False once it is lost or its job has ended."""
    shown = {"chunk": lease.chunk_id, "shown": lease.token, "seconds": seconds}
    with database.write(outlasts_machine=False, routine=True) as connection:
        commit_with_next(connection)
        return connection.execute(_RENEW, shown).rowcount == 1


def renew_for_child(database: Database, chunk_id: int, token: int, seconds: float) -> None:
    """Renew a lease for a process that is known to be at work."""
    shown = {"chunk": chunk_id, "shown": token, "seconds": seconds}
    with database.write(outlasts_machine=False, routine=True) as connection, unanswered(connection):
        connection.execute(_RENEW, shown)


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
        ChunkRow.job_id.in_(select(JobRow.id).where(JobRow.state.in_(jobs.ACTIVE))),
        ChunkRow.state == ChunkState.RUNNING,
        ChunkRow.lease_expires < Clock(),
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
    return [Backlog(queue, row.id, row.graph_digest, row.rank) for queue, row in by_queue.items()]
