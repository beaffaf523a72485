"""The first step: decodes chunks' items, and sets long videos aside for all workers to share."""

from bisect import bisect_left
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from time import perf_counter
from typing import BinaryIO, cast

from skerry.access.urls import is_remote, redacted
from skerry.errors import MediaError, UnavailableError
from skerry.schema.media_options import NO_FRAME_CHOSEN, MediaOptions
from skerry.storage.queue.chunk_sizes import LONGEST_SECONDS
from skerry.storage.queue.leases import Segment
from skerry.storage.results.result_rows import NewResult
from skerry.worker.jobs.chunk import Chunk, Work, milliseconds
from skerry.worker.jobs.read_ahead import Decoders, PendingImage, reading_ahead
from skerry.worker.media import preloading
from skerry.worker.media.items import Defer, Divisor, Item, Offer
from skerry.worker.media.reading import MediaFile, naming
from skerry.worker.media.sources.opening import open_source, prefetch

# So many frames or pages of one file are run on the spot, which saves opening it again.
SHORT_CLIP_FRAMES = 64
_LONGER_ON_DEVICE = 4  # Opening a video takes a core as long as a GPU takes for 50 frames.
_FIRST_PAGE = "first_page"  # The key of a segment that is the rest of an image's pages.
_EVERY_FRAME = "every_frame"  # The key of one that is a whole video.
# A chunk's size is a guess. Past this time, the sources that are left go back to the queue.
OVERTIME_SECONDS = 2 * LONGEST_SECONDS


@dataclass(frozen=True)
class Decoding:
    """How a job's files become items in this process."""

    options: MediaOptions
    frames: bool = False  # Whether the graph takes a video's frames unconverted.
    threads: int = 1  # For a video's decoder.
    divisor: Divisor | None = None
    defer: Defer | None = None
    offer: Offer | None = None
    decoders: Decoders | None = None
    stateful: bool = False  # Then each source of several frames is split, to be run in stages.
    has_networks: bool = False


Reader = Callable[[Chunk, Decoding], Iterable[Work]]


def read(
    chunks: Iterable[Chunk], decoding: Decoding, reader: Reader | None = None
) -> Generator[Work, None, None]:
    """Each chunk's items, and then its end. What cannot be read comes as a complete row."""
    for chunk in chunks:
        fresh = (source for source in chunk.lease.sources if source not in chunk.reuse.taken)
        with reading_ahead(list(map(chunk.lease.address, fresh))):
            yield from (reader or ChunkReader)(chunk, decoding)
        yield Work(chunk, None)


def all_of(segments: list[Segment]) -> Segment:
    """One segment in the place of all that a source was split into."""
    return segments[0] if len(segments) == 1 else {_EVERY_FRAME: True}


class ChunkReader:
    def __init__(self, chunk: Chunk, decoding: Decoding) -> None:
        self._chunk, self._lease, self._guard = chunk, chunk.lease, chunk.guard
        self._decoding = decoding
        # Only whole files are read ahead, none of whose frames has a row yet.
        self._ahead = chunk.guard.may_read_ahead and not (chunk.lease.kept or chunk.lease.segment)
        self._decoders = decoding.decoders if self._ahead else None
        self._may_leave: float | None = None

    def __iter__(self) -> Iterator[Work]:
        entries = self._decoders.ahead(self._read()) if self._decoders else self._read()
        # What was decoded ahead gets some more time, as it would have to be decoded again.
        last_call = perf_counter() + 2 * OVERTIME_SECONDS
        with closing(entries):
            for entry in entries:
                if self._chunk.lost.is_set():
                    return
                if not isinstance(entry, PendingImage):
                    yield entry
                    if self._leaves_segment(entry):
                        self._chunk.unfinished = True
                        return
                    continue
                source, number = entry.source, entry.number
                self._guard.reading(number)
                if item := entry.item():
                    yield self._begin(source, number, item, entry.seconds)
                else:  # The careful way meets the same fault, and names it.
                    self._chunk.after_reading.pop(source, None)
                    opening = open_source(self._lease.address(source))
                    again = self._open(source, number, opening, whole=True)
                    yield from cast(Iterator[Work], again)
                is_over = self._chunk.full or perf_counter() > last_call
                if entry.started and (is_over or self._chunk.gives_way()):
                    self._end_at(number + 1)
                    return

    def _leaves_segment(self, after: Work) -> bool:
        """To go on is to decode again up to here, so it first works as long as that took."""
        if self._lease.segment is None or after.row is None or after.row.frame < 0:
            return False
        if after.row.frame < self._lease.next_frame:  # It is replayed, and gains nothing yet.
            return self._chunk.gives_way(to_jobs=False)
        moment = perf_counter()
        if self._may_leave is None:
            self._may_leave = moment + (
                moment - self._chunk.started if self._lease.next_frame else 0
            )
        return self._chunk.gives_way(to_jobs=moment >= self._may_leave)

    def _end_at(self, stop: int) -> None:
        """Forget the sources that were read ahead, from that number on."""
        chunk = self._chunk
        chunk.sources_read = bisect_left(self._lease.numbers, stop)
        chunk.splits = {number: parts for number, parts in chunk.splits.items() if number < stop}
        for source in self._lease.sources[chunk.sources_read :]:
            chunk.skipped.pop(source, None)

    def _read(self) -> Generator[Work | PendingImage, None, None]:
        chunk, lease, reused = self._chunk, self._lease, self._chunk.reuse.taken
        deadline = perf_counter() + OVERTIME_SECONDS
        remote = [lease.address(s) for s in lease.sources if s[0] != "/" and s not in reused]
        images: dict[str, PendingImage] = {}
        with closing(prefetch(remote)) as opened:
            for number, source in zip(lease.numbers, lease.sources, strict=False):
                if self._ahead and chunk.sources_read % preloading.FILES == 0:
                    images = self._preload(number)
                if image := images.pop(source, None):
                    yield image
                elif source not in reused:
                    opening = open_source(source) if source[0] == "/" else next(opened)[1]
                    yield from self._open(source, number, opening, whole=not self._decoders)
                chunk.sources_read += 1
                if chunk.lost.is_set() or chunk.full or perf_counter() > deadline:
                    return
                if chunk.gives_way():
                    return

    def _preload(self, first: int) -> dict[str, PendingImage]:
        chunk, how = self._chunk, self._decoding
        sources = self._lease.sources[chunk.sources_read : chunk.sources_read + preloading.FILES]
        regular = chunk.reuse.before  # A path with a fingerprint was last seen as a file.
        numbered = zip(self._lease.numbers[chunk.sources_read :], sources, strict=False)
        numbers = {s: number for number, s in numbered if regular.get(s)}
        numbers = {s: n for s, n in numbers.items() if self._lease.named_frames(s) is None}
        self._guard.reading(first)
        started = perf_counter()
        loaded = preloading.preload(numbers, how.options, how.divisor, how.defer)
        each = (perf_counter() - started) / len(sources)
        chunk.after_reading |= {source: version for source, (_, version) in loaded.items()}
        return {
            s: PendingImage(s, numbers[s], prepared, each) for s, (prepared, _) in loaded.items()
        }

    def _open(
        self, source: str, number: int, opening: AbstractContextManager[BinaryIO], *, whole: bool
    ) -> Iterator[Work | PendingImage]:
        """Unless it is to do the `whole` work, it leaves an image's decoding to the caller."""
        how = self._decoding
        named = self._lease.named_frames(source)
        try:
            started = perf_counter()
            with naming(source):
                self._guard.opening(number)
                with opening as file:
                    options = how.options if named is None else _with_all_pages(how.options)
                    media = MediaFile(file, options, how.divisor, how.defer)
                    if not whole and named is None and (prepared := media.prepared()):
                        yield PendingImage(source, number, prepared, perf_counter() - started)
                        return
                    segment = self._lease.segment
                    if segment is not None and media.is_video == (_FIRST_PAGE in segment):
                        raise MediaError("it was replaced by another kind of file during the job")
                    if media.is_video:
                        items = self._video_frames(file, source, number)
                    else:
                        pages = self._pages(media, number)
                        pages = pages if named is None else _named_pages(pages, named)
                        items = self._share_of(pages, number)
                    for item in items:
                        if self._is_wanted(source, item.index):
                            yield self._begin(source, number, item, perf_counter() - started)
                        started = perf_counter()
        except MediaError as error:
            self._guard.unreadable(error)
            yield Work(self._chunk, NewResult(source, -1, error.time, error=str(error)))

    def _is_wanted(self, source: str, frame: int) -> bool:
        """The others have their rows."""
        return frame >= self._lease.next_frame and frame not in self._lease.kept.get(source, ())

    def _begin(self, source: str, number: int, item: Item, seconds: float) -> Work:
        row = NewResult(source, item.index, item.time, *item.size)
        row.shown_at = item.shown_at
        row.decode_ms = milliseconds(seconds)
        if item.original:
            row.decode_scale = item.scale
        if reason := self._guard.running(number, item.index):
            row.error = f"{redacted(source)}: {reason}"
            return Work(self._chunk, row)
        return Work(self._chunk, row, item)

    def _pages(self, media: MediaFile, number: int) -> Iterator[Item]:
        for item in media.items():
            yield item
            self._guard.decoding(number, item.index + 1)

    def _share_of(self, pages: Iterator[Item], number: int) -> Iterator[Item]:
        """Pages cannot be counted beforehand. Those past the first few become one segment."""
        if segment := self._lease.segment:
            yield from (page for page in pages if page.index >= segment[_FIRST_PAGE])
            return
        if self._decoding.stateful:
            first = list(islice(pages, 1))
            if _has_more(pages):
                self._chunk.splits[number] = [{_FIRST_PAGE: 0}]
            else:
                yield from first
            return
        yield from islice(pages, SHORT_CLIP_FRAMES)
        if page := next(pages, None):
            self._chunk.splits[number] = [{_FIRST_PAGE: page.index}]

    def _video_frames(self, file: BinaryIO, source: str, number: int) -> Iterator[Item]:
        # Images need no PyAV.
        from skerry.worker.media.video import (
            NETWORK_SECONDS,
            SEGMENT_FRAMES,
            Costs,
            plan_segments,
            read_video,
        )

        how = self._decoding
        segment, named = self._lease.segment, self._lease.named_frames(source)
        before = partial(self._guard.decoding, number)
        if segment is None:
            costs = Costs(NETWORK_SECONDS * how.has_networks, is_remote(source))
            size = SEGMENT_FRAMES * (_LONGER_ON_DEVICE if how.offer and how.offer.decoder() else 1)
            segments = plan_segments(
                file, how.options, target=size, named=named, before=before, costs=costs
            )
            is_long = sum(part["frames"] for part in segments) > SHORT_CLIP_FRAMES
            if len(segments) > 1 or is_long or (segments and how.stateful):
                self._chunk.splits[number] = segments
                return
            if not segments:
                self._chunk.skipped[source] = NO_FRAME_CHOSEN
                return
            segment = segments[0]
        yield from read_video(
            file,
            how.options,
            segment=None if _EVERY_FRAME in segment else segment,
            frames=how.frames,
            # A decoder's threads run ahead, so that a crash would be blamed on an earlier frame.
            threads=1 if self._guard.one_at_a_time else how.threads,
            named=named,
            before=before,
            offer=how.offer,
        )


def _has_more(pages: Iterator[Item]) -> bool:
    """A page that cannot be read counts. Whoever reads them all meets the fault in its place."""
    try:
        return next(pages, None) is not None
    except UnavailableError:
        raise
    except Exception:
        return True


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
