"""Turns the cells of an embedding into a Parquet column of fixed-size lists."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from skerry._internal.validation import quote
from skerry.errors import UsageError, cause
from skerry.storage.blobs.artifacts import ArtifactStore

Packed = tuple[str, int, bytes]  # The dtype, how many vectors there are, and their numbers.


@dataclass
class Embeddings:
    """`pack` must have seen every cell before the type is known."""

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
            file, _ = self.store.open(cell["artifact"].rpartition("/")[2])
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


def _lists(lengths: list[int], values: Any, nulls: Any) -> Any:
    offsets = pa.array(np.cumsum([0, *lengths]), pa.int32())
    return pa.ListArray.from_arrays(offsets, values, mask=nulls)
