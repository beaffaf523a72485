"""Ops that run a part of the graph on each region of an image, such as each car or each tile."""

from typing import Annotated

from pydantic import Field

from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.registry import op, require
from skerry.worker.graph.ir.sizes import UNKNOWN, known
from skerry.worker.graph.ir.traits import Traits
from skerry.worker.graph.ir.values import (
    Array,
    Floats,
    Image,
    Ints,
    OneInt,
    OneRect,
    Opaque,
    Polygons,
    Rects,
    Scalar,
    Strings,
    Tensor,
)
from skerry.worker.graph.ops.networks.detection import pixels_of
from skerry.worker.graph.ops.rules import PIXEL_DTYPES, require_image

TileSide = Annotated[int, Field(ge=64, le=32_767)]


def require_in_step(*arrays: Array) -> None:
    lengths = sorted({array.length for array in arrays if known(array.length)})
    require(len(lengths) < 2, f"its arrays must be equally long, got {lengths}")


@op("each_region", geometry="moves", roles=(None, None, "boxes"))
@Traits(cuts=True, loop="opens")
def each_region(
    image: Image | VideoFrame, regions: Rects | Polygons, turn: OneInt | None = None
) -> tuple[Image, Opaque, OneRect]:
    """Start a loop: all nodes from here to `gather` run once for each region, one after another.

    The results are the region's pixels, the region as `gather` takes it, and the rect that covers
    those pixels. A rect is clipped to the image. A polygon of four corners is rectified, with its
    first corner at the top left and its second at the top right; any other stands for the smallest
    turned rectangle around it. Loops may nest. The loop sets `turn` itself.
    """
    pixels = pixels_of(image)
    require_image("image", pixels, *PIXEL_DTYPES)
    return pixels.changed(width=UNKNOWN, height=UNKNOWN), Opaque(), Opaque(of="rect")


@op("gather", roles="parent")
@Traits(loop="closes", carries=0)
def gather(region: Opaque, *values: Array | Tensor | Scalar | Opaque) -> tuple[Ints, ...]:
    """End a loop: one flat array for each of `values`, after one of the index of each's region.

    Arrays must be equally long, and a single value is repeated for each of their elements. Rects,
    points, polygons, key points and masks are moved from the region's pixels to the image's. A
    region with nothing inside the image gives nothing.
    """
    require_in_step(*(value for value in values if isinstance(value, Array)))
    items = (value.item if isinstance(value, Array) else value for value in values)
    return Array(of="int"), *(Array(of=item) for item in items)


@op("tiles")
@Traits(cuts=True)
def tiles(
    image: Image | VideoFrame,
    *,
    side: TileSide,
    overlap: Annotated[float, Field(gt=0, le=0.75)] = 0.25,
) -> Rects:
    """The whole image, and then squares of `side` that cover it, row by row, for `each_region`.

    Neighbours share at least the fraction `overlap`. An image that fits one tile gives only itself.
    """
    require_image("image", pixels_of(image))
    return Array(of="rect")


@op("merge_tiles")
@Traits(carries=2)
def merge_tiles(
    tiles: Rects,
    found_in: Ints,
    boxes: Rects,
    scores: Floats,
    labels: Ints | Strings,
    *others: Array,
) -> tuple[Array, ...]:
    """Of what `gather` brings from `tiles`, each object once: boxes, scores, labels and `others`.

    An object comes from a tile that shows all of it, or else from the whole image. One that only
    tiles see, each a piece of it, is joined across the seams, with its masks, key points or
    polygons. The best come first.
    """
    require_in_step(found_in, boxes, scores, labels, *others)
    return tuple(Array(of=array.item) for array in (boxes, scores, labels, *others))
