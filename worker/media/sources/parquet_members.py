"""Reads the files that a Parquet table holds. Each is the member `COLUMN/ROW`, from row 0."""

import io
import threading
import weakref
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import Any, BinaryIO

from skerry._internal.table_files import open_parquet
from skerry.errors import JobError, MediaError, cause

_FILES_AT_ONCE = 8


def member_at(heading: str, row: int) -> str:
    return f"{heading}/{row}"


def bytes_leaf(table: Any, heading: str) -> str | None:
    """The column's name in Parquet's terms, if it is bytes or a struct that has `bytes`."""
    from pyarrow import types

    schema = table.schema_arrow
    if (index := schema.get_field_index(heading)) < 0:
        return None
    kind, leaf = schema.field(index).type, heading
    if types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind, leaf = kind.field("bytes").type, f"{heading}.bytes"
    return leaf if types.is_binary(kind) or types.is_large_binary(kind) else None


def read_cells(table: Any, leaf: str, group: int) -> Iterator[bytes | None]:
    """A few at a time, since a row group may be gigabytes."""
    for batch in table.iter_batches(_FILES_AT_ONCE, [group], [leaf], use_threads=False):
        for cell in batch.column(0).to_pylist():
            yield cell["bytes"] if isinstance(cell, dict) else cell


class ParquetMembers:
    """As an `Archive` to those who open members. Rows that are read in order take one pass."""

    def __init__(self, file: BinaryIO) -> None:
        weakref.finalize(self, file.close)
        try:
            self._table = open_parquet(file, "the table")
        except (JobError, OSError, ValueError) as error:
            raise MediaError(f"not readable as Parquet: {cause(error)}") from None
        groups = map(self._table.metadata.row_group, range(self._table.num_row_groups))
        self._starts = [0, *accumulate(group.num_rows for group in groups)]
        self._cells: Iterator[bytes | None] = iter(())
        self._reading, self._next_row = ("", -1), 0
        self._lock = threading.Lock()
        self.broken = False

    def open(self, name: str) -> BinaryIO:
        heading, _, number = name.rpartition("/")
        leaf = bytes_leaf(self._table, heading)
        if leaf is None or not number.isdecimal() or int(number) >= self._starts[-1]:
            raise MediaError("the table holds no such file. Name one as TABLE!/COLUMN/ROW")
        with self._lock:
            try:
                data = self._cell(leaf, int(number))
            except (MediaError, OSError, ValueError, StopIteration) as error:
                self.broken = True
                raise MediaError(f"not readable as Parquet: {cause(error)}") from None
        if data is None:
            raise MediaError("its cell is empty")
        return io.BytesIO(data)

    def _cell(self, leaf: str, row: int) -> bytes | None:
        group = bisect_right(self._starts, row) - 1
        if self._reading != (leaf, group) or row < self._next_row:
            self._cells = read_cells(self._table, leaf, group)
            self._reading, self._next_row = (leaf, group), self._starts[group]
        passed, self._next_row = row - self._next_row, row + 1
        return next(islice(self._cells, passed, None))
