"""Splits a manifest's bytes into lines and cells, holding only a little of it at a time."""

import csv
import re
from collections.abc import Iterable, Iterator

from skerry._internal.table_files import Row
from skerry._internal.text_files import TextFile
from skerry.errors import JobError

Line = tuple[int, str]

_MAX_LINE = 2**22
_LINE_END = re.compile(r"\r\n|\r|\n")
_CONTROL = re.compile("[\x01-\x08\x0e-\x19\x1c-\x1f]")


def read_lines(file: TextFile, name: str) -> Iterator[Line]:
    """Numbered from 1, without their ends, and without a code fence that was pasted with them."""
    is_fenced = False
    for number, line in _all_lines(file, name):
        if (number == 1 or is_fenced) and line.startswith("```"):
            is_fenced = not is_fenced
        else:
            yield number, line


def _all_lines(file: TextFile, name: str) -> Iterator[Line]:
    number, rest = 0, ""
    try:
        for block in file:
            if not number and not rest and _CONTROL.search(block[:16]):
                raise JobError(
                    f"{name} is a workbook or is compressed, not text. "
                    "Save it as CSV, or give it its own extension"
                )
            if file.doubt:
                raise JobError(
                    f"{name}: its encoding is unclear, as it may hold {file.doubt}. "
                    "Name the right one with `encoding:` in the job, or save the file as UTF-8"
                )
            text = rest + block
            held = "\r" if text.endswith("\r") else ""  # Its LF may be in the next block.
            *lines, rest = _LINE_END.split(text.removesuffix(held))
            for line in lines:
                number += 1
                yield number, line.lstrip("\ufeff")  # Files that were joined have a mark each.
            if len(rest := rest + held) > _MAX_LINE:
                raise JobError(
                    f"{name}, line {number + 1} is too long. Put each entry on its own line"
                )
    except UnicodeError:
        where = f"{name}, after line {number}" if number else name
        raise JobError(
            f"{where}: the text is cut or damaged, or is not {file.encoding}. "
            "Save it again as UTF-8, or name its encoding with `encoding`"
        ) from None
    yield number + 1, rest.removesuffix("\r").removesuffix("\x1a").lstrip("\ufeff")


def split_rows(lines: Iterable[Line], delimiter: str, name: str) -> Iterator[Row]:
    """The rows that are not blank, each with the line on which it starts."""
    # The csv module refuses padding after a closing quote, unless it also lets a quote stay open.
    mark = re.escape(delimiter)
    padding = re.compile(rf'((?:^|{mark}) *+"(?:[^"]|"")*+(?:"|$)) *+')
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_LINE))  # An export has long cells.
    first = 0

    def texts() -> Iterator[str]:
        nonlocal first
        for number, line in lines:
            first = first or number
            if '" ' in line:
                opening = '"' if number > first else ""  # A row goes on only inside quotes.
                line = padding.sub(r"\1", opening + line).removeprefix(opening)
            yield line + "\n"

    try:
        for row in csv.reader(texts(), delimiter=delimiter, skipinitialspace=True, strict=True):
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield first, cells
            first = 0
    except csv.Error:
        raise JobError(
            f"{name}, line {first}: a quoted cell does not end where it should, or a cell is too"
            ' long. Close the quote, and write "" for a quote inside it'
        ) from None
