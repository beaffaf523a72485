"""A picture that is left for a device to decode."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False)
class Encoded:
    """A baseline JPEG that the CPU's decoder has found whole. It stands for an 8-bit BGR image."""

    data: bytes = field(repr=False)
    shape: tuple[int, int, int]  # Once it is upright.
    orientation: int  # As in EXIF.
    on_host: Callable[[], Any]  # Decodes it upright on the CPU.
    decoder: str | None = None  # Set by the device that has decoded it.
