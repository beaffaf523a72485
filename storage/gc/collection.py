"""Removes old jobs, and whatever no job refers to. It may run beside working jobs."""

import math
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from typing import Any

from sqlalchemy import ColumnElement, delete, exists, false, func, select, true

from skerry.access.projects import DEFAULT, across_projects, current_project, scope
from skerry.errors import ConflictError, ForbiddenError, UsageError
from skerry.schema.ages import parse_age
from skerry.schema.records import Collected, JobState
from skerry.storage.blobs import catalog, files, store_marks, uploads
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.blobs.references import artifact
from skerry.storage.blobs.upload_store import UploadStore
from skerry.storage.db.database import Database, now
from skerry.storage.gc import compaction, deletion, references
from skerry.storage.gc.artifact_sweep import sweep
from skerry.storage.migrations import is_current
from skerry.storage.projects import audit, projects
from skerry.storage.search import cache_files
from skerry.storage.tables import (
    BlobKind,
    GraphRow,
    JobRow,
    ProvenanceRow,
    ResultRow,
    RevisionRow,
)

# The clocks of this machine, the workers and the store may disagree.
MARGIN = timedelta(hours=1)
ROWS_AT_ONCE = 500


def collect(
    database: Database,
    store: ArtifactStore,
    older_than: str | None,
    *,
    dry_run: bool,
    compact: bool = False,
) -> Collected:
    """Only the acting project's jobs go by their age. What is unused goes whoever had it.

    Those figures are the whole service's, so only `default` is told them.
    """
    ended_before = None if older_than is None else now() - _age(older_than)
    if current_project() == DEFAULT:
        found = _collect_all(database, store, ended_before, dry_run=dry_run, compact=compact)
    elif compact:
        raise ForbiddenError(f"compact: it holds up every project, so only {DEFAULT} may ask")
    else:
        had = projects.get(database, current_project()).uploaded_bytes
        whole = _collect_all(database, store, ended_before, dry_run=dry_run, compact=False)
        freed = max(had - projects.get(database, current_project()).uploaded_bytes, 0)
        untold = dict.fromkeys(("artifacts", "files", "provenance", "graphs"), 0)
        found = Collected(jobs=whole.jobs, bytes=freed, spared_since=now() - MARGIN, **untold)
    if not dry_run:
        with database.write() as connection:
            audit.note(connection, "gc", "project", current_project(), f"jobs: {found.jobs:,}")
    return found


def _collect_all(
    database: Database,
    store: ArtifactStore,
    ended_before: datetime | None,
    *,
    dry_run: bool,
    compact: bool,
) -> Collected:
    before = compaction.size(database)
    ours = true() if (project := scope()) is None else JobRow.project == project
    with across_projects(), store_marks.users(store, database) as (others, unknown):
        for other in others:
            _require_current(other)
        if unknown and _accounts_for_all(database, store, others) and not dry_run:
            store_marks.claim(store, database)
        found = _collect(database, store, others, ended_before, ours, dry_run=dry_run)
    if not dry_run:
        found.notice = compaction.shrink(database, rewrite=compact)
        found.database_bytes = max(before - compaction.size(database), 0)
    return found


def _require_current(other: Database) -> None:
    with other.read() as connection:
        if not is_current(connection, other.name):
            raise ConflictError(
                f"nothing was removed: the database {other.name} shares these artifacts, and is of "
                "an earlier release. Set SKERRY_DATABASE_URL to it and run `skerry db upgrade`"
            )


def _accounts_for_all(database: Database, store: ArtifactStore, others: Sequence[Database]) -> bool:
    """Whether each artifact is a known database's. Refuses if one that is not would go."""
    with _in_use(database, false(), others) as in_use:
        if not sweep(store, in_use, math.inf, dry_run=True, drafts=False)[0]:
            return True
        before = _spared_since([database, *others]).timestamp()
        if count := sweep(store, in_use, before, dry_run=True, drafts=False)[0]:
            other = f"deleted jobs or of a database that left no mark ({count:,} would go)"
            raise store_marks.refusal(store, database, other)
    return False


def _collect(
    database: Database,
    store: ArtifactStore,
    others: Sequence[Database],
    ended_before: datetime | None,
    ours: ColumnElement[bool],
    *,
    dry_run: bool,
) -> Collected:
    jobs = sum(
        dry_run or deletion.remove(database, job_id, ended_before)
        for job_id in deletion.expired(database, ended_before, ours)
    )
    # A dry run leaves the old jobs in place, and has to look past them.
    doomed: ColumnElement[bool] = false()
    if dry_run:
        old = false() if ended_before is None else JobRow.finished_at < ended_before
        doomed = (JobRow.deleted | old) & ours
    busy = partial(_has_worked, [database, *others], now())
    spared_since = _spared_since([database, *others])
    with _in_use(database, doomed, others) as in_use:
        artifacts, size = sweep(store, in_use, spared_since.timestamp(), dry_run=dry_run, busy=busy)
    unused = ~exists().where(ResultRow.provenance_id == ProvenanceRow.id, _outlasts(doomed))
    provenance = _drop(database, ProvenanceRow.id, unused, dry_run=dry_run)
    unrun = ~exists().where(JobRow.graph_digest == GraphRow.digest, doomed.is_not(True))
    unrun &= GraphRow.digest.not_in(select(RevisionRow.graph_digest))
    cited = select(ProvenanceRow.graph_digest)
    unrun &= GraphRow.digest.not_in(cited.where(~unused) if dry_run else cited)
    unrun &= GraphRow.registered.is_(None) | catalog.idle(
        GraphRow.registered, uploads.GRACE_SECONDS
    )
    media = _collect_uploads(database, UploadStore(store), others, doomed, dry_run=dry_run)
    stored = _collect_files(database, doomed, dry_run=dry_run)
    if not dry_run:
        references.drop_void(database)
        cache_files.sweep(database)
    return Collected(
        jobs=jobs,
        artifacts=artifacts,
        uploads=len(media),
        bytes=size + sum(media),
        files=len(stored),
        provenance=provenance,
        graphs=_drop(database, GraphRow.digest, unrun, dry_run=dry_run),
        spared_since=spared_since,
    )


def _collect_uploads(
    database: Database,
    store: UploadStore,
    others: Sequence[Database],
    doomed: ColumnElement[bool],
    *,
    dry_run: bool,
) -> list[int]:
    """Returns the size of each file that went. One that any of the `others` has too stays."""

    def is_shared(digest: str) -> bool:
        return any(catalog.has(other, BlobKind.UPLOAD, digest) for other in others)

    def remove(digest: str) -> None:
        if not is_shared(digest):
            for each in stores:
                each.remove(digest)

    stores = [UploadStore(store.artifacts, each.name) for each in projects.listed(database)]
    needed, grace = references.needed(database, store, doomed), uploads.GRACE_SECONDS
    gone = catalog.collect(database, BlobKind.UPLOAD, grace, needed, dry_run=dry_run, remove=remove)
    if not dry_run:
        store.remove_drafts(now().timestamp() - grace)
    return [size for digest, size in gone.items() if not is_shared(digest)]


def _collect_files(
    database: Database, doomed: ColumnElement[bool], *, dry_run: bool
) -> dict[str, int]:
    """Uploaded models go first, since they refer to files."""
    needed = set(references.held(database, BlobKind.MODEL, doomed))
    models = catalog.collect(
        database, BlobKind.MODEL, uploads.GRACE_SECONDS, needed, dry_run=dry_run
    )
    needed = set(references.held(database, BlobKind.FILE, doomed, models))
    return catalog.collect(database, BlobKind.FILE, files.GRACE_SECONDS, needed, dry_run=dry_run)


def _age(text: str) -> timedelta:
    try:
        return parse_age(text)
    except ValueError as error:
        raise UsageError(str(error)) from None


@contextmanager
def _in_use(
    database: Database, doomed: ColumnElement[bool], others: Sequence[Database]
) -> Iterator[Callable[[str], bool]]:
    """Tells whether a row refers to an artifact, leaving out the `doomed` jobs of `database`."""
    theirs = (references.held(other, BlobKind.ARTIFACT, false()) for other in others)
    names = chain(references.held(database, BlobKind.ARTIFACT, doomed), *theirs)
    # A database with no name lives in a temporary file, so any number of names fits.
    with closing(sqlite3.connect("")) as used:
        used.execute("CREATE TABLE names (name TEXT PRIMARY KEY) WITHOUT ROWID")
        used.executemany("INSERT OR IGNORE INTO names VALUES (?)", zip(names))
        query = "SELECT 1 FROM names WHERE name = ?"
        yield lambda name: bool(used.execute(query, [artifact(name)[1]]).fetchone())


def _has_worked(databases: Sequence[Database], since: datetime) -> bool:
    active = JobRow.state.in_([JobState.QUEUED, JobState.RUNNING]) | (JobRow.finished_at >= since)
    for database in databases:
        with database.read() as connection:
            if connection.scalar(select(exists().where(active))):
                return True
    return False


def _spared_since(databases: Sequence[Database]) -> datetime:
    return min(map(_oldest_work, databases)) - MARGIN


def _oldest_work(database: Database) -> datetime:
    """Since then, workers may have stored artifacts whose rows are not committed yet."""
    moment = now()
    running = select(func.min(JobRow.started_at)).where(JobRow.state == JobState.RUNNING)
    with database.read() as connection:
        return min(moment, connection.scalar(running) or moment)


def _outlasts(doomed: ColumnElement[bool]) -> ColumnElement[bool]:
    """Whether a result row stays when these jobs go. Each row has a job, or is on its way out."""
    if doomed.compare(false()):
        return true()
    return references.is_linked(ResultRow, ResultRow.set_id, doomed)


def _drop(database: Database, key: Any, unused: ColumnElement[bool], *, dry_run: bool) -> int:
    """Delete the rows of the key's table that are unused, and return how many they were."""
    if dry_run:
        with database.read() as connection:
            return connection.scalar(select(func.count(key)).where(unused)) or 0
    total, table = 0, key.table
    while True:
        with database.read() as connection:
            some = connection.scalars(select(key).where(unused).limit(ROWS_AT_ONCE)).all()
        if not some:
            return total
        with database.write() as connection:
            if connection.dialect.name == "postgresql":
                # Waits for writers who have found such a row there, and are about to refer to it.
                connection.exec_driver_sql(f"LOCK TABLE {table.name} IN SHARE ROW EXCLUSIVE MODE")
            total += connection.execute(delete(table).where(key.in_(some), unused)).rowcount
