"""The numbers, strings, lists and matrices that a blob is made of.

Fields follow each other with no padding. Integers are little-endian and 32 bits wide unless named
otherwise, and a bool is one byte. A float is big-endian. A double is two big-endian words, of
which the low one comes first. A string or a list starts with its count. A matrix is its rows,
columns and type, and then its elements, each written as above.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

# All the lists of a blob together. The largest graph allowed needs about three quarters of it.
MAX_ENTRIES = 200_000
_MAX_TEXT = 2**16
DEPTHS = ("uint8", "int8", "uint16", "int16", "int32", "float32", "float64")
_INT = struct.Struct("<i")


class MisreadError(Exception):
    """The bytes are not what one release would have written. Another release may fit them."""

    def __init__(self, problem: str, offset: int) -> None:
        super().__init__(problem)
        self.offset = offset


@dataclass(frozen=True)
class Mat:
    """A matrix that still lies in the blob, so that trying several releases copies nothing."""

    dtype: str
    shape: tuple[int, ...]
    end: int  # With the shape, the place in the blob tells one matrix from another.
    raw: memoryview = field(repr=False, compare=False)

    def array(self) -> Any:
        if self.dtype == "float64":
            stored = np.frombuffer(self.raw, ">u4").astype("<u4").view("<f8")
        else:
            little = np.dtype(self.dtype).newbyteorder("<")
            stored = np.frombuffer(self.raw, ">f4" if self.dtype == "float32" else little)
        array = stored.astype(self.dtype).reshape(self.shape)
        array.setflags(write=False)
        return array


class Cursor:
    def __init__(self, raw: bytes) -> None:
        self._raw = memoryview(raw)
        self._entries = 0
        self.offset = 0

    @property
    def left(self) -> int:
        return len(self._raw) - self.offset

    def misread(self, problem: str) -> MisreadError:
        return MisreadError(problem, self.offset)

    def take(self, size: int) -> memoryview:
        if size > self.left:
            raise self.misread(f"{size:,} bytes are needed and {self.left:,} are left")
        self.offset += size
        return self._raw[self.offset - size : self.offset]

    def integer(self) -> int:
        try:
            number: int = _INT.unpack_from(self._raw, self.offset)[0]
        except struct.error:
            raise self.misread("it ends too soon") from None
        self.offset += 4
        return number

    def integers(self, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}i", self.take(4 * count))

    def wide(self, *, signed: bool) -> int:
        return int.from_bytes(self.take(8), "little", signed=signed)

    def flag(self) -> bool:
        byte = self.take(1)[0]
        if byte > 1:
            raise self.misread(f"a bool is {byte}")
        return bool(byte)

    def floats(self, count: int) -> tuple[float, ...]:
        return struct.unpack(f">{count}f", self.take(4 * count))

    def doubles(self, count: int) -> tuple[float, ...]:
        words = struct.unpack(f">{2 * count}I", self.take(8 * count))
        return struct.unpack(f"<{count}d", struct.pack(f"<{2 * count}I", *words))

    def text(self) -> str:
        size = self.integer()
        if not 0 <= size <= _MAX_TEXT:
            raise self.misread(f"a string is {size:,} bytes long, and the limit is {_MAX_TEXT:,}")
        try:
            return str(self.take(size), "utf-8")
        except UnicodeDecodeError:
            raise self.misread("a string is not UTF-8") from None

    def choice(self, what: str, among: tuple[T, ...]) -> T:
        index = self.integer()
        if not 0 <= index < len(among):
            raise self.misread(f"{index} is not a {what}")
        return among[index]

    def count(self, what: str) -> int:
        count = self.integer()
        if not 0 <= count <= self.left:
            raise self.misread(f"it claims {count:,} {what}, and {self.left:,} bytes are left")
        return count

    def spend(self, entries: int) -> None:
        self._entries += entries
        if self._entries > MAX_ENTRIES:
            raise self.misread(f"its lists hold more than the limit of {MAX_ENTRIES:,} entries")

    def repeat(self, count: int, read: Callable[[], T], weight: int = 1) -> tuple[T, ...]:
        """Read a list's entries. `weight` is how many plain entries one of them is worth."""
        self.spend(count * weight)
        return tuple([read() for _ in range(count)])

    def listed(self, what: str, read: Callable[[], T], weight: int = 1) -> tuple[T, ...]:
        return self.repeat(self.count(what), read, weight)

    def mat(self, rows: int, columns: int, depth: int, channels: int) -> Mat:
        if depth >= len(DEPTHS) or min(rows, columns) < 0 or not 1 <= channels <= 512:
            raise self.misread(f"no matrix is {rows}x{columns}x{channels} with depth {depth}")
        dtype = DEPTHS[depth]
        raw = self.take(rows * columns * channels * np.dtype(dtype).itemsize)
        if not raw:
            return Mat(dtype, (0, 0), self.offset, raw)
        shape = (rows, columns) if channels == 1 else (rows, columns, channels)
        return Mat(dtype, shape, self.offset, raw)
