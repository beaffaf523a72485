"""Reads manifests: lists and tables that name a job's files, as people save them."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO
from urllib.parse import unquote_to_bytes

from skerry.errors import JobError, cause
from skerry.reach import exists
from skerry.text_files import as_windows_text
from skerry.validation import fold_key, quote, suggest
from skerry.worker.media.manifest_text import Line, Row, read_lines, split_rows
from skerry.worker.media.manifest_values import storable, storable_text

_LISTS = (".txt", ".lst", ".list")
_JSON_LINES = (".jsonl", ".ndjson")
_PARQUET = (".parquet", ".pq")
MANIFEST_SUFFIXES = (*_LISTS, ".csv", ".tsv", *_JSON_LINES, *_PARQUET)

_HEAD_LINES = 50
_OTHER_HEADINGS = ("file", "url", "filename", "filepath")
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\w])"?[,;\s]*', re.IGNORECASE)
_FILE_LIKE = re.compile(r"://|\.[A-Za-z]\w{1,4}$|[/\\]$")
_MEDIA_LIKE = re.compile(
    r"\.(jpe?g|png|webp|tiff?|bmp|gif|avif|hei[cf]|npy|mp4|mov|mkv|avi|webm)$", re.IGNORECASE
)
_NO_PATH = re.compile("[\0\r\n\ud800-\udc7f\udd00-\udfff]")

_Entry = tuple[str, Any, dict[str, Any]]  # Its place in the file, its location, its other columns.


def read_manifest(
    file: BinaryIO, name: str, path_column: str | None = None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each entry's location, and its other columns as JSON's data.

    `name` is the manifest's path or URL, and its suffix gives the format. Where an entry can be
    read in two ways, the files beside `name` decide.
    """
    suffix = PurePosixPath(re.split(r"[?#]", name)[0] if "://" in name else name).suffix.lower()
    if suffix in _PARQUET:
        entries = _parquet_entries(file, name, path_column)
    elif suffix in _JSON_LINES:
        entries = _json_entries(read_lines(file, name), name, path_column)
    else:
        entries = _text_entries(read_lines(file, name), name, path_column, suffix)
    for where, location, columns in entries:
        yield _location(location, name, where), columns


def _exists(location: str, manifest: str) -> bool:
    if manifest.startswith("file://"):
        manifest = os.fsdecode(unquote_to_bytes(manifest.removeprefix("file://")))
    return exists(Path(manifest).parent / location)


def _location(cell: Any, manifest: str, where: str) -> str:
    if isinstance(cell, bytes):
        cell = os.fsdecode(cell)
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        raise JobError(f"{where}: the row names no file. Fill in its path, or delete the row")
    if not isinstance(cell, str) or _NO_PATH.search(cell):
        raise JobError(f"{where}: {quote(ascii(cell))} is not a path. Give one file's name as text")
    # A backslash, a space at the end or a byte that is not UTF-8 may be part of a real name.
    bare = cell.strip()
    slashed = bare if "://" in bare else bare.replace("\\", "/")
    usual = as_windows_text(slashed)
    # macOS stores an accent apart from its letter, and a copy of its files or lists may too.
    accents = [unicodedata.normalize(form, usual) for form in ("NFC", "NFD")]
    readings = dict.fromkeys([cell, slashed, usual, *accents])
    if len(readings) == 1 or "://" in bare:
        return usual
    return next((each for each in readings if _exists(each, manifest)), usual)


def _folded(heading: str) -> str:
    return fold_key(unicodedata.normalize("NFKC", as_windows_text(heading))).lstrip("#")


def _path_columns(headings: Sequence[str], wanted: str | None) -> list[int]:
    if wanted in headings:
        return [index for index, heading in enumerate(headings) if heading == wanted]
    folded = [_folded(heading) for heading in headings]
    for names in [(_folded(wanted),)] if wanted else [("path",), _OTHER_HEADINGS]:
        if found := [index for index, heading in enumerate(folded) if heading in names]:
            return found
    return []


def _path_column(headings: Sequence[str], wanted: str | None, where: str) -> int:
    found = _path_columns(headings, wanted)
    if len(found) == 1:
        return found[0]
    shown = [storable_text(headings[index]) for index in found or range(len(headings))]
    listed = ", ".join(map(quote, shown[:12])) or "none"
    if found:
        fix = "Rename one" if len(set(shown)) < len(shown) else "Choose one with path_column"
        raise JobError(f"{where}: the columns {listed} could each name the file. {fix}")
    if wanted:
        raise JobError(f"{where}: there is no column {quote(wanted)}{suggest(wanted, shown)}")
    raise JobError(
        f"{where}: no column is called path, file or url; found {listed}."
        " Head the files' column with path, or name it with path_column"
    )


def _distinct(headings: Sequence[str]) -> list[str]:
    """An empty heading is called by its position, and a repeated one is numbered."""
    written = [storable_text(heading).strip() for heading in headings]
    reserved, names = set(written), dict[str, None]()
    counts: dict[str, int] = {}
    for position, heading in enumerate(written, 1):
        name = stem = heading or f"column_{position}"
        while name in names or (name != heading and name in reserved):
            counts[stem] = counts.get(stem, 1) + 1
            name = f"{stem}_{counts[stem]}"
        names[name] = None
    return list(names)


def _text_entries(
    lines: Iterator[Line], name: str, wanted: str | None, suffix: str
) -> Iterator[_Entry]:
    head = list(islice(lines, _HEAD_LINES))
    while head and not any(text.strip() for _, text in head):
        head = list(islice(lines, _HEAD_LINES))
    delimiters = "\t,;|" if suffix == ".tsv" else ",;\t|"
    if head and (declared := _SEPARATOR_LINE.fullmatch(head[0][1])):
        head, delimiters = head[1:], declared[1]
    samples = {delimiter: _sample(head, delimiter, name) for delimiter in delimiters}
    headers = {each: row for each, rows in samples.items() if (row := _header(rows, wanted))}
    if suffix in _LISTS:  # In a plain list, a later line such as `file` is a folder's name.
        top = next((number for number, text in head if text.strip()[:1] not in ("", "#")), 0)
        headers = {each: row for each, row in headers.items() if row[0] == top or row[1][1:]}
    if headers:
        delimiter = min(headers, key=lambda each: (headers[each][0], -len(headers[each][1])))
        below = (line for line in chain(head, lines) if line[0] >= headers[delimiter][0])
        yield from _table_entries(split_rows(below, delimiter, name), name, wanted)
    elif suffix in _LISTS:
        yield from _list_entries(chain(head, lines), name)
    else:
        delimiter = max(samples, key=lambda each: _least_width(samples[each]))
        yield from _headless_entries(split_rows(chain(head, lines), delimiter, name), name, wanted)


def _sample(head: list[Line], delimiter: str, name: str) -> list[Row]:
    """Line by line, so that a title's stray quote cannot hide the header."""
    rows: list[Row] = []
    for index in range(len(head)):
        with suppress(JobError):  # The wrong delimiter makes sound quotes look broken.
            rows.extend(islice(split_rows(head[index:], delimiter, name), 1))
    return rows


def _least_width(rows: list[Row]) -> int:
    return min((len(cells) for _, cells in rows), default=0)


def _header(rows: list[Row], wanted: str | None) -> Row | None:
    for number, cells in rows:
        if cells[0].startswith("#") and len(cells) == 1:
            continue
        if _path_columns(cells, wanted):
            return number, cells
        if any(_MEDIA_LIKE.search(cell) for cell in cells):  # An entry must not pass for a title.
            break
    return None


def _table_entries(rows: Iterator[Row], name: str, wanted: str | None) -> Iterator[_Entry]:
    number, headings = next(rows)
    column = _path_column(headings, wanted, f"{name}, line {number}")
    names, width = _distinct(headings), len(headings)
    for number, cells in rows:
        where = f"{name}, line {number}"
        is_comment = cells[0].startswith("# ") and not any(cells[1:])
        if cells == headings or (is_comment and not _exists(cells[0], name)):
            continue
        if any(cells[width:]):
            raise JobError(
                f"{where}: the row has {len(cells)} cells, and the header {width}."
                " Put quotes around a cell that holds the separator"
            )
        cells += [""] * (width - len(cells))  # Some programs leave out empty cells at the end.
        columns = {
            names[index]: storable_text(cells[index])
            for index in range(width)
            if index != column and (headings[index] or cells[index])
        }
        yield where, cells[column], columns


def _headless_entries(rows: Iterator[Row], name: str, wanted: str | None) -> Iterator[_Entry]:
    for index, (number, cells) in enumerate(rows):
        where = f"{name}, line {number}"
        if index == 0 and not (_FILE_LIKE.search(cells[0]) or _exists(cells[0], name)):
            _path_column(cells, wanted, where)
        if any(cells[1:]):
            raise JobError(
                f"{where}: the row has several cells, and no header says which names the file."
                " Add a first line of headings, with path among them"
            )
        yield where, cells[0], {}


def _list_entries(lines: Iterable[Line], name: str) -> Iterator[_Entry]:
    for number, line in lines:
        text = line.strip()
        if not text or (text.startswith("#") and not _exists(text, name)):
            continue
        is_quoted = len(text) > 1 and text[0] + text[-1] in ('""', "''", "\u201c\u201d")
        yield f"{name}, line {number}", text[1:-1] if is_quoted else line, {}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("a key is given twice")
    return record


def _json_entries(lines: Iterable[Line], name: str, wanted: str | None) -> Iterator[_Entry]:
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
    for number, line in lines:
        text = line.strip()
        if text in ("", "[", "]") or text.startswith(("#", "//")):
            continue
        where = f"{name}, line {number}"
        try:
            value = decoder.decode(text.removesuffix(","))
            is_array = isinstance(value, list) and all(isinstance(each, dict) for each in value)
            entries = [
                _json_entry(each, where, wanted) for each in (value if is_array else [value])
            ]
        except (ValueError, RecursionError) as error:
            problem = error.msg if isinstance(error, json.JSONDecodeError) else cause(error)
            raise JobError(
                f'{where}: not valid JSON: {problem}. Write one object a line: {{"path": "a.jpg"}}'
            ) from None
        yield from entries


def _json_entry(record: Any, where: str, wanted: str | None) -> _Entry:
    if not isinstance(record, dict):
        return where, record, {}
    location = record.pop(list(record)[_path_column(list(record), wanted, where)])
    return where, location, storable(record)


def _parquet_entries(file: BinaryIO, name: str, wanted: str | None) -> Iterator[_Entry]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise JobError(f"{name}: Parquet needs pyarrow: pip install 'skerry[parquet]'") from None
    number = 0
    try:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        column = _path_column(table.schema_arrow.names, wanted, name)
        names = _distinct(table.schema_arrow.names)
        for batch in table.iter_batches(1024, use_threads=False):
            for cells in zip(*map(_python_values, batch.columns), strict=True):
                number += 1
                others = {names[i]: storable(cell) for i, cell in enumerate(cells) if i != column}
                yield f"{name}, row {number}", cells[column], others
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        where = f"{name}, after row {number}" if number else name
        raise JobError(f"{where}: not readable as Parquet: {cause(error)}. Save it again") from None


def _python_values(column: Any) -> Any:
    import pyarrow

    kind = column.type
    if pyarrow.types.is_string(kind) or pyarrow.types.is_large_string(kind):
        raw = column.cast(pyarrow.large_binary()).to_pylist()  # Writers do not all check for UTF-8.
        return [cell if cell is None else cell.decode(errors="surrogateescape") for cell in raw]
    if getattr(kind, "unit", None) == "ns":  # Python's times stop at microseconds.
        if pyarrow.types.is_timestamp(kind):
            coarser = pyarrow.timestamp("us", kind.tz)
        else:
            coarser = (pyarrow.time64 if pyarrow.types.is_time(kind) else pyarrow.duration)("us")
        column = column.cast(coarser, safe=False)
    return column.to_pylist()
