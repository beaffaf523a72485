"""Reads `upload://DIGEST/NAME`, and the listings in which clients name such sources."""

import os
from collections.abc import Iterator
from functools import lru_cache
from typing import BinaryIO

from pydantic import ValidationError

from skerry._internal.text_files import TextFile
from skerry._internal.validation import explain
from skerry.errors import JobError, MediaError
from skerry.schema.settings import Settings
from skerry.schema.uploads import ListingEntry, digest_in
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.blobs.upload_store import UploadStore
from skerry.storage.queue import source_columns
from skerry.worker.media.manifests.text import read_lines
from skerry.worker.media.manifests.values import storable
from skerry.worker.media.sources.etags import note_opened

MALFORMED = "an upload is named upload://DIGEST/NAME, with the 64 hex digits of its SHA-256"


def open_upload(source: str) -> BinaryIO:
    if (digest := digest_in(source)) is None:
        raise MediaError(MALFORMED)
    try:
        file = _store(os.getenv("SKERRY_ARTIFACTS"), os.getenv("SKERRY_HOME")).open(digest)
    except FileNotFoundError:
        raise MediaError(
            "there is no such upload. Upload it again, and give the API, beat and the workers "
            "one SKERRY_ARTIFACTS"
        ) from None
    note_opened(source, version_of(source))
    return file


def version_of(source: str) -> dict[str, str | None]:
    """As a server would tell it."""
    return {"ETag": digest_in(source)}


@lru_cache(1)
def _store(*_settings: str | None) -> UploadStore:
    """Loading the settings takes longer than opening a photo."""
    return UploadStore(ArtifactStore(Settings.load().artifact_root()))


def read_listing(file: BinaryIO, name: str) -> Iterator[ListingEntry]:
    for number, line in read_lines(TextFile(file, "utf-8"), name):
        if line:
            try:
                entry = ListingEntry.model_validate_json(line)
            except ValidationError as error:
                raise JobError(f"{name}, line {number}: {explain(error)}") from None
            try:
                columns = source_columns.rewritten(entry.columns, storable)
            except (ValueError, AttributeError, TypeError):
                raise JobError(f"{name}, line {number}: its frames are malformed") from None
            yield entry.model_copy(update={"columns": columns})
