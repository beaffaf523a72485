"""Video frames in the format that a decoder or a camera gives them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skerry._internal.validation import quote, suggest
from skerry.errors import GraphError
from skerry.worker.graph.ir.elements import sketch
from skerry.worker.graph.ir.sizes import known, spell
from skerry.worker.graph.ir.values import Value, size_or_unknown

# Each format's planes, as a message describes them.
FORMATS = {
    "BGR": "one plane, height x width x 3",
    "NV12": "two planes: Y, height x width with both even, and UV, height/2 x width/2 x 2",
    "GRAY": "one plane, height x width",
}


def _check_format(format: str) -> None:
    if not isinstance(format, str) or format not in FORMATS:
        raise GraphError(f"unknown frame format {quote(format)}{suggest(format, FORMATS)}")


class Frame:
    """The data of a video frame, for an input that is a `VideoFrame`.

    Args:
        format: "BGR", "NV12" or "GRAY".
        planes: Its uint8 arrays. BGR has one of height x width x 3, and GRAY one of height x width.
            NV12 has Y, height x width with both even, and UV, height/2 x width/2 x 2.

    Raises:
        GraphError: The format is unknown, or the planes do not fit it.

    Example:
        >>> skerry.Frame("GRAY", [numpy.zeros((480, 640), "uint8")])
        <Frame GRAY 640x480>
    """

    def __init__(self, format: str, planes: Sequence[Any]) -> None:
        _check_format(format)
        self.format = format
        self.planes = tuple(planes) if isinstance(planes, list | tuple) else (planes,)
        if not self._fits():
            given = " and ".join(map(sketch, self.planes)) or "none"
            raise GraphError(f"a {format} frame has {FORMATS[format]}, in uint8; got {given}")

    def _fits(self) -> bool:
        if not self.planes or not all(
            isinstance(plane, np.ndarray)
            and plane.dtype == np.uint8
            and plane.ndim > 1
            and plane.size
            for plane in self.planes
        ):
            return False
        height, width = self.height, self.width
        wanted = {
            "BGR": [(height, width, 3)],
            "NV12": [(height, width), (height / 2, width / 2, 2)],
            "GRAY": [(height, width)],
        }
        return bool([plane.shape for plane in self.planes] == wanted[self.format])

    @property
    def width(self) -> int:
        """In pixels."""
        return int(self.planes[0].shape[1])

    @property
    def height(self) -> int:
        """In pixels."""
        return int(self.planes[0].shape[0])

    def __repr__(self) -> str:
        return f"<Frame {self.format} {self.width}x{self.height}>"


class VideoFrame(Value):
    """A placeholder for a `Frame`. The graph need not know in which format it will come.

    Args:
        name: Makes it an input of a graph. A shape rule gives none.
        format: "BGR", "NV12" or "GRAY". By default, any.
        width: In pixels. By default, any.
        height: Likewise.

    Raises:
        GraphError: The format is unknown.
    """

    kind = "frame"

    def __init__(
        self,
        name: str | None = None,
        *,
        format: str = "",
        width: int | None = None,
        height: int | None = None,
    ) -> None:
        super().__init__(name)
        if format:
            _check_format(format)
        self.format = format
        self.width, self.height = size_or_unknown(width), size_or_unknown(height)

    @property
    def exact(self) -> bool:
        return bool(self.format) and known(self.width, self.height)

    def bare(self) -> "VideoFrame":
        return VideoFrame()

    def read(self, data: Any) -> Frame:
        if not isinstance(data, Frame):
            raise ValueError(f"must be a skerry.Frame, got {sketch(data)}")
        same_size = (self.width, self.height) == (data.width, data.height)
        if not same_size or self.format not in ("", data.format):
            raise ValueError(f"must be {self}, got {self.describe(data)}")
        return data

    def describe(self, data: Any) -> "VideoFrame":
        return VideoFrame(format=data.format, width=data.width, height=data.height)

    def __str__(self) -> str:
        sized = known(self.width) or known(self.height)
        size = spell((self.height, self.width)) if sized else ""
        return " ".join(filter(None, (self.kind, size, self.format)))
