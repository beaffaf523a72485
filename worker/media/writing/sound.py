"""Carries a source's sound into a new video."""

import math
from collections.abc import Iterator
from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import av
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer
from av.stream import Discard

from skerry.worker.media.video.container import Video
from skerry.worker.media.video.timeline import scan

WHOLE = (-math.inf, math.inf)
_IN_BROWSERS = ("aac", "mp3", "opus")
_RESTART_SECONDS = 0.5  # A longer step back is a new clock, as where recordings were joined.


def open_output(path: Path, container: str, **options: str) -> OutputContainer:
    """It names no program and no date, and an MP4 has its index first."""
    if container in ("mp4", "mov", "3gp"):
        options["movflags"] = f"+faststart{options.get('movflags', '')}"
    return av.open(str(path.absolute()), "w", container, options={"fflags": "+bitexact", **options})


class Sound:
    """Every track of a source, copied where the output takes its codec, and else encoded anew.

    Make it before the output's first packet. Times are seconds on the output's clock, which is the
    source's less `origin`. Only the sound within `span` is taken.
    """

    def __init__(
        self,
        source: InputContainer,
        output: OutputContainer,
        origin: float = 0,
        span: tuple[float, float] = WHOLE,
        *,
        for_browsers: bool = False,
    ) -> None:
        self._output = output
        heard = [s for s in source.streams.audio if s.codec_context and s.codec_context.sample_rate]
        self._tracks = {s.index: _Track(s, output, origin, for_browsers) for s in heard}
        for stream in source.streams:
            stream.discard = Discard.default if stream.index in self._tracks else Discard.all
        self._packets = self._within(source.demux(heard) if heard else iter(()), span)
        self._next = next(self._packets, None)

    def write_until(self, seconds: float) -> None:
        while self._next is not None and self._next[0] <= seconds:
            _, track, packet = self._next
            self._output.mux(track.converted(packet))
            self._next = next(self._packets, None)

    def finish(self) -> None:
        self.write_until(math.inf)
        for track in self._tracks.values():
            self._output.mux(track.rest())

    def _within(
        self, packets: Iterator[Any], span: tuple[float, float]
    ) -> Iterator[tuple[float, "_Track", Any]]:
        with suppress(av.FFmpegError):  # The sound of a cut file ends where its data does.
            for packet in packets:
                track = self._tracks[packet.stream.index]
                if packet.size:
                    seconds = track.place(packet)
                    if seconds >= span[1] + 1:
                        return
                    if span[0] <= seconds < span[1]:
                        yield seconds, track, packet


class _Track:
    def __init__(
        self, source: AudioStream, output: OutputContainer, origin: float, for_browsers: bool
    ) -> None:
        self._source, self._base = (
            source,
            source.time_base or Fraction(1, source.codec_context.sample_rate),
        )
        self._shift = -round(origin / self._base)
        self._last: int | None = None
        self._due = 0
        codec = source.codec_context.codec.canonical_name
        self._copies = codec in _IN_BROWSERS if for_browsers else _takes(output, source)
        if self._copies:
            self._stream = output.add_stream_from_template(source, opaque=True)
        else:
            name = "libopus" if output.format.name in ("webm", "ogg") else "aac"
            layout = "mono" if source.codec_context.channels == 1 else "stereo"
            self._stream = output.add_stream(name, 48_000, layout=layout)  # type: ignore[assignment]
        self._stream.disposition = source.disposition
        if language := source.language:
            self._stream.metadata["language"] = language

    def place(self, packet: Any) -> float:
        """Put it on the output's clock, which never steps back."""
        stamp = packet.dts if packet.pts is None else packet.pts
        ticks = self._due if stamp is None else stamp + self._shift
        if self._last is not None and ticks <= self._last:
            if (self._last - ticks) * self._base > _RESTART_SECONDS:
                self._shift += self._due - ticks
            ticks = max(self._due, self._last + 1)
        packet.pts = packet.dts = self._last = ticks
        self._due = ticks + (packet.duration or 1)
        return float(ticks * self._base)

    def converted(self, packet: Any) -> list[Any]:
        if self._copies:
            packet.stream = self._stream
            return [packet]
        with suppress(av.FFmpegError, ValueError):  # A damaged packet leaves a gap.
            return [new for frame in self._source.decode(packet) for new in self._encode(frame)]
        return []

    def rest(self) -> list[Any]:
        return [] if self._copies else self._encode(None)

    def _encode(self, frame: Any) -> list[Any]:
        return list(self._stream.encode(frame))


def _takes(output: OutputContainer, source: AudioStream) -> bool:
    """Only a try tells, since the lists of codecs that containers keep have gaps both ways."""
    try:
        with av.open(_Nowhere(), "w", output.format.name) as trial:
            trial.add_stream_from_template(source, opaque=True)
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True


class _Nowhere:
    def write(self, data: bytes) -> int:
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        return offset

    def tell(self) -> int:
        return 0


def first_frame_at(format: str, start: int) -> int:
    """In ticks of the source's clock. AVI has none: its streams all begin together."""
    return 0 if format == "avi" else start


def add_sound(
    silent: Path, source: BinaryIO, out: Path, start: float, max_megapixels: float
) -> None:
    """Copy an MP4 that shows a source from `start` seconds on, with the sound of that stretch."""
    with closing(Video(source, max_megapixels)) as video:
        has_sound, format = bool(video.container.streams.audio), video.format
    if has_sound:
        timeline = scan(source, max_megapixels)
        start += first_frame_at(format, timeline.start) * Fraction(*timeline.time_base)
    with (
        closing(Video(source, max_megapixels)) as video,
        av.open(str(silent.absolute())) as shown,
        open_output(out, "mp4") as output,
    ):
        stream = output.add_stream_from_template(shown.streams.video[0], opaque=True)
        span = 0, (shown.duration or 0) / av.time_base
        sound = Sound(video.container, output, start, span, for_browsers=True)
        for packet in shown.demux(video=0):
            if packet.size:
                sound.write_until(float((packet.dts or 0) * packet.time_base))
                packet.stream = stream
                output.mux(packet)
        sound.finish()
