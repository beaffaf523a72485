"""Which databases keep files in an artifact store.

Files are named by their content, so only a database can tell that one is in use. Each leaves a mark
in the store before its first file, and nothing is collected unless all of them can be asked.
"""

import hashlib
import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

from sqlalchemy import URL, select
from sqlalchemy.exc import DBAPIError, NotSupportedError, ProgrammingError

from skerry._internal.files import is_file, make_private, private_folder, replacing
from skerry.access.urls import fault, filesystem, is_remote, redacted, retried
from skerry.errors import ConflictError, SkerryError, UnavailableError
from skerry.storage.blobs.artifacts import ArtifactStore, remove, upload
from skerry.storage.db.database import Database, insert_new, now
from skerry.storage.tables import HashKeyRow

UNKNOWN = "database-unknown"  # The store had files before it had a mark.
_MARK = re.compile(r"database-([0-9a-f]{16})-([0-9a-f]{8})")
_SHARD = re.compile(r"[0-9a-f]{2}")
_KEY = "artifact store"
# A copy of a PostgreSQL database has its id. One of these tells it from the original, by whatever
# host name or pooler either is reached: a dump is restored into another database or cluster, and a
# base backup goes on in a new timeline or on another port.
_PLACE = (
    "SELECT oid FROM pg_database WHERE datname = current_database()",
    "SELECT system_identifier FROM pg_control_system()",
    "SELECT timeline_id FROM pg_control_checkpoint()",
    "SHOW port",
)
_marked: WeakSet[ArtifactStore] = WeakSet()


class MarkedStore(ArtifactStore):
    """A store that a database's rows will refer to."""

    def __init__(self, root: str, database: Database) -> None:
        super().__init__(root)
        self._database = database

    def put(self, data: bytes, suffix: str) -> str:
        mark(self, self._database)
        return super().put(data, suffix)


class Users(NamedTuple):
    others: list[Database]
    unknown: bool  # Whether a database that left no mark may have files there.


def mark(store: ArtifactStore, database: Database) -> None:
    """Call it before the database's first file is stored."""
    if store in _marked:
        return
    own = _own_mark(database)
    with _reporting(store, "store an artifact"):
        names = _names(store)
        if _is_unmarked(names):
            _write(store, UNKNOWN, {})
        if own not in names:
            _write(store, own, {"database": database.name, "file": _file_of(database)})
            _close(store, names)
    _marked.add(store)


@contextmanager
def users(store: ArtifactStore, database: Database) -> Iterator[Users]:
    """Who else has files in the store. Raises ConflictError if one cannot be asked."""
    with ExitStack() as stack:
        with _reporting(store, "clean the artifacts"):
            names = _names(store)
        others, absent = _open_others(store, database, names, stack)
        if absent:
            raise refusal(store, database, next(iter(absent.values())))
        yield Users(others, UNKNOWN in names or _is_unmarked(names))


def claim(store: ArtifactStore, database: Database) -> list[str]:
    """Forget the databases that cannot be asked, and return their names."""
    _marked.discard(store)
    mark(store, database)
    with ExitStack() as stack, _reporting(store, "claim the artifacts"):
        _, absent = _open_others(store, database, _names(store), stack)
        for name in (*absent, UNKNOWN):
            remove(f"{store.root}/{name}")
    return list(absent.values())


def hand_over(store: ArtifactStore, database: Database, file: Path) -> None:
    """Put a database's mark in place of that of the SQLite file which it was restored from."""
    mark(store, database)
    with _reporting(store, "mark the artifacts"):
        for name in filter(_MARK.fullmatch, _names(store)):
            if _read(store, name).get("file") == str(file.resolve()):
                remove(f"{store.root}/{name}")


def refusal(store: ArtifactStore, database: Database, other: str) -> ConflictError:
    return ConflictError(
        f"nothing was removed: {_shown(store)} has files of {other}, and this is {database.name}. "
        "Set SKERRY_DATABASE_URL as it was for the runs that made them. If no such database is "
        "needed any more, run `skerry db claim` and then gc again."
    )


def _open_others(
    store: ArtifactStore, database: Database, names: list[str], stack: ExitStack
) -> tuple[list[Database], dict[str, str]]:
    """Those that are files on this machine, and by their marks, words for the rest."""
    others, absent = [], {}
    own, own_file, own_place = _id_of(database), _file_of(database), _place_of(database)
    for match in filter(None, map(_MARK.fullmatch, names)):
        said = _read(store, match[0])
        file = str(said.get("file") or "")
        is_own = bool(own_file) and is_file(file) and Path(file).samefile(own_file)
        if not is_own and (other := _open(file, match[1], stack)):
            others.append(other)  # It may be a copy of this one, with the same id.
        elif match[1] != own:
            name = said.get("database", f"that left the mark {match[0]}")
            which = "an earlier database at" if name == database.name else "the database"
            absent[match[0]] = f"{which} {name}"
        elif not file and match[2] != own_place:  # Unlike a file, it cannot be seen to be gone.
            absent[match[0]] = f"another copy of this database, at {said.get('database', match[0])}"
    return others, absent


def _open(file: str, id: str, stack: ExitStack) -> Database | None:
    if is_file(file):
        with suppress(SkerryError, DBAPIError):
            url = URL.create("sqlite", database=file).render_as_string()
            other = stack.enter_context(closing(Database(url, prepare=False)))
            return other if _id_of(other) == id else None
    return None


def _id_of(database: Database) -> str | None:
    """It is in the database, so it survives a move, and a new database at the old URL lacks it."""
    with database.read() as connection:
        return connection.scalar(select(HashKeyRow.secret).where(HashKeyRow.name == _KEY))


def _own_mark(database: Database) -> str:
    if _id_of(database) is None:
        with database.write() as connection:
            row = {"name": _KEY, "secret": secrets.token_hex(8), "created_at": now()}
            connection.execute(insert_new(connection, HashKeyRow).values(row))
    return f"database-{_id_of(database)}-{_place_of(database)}"


def _place_of(database: Database) -> str:
    place = _file_of(database)
    for query in _PLACE if database.dialect.name == "postgresql" else ():
        # A hosted server may withhold a function.
        with database.read() as connection, suppress(ProgrammingError, NotSupportedError):
            place += f" {connection.exec_driver_sql(query).scalar()}"
    return hashlib.sha256(os.fsencode(place)).hexdigest()[:8]


def _file_of(database: Database) -> str:
    if database.dialect.name != "sqlite":
        return ""
    with database.read() as connection:
        return str(connection.exec_driver_sql("PRAGMA database_list").all()[0].file)


def _is_unmarked(names: list[str]) -> bool:
    return any(map(_SHARD.fullmatch, names)) and not any(map(_MARK.fullmatch, names))


def _close(store: ArtifactStore, names: list[str]) -> None:
    """Keep other users out of Skerry's files, though the folder may hold more than those."""
    if not is_remote(store.root):
        folders = [name for name in names if _SHARD.fullmatch(name) or name == "uploads"]
        for name in folders:
            make_private(Path(store.root, name))
        if all(name.startswith("database-") for name in set(names) - set(folders)):
            private_folder(Path(store.root))


def _names(store: ArtifactStore) -> list[str]:
    with suppress(FileNotFoundError):
        if not is_remote(store.root):
            return [path.name for path in Path(store.root).iterdir()]
        system, top = filesystem(store.root)
        system.invalidate_cache()
        paths = retried(lambda: system.ls(top, detail=False))
        return [path.rstrip("/").rpartition("/")[2] for path in paths]
    return []


def _write(store: ArtifactStore, name: str, content: dict[str, str]) -> None:
    data = f"{json.dumps(content)}\n".encode()
    if is_remote(store.root):
        retried(lambda: upload(data, f"{store.root}/{name}"))
    else:
        Path(store.root).mkdir(parents=True, exist_ok=True)
        with replacing(Path(store.root, name)) as file:
            file.write(data)


def _read(store: ArtifactStore, name: str) -> dict[str, object]:
    """A mark that is damaged still counts."""
    with _reporting(store, "read the marks"), suppress(ValueError, TypeError, PermissionError):
        if is_remote(store.root):
            system, path = filesystem(f"{store.root}/{name}")
            return dict(json.loads(retried(lambda: system.cat_file(path))))
        return dict(json.loads(Path(store.root, name).read_bytes()))
    return {}


def _shown(store: ArtifactStore) -> str:
    return redacted(store.root) if is_remote(store.root) else store.root


@contextmanager
def _reporting(store: ArtifactStore, action: str) -> Iterator[None]:
    try:
        yield
    except SkerryError:
        raise
    except Exception as error:  # Each of fsspec's backends has errors of its own.
        raise UnavailableError(f"cannot {action} at {_shown(store)}: {fault(error)}") from None
