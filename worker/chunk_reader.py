"""Decodes the items of a leased chunk, and sets long videos aside for all workers to share."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from time import perf_counter
from typing import BinaryIO

from skerry.errors import MediaError, UnavailableError
from skerry.media_options import MediaOptions
from skerry.remote import redacted
from skerry.storage.chunks import EXPIRIES_TO_SPLIT, TARGET_SECONDS, Lease
from skerry.storage.recovery import verdict
from skerry.storage.results import NewResult
from skerry.worker.media import preloading
from skerry.worker.media.items import Defer, Divisor, Item
from skerry.worker.media.opening import open_source, prefetch
from skerry.worker.media.reading import MediaFile, Segment, naming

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
    ) -> None:
        self._lease, self._options, self._stopped = lease, options, stopped
        self._frames, self._threads = frames, threads
        self._starting = starting  # Is told the source's number and the frame that come next.
        self._reused, self._divisor, self._defer = reused, divisor, defer
        self._regular = regular  # Something true for each path that was last seen as a file.
        self._preloaded: dict[str, preloading.Preloaded] = {}
        self._preload_seconds = 0.0  # For each of them.
        self.after_reading: dict[str, str] = {}  # The fingerprints of those that were.
        self.sources_read = 0
        self.splits: dict[int, list[Segment]] = {}  # By the source's number in its job.
        self.skipped: dict[str, str] = {}  # With the reason.

    def __iter__(self) -> Iterator[Decoded]:
        lease, reused, stopped = self._lease, self._reused, self._stopped
        deadline = perf_counter() + OVERTIME_SECONDS
        remote = [lease.address(s) for s in lease.sources if s[0] != "/" and s not in reused]
        with closing(prefetch(remote)) as opened:
            for index, source in enumerate(lease.sources):
                if index % preloading.FILES == 0:
                    self._preload(lease.sources[index : index + preloading.FILES])
                if source in self._preloaded and (decoded := self._decode_preloaded(source)):
                    yield decoded
                elif source not in reused:
                    opening = open_source(source) if source[0] == "/" else next(opened)[1]
                    for decoded in self._decode(source, opening):
                        if stopped():
                            return
                        yield decoded
                self.sources_read += 1
                if stopped() or perf_counter() > deadline:
                    return

    def _preload(self, sources: Sequence[str]) -> None:
        """A chunk that has met trouble goes file by file, so that the blame finds its place."""
        lease = self._lease
        if lease.suspects or lease.expiries or lease.kept or lease.segment is not None:
            return
        if paths := [source for source in sources if self._regular.get(source)]:
            self._starting(lease.start + self.sources_read, -1)
            started = perf_counter()
            self._preloaded = preloading.preload(paths, self._options, self._divisor, self._defer)
            self._preload_seconds = (perf_counter() - started) / len(paths)

    def _decode_preloaded(self, source: str) -> Decoded | None:
        number = self._lease.start + self.sources_read
        decode, fingerprint = self._preloaded.pop(source)
        self._starting(number, -1)
        started = perf_counter() - self._preload_seconds
        try:
            item = decode()
        except Exception:  # `_decode` meets the same fault, and names it.
            return None
        self.after_reading[source] = fingerprint
        return self._begin(source, number, item, started)

    def _decode(self, source: str, opening: AbstractContextManager[BinaryIO]) -> Iterator[Decoded]:
        number = self._lease.start + self.sources_read
        kept = self._lease.kept.get(source, ())
        try:
            self._starting(number, -1)
            started = perf_counter()
            with naming(source):
                if guilt := verdict(self._lease, number, -1) or self._lost_too_often():
                    raise MediaError(guilt)
                with opening as file:
                    media = MediaFile(file, self._options, self._divisor, self._defer)
                    several = media.is_video or self._options.images.pages != "first"
                    for item in self._items(media):
                        # The others have their rows.
                        if item.index >= self._lease.next_frame and item.index not in kept:
                            yield self._begin(source, number, item, started)
                        if several:
                            self._starting(number, -1)
                        started = perf_counter()
        except MediaError as error:
            if error.passing and self._lease.attempts < ATTEMPTS_AT_A_SERVER:
                raise UnavailableError(str(error)) from None
            yield NewResult(source, -1, error.time, error=str(error)), None

    def _begin(self, source: str, number: int, item: Item, started: float) -> Decoded:
        row = NewResult(source, item.index, item.time, *item.size)
        row.decode_ms = milliseconds_since(started)
        if item.original:
            row.decode_scale = item.scale
        if self._lease.suspects and (guilt := verdict(self._lease, number, item.index)):
            row.error = f"{redacted(source)}: {guilt}"
            return row, None
        self._starting(number, item.index)
        return row, item

    def _lost_too_often(self) -> str | None:
        expiries = self._lease.expiries
        return (
            f"{expiries} workers fell silent on it" if expiries >= 2 * EXPIRIES_TO_SPLIT else None
        )

    def _items(self, media: MediaFile) -> Iterator[Item]:
        segment = self._lease.segment
        if media.is_video and segment is None:
            segments = media.segments()
            if len(segments) > 1 or sum(part["frames"] for part in segments) > SHORT_CLIP_FRAMES:
                self.splits[self._lease.start + self.sources_read] = segments
                return
            if not segments:
                source = self._lease.sources[self.sources_read]
                self.skipped[source] = "the job's `video` options choose none of its frames"
                return
            segment = segments[0]
        yield from media.items(segment, frames=self._frames, threads=self._threads)


def milliseconds_since(started: float) -> float:
    return int((perf_counter() - started) * 1e6) / 1000  # Quicker than `round`.
