"""Files by digest, such as models, so that a worker needs nothing but the database to get them.

They are written and read in pieces, which keeps transactions short and memory small.
"""

import hashlib
import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from sqlalchemy import Connection, select

from skerry._internal.files import replacing
from skerry.access.policy import open_allowed
from skerry.errors import JobError
from skerry.storage.blobs import catalog
from skerry.storage.db.database import Database, insert_new
from skerry.storage.tables import BlobKind, BlobPieceRow, JobRow

PIECE_BYTES = 1 << 20
# A submission stores its files before its job, so a file this fresh may be about to be needed.
GRACE_SECONDS = 3600.0
_SETTLE_SECONDS = 3.0  # A file that changed just now may change again and keep its time.
_MOST_REMEMBERED = 4096
# By a file's version. Hashing a model for each job would take longer than running it on a photo.
_digests: dict[tuple[int, ...], str] = {}

# For each path in a job's spec: the digest of that file, and of each that goes beside it, by name.
JobFiles = dict[str, dict[str, str]]


def store(database: Database, path: Path) -> str:
    """Copy a file into the database, unless its content is there, and return its digest."""
    with open_allowed(path) as file:
        status = os.fstat(file.fileno())
        version = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
        if known := _digests.get(version):
            with database.write(outlasts_machine=False) as connection:
                if touch(connection, known):
                    return known
        is_settled = time.time() - status.st_ctime > _SETTLE_SECONDS
        whole, checks = hashlib.sha256(), []
        for piece in _pieces(file):
            whole.update(piece)
            checks.append(whole.digest())
        digest, size = f"sha256:{whole.hexdigest()}", file.tell()
        if is_settled:
            if len(_digests) >= _MOST_REMEMBERED:
                _digests.clear()
            _digests[version] = digest
        with database.write() as connection:
            if catalog.add(connection, BlobKind.FILE, digest, size):
                return digest
        file.seek(0)
        again = hashlib.sha256()
        for number, check in enumerate(checks):
            again.update(piece := file.read(PIECE_BYTES))
            if again.digest() != check:  # A wrong piece would spoil this digest for every job.
                raise JobError(f"{path} changed while it was being read. Submit the job again")
            with database.write() as connection:
                touch(connection, digest)
                row = {"kind": BlobKind.FILE, "digest": digest, "number": number, "data": piece}
                connection.execute(insert_new(connection, BlobPieceRow), row)
    with database.write() as connection:
        catalog.complete(connection, BlobKind.FILE, digest)
    return digest


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(PIECE_BYTES), b"")


def touch(connection: Connection, digest: str) -> bool:
    """Keep a file from being collected. Returns whether all its pieces are stored."""
    found = catalog.renew(connection, BlobKind.FILE, digest)
    return found is not None and bool(found.complete)


def fetch(database: Database, digest: str, path: Path) -> None:
    """Write a stored file to `path`, where it appears whole and verified, or not at all."""
    whole = hashlib.sha256()
    with replacing(path) as file:
        for piece in _stored_pieces(database, digest):
            whole.update(piece)
            file.write(piece)
        if f"sha256:{whole.hexdigest()}" != digest:
            with database.write() as connection:  # So that the next submission stores it afresh.
                catalog.forget(connection, BlobKind.FILE, digest)
            raise JobError(
                f"the database's copy of {path.name} is damaged or gone. Submit the job again"
            )


def _stored_pieces(database: Database, digest: str) -> Iterator[bytes]:
    query = select(BlobPieceRow.data).filter_by(kind=BlobKind.FILE, digest=digest)
    for number in itertools.count():
        with database.read() as connection:
            piece = connection.scalar(query.where(BlobPieceRow.number == number))
        if piece is None:
            return
        yield piece


def of_job(database: Database, job_id: str) -> JobFiles:
    with database.read() as connection:
        return connection.scalar(select(JobRow.files).where(JobRow.id == job_id)) or {}
