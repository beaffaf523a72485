"""Starts an export in any format, for the API and for commands that have no service.

A format's module has `pieces(selection)`, which gives the bytes of its file. That of a zipped
format has `members(selection)` in its place, which gives `zip_streams.Member`s. Either refuses a
job that it cannot export before it gives anything. An empty piece says that work is going on.
"""

from collections.abc import Generator, Iterable, Mapping
from functools import partial
from importlib import import_module
from itertools import chain

from skerry._internal.zip_streams import zipped
from skerry.errors import UnavailableError
from skerry.schema.export_formats import Format
from skerry.schema.records import Job, ResultFilter
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.export.selection import Selection
from skerry.storage.export.snapshot import Snapshot
from skerry.worker.interface.outputs import class_lists, output_types

# By name, so that each format loads its own libraries and no others.
_MODULES = {
    "jsonl": "skerry.storage.export.json_lines",
    "csv": "skerry.storage.export.spreadsheet",
    "parquet": "skerry.storage.export.parquet",
    "coco": "skerry.storage.export.coco",
    "yolo": "skerry.storage.export.yolo",
    "images": "skerry.scheduler.exports.images",
    "video": "skerry.scheduler.exports.videos",
    "videos": "skerry.scheduler.exports.videos",
}
_PIECE = 1 << 18


def check(format: Format, roles: Mapping[str, str]) -> None:
    """Refuse what can be refused without a look at the rows."""
    format.check_roles(roles)
    if format.name == "parquet":
        try:
            import_module("pyarrow.parquet")
        except ImportError:
            raise UnavailableError(
                "Parquet needs pyarrow where the export is made, which is on the service if there "
                "is one: pip install 'skerry[parquet]'"
            ) from None


def select(
    database: Database, artifacts: ArtifactStore, job: Job, only: ResultFilter, limit: int | None
) -> Selection:
    types = partial(output_types, database, job.graph)
    classes = partial(class_lists, database, job.graph)
    snapshot = Snapshot(database, job, only, limit)
    return Selection(database, artifacts, job, only, snapshot, types, classes)


def stream(selection: Selection, format: Format) -> Generator[bytes, None, None]:
    """Refusals are raised by this call, and not by the first read."""
    check(format, selection.job.roles)
    selection.filter.check(selection.job)
    module = import_module(_MODULES[format.name])
    pieces = zipped(module.members(selection)) if format.zipped else iter(module.pieces(selection))
    return _gathered(chain([next(pieces, b"")], pieces), eager=not format.zipped)


def _gathered(pieces: Iterable[bytes], *, eager: bool) -> Generator[bytes, None, None]:
    """Each piece costs the API a change of thread, so small ones are joined."""
    waiting = bytearray()
    for piece in pieces:
        waiting += piece
        if len(waiting) >= _PIECE or (eager and not piece):
            yield bytes(waiting)
            waiting.clear()
    yield bytes(waiting)
