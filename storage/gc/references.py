"""Finds the uploads, models and graphs that jobs and schedules name."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from sqlalchemy import ColumnElement, Text, cast, select

from skerry._internal.table_files import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, parquet_texts, sheets
from skerry._internal.text_files import TextFile
from skerry.access.urls import fault
from skerry.errors import UnavailableError
from skerry.schema.uploads import LISTING_SUFFIX
from skerry.storage.blobs.upload_store import UploadStore
from skerry.storage.db.database import Database
from skerry.storage.tables import DatasetRow, JobRow, JobSourceRow, ScheduleRow, SourceEntryRow

# These describe the jobs that are yet to be submitted.
_STANDING = (ScheduleRow.spec, ScheduleRow.files, DatasetRow.spec)

_NAMED = re.compile(r"(?:sha256:|upload://)([0-9a-f]{64})")
_LISTS = (LISTING_SUFFIX, ".txt", ".lst", ".list", ".csv", ".tsv", ".jsonl", ".ndjson")
_SUFFIX = "|".join(map(re.escape, (*_LISTS, *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)))
_MANIFEST = re.compile(rf'upload://([0-9a-f]{{64}})/(?:[^"\\]|\\.)*({_SUFFIX})"', re.IGNORECASE)


def needed(database: Database, store: UploadStore, doomed: ColumnElement[bool]) -> set[str]:
    """Every digest that is named by anything but a `doomed` job."""
    names: set[str] = set()
    manifests: set[tuple[str, str]] = set()
    for text, listed in _descriptions(database, doomed):
        names.update(_NAMED.findall(text))
        if not listed:
            manifests.update(_MANIFEST.findall(text))
    for manifest, suffix in manifests:
        names.update(_named_in(store, f"sha256:{manifest}", suffix.lower()))
    # After the jobs, so that one whose listing ends meanwhile is found in one way or the other.
    kept = JobSourceRow.job_key.not_in(select(JobRow.key).where(doomed))
    sources = select(SourceEntryRow.source).where(
        SourceEntryRow.source.startswith("upload://"),
        SourceEntryRow.id.in_(select(JobSourceRow.entry_id).where(kept)),
    )
    with database.read() as connection:
        for source in connection.scalars(sources.execution_options(yield_per=1000)):
            names.update(_NAMED.findall(source))
    return {f"sha256:{name}" for name in names}


def _descriptions(database: Database, doomed: ColumnElement[bool]) -> Iterator[tuple[str, bool]]:
    """As JSON, each with whether `sources` has all that its manifests name."""
    jobs = select(cast(JobRow.spec, Text), JobRow.listed).where(doomed.is_not(True))
    with database.read() as connection:
        for column in _STANDING:
            for text in connection.scalars(select(cast(column, Text))):
                yield text or "", False
        for text, listed in connection.execute(jobs.execution_options(yield_per=1000)):
            yield text, listed


def _named_in(store: UploadStore, digest: str, suffix: str) -> Iterator[str]:
    try:
        with suppress(FileNotFoundError, UnicodeError), store.open(digest) as file:
            text = ""
            for piece in _texts(file, suffix):
                text = text[-80:] + piece
                yield from _NAMED.findall(text)
    except Exception as error:  # Each of fsspec's backends has errors of its own.
        raise UnavailableError(f"cannot read the upload {digest}: {fault(error)}") from None


def _texts(file: BinaryIO, suffix: str) -> Iterator[str]:
    if suffix in WORKBOOK_SUFFIXES:
        yield from (" ".join(cells) for _, rows in sheets(file, "") for _, cells in rows)
    elif suffix in PARQUET_SUFFIXES:
        yield from parquet_texts(file)
    else:
        yield from TextFile(file)
