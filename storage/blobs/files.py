"""Files by digest, such as models, so that a worker needs nothing but the database to get them.

They are written and read in pieces, which keeps transactions short and memory small.
"""

import hashlib
import itertools
from collections.abc import Container, Iterator
from pathlib import Path
from typing import BinaryIO

from sqlalchemy import ColumnElement, Connection, delete, false, select, update

from skerry._internal.files import replacing
from skerry.access.policy import open_allowed
from skerry.errors import JobError
from skerry.storage.db.database import Clock, Database, insert_new
from skerry.storage.tables import CalibrationRow, FilePieceRow, FileRow, JobRow, ScheduleRow

PIECE_BYTES = 1 << 20
# A submission stores its files before its job, so a file this fresh may be about to be needed.
GRACE_SECONDS = 3600.0

# For each path in a job's spec: the digest of that file, and of each that goes beside it, by name.
JobFiles = dict[str, dict[str, str]]


def store(database: Database, path: Path) -> str:
    """Copy a file into the database, unless its content is there, and return its digest."""
    with open_allowed(path) as file:
        whole, checks = hashlib.sha256(), []
        for piece in _pieces(file):
            whole.update(piece)
            checks.append(whole.digest())
        digest, size = f"sha256:{whole.hexdigest()}", file.tell()
        with database.write() as connection:
            new = insert_new(connection, FileRow).values(digest=digest, size=size, used=Clock())
            connection.execute(new)
            if touch(connection, digest):
                return digest
        file.seek(0)
        again = hashlib.sha256()
        for number, check in enumerate(checks):
            again.update(piece := file.read(PIECE_BYTES))
            if again.digest() != check:  # A wrong piece would spoil this digest for every job.
                raise JobError(f"{path} changed while it was being read. Submit the job again")
            with database.write() as connection:
                touch(connection, digest)
                row = {"digest": digest, "number": number, "data": piece}
                connection.execute(insert_new(connection, FilePieceRow), row)
    with database.write() as connection:
        connection.execute(update(FileRow).where(FileRow.digest == digest).values(complete=True))
    return digest


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(PIECE_BYTES), b"")


def touch(connection: Connection, digest: str) -> bool:
    """Keep a file from being collected. Returns whether all its pieces are stored."""
    renew = update(FileRow).where(FileRow.digest == digest).values(used=Clock())
    return bool(connection.scalar(renew.returning(FileRow.complete)))


def fetch(database: Database, digest: str, path: Path) -> None:
    """Write a stored file to `path`, where it appears whole and verified, or not at all."""
    whole = hashlib.sha256()
    with replacing(path) as file:
        for piece in _stored_pieces(database, digest):
            whole.update(piece)
            file.write(piece)
        if f"sha256:{whole.hexdigest()}" != digest:
            with database.write() as connection:  # So that the next submission stores it afresh.
                connection.execute(delete(FileRow).where(FileRow.digest == digest))
            raise JobError(
                f"the database's copy of {path.name} is damaged or gone. Submit the job again"
            )


def _stored_pieces(database: Database, digest: str) -> Iterator[bytes]:
    query = select(FilePieceRow.data).where(FilePieceRow.digest == digest)
    for number in itertools.count():
        with database.read() as connection:
            piece = connection.scalar(query.where(FilePieceRow.number == number))
        if piece is None:
            return
        yield piece


def of_job(database: Database, job_id: str) -> JobFiles:
    with database.read() as connection:
        return connection.scalar(select(JobRow.files).where(JobRow.id == job_id)) or {}


def unreferenced(
    database: Database, doomed: ColumnElement[bool], spared: Container[str] = ()
) -> dict[str, int]:
    """The size of each stored file that only `doomed` jobs refer to, if any, by digest."""
    with database.read() as connection:
        idle = select(FileRow.digest, FileRow.size).where(FileRow.used <= Clock() - GRACE_SECONDS)
        sizes = {
            row.digest: row.size for row in connection.execute(idle) if row.digest not in spared
        }
        needed = select(JobRow.files).where(JobRow.files.is_not(None), doomed.is_not(True))
        pinned = connection.scalars(select(ScheduleRow.files)).all()
        of_jobs = connection.scalars(needed.execution_options(yield_per=1000))
        for files in itertools.chain(pinned, of_jobs):
            for parts in (files or {}).values():
                for digest in parts.values():
                    sizes.pop(digest, None)
        calibrated = select(CalibrationRow.models).join(JobRow).where(doomed.is_not(True))
        for models in connection.scalars(calibrated.execution_options(yield_per=1000)):
            for model in models.values():
                for digest in model["files"].values():
                    sizes.pop(digest, None)
    return sizes


def remove_unreferenced(database: Database, spared: Container[str] = ()) -> dict[str, int]:
    """Returns the size of each file that went. One that a submission takes up meanwhile stays."""
    removed = {}
    for digest, size in unreferenced(database, false(), spared).items():
        still_idle = (FileRow.digest == digest, FileRow.used <= Clock() - GRACE_SECONDS)
        with database.write() as connection:
            if connection.execute(delete(FileRow).where(*still_idle)).rowcount:
                removed[digest] = size
    return removed
