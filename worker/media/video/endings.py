"""Whether a file ends before its container says it does. FFmpeg takes that for a plain end."""

import io
from collections.abc import Callable
from typing import BinaryIO, Literal

SEGMENT, CLUSTER = 0x18538067, 0x1F43B675
_TAIL = 1 << 17  # Holds the longest packet of a program stream.


def is_cut(file: BinaryIO, format: str) -> bool:
    check = _CHECKS.get(format)
    return check is not None and check(file, file.seek(0, io.SEEK_END))


def read_at(file: BinaryIO, at: int, count: int) -> bytes:
    file.seek(max(at, 0))
    return file.read(count)


def number(data: bytes, order: Literal["big", "little"] = "big") -> int:
    return int.from_bytes(data, order)


def _mov(file: BinaryIO, size: int) -> bool:
    at, kind = 0, b""
    while at + 8 <= size:
        head = read_at(file, at, 16)
        length, kind = number(head[:4]), head[4:8]
        if length == 1:
            length = number(head[8:])
        if length < 8:
            return False
        at += length
    # Phones append data of their own, which need not be a box.
    return kind == b"moof" or (at > size and kind in (b"mdat", b"moov"))


def element_at(file: BinaryIO, at: int) -> tuple[int, int, int | None] | None:
    """A Matroska element's id, where its content starts, and its length if that is known."""
    head = read_at(file, at, 13).ljust(13, b"\x80")
    id_width = 9 - head[0].bit_length()
    width = 9 - head[id_width].bit_length()
    if id_width > 4 or width > 8:
        return None
    unknown = (1 << 7 * width) - 1
    length = number(head[id_width : id_width + width]) & unknown
    return number(head[:id_width]), at + id_width + width, None if length == unknown else length


def _matroska(file: BinaryIO, size: int) -> bool:
    at = 0
    while at < size and (element := element_at(file, at)):
        kind, start, length = element
        at = start + (length or 0)  # In a live recording only the elements inside have lengths.
        if kind == SEGMENT and length is not None:
            break
    return at > size


def _avi(file: BinaryIO, size: int) -> bool:
    at = 0
    while at < size and (head := read_at(file, at, 8))[:4] == b"RIFF":
        length = number(head[4:], "little")
        if length == 0xFFFFFFFF:  # Written to a pipe.
            return False
        at += 8 + length + length % 2
    return at > size + 1


def _flv(file: BinaryIO, size: int) -> bool:
    """Each tag is followed by its length."""
    length = number(read_at(file, size - 4, 4))
    return not 11 <= length < size or number(read_at(file, size - 3 - length, 3)) != length - 11


def _transport(file: BinaryIO, size: int) -> bool:
    """Packets have one length and start with a G; 16 bytes of checksum may follow each."""
    tail = read_at(file, size - 1024, 1024).rjust(1024, b"G")
    layouts = ((188, 188), (192, 188), (204, 204))
    return not any(set(tail[-last::-stride][:4]) == set(b"G") for stride, last in layouts)


def _program(file: BinaryIO, size: int) -> bool:
    tail = read_at(file, size - _TAIL, _TAIL)
    at = tail.rfind(b"\0\0\1\xba")
    if at < 0:
        return False
    if at + 14 > len(tail):
        return True
    at += 14 + (tail[at + 13] & 7) if tail[at + 4] >> 6 == 1 else 12
    while tail[at : at + 3] == b"\0\0\1" and tail[at + 3 : at + 4] != b"\xb9":
        at += 6 + number(tail[at + 4 : at + 6])
    return at > len(tail)


_CHECKS: dict[str, Callable[[BinaryIO, int], bool]] = {
    "mov": _mov,
    "matroska": _matroska,
    "avi": _avi,
    "flv": _flv,
    "mpegts": _transport,
    "mpeg": _program,
}
