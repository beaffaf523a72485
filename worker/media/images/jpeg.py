"""JPEG. OpenCV and Pillow fill in one that was cut and closed again; strict simplejpeg does not."""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import simplejpeg

from skerry.errors import MediaError
from skerry.media_options import MediaOptions
from skerry.worker.graph.encoded import Encoded
from skerry.worker.graph.sizes import shrunk
from skerry.worker.media.images.buffers import SMALLEST, borrow
from skerry.worker.media.images.pixels import check_size, exif_orientation, finish, upright
from skerry.worker.media.items import Defer, Divisor, Item, Prepared

_ENDS_EARLY = "the JPEG ends early"
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # Other than stuffing, fill and restarts.
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE_FRAMES = {0xC2, 0xCA}
_JFIF, _EXIF, _ADOBE, _SCAN, _END = 0xE0, 0xE1, 0xEE, 0xDA, 0xD9
_BASELINE, _HUFFMAN = 0xC0, 0xC4
_SAMPLINGS = (b"\x11\x11\x11", b"\x21\x11\x11", b"\x22\x11\x11")  # 4:4:4, 4:2:2 and 4:2:0
_DEVICE_SIDES = range(32, 8193)


def prepare(
    data: bytes, options: MediaOptions, divisor: Divisor | None, defer: Defer | None = None
) -> Prepared:
    """One page: the further pictures of an MPO are previews, gain maps or a second view."""
    orientation, frame, progressive = _header(data)
    if len(frame) < 6:
        raise ValueError("it has no frame header")
    width, height = int.from_bytes(frame[3:5]), int.from_bytes(frame[1:3])
    check_size(width, height, options)
    if frame[0] != 8:
        raise MediaError(f"a {frame[0]}-bit JPEG cannot be read; convert it to PNG or TIFF")
    if progressive:
        _check_scans(data, components=frame[5])
    if frame[5] == 4:
        return Prepared(lambda: Item(finish(_decode_inks(data), options, orientation)))
    original = (height, width) if 5 <= orientation <= 8 else (width, height)
    by = divisor(*original) if divisor else 1
    plain = options.images.channels == 3 and options.images.depth == 8
    columns, rows = -(-width // by), -(-height // by)

    def as_stored() -> Item:
        return Item(_decode(data, "BGR"))

    def adjusted() -> Item:
        how = {"min_width": columns, "min_height": rows} if by > 1 else {}
        if 3 * columns * rows >= SMALLEST:
            how["buffer"] = borrow(3 * columns * rows)
        image = _decode(data, "BGR" if plain else "RGB", **how)
        whole = image.shape[:2] == (height, width)
        if not whole:
            # The last row and column may stand for a single pixel. Without those that are mostly
            # padding, no point moves by more than half a decoded pixel.
            image = np.ascontiguousarray(image[: shrunk(height, by), : shrunk(width, by)])
        image = upright(image, orientation) if plain else finish(image, options, orientation)
        return Item(image) if whole else Item(image, scale=1 / by, original=original)

    if not plain or by > 1:
        return Prepared(adjusted, width * height)
    decode = as_stored if orientation < 2 and 3 * width * height < SMALLEST else adjusted
    if not (defer and defer() and _suits_a_device(data, frame)):
        return Prepared(decode, width * height)
    left = Item(Encoded(data, (original[1], original[0], 3), orientation, lambda: decode().image))
    return Prepared(lambda: left if _is_whole(data) else decode(), width * height)


def _suits_a_device(data: bytes, frame: bytes) -> bool:
    """Whether it is a plain baseline YCbCr file."""
    sides = int.from_bytes(frame[1:3]), int.from_bytes(frame[3:5])
    if frame[6::3] != b"\1\2\3" or frame[7::3] not in _SAMPLINGS:
        return False
    if not all(side in _DEVICE_SIDES for side in sides):
        return False
    markers = set()
    for marker, start, _ in _segments(data):
        markers.add(marker)
        if marker == _SCAN:
            if data[start + 4] != 3:  # The components come one after another.
                return False
            break
    # Adobe's marker may say that it is RGB, and motion JPEG leaves its tables out.
    return _ADOBE not in markers and markers >= {_BASELINE, _HUFFMAN}


def _is_whole(data: bytes) -> bool:
    """nvJPEG does not notice a cut, and fills the rest with what it decoded before.

    Reading the data at an eighth of its size, in grey, finds whatever a full decode would, at
    about half the cost.
    """
    try:
        simplejpeg.decode_jpeg(data, "GRAY", min_width=1, min_height=1, strict=True)
    except ValueError:
        return False
    return True


def read_reduced(data: bytes, options: MediaOptions, side: int) -> tuple[Any, int, int] | None:
    """A quick picture whose longer side is at least `side`, and the whole one's width and height.

    None for a file that needs the care of `prepare`.
    """
    orientation, frame, _ = _header(data)
    width, height = int.from_bytes(frame[3:5]), int.from_bytes(frame[1:3])
    longer = max(width, height)
    if len(frame) < 6 or frame[5] == 4 or longer < 2 * side:
        return None
    check_size(width, height, options)
    least = {"min_width": -(-width * side // longer), "min_height": -(-height * side // longer)}
    try:
        image = simplejpeg.decode_jpeg(data, "RGB", strict=True, **least)
    except ValueError:
        return None
    if 5 <= orientation <= 8:
        width, height = height, width
    return finish(image, options, orientation), width, height


def _header(data: bytes) -> tuple[int, bytes, bool]:
    """The orientation, the frame header, and whether the file is progressive."""
    orientation, frame, progressive = 0, b"", False
    for marker, start, end in _segments(data):
        if marker == _SCAN:
            break
        if marker == _EXIF and not orientation and data.startswith(b"Exif\0", start + 4):
            orientation = exif_orientation(data[start + 10 : end])
        elif marker in _FRAMES:
            frame, progressive = data[start + 4 : end], marker in _PROGRESSIVE_FRAMES
    return orientation, frame, progressive


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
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
    raise MediaError(_ENDS_EARLY)


def _check_scans(data: bytes, components: int) -> None:
    """A progressive file that was closed between two scans decodes, blurred, with no warning."""
    finished = set()
    for marker, start, end in _segments(data):
        if marker == _SCAN and data[end - 1] & 15 == 0:  # It brings its coefficients' last bit.
            band = range(data[end - 3], data[end - 2] + 1)
            finished |= {(part, k) for part in data[start + 5 : end - 3 : 2] for k in band}
    if len(finished) < 64 * components:
        raise MediaError(_ENDS_EARLY)


def _decode(data: bytes, space: str, **how: Any) -> Any:
    try:
        return simplejpeg.decode_jpeg(data, space, strict=True, **how)
    except ValueError:
        # Only the first complaint is told, and a harmless one may hide a cut that follows it.
        data = _tidy(data)
    try:
        return simplejpeg.decode_jpeg(data, space, strict=True, **how)
    except ValueError as error:
        complaint = str(error).lower()
        if "premature end" in complaint or "instead of rst" in complaint:
            raise MediaError(_ENDS_EARLY) from None
        if not re.search("extraneous bytes|subsampling", complaint):
            raise
    image = _decode_with_pillow(data)
    return np.ascontiguousarray(image[..., ::-1]) if space == "BGR" else image


def _tidy(data: bytes) -> bytes:
    """The same picture without metadata, spare bytes in the header, and known harmless slips."""
    parts, scans, sequential = [b"\xff\xd8"], [], False
    for marker, start, end in _segments(data):  # To the last, since the end marker must be there.
        segment = data[start:end]
        sequential |= marker in (0xC0, 0xC1)
        if marker == _SCAN:
            scans.append((segment, end))
        elif marker == _JFIF and segment[4:9] == b"JFIF\0":
            parts.append(segment[:9] + b"\1" + segment[10:])  # The only major version.
        elif not scans and (marker < _JFIF or marker == _ADOBE):
            parts.append(segment)
    if not scans:
        raise MediaError(_ENDS_EARLY)
    header, end = scans[0]
    if sequential:  # Some phones leave zeros in these fields, which have only one valid value.
        header = header[:-3] + b"\0\x3f\0"
    return b"".join([*parts, header, data[end:]])


def _decode_inks(data: bytes) -> Any:
    _decode(data, "CMYK")  # Only Pillow knows which inks are inverted, but it misses cuts.
    return _decode_with_pillow(data)


def _decode_with_pillow(data: bytes) -> Any:
    from PIL.JpegImagePlugin import JpegImageFile

    return np.asarray(JpegImageFile(io.BytesIO(_tidy(data))).convert("RGB"))
