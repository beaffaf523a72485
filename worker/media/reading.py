"""From a source to its items. The decoder is chosen by the file's content, not by its name."""

import itertools
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader, FileIO
from pathlib import Path
from typing import Any, BinaryIO, Literal

from pydantic import ValidationError

from skerry._internal.validation import explain
from skerry.access.urls import came_from_transient_error, redacted
from skerry.errors import MediaError, UnavailableError, UsageError, cause
from skerry.schema.job import anchor
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images import content_of, decode_items, is_image, prepare_item
from skerry.worker.media.images.large_files import LARGE, FileBytes
from skerry.worker.media.items import Defer, Divisor, Item, Prepared
from skerry.worker.media.sources.names import member_source, source_of, split_member
from skerry.worker.media.sources.opening import open_source

Segment = dict[str, Any]

_HEAD_BYTES = 4096
LONGEST_STRIDE = 30  # A video that cannot be split is not decoded to its end for a few frames.


def read_media(
    source: str | os.PathLike[str],
    *,
    every: int | None = None,
    fps: float | None = None,
    keyframes: bool = False,
    start: float | None = None,
    end: float | None = None,
    depth: Literal[8, 16] = 8,
    alpha: bool = False,
    gray: bool = False,
    background: Literal["white", "none"] = "white",
    color: Literal["srgb", "stored"] = "srgb",
    pages: Literal["first", "all"] = "all",
    max_megapixels: float = 250,
    frames: bool = False,
) -> Iterator[Item]:
    """Read a file as a job would: an image, its pages, or a video's sampled frames.

    Args:
        source: A path, a URL, or an archive's member such as `set.zip!/a.jpg`.
        every: Take every n-th frame of a video.
        fps: Take this many frames for each second of a video.
        keyframes: Take only a video's keyframes.
        start: The second at which to begin.
        end: The second at which to stop.
        depth: Bits for each sample.
        alpha: Keep transparency, as a fourth channel.
        gray: Give one channel.
        background: What shows through transparency. With "none", alpha is dropped.
        color: Convert to "srgb", or keep the "stored" values.
        pages: Read "all" pages and frames of an image, or only the "first".
        max_megapixels: The largest image to decode.
        frames: Give a video's items an NV12 `frame` in place of their `image`.

    Returns:
        The items in order, each with its `index`, its `time` and its `image`, upright and in BGR.

    Raises:
        UsageError: An option is wrong.
        MediaError: The rest of the file cannot be read. The items before that are given first.

    Example:
        >>> for item in skerry.read_media("clip.mp4", fps=1):
        ...     print(item.time, item.image.shape)
    """
    given = {
        "video": {"every": every, "fps": fps, "keyframes": keyframes, "start": start, "end": end},
        "images": {
            "depth": depth,
            "alpha": alpha,
            "gray": gray,
            "background": background,
            "color": color,
            "pages": pages,
        },
        "max_megapixels": max_megapixels,
    }
    try:
        options = MediaOptions.model_validate(given)
    except ValidationError as error:
        raise UsageError(f"read_media: {explain(error)}") from None
    if not isinstance(source, str | bytes | os.PathLike):
        raise UsageError(f"read_media: source must be one path or URL, got {type(source).__name__}")
    name = os.fsdecode(source)
    if "://" not in name:
        path, member = split_member(name)
        file = source_of(anchor(path, Path()))
        name = file if member is None else member_source(file, member)
    return _read(name, options, frames)


def _read(source: str, options: MediaOptions, frames: bool) -> Iterator[Item]:
    with naming(source), open_source(source) as file:
        yield from MediaFile(file, options).items(frames=frames)


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Whatever a decoder makes of a file becomes a MediaError that names the file."""
    try:
        yield
    except UnavailableError:
        raise
    except Exception as error:
        named = MediaError(f"cannot read {redacted(source)}: {cause(error)}")
        named.time = getattr(error, "time", None)
        named.transient = "://" in source and came_from_transient_error(error)
        raise named from None


class MediaFile:
    def __init__(
        self,
        file: BinaryIO,
        options: MediaOptions,
        divisor: Divisor | None = None,
        defer: Defer | None = None,
    ) -> None:
        self._file, self._options, self._divisor, self._defer = file, options, divisor, defer
        head = file.read(_HEAD_BYTES)
        if not head:
            raise MediaError("the file is empty")
        self.is_video = not is_image(head)

    def segments(self) -> list[Segment]:
        """The parts of a video that workers can read side by side."""
        from skerry.worker.media.video import plan_segments  # Photos need not wait for PyAV.

        self._file.seek(0)
        return plan_segments(self._file, self._options)

    def items(
        self, segment: Segment | None = None, *, frames: bool = False, threads: int = 1
    ) -> Iterator[Item]:
        if self.is_video:
            from skerry.worker.media.video import read_video

            self._file.seek(0)
            yield from read_video(
                self._file, self._options, segment=segment, frames=frames, threads=threads
            )
        else:
            yield from decode_items(self._content(), self._options, self._divisor, self._defer)

    def prepared(self) -> Prepared | None:
        """Its one item, for a photo. It does not need the file to stay open."""
        if self.is_video or not isinstance(content := self._content(), bytes):
            return None
        return prepare_item(content, self._options, self._divisor, self._defer)

    def _content(self) -> bytes | FileBytes:
        file: Any = self._file
        if type(file) is BufferedReader and type(file.raw) is FileIO:
            # Past the buffer, which would copy the whole file once more to join it to its head.
            size = os.fstat(descriptor := file.fileno()).st_size
            if size <= LARGE and len(whole := os.pread(descriptor, size + 1, 0)) == size:
                return whole
        return content_of(file, self._options)


def spread(count: int) -> Iterator[int]:
    """Each number below `count`, so ordered that the first few of them cover the whole range."""
    step = round(count * (math.sqrt(5) - 1) / 2)  # The golden ratio leaves the smallest gaps.
    while math.gcd(step, count) > 1:
        step += 1
    return (place * step % count for place in range(count))


def sample_items(
    address: str,
    options: MediaOptions,
    count: int,
    *,
    frames: bool = False,
    divisor: Divisor | None = None,
) -> Iterator[Item]:
    """Up to `count` of the items that a job would take from a source. Raises MediaError.

    They are spread over the source, and the same every time.
    """
    with naming(address), open_source(address) as file:
        media = MediaFile(file, options, divisor)
        if not media.is_video:
            yield from itertools.islice(media.items(), count)
            return
        segments = media.segments()
        parts = min(count, len(segments))
        for part in range(parts):
            segment = segments[(2 * part + 1) * len(segments) // (2 * parts)]
            wanted = count * (part + 1) // parts - count * part // parts
            stride = min(max(segment["frames"] / wanted, 1), LONGEST_STRIDE)
            places = {int((place + 0.5) * stride) for place in range(wanted)}
            items = itertools.islice(media.items(segment, frames=frames), max(places) + 1)
            yield from (item for place, item in enumerate(items) if place in places)
