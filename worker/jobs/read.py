"""Decodes the items of a leased chunk, and sets long videos aside for all workers to share."""

from collections.abc import Callable, Container, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing
from functools import partial
from time import perf_counter
from typing import BinaryIO, cast

from skerry.access.urls import redacted
from skerry.errors import MediaError, UnavailableError
from skerry.schema.media_options import MediaOptions
from skerry.storage.queue.leases import EXPIRIES_TO_SPLIT, TARGET_SECONDS, Lease
from skerry.storage.queue.recovery import crash_reason, decoding
from skerry.storage.queue.source_columns import named_frames
from skerry.storage.results.result_rows import NewResult
from skerry.worker.jobs.read_ahead import Decoders, Photo
from skerry.worker.media import preloading
from skerry.worker.media.items import Defer, Divisor, Item
from skerry.worker.media.reading import MediaFile, Segment, naming
from skerry.worker.media.sources.opening import open_source, prefetch

# A clip this short is run on the spot, which saves opening it again.
SHORT_CLIP_FRAMES = 64
# A chunk's size is a guess. Past this time, the sources that are left go back to the queue.
OVERTIME_SECONDS = 5 * TARGET_SECONDS
# How often a chunk is put off for a server that fails, before its files do.
ATTEMPTS_AT_A_SERVER = 4

# An item with the start of its row; or, for what cannot be read, the finished row alone.
Decoded = tuple[NewResult, Item | None]


class ChunkReader:
    def __init__(
        self,
        lease: Lease,
        options: MediaOptions,
        *,
        frames: bool,
        threads: int,
        stopped: Callable[[], bool],
        starting: Callable[[int, int], None],
        reused: Container[str],
        regular: Mapping[str, object],
        divisor: Divisor | None = None,
        defer: Defer | None = None,
        decoders: Decoders | None = None,
    ) -> None:
        self._lease, self._options, self._stopped = lease, options, stopped
        # A decoder's threads run ahead, so that a crash would be blamed on an earlier frame.
        self._frames, self._threads = frames, 1 if lease.suspects else threads
        self._starting = starting  # Is told the source's number and the frame that come next.
        self._reused, self._divisor, self._defer = reused, divisor, defer
        self._regular = regular  # Something true for each path that was last seen as a file.
        # Otherwise it goes file by file, so that the blame for a death finds its place.
        self._untroubled = not (lease.suspects or lease.expiries or lease.kept or lease.segment)
        self._decoders = decoders if self._untroubled else None
        self.after_reading: dict[str, str] = {}  # The fingerprints of the preloaded files.
        self.sources_read = 0
        self.splits: dict[int, list[Segment]] = {}  # By the source's number in its job.
        self.skipped: dict[str, str] = {}  # With the reason.

    def __iter__(self) -> Iterator[Decoded]:
        entries = self._decoders.ahead(self._read()) if self._decoders else self._read()
        # What was decoded ahead gets some more time, as it would have to be decoded again.
        last_call = perf_counter() + 2 * OVERTIME_SECONDS
        with closing(entries):
            for entry in entries:
                if self._stopped():
                    return
                if not isinstance(entry, Photo):
                    yield entry
                    continue
                source, number = entry.source, entry.number
                self._starting(number, -1)
                if item := entry.item():
                    yield self._begin(source, number, item, entry.seconds)
                else:  # The careful way meets the same fault, and names it.
                    self.after_reading.pop(source, None)
                    opening = open_source(self._lease.address(source))
                    again = self._open(source, number, opening, whole=True)
                    yield from cast(Iterator[Decoded], again)
                if entry.started and perf_counter() > last_call:
                    self._end_at(number + 1)
                    return

    def _end_at(self, stop: int) -> None:
        """Forget the sources that were read ahead, from that number on."""
        self.sources_read = stop - self._lease.start
        self.splits = {number: parts for number, parts in self.splits.items() if number < stop}
        for source in self._lease.sources[self.sources_read :]:
            self.skipped.pop(source, None)

    def _read(self) -> Generator[Decoded | Photo, None, None]:
        lease, reused = self._lease, self._reused
        deadline = perf_counter() + OVERTIME_SECONDS
        remote = [lease.address(s) for s in lease.sources if s[0] != "/" and s not in reused]
        photos: dict[str, Photo] = {}
        with closing(prefetch(remote)) as opened:
            for number, source in enumerate(lease.sources, lease.start):
                if self._untroubled and self.sources_read % preloading.FILES == 0:
                    photos = self._preload(number)
                if photo := photos.pop(source, None):
                    yield photo
                elif source not in reused:
                    opening = open_source(source) if source[0] == "/" else next(opened)[1]
                    yield from self._open(source, number, opening, whole=not self._decoders)
                self.sources_read += 1
                if self._stopped() or perf_counter() > deadline:
                    return

    def _preload(self, first: int) -> dict[str, Photo]:
        sources = self._lease.sources[self.sources_read : self.sources_read + preloading.FILES]
        numbers = {s: number for number, s in enumerate(sources, first) if self._regular.get(s)}
        numbers = {s: number for s, number in numbers.items() if self._named(s) is None}
        self._starting(first, -1)
        started = perf_counter()
        loaded = preloading.preload(numbers, self._options, self._divisor, self._defer)
        each = (perf_counter() - started) / len(sources)
        self.after_reading |= {source: version for source, (_, version) in loaded.items()}
        return {s: Photo(s, numbers[s], prepared, each) for s, (prepared, _) in loaded.items()}

    def _open(
        self, source: str, number: int, opening: AbstractContextManager[BinaryIO], *, whole: bool
    ) -> Iterator[Decoded | Photo]:
        """Unless it is to do the `whole` work, it leaves a photo's decoding to the caller."""
        kept, named = self._lease.kept.get(source, ()), self._named(source)
        try:
            self._starting(number, -1)
            started = perf_counter()
            with naming(source):
                if reason := crash_reason(self._lease, number, -1) or self._lost_too_often():
                    raise MediaError(reason)
                with opening as file:
                    options = self._options if named is None else _with_all_pages(self._options)
                    media = MediaFile(file, options, self._divisor, self._defer)
                    if not whole and named is None and (prepared := media.prepared()):
                        yield Photo(source, number, prepared, perf_counter() - started)
                        return
                    if media.is_video:
                        items = self._video_frames(file, source, number)
                    else:
                        pages = self._pages(media, number)
                        items = pages if named is None else _named_pages(pages, named)
                    for item in items:
                        # The others have their rows.
                        if item.index >= self._lease.next_frame and item.index not in kept:
                            yield self._begin(source, number, item, perf_counter() - started)
                        started = perf_counter()
        except MediaError as error:
            if error.transient and self._lease.attempts < ATTEMPTS_AT_A_SERVER:
                raise UnavailableError(str(error)) from None
            yield NewResult(source, -1, error.time, error=str(error)), None

    def _begin(self, source: str, number: int, item: Item, seconds: float) -> Decoded:
        row = NewResult(source, item.index, item.time, *item.size)
        row.decode_ms = milliseconds(seconds)
        if item.original:
            row.decode_scale = item.scale
        if self._lease.suspects and (reason := crash_reason(self._lease, number, item.index)):
            row.error = f"{redacted(source)}: {reason}"
            return row, None
        self._starting(number, item.index)
        return row, item

    def _lost_too_often(self) -> str | None:
        expiries = self._lease.expiries
        return (
            f"{expiries} workers fell silent on it" if expiries >= 2 * EXPIRIES_TO_SPLIT else None
        )

    def _named(self, source: str) -> frozenset[int] | None:
        return named_frames(self._lease.columns.get(source))

    def _before_decoding(self, number: int, index: int) -> None:
        """A decoder's crash is held against this one frame or page, and not the whole file."""
        if self._lease.suspects and (reason := crash_reason(self._lease, number, decoding(index))):
            raise MediaError(reason)
        self._starting(number, decoding(index))

    def _pages(self, media: MediaFile, number: int) -> Iterator[Item]:
        for item in media.items():
            yield item
            self._before_decoding(number, item.index + 1)

    def _video_frames(self, file: BinaryIO, source: str, number: int) -> Iterator[Item]:
        from skerry.worker.media.video import plan_segments, read_video  # Photos need no PyAV.

        segment, named = self._lease.segment, self._named(source)
        before = partial(self._before_decoding, number)
        if segment is None:
            segments = plan_segments(file, self._options, named=named, before=before)
            if len(segments) > 1 or sum(part["frames"] for part in segments) > SHORT_CLIP_FRAMES:
                self.splits[number] = segments
                return
            if not segments:
                self.skipped[source] = "the job's `video` options choose none of its frames"
                return
            segment = segments[0]
        yield from read_video(
            file,
            self._options,
            segment=segment,
            frames=self._frames,
            threads=self._threads,
            named=named,
            before=before,
        )


def _with_all_pages(options: MediaOptions) -> MediaOptions:
    images = options.images.model_copy(update={"pages": "all"})
    return options.model_copy(update={"images": images})


def _named_pages(pages: Iterator[Item], named: frozenset[int]) -> Iterator[Item]:
    """A lone image with a number is a frame that was saved by itself: the number is a column."""
    count, last, page = 0, max(named, default=-1), None
    for count, page in enumerate(pages, 1):
        if page.index in named:
            yield page
        if count > last:
            return
    if page is not None and count == len(named) == 1:
        yield page
    else:
        missing = min(index for index in named if index >= count)
        raise MediaError(f"the manifest names frame {missing}, but the file has only {count}")


def milliseconds(seconds: float) -> float:
    return int(seconds * 1e6) / 1000  # Quicker than `round`.
