"""Keeps a drawing of each job's compiled graph, so that the API needs no runtime to show it."""

import hashlib
import json
from typing import Any

from sqlalchemy import delete, select

from skerry.storage.db.database import Database, insert_new
from skerry.storage.tables import JobRow, PlanRow


def is_kept(database: Database, job_id: str, networks: dict[str, Any]) -> bool:
    with database.read() as connection:
        kept = connection.scalar(select(PlanRow.networks).where(PlanRow.job_id == job_id))
    return kept == _hash(networks)


def keep(
    database: Database, job_id: str, networks: dict[str, Any], svg: str, islands: list[Any]
) -> None:
    row = {"job_id": job_id, "networks": _hash(networks), "svg": svg, "islands": islands}
    outdated = (PlanRow.job_id == job_id, PlanRow.networks != row["networks"])
    job = select(JobRow.id).where(JobRow.id == job_id).with_for_update(read=True, key_share=True)
    with database.write(outlasts_machine=False) as connection:
        if connection.scalar(job):  # It may have been cancelled and deleted meanwhile.
            connection.execute(delete(PlanRow).where(*outdated))
            connection.execute(insert_new(connection, PlanRow), row)


def find(database: Database, job_id: str) -> tuple[str, list[Any]] | None:
    """The drawing, and each island's `name`, `backend` and `nodes`."""
    with database.read() as connection:
        row = connection.execute(select(PlanRow).where(PlanRow.job_id == job_id)).first()
    return None if row is None else (row.svg, row.islands)


def _hash(networks: dict[str, Any]) -> str:
    """Without the device, in which the workers of one job may differ."""
    fixed = {tag: (n["digest"], n["backend"], n["precision"]) for tag, n in networks.items()}
    return hashlib.sha256(json.dumps(fixed, sort_keys=True).encode()).hexdigest()[:24]
