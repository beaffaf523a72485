"""Starts an export in any format, for the API and for commands that have no service.

A format's module has `pieces(selection)`, which gives the bytes of its file. That of a zipped
format has `members(selection)` in its place, which gives `zip_streams.Member`s. Either refuses a
job that it cannot export before it gives anything.
"""

from collections.abc import Generator, Iterable
from importlib import import_module

from skerry.export_formats import Format
from skerry.storage.export.selection import Selection
from skerry.zip_streams import zipped

# By name, so that each format loads its own libraries and no others.
_MODULES = {
    "jsonl": "skerry.storage.export.json_lines",
    "csv": "skerry.storage.export.spreadsheet",
    "parquet": "skerry.storage.export.parquet",
    "coco": "skerry.storage.export.coco",
    "yolo": "skerry.storage.export.yolo",
}
_PIECE = 1 << 18


def stream(selection: Selection, format: Format) -> Generator[bytes, None, None]:
    module = import_module(_MODULES[format.name])
    pieces = zipped(module.members(selection)) if format.zipped else module.pieces(selection)
    return _gathered(pieces)


def _gathered(pieces: Iterable[bytes]) -> Generator[bytes, None, None]:
    """Each piece costs the API a change of thread, so small ones are joined."""
    waiting = bytearray()
    for piece in pieces:
        waiting += piece
        if len(waiting) >= _PIECE:
            yield bytes(waiting)
            waiting.clear()
    yield bytes(waiting)
