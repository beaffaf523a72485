"""Which media and models clients have uploaded, and when one last wanted each."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, delete, select, update

from skerry.schema.uploads import digest_in
from skerry.storage.blobs import files, store_marks
from skerry.storage.blobs.upload_store import UploadStore
from skerry.storage.db.database import Clock, Database, insert_new
from skerry.storage.tables import ModelRow, UploadRow

# Uploading a job's media can take hours, and what came first must still be there at the end.
GRACE_SECONDS = 86400.0
_RENEWED_AT_ONCE = 1000


def idle(used: Any) -> ColumnElement[bool]:
    """Whether the grace since a time in that column is over."""
    over: ColumnElement[bool] = used <= Clock() - GRACE_SECONDS
    return over


def add_media(database: Database, store: UploadStore, draft: Path, digest: str) -> None:
    """The fresh row comes first, so that no collection can remove the file once it is placed."""
    store_marks.mark(store.artifacts, database)
    renew = update(UploadRow).where(UploadRow.digest == digest).values(used=Clock())
    row = {"digest": digest, "size": draft.stat().st_size, "used": Clock()}
    with database.write() as connection:
        if not connection.execute(renew).rowcount:
            connection.execute(insert_new(connection, UploadRow).values(row))
    store.place(draft, digest)
    with database.write() as connection:
        connection.execute(renew.values(complete=True))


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


def _renew_media(database: Database, digests: Collection[str]) -> Sequence[str]:
    if not digests:
        return ()
    # Locked in one order, so that two clients who ask about the same files cannot deadlock.
    stored = select(UploadRow.digest).where(UploadRow.digest.in_(digests), UploadRow.complete)
    with database.write() as connection:
        found = connection.scalars(stored.order_by(UploadRow.digest).with_for_update()).all()
        renew = update(UploadRow).where(UploadRow.digest.in_(found)).values(used=Clock())
        connection.execute(renew)
    return found


def add_model(database: Database, digest: str, parts: Mapping[str, Path]) -> None:
    stored = {name: files.store(database, path) for name, path in parts.items()}
    with database.write() as connection:
        if not connection.execute(_renewed(digest)).first():
            row = {"digest": digest, "parts": stored, "used": Clock()}
            connection.execute(insert_new(connection, ModelRow).values(row))


def keep_model(database: Database, digest: str) -> dict[str, str] | None:
    """Renew a model's grace, and return the digest of each of its files, if all are stored."""
    with database.write() as connection:
        parts: dict[str, str] | None = connection.scalar(_renewed(digest))
        whole = parts and all(files.touch(connection, part) for part in sorted(parts.values()))
    return parts if whole else None


def _renewed(digest: str) -> Any:
    renew = update(ModelRow).where(ModelRow.digest == digest).values(used=Clock())
    return renew.returning(ModelRow.parts)


def collect_media(
    database: Database,
    store: UploadStore,
    needed: Collection[str],
    others: Sequence[Database] = (),
    *,
    dry_run: bool,
) -> list[int]:
    """Returns the size of each upload that went. One that a client takes up meanwhile stays.

    So does the file of one that any of the `others`, which share the store, has too.
    """
    with database.read() as connection:
        query = select(UploadRow.digest, UploadRow.size).where(idle(UploadRow.used))
        unneeded = [row for row in connection.execute(query) if row.digest not in needed]
    if dry_run:
        return [row.size for row in unneeded if not _is_known(row.digest, others)]
    sizes = []
    for row in unneeded:
        still_idle = (UploadRow.digest == row.digest, idle(UploadRow.used))
        with database.write() as connection:  # Whoever uploads it again waits until it is gone.
            gone = connection.execute(delete(UploadRow).where(*still_idle)).rowcount
            if gone and not _is_known(row.digest, others):
                store.remove(row.digest)
                sizes.append(row.size)
    return sizes


def _is_known(digest: str, databases: Iterable[Database]) -> bool:
    for database in databases:
        with database.read() as connection:
            if connection.scalar(select(UploadRow.digest).where(UploadRow.digest == digest)):
                return True
    return False


def collect_models(database: Database, needed: Collection[str], *, dry_run: bool) -> set[str]:
    """Forget the models that nothing needs. Returns the digests of the others' files."""
    with database.read() as connection:
        query = select(ModelRow.digest, ModelRow.parts, idle(ModelRow.used).label("idle"))
        models = connection.execute(query).all()
    kept: set[str] = set()
    for model in models:
        goes = model.idle and model.digest not in needed
        if goes and not dry_run:
            still_idle = (ModelRow.digest == model.digest, idle(ModelRow.used))
            with database.write() as connection:
                goes = connection.execute(delete(ModelRow).where(*still_idle)).rowcount
        if not goes:
            kept.update(model.parts.values())
    return kept
