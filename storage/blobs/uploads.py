"""Which media and models clients have uploaded, and when one last wanted each."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, delete, select

from skerry.access.projects import across_projects, current_project
from skerry.schema.projects import StoredUpload
from skerry.schema.uploads import digest_in
from skerry.storage.blobs import catalog, files, references, store_marks
from skerry.storage.blobs.references import Holder
from skerry.storage.blobs.upload_store import UploadStore
from skerry.storage.db.database import Database, insert_new, now
from skerry.storage.projects import projects
from skerry.storage.tables import BlobKind, BlobOwnerRow, BlobRow, HolderKind

# Uploading a job's media can take hours, and what came first must still be there at the end.
GRACE_SECONDS = 86400.0
_RENEWED_AT_ONCE = 1000


def add_media(
    database: Database, store: UploadStore, draft: Path, digest: str, *, job_follows: bool = False
) -> None:
    """The fresh row comes first, so that no collection can remove the file once it is placed.

    A job that follows in the same request takes the last change to the disk with its own.
    """
    store_marks.mark(store.artifacts, database)
    size = draft.stat().st_size
    with database.write() as connection:
        is_new = _own(connection, BlobKind.UPLOAD, digest, size)
    try:
        store.place(draft, digest)
    except BaseException:
        if is_new:  # Another project's copy may have completed the blob.
            disown(database, BlobKind.UPLOAD, digest)
        raise
    with database.write(outlasts_machine=not job_follows) as connection:
        catalog.complete(connection, BlobKind.UPLOAD, digest)


def _own(connection: Connection, kind: BlobKind, digest: str, size: int, **more: Any) -> bool:
    """List a blob as the acting project's, if that has room. Returns whether it is new to it."""
    projects.require_room(connection, size, digest)
    with across_projects():
        catalog.add(connection, kind, digest, size if kind == BlobKind.UPLOAD else 0, **more)
    row = {"kind": kind, "digest": digest, "size": size, "created_at": now()}
    adding = insert_new(connection, BlobOwnerRow).returning(BlobOwnerRow.digest)
    return connection.scalar(adding, row) is not None


def disown(database: Database, kind: BlobKind, digest: str) -> bool:
    """Take a blob from the acting project, and from the list if no other has it."""
    this = {"kind": kind, "digest": digest}
    ours = delete(BlobOwnerRow).filter_by(project=current_project(), **this)
    with across_projects(), database.write() as connection:
        connection.execute(select(BlobRow.digest).filter_by(**this).with_for_update())
        had = bool(connection.execute(ours).rowcount)
        catalog.forget(connection, kind, digest, ~select(BlobOwnerRow).filter_by(**this).exists())
    return had


def listed(database: Database, after: str, limit: int | None) -> list[StoredUpload]:
    """By digest."""
    query = select(BlobOwnerRow).where(BlobOwnerRow.digest > after).order_by(BlobOwnerRow.digest)
    with database.read() as connection:
        return [StoredUpload.model_validate(row) for row in connection.execute(query.limit(limit))]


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
    with database.write(outlasts_machine=False) as connection:
        return catalog.renew_all(connection, BlobKind.UPLOAD, digests)


def add_model(database: Database, digest: str, parts: Mapping[str, Path]) -> None:
    size = sum(path.stat().st_size for path in parts.values())
    with database.write() as connection:  # Before its files take any.
        projects.require_room(connection, size, digest)
    stored = {name: files.store(database, path) for name, path in parts.items()}
    holder = Holder(HolderKind.MODEL, digest)
    with database.write() as connection:
        _own(connection, BlobKind.MODEL, digest, size, parts=stored, complete=True)
        references.add(connection, ((holder, (BlobKind.FILE, part)) for part in stored.values()))


def keep_model(database: Database, digest: str) -> dict[str, str] | None:
    """Renew a model's grace, and return the digest of each of its files, if all are stored."""
    with database.write() as connection:
        model = catalog.renew(connection, BlobKind.MODEL, digest)
        parts: dict[str, str] = model.parts if model else {}
        whole = parts and all(files.touch(connection, part) for part in sorted(parts.values()))
    return parts if whole else None
