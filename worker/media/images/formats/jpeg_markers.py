"""What a JPEG's segments say, without decoding it."""

import itertools
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.color import ADOBE_RGB
from skerry.worker.media.images.holes import has_zeros
from skerry.worker.media.images.large_files import HEAD, FileBytes, most_bytes
from skerry.worker.media.images.pixels import exif_orientation
from skerry.worker.media.images.profiles import Profile

ENDS_EARLY = "the JPEG ends early"
JFIF, ADOBE, SCAN, BASELINE, HUFFMAN = 0xE0, 0xEE, 0xDA, 0xC0, 0xC4
_EXIF, _APP2, _END = 0xE1, 0xE2, 0xD9
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # Other than stuffing, fill and restarts.
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE_FRAMES = {0xC2, 0xCA}
_PADDING = re.compile(rb"(?<!\0)\0++(?=\xff[\xd0-\xd7]|\Z)")
_LONGEST_CORRECTION = bytes(256)  # A refining scan holds plain bits, but only so many in a row.
# A camera that is set to Adobe RGB embeds no profile. It puts "R03" into this EXIF entry.
_RULES_ENTRIES = (b"\1\0\2\0\4\0\0\0", b"\0\1\0\2\0\0\0\4")
_MP_ENTRIES_TAG, _MP_VIEW_CLASS = 0xB002, 2


class Header(NamedTuple):
    orientation: int
    frame: bytes
    progressive: bool
    profile: Profile
    views: int  # Where the list of an MPO's images starts, or 0.
    scan: int  # Where the coded data starts.


def read_header(data: bytes) -> Header:
    orientation, frame, progressive, parts, index, end = 0, b"", False, [], 0, 0
    implied: Profile = b""
    for marker, start, end in segments(data):
        if marker == SCAN:
            break
        if marker == _EXIF and not orientation and data.startswith(b"Exif\0", start + 4):
            orientation = exif_orientation(data[start + 10 : end])
            if (at := data.find(b"R03\0", start, end)) > 0 and data[at - 8 : at] in _RULES_ENTRIES:
                implied = ADOBE_RGB
        elif marker in _FRAMES:
            frame, progressive = data[start + 4 : end], marker in _PROGRESSIVE_FRAMES
        elif marker == _APP2:
            if data.startswith(b"ICC_PROFILE\0", start + 4):
                parts.append((data[start + 16 : start + 17], data[start + 18 : end]))
            elif data.startswith(b"MPF\0", start + 4):
                index = start + 8
    profile = b"".join([part for _, part in sorted(parts)]) if parts else implied
    return Header(orientation, frame, progressive, profile, index, end)


def segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The marker, start and end of each segment before the end marker."""
    end, size = 2, len(data)
    while found := _MARKER.search(data, end):
        start = found.start()
        if (marker := data[start + 1]) == _END:
            return
        if start + 4 > size:
            break
        length = data[start + 2] << 8 | data[start + 3]
        end = start + 2 + (length if length > 2 else 2)
        if end > size:
            break
        yield marker, start, end
    raise MediaError(ENDS_EARLY)


def end_of_image(file: FileBytes, start: int, options: MediaOptions) -> int:
    """Where the image that starts there ends. It is walked a block at a time."""
    at, most = start + 2, most_bytes(1, 1, options)
    while len(block := file[at : at + HEAD]) > 1 and at - start <= most:
        end = 0
        while found := _MARKER.search(block, end):
            if (marker := block[found.start() + 1]) == _END:
                return at + found.end()
            fields = file[at + found.end() : at + found.end() + 7]
            if marker in _FRAMES and len(fields) == 7:
                most = most_bytes(int.from_bytes(fields[5:]), int.from_bytes(fields[3:5]), options)
            end = found.end() + max(int.from_bytes(fields[:2]), 2)
        at += max(end, len(block) - 1)  # A marker may lie across two blocks.
    raise MediaError(ENDS_EARLY)


def further_views(data: bytes, index: int) -> list[slice]:
    """An MPO's other views of a stereo pair or a sweep. Previews and gain maps have other types."""
    order = "<" if data.startswith(b"II", index) else ">"
    try:
        first = index + struct.unpack_from(f"{order}I", data, index + 4)[0]
        for number in range(struct.unpack_from(f"{order}H", data, first)[0]):
            tag, size, at = struct.unpack_from(f"{order}H2xII", data, first + 2 + 12 * number)
            if tag == _MP_ENTRIES_TAG:
                entries = struct.iter_unpack(f"{order}III4x", data[index + at : index + at + size])
                return [
                    slice(index + start, index + start + length)
                    for kind, length, start in entries
                    if start and kind >> 16 & 0xFF == _MP_VIEW_CLASS
                ]
    except struct.error:
        pass
    return []


def check_scans(data: bytes, components: int) -> None:
    """A progressive file that lacks a scan decodes, blurred or tinted, with no warning."""
    unsent: dict[tuple[int, int], int] = {}  # How many bits, of a component's coefficient.
    for marker, start, end in segments(data):
        if marker == SCAN:
            before, after = divmod(data[end - 1], 16)
            band = range(data[end - 3], data[end - 2] + 1)
            for key in itertools.product(data[start + 5 : end - 3 : 2], band):
                if before != unsent.get(key, 0):
                    raise ValueError("a scan is missing")
                unsent[key] = after
    if len(unsent) < 64 * components or any(unsent.values()):
        raise MediaError(ENDS_EARLY)


def scans_with_zeros(data: bytes) -> Iterator[bool]:
    """For each scan with a run of zeros amid its data, whether a real image could be coded so.

    Zeros repeat each table's first symbol. That is a flat area only if the symbol ends a block.
    """
    ends_block: dict[int, bool] = {}
    progressive = False
    for marker, start, end in segments(data):
        progressive |= marker in _PROGRESSIVE_FRAMES
        at = start + 4
        while marker == HUFFMAN and at + 17 < end:
            ends_block[data[at]] = data[at + 17] & 15 == 0
            at += 17 + sum(data[at + 1 : at + 17])
        if marker != SCAN:
            continue
        if has_zeros(coded := _PADDING.sub(b"", data[end : _scan_end(data, end)])):
            has_no_ac = progressive and data[end - 3] == 0
            refines = progressive and data[end - 1] >> 4 > 0 and _LONGEST_CORRECTION not in coded
            tables = [0x10 | pair & 15 for pair in data[start + 6 : end - 3 : 2]]
            yield has_no_ac or refines or all(ends_block.get(table, True) for table in tables)


def without_padding(data: bytes) -> bytes | None:
    """Without the run of zeros that some cameras leave before the end marker, if there is one."""
    end = _scan_end(data, max(end for _, _, end in segments(data)))
    kept = len(data[:end].rstrip(b"\0")) + 2  # The data itself may end in a few.
    return data[:kept] + data[end:] if has_zeros(data, kept, end) else None


def _scan_end(data: bytes, start: int) -> int:
    found = _MARKER.search(data, start)
    return found.start() if found else len(data)


def tidy(data: bytes) -> bytes:
    """The same image without metadata, spare bytes in the header, and known harmless slips."""
    parts, scans, sequential = [b"\xff\xd8"], [], False
    for marker, start, end in segments(data):  # To the last, since the end marker must be there.
        segment = data[start:end]
        sequential |= marker in (0xC0, 0xC1)
        if marker == SCAN:
            scans.append((segment, end))
        elif marker == JFIF and segment[4:9] == b"JFIF\0":
            parts.append(segment[:9] + b"\1" + segment[10:])  # The only major version.
        elif not scans and (marker < JFIF or marker == ADOBE):
            parts.append(segment)
    if not scans:
        raise MediaError(ENDS_EARLY)
    header, end = scans[0]
    if sequential:  # Some phones leave zeros in these fields, which have only one valid value.
        header = header[:-3] + b"\0\x3f\0"
    return b"".join([*parts, header, data[end:]])
