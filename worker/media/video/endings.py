"""Whether a file ends before its container says it does. FFmpeg takes that for a plain end."""

import io
import struct
from collections.abc import Callable
from typing import BinaryIO, Literal

from skerry.worker.media.video.container import BARE

SEGMENT, CLUSTER = 0x18538067, 0x1F43B675
MXF_KEY = bytes.fromhex("060e2b34")
MXF_FOOTER = bytes.fromhex("020501010d0102010104")
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_TAIL = 1 << 17  # Holds the longest packet of a program stream.


def is_cut(file: BinaryIO, format: str, end: int) -> bool:
    """`end` is where the last whole packet ends."""
    size = file.seek(0, io.SEEK_END)
    if format == "yuv4mpegpipe":  # Nothing but a frame can follow a frame.
        return b"FRAME".startswith(read_at(file, end, 5) or b"none")
    check = _CHECKS.get(format)
    return check is not None and check(file, size)


def may_end_midway(file: BinaryIO, format: str, stream_id: int) -> bool:
    """In a transport stream, a frame's last packet is nearly always filled up with stuffing."""
    if format != "mpegts":
        return format in BARE
    tail = read_at(file, file.seek(0, io.SEEK_END) - 188, 4).ljust(4)
    return tail[0] != ord("G") or number(tail[1:3]) & 0x1FFF != stream_id or not tail[3] & 0x20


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
            return _avi_chunks(file, size)
        at += 8 + length + length % 2
    return at > size + 1


def _avi_chunks(file: BinaryIO, size: int) -> bool:
    at = 12
    while at + 8 <= size and (head := read_at(file, at, 8))[:4].strip().isalnum():
        length = number(head[4:], "little")
        at += 12 if head[:4] == b"LIST" else 8 + length + length % 2
    return at > size + 1


def _flv(file: BinaryIO, size: int) -> bool:
    """Each tag is followed by its length, and a finished file says its size at the start."""
    declared = read_at(file, 0, 2048).partition(b"\0\x08filesize\0")[2][:8]
    if len(declared) == 8 and struct.unpack(">d", declared)[0] > size:
        return True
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


def _ivf(file: BinaryIO, size: int) -> bool:
    """The header has the count of frames or, from some writers, their duration."""
    head = read_at(file, 0, 32)
    at, declared = max(number(head[6:8], "little"), 32), number(head[24:28], "little")
    count, first, before, last = 0, 0, 0, 0
    while at < size:
        if len(head := read_at(file, at, 12)) < 12:
            return True
        length, stamp = struct.unpack("<Iq", head)
        if not length and not stamp:  # A hole.
            return False
        first, before, last = first if count else stamp, last, stamp
        at, count = at + 12 + length, count + 1
    duration, step = last - first + (last - before), max(last - before, 1)
    return at > size or (count < declared < 2**32 - 1 and abs(declared - duration) >= step)


def _asf(file: BinaryIO, size: int) -> bool:
    start, length, each = asf_packets(file)
    if length or not each:
        return start + length > size
    last = size - (size - start) % each  # In a broadcast, where a partial packet would start.
    return read_at(file, last, 3) == b"\x82\0\0"


def ends_asf_packets(head: bytes) -> bool:
    """Whether it starts an index, or a broadcast's end."""
    return head.startswith((bytes.fromhex("90080033"), bytes.fromhex("d329e2d6"), b"$E"))


def asf_packets(file: BinaryIO) -> tuple[int, int, int]:
    """Where the packets start, their length in all (0 in a broadcast), and the length of each."""
    header = number(read_at(file, 16, 8), "little")
    properties = read_at(file, 0, min(header, 1 << 20)).partition(_ASF_PROPERTIES)[2]
    if len(properties) < 88 or header >= 2**40:
        return 0, 0, 0
    each, live = number(properties[76:80], "little"), properties[72] & 1
    length = number(read_at(file, header + 16, 8), "little") - 50
    return header + 50, 0 if live else max(length, 0), each


def klv_at(file: BinaryIO, at: int) -> tuple[bytes, int] | None:
    """The key of an MXF item, and where the next item starts."""
    head = read_at(file, at, 25).ljust(25, b"\0")
    if not head.startswith(MXF_KEY):
        return None
    width = head[16] & 0x7F if head[16] & 0x80 else 0
    return head[:16], at + 17 + width + (number(head[17 : 17 + width]) if width else head[16])


def _mxf(file: BinaryIO, size: int) -> bool:
    """A finished file has a footer partition."""
    at = read_at(file, 0, 1 << 16).find(MXF_KEY)
    while 0 <= at <= size - 17 and (item := klv_at(file, at)):
        key, at = item
        if key[4:14] == MXF_FOOTER:
            return False
    return at > size - 17


def _dhav(file: BinaryIO, size: int) -> bool:
    """Each frame ends with a mark. Recorders may add data of their own after the last."""
    after = read_at(file, size - (1 << 22), 1 << 22).rpartition(b"dhav")[2]
    return len(after) < 4 or (len(after) > 4 and b"DHAV".startswith(after[4:8]))


def _ogg(file: BinaryIO, size: int) -> bool:
    """The last page says that it is the last."""
    tail = read_at(file, size - _TAIL, _TAIL)
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < 27 or not page[5] & 4:
        return True
    return len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


_CHECKS: dict[str, Callable[[BinaryIO, int], bool]] = {
    "mov": _mov,
    "matroska": _matroska,
    "avi": _avi,
    "flv": _flv,
    "mpegts": _transport,
    "mpeg": _program,
    "ivf": _ivf,
    "asf": _asf,
    "mxf": _mxf,
    "dhav": _dhav,
    "ogg": _ogg,
}
