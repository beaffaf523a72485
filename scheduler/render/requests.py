"""What a decoding process can be asked for. For a `SourceImage` it gives a JPEG."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from skerry.scheduler.render.scenes import Scene
from skerry.schema.detections import Detection
from skerry.worker.interface.items import NewVersion, SourceImage


@dataclass(frozen=True)
class Mask:
    """An output as a coloured PNG."""

    name: str
    value: Any  # As its row has it.
    side: int | None = None


@dataclass(frozen=True)
class PixelAspect:
    """The width of an item's pixels over their height, as text such as `4/3`."""

    source: SourceImage


@dataclass(frozen=True)
class OutputImage:
    """An output that is shown in the place of its source."""

    name: str
    value: Any  # As its row has it.
    pixel_aspect: Fraction


@dataclass(frozen=True)
class Annotated:
    """An item with results drawn on it: a JPEG, or with a `canvas` that many RGB pixels."""

    source: SourceImage
    detections: list[Detection]
    masks: list[Mask]
    canvas: tuple[int, int] | None = None
    output: OutputImage | None = None
    scene: Scene | None = None


@dataclass(frozen=True)
class WithSound:
    """Copies an MP4 that shows a source from `start` seconds on, with the sound of that stretch."""

    source: SourceImage
    silent: Path
    out: Path
    start: float


Request = SourceImage | Mask | PixelAspect | Annotated | WithSound | NewVersion
