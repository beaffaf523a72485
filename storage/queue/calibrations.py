"""The calibrations of jobs, and what a worker must know of a job to make one."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from typing import Any

from sqlalchemy import func, select

from skerry.access.policy import current_policy
from skerry.access.projects import DEFAULT
from skerry.storage.blobs import files, references
from skerry.storage.blobs.references import Holder
from skerry.storage.db.database import Database, insert_new
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.queue.leases import Lease
from skerry.storage.tables import BlobKind, CalibrationRow, ChunkRow, ChunkState, HolderKind, JobRow

EARLIER_TO_TRY = 50


@dataclass(frozen=True)
class Stored:
    recipe: str  # The calibration's key, under the name of its column.
    models: dict[str, Any]
    sample: dict[str, str | None]
    sources: int
    made_at: datetime


@dataclass(frozen=True)
class Standing:
    """Where a job stands while it has no calibration."""

    listed: bool
    sources: int
    schedule: str | None
    networks: dict[str, Any] | None
    leads: bool  # This lease is the job's oldest, so its holder calibrates while others wait.


_STORED = select(*(getattr(CalibrationRow, field.name) for field in fields(Stored)))


def standing(database: Database, lease: Lease) -> Standing | None:
    """None once the job has ended."""
    job = select(JobRow.listed, JobRow.sources, JobRow.schedule, JobRow.networks).where(
        JobRow.id == lease.job_id, JobRow.state.in_(jobs.ACTIVE)
    )
    running = select(ChunkRow.id).where(
        ChunkRow.job_id == lease.job_id, ChunkRow.state == ChunkState.RUNNING
    )
    with database.read() as connection:
        row = connection.execute(job).first()
        oldest = connection.scalar(running.order_by(ChunkRow.started_at, ChunkRow.id).limit(1))
    return None if row is None else Standing(**row._asdict(), leads=oldest == lease.chunk_id)


def of_job(database: Database, job_id: str) -> list[Stored]:
    with database.read() as connection:
        rows = connection.execute(_STORED.where(CalibrationRow.job_id == job_id))
        return [Stored(*row) for row in rows]


def earlier(database: Database, key: str, schedule: str | None = None) -> Iterator[Stored]:
    """The latest with this key, of one schedule or of the job's project. Oldest first."""
    project = policy.project if (policy := current_policy()) else DEFAULT
    theirs = select(JobRow.id).where(JobRow.project == project)
    if schedule is not None:
        theirs = theirs.where(JobRow.schedule == schedule)
    matching = CalibrationRow.recipe == key, CalibrationRow.job_id.in_(theirs)
    times = select(CalibrationRow.made_at).where(*matching).group_by(CalibrationRow.made_at)
    with database.read() as connection:
        newest = times.order_by(func.max(CalibrationRow.made_at).desc()).limit(EARLIER_TO_TRY)
        moments = connection.scalars(newest).all()
    for moment in reversed(moments):
        with database.read() as connection:
            one = _STORED.where(*matching, CalibrationRow.made_at == moment).limit(1)
            row = connection.execute(one).first()
        if row is not None:
            yield Stored(*row)


def adopt(database: Database, job_id: str, stored: Stored) -> bool:
    """Give it to a job, unless that has one with this key. False if its files are gone."""
    digests = [digest for model in stored.models.values() for digest in model["files"].values()]
    with database.write() as connection:
        if not all(files.touch(connection, digest) for digest in digests):
            return False
        if jobs.lock_active(connection, job_id) is not None:
            row = {"job_id": job_id, **asdict(stored)}
            connection.execute(insert_new(connection, CalibrationRow), row)
            holder = Holder(HolderKind.CALIBRATION, job_id)
            references.add(connection, ((holder, (BlobKind.FILE, each)) for each in digests))
    return True


def source_at(database: Database, job_id: str, number: int) -> tuple[job_sources.Entry, str]:
    """As it was listed, and its address."""
    with database.read() as connection:
        key = job_sources.key_of(connection, job_id) or 0
        entry, address = job_sources.numbered(connection, key, [number])[number]
    return entry, address or entry.source


def addresses(database: Database, job_id: str, sources: Collection[str]) -> dict[str, str]:
    """For those of the sources that the job has."""
    with database.read() as connection:
        key = job_sources.key_of(connection, job_id) or 0
        numbers = job_sources.numbers_of(connection, key, sources).values()
        listed = job_sources.numbered(connection, key, numbers).values()
    return {entry.source: address or entry.source for entry, address in listed}


def suspects(database: Database, job_id: str) -> set[str]:
    """All that a process of this job was working on when it died."""
    query = select(ChunkRow.suspects).where(ChunkRow.job_id == job_id, ChunkRow.deaths > 0)
    with database.read() as connection:
        return {key for held in connection.scalars(query) for key in held or ()}
