"""Starts an export in any format, for the API and for commands that have no service."""

import time
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import chain

from skerry._internal.zip_streams import zipped
from skerry.errors import UsageError
from skerry.schema.export_formats import Format
from skerry.schema.records import Job, ResultFilter
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.export.selection import Selection, Snapshot, Snapshots
from skerry.storage.results import result_rows
from skerry.worker.interface.outputs import class_lists, output_types

_PIECE = 1 << 18
_QUIET_SECONDS = 1.0  # For so long, a writer that has yet to write can still refuse.


def select(
    database: Database,
    artifacts: ArtifactStore,
    job: Job,
    only: ResultFilter,
    limit: int | None,
    *,
    whole: bool = False,
) -> Selection:
    result_rows.check_columns(database, job, only)
    types = partial(output_types, database, job.graph)
    classes = partial(class_lists, database, job.graph)
    snapshot = Snapshot(database, job, only, limit, whole=whole)
    return Selection(database, artifacts, job, only, snapshot, types, classes, is_whole=whole)


def select_several(
    database: Database,
    artifacts: ArtifactStore,
    jobs: Sequence[Job],
    only: ResultFilter,
    limit: int | None,
) -> Selection:
    """The rows of each job in turn. The last one that has any sets the types and the classes."""
    jobs = [job for job in jobs if job.counts.sources] or jobs[-1:]
    last = select(database, artifacts, jobs[-1], only, limit)
    parts = (*(Snapshot(database, job, only, limit) for job in jobs[:-1]), last.snapshot)
    return replace(last, snapshot=Snapshots(parts, limit), others=tuple(jobs[:-1]))


def stream(selection: Selection, format: Format) -> Generator[bytes, None, None]:
    """Refusals are raised by this call, and not by the first read."""
    format.check(selection.job.roles)
    if selection.others and format.writer.startswith("scheduler."):
        raise UsageError(f"format: {format.name} draws the items of one job, so choose one day")
    selection.filter.check(selection.job)
    module = import_module(f"skerry.{format.writer}")
    pieces = zipped(module.members(selection)) if format.zipped else iter(module.pieces(selection))
    first, due = next(pieces, b""), time.monotonic() + _QUIET_SECONDS
    while not first and time.monotonic() < due and (more := next(pieces, None)) is not None:
        first = more
    return _gathered(chain([first], pieces), eager=not format.zipped)


def _gathered(pieces: Iterable[bytes], *, eager: bool) -> Generator[bytes, None, None]:
    """Each piece costs the API a change of thread, so small ones are joined."""
    waiting = bytearray()
    for piece in pieces:
        waiting += piece
        if len(waiting) >= _PIECE or (eager and not piece):
            yield bytes(waiting)
            waiting.clear()
    yield bytes(waiting)
