"""Which media and models clients have uploaded, and when one last wanted each."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from skerry.schema.uploads import digest_in
from skerry.storage.blobs import catalog, files, references, store_marks
from skerry.storage.blobs.references import Holder
from skerry.storage.blobs.upload_store import UploadStore
from skerry.storage.db.database import Database
from skerry.storage.tables import BlobKind, HolderKind

# Uploading a job's media can take hours, and what came first must still be there at the end.
GRACE_SECONDS = 86400.0
_RENEWED_AT_ONCE = 1000


def add_media(database: Database, store: UploadStore, draft: Path, digest: str) -> None:
    """The fresh row comes first, so that no collection can remove the file once it is placed."""
    store_marks.mark(store.artifacts, database)
    with database.write() as connection:
        catalog.add(connection, BlobKind.UPLOAD, digest, draft.stat().st_size)
    store.place(draft, digest)
    with database.write() as connection:
        catalog.complete(connection, BlobKind.UPLOAD, digest)


def keep_media(database: Database, store: UploadStore, digests: Collection[str]) -> set[str]:
    """Renew the grace of those that are stored, and return them."""
    return {digest for digest in _renew_media(database, digests) if not store.lost(digest)}


def keep_named(database: Database, locations: Iterable[str | None]) -> None:
    """Renew the grace of the uploads among these, before they are checked and referred to.

    A collection that has already looked at what jobs need would otherwise take an idle one.
    """
    digests = sorted({digest for each in locations if each and (digest := digest_in(each))})
    for start in range(0, len(digests), _RENEWED_AT_ONCE):
        _renew_media(database, digests[start : start + _RENEWED_AT_ONCE])


def _renew_media(database: Database, digests: Collection[str]) -> set[str]:
    if not digests:
        return set()
    with database.write() as connection:
        return catalog.renew_all(connection, BlobKind.UPLOAD, digests)


def add_model(database: Database, digest: str, parts: Mapping[str, Path]) -> None:
    stored = {name: files.store(database, path) for name, path in parts.items()}
    holder = Holder(HolderKind.MODEL, digest)
    with database.write() as connection:
        catalog.add(connection, BlobKind.MODEL, digest, 0, parts=stored, complete=True)
        references.add(connection, ((holder, (BlobKind.FILE, part)) for part in stored.values()))


def keep_model(database: Database, digest: str) -> dict[str, str] | None:
    """Renew a model's grace, and return the digest of each of its files, if all are stored."""
    with database.write() as connection:
        model = catalog.renew(connection, BlobKind.MODEL, digest)
        parts: dict[str, str] = model.parts if model else {}
        whole = parts and all(files.touch(connection, part) for part in sorted(parts.values()))
    return parts if whole else None
