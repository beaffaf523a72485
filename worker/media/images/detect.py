"""Tells the formats apart by their first bytes, and hands each file to its reader."""

import importlib
import itertools
import re
from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import Any, BinaryIO

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images.large_files import LARGE, FileBytes
from skerry.worker.media.images.pixels import Page, check_depth, explained, finish
from skerry.worker.media.items import Defer, Divisor, Item, Prepared

# Canon's three kinds, Phase One, Olympus, Panasonic, Fujifilm, Minolta and Sigma. Other makers' raw
# files start as any TIFF does.
_RAW = re.compile(
    rb"II\*\0....(?:CR\x02|IIII)|....ftypcrx |II\x1a\0\0\0HEAPCCDR|IIR[OS]\x08\0|MMOR\0\0|IIU\0"
    rb"|FUJIFILMCCD-RAW|\0MRM|FOVb",
    re.DOTALL,
)
# A bare codestream, or a container of any brand but those of video.
_JPEG_2000 = re.compile(rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  \r\n\x87\n(?!....ftypmj)", re.DOTALL)
# A format's name, its first bytes, and its reader's module. Readers are imported on first use,
# so a job of JPEGs never loads the other libraries. A reader's `read` yields each `Page` or tensor,
# and its `is_single` tells cheaply that there is only one.
_SIGNATURES = (
    ("JPEG", re.compile(rb"\xff\xd8\xff"), "jpeg"),
    ("PNG", re.compile(rb"\x89PNG\r\n\x1a\n"), "png"),
    ("WebP", re.compile(rb"RIFF....WEBP", re.DOTALL), "webp"),
    ("raw file", _RAW, "raw"),
    ("JPEG XL", re.compile(rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n"), "jpegxl"),
    ("JPEG 2000", _JPEG_2000, "jpeg2000"),
    ("TIFF", re.compile(rb"II[*+]\0|MM\0[*+]"), "tiff"),
    ("GIF", re.compile(rb"GIF8[79]a"), "gif"),
    ("BMP", re.compile(rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", re.DOTALL), "bitmaps"),
    ("PNM", re.compile(rb"P[1-6](?:\s|#[^\r\n]*[\r\n])+\d+\s"), "bitmaps"),
    ("NumPy file", re.compile(rb"\x93NUMPY"), "npy"),
)
_AVIF_BRANDS = {b"avif", b"avis"}
_HEIF_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"mif2", b"msf1"}


def is_image(head: bytes) -> bool:
    """Whether a file that starts so is for `decode_images`."""
    return _identify(head) is not None


def format_of(data: bytes) -> str:
    """The name of an image's format, such as "JPEG"."""
    if (known := _identify(data[:4096])) is None:
        raise MediaError("it is not an image in a known format")
    return known[0]


def content_of(file: BinaryIO, options: MediaOptions) -> bytes | FileBytes:
    """What `decode_images` needs of a file, which must stay open unless that is `bytes`."""
    whole = FileBytes(file)
    if len(whole) <= LARGE:
        return whole[:]
    if (known := _identify(head := whole[:4096])) is None:
        return head
    try:
        content: bytes | FileBytes = _reader(known[1]).needed(whole, options)
    except Exception as error:
        raise explained(error, known[0]) from None
    return content


def decode_images(
    data: bytes | FileBytes, options: MediaOptions, *, to_show: bool = False
) -> Iterator[Any]:
    """Yield each page in turn, or the first, upright and with the pixels that `options` ask for.

    A tensor comes as it is. A MediaError gives the cause alone, without the file's name.
    An image that is only `to_show` may come out black for want of depth.
    """
    return (item.image for item in decode_items(data, options, to_show=to_show))


def decode_items(
    data: bytes | FileBytes,
    options: MediaOptions,
    divisor: Divisor | None = None,
    defer: Defer | None = None,
    *,
    to_show: bool = False,
) -> Iterator[Item]:
    """As `decode_images`. With a `divisor`, a JPEG comes as small as that allows."""
    known = _identify(data[:4096])
    if known is None:
        raise MediaError("it is not an image in a known format" if data else "the file is empty")
    name, module = known
    reader = _reader(module)
    count, shown_at = 0, 0.0
    try:
        if name == "JPEG" and (prepared := reader.prepare(data, options, divisor, defer)):
            yield prepared.decode()
            return
        pages = (reader.read_views if name == "JPEG" else reader.read)(data, options)
        for page in itertools.islice(pages, 1 if options.images.pages == "first" else None):
            if isinstance(page, Page) and not to_show:
                check_depth(page, options)
            image = finish(page, options) if isinstance(page, Page) else page
            yield Item(image, count, shown_at=shown_at)
            count += 1
            shown_at += page.seconds if isinstance(page, Page) else 0
    except Exception as error:
        raise explained(error, name, f"page {count + 1}: " if count else "") from None
    if not count:
        raise MediaError(f"the {name} holds no picture, or is cut short")


def prepare_item(
    data: bytes, options: MediaOptions, divisor: Divisor | None, defer: Defer | None
) -> Prepared | None:
    """None for a file that is no image, may have more items, or has a faulty header."""
    known = _identify(data[:4096])
    if known is None:
        return None
    reader = _reader(known[1])
    try:
        if known[0] == "JPEG":
            prepared: Prepared | None = reader.prepare(data, options, divisor, defer)
            return prepared
        if options.images.pages == "all" and not reader.is_single(data):
            return None
    except Exception:
        return None
    return Prepared(lambda: _only_item(data, options))


def _only_item(data: bytes, options: MediaOptions) -> Item:
    (item,) = decode_items(data, options)  # To its end, where a reader may yet tell of damage.
    return item


@cache
def _reader(module: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.formats.{module}")


def _identify(head: bytes) -> tuple[str, str] | None:
    for name, signature, module in _SIGNATURES:
        if signature.match(head):
            return name, module
    if head[4:8] != b"ftyp":
        return None
    end = min(int.from_bytes(head[:4]), len(head))
    major = head[8:12]
    if major.startswith((b"iso", b"mp4", b"qt", b"M4", b"3g", b"avc1", b"dash")):
        return None  # A video may list an image brand for the sake of its cover.
    brands = {major, *(head[at : at + 4] for at in range(16, end, 4))}
    if brands & _AVIF_BRANDS:
        return "AVIF", "avif"
    return ("HEIF", "heif") if brands & _HEIF_BRANDS else None
