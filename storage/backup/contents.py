"""What a backup's folder holds: an SQLite file, the stored files that it names, and a manifest."""

import hashlib
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import Text, cast, select

from skerry.storage.blobs.artifacts import NAME
from skerry.storage.db.database import Database
from skerry.storage.tables import BlobKind, BlobOwnerRow, BlobRow, ResultRow

MANIFEST, DATABASE, FILES, WEBHOOK_SECRET = "backup.json", "skerry.db", "files", "webhook-secret"

# In a row's outputs as they are stored: the key, and then the file's name.
LOCATION = re.compile(rf'("artifact": ?)"(?:[^"\\]|\\.)*?/[0-9a-f]{{2}}/({NAME.pattern})"')
OUTPUTS = cast(ResultRow.outputs, Text)
HAS_ARTIFACTS = OUTPUTS.contains('"artifact"')
_THREADS = 8  # A bucket takes long to answer.


class Manifest(BaseModel):
    format: Literal["skerry-backup"] = "skerry-backup"
    version: Literal[1] = 1
    skerry: str
    taken_at: datetime
    database_sha256: str
    jobs: int
    files: int
    missing: list[str]  # Files that the database names, and that the store had lost already.


def named_files(database: Database) -> set[str]:
    """The artifacts by their names, and the uploads as PROJECT/DIGEST."""
    uploads = select(BlobOwnerRow.project, BlobOwnerRow.digest).join(BlobRow)
    uploads = uploads.where(BlobRow.kind == BlobKind.UPLOAD, BlobRow.complete)
    with database.read() as connection:
        names = {f"{project}/{digest}" for project, digest in connection.execute(uploads)}
        for outputs in connection.scalars(select(OUTPUTS).where(HAS_ARTIFACTS)):
            names.update(match[2] for match in LOCATION.finditer(outputs))
    return names


def path_of(folder: Path, name: str) -> Path:
    name = name.rpartition("sha256:")[2]
    return folder / FILES / name[:2] / name


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def failing(step: Callable[[str], bool], names: Iterable[str]) -> set[str]:
    """Take the step for several files at a time. Returns those for which it gave False."""
    left, failed = iter(names), set[str]()
    with ThreadPoolExecutor(_THREADS) as pool:
        while some := list(islice(left, 16 * _THREADS)):
            failed.update(n for n, done in zip(some, pool.map(step, some), strict=True) if not done)
    return failed
