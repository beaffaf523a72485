"""Reads manifests: lists and tables that name a job's files, as people save them."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO
from urllib.parse import unquote_to_bytes

from pydantic import ValidationError

from skerry._internal.table_files import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, Row, sheets
from skerry._internal.text_files import TextFile
from skerry._internal.validation import explain, quote
from skerry.access.policy import exists
from skerry.errors import JobError, cause
from skerry.schema.uploads import ListingEntry
from skerry.storage.queue import source_columns
from skerry.worker.media.manifests.headings import ManifestRow, distinct, path_column, path_columns
from skerry.worker.media.manifests.parquet import parquet_rows
from skerry.worker.media.manifests.text import Line, read_lines, split_rows
from skerry.worker.media.manifests.values import storable, storable_text
from skerry.worker.media.sources.names import (
    JSON_LINES_SUFFIXES,
    LIST_SUFFIXES,
    UNREAD_SPREADSHEETS,
    name_of,
)

_HEAD_LINES = 50
_UNHEADED_COLUMNS = 32
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\w])"?[,;\s]*', re.IGNORECASE)
_FILE_LIKE = re.compile(r"://|\.[A-Za-z]\w{1,4}$|[/\\]$")
_MEDIA_LIKE = re.compile(
    r"\.(jpe?g|png|webp|tiff?|bmp|gif|avif|hei[cf]|npy|mp4|mov|mkv|avi|webm)$", re.IGNORECASE
)
_NO_PATH = re.compile("[\0\r\n\ud800-\udc7f\udd00-\udfff]")


def read_rows(
    file: BinaryIO, name: str, column: str | None = None, encoding: str | None = None
) -> Iterator[ManifestRow]:
    """Each row's location, and its other columns as JSON's data.

    `name` is the manifest's path or URL, and its suffix gives the format. Where an entry can be
    read in two ways, the files beside `name` decide.
    """
    suffix, text = PurePosixPath(name_of(name)).suffix.lower(), TextFile(file, encoding)
    if suffix in UNREAD_SPREADSHEETS:
        raise JobError(f"{name}: Skerry does not read {suffix} files. Save it as .xlsx or as CSV")
    if suffix in PARQUET_SUFFIXES:
        rows = parquet_rows(file, name, column, partial(_exists, manifest=name))
    elif suffix in WORKBOOK_SUFFIXES:
        rows = _workbook_entries(file, name, column)
    elif suffix in JSON_LINES_SUFFIXES:
        rows = _json_entries(read_lines(text, name), name, column)
    else:
        rows = _text_entries(read_lines(text, name), name, column, suffix)
    for row in rows:
        if not row.is_member:
            row = row._replace(location=_location(row.location, name, row.place, text.encoding))
        yield row


def read_manifest(
    file: BinaryIO, name: str, column: str | None = None, encoding: str | None = None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The location and columns of each row that names something outside the manifest."""
    rows = read_rows(file, name, column, encoding)
    return ((row.location, row.columns) for row in rows if not row.is_member)


def _exists(location: str, manifest: str) -> bool:
    if manifest.startswith("file://"):
        manifest = os.fsdecode(unquote_to_bytes(manifest.removeprefix("file://")))
    return exists(Path(manifest).parent / location)


def _location(cell: Any, manifest: str, where: str, encoding: str | None) -> str:
    if isinstance(cell, bytes):
        cell = os.fsdecode(cell)
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        raise JobError(f"{where}: the row names no file. Fill in its path, or delete the row")
    if not isinstance(cell, str) or _NO_PATH.search(cell):
        raise JobError(f"{where}: {quote(ascii(cell))} is not a path. Give one file's name as text")
    # A backslash, a space at the end or a byte that is not UTF-8 may be part of a real name.
    bare = cell.strip()
    slashed = bare if "://" in bare else bare.replace("\\", "/")
    usual = storable_text(slashed)
    # macOS stores an accent apart from its letter, and a copy of its files or lists may too.
    accents = [unicodedata.normalize(form, usual) for form in ("NFC", "NFD")]
    readings = dict.fromkeys([cell, slashed, usual, *accents])
    if encoding and not encoding.lower().startswith("utf") and not slashed.isascii():
        # A list that `find` wrote holds each name's own bytes, in whatever encoding.
        readings[os.fsdecode(slashed.encode(encoding, "surrogateescape"))] = None
    if len(readings) == 1 or "://" in bare:
        return usual
    return next((each for each in readings if _exists(each, manifest)), usual)


def _text_entries(
    lines: Iterator[Line], name: str, wanted: str | None, suffix: str
) -> Iterator[ManifestRow]:
    head = list(islice(lines, _HEAD_LINES))
    while head and not any(text.strip() for _, text in head):
        head = list(islice(lines, _HEAD_LINES))
    delimiters = "\t,;|" if suffix == ".tsv" else ",;\t|"
    if head and (declared := _SEPARATOR_LINE.fullmatch(head[0][1])):
        head, delimiters = head[1:], declared[1]
    samples = {delimiter: _sample(head, delimiter, name) for delimiter in delimiters}
    headers = {each: row for each, rows in samples.items() if (row := _header(rows, wanted))}
    if suffix in LIST_SUFFIXES:  # In a plain list, a later line such as `file` is a folder's name.
        top = next((number for number, text in head if text.strip()[:1] not in ("", "#")), 0)
        headers = {each: row for each, row in headers.items() if row[0] == top or row[1][1:]}
    if headers:
        delimiter = min(headers, key=lambda each: (headers[each][0], -len(headers[each][1])))
        below = (line for line in chain(head, lines) if line[0] >= headers[delimiter][0])
        yield from _table_entries(split_rows(below, delimiter, name), name, f"{name}, line", wanted)
    elif suffix in LIST_SUFFIXES:
        yield from _list_entries(chain(head, lines), name)
    else:
        delimiter = max(samples, key=lambda each: _least_width(samples[each]))
        yield from _headless_entries(
            split_rows(chain(head, lines), delimiter, name), name, f"{name}, line", wanted
        )


def _workbook_entries(file: BinaryIO, name: str, wanted: str | None) -> Iterator[ManifestRow]:
    """Every sheet that has a header. If none has, the first is a list of files."""
    first, has_header = None, False
    for sheet, rows in sheets(file, name):
        head = list(islice(rows, _HEAD_LINES))
        if header := _header(head, wanted):
            has_header = True
            below = (row for row in chain(head, rows) if row[0] >= header[0])
            yield from _table_entries(_with_margin(below), name, f"{sheet}, row", wanted)
        elif head and first is None:
            first = _headless_entries(chain(head, rows), name, f"{sheet}, row", wanted)
    if first and not has_header:
        yield from first


def _with_margin(rows: Iterator[Row]) -> Iterator[Row]:
    """Notes beside a sheet's table are columns without a heading, and not cells that slipped."""
    number, headings = next(rows)
    yield number, headings + [""] * _UNHEADED_COLUMNS
    yield from (row for row in rows if row[1] != headings)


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
        if path_columns(cells, wanted):
            return number, cells
        if any(_MEDIA_LIKE.search(cell) for cell in cells):  # An entry must not pass for a title.
            break
    return None


def _table_entries(
    rows: Iterator[Row], name: str, place: str, wanted: str | None
) -> Iterator[ManifestRow]:
    number, headings = next(rows)
    column = path_column(headings, wanted, f"{place} {number}")
    names, width = distinct(headings), len(headings)
    for number, cells in rows:
        where = f"{place} {number}"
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
        yield ManifestRow(where, cells[column], columns)


def _headless_entries(
    rows: Iterator[Row], name: str, place: str, wanted: str | None
) -> Iterator[ManifestRow]:
    for index, (number, cells) in enumerate(rows):
        where = f"{place} {number}"
        if index == 0 and not (_FILE_LIKE.search(cells[0]) or _exists(cells[0], name)):
            path_column(cells, wanted, where)
        if any(cells[1:]):
            raise JobError(
                f"{where}: the row has several cells, and no header says which names the file."
                " Add a first line of headings, with path among them"
            )
        yield ManifestRow(where, cells[0], {})


def _list_entries(lines: Iterable[Line], name: str) -> Iterator[ManifestRow]:
    for number, line in lines:
        text = line.strip()
        if not text or (text.startswith("#") and not _exists(text, name)):
            continue
        is_quoted = len(text) > 1 and text[0] + text[-1] in ('""', "''", "\u201c\u201d")
        yield ManifestRow(f"{name}, line {number}", text[1:-1] if is_quoted else line, {})


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("a key is given twice")
    return record


def _json_entries(lines: Iterable[Line], name: str, wanted: str | None) -> Iterator[ManifestRow]:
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


def _json_entry(record: Any, where: str, wanted: str | None) -> ManifestRow:
    if not isinstance(record, dict):
        return ManifestRow(where, record, {})
    location = record.pop(list(record)[path_column(list(record), wanted, where)])
    return ManifestRow(where, location, storable(record))


def read_listing(file: BinaryIO, name: str) -> Iterator[ListingEntry]:
    """The manifest in which a client names the sources that it has uploaded."""
    for number, line in read_lines(TextFile(file, "utf-8"), name):
        if line:
            try:
                entry = ListingEntry.model_validate_json(line)
            except ValidationError as error:
                raise JobError(f"{name}, line {number}: {explain(error)}") from None
            try:
                columns = source_columns.rewritten(entry.columns, storable)
            except (ValueError, AttributeError, TypeError):
                raise JobError(f"{name}, line {number}: its frames are malformed") from None
            yield entry.model_copy(update={"columns": columns})
