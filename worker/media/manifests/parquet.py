"""Reads Parquet as a manifest, whose rows name files or hold their bytes."""

from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from skerry._internal.table_files import open_parquet
from skerry._internal.validation import quote
from skerry.errors import JobError, cause
from skerry.worker.media.manifests.headings import (
    ManifestRow,
    distinct,
    folded,
    path_column,
    path_columns,
)
from skerry.worker.media.manifests.values import storable
from skerry.worker.media.sources.parquet_members import bytes_leaf, member_at, read_cells

_MEDIA_HEADINGS = ("image", "img", "jpg", "jpeg", "png", "webp", "video", "bytes", "content")
_ROWS_AT_ONCE = 1024
_ROWS_SEEN = 16  # These tell what a column holds.


def parquet_rows(
    file: BinaryIO, name: str, wanted: str | None, exists: Callable[[str], bool]
) -> Iterator[ManifestRow]:
    number = 0
    try:
        table = open_parquet(file, name)
        column, is_embedded = _file_column(table, name, wanted, exists)
        rows = _embedded(table, column) if is_embedded else _named(table, column)
        for number, (location, columns, is_member) in enumerate(rows, 1):
            yield ManifestRow(f"{name}, row {number}", location, storable(columns), is_member)
    except (OSError, ValueError, OverflowError, NotImplementedError, TypeError) as error:
        where = f"{name}, after row {number}" if number else name
        raise JobError(f"{where}: not readable as Parquet: {cause(error)}. Save it again") from None


def _file_column(
    table: Any, name: str, wanted: str | None, exists: Callable[[str], bool]
) -> tuple[int, bool]:
    """The column that gives each row's file, and whether it does so by holding it."""
    headings = table.schema_arrow.names
    named = path_columns(headings, wanted)
    among = named if wanted else range(len(headings))
    holding = [index for index in among if _holds_files(table, headings[index])]
    if not holding:
        return path_column(headings, wanted, name), False
    if len(named) == 1 and named[0] not in holding:
        # Beside paths that lead somewhere, bytes are a thumbnail or an embedding.
        paths = [path for path in _first(table, headings[named[0]]) if isinstance(path, str)]
        if any("://" in path or exists(path) for path in paths):
            return named[0], False
    usual = [index for index in holding if folded(headings[index]) in _MEDIA_HEADINGS]
    if len(choices := usual or holding) > 1:
        listed = ", ".join(quote(headings[index]) for index in choices)
        raise JobError(
            f"{name}: the columns {listed} could each hold the file. Choose one with path_column"
        )
    return (choices[0], True) if usual or wanted or len(named) != 1 else (named[0], False)


def _first(table: Any, leaf: str) -> list[Any]:
    batch = next(table.iter_batches(_ROWS_SEEN, columns=[leaf], use_threads=False), None)
    return [] if batch is None else _python_values(batch.column(0))


def _holds_files(table: Any, heading: str) -> bool:
    """Hugging Face's `{bytes, path}` does. Plain bytes may also be a path or a hash."""
    if (leaf := bytes_leaf(table, heading)) != heading:
        return leaf is not None
    return any(cell and len(cell) > 64 and b"\0" in cell for cell in _first(table, heading))


def _records(table: Any, columns: list[str] | None) -> Iterator[tuple[Any, ...]]:
    for batch in table.iter_batches(_ROWS_AT_ONCE, columns=columns, use_threads=False):
        cells = map(_python_values, batch.columns)
        yield from zip(*cells, strict=True) if batch.columns else [()] * batch.num_rows


def _named(table: Any, column: int) -> Iterator[tuple[Any, dict[str, Any], bool]]:
    names = distinct(table.schema_arrow.names)
    for cells in _records(table, None):
        yield cells[column], {names[i]: c for i, c in enumerate(cells) if i != column}, False


def _embedded(table: Any, column: int) -> Iterator[tuple[Any, dict[str, Any], bool]]:
    """No column of files is read, so that listing costs little beside the table's size."""
    schema = table.schema_arrow
    heading, names = (
        schema.names[column],
        dict(zip(schema.names, distinct(schema.names), strict=True)),
    )
    others = [each for each in names if each != heading and not _holds_files(table, each)]
    leaf = bytes_leaf(table, heading) or heading
    has_path = leaf != heading and schema.field(column).type.get_field_index("path") >= 0
    records = _records(table, others + [f"{heading}.path"] * has_path)
    for row, (cells, is_held) in enumerate(zip(records, _filled(table, leaf), strict=True)):
        columns = {names[each]: cell for each, cell in zip(others, cells, strict=False)}
        path = (cells[-1] or {}).get("path") if has_path else None
        if path and not is_held:
            yield path, columns, False
        else:  # An empty cell fails when it is read, which leaves a row to say so.
            own = {f"{names[heading]}.path": path} if path else {}
            yield member_at(heading, row), own | columns, True


def _filled(table: Any, leaf: str) -> Iterator[bool]:
    """For each row, whether it has bytes. A row group's statistics nearly always tell."""
    for number in range(table.num_row_groups):
        group = table.metadata.row_group(number)
        chunks = (group.column(index) for index in range(group.num_columns))
        statistics = next((c.statistics for c in chunks if c.path_in_schema == leaf), None)
        if statistics is not None and statistics.has_null_count and not statistics.null_count:
            yield from [True] * group.num_rows
        else:
            yield from (cell is not None for cell in read_cells(table, leaf, number))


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
