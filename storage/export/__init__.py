"""Writes result rows to a file, in the format that its extension names."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

from skerry.errors import UsageError, cause
from skerry.files import replacing

Rows = Iterable[dict[str, Any]]


def write_json_lines(rows: Rows, file: BinaryIO) -> None:
    for row in rows:
        line = json.dumps(row, ensure_ascii=False, allow_nan=False)
        file.write(line.encode(errors="backslashreplace") + b"\n")


_WRITERS: dict[str, Callable[[Rows, BinaryIO], None]] = {
    ".jsonl": write_json_lines,
    ".ndjson": write_json_lines,
}


def check_destination(path: Path) -> None:
    """Refuse before a job runs what could not be written after it."""
    if path.suffix.lower() not in _WRITERS:
        raise UsageError(f"cannot write {path}: the name must end in {' or '.join(_WRITERS)}")
    if path.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise UsageError(f"cannot write {path}: {path.parent} is not a folder that is writable")


def export(rows: Rows, path: Path) -> None:
    check_destination(path)
    try:
        with replacing(path) as file:
            _WRITERS[path.suffix.lower()](rows, file)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {cause(error)}") from None
