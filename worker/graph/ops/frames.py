"""Ops that read frames, and that ask for a size."""

from typing import TypeVar

from skerry.worker.graph.frames import VideoFrame
from skerry.worker.graph.registry import op
from skerry.worker.graph.values import Image, OneRect, OneSize, Opaque, Tensor

Copied = TypeVar("Copied", bound=Tensor | VideoFrame)


@op("frame_bgr")
def frame_bgr(frame: VideoFrame) -> Image:
    """The frame as a BGR image. NV12 is read as limited-range BT.601."""
    return Image(width=frame.width, height=frame.height, channels=3, dtype="uint8")


@op("size")
def size(value: Image | VideoFrame | OneRect) -> OneSize:
    """The (width, height) of an image, a frame or a rect."""
    return Opaque(of="size")


@op("copy")
def copy(value: Copied) -> Copied:
    """The same image, tensor or frame."""
    return value
