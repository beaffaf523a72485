"""Ops that run a network. The graph holds only its tag; the model is bound when compiling."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.registry import op, require
from skerry.worker.graph.ir.signature import NETWORK
from skerry.worker.graph.ir.sizes import UNKNOWN, known
from skerry.worker.graph.ir.traits import Traits
from skerry.worker.graph.ir.values import (
    Array,
    Image,
    OneRect,
    Opaque,
    Rects,
    Tensor,
    Tensors,
    Value,
)

Tag = Annotated[Any, NETWORK]
Outputs = (
    Annotated[int, Field(ge=1, le=256)]
    | Annotated[tuple[str, ...], Field(min_length=1, max_length=256)]
)
# One value, or a tuple of as many as `outputs` asks for.
EachOutput = Annotated[Any, Tensor()]
ArrayForEachOutput = Annotated[Any, Array(of="tensor")]


def _count(params: Mapping[str, Any]) -> int:
    outputs = params["outputs"]
    return outputs if isinstance(outputs, int) else len(outputs)


def region_of(image: Image | VideoFrame) -> Value:
    return (
        image.changed(width=UNKNOWN, height=UNKNOWN) if isinstance(image, Image) else image.bare()
    )


@op("infer", count=_count, geometry="stretches")
def infer(network: Tag, /, *inputs: Tensor | VideoFrame, outputs: Outputs = 1) -> EachOutput:
    """Run a network on one value for each of its inputs.

    An image or a frame is resized and laid out for the model; a tensor passes untouched. `outputs`
    is the number of the model's outputs, or the names of those wanted.
    """
    return tuple(network.describe(inputs, outputs))


@op("infer_roi", count=_count, geometry="moves")
@Traits(cuts=True)
def infer_roi(
    network: Tag, /, image: Image | VideoFrame, roi: OneRect, *, outputs: Outputs = 1
) -> EachOutput:
    """Run a network on one region of an image, clipped to the image.

    For an empty region the network does not run, and the results are NaN (0 where they are not
    floats).
    """
    return tuple(network.describe([region_of(image)], outputs))


@op("infer_list", count=_count, geometry="moves")
@Traits(cuts=True)
def infer_list(
    network: Tag, /, image: Image | VideoFrame, regions: Rects, *, outputs: Outputs = 1
) -> ArrayForEachOutput:
    """Run a network on each region, as `infer_roi` does. Each result has one tensor a region."""
    results = network.describe([region_of(image)], outputs)
    return tuple(Array(of=result, length=regions.length) for result in results)


@op("infer_list2", count=_count, geometry="moves")
@Traits(cuts=True)
def infer_list2(
    network: Tag, /, image: Image | VideoFrame, *arrays: Rects | Tensors, outputs: Outputs = 1
) -> ArrayForEachOutput:
    """Run a network once for each position of equally long arrays, one for each of its inputs.

    A rect stands for that region of `image`; a tensor passes untouched.
    """
    lengths = sorted({array.length for array in arrays if known(array.length)})
    require(len(lengths) < 2, f"arrays must be equally long, got {lengths}")
    inputs = [region_of(image) if isinstance(a.item, Opaque) else a.item for a in arrays]
    length = lengths[0] if lengths else UNKNOWN
    return tuple(Array(of=result, length=length) for result in network.describe(inputs, outputs))
