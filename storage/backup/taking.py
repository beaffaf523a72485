"""Takes a backup: first the database as of one moment, and then the files that it names.

A file is stored before anything refers to it, and never changes, so no job has to stop.
"""

import os
import secrets
import shutil
from contextlib import closing
from functools import partial
from pathlib import Path

from sqlalchemy import URL, delete, func, select, update

from skerry._internal.files import replacing
from skerry._internal.version import __version__
from skerry.access.urls import fault
from skerry.errors import ConflictError, NotFoundError, UnavailableError, UsageError
from skerry.schema.settings import Settings
from skerry.storage.backup import contents, table_copy
from skerry.storage.backup.contents import Manifest
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.blobs.upload_store import UploadStore
from skerry.storage.db.database import Database, now
from skerry.storage.jobs import jobs
from skerry.storage.migrations import is_current
from skerry.storage.tables import (
    BeatRow,
    ChunkRow,
    ChunkState,
    DeclineRow,
    JobRow,
    TokenRow,
    WorkerRow,
)

_ATTEMPTS = 3


def take(settings: Settings, folder: Path) -> Manifest:
    """The folder appears whole or not at all, and is closed to other users."""
    folder = folder.resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConflictError(f"{folder} exists. Name a new or an empty folder for the backup")
    with closing(Database(settings.database(), prepare=False)) as database:
        _check(database)
        # It is made inside a folder that exists, which may be the mount of another disk.
        existed = folder.exists()
        draft = (folder if existed else folder.parent) / f".{secrets.token_hex(8)}.part"
        draft.mkdir(0o700, parents=True)
        try:
            manifest = _fill(settings, database, draft)
            if existed:
                folder.chmod(0o700)
                for part in sorted(draft.iterdir(), key=lambda p: p.name == contents.MANIFEST):
                    part.rename(folder / part.name)
            else:
                draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return manifest


def _check(database: Database) -> None:
    if database.file is not None and not database.file.is_file():
        raise UsageError(
            f"there is no database at {database.name}. Take the backup on a host of the service, "
            "with its SKERRY_HOME and SKERRY_DATABASE_URL"
        )
    with database.read() as connection:
        if not is_current(connection, database.name) and database.file is None:
            raise UsageError(
                f"the database {database.name} is empty or of an older release. Back it up with "
                "that release or with pg_dump, or run `skerry db upgrade` first"
            )


def _fill(settings: Settings, database: Database, folder: Path) -> Manifest:
    store, file = ArtifactStore(settings.artifact_root()), folder / contents.DATABASE
    missing, seen = set[str](), set[str]()
    for _ in range(_ATTEMPTS):  # A file that gc has just removed is not named by the next copy.
        taken_at = now()
        count, names = _copy_database(database, file)
        before, missing = missing, contents.failing(partial(_copy_file, store, folder), names)
        seen |= names
        if missing <= before:
            break
    place = partial(contents.path_of, folder)
    for path in set(map(place, seen)) - set(map(place, names)):
        path.unlink(missing_ok=True)
    if (secret := settings.home / contents.WEBHOOK_SECRET).is_file():
        with replacing(folder / secret.name, mode=0o600) as copy:
            copy.write(secret.read_bytes())
    manifest = Manifest(
        skerry=__version__,
        taken_at=taken_at,
        database_sha256=contents.sha256_of(file),
        jobs=count,
        files=len(names - missing),
        missing=sorted(missing),
    )
    with replacing(folder / contents.MANIFEST) as written:
        written.write(manifest.model_dump_json(indent=2).encode())
    return manifest


def open_file(file: Path) -> "closing[Database]":
    """A file of an older release is migrated."""
    return closing(Database(URL.create("sqlite", database=str(file)).render_as_string()))


def _copy_database(database: Database, file: Path) -> tuple[int, set[str]]:
    """Returns the number of jobs, and the stored files that the copy names."""
    scratch = file.with_name("scratch")  # For what SQLite and its writers keep beside a file.
    scratch.mkdir()
    draft = scratch / file.name
    if database.dialect.name == "sqlite":
        with database.read() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(draft),))
    with open_file(draft) as copy:
        if database.dialect.name != "sqlite":
            table_copy.copy(database, copy)
        _forget_processes(copy)
        with copy.read() as connection:
            count = connection.scalar(select(func.count()).where(~JobRow.deleted))
        names = contents.named_files(copy)
    with draft.open("rb") as written:  # Closing has folded the log into it.
        os.fsync(written.fileno())
    draft.replace(file)
    shutil.rmtree(scratch)
    return count or 0, names


def _forget_processes(copy: Database) -> None:
    """Drop what lasts only as long as a process does: leases, signs of life and sign-in links."""
    with copy.write() as connection:
        for gone in (WorkerRow, BeatRow, DeclineRow):
            connection.execute(delete(gone))
        connection.execute(delete(TokenRow).where(TokenRow.owner, TokenRow.name.like("link-%")))
        held = update(ChunkRow).where(ChunkRow.state == ChunkState.RUNNING)
        connection.execute(held.values(state=ChunkState.PENDING))
        connection.execute(update(JobRow).where(jobs.IS_ACTIVE).values(listing_expires=0))


def _copy_file(store: ArtifactStore, folder: Path, name: str) -> bool:
    """Returns whether the store has it."""
    path = contents.path_of(folder, name)
    if path.exists():
        return True
    project, _, digest = name.rpartition("/")
    try:
        source = UploadStore(store, project).open(digest) if project else store.open(name)[0]
    except (FileNotFoundError, NotFoundError):
        return False
    except Exception as error:  # Each of fsspec's backends has errors of its own.
        raise UnavailableError(f"cannot read the stored file {name}: {fault(error)}") from None
    path.parent.mkdir(parents=True, exist_ok=True)
    with source, replacing(path) as copy:
        shutil.copyfileobj(source, copy)
    return True
