"""Reads the members of zip and tar archives, within bounds, and never onto a named path."""

import bz2
import gzip
import io
import lzma
import os
import stat
import tarfile
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, BinaryIO, cast

from skerry.errors import MediaError, cause
from skerry.worker.media.sources.fetching import ranged_file

LARGEST_MEMBER = 32 << 30
# A blank image shrinks a thousandfold, so the ratio counts only past this size.
ANY_RATIO_UP_TO = 256 << 20
LARGEST_RATIO = 200
LARGEST_TAR_RATIO = 2000  # Of a whole tar, which must be unpacked even to be listed.
IN_MEMORY = 32 << 20
PIECE = 1 << 20

_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, OverflowError, zlib.error, lzma.LZMAError)
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}


@dataclass(frozen=True)
class Member:
    name: str
    size: int
    open: Callable[[], IO[bytes] | None]
    refusal: str | None = None
    piece: int = PIECE
    is_in_tar: bool = False


def member_name(written: str) -> str:
    """One spelling for `./a//b` and `a/b`."""
    parts = [part for part in written.split("/") if part not in ("", ".")]
    return "/" * written.startswith("/") + "/".join(parts)


class _Metered:
    """Counts the bytes that are read from a file."""

    def __init__(self, file: Any) -> None:
        self.file = file
        self.count = 0
        self.failed = False

    def read(self, size: int = -1) -> bytes:
        try:
            data: bytes = self.file.read(size)
        except (OSError, MediaError):
            self.failed = True  # Bytes may be lost, and an unpacker would go on to give nonsense.
            raise
        self.count += len(data)
        return data

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)


class _TarStream:
    """A tar's unpacked bytes. tarfile would read a header of any size, and skip any distance."""

    def __init__(self, file: Any, limit: int) -> None:
        self.file = file
        self.limit = limit
        self.last = b""
        self.tell = file.tell

    def read(self, size: int) -> bytes:
        if not 0 <= size <= 2 * PIECE:
            raise MediaError("the archive is damaged: a header is too large")
        self._policy(self.tell() + size)
        self.last = bytes(self.file.read(size))
        return self.last

    def seek(self, position: int) -> None:
        self._policy(position)
        self.file.seek(position)

    def seekable(self) -> bool:
        return True

    def _policy(self, position: int) -> None:
        if position > self.limit:
            raise MediaError(f"the archive expands to over {LARGEST_TAR_RATIO} times its size")


class Archive:
    """Indexes only as far as it is asked to, so a compressed tar is unpacked in one pass.

    It owns the file, and closes it once nothing refers to the archive.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._release = weakref.finalize(self, file.close)
        self._file = _Metered(file)
        self._unseen = _members(self._file)
        self._index: dict[str, Member] = {}
        self._unpacked: tuple[str, _Unpacked] | None = None
        self._lock = threading.Lock()

    @property
    def broken(self) -> bool:
        """Whether it must be opened afresh before it is used again."""
        return self._file.failed

    def close(self) -> None:
        self._release()

    def __iter__(self) -> Iterator[Member]:
        """The members not yet seen, in the archive's order."""
        while True:
            try:
                with _explained():
                    member = next(self._unseen, None)
            except MediaError:
                self._file.failed = True
                raise
            if member is None:
                return
            if self._index.setdefault(member.name, member) is not member:
                member = Member(member.name, 0, member.open, "an earlier member has its name")
            yield member

    def open(self, name: str) -> BinaryIO:
        with self._lock:
            member = self._index.get(name) or next((m for m in self if m.name == name), None)
            if member is None:
                raise MediaError("the archive has no such member")
            if member.refusal:
                raise MediaError(member.refusal)
            if member.size <= IN_MEMORY:
                return io.BytesIO(b"".join(self._pieces(member)))
            # Each segment of a long video opens the same member again.
            if self._unpacked is None or self._unpacked[0] != name:
                self._unpacked = name, _Unpacked(self._pieces(member))
            return ranged_file(member.size, self._unpacked[1].read_at)

    def _pieces(self, member: Member) -> Iterator[bytes]:
        if member.size > LARGEST_MEMBER:
            raise MediaError(f"it expands to over {LARGEST_MEMBER >> 30} GiB")
        with _explained(), cast(IO[bytes], member.open()) as stream:
            size, start = 0, self._file.count
            while piece := stream.read(member.piece):
                size += len(piece)
                if size > max(ANY_RATIO_UP_TO, LARGEST_RATIO * (self._file.count - start)):
                    raise MediaError(f"it expands to over {LARGEST_RATIO} times its packed size")
                if size > member.size:
                    break
                yield piece
        if size != member.size:
            raise MediaError("the archive is damaged: the member is not of its stated size")


class _Unpacked:
    """A large member in a file without a name, which goes when its last reader does."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        try:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.writelines(pieces)
            self._file.flush()
        except OSError as error:
            raise MediaError(f"cannot unpack it to a temporary file: {cause(error)}") from None

    def read_at(self, position: int, count: int) -> bytes:
        return os.pread(self._file.fileno(), count, position)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, zipfile.BadZipFile, tarfile.TarError) as error:
        raise MediaError(f"the archive is damaged: {cause(error)}") from None


def _members(file: Any) -> Iterator[Member]:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    start = file.read(tarfile.BLOCKSIZE)
    file.seek(0)
    if start[257:262] != b"ustar":
        if unpack := next((u for magic, u in _UNPACKERS.items() if start.startswith(magic)), None):
            limit = max(4 * ANY_RATIO_UP_TO, LARGEST_TAR_RATIO * size)
            yield from _tar_members(_TarStream(unpack(file), limit))
            return
        if start.startswith(b"PK") or zipfile.is_zipfile(file):
            yield from _zip_members(file)
            return
        file.seek(0)
    yield from _tar_members(_TarStream(file, 1 << 62))


def _refusal(name: str, *, regular: bool) -> str | None:
    if name.startswith("/") or ".." in name.split("/"):
        return "its name leads out of the archive"
    return None if regular else "it is a link or a special file in an archive"


def _zip_members(file: Any) -> Iterator[Member]:
    archive = zipfile.ZipFile(file)
    for info in sorted(archive.infolist(), key=lambda info: info.header_offset):
        written = info.orig_filename
        if not info.flag_bits & 0x800:  # Many programs write UTF-8 without saying so.
            written = written.encode("cp437").decode(errors="surrogateescape")
        if not (written := written.replace("\\", "/")).endswith("/"):
            name = member_name(written)
            refusal = _refusal(name, regular=not stat.S_ISLNK(info.external_attr >> 16))
            # zipfile unpacks all the LZMA that it is given at once, so it is given little.
            piece = 4096 if info.compress_type == zipfile.ZIP_LZMA else PIECE
            yield Member(name, info.file_size, partial(_open_zipped, archive, info), refusal, piece)


def _open_zipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    if info.flag_bits & 1:
        raise MediaError("it is encrypted")
    # bzip2 is left out since zipfile cannot bound it: a few kilobytes can hold gigabytes.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA):
        raise MediaError("its compression method is not supported; pack it again with deflate")
    return archive.open(info)


def _tar_members(stream: Any) -> Iterator[Member]:
    archive = tarfile.TarFile(fileobj=stream, encoding="utf-8", errors="surrogateescape")
    while info := archive.next():
        if not info.isdir():
            name = member_name(info.name)
            refusal = _refusal(name, regular=info.isreg())
            yield Member(
                name, info.size, partial(archive.extractfile, info), refusal, is_in_tar=True
            )
    if stream.last != bytes(tarfile.BLOCKSIZE):  # tarfile takes a bad header for the end.
        raise MediaError("the archive is damaged: it ends early, or a header is unreadable")
    while stream.read(PIECE):  # A compressed file's checksum comes last.
        pass
