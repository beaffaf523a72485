"""Where a result row's image came from."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, select

from skerry._internal.validation import quote
from skerry.errors import NotFoundError
from skerry.storage.db.database import Database
from skerry.storage.tables import ChecksumRow, ResultRow, SourceRow
from skerry.storage.tables.encoding import storable


@dataclass(frozen=True)
class Origin:
    source: str
    address: str = field(repr=False)  # What to open. A URL has its secrets here.
    fingerprint: str | None
    checksum: str | None = None


def of_source(database: Database, job_id: str, source: str) -> Origin:
    query = select(SourceRow.address, SourceRow.fingerprint, SourceRow.number).where(
        SourceRow.job_id == job_id, SourceRow.source == storable(source)
    )
    with database.read() as connection:
        row = connection.execute(query).first()
        if row is None:
            raise NotFoundError(f"source: job {job_id} has no source {quote(source)}")
        checksum = _checksum(connection, job_id, row.number)
    return Origin(source, row.address or source, row.fingerprint, checksum)


def _checksum(connection: Connection, job_id: str, number: int) -> str | None:
    """A chunk that runs a source again lies within the one that ran it before."""
    noted = ChecksumRow
    query = select(noted.start, noted.checksums).where(
        noted.job_id == job_id, noted.start <= number, noted.stop > number
    )
    latest = query.order_by(noted.start.desc(), noted.chunk_id.desc()).limit(1)
    row = connection.execute(latest).first()
    return None if row is None else row.checksums.split(",")[number - row.start] or None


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
