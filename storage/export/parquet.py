"""Parquet with typed columns.

A graph does not know what its models return, nor what a manifest holds. So the rows first go to a
temporary file, and the types are settled once all of them have been seen.
"""

import io
import marshal
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_json

from skerry._internal.validation import quote
from skerry.errors import NotFoundError, UsageError, cause
from skerry.schema.detections import EXTRAS
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.export.cell_types import (
    ELEMENTS,
    JSON,
    LONG,
    CellType,
    ListOf,
    Struct,
    merged,
    settled,
    type_of,
)
from skerry.storage.export.selection import Selection
from skerry.storage.export.table import OF_JOB, OWN, Table

_OWN: dict[str, CellType] = {
    "source": "string",
    "frame": "int64",
    "time": "float64",
    "width": "int64",
    "height": "int64",
    "status": "string",
    "error": "string",
}
_DETECTION: dict[str, CellType] = {"label": "string", "score": "float64", "box": ListOf("float64")}
_BATCH_BYTES, _GROUP_BYTES = 1 << 19, 8 << 20
Packed = tuple[str, int, bytes]  # The dtype, how many vectors there are, and their numbers.


@dataclass
class Embeddings:
    """Turns an embedding's cells into fixed-size lists. `pack` must see all to know the type."""

    name: str
    store: ArtifactStore
    several: bool  # Whether an item has a list of vectors, such as one for each box.
    sizes: set[int] = field(default_factory=set)
    dtype: str = "float32"

    def pack(self, cell: Any) -> Packed | None:
        if cell is None:
            return None
        try:
            numbers = self._numbers(cell)
        except (ValueError, TypeError, KeyError, EOFError) as error:
            raise UsageError(
                f"output {quote(self.name)} has the role embedding, but is not a tensor of "
                f"numbers: {cause(error)}. Mend the job's `roles`, or export JSON Lines"
            ) from None
        # Axes of length 1, such as a batch's, say nothing. Of two others, the first counts vectors.
        self.several |= sum(length != 1 for length in numbers.shape) == 2
        if not numbers.size:
            return "float32", 0, b""
        axes = [length for length in numbers.shape if length != 1]
        size = axes[1] if len(axes) == 2 else numbers.size
        if self.several and len(axes) > 2:
            size //= len(numbers)
        self.sizes.add(size)
        with np.errstate(over="ignore"):
            narrow = numbers.astype(np.float32)
        if np.array_equal(narrow, numbers, equal_nan=True):
            return "float32", numbers.size // size, narrow.tobytes()
        self.dtype = "float64"
        return "float64", numbers.size // size, numbers.tobytes()

    def _numbers(self, cell: Any) -> Any:
        if isinstance(cell, dict):
            name = cell["artifact"].rpartition("/")[2]
            try:
                file, _ = self.store.open(name)
            except NotFoundError:
                raise NotFoundError(
                    f"output {quote(self.name)} refers to the artifact {name}, which is gone. "
                    "Check SKERRY_ARTIFACTS, run the job again with --force, or export JSON Lines"
                ) from None
            with file:
                cell = np.load(io.BytesIO(file.read()), allow_pickle=False)
        elif isinstance(cell, list) and cell and isinstance(cell[0], dict):
            cell = [self._numbers(each) for each in cell]
        return np.asarray(cell, np.float64)

    @property
    def _size(self) -> int | None:
        return next(iter(self.sizes)) if len(self.sizes) == 1 else None

    @property
    def type(self) -> Any:
        vector = pa.list_(pa.type_for_alias(self.dtype), self._size or -1)
        return pa.list_(vector) if self.several else vector

    def array(self, cells: Sequence[Packed | None]) -> Any:
        """A missing fixed-size list becomes one of nulls: pyarrow cannot read a null one back."""
        missing = np.full(self._size if self._size and not self.several else 0, np.nan, self.dtype)
        parts = [np.frombuffer(c[2], c[0]) if c and c[1] else missing for c in cells]
        flat = pa.array(np.concatenate(parts, dtype=self.dtype), from_pandas=True)  # NaN is null.
        nulls = pa.array([cell is None for cell in cells])
        counts = [cell[1] if cell else 0 for cell in cells]
        if self._size:
            vectors = pa.FixedSizeListArray.from_arrays(flat, self._size)
        elif self.several:
            sizes = [len(p) // n for p, n in zip(parts, counts, strict=True) for _ in range(n)]
            vectors = _lists(sizes, flat, None)
        else:
            vectors = _lists([len(part) for part in parts], flat, nulls)
        return _lists(counts, vectors, nulls) if self.several else vectors


@dataclass
class _Column:
    declared: CellType
    trusted: bool = False
    seen: CellType = None

    def see(self, cells: Sequence[Any]) -> None:
        if not self.trusted and self.seen != JSON:
            self.seen = merged(self.seen, type_of(cells))

    @property
    def type(self) -> Any:
        return _arrow_type(settled(self.declared, self.seen))

    def array(self, cells: Sequence[Any]) -> Any:
        if self.seen == JSON:
            cells = [None if cell is None else to_json(cell).decode() for cell in cells]
        return pa.array(cells, self.type)


class _Repeated:
    """A dictionary, which is also what pandas makes of a folder's `day=`. The two must agree."""

    type = pa.dictionary(pa.int32(), pa.string())

    def array(self, cells: Sequence[str | None]) -> Any:
        return pa.array(cells, self.type)


Columns = list[_Column | Embeddings | _Repeated]


def pieces(selection: Selection) -> Iterator[bytes]:
    table, declared = Table.of(selection), selection.output_types()
    extras = [extra for role, extra in EXTRAS.items() if role in selection.job.roles.values()]
    detection = Struct(_DETECTION | {extra.key: ELEMENTS[extra.element] for extra in extras})
    own = _OWN | {"detections": ListOf(detection)}
    columns: Columns = [_Column(own[name], trusted=True) for name in OWN]
    for name in table.outputs:
        kind = declared.get(name)
        if selection.job.roles.get(name) == "embedding":
            several = isinstance(kind, ListOf) and not isinstance(kind.item, str)
            columns.append(Embeddings(name, selection.artifacts, several))
        else:
            columns.append(_Column(kind))
    columns += [_Column(None) for _ in table.columns]
    columns += [_Repeated() for _ in OF_JOB]
    with tempfile.TemporaryFile() as spool:
        yield b""
        for batch in _batches(table, columns):
            for column, cells in zip(columns, batch, strict=True):
                if isinstance(column, _Column):
                    column.see(cells)
            _put(spool, batch)
            yield b""  # The reader may have gone.
        spool.seek(0)
        yield from _written(spool, table.headings(), columns)


def _put(spool: IO[bytes], batch: list[tuple[Any, ...]]) -> None:
    """Uncompressed, 20 million boxes would take gigabytes, and keep the disk from all else."""
    data = marshal.dumps(batch)
    packed = pa.compress(data, "zstd", asbytes=True)
    spool.write(len(data).to_bytes(8) + len(packed).to_bytes(8) + packed)


def _take(spool: IO[bytes]) -> Any:
    size, length = (int.from_bytes(spool.read(8)) for _ in range(2))
    return size and marshal.loads(pa.decompress(spool.read(length), size, "zstd", asbytes=True))


def _batches(table: Table, columns: Columns) -> Iterator[list[tuple[Any, ...]]]:
    """Each is a list of columns."""
    packed = [(at, column) for at, column in enumerate(columns) if isinstance(column, Embeddings)]
    records, size = [], 0
    for record in table.records():
        for at, column in packed:
            record[at] = column.pack(record[at])
        records.append(record)
        if (size := size + len(marshal.dumps(record))) >= _BATCH_BYTES:
            yield list(zip(*records, strict=True))
            records, size = [], 0
    if records:
        yield list(zip(*records, strict=True))


def _written(spool: IO[bytes], headings: list[str], columns: Columns) -> Iterator[bytes]:
    schema = pa.schema(zip(headings, (column.type for column in columns), strict=True))
    sink, group, size = _Sink(), [], 0
    repeated = headings[-len(OF_JOB) :]
    with pq.ParquetWriter(sink, schema, compression="zstd", use_dictionary=repeated) as writer:
        while batch := _take(spool):
            arrays = [column.array(cells) for column, cells in zip(columns, batch, strict=True)]
            group.append(pa.record_batch(arrays, schema=schema))
            if (size := size + group[-1].nbytes) >= _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
                yield from sink.taken()
        if group:
            writer.write_table(pa.Table.from_batches(group))
    del group
    pa.default_memory_pool().release_unused()  # Or the API would keep it for good.
    yield from sink.taken()


def _arrow_type(kind: CellType) -> Any:
    if isinstance(kind, ListOf):
        return pa.list_(_arrow_type(kind.item))
    if isinstance(kind, Struct):
        return pa.struct({key: _arrow_type(each) for key, each in kind.fields.items()})
    if kind is None:
        return pa.null()
    return pa.type_for_alias({JSON: "string", LONG: "int64"}.get(kind, kind))


class _Sink(io.RawIOBase):
    """Holds what the writer has written, until it is taken."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._pieces.append(bytes(data))
        return len(data)

    def taken(self) -> list[bytes]:
        pieces, self._pieces = self._pieces, []
        return pieces


def _lists(lengths: list[int], values: Any, nulls: Any) -> Any:
    offsets = pa.array(np.cumsum([0, *lengths]), pa.int32())
    return pa.ListArray.from_arrays(offsets, values, mask=nulls)
