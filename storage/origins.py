"""Where a result row's picture came from."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import select

from skerry.errors import NotFoundError
from skerry.storage.database import Database
from skerry.storage.encoding import storable
from skerry.storage.tables import ResultRow, SourceRow
from skerry.validation import quote


@dataclass(frozen=True)
class Origin:
    source: str
    address: str = field(repr=False)  # What to open. A URL has its secrets here.
    fingerprint: str | None


def of_source(database: Database, job_id: str, source: str) -> Origin:
    query = select(SourceRow.address, SourceRow.fingerprint).where(
        SourceRow.job_id == job_id, SourceRow.source == storable(source)
    )
    with database.read() as connection:
        row = connection.execute(query).first()
    if row is None:
        raise NotFoundError(f"source: job {job_id} has no source {quote(source)}")
    return Origin(source, row.address or source, row.fingerprint)


def item(database: Database, job_id: str, source: str, frame: int) -> Any:
    """The `width`, `height` and `outputs` of exactly this row."""
    query = select(ResultRow.width, ResultRow.height, ResultRow.outputs).where(
        ResultRow.job_id == job_id, ResultRow.source == storable(source), ResultRow.frame == frame
    )
    with database.read() as connection:
        row = connection.execute(query).first()
    if row is None:
        raise NotFoundError(
            f"job {job_id} has no row for frame {frame} of {quote(source)}. "
            "Give the `source` and `frame` of one of its results."
        )
    return row
