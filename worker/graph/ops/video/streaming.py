"""Ops about a frame's place in a stream."""

from typing import Annotated, TypeVar

from pydantic import Field

from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.registry import op
from skerry.worker.graph.ir.traits import Traits, always
from skerry.worker.graph.ir.values import Array, OneFloat, OneInt, Opaque, Scalar, Tensor
from skerry.worker.graph.ops.rules import Count

Anything = Tensor | VideoFrame | Scalar | Array | Opaque
Name = Annotated[str, Field(pattern=r"^[\w .-]{1,200}$")]
Passed = TypeVar("Passed", bound=Anything)


@op("desync", geometry="keeps")
@Traits(identity=True, keeps_numbers=always)
def desync(value: Passed, *, every: Count = 1, branch: Name | None = None) -> Passed:
    """Start a branch that may lag behind a live stream, and that runs on every n-th frame at most.

    Calls that give the same `branch` name start one branch together.
    """
    return value


@op("frame_index", geometry="keeps")
@Traits(reads="nothing")
def frame_index(value: Anything) -> OneInt:
    """The number of the frame that the value comes from. A single run gives 0."""
    return Opaque(of="int")


@op("frame_time", geometry="keeps")
@Traits(reads="nothing")
def frame_time(value: Anything) -> OneFloat:
    """The time in seconds of the frame that the value comes from. A single run gives 0.0."""
    return Opaque(of="float")
