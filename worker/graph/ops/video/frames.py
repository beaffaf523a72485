"""Ops that read frames, and that ask for a size."""

from typing import TypeVar

from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.registry import op, require
from skerry.worker.graph.ir.traits import Traits, always
from skerry.worker.graph.ir.values import Image, OneRect, OneSize, Opaque, Tensor

Copied = TypeVar("Copied", bound=Tensor | VideoFrame)


@op("frame_bgr", geometry="keeps")
@Traits(scale_free=always)
def frame_bgr(frame: VideoFrame) -> Image:
    """The frame as a BGR image. NV12 is read as limited-range BT.601."""
    return Image(width=frame.width, height=frame.height, channels=3, dtype="uint8")


@op("frame_y", geometry="keeps")
@Traits(scale_free=always)
def frame_y(frame: VideoFrame) -> Image:
    """The frame's luma plane. That of a BGR frame is limited-range BT.601, as in NV12."""
    return Image(width=frame.width, height=frame.height, channels=1, dtype="uint8")


@op("frame_uv", geometry="stretches")
def frame_uv(frame: VideoFrame) -> Image:
    """The frame's chroma as in NV12: two channels at half the size. A GRAY frame gives 127."""
    require(
        frame.width % 2 == 0 and frame.height % 2 == 0,
        f"frame must have an even width and height, got {frame}",
    )
    return Image(width=frame.width // 2, height=frame.height // 2, channels=2, dtype="uint8")


@op("size", geometry="keeps")
@Traits(reads="size", rescales=True)
def size(value: Image | VideoFrame | OneRect) -> OneSize:
    """The (width, height) of an image, a frame or a rect."""
    return Opaque(of="size")


@op("copy", geometry="keeps")
@Traits(identity=True, scale_free=always, keeps_numbers=always)
def copy(value: Copied) -> Copied:
    """The same image, tensor or frame."""
    return value
