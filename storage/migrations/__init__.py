"""Brings a database to this release's tables, with Alembic.

A migration is `versions/vNNNN_what.py`, with revision "NNNN". What a released one does never
changes, so it imports nothing of Skerry but `columns`.
"""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from skerry.errors import UnavailableError
from skerry.storage.tables import Base, views

_FOLDER = Path(__file__).parent
_LOCK = 0x736B65727279  # PostgreSQL's advisory locks are numbers; this one spells "skerry".


def revisions() -> list[str]:
    """Read off the file names, so that opening a current database need not import Alembic."""
    return sorted(path.name[1:5] for path in (_FOLDER / "versions").glob("v[0-9]*.py"))


def upgrade(connection: Connection, name: str) -> None:
    """Create the tables or migrate them, in the caller's write transaction."""
    if connection.dialect.name == "postgresql":
        # Alembic loads the migrations inside the transaction, which may take a while.
        connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = '60s'"))
        connection.execute(text("SELECT pg_advisory_xact_lock(:lock)"), {"lock": _LOCK})
    if not inspect(connection).has_table("skerry_version"):
        _create(connection)
    elif not is_current(connection, name):
        migrate(connection)


def _create(connection: Connection) -> None:
    """A new database skips the migrations. A test holds it equal to one that went through them."""
    Base.metadata.create_all(connection, checkfirst=False)
    for name, query in views.definitions(connection.dialect.name).items():
        connection.exec_driver_sql(f"CREATE VIEW {name} AS {query}")
    columns = (
        "version_num VARCHAR(32) NOT NULL, CONSTRAINT skerry_version_pkc PRIMARY KEY (version_num)"
    )
    connection.execute(text(f"CREATE TABLE skerry_version ({columns})"))
    connection.execute(text("INSERT INTO skerry_version VALUES (:last)"), {"last": revisions()[-1]})


def migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(config, "head")


def is_current(connection: Connection, name: str) -> bool:
    if not inspect(connection).has_table("skerry_version"):
        return False
    revision = connection.scalar(text("SELECT version_num FROM skerry_version"))
    if revision is not None and revision not in revisions():
        raise UnavailableError(
            f"the database {name} comes from a newer Skerry (revision {revision}). It has been "
            "left untouched; upgrade Skerry to use it."
        )
    return bool(revision == revisions()[-1])
