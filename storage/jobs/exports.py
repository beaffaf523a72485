"""The exports that are due. One attempt at a time holds the lease of a place.

A job with an `export` has not ended until that is delivered. If the first attempts fail, so does
the job, which raises the alarm. The attempts go on, and one that succeeds makes the job succeed.
"""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, and_, select, update

from skerry.access.projects import across_projects
from skerry.schema.records import JobState
from skerry.storage.db.database import Clock, Database, now
from skerry.storage.jobs import jobs
from skerry.storage.tables import ExportPlaceRow as Place
from skerry.storage.tables import JobRow
from skerry.storage.tables.encoding import storable

PAUSES = (1, 2, 5, 10, 15, 30, 30, 60, 60, 60, 120, 180)  # Seconds, before the job fails.
LOCAL_PAUSES = PAUSES[:3]  # Someone waits for `skerry run`, and can retry it.
LATE_PAUSE = 600  # Seconds between the attempts after that.
MOST_ATTEMPTS = 1000  # About a week.
_CANDIDATES = 50


def _has_come(moment: Any, longest: float) -> ColumnElement[bool]:
    """A moment further ahead than any that is set comes from a clock that had jumped."""
    passed: ColumnElement[bool] = (moment <= Clock()) | (moment > Clock() + longest)
    return passed


_IS_DUE = _has_come(JobRow.export_due, 2 * LATE_PAUSE) & ~JobRow.deleted


@dataclass(frozen=True)
class Attempt:
    job: Any  # Its row, with this attempt counted.
    place: Any  # Its row, with this attempt's token.
    lease_seconds: float

    @property
    def _held(self) -> ColumnElement[bool]:
        return and_(Place.place == self.place.place, Place.token == self.place.token)

    def change_place(self, database: Database, **values: Any) -> bool:
        """Renew the lease, too. Returns False if it is lost."""
        values = {"expires": Clock() + self.lease_seconds} | values
        with database.write() as connection:
            return connection.execute(update(Place).where(self._held).values(values)).rowcount == 1


def claim(database: Database, lease_seconds: float, job_id: str | None = None) -> Attempt | None:
    """Lease the place of this job or, with none, of the service's job that has waited longest."""
    whose = JobRow.queue.is_not(None) if job_id is None else JobRow.id == job_id
    is_free = _has_come(Place.expires, 2 * LATE_PAUSE + lease_seconds)
    waiting = select(JobRow.id, Place.place).join(Place, Place.place == JobRow.export_to)
    waiting = waiting.where(JobRow.export_due.is_not(None), _IS_DUE, whose, is_free)
    with database.read() as connection:
        found = connection.execute(waiting.order_by(JobRow.export_due).limit(_CANDIDATES)).all()
    for candidate in found:
        with database.write() as connection:
            place = connection.execute(
                update(Place)
                .where(Place.place == candidate.place, is_free)
                .values(token=Place.token + 1, expires=Clock() + lease_seconds)
                .returning(*Place.__table__.c)
            ).first()
            job = connection.execute(
                update(JobRow)
                .where(JobRow.id == candidate.id, _IS_DUE)
                .values(export_attempts=JobRow.export_attempts + 1)
                .returning(*JobRow.__table__.c)
            ).first()
            if place and job:
                return Attempt(job, place, lease_seconds)
            connection.rollback()
    return None


def _still(attempt: Attempt) -> ColumnElement[bool]:
    """The job has not been cancelled or retried, and no later attempt has begun."""
    return and_(
        JobRow.id == attempt.job.id,
        JobRow.export_due.is_not(None),
        JobRow.retries == attempt.job.retries,
        JobRow.export_attempts == attempt.job.export_attempts,
    )


def last_filled_place(database: Database, attempt: Attempt) -> str | None:
    """Where the job's schedule last delivered, if it left rows there."""
    job = attempt.job
    latest = select(JobRow.export_to, JobRow.sources).where(
        JobRow.project == job.project,
        JobRow.schedule == job.schedule,
        JobRow.export_state == "delivered",
    )
    with database.read() as connection:
        row = connection.execute(latest.order_by(JobRow.exported_at.desc()).limit(1)).first()
    return row.export_to if row and row.sources else None


def is_anothers(database: Database, attempt: Attempt) -> bool:
    """A place is a project's for as long as that keeps a job which was delivered there."""
    if not attempt.place.delivered:
        return False
    theirs = select(JobRow.id).where(
        JobRow.export_to == attempt.place.place,
        JobRow.project != attempt.job.project,
        JobRow.exported_at.is_not(None),
        ~JobRow.deleted,
    )
    with across_projects(), database.read() as connection:
        return connection.scalar(theirs.limit(1)) is not None


def begin(database: Database, attempt: Attempt) -> bool:
    """Ask just before the export takes its name. From here on, no older job writes there."""
    with database.read() as connection:
        if connection.scalar(select(JobRow.id).where(_still(attempt))) is None:
            return False
    return attempt.change_place(database, begun=max(attempt.place.begun, attempt.job.export_turn))


def note_written(database: Database, attempt: Attempt, file: str) -> bool:
    """Returns False if the process stalled past its lease.

    It may then have written over a newer job's export, which is therefore made again.
    """
    turn = max(attempt.place.delivered, attempt.job.export_turn)
    if attempt.change_place(database, delivered=turn, file=file, schedule=attempt.job.schedule):
        return True
    newest = select(Place.begun).where(Place.place == attempt.place.place).scalar_subquery()
    overwritten = (
        JobRow.export_to == attempt.place.place,
        JobRow.export_turn == newest,
        JobRow.export_state.in_(("pending", "delivered")),
    )
    again = {"export_due": Clock(), "export_attempts": JobRow.export_attempts + 1}
    with database.write() as connection:
        connection.execute(update(JobRow).where(*overwritten).values(again))
    return False


def succeed(database: Database, attempt: Attempt, *, superseded: bool = False) -> None:
    values = {"export_state": "superseded" if superseded else "delivered", "export_error": None}
    moments = {"export_due": None, "exported_at": None if superseded else now()}
    with database.write() as connection:
        if connection.execute(
            update(JobRow).where(_still(attempt)).values(values | moments)
        ).rowcount:
            undelivered = (*jobs.ACTIVE, JobState.FAILED)
            jobs.move(connection, attempt.job.id, JobState.SUCCEEDED, after=undelivered, error=None)


def fail(database: Database, attempt: Attempt, error: str, *, final: bool) -> None:
    """Plan the next attempt, unless the fault is `final`."""
    job, error = attempt.job, storable(error)
    pauses = LOCAL_PAUSES if job.queue is None else PAUSES
    values: dict[str, Any] = {"export_error": error}
    is_late = final or job.export_attempts > len(pauses)
    if is_late:
        gives_up = final or job.queue is None or job.export_attempts >= MOST_ATTEMPTS
        values |= {"export_state": "failed"}
        values |= {"export_due": None if gives_up else Clock() + LATE_PAUSE}
    else:
        values |= {"export_due": Clock() + pauses[job.export_attempts - 1]}
    with database.write() as connection:
        if (
            connection.execute(update(JobRow).where(_still(attempt)).values(values)).rowcount
            and is_late
        ):
            problem = f"not delivered: {error}. The rows are kept: skerry retry {job.id}"
            jobs.move(connection, job.id, JobState.FAILED, error=problem, **values)
