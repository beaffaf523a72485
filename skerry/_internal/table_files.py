"""Opens the tables that are not text: Excel's workbooks and Parquet."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, BinaryIO

from skerry.errors import JobError, SkerryError, cause

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
PARQUET_SUFFIXES = (".parquet", ".pq")

Row = tuple[int, list[str]]

LARGEST_WORKBOOK = 2 << 30  # Unpacked. A full sheet of a million rows takes about half of that.
_NOT_A_FIELD = re.compile(r'"[^"]*"|\[[^]]*]|\\.')  # In a number format.


def open_parquet(file: BinaryIO, name: str) -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise JobError(f"{name}: Parquet needs pyarrow: pip install 'skerry[parquet]'") from None
    return pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)


def parquet_texts(file: BinaryIO) -> Iterator[str]:
    """The cells of a table's columns of text, some at a time, joined by spaces."""
    table = open_parquet(file, "the table")
    leaves = [column.path for column in table.schema if column.logical_type.type == "STRING"]
    for batch in table.iter_batches(1024, columns=leaves, use_threads=False):
        yield " ".join(str(cell) for column in batch.columns for cell in column.to_pylist())


def sheets(file: BinaryIO, name: str) -> Iterator[tuple[str, Iterator[Row]]]:
    """Each visible sheet's place, and its rows that are not blank, with their cells as text."""
    with _explained(name):
        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > LARGEST_WORKBOOK:
            raise JobError(f"{name} expands to over {LARGEST_WORKBOOK >> 30} GiB. Save it as CSV")
        values = _workbook(file, data_only=True)
    formulas = cache(lambda: _workbook(file, data_only=False))

    def formula_rows(title: str) -> Iterator[tuple[int, Any]]:
        yield from _cells(formulas()[title])

    for sheet in values.worksheets:
        if sheet.sheet_state == "visible":
            place = f"{name}, sheet {sheet.title}" if len(values.worksheets) > 1 else name
            yield place, _rows(sheet, formula_rows(sheet.title), place)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except SkerryError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise JobError(
            f"{name}: not readable as a workbook: {cause(error)}. "
            "Save it again as .xlsx without a password, or as CSV"
        ) from None


def _workbook(file: BinaryIO, *, data_only: bool) -> Any:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # Of styles and extensions, which are not read.
        return openpyxl.load_workbook(file, read_only=True, data_only=data_only, keep_links=False)


def _cells(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # Some writers state A1 for any sheet, and the rest would be lost.
    return enumerate(sheet.iter_rows(), 1)


def _rows(sheet: Any, formulas: Iterator[tuple[int, Any]], place: str) -> Iterator[Row]:
    with _explained(place):
        for number, cells in _cells(sheet):
            # A cell that is stored without a value is a styled blank, or was never calculated.
            stored = [c for c in cells if c.value is None and hasattr(c, "row")]
            if blanks := [cell for cell in stored if cell.data_type == "n"]:
                written = next(row for at, row in formulas if at == number)
                for cell in blanks:
                    if written[cell.column - 1].data_type == "f":
                        raise JobError(
                            f"{place}, cell {cell.coordinate}: its formula was never calculated. "
                            "Open the workbook in a spreadsheet program, and save it"
                        )
            if any(texts := [_text(cell) for cell in cells]):
                yield number, texts


def _text(cell: Any) -> str:
    """As in a CSV file, but with dates in ISO 8601 and numbers unrounded."""
    from openpyxl.utils.escape import unescape

    match value := cell.value:
        case None:
            return ""
        case str():
            return str(unescape(value)).strip()
        case bool():
            return str(value).upper()
        case int() | float():
            padded = value == int(value) and re.fullmatch("0+", cell.number_format or "")
            return f"{int(value):0{len(cell.number_format)}}" if padded else _number(value)
        case datetime.datetime():
            shows_time = "h" in _NOT_A_FIELD.sub("", cell.number_format).lower()
            is_day = value.time() == datetime.time() and not shows_time
            return (value.date() if is_day else value).isoformat()
        case datetime.timedelta():
            return _number(value.total_seconds())
    return str(value)


def _number(value: float) -> str:
    """Excel keeps 15 digits, and so shows 0.1 + 0.2 as 0.3."""
    return str(value) if isinstance(value, int) else f"{value:.15g}"
