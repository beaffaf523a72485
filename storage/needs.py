"""Finds the uploads, models and graphs that jobs and schedules name."""

import re
from collections.abc import Iterator
from contextlib import suppress

from sqlalchemy import ColumnElement, Text, cast, select

from skerry.errors import UnavailableError
from skerry.remote import fault
from skerry.storage.database import Database
from skerry.storage.tables import DatasetRow, JobRow, ScheduleRow, SourceRow
from skerry.storage.upload_store import UploadStore
from skerry.uploads import LISTING_SUFFIX

# These describe the jobs that are yet to be submitted.
_STANDING = (ScheduleRow.spec, ScheduleRow.files, DatasetRow.spec)

_NAMED = re.compile(r"(?:sha256:|upload://)([0-9a-f]{64})")
_LISTS = "|".join([re.escape(LISTING_SUFFIX[1:]), "txt", "lst", "list", "[ct]sv", "jsonl|ndjson"])
_MANIFEST = re.compile(rf'upload://([0-9a-f]{{64}})/(?:[^"\\]|\\.)*\.(?:{_LISTS})"', re.IGNORECASE)
_BLOCK = 1 << 20


def needed(database: Database, store: UploadStore, doomed: ColumnElement[bool]) -> set[str]:
    """Every digest that is named by anything but a `doomed` job."""
    names: set[str] = set()
    manifests: set[str] = set()
    for text, listed in _descriptions(database, doomed):
        names.update(_NAMED.findall(text))
        if not listed:
            manifests.update(_MANIFEST.findall(text))
    for manifest in manifests:
        names.update(_named_in(store, f"sha256:{manifest}"))
    # After the jobs, so that one whose listing ends meanwhile is found in one way or the other.
    kept = SourceRow.job_id.not_in(select(JobRow.id).where(doomed))
    sources = select(SourceRow.source).where(SourceRow.source.startswith("upload://"), kept)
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


def _named_in(store: UploadStore, digest: str) -> Iterator[str]:
    try:
        with suppress(FileNotFoundError), store.open(digest) as file:
            text = ""
            while block := file.read(_BLOCK):
                text = text[-80:] + block.replace(b"\0", b"").decode("latin-1")  # Or UTF-16.
                yield from _NAMED.findall(text)
    except Exception as error:  # Each of fsspec's backends has errors of its own.
        raise UnavailableError(f"cannot read the upload {digest}: {fault(error)}") from None
