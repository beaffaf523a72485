"""Erases an upload from the acting project: its bytes, its rows in every job, and their artifacts.

The bytes go first and the project's record of them last, so an interrupted erasure can be repeated.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, case, delete, func, select, update

from skerry._internal.validation import quote
from skerry.access.projects import across_projects, current_project
from skerry.errors import ConflictError, NotFoundError
from skerry.schema.projects import Erased
from skerry.schema.uploads import digest_named
from skerry.storage.blobs import catalog, references, store_marks, uploads
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.blobs.upload_store import UploadStore
from skerry.storage.db.database import Database, now
from skerry.storage.db.statements import run
from skerry.storage.gc.artifact_sweep import remove_artifact
from skerry.storage.gc.compaction import empty_log
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.projects import audit
from skerry.storage.results import stage_values, vector_blocks
from skerry.storage.results.result_index import Counts, part_of
from skerry.storage.results.result_sets import linked
from skerry.storage.search import cache_files
from skerry.storage.tables import (
    BlobKind,
    ChunkRow,
    ChunkState,
    HolderKind,
    JobRow,
    ReferenceRow,
    ResultCountRow,
    ResultRow,
    ResultSetRow,
    SourceEntryRow,
    ValueSetRow,
)

_HOLDERS = (
    'SELECT j.id, j."key" FROM jobs j WHERE j."key" IN '
    "(SELECT p.job_key FROM job_parts p WHERE p.part = :part) AND "
    + linked(":set", 'j."key"')
    + " ORDER BY j.id"
)
_UNLINK = "DELETE FROM result_links WHERE job_key = :job AND set_id = :set RETURNING commit_id"


def erase(database: Database, artifacts: ArtifactStore, named: str) -> Erased:
    """`named` is a digest, or a source that starts with upload://."""
    digest = digest_named(named)
    database.make_room()
    if catalog.has(database, BlobKind.UPLOAD, digest):
        kind = BlobKind.UPLOAD
        UploadStore(artifacts, current_project()).remove(digest)
        erased = _erase_results(database, artifacts, digest)
    elif catalog.has(database, BlobKind.MODEL, digest):  # Jobs keep the files that they need.
        kind, erased = BlobKind.MODEL, Erased(digest=digest, jobs=[], rows=0, artifacts=0)
    else:
        raise NotFoundError(f"there is no upload {quote(named)}. See `skerry uploads list`")
    with database.write() as connection:
        audit.note(connection, "erase", kind.value, digest, f"rows: {erased.rows:,}")
    uploads.disown(database, kind, digest)
    if kind == BlobKind.UPLOAD and database.file:  # SQLite's log still has its rows and values.
        empty_log(database)
    return erased


def _erase_results(database: Database, artifacts: ArtifactStore, digest: str) -> Erased:
    _void_leases(database, digest)
    with database.write() as connection:
        stage_values.erase(connection, select(JobRow.key), *_of(digest, ValueSetRow))
    with database.read() as connection:
        sets = connection.scalars(select(ResultSetRow.id).where(*_of(digest, ResultSetRow))).all()
    changed: set[str] = set()
    rows, named = 0, set[str]()
    for set_id in sets:
        with database.read() as connection:
            holders = run(connection, _HOLDERS, part=part_of(set_id), set=set_id).all()
        if not holders:  # It is another project's.
            continue
        with database.write() as connection:  # From here on no job can reuse it.
            its = update(ResultSetRow).filter_by(id=set_id).values(key=None)
            connection.execute(its)
            made = {"holder": HolderKind.RESULT_SET, "number": set_id, "kind": BlobKind.ARTIFACT}
            named.update(connection.scalars(select(ReferenceRow.digest).filter_by(**made)))
        while holders:  # One at a time, since no transaction may lock two jobs.
            with database.write() as connection:
                job_id, job_key = holders[0]
                rows += _take_from(connection, job_id, job_key, set_id)
                changed.add(job_id)
                holders = run(connection, _HOLDERS, part=part_of(set_id), set=set_id).all()
                if not holders:
                    _drop(connection, set_id)
    for job_id in changed:
        cache_files.forget(job_id)
    removed = _remove_unused(database, artifacts, named)
    return Erased(digest=digest, jobs=sorted(changed), rows=rows, artifacts=removed)


def _of(digest: str, table: Any) -> tuple[Any, Any]:
    """Whether a source is the upload, under any name, or lies in it."""
    start = f"upload://{digest.removeprefix('sha256:')}"
    return table.source > f"{start}/", table.source < f"{start}0"


def _void_leases(database: Database, digest: str) -> None:
    """A worker may have read the file already. Its chunk starts again, and fails that source."""
    running = ChunkRow.state == ChunkState.RUNNING
    with database.read() as connection:
        names = connection.scalars(
            select(SourceEntryRow.source).where(*_of(digest, SourceEntryRow))
        )
        sources = set(names)
        at_work = select(JobRow.id, JobRow.key).where(jobs.IS_ACTIVE)
        active = connection.execute(at_work.where(JobRow.started_at.is_not(None))).all()
        held = {job: job_sources.numbers_of(connection, key, sources) for job, key in active}
    for job_id, numbers in held.items():
        if numbers:
            span = ChunkRow.start <= max(numbers.values()), ChunkRow.stop > min(numbers.values())
            void = update(ChunkRow).where(ChunkRow.job_id == job_id, running, *span)
            with database.write() as connection:
                connection.execute(void.values(state=ChunkState.PENDING, token=ChunkRow.token + 1))


def discard(connection: Connection, job_id: str, job_key: int, set_id: int) -> None:
    """Delete a set that was never on offer, and take it out of its job's counts."""
    _take_from(connection, job_id, job_key, set_id)
    _drop(connection, set_id)


def _take_from(connection: Connection, job_id: str, job_key: int, set_id: int) -> int:
    """Unlink a set, and take it out of the job's counts. Returns how many rows the job lost."""
    its = connection.execute(select(ResultSetRow).filter_by(id=set_id).with_for_update()).first()
    link = run(connection, _UNLINK, job=job_key, set=set_id).first()
    if its is None or link is None:
        return 0
    counts, stored = Counts(), its.counts or {"labels": {}, "scores": {}}
    counts.labels.subtract(stored["labels"])
    counts.bins.subtract({int(number): count for number, count in stored["scores"].items()})
    failures = select(ResultRow.error).filter_by(set_id=set_id, status="failed")
    for error in connection.scalars(failures).all():
        counts.failure(error or "", its.source, -1)
    counts.save(connection, job_id, 0)
    shown = update(ResultCountRow).filter_by(job_id=job_id, example=its.source)
    connection.execute(shown.values(example=""))
    ok = its.items - its.failed
    reused = JobRow.reused - (0 if link.commit_id is None else ok)
    fewer = {"ok": JobRow.ok - ok, "failed": JobRow.failed - its.failed}
    jobs.change(connection, job_id, reused=case((reused > 0, reused), else_=0), **fewer)
    return int(its.items)


def _drop(connection: Connection, set_id: int) -> None:
    terms = "DELETE FROM result_terms WHERE part = :part AND set_id = :set"
    run(connection, terms, part=part_of(set_id), set=set_id)
    vector_blocks.delete_rows(connection, "set_id = :set", set=set_id)
    connection.execute(delete(ResultSetRow).filter_by(id=set_id))
    references.replace(connection, references.Holder(HolderKind.RESULT_SET, number=set_id), ())


@across_projects()
def _remove_unused(database: Database, store: ArtifactStore, digests: Iterable[str]) -> int:
    """What another row has too, or is about to have, is not the upload's alone, and stays."""
    removed = 0
    # If a database that shares the store cannot be asked, `gc` says so, and removes them later.
    with suppress(ConflictError), store_marks.users(store, database) as (others, _):
        databases = [database, *others]
        before = min(map(_oldest_lease, databases))
        for digest in digests:
            if not any(_refers_to(each, digest) for each in databases):
                removed += remove_artifact(store, digest, before)
    return removed


def _oldest_lease(database: Database) -> float:
    """Since then, workers may have stored artifacts whose rows are not committed yet."""
    moment = now()
    active = ChunkRow.job_id.in_(select(JobRow.id).where(jobs.IS_ACTIVE))
    query = select(func.min(ChunkRow.started_at)).where(
        active, ChunkRow.state == ChunkState.RUNNING
    )
    with database.read() as connection:
        return (connection.scalar(query) or moment).timestamp()


def _refers_to(database: Database, digest: str) -> bool:
    query = select(ReferenceRow.digest).filter_by(kind=BlobKind.ARTIFACT, digest=digest)
    with database.read() as connection:
        return connection.scalar(query.where(references.counts()).limit(1)) is not None
