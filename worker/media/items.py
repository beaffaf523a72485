"""What reading a source gives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from skerry.worker.graph.backend import VideoDecoder
from skerry.worker.graph.ir.frames import Frame

# From an upright image's width and height, the most by which it may shrink: 1, 2, 4 or 8.
Divisor = Callable[[int, int], int]
# Whether a JPEG that a device could decode should be left `Encoded`.
Defer = Callable[[], bool]


class Offer(NamedTuple):
    """A device's decoder of video."""

    decoder: Callable[[], VideoDecoder | None]  # For as long as the graph gains from it.
    is_trusted: bool  # To find damage alone. It misses some that the CPU finds.


class Coding(NamedTuple):
    """How a video stores a frame. A new version of the video follows it."""

    container: str
    codec: str
    rate: Fraction  # The usual number of frames in a second.
    pixel_aspect: Fraction  # Width over height, in the upright frame.
    is_key: bool  # Whether it is the first that was taken since a keyframe.
    length: int  # The bytes that were decoded since the frame before.


@dataclass(frozen=True)
class Item:
    """A photo, a page, a video's frame or a tensor."""

    image: Any  # Upright, and by default 8-bit BGR. None if `frame` was asked for in its place.
    index: int = 0
    time: float | None = None  # Seconds since a video's first frame.
    frame: Frame | None = None
    scale: float = 1.0  # Below 1, `image` was decoded smaller than the `original` size.
    original: tuple[int, int] | None = None
    columns: Mapping[str, Any] | None = None  # Its source's, in a job whose graph reads some.
    coding: Coding | None = None  # Of a video's frame.
    carried: Mapping[str, Any] | None = None  # The values that an earlier stage has stored for it.
    shown_at: float = 0.0  # Seconds since an animated image's first frame.

    @property
    def moment(self) -> float:
        """Its time for nodes that keep state. All the pages of a document have 0."""
        return self.shown_at if self.time is None else self.time

    @property
    def size(self) -> tuple[int, int] | tuple[None, None]:
        """The width and height, which only an image has."""
        if self.original is not None:
            return self.original
        if self.frame is not None:
            return self.frame.width, self.frame.height
        shape = self.image.shape
        is_image = len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
        return (shape[1], shape[0]) if is_image else (None, None)


class Prepared(NamedTuple):
    """A file's one item, all but decoded."""

    decode: Callable[[], Item]  # It may raise anything. `MediaFile.items` has words for the fault.
    pixels: int | None = None
    is_left: bool = False  # To a device, so that `decode` has nothing to do.
