"""Where a result row's image came from."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import select

from skerry._internal.validation import quote
from skerry.errors import NotFoundError
from skerry.storage.db.database import Database
from skerry.storage.db.statements import by_index
from skerry.storage.jobs import job_sources
from skerry.storage.results import result_sets
from skerry.storage.tables import JobSourceRow, ResultRow, SourceEntryRow


@dataclass(frozen=True)
class Origin:
    source: str
    address: str = field(repr=False)  # What to open. A URL has its secrets here.
    fingerprint: str | None
    checksum: str | None = None


def of_source(database: Database, job_id: str, source: str) -> Origin:
    """In the version that the job read or, until it has, that it listed."""
    with database.read() as connection:
        by_index(connection)
        key = job_sources.key_of(connection, job_id) or 0
        numbers = job_sources.numbers_of(connection, key, [source]).values()
        listed = next(iter(job_sources.numbered(connection, key, numbers).values()), None)
        read = result_sets.of_source(connection, key, source)
    if listed is None:
        raise NotFoundError(f"source: job {job_id} has no source {quote(source)}")
    version = (
        (listed.entry.fingerprint, None) if read is None else (read.fingerprint, read.checksum)
    )
    return Origin(source, listed.address or source, *version)


def all_sources(database: Database, job_id: str) -> list[str]:
    """Those that the job has listed, whether or not it has read them."""
    query = select(SourceEntryRow.source).join(
        JobSourceRow, JobSourceRow.entry_id == SourceEntryRow.id
    )
    with database.read() as connection:
        key = job_sources.key_of(connection, job_id) or 0
        its = query.where(JobSourceRow.job_key == key).order_by(JobSourceRow.number)
        return list(connection.scalars(its))


def was_read(database: Database, job_id: str, source: str) -> bool:
    with database.read() as connection:
        key = job_sources.key_of(connection, job_id) or 0
        return result_sets.of_source(connection, key, source) is not None


def item(database: Database, job_id: str, source: str, frame: int) -> Any:
    """The `width`, `height` and `outputs` of exactly this row."""
    query = select(ResultRow.width, ResultRow.height, ResultRow.outputs)
    with database.read() as connection:
        key = job_sources.key_of(connection, job_id) or 0
        its_set = result_sets.of_source(connection, key, source)
        this = ResultRow.set_id == (its_set and its_set.id), ResultRow.frame == frame
        row = connection.execute(query.where(*this)).first()
    if row is None:
        raise NotFoundError(
            f"job {job_id} has no row for frame {frame} of {quote(source)}. "
            "Give the `source` and `frame` of one of its results."
        )
    return row
