"""The `video` and `videos` exports: an MP4 of each video, with its sound and its results drawn in.

So that browsers play it, it is H.264 in 4:2:0, of an even size, with the index first.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from fractions import Fraction
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from skerry._internal.zip_streams import Member
from skerry.errors import (
    ConflictError,
    DiskFullError,
    SkerryError,
    UnavailableError,
    UsageError,
    cause,
)
from skerry.scheduler.exports.annotating import (
    Annotator,
    Contents,
    annotator_for,
    listing_contents,
)
from skerry.scheduler.render.processes import NoDecoderError
from skerry.storage.export.names import stem_of
from skerry.storage.export.selection import Row, Selection

_SOURCE = itemgetter("source")
_NO_VIDEO = "format: no row that is asked for is a video's frame. For photos, export `images`"
LONGEST_SIDE = 3840
_TICKS = 30_000  # In a second. It fits the usual rates, and MP4 holds a gap of 19 hours in it.
_BT709 = 1
# With no look-ahead, the encoder holds few frames, and gives their packets in order.
_OPTIONS = {"preset": "veryfast", "tune": "zerolatency", "crf": "20", "g": "60"}


def pieces(selection: Selection) -> Iterator[bytes]:
    _require_ended(selection)
    sources = [source for source, _ in islice(groupby(_frames(selection), _SOURCE), 2)]
    if not sources:
        raise UsageError(_NO_VIDEO)
    if len(sources) > 1:
        raise UsageError(
            f"format: an .mp4 holds one video, but there are several, such as {sources[0]}. "
            "Choose one with `source`, or export `videos` to a folder or a .zip"
        )
    with _drafts() as (silent, whole):
        with annotator_for(selection) as annotator:
            drawn = _encode(annotator, _all_shown(annotator, selection), silent)
            first = next(drawn)
            for _ in chain([first], drawn):
                yield b""
            annotator.add_sound(first, silent, whole)
        with whole.open("rb") as file:
            yield from iter(partial(file.read, 1 << 20), b"")


def members(selection: Selection) -> Iterator[Member]:
    _require_ended(selection)
    if next(_frames(selection), None) is None:
        raise UsageError(_NO_VIDEO)
    with annotator_for(selection) as annotator, listing_contents(selection) as contents:
        for source, rows in groupby(selection.rows(), _SOURCE):
            with _drafts() as (silent, whole):
                if first := _encode_what_reads(annotator, rows, silent, contents):
                    contents.add(name := f"{stem_of(source)}.mp4", first)
                    yield name, _with_sound(annotator, first, silent, whole, contents)
        yield from contents.members()


@contextmanager
def _drafts() -> Iterator[tuple[Path, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "silent.mp4"), Path(folder, "whole.mp4")


def _with_sound(
    annotator: Annotator, first: Row, silent: Path, whole: Path, contents: Contents
) -> Path:
    try:
        annotator.add_sound(first, silent, whole)
    except (NoDecoderError, DiskFullError):
        raise
    except SkerryError as error:
        contents.leave_out(first, f"its sound: {error}")
        return silent
    return whole


def _encode_what_reads(
    annotator: Annotator, rows: Iterable[Row], path: Path, contents: Contents
) -> Row | None:
    """Returns the first row that was drawn, if any was."""
    first: Row | None = None
    current: Row = {}

    def frames() -> Iterator[Row]:
        nonlocal current
        for current in rows:
            if current["frame"] < 0:
                contents.leave_out(current, current["error"])
            elif current["time"] is None:
                continue
            elif reason := annotator.withholds(current):
                contents.leave_out(current, reason)
            else:
                yield current

    try:
        for row in _encode(annotator, frames(), path):
            first = first or row
    except (NoDecoderError, EncodingError):
        raise
    except SkerryError as error:
        contents.leave_out(current, f"from this frame on: {error}")
    return first


def _require_ended(selection: Selection) -> None:
    """Until then, its rows are not in the order of their frames."""
    if not selection.job.state.ended:
        raise ConflictError(f"job {selection.job.id} has not ended. Wait for it, or cancel it")


def _frames(selection: Selection) -> Iterator[Row]:
    return (row for row in selection.rows() if row["frame"] >= 0 and row["time"] is not None)


def _all_shown(annotator: Annotator, selection: Selection) -> Iterator[Row]:
    """A single file has no list of what it lacks."""
    for row in _frames(selection):
        if reason := annotator.withholds(row):
            raise ConflictError(
                f"cannot show frame {row['frame']} of {row['source']}: {reason}. Retry the job, "
                "or export `videos`, which leaves out such frames and lists them"
            )
        yield row


def _encode(annotator: Annotator, rows: Iterable[Row], path: Path) -> Iterator[Row]:
    """Yields each row once it is drawn. After an error, the file plays up to that row."""
    encoder = None
    with ExitStack() as stack:
        for row in rows:
            canvas = encoder.size if encoder else canvas_for(*annotator.size(row))
            pixels = annotator.draw(row, canvas)
            encoder = encoder or stack.enter_context(closing(Encoder(path, canvas)))
            encoder.add(pixels, row["time"])
            yield row


class EncodingError(UnavailableError):
    """The fault is this machine's, such as a full disk, and not a source's."""


def canvas_for(width: int, height: int) -> tuple[int, int]:
    scale = min(1, LONGEST_SIDE / max(width, height))
    width, height = (max(1, round(side * scale)) for side in (width, height))
    return width + width % 2, height + height % 2


class Encoder:
    """Shows each frame at its own time, counted from the first, until the next one is due."""

    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self.size = size
        self._start: float | None = None
        self._ticks, self._step = -1, _TICKS  # A lone frame lasts for a second.
        self._reformatter = VideoReformatter()
        with _reported():
            self._file = av.open(str(path), "w", "mp4", options={"movflags": "+faststart"})
            self._stream = self._file.add_stream("libx264", 30, options=_OPTIONS)
        codec = self._stream.codec_context
        codec.width, codec.height = size
        codec.pix_fmt = "yuv420p"
        self._stream.time_base = codec.time_base = Fraction(1, _TICKS)
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = ColorRange.MPEG
        codec.thread_count = 2

    def add(self, rgb: bytes, seconds: float) -> None:
        if self._start is None:
            self._start, self._ticks = seconds, 0
        else:
            self._step = max(1, round((seconds - self._start) * _TICKS) - self._ticks)
            self._ticks += self._step
        pixels = np.frombuffer(rgb, np.uint8).reshape(self.size[1], self.size[0], 3)
        with _reported():
            frame = self._reformatter.reformat(
                av.VideoFrame.from_ndarray(pixels, "rgb24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
            )
            frame.pts, frame.time_base = self._ticks, Fraction(1, _TICKS)
            self._write(frame)

    def close(self) -> None:
        with _reported(), self._file:
            self._write(None)

    def _write(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._step  # It counts only for the last, which has no successor.
            self._file.mux(packet)


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError, ValueError) as error:
        raise EncodingError(f"cannot write an H.264 video: {cause(error)}") from None
