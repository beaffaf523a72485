"""Writes a job's sources and chunks as they are listed. It is safe to list a job twice."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from sqlalchemy import Connection, func, insert, select, update

from skerry.schema.job import JobSpec
from skerry.schema.records import SkippedFile
from skerry.storage.db.database import Clock, Database, follow_indexes, insert_new
from skerry.storage.db.statements import by_index, run
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.queue import source_columns, spans
from skerry.storage.results import result_sets
from skerry.storage.schedules import run_files
from skerry.storage.tables import (
    ChunkRow,
    JobRow,
    JobSourceRow,
    Secrets,
    SkippedRow,
    SourceEntryRow,
)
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
# Of the project with the fewest that wait, so that a thousand of one do not hold up another's.
_WAITING_IN_ITS_PROJECT = func.count().over(partition_by=JobRow.project)
_OLDEST_FREE = (
    select(JobRow.id).where(*_FREE).order_by(_WAITING_IN_ITS_PROJECT, JobRow.created_at).limit(1)
)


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
    entries = [
        job_sources.Entry(name, (fingerprints or {}).get(name), *source_columns.split(columns))
        for name, columns in sources.items()
    ]
    # Sources that a crash takes back are listed again.
    with database.write(outlasts_machine=not sources) as connection:
        if (before := _among_listers(connection, job_id)) is None:
            return False
        new = job_sources.add(connection, before.key, before.sources, entries, addresses or {})
        job = jobs.lock_active(connection, job_id)  # Only now, as each commit waits for it.
        if job is None or job.retries != before.retries:
            connection.rollback()
            return False
        start, stop = job.sources, job.sources + len(new)
        if job.schedule is not None:
            listed = {source: (fingerprints or {}).get(source) for source in new}
            run_files.note_listed(connection, job_id, listed)
        if stop > start:
            connection.execute(insert(ChunkRow), {"job_id": job_id, "start": start, "stop": stop})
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


def _among_listers(connection: Connection, job_id: str) -> Any:
    """Wait for any other lister of the job. Returns its row, if it is still to be listed."""
    if connection.dialect.name == "postgresql":
        run(connection, "SELECT pg_advisory_xact_lock(hashtextextended(:job, 0))", job=job_id)
    unlisted = JobRow.id == job_id, JobRow.state.in_(jobs.ACTIVE), ~JobRow.listed
    columns = select(JobRow.key, JobRow.sources, JobRow.retries)
    return connection.execute(columns.where(*unlisted)).first()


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
    adding = insert_new(connection, SkippedRow).returning(SkippedRow.source)
    return len(connection.scalars(adding, rows).all()) if rows else 0


def _indexable(name: str) -> str:
    """The name or, if it is too long, its start and a hash that tells it from others."""
    encoded = storable(name).encode()
    if len(encoded) <= MAX_NAME_BYTES:
        return name
    return f"{name[:200]}...{hashlib.sha256(encoded).hexdigest()[:16]}"


def list_again(database: Database, job_id: str) -> None:
    with database.write() as connection:
        jobs.change(connection, job_id, listed=False)


def known_sources(
    database: Database, job_id: str, among: Sequence[str]
) -> list[tuple[int, str, str | None]]:
    """The number, name and fingerprint of those of these sources that the job has.

    The fingerprint is as read or, until then, as listed.
    """
    with database.read() as connection:
        by_index(connection)
        key = job_sources.key_of(connection, job_id) or 0
        numbers = job_sources.numbers_of(connection, key, among).values()
        read = result_sets.of_sources(connection, key, among)
        return [
            (number, entry.source, read.get(entry.source, entry).fingerprint)
            for number, (entry, _) in job_sources.numbered(connection, key, numbers).items()
        ]


def names_of_urls(database: Database, job_id: str) -> dict[str, str]:
    """The name of each of the job's sources that is a URL, by its address."""
    query = select(JobSourceRow.address, SourceEntryRow.source).where(
        JobSourceRow.job_key == select(JobRow.key).where(JobRow.id == job_id).scalar_subquery(),
        SourceEntryRow.id == JobSourceRow.entry_id,
        SourceEntryRow.source.contains("://"),
    )
    with database.read() as connection:
        return {address or source: source for address, source in connection.execute(query)}


def first_sources(database: Database, job_id: str, count: int) -> Sequence[str]:
    with database.read() as connection:
        key = job_sources.key_of(connection, job_id) or 0
        first = job_sources.numbered(connection, key, range(count))
    return [entry.source for entry, _ in first.values()]


def skipped_page(database: Database, job_id: str, after: str, limit: int) -> list[SkippedFile]:
    """The skipped files whose names sort after `after`."""
    jobs.get(database, job_id)
    later = SkippedRow.source > storable(after)
    query = select(SkippedRow).where(SkippedRow.job_id == job_id, later).order_by(SkippedRow.source)
    with database.read() as connection:
        follow_indexes(connection)
        rows = connection.execute(query.limit(limit))
        return [SkippedFile(source=row.source, reason=row.reason) for row in rows]
