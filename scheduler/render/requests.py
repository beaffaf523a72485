"""What a decoding process can be asked for."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

from skerry.access.policy import AccessPolicy, narrowest
from skerry.errors import MediaError, NotFoundError
from skerry.schema.detections import Detection
from skerry.schema.media_options import MediaOptions
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.results.origins import Origin


class UnshowableError(MediaError):
    """A file is there, but gives no picture."""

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
class Picture:
    """An item as a JPEG."""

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
            raise NotFoundError(f"cannot show {origin.source}: its shape is not a picture's")
        return cls(origin, reading, frame, (width, height))


@dataclass(frozen=True)
class Mask:
    """An output as a coloured PNG."""

    name: str
    value: Any  # As its row has it.
    side: int | None = None


@dataclass(frozen=True)
class PixelAspect:
    """The width of an item's pixels over their height, as text such as `4/3`."""

    picture: Picture


@dataclass(frozen=True)
class OutputImage:
    """An output that is shown in the place of its source."""

    name: str
    value: Any  # As its row has it.
    pixel_aspect: Fraction


@dataclass(frozen=True)
class Annotated:
    """An item with results drawn on it: a JPEG, or with a `canvas` that many RGB pixels."""

    picture: Picture
    detections: list[Detection]
    masks: list[Mask]
    canvas: tuple[int, int] | None = None
    output: OutputImage | None = None


Order = Picture | Mask | PixelAspect | Annotated


def with_square_pixels(size: tuple[int, int], pixel_aspect: Fraction) -> tuple[int, int]:
    """The size at which a player shows a frame. No side shrinks, so no detail is lost."""
    ratio = float(pixel_aspect)
    return round(size[0] * max(ratio, 1)), round(size[1] / min(ratio, 1))
