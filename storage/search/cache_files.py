"""Where the cache of each job's vectors lies, and when it must go.

A file's name has its job's `dropped`, which each erasure raises. So no search reads a file with
erased rows, even on a machine that has not heard of the erasure. There, `sweep` removes it.
"""

import hashlib
import threading
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from skerry.access.projects import across_projects
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from skerry.storage.tables import JobRow

MOST_MAPPED = 128  # Each takes a file descriptor.

_ROWS = JobRow.ok + JobRow.failed
_VERSION = select(JobRow.key, JobRow.commits, _ROWS, JobRow.indexed - _ROWS).where(
    JobRow.id == bindparam("job"), ~JobRow.deleted
)
# To map a file anew takes as long as to search it, so the last ones stay mapped.
_mapped: OrderedDict[Path, Any] = OrderedDict()
_lock = threading.Lock()


class Version(NamedTuple):
    key: int
    commits: int
    rows: int
    dropped: int  # The rows that retries and erasures have taken from the job.


def version_of(database: Database, job_id: str) -> Version | None:
    with database.read() as connection:
        row = connection.execute(_VERSION, {"job": job_id}).first()
    return None if row is None else Version(*row)


def path_of(job_id: str, version: Version, output: str) -> Path:
    name = hashlib.sha256(output.encode(errors="replace")).hexdigest()[:12]
    return _folder() / f"{job_id}.{version.dropped}.{name}"


def mapped(path: Path) -> Any:
    with _lock:
        if path in _mapped:
            _mapped.move_to_end(path)
        return _mapped.get(path)


def keep_mapped(path: Path, index: Any) -> None:
    with _lock:
        _mapped[path] = index
        if len(_mapped) > MOST_MAPPED:
            _mapped.popitem(last=False)


def forget(job_id: str) -> None:
    for path in _paths():
        if path.name.startswith(f"{job_id}."):
            remove(path)


@across_projects()
def sweep(database: Database) -> None:
    """Remove what is outdated, and let go of the files that others have removed."""
    for path in _paths():
        job_id = path.name.partition(".")[0]
        version = version_of(database, job_id)
        if not (version and path.name.startswith(f"{job_id}.{version.dropped}.") and path.exists()):
            remove(path)


def remove(path: Path) -> None:
    with _lock:
        _mapped.pop(path, None)
    with suppress(OSError):
        path.unlink()


def _paths() -> set[Path]:
    with _lock:
        held = set(_mapped)
    return held.union(_folder().glob("*"))


def _folder() -> Path:
    return Settings.load().home / "cache" / "vectors"
