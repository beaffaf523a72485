"""Restores a backup: first the files, and then the database, in one transaction."""

import json
import re
import secrets
import shutil
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError
from sqlalchemy import func, select, update

from skerry._internal.files import replacing
from skerry.access.urls import is_remote, redacted
from skerry.errors import ConflictError, UsageError
from skerry.schema.settings import Settings
from skerry.storage.backup import contents, table_copy
from skerry.storage.backup.contents import Manifest
from skerry.storage.backup.taking import open_file
from skerry.storage.blobs import store_marks
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.blobs.upload_store import UploadStore
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs, workers
from skerry.storage.tables import BlobRow, DatasetRow, JobRow, ResultRow, ScheduleRow, TokenRow


class Restored(NamedTuple):
    manifest: Manifest
    database: str
    runs: list[str]  # The jobs that a `skerry run` was driving.


def restore(settings: Settings, folder: Path) -> Restored:
    """Into the database and the store that the settings name, which may be of another kind."""
    manifest, store = _manifest_of(folder), ArtifactStore(settings.artifact_root())
    with (
        closing(Database(settings.database())) as database,
        tempfile.TemporaryDirectory(prefix="restore-", dir=settings.folder()) as scratch,
    ):
        _require_unused(settings, database)
        draft = Path(scratch, contents.DATABASE)
        if not _copy_checked(folder / contents.DATABASE, draft, manifest.database_sha256):
            raise _damaged(folder, contents.DATABASE)
        with open_file(draft) as copy:
            names = contents.named_files(copy) - set(manifest.missing)
            if names:  # By the copy, whose id the database is about to have.
                store_marks.mark(ArtifactStore(store.root), copy)
            if lost := contents.failing(partial(_put_back, store, folder), names):
                raise _damaged(folder, contents.path_of(Path(), min(lost)))
            _move_artifacts(copy, store, names)
            with copy.read() as connection:
                local = select(JobRow.id).where(jobs.IS_ACTIVE, JobRow.queue.is_(None))
                runs = list(connection.scalars(local))
            _require_unused(settings, database)  # The files may have taken hours.
            _copy_database(copy, database)
        if names:
            store_marks.hand_over(store, database, draft)
    if (secret := folder / contents.WEBHOOK_SECRET).is_file():
        with replacing(settings.home / secret.name, mode=0o600) as kept:
            kept.write(secret.read_bytes())
    return Restored(manifest, database.name, runs)


def _manifest_of(folder: Path) -> Manifest:
    try:
        return Manifest.model_validate_json((folder / contents.MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(
            f"{folder} has no {contents.MANIFEST}. Name a folder that `skerry backup` has written"
        ) from None
    except ValidationError:
        raise UsageError(
            f"{folder / contents.MANIFEST} is damaged, or comes from a newer Skerry"
        ) from None


def _damaged(folder: Path, part: str | Path) -> UsageError:
    return UsageError(
        f"{folder / part} is missing or damaged, so the database was left as it is. Copy the "
        "backup again, or restore another"
    )


def _require_unused(settings: Settings, database: Database) -> None:
    if settings.running_service() or workers.alive(database):
        raise ConflictError(f"a service is running on {database.name}. Stop it first")
    kept = {
        "jobs": select(JobRow.id),
        "schedules": select(ScheduleRow.name),
        "datasets": select(DatasetRow.name),
        "uploads": select(BlobRow.digest),
        "tokens": select(TokenRow.name).where(~TokenRow.owner),
    }
    with database.read() as connection:
        for what, query in kept.items():
            if connection.scalar(query.limit(1)) is not None:
                raise ConflictError(
                    f"the database {database.name} has {what}, which a restore would replace. "
                    "Point SKERRY_HOME or SKERRY_DATABASE_URL at a new one"
                )


def _copy_checked(source: Path, draft: Path, sha256: str) -> bool:
    if not source.is_file():
        return False
    shutil.copyfile(source, draft)
    return contents.sha256_of(draft) == sha256


def _put_back(store: ArtifactStore, folder: Path, name: str) -> bool:
    """Returns whether the backup has the file whole. Its name is its digest."""
    path = contents.path_of(folder, name)
    project, _, digest = name.rpartition("/")
    if not project:
        if whole := path.is_file() and contents.sha256_of(path) == path.stem:
            store.put(path.read_bytes(), path.suffix)
        return whole
    uploads = UploadStore(store, project)
    uploads.drafts.mkdir(parents=True, exist_ok=True)
    draft = uploads.drafts / f"{secrets.token_hex(8)}.part"
    try:
        if whole := _copy_checked(path, draft, path.name):
            uploads.place(draft, digest)
        return whole
    finally:
        draft.unlink(missing_ok=True)


def _move_artifacts(copy: Database, store: ArtifactStore, names: set[str]) -> None:
    """Have the rows name their artifacts where they now are."""
    root = redacted(store.root) if is_remote(store.root) else store.root

    def moved(match: re.Match[str]) -> str:
        key, name = match.groups()
        return key + json.dumps(f"{root}/{name[:2]}/{name}") if name in names else match[0]

    with copy.write() as connection:
        driver: Any = connection.connection.driver_connection
        driver.create_function("moved", 1, partial(contents.LOCATION.sub, moved))
        outputs = func.moved(contents.OUTPUTS)
        changed = update(ResultRow).where(contents.HAS_ARTIFACTS)
        connection.execute(changed.values(outputs=outputs, size=func.length(outputs)))


def _copy_database(copy: Database, database: Database) -> None:
    if database.dialect.name != "sqlite":
        table_copy.copy(copy, database)
        with database.write() as connection:  # Or the first queries are planned for empty tables.
            connection.exec_driver_sql("ANALYZE")
        return
    with copy.read() as old, database.read() as new:
        driver: Any = old.connection.driver_connection
        driver.backup(new.connection.driver_connection)
