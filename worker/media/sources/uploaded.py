"""Opens `upload://DIGEST/NAME`."""

import os
from functools import lru_cache
from typing import BinaryIO

from skerry.errors import MediaError
from skerry.schema.settings import Settings
from skerry.schema.uploads import digest_in
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.blobs.upload_store import UploadStore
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
