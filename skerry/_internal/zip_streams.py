"""Zip archives that are made and unpacked as they flow.

`zipfile` keeps a record of each member in memory, which is too much for a million of them, and it
cannot unpack an archive before the end has arrived.
"""

import os
import struct
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

from skerry.errors import UnavailableError

# A path inside the archive, and the content or a file that holds it until the next is asked for.
Member = tuple[str, bytes | Path]

_NOT_IN_NAMES = set("\\:\0" if os.name == "nt" else "\0")
_BLOCK = 1 << 20
_LOCAL = struct.Struct("<4s5H3I2H")
_CENTRAL = struct.Struct("<4s6H3I5H2I")
_SIZES = struct.Struct("<2H2Q")
_LARGE = 0xFFFFFFFF  # In a field of 32 bits, it says that the number is in the extra field.
_VERSION, _UTF8, _UNIX, _PLAIN_FILE = 45, 0x800, 3 << 8, 0o100644 << 16


def zipped(members: Iterable[Member]) -> Iterator[bytes]:
    """An archive of the members, uncompressed."""
    year, month, day, hour, minute, second = time.localtime()[:6]
    stamp = hour << 11 | minute << 5 | second // 2, max(year - 1980, 0) << 9 | month << 5 | day
    offset = count = 0
    with tempfile.SpooledTemporaryFile(_BLOCK) as directory:
        for text, content in members:
            name, checksum, size = text.encode(errors="surrogateescape"), 0, 0
            for block in _blocks(content):
                checksum, size = zlib.crc32(block, checksum), size + len(block)
            short = min(size, _LARGE)
            flags = _UTF8 if name.decode(errors="replace") == text else 0
            fields = _VERSION, flags, 0, *stamp, checksum, short, short, len(name)
            extra = _SIZES.pack(1, 16, size, size) if size >= _LARGE else b""
            header = _LOCAL.pack(b"PK\3\4", *fields, len(extra)) + name + extra
            yield header
            yield from _blocks(content)
            large = [number for number in (size, size, offset) if number >= _LARGE]
            extra = struct.pack(f"<2H{len(large)}Q", 1, 8 * len(large), *large) if large else b""
            place = len(extra), 0, 0, 0, _PLAIN_FILE, min(offset, _LARGE)
            record = _CENTRAL.pack(b"PK\1\2", _UNIX | _VERSION, *fields, *place)
            directory.write(record + name + extra)
            offset, count = offset + len(header) + size, count + 1
        length = directory.tell()
        directory.seek(0)
        yield from iter(partial(directory.read, _BLOCK), b"")
    yield _ending(count, length, offset)


def _blocks(content: bytes | Path) -> Iterator[bytes]:
    if isinstance(content, bytes):
        yield content
        return
    with content.open("rb") as file:
        yield from iter(partial(file.read, _BLOCK), b"")


def _ending(count: int, length: int, offset: int) -> bytes:
    few = min(count, 0xFFFF)
    end = struct.pack(
        "<4s4H2IH", b"PK\5\6", 0, 0, few, few, min(length, _LARGE), min(offset, _LARGE), 0
    )
    if count < 0xFFFF and max(length, offset) < _LARGE:
        return end
    totals = count, count, length, offset
    long_end = struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, _VERSION, _VERSION, 0, 0, *totals)
    return long_end + struct.pack("<4sIQI", b"PK\6\7", 0, offset + length, 1) + end


class Tail:
    """Watches an archive that `zipped` made go by, to tell the name of its last member."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces, self._end = pieces, b""

    def __iter__(self) -> Iterator[bytes]:
        for piece in self._pieces:
            self._end = (self._end + piece[-512:])[-512:]
            yield piece

    def is_named(self, name: str) -> bool:
        record = b"".join(self._end.rpartition(b"PK\1\2")[1:])
        if not record.startswith(b"PK\1\2") or len(record) < _CENTRAL.size:
            return False
        length = _CENTRAL.unpack_from(record)[10]
        return record[_CENTRAL.size :][:length] == name.encode()


def unzip(pieces: Iterable[bytes], folder: Path) -> None:
    """Unpack what `zipped` made."""
    stream, made = _Stream(pieces), {folder}
    while (start := stream.read(4)) == b"PK\3\4":
        *_, checksum, _, size, name_length, extra_length = _LOCAL.unpack(
            start + stream.read(_LOCAL.size - 4)
        )
        name = stream.read(name_length).decode(errors="surrogateescape")
        extra = stream.read(extra_length)
        if len(extra) == _SIZES.size:
            size = _SIZES.unpack(extra)[2]
        if set(name) & _NOT_IN_NAMES or set(name.split("/")) & {"", ".", ".."}:
            raise UnavailableError(f"the export names a file outside its folder: {name[:100]!r}")
        if (path := folder / name).parent not in made:
            path.parent.mkdir(parents=True, exist_ok=True)
            made.add(path.parent)
        with path.open("xb") as file:
            if stream.copy(size, file) != checksum:
                raise UnavailableError(f"the export's file {name} arrived damaged. Try again")
    if start not in (b"PK\1\2", b"PK\5\6"):
        raise UnavailableError("the export did not arrive as a zip archive")
    stream.drain()


class _Stream:
    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces, self._buffer = iter(pieces), bytearray()

    def read(self, size: int) -> bytes:
        while len(self._buffer) < size:
            if (piece := next(self._pieces, None)) is None:
                raise UnavailableError("the export ended early. Try again")
            self._buffer += piece
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def copy(self, size: int, file: IO[bytes]) -> int:
        """Returns the checksum of what was copied."""
        checksum = 0
        for start in range(0, size, _BLOCK):
            file.write(block := self.read(min(_BLOCK, size - start)))
            checksum = zlib.crc32(block, checksum)
        return checksum

    def drain(self) -> None:
        """Only the end of the pieces shows that their source did not fail."""
        for _ in self._pieces:
            pass
