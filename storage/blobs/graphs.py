"""Graphs by digest. A project sees those that it has sent."""

from sqlalchemy import Connection, select, update

from skerry._internal.validation import quote
from skerry.errors import NotFoundError
from skerry.storage.db.database import Clock, Database, insert_new, now
from skerry.storage.tables import GraphOwnerRow, GraphRow


def add(connection: Connection, digest: str, document: str) -> None:
    row = {"digest": digest, "document": document, "created_at": now()}
    connection.execute(insert_new(connection, GraphRow), row)
    connection.execute(insert_new(connection, GraphOwnerRow), {"digest": digest})


def register(database: Database, digest: str, document: str) -> None:
    """Keep a graph for the jobs that are yet to name it."""
    with database.write() as connection:
        add(connection, digest, document)
        this = GraphRow.digest == digest
        connection.execute(update(GraphRow).where(this).values(registered=Clock()))


def document(database: Database, digest: str) -> bytes:
    with database.read() as connection:
        found = connection.scalar(select(GraphRow.document).where(GraphRow.digest == digest))
    if found is None:
        raise NotFoundError(f"there is no graph {quote(digest)}")
    return found.encode()
