"""Keeps a drawing of each job's compiled graph, so that the API needs no runtime to show it."""

import hashlib
import json
from typing import Any

from sqlalchemy import bindparam, delete, select

from skerry.storage.db.database import Database, insert_new
from skerry.storage.tables import JobRow, PlanRow

# Built once, since an app that waits for one photo pays for each of them.
_THIS = PlanRow.job_id == bindparam("job")
_NETWORKS = select(PlanRow.networks).where(_THIS)
_OUTDATED = delete(PlanRow).where(_THIS, PlanRow.networks != bindparam("present"))
_JOB = select(JobRow.id).filter_by(id=bindparam("job")).with_for_update(read=True, key_share=True)


def is_kept(database: Database, job_id: str, networks: dict[str, Any]) -> bool:
    with database.read() as connection:
        kept = connection.scalar(_NETWORKS, {"job": job_id})
    return kept == _hash(networks)


def keep(
    database: Database, job_id: str, networks: dict[str, Any], svg: str, islands: list[Any]
) -> None:
    row = {"job_id": job_id, "networks": _hash(networks), "svg": svg, "islands": islands}
    with database.write(outlasts_machine=False) as connection:
        if connection.scalar(
            _JOB, {"job": job_id}
        ):  # It may have been cancelled and deleted meanwhile.
            connection.execute(_OUTDATED, {"job": job_id, "present": row["networks"]})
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
