"""Ops about a frame's place in a stream."""

from typing import TypeVar

from skerry.worker.graph.frames import VideoFrame
from skerry.worker.graph.registry import op
from skerry.worker.graph.values import Array, OneFloat, OneInt, Opaque, Scalar, Tensor

Anything = Tensor | VideoFrame | Scalar | Array | Opaque
Passed = TypeVar("Passed", bound=Tensor | VideoFrame)


@op("desync")
def desync(value: Passed) -> Passed:
    """Mark the start of a branch that need not keep up. A single run gives the same value."""
    return value


@op("frame_index")
def frame_index(value: Anything) -> OneInt:
    """The number of the frame that the value comes from. A single run gives 0."""
    return Opaque(of="int")


@op("frame_time")
def frame_time(value: Anything) -> OneFloat:
    """The time in seconds of the frame that the value comes from. A single run gives 0.0."""
    return Opaque(of="float")
