"""Names an item of a job that is to be read again. `originals` reads it, in another process."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Self

from skerry.access.policy import AccessPolicy, narrowest
from skerry.errors import MediaError, NotFoundError
from skerry.schema.media_options import MediaOptions
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.results.origins import Origin

UNKNOWN_SIZE = (0, 0)  # Of a file that no job has read.


class UnshowableError(MediaError):
    """A file is there, but gives no image."""

    http_status = 409


@dataclass(frozen=True)
class Reading:
    """How a job read its files, and how far they may be looked for now."""

    options: MediaOptions
    policy: AccessPolicy | None

    @classmethod
    def of(cls, database: Database, job_id: str, policy: AccessPolicy | None) -> Self:
        spec, own = jobs.spec_of(database, job_id), jobs.policy_of(database, job_id)
        options = MediaOptions(**{name: getattr(spec, name) for name in MediaOptions.model_fields})
        return cls(options, narrowest(own, policy))


@dataclass(frozen=True)
class SourceImage:
    """An item's image, as its source has it."""

    origin: Origin
    reading: Reading
    frame: int
    size: tuple[int, int]  # As its row has it.
    side: int | None = None  # The most that the longer side may be.

    @classmethod
    def of(
        cls, origin: Origin, reading: Reading, frame: int, width: int | None, height: int | None
    ) -> Self:
        if frame < 0:
            raise NotFoundError(f"cannot show {origin.source}: the job could not read it")
        if not (width and height):
            raise NotFoundError(f"cannot show {origin.source}: its shape is not an image's")
        return cls(origin, reading, frame, (width, height))


@dataclass(frozen=True)
class NewVersion:
    """A file to write from a source's pictures, in the source's format."""

    origin: Origin
    reading: Reading
    parts: Sequence[tuple[str, Sequence[int]]]  # Each artifact, and the frames or page in it.
    out: Path
    is_video: bool
    hides: bool  # Whether the pictures are made to hide something.
    keep_metadata: bool


def with_square_pixels(size: tuple[int, int], pixel_aspect: Fraction) -> tuple[int, int]:
    """The size at which a player shows a frame. No side shrinks, so no detail is lost."""
    ratio = float(pixel_aspect)
    return round(size[0] * max(ratio, 1)), round(size[1] / min(ratio, 1))
