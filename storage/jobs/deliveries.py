"""The outbox of webhooks. A message is written by the transaction that ends its job."""

import json
import secrets
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, insert, select, update

from skerry.schema.records import Delivery, Job
from skerry.schema.schedules import Run
from skerry.storage.db.database import Clock, Database, now
from skerry.storage.tables import DeliveryRow, JobRow

# The seconds before each further attempt. They span a day, so that a night's outage loses nothing.
PAUSES = (2, 10, 60, 300, 1800, 3600, 7200, 14400, 28800, 28800)
LEASE_SECONDS = 120  # An attempt whose sender has died is made again after this.


@dataclass(frozen=True)
class Attempt:
    id: str
    job_id: str
    project: str
    number: int
    url: str
    body: str
    policy: dict[str, Any] | None


def add(connection: Connection, job_id: str, event: str, subject: Job | Run) -> None:
    ended = subject.model_dump(mode="json")
    body = {"type": event, "timestamp": ended["finished_at"], "data": ended}
    connection.execute(
        insert(DeliveryRow).values(
            id=f"msg_{secrets.token_hex(12)}",
            job_id=job_id,
            body=json.dumps(body),
            due=Clock(),
            created_at=now(),
        )
    )


def claim(database: Database) -> Attempt | None:
    """Lease the message that has waited longest. Of two senders, one gets it."""
    due = DeliveryRow.due <= Clock()
    of_its_job = JobRow.project, JobRow.spec, JobRow.reach
    oldest = select(DeliveryRow.id, DeliveryRow.job_id, DeliveryRow.body, *of_its_job)
    oldest = oldest.join(JobRow).where(due).order_by(DeliveryRow.due).limit(1)
    with database.read() as connection:
        row = connection.execute(oldest).first()
    if row is None:
        return None
    with database.write() as connection:
        number = connection.scalar(
            update(DeliveryRow)
            .where(DeliveryRow.id == row.id, due)
            .values(due=Clock() + LEASE_SECONDS, attempts=DeliveryRow.attempts + 1)
            .returning(DeliveryRow.attempts)
        )
    if number is None:
        return None
    url = row.spec["webhook"]
    return Attempt(row.id, row.job_id, row.project, number, url, row.body, row.reach)


def settle(database: Database, attempt: Attempt, error: str | None, *, final: bool = False) -> None:
    """Record how an attempt went, and plan the next unless the fault is `final`."""
    values: dict[str, Any] = {"due": None, "error": error}
    this = DeliveryRow.id == attempt.id
    if error is None:
        values["delivered_at"] = now()
    else:  # A slow attempt's failure must not undo a later one's outcome.
        this &= (DeliveryRow.attempts == attempt.number) & DeliveryRow.delivered_at.is_(None)
        if not final and attempt.number <= len(PAUSES):
            values["due"] = Clock() + PAUSES[attempt.number - 1]
    with database.write() as connection:
        connection.execute(update(DeliveryRow).where(this).values(values))


def of_job(database: Database, job_id: str) -> list[Delivery]:
    query = select(DeliveryRow).where(DeliveryRow.job_id == job_id).order_by(DeliveryRow.created_at)
    with database.read() as connection:
        return [
            Delivery(
                id=row.id,
                state="delivered" if row.delivered_at else "pending" if row.due else "failed",
                attempts=row.attempts,
                error=row.error,
                created_at=row.created_at,
                delivered_at=row.delivered_at,
            )
            for row in connection.execute(query)
        ]
