"""Between running and committing: encodes the pictures of a video's frames as pieces of video."""

from collections.abc import Iterable, Iterator
from typing import Any

from skerry.access.urls import redacted
from skerry.errors import UnavailableError, cause
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.worker.jobs.chunk import Work

# A piece costs a keyframe, so it ends where the source has one too, unless that is very far off.
FEWEST_FRAMES = 120
MOST_FRAMES = 3600
MOST_BYTES = 64 << 20


def store_pictures(stream: Iterable[Work], artifacts: ArtifactStore) -> Iterator[Work]:
    """In order. A frame's row names its piece, so it waits until that is stored."""
    stretch: _Stretch | None = None
    for work in stream:
        if stretch and not stretch.takes(work):
            yield from stretch.stored(artifacts)
            stretch = None
        if work.pictures or stretch:
            stretch = stretch or _Stretch()
            stretch.add(work)
        else:
            yield work
    if stretch:
        yield from stretch.stored(artifacts)


class _Stretch:
    """Rows of one source that follow each other, and a piece for each output of pictures."""

    def __init__(self) -> None:
        self._held: list[Work] = []
        self._pieces: dict[str, Any] = {}
        self._values: dict[str, list[dict[str, Any]]] = {}
        self._source_bytes = 0
        self._fault: Exception | None = None

    def takes(self, work: Work) -> bool:
        row, last, count = work.row, self._held[-1].row, len(self._held)
        # No piece spans a frame that a retry will bring, or that an earlier attempt has brought.
        if not (row and last and row.source == last.source) or row.error:
            return False
        kept = work.chunk.lease.kept.get(row.source)
        if kept and any(frame in kept for frame in range(last.frame + 1, row.frame)):
            return False
        if count >= MOST_FRAMES or (count >= FEWEST_FRAMES and work.coding and work.coding.is_key):
            return False
        return all(
            piece.size == image.shape[1::-1] and piece.length < MOST_BYTES
            for name, image in (work.pictures or {}).items()
            if (piece := self._pieces.get(name))
        )

    def add(self, work: Work) -> None:
        from skerry.worker.media.writing.pieces import Piece  # Photos need not wait for PyAV.

        self._held.append(work)
        pictures, work.pictures = work.pictures, None
        if not (pictures and work.coding and work.row and work.row.outputs) or self._fault:
            return
        self._source_bytes += work.coding.length
        try:
            for name, image in pictures.items():
                if name not in self._pieces:
                    self._pieces[name] = Piece(work.coding, image.shape[1::-1])
                piece = self._pieces[name]
                shape = [*image.shape[:2], 3]
                value = {"artifact": "", "shape": shape, "dtype": "uint8", "index": piece.frames}
                piece.add(image)
                work.row.outputs[name] = value
                self._values.setdefault(name, []).append(value)
        except Exception as error:  # FFmpeg refuses some sizes, in errors of several types.
            self._fault = error

    def stored(self, artifacts: ArtifactStore) -> Iterator[Work]:
        try:
            if self._fault:
                raise self._fault
            self._store(artifacts)
        except UnavailableError:
            raise
        except Exception as error:
            for row in (work.row for work in self._held if work.row and not work.row.error):
                problem = f"its picture cannot be encoded: {cause(error)}"
                row.outputs, row.error = None, f"{redacted(row.source)}: {problem}"
        for work in self._held[:-1]:
            work.is_midway = True
        yield from self._held

    def _store(self, artifacts: ArtifactStore) -> None:
        first = self._held[0]
        assert first.row is not None, "a stretch begins with a picture"
        pixels = (first.row.width or 1) * (first.row.height or 1)
        for name, piece in self._pieces.items():
            enlarged = max(1, piece.size[0] * piece.size[1] / pixels)
            data = piece.finish(self._source_bytes * enlarged, first.chunk.guard.between_items)
            location = artifacts.put(data, piece.suffix)
            for value in self._values[name]:
                value["artifact"] = location
