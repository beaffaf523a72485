"""Joins pieces into a video with its source's container, timing and sound. It encodes no frame."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np
from av.bitstream import BitStreamFilterContext
from av.container import OutputContainer

from skerry.errors import MediaError
from skerry.worker.media.video.container import Video
from skerry.worker.media.video.timeline import Numbers, Timeline, scan
from skerry.worker.media.writing.sound import WHOLE, Sound, first_frame_at, open_output

# The containers that are written under the name by which they are read.
_SAME = ("avi", "mpegts", "flv", "asf", "ogg", "ivf", "h264")
# Headers go before each keyframe, so that pieces may differ. The encoder's signature goes.
_SELF_CONTAINED = "h264_mp4toannexb,filter_units=remove_types=6"


class Stretch(NamedTuple):
    piece: str
    frames: Sequence[int]  # The source's number of each, from the piece's first frame on.


class Joined(NamedTuple):
    suffix: str  # To add to its name, where the source's container cannot be written.
    frames: int  # Of the source.
    lacking: int
    first_lacking: int | None


def join(
    source: BinaryIO,
    name: str,
    stretches: Sequence[Stretch],
    load: Callable[[str], bytes],
    out: Path,
    *,
    max_megapixels: float,
    keep_metadata: bool,
) -> Joined:
    """No frame is taken from the source. In the place of one that is lacking, the last stays."""
    timeline = scan(source, max_megapixels)
    numbers = np.fromiter(chain.from_iterable(each.frames for each in stretches), np.int64)
    if not np.isin(numbers, timeline.numbers).all():
        raise MediaError("it no longer has the frames that the job read")
    places = np.searchsorted(timeline.numbers, numbers)
    source.seek(0)
    head = source.read(64)
    with (
        closing(Video(source, max_megapixels)) as video,
        av.open(io.BytesIO(load(stretches[0].piece)), "r") as first,
    ):
        container, options = _container(
            video, head, name, first.streams.video[0].codec_context.name
        )
        if keep_metadata and container == "mp4":
            options["movflags"] = "+use_metadata_tags"
        with open_output(out, container or "mp4", **options) as output:
            if keep_metadata:
                output.metadata.update(video.container.metadata)
            packets = _packets(stretches, load)
            _write(output, first.streams.video[0], packets, video, timeline, places)
    lacking = np.setdiff1d(timeline.numbers, numbers)
    first_lacking = int(lacking[0]) if len(lacking) else None
    return Joined("" if container else ".mp4", len(timeline.numbers), len(lacking), first_lacking)


def _container(video: Video, head: bytes, name: str, codec: str) -> tuple[str, dict[str, str]]:
    """FFmpeg's name for writing the source's, or none, and the options for it."""
    match video.format:
        case "mov":
            is_quicktime = head[4:8] != b"ftyp" or head[8:12] == b"qt  "
            return "mov" if is_quicktime else "3gp" if head[8:10] == b"3g" else "mp4", {}
        case "matroska":
            is_webm = b"webm" in head or name.lower().endswith(".webm")
            return "webm" if is_webm and codec != "h264" else "matroska", {}
        case "mpegts" if head[:1] != b"G":  # Camcorders put four bytes before each packet.
            return "mpegts", {"mpegts_m2ts_mode": "1"}
        case "mpeg":
            return "vob", {}
    return video.format if video.format in _SAME else "", {}


def _packets(stretches: Sequence[Stretch], load: Callable[[str], bytes]) -> Iterator[Any]:
    for piece, frames in stretches:
        with av.open(io.BytesIO(load(piece)), "r") as file:
            stream, count = file.streams.video[0], 0
            rewriter = BitStreamFilterContext(_rewriting(stream), stream)
            for packet in file.demux(stream):
                if packet.size and count < len(frames):
                    count += 1
                    yield from rewriter.filter(packet)
        if count < len(frames):
            raise MediaError(f"the artifact {piece} is damaged. Run the job again with --force")


def _rewriting(stream: Any) -> str:
    return _SELF_CONTAINED if stream.codec_context.name == "h264" else "null"


def _write(
    output: OutputContainer,
    template: Any,
    packets: Iterator[Any],
    video: Video,
    timeline: Timeline,
    places: Numbers,
) -> None:
    """The source's clock is kept, unless its first frames are lacking."""
    base, edges = Fraction(*timeline.time_base), _edges(timeline, video)
    edges += first_frame_at(video.format, timeline.start)
    is_cut_before, is_cut_after = places[0] > 0, places[-1] < len(timeline.ticks) - 1
    origin = int(edges[places[0]]) if is_cut_before else 0
    ticks = (edges[np.append(places, places[-1] + 1)] - origin).tolist()

    stream = output.add_stream_from_template(template, opaque=True)
    BitStreamFilterContext(_rewriting(template), template, stream)  # It sets the stream's headers.
    stream.time_base, stream.codec_context.codec_tag = base, "\0" * 4  # The container picks a tag.
    span = 0 if is_cut_before else WHOLE[0], float(ticks[-1] * base) if is_cut_after else WHOLE[1]
    sound = Sound(video.container, output, float(origin * base), span)
    for place, packet in enumerate(packets):
        sound.write_until(float(ticks[place] * base))
        packet.stream, packet.time_base = stream, base
        packet.pts = packet.dts = ticks[place]
        packet.duration = ticks[place + 1] - ticks[place]
        output.mux(packet)
    sound.finish()


def _edges(timeline: Timeline, video: Video) -> Numbers:
    """When each frame begins, and when the last one ends. No two are equal."""
    ticks, stream = timeline.ticks, video.stream
    rate, base = stream.guessed_rate or 25, Fraction(*timeline.time_base)
    last = int(ticks[-1] - ticks[-2]) if len(ticks) > 1 else round(1 / (rate * base))
    if video.format == "mov" and not timeline.cut and (stream.duration or 0) > ticks[-1]:
        last = (stream.duration or 0) - int(ticks[-1])
    steps = np.arange(len(ticks) + 1)
    edges: Numbers = np.maximum.accumulate(np.append(ticks, ticks[-1] + last) - steps) + steps
    return edges
