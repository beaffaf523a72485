"""The one list of stored content: what is there, how large it is, and when it was last wanted.

A blob is listed before its bytes are stored and before anything refers to it. So each is spared for
a while after it was last wanted, and whoever is about to refer to one renews it first.
"""

from collections.abc import Callable, Collection, Container
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, select, update

from skerry.storage.db.database import Clock, Database, insert_new
from skerry.storage.tables import BlobKind, BlobRow

# Built once, since building a statement costs more than running it.
_USE = (
    update(BlobRow)
    .where(BlobRow.kind == bindparam("of_kind"), BlobRow.digest == bindparam("of_digest"))
    .values(used=Clock())
)
_RENEW, _COMPLETE = _USE.returning(BlobRow.complete, BlobRow.parts), _USE.values(complete=True)
_THESE = BlobRow.kind == bindparam("of_kind"), BlobRow.digest.in_(bindparam("of_digests"))
# Locked in one order, so that two clients who ask about the same blobs cannot deadlock.
_WHOLE = (
    select(BlobRow.digest)
    .where(*_THESE, BlobRow.complete)
    .order_by(BlobRow.digest)
    .with_for_update()
)
_RENEW_ALL = update(BlobRow).where(*_THESE).values(used=Clock())


def _this(kind: BlobKind, digest: str) -> ColumnElement[bool]:
    return (BlobRow.kind == kind) & (BlobRow.digest == digest)


def add(connection: Connection, kind: BlobKind, digest: str, size: int, **more: Any) -> bool:
    """List a blob, or renew it. Returns whether all its bytes are stored."""
    row = {"kind": kind, "digest": digest, "size": size, **more}
    while True:  # A collection may take the old row between the two statements.
        connection.execute(insert_new(connection, BlobRow).values(used=Clock()), row)
        if (found := renew(connection, kind, digest)) is not None:
            return bool(found.complete)


def renew(connection: Connection, kind: BlobKind, digest: str) -> Any:
    """Keep a blob from being collected. Returns its row, or None."""
    return connection.execute(_RENEW, {"of_kind": kind, "of_digest": digest}).first()


def renew_all(connection: Connection, kind: BlobKind, digests: Collection[str]) -> set[str]:
    """Renew those of which all bytes are stored, and return them."""
    found = set(connection.scalars(_WHOLE, {"of_kind": kind, "of_digests": list(digests)}))
    connection.execute(_RENEW_ALL, {"of_kind": kind, "of_digests": list(found)})
    return found


def complete(connection: Connection, kind: BlobKind, digest: str) -> None:
    connection.execute(_COMPLETE, {"of_kind": kind, "of_digest": digest})


def has(database: Database, kind: BlobKind, digest: str) -> bool:
    with database.read() as connection:
        return bool(connection.scalar(select(exists().where(_this(kind, digest)))))


def forget(connection: Connection, kind: BlobKind, digest: str, *only_if: Any) -> bool:
    """Take a blob from the list, with the bytes that the database has of it."""
    return bool(connection.execute(delete(BlobRow).where(_this(kind, digest), *only_if)).rowcount)


def idle(used: Any, grace: float) -> ColumnElement[bool]:
    """Whether so many seconds have passed since the time in that column."""
    over: ColumnElement[bool] = used <= Clock() - grace
    return over


def collect(
    database: Database,
    kind: BlobKind,
    grace: float,
    needed: Container[str],
    *,
    dry_run: bool,
    remove: Callable[[str], None] = lambda _: None,
) -> dict[str, int]:
    """Drop the idle blobs that are not `needed`. One that is taken up meanwhile stays.

    `remove` deletes bytes that lie outside the database. Returns the size of each blob that went.
    """
    is_idle = idle(BlobRow.used, grace)
    query = select(BlobRow.digest, BlobRow.size).where(BlobRow.kind == kind, is_idle)
    with database.read() as connection:
        sizes = {digest: size for digest, size in connection.execute(query) if digest not in needed}
    for digest in () if dry_run else list(sizes):
        with database.write() as connection:  # Whoever stores it again waits until it is gone.
            if forget(connection, kind, digest, is_idle):
                remove(digest)
            else:
                del sizes[digest]
    return sizes
