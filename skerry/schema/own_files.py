"""Recognises Skerry's state, job files and graphs, so that no export replaces one."""

import os
from contextlib import suppress
from pathlib import Path

from skerry._internal.files import is_file, is_gapi_blob
from skerry.access.overwrites import refusal, refuse_among
from skerry.errors import JobError
from skerry.schema.job_file import read_job_file
from skerry.schema.settings import Settings

_DATABASE_ENDS = ("", "-wal", "-shm", "-journal", "-queue")
# The state folder may be one that the user works in, and none of its own files is named so.
_EXPORTED = (".jsonl", ".ndjson", ".csv", ".parquet", ".pq", ".mp4", ".zip", ".svg", ".dot", ".txt")
_MAX_JOB_BYTES = 2**20


def refuse_own_files(out: Path, *, writes_graph: bool = False) -> None:
    """Refuse Skerry's state, a database, a job file, a graph, and a file that is read-only."""
    settings, real = Settings.load(), Path(os.path.realpath(out))
    default = os.path.realpath(settings.home / "skerry.db")
    state = [*settings.state_paths(), *(default + end for end in _DATABASE_ENDS)]
    if str(real) in state:
        raise refusal(out, "part of Skerry's state")
    refuse_among(out, ((path, "part of Skerry's state") for path in state))
    if not is_file(out):
        return
    if real.suffix.lower() not in _EXPORTED and any(map(real.is_relative_to, state)):
        raise refusal(out, "part of Skerry's state")
    if not os.access(out, os.W_OK):
        raise refusal(out, "read-only")
    if (kind := _kind_of(real)) and not (writes_graph and kind == "a graph"):
        raise refusal(out, kind)


def _kind_of(path: Path) -> str | None:
    with suppress(OSError, JobError):
        with path.open("rb") as file:
            start = file.read(256)
        if start.startswith(b"SQLite format 3\0"):
            return "a database"
        if is_gapi_blob(start):
            return "a G-API blob"
        if start.lstrip(b"{ \r\n\t").startswith(b'"format": "skerry-graph"'):
            return "a graph"
        if path.suffix.lower() not in _EXPORTED and path.stat().st_size <= _MAX_JOB_BYTES:
            keys = read_job_file(path)
            if keys == {"graph": path.name}:
                return "a graph"
            if "graph" in keys and "source" not in keys:  # A row has both.
                return "a job file"
    return None
