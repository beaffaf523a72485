"""The index by which jobs are found from their caller's `metadata`, which is in their spec."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from sqlalchemy import ColumnElement, Connection, insert, select

from skerry.schema.records import metadata_condition
from skerry.storage.tables import JobRow, JobTermRow


def index(connection: Connection, job_id: str, metadata: Mapping[str, Any]) -> None:
    terms = {_term(metadata_condition(*entry)) for entry in metadata.items()}
    if terms:
        connection.execute(insert(JobTermRow), [{"job_id": job_id, "term": t} for t in terms])


def has(condition: str) -> ColumnElement[bool]:
    """For a query on jobs. The condition is KEY=VALUE."""
    return JobRow.id.in_(select(JobTermRow.job_id).where(JobTermRow.term == _term(condition)))


def _term(condition: str) -> str:
    return hashlib.sha256(json.dumps(condition).encode()).hexdigest()[:32]
