"""Which blobs are needed: those with a reference, and the uploads in manifests yet to be read."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from sqlalchemy import ColumnElement, Text, cast, delete, exists, false, select, tuple_

from skerry._internal.table_files import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, parquet_texts, sheets
from skerry._internal.text_files import TextFile
from skerry.access.urls import fault
from skerry.errors import UnavailableError
from skerry.schema.uploads import LISTING_SUFFIX
from skerry.storage.blobs import references
from skerry.storage.blobs.upload_store import UploadStore
from skerry.storage.db.database import Database
from skerry.storage.projects import projects
from skerry.storage.results import result_index
from skerry.storage.tables import (
    BlobKind,
    DatasetRow,
    HolderKind,
    JobPartRow,
    JobRow,
    JobSourceRow,
    ReferenceRow,
    ResultLinkRow,
    RevisionRow,
)

ROWS_AT_ONCE = 2000
_UPLOAD = re.compile(r"upload://([0-9a-f]{64})")
_LISTS = (LISTING_SUFFIX, ".txt", ".lst", ".list", ".csv", ".tsv", ".jsonl", ".ndjson")
_SUFFIX = "|".join(map(re.escape, (*_LISTS, *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)))
_MANIFEST = re.compile(rf'upload://([0-9a-f]{{64}})/(?:[^"\\]|\\.)*({_SUFFIX})"', re.IGNORECASE)


def held(
    database: Database,
    kind: BlobKind,
    doomed: ColumnElement[bool],
    gone_models: Collection[str] = (),
) -> Iterator[str]:
    """The digests, some perhaps twice, that are referred to even without the `doomed` jobs."""
    query = select(ReferenceRow.digest, ReferenceRow.name).where(
        ReferenceRow.kind == kind, references.counts(_outlasting(doomed))
    )
    with database.read() as connection:
        for digest, holder in connection.execute(query.execution_options(yield_per=1000)):
            if holder not in gone_models:
                yield digest


def _outlasting(doomed: ColumnElement[bool]) -> dict[HolderKind, Any]:
    if doomed.compare(false()):
        return dict(references.EXISTS)
    job = exists().where(JobRow.id == ReferenceRow.name, doomed.is_not(True))
    kept = select(JobRow.key).where(doomed.is_not(True))
    listed = JobSourceRow.job_key.in_(kept), JobSourceRow.has_entry(ReferenceRow.number)
    return {
        **references.EXISTS,
        HolderKind.JOB: job,
        HolderKind.CALIBRATION: job,
        HolderKind.SOURCE: exists().where(*listed),
        HolderKind.RESULT_SET: is_linked(ReferenceRow, ReferenceRow.number, doomed),
    }


def is_linked(table: Any, set_id: Any, doomed: ColumnElement[bool]) -> ColumnElement[bool]:
    """For a query on a table: whether a job that is not doomed has the set in that column."""
    others = select(JobPartRow.job_key).where(
        JobPartRow.part == set_id // result_index.PART_ROWS,
        JobPartRow.job_key.not_in(select(JobRow.key).where(doomed)),
    )
    link = ResultLinkRow
    return exists().where(link.set_id == set_id, link.job_key.in_(others.correlate(table)))


def has_artifact(database: Database, name: str) -> bool:
    """Whether a row of a job that the acting project can see refers to an artifact."""
    kind, digest = references.artifact(name)
    its_jobs = select(JobPartRow.job_key).where(
        JobPartRow.part == ReferenceRow.number // result_index.PART_ROWS,
        JobPartRow.job_key.in_(select(JobRow.key).where(~JobRow.deleted)),
    )
    link = ResultLinkRow
    has_set = exists().where(
        link.set_id == ReferenceRow.number, link.job_key.in_(its_jobs.correlate(ReferenceRow))
    )
    holders = {HolderKind.RESULT_SET: has_set, HolderKind.JOB: references.EXISTS[HolderKind.JOB]}
    query = select(ReferenceRow.digest).filter_by(kind=kind, digest=digest)
    with database.read() as connection:
        return connection.scalar(query.where(references.counts(holders)).limit(1)) is not None


def drop_void(database: Database) -> None:
    """Delete the references whose holders are gone."""
    columns = ReferenceRow.__table__.primary_key
    key, void = tuple_(*columns), ~references.counts()
    query = select(*columns).where(void).order_by(*columns).limit(ROWS_AT_ONCE)
    later = query
    while True:
        with database.read() as connection:
            rows = connection.execute(later).all()
        if not rows:
            return
        span = key >= tuple_(*rows[0]), key <= tuple_(*rows[-1])
        with database.write() as connection:
            connection.execute(delete(ReferenceRow).where(*span, void))
        later = query.where(key > tuple_(*rows[-1]))


def needed(database: Database, store: UploadStore, doomed: ColumnElement[bool]) -> set[str]:
    """The uploads that anything but a `doomed` job needs."""
    unlisted = select(cast(JobRow.spec, Text)).where(~JobRow.listed, doomed.is_not(True))
    standing = (select(cast(table.spec, Text)) for table in (RevisionRow, DatasetRow))
    with database.read() as connection:
        specs = (spec for query in (*standing, unlisted) for spec in connection.scalars(query))
        manifests = {found for spec in specs for found in _MANIFEST.findall(spec)}
    stores = [UploadStore(store.artifacts, each.name) for each in projects.listed(database)]
    digests = {
        f"sha256:{name}"
        for manifest, suffix in manifests
        for its in stores
        for name in _named_in(its, f"sha256:{manifest}", suffix.lower())
    }
    # After the jobs, so that one whose listing ends meanwhile is found in one way or the other.
    return digests.union(held(database, BlobKind.UPLOAD, doomed))


def _named_in(store: UploadStore, digest: str, suffix: str) -> Iterator[str]:
    try:
        with suppress(FileNotFoundError, UnicodeError), store.open(digest) as file:
            text = ""
            for piece in _texts(file, suffix):
                text = text[-80:] + piece
                yield from _UPLOAD.findall(text)
    except Exception as error:  # Each of fsspec's backends has errors of its own.
        raise UnavailableError(f"cannot read the upload {digest}: {fault(error)}") from None


def _texts(file: BinaryIO, suffix: str) -> Iterator[str]:
    if suffix in WORKBOOK_SUFFIXES:
        yield from (" ".join(cells) for _, rows in sheets(file, "") for _, cells in rows)
    elif suffix in PARQUET_SUFFIXES:
        yield from parquet_texts(file)
    else:
        yield from TextFile(file)
