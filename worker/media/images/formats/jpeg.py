"""JPEG. OpenCV and Pillow fill in one that was cut and closed again; strict simplejpeg does not."""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import simplejpeg

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.graph.ir.data import Encoded
from skerry.worker.graph.ir.sizes import shrunk
from skerry.worker.media.images.formats import jpeg_markers as markers
from skerry.worker.media.images.formats.jpeg_markers import ENDS_EARLY, Header
from skerry.worker.media.images.holes import has_zeros, hole_in
from skerry.worker.media.images.large_files import HEAD, FileBytes, check_bytes, most_bytes
from skerry.worker.media.images.pixels import Page, check_size, explained, finish, upright
from skerry.worker.media.images.profiles import conversion
from skerry.worker.media.items import Defer, Divisor, Item, Prepared

_SAMPLINGS = (b"\x11\x11\x11", b"\x21\x11\x11", b"\x22\x11\x11")  # 4:4:4, 4:2:2 and 4:2:0
_END = b"\xff\xd9"
_DEVICE_SIDES = range(32, 8193)


def prepare(
    data: bytes, options: MediaOptions, divisor: Divisor | None, defer: Defer | None = None
) -> Prepared | None:
    """None for an MPO of which several views are to be read."""
    header = markers.read_header(data)
    if header.views and options.images.pages == "all" and markers.further_views(data, header.views):
        return None
    return _prepare(data, header, options, divisor, defer)


def needed(file: FileBytes, options: MediaOptions) -> bytes:
    data = file[: markers.end_of_image(file, 0, options)]
    index = markers.read_header(data).views
    if not index or options.images.pages == "first":
        return data
    end = len(data)
    for view in markers.further_views(data, index):
        check_bytes(view.start - end, most_bytes(1, 1, options))
        try:
            end = max(end, markers.end_of_image(file, view.start, options))
        except MediaError:  # The views before it are read first.
            end = max(end, view.start + HEAD)
    return data + file[len(data) : end]


def read_views(data: bytes, options: MediaOptions) -> Iterator[Any]:
    """The finished image of each view of an MPO."""
    places = markers.further_views(data, markers.read_header(data).views)
    for place in (slice(None), *places):
        view = data[place]
        yield _prepare(view, markers.read_header(view), options, None, None).decode().image


def _prepare(
    data: bytes, header: Header, options: MediaOptions, divisor: Divisor | None, defer: Defer | None
) -> Prepared:
    orientation, frame = header.orientation, header.frame
    if len(frame) < 6:
        raise ValueError("it has no frame header")
    width, height = int.from_bytes(frame[3:5]), int.from_bytes(frame[1:3])
    check_size(width, height, options)
    if frame[0] != 8:
        raise MediaError(f"a {frame[0]}-bit JPEG cannot be read; convert it to PNG or TIFF")
    if header.progressive:
        markers.check_scans(data, components=frame[5])
    if has_zeros(data, header.scan) and not all(markers.scans_with_zeros(data)):
        raise hole_in("JPEG")
    if frame[5] == 4:
        return Prepared(lambda: Item(_finish(_decode_inks(data), header, options)), width * height)
    original = (height, width) if 5 <= orientation <= 8 else (width, height)
    by = divisor(*original) if divisor else 1
    plain = options.images.channels == 3 and options.images.depth == 8
    if header.profile and conversion(header.profile, 1 if frame[5] == 1 else 3, options):
        plain = False
    columns, rows = -(-width // by), -(-height // by)

    def decode() -> Item:
        how = {"min_width": columns, "min_height": rows} if by > 1 else {}
        image = _decode(data, "BGR" if plain else "RGB", **how)
        whole = image.shape[:2] == (height, width)
        if not whole:
            # The last row and column may stand for a single pixel. Without those that are mostly
            # padding, no point moves by more than half a decoded pixel.
            image = np.ascontiguousarray(image[: shrunk(height, by), : shrunk(width, by)])
        image = upright(image, orientation) if plain else _finish(image, header, options)
        return Item(image) if whole else Item(image, scale=1 / by, original=original)

    if not plain or by > 1:
        return Prepared(decode, width * height)
    # Most files that are cut lack the end marker. The device finds the others.
    if not (defer and data.rfind(_END) > header.scan and _suits_a_device(data, frame) and defer()):
        return Prepared(decode, width * height)

    def on_host() -> Any:
        try:
            return decode().image
        except Exception as error:
            raise explained(error, "JPEG") from None

    left = Item(Encoded(data, (original[1], original[0], 3), orientation, on_host))
    return Prepared(lambda: left, width * height, is_left=True)


def _finish(image: Any, header: Header, options: MediaOptions) -> Any:
    components = header.frame[5]
    pixels = image[..., 0] if components == 1 else image
    return finish(Page(pixels, header.orientation, header.profile, inks=components == 4), options)


def _suits_a_device(data: bytes, frame: bytes) -> bool:
    """Whether it is a plain baseline YCbCr file."""
    sides = int.from_bytes(frame[1:3]), int.from_bytes(frame[3:5])
    if frame[6::3] != b"\1\2\3" or frame[7::3] not in _SAMPLINGS:
        return False
    if not all(side in _DEVICE_SIDES for side in sides):
        return False
    seen = set()
    for marker, start, _ in markers.segments(data):
        seen.add(marker)
        if marker == markers.SCAN:
            if data[start + 4] != 3:  # The components come one after another.
                return False
            break
    # Adobe's marker may say that it is RGB, and motion JPEG leaves its tables out.
    return markers.ADOBE not in seen and seen >= {markers.BASELINE, markers.HUFFMAN}


def read_reduced(data: bytes, options: MediaOptions, side: int) -> tuple[Any, int, int] | None:
    """A quick image whose longer side is at least `side`, and the whole one's width and height.

    None for a file that needs the care of `prepare`.
    """
    header = markers.read_header(data)
    orientation, frame = header.orientation, header.frame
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
    return _finish(image, header, options), width, height


def check_strip(data: bytes) -> None:
    """Look for a hole in a JPEG that another decoder reads, which would fill it in."""
    header = markers.read_header(data)
    if not has_zeros(data, header.scan):
        return
    if not all(markers.scans_with_zeros(data)):
        raise hole_in("JPEG")
    if header.frame[0] == 8 and header.frame[5] != 2:
        _decode(data, "CMYK" if header.frame[5] == 4 else "RGB")


def _decode(data: bytes, space: str, **how: Any) -> Any:
    try:
        return simplejpeg.decode_jpeg(data, space, strict=True, **how)
    except ValueError:
        # Only the first complaint is told, and a harmless one may hide a cut that follows it.
        data = markers.tidy(data)
    try:
        return simplejpeg.decode_jpeg(data, space, strict=True, **how)
    except ValueError as error:
        complaint = str(error).lower()
        if "premature end" in complaint or "instead of rst" in complaint:
            raise MediaError(ENDS_EARLY) from None
        if not re.search("extraneous bytes|subsampling", complaint):
            raise
        # Bytes are also left over where zeros have stood for more blocks than were there.
        if "extraneous" in complaint and any(markers.scans_with_zeros(data)):
            raise hole_in("JPEG") from None
    if trimmed := markers.without_padding(data):
        return _decode(trimmed, space, **how)
    image = _decode_with_pillow(data, "RGB")
    return np.ascontiguousarray(image[..., ::-1]) if space == "BGR" else image


def _decode_inks(data: bytes) -> Any:
    _decode(data, "CMYK")  # Only Pillow knows which inks are inverted, but it misses cuts.
    return _decode_with_pillow(data, "CMYK")


def _decode_with_pillow(data: bytes, mode: str) -> Any:
    from PIL.JpegImagePlugin import JpegImageFile

    return np.asarray(JpegImageFile(io.BytesIO(markers.tidy(data))).convert(mode))
