"""Writes a job's sources and chunks as they are listed. It is safe to list a job twice."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from sqlalchemy import Connection, insert, select, update

from skerry.schema.job import JobSpec
from skerry.schema.records import SkippedFile
from skerry.storage.db.bulk_insert import insert_stored, stored
from skerry.storage.db.database import Clock, Database, follow_indexes, insert_new
from skerry.storage.jobs import jobs
from skerry.storage.queue import spans
from skerry.storage.schedules import run_files
from skerry.storage.tables import ChunkRow, JobRow, Secrets, SkippedRow, SourceRow
from skerry.storage.tables.encoding import storable

MAX_NAME_BYTES = 2600  # An entry in PostgreSQL's indexes holds 2,704 bytes.
REQUEUED_AT_ONCE = 500  # Each claim from such a chunk writes the numbers that it leaves.
_TOO_LONG = f"its name is longer than {MAX_NAME_BYTES:,} bytes"
_FREE = (
    JobRow.state.in_(jobs.ACTIVE),
    JobRow.queue.is_not(None),
    JobRow.listed.is_(False),
    JobRow.listing_expires < Clock(),
)
_OLDEST_FREE = select(JobRow.id).where(*_FREE).order_by(JobRow.created_at).limit(1)


def claim_unlisted(database: Database, lease_seconds: float) -> tuple[str, JobSpec] | None:
    """Lease the listing of the service's oldest job that nobody is listing."""
    with database.read() as connection:
        job_id = connection.scalar(_OLDEST_FREE)
    if job_id is None:
        return None
    with database.write() as connection:
        spec = connection.scalar(
            update(JobRow)
            .where(JobRow.id == job_id, *_FREE)
            .values(listing_expires=Clock() + lease_seconds)
            .returning(JobRow.spec)
        )
    return None if spec is None else (job_id, JobSpec.parse(spec))


def add_sources(
    database: Database,
    job_id: str,
    sources: Mapping[str, dict[str, Any] | None],
    skipped: Mapping[str, str],
    *,
    fingerprints: Mapping[str, str | None] | None = None,
    addresses: Mapping[str, str] | None = None,
    last: bool,
    lease_seconds: float,
) -> bool:
    """Make a chunk of those sources that are new to the job. Returns whether to go on listing.

    Each source comes with its manifest's columns, and each skipped file with the reason.
    """
    too_long = dict.fromkeys((name for name in sources if _indexable(name) != name), _TOO_LONG)
    sources = {name: columns for name, columns in sources.items() if name not in too_long}
    skipped = {_indexable(name): reason for name, reason in {**skipped, **too_long}.items()}
    columns: dict[str, Sequence[Any]] = {
        "job_id": [job_id] * len(sources),
        "source": list(sources),
        "columns": list(sources.values()),
        "fingerprint": list(map((fingerprints or {}).get, sources)),
        "address": list(map((addresses or {}).get, sources)),
    }
    encoded = _encoded(database, columns)
    with database.write() as connection:
        job = jobs.lock_active(connection, job_id)
        if job is None or job.listed:
            return False
        if encoded and _add_if_all_new(connection, encoded, job.sources):
            new: Collection[str] = encoded["source"]
        else:
            values = zip(*columns.values(), strict=True)
            rows = [dict(zip(columns, row, strict=True)) for row in values]
            new = _add_numbered(connection, rows, job.sources)
        start, stop = job.sources, job.sources + len(new)
        if job.schedule is not None:
            listed = {source: (fingerprints or {}).get(source) for source in new}
            run_files.note_listed(connection, job_id, listed)
        if stop > start:
            connection.execute(insert(ChunkRow).values(job_id=job_id, start=start, stop=stop))
        jobs.change(
            connection,
            job_id,
            sources=stop,
            skipped=job.skipped + add_skipped(connection, job_id, skipped),
            listed=last,
            secrets=Secrets.ALL if addresses else job.secrets,
            listing_expires=Clock() + lease_seconds,
        )
        jobs.finish_if_done(connection, job_id)
        return not last


def add_chunks(connection: Connection, job_id: str, numbers: Iterable[int]) -> None:
    """Queue the sources with these rising numbers again. They share chunks, however far apart."""
    left = iter(numbers)
    groups = iter(lambda: list(islice(left, REQUEUED_AT_ONCE)), [])
    chunks = [{"job_id": job_id, **spans.columns_for(group)} for group in groups]
    if chunks:
        connection.execute(insert(ChunkRow), chunks)


def add_skipped(connection: Connection, job_id: str, reasons: Mapping[str, str]) -> int:
    """Returns how many of the files are new to the job."""
    rows = [{"job_id": job_id, "source": name, "reason": why} for name, why in reasons.items()]
    return len(_add_new(connection, SkippedRow, rows))


def _indexable(name: str) -> str:
    """The name or, if it is too long, its start and a hash that tells it from others."""
    encoded = storable(name).encode()
    if len(encoded) <= MAX_NAME_BYTES:
        return name
    return f"{name[:200]}...{hashlib.sha256(encoded).hexdigest()[:16]}"


def _encoded(database: Database, columns: Mapping[str, Sequence[Any]]) -> dict[str, Sequence[Any]]:
    """The sources as SQLite stores them, whose one write lock should not wait for this."""
    if database.dialect.name != "sqlite":
        return {}
    return {name: stored(database.dialect, SourceRow, name, c) for name, c in columns.items()}


def _add_if_all_new(
    connection: Connection, columns: Mapping[str, Sequence[Any]], start: int
) -> bool:
    numbers = range(start, start + len(columns["source"]))
    names, rows = ["number", *columns], list(zip(numbers, *columns.values(), strict=True))
    with connection.begin_nested() as attempt:
        if insert_stored(connection, SourceRow, names, rows, "ON CONFLICT DO NOTHING") == len(rows):
            return True
        attempt.rollback()
    return False


def _add_numbered(connection: Connection, rows: Sequence[dict[str, Any]], start: int) -> set[str]:
    """Add the sources that are new, numbered from `start` without a gap. Returns their names."""
    with connection.begin_nested() as attempt:
        numbered = [row | {"number": number} for number, row in enumerate(rows, start)]
        new = _add_new(connection, SourceRow, numbered)
        if len(new) in (0, len(rows)):
            return new
        attempt.rollback()
    return _add_numbered(connection, [row for row in rows if row["source"] in new], start)


def _add_new(
    connection: Connection, table: type[SourceRow | SkippedRow], rows: Sequence[dict[str, Any]]
) -> set[str]:
    """Returns the names that were new.

    The unique key finds the old ones. For a SELECT, PostgreSQL would read all the job's names, as
    its statistics take a young job to be tiny.
    """
    adding = insert_new(connection, table).returning(table.source)
    return set(connection.scalars(adding, rows)) if rows else set()


def list_again(database: Database, job_id: str) -> None:
    with database.write() as connection:
        jobs.change(connection, job_id, listed=False)


def known_sources(database: Database, job_id: str, among: Sequence[str]) -> Sequence[Any]:
    """The number, name and fingerprint of those of these sources that the job has."""
    known = select(SourceRow.number, SourceRow.source, SourceRow.fingerprint).where(
        SourceRow.job_id == job_id, SourceRow.source.in_(among)
    )
    with database.read() as connection:
        return connection.execute(known).all()


def names_of_urls(database: Database, job_id: str) -> dict[str, str]:
    """The name of each of the job's sources that is a URL, by its address."""
    query = select(SourceRow.address, SourceRow.source).where(
        SourceRow.job_id == job_id, SourceRow.source.contains("://")
    )
    with database.read() as connection:
        return {address or source: source for address, source in connection.execute(query)}


def first_sources(database: Database, job_id: str, count: int) -> Sequence[str]:
    first = select(SourceRow.source).where(SourceRow.job_id == job_id, SourceRow.number < count)
    with database.read() as connection:
        return connection.scalars(first).all()


def skipped_page(database: Database, job_id: str, after: str, limit: int) -> list[SkippedFile]:
    """The skipped files whose names sort after `after`."""
    jobs.get(database, job_id)
    later = SkippedRow.source > storable(after)
    query = select(SkippedRow).where(SkippedRow.job_id == job_id, later).order_by(SkippedRow.source)
    with database.read() as connection:
        follow_indexes(connection)
        rows = connection.execute(query.limit(limit))
        return [SkippedFile(source=row.source, reason=row.reason) for row in rows]
