"""Ops that choose among boxes, reshape them, and cut them out."""

from typing import Annotated

from pydantic import Field

from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.registry import op, require
from skerry.worker.graph.ir.sizes import UNKNOWN, known
from skerry.worker.graph.ir.traits import Traits
from skerry.worker.graph.ir.values import (
    DTYPES,
    Array,
    Floats,
    Image,
    Images,
    Ints,
    OneSize,
    Rects,
)
from skerry.worker.graph.ops.networks.detection import (
    DETECTED,
    ClassIndex,
    Overlap,
    detections,
    pixels_of,
)
from skerry.worker.graph.ops.rules import Count, Side, Size, pair, require_image


def _selected(boxes: Array, scores: Array, classes: Array, *others: Array) -> tuple[Array, ...]:
    lengths = [array.length for array in (boxes, scores, classes, *others)]
    require(
        len({length for length in lengths if known(length)}) < 2,
        f"boxes, scores{', classes and others' if others else ' and classes'} must be equally "
        f"long, got {lengths}",
    )
    return (*detections(), *(Array(of=other.item) for other in others))


@op("nms", roles=DETECTED)
@Traits(selects=True)
def nms(
    boxes: Rects,
    scores: Floats,
    classes: Ints,
    *others: Array,
    overlap: Overlap = 0.45,
    per_class: bool = True,
    limit: Count | None = None,
) -> tuple[Array, ...]:
    """Non-maximum suppression: the boxes, scores and classes that stay, best first.

    A box goes if its intersection over union with a better one that stays exceeds `overlap`. With
    `per_class`, only boxes of one class compete. At most `limit` stay, and none that is empty or
    whose score is NaN. Each of `others`, such as masks or key points, gives one more result, in
    step with the boxes.
    """
    return _selected(boxes, scores, classes, *others)


@op("filter_boxes", roles=DETECTED)
@Traits(selects=True)
def filter_boxes(
    boxes: Rects,
    scores: Floats,
    classes: Ints,
    *others: Array,
    threshold: float | None = None,
    only: tuple[ClassIndex, ...] | None = None,
    min_size: Side | Size | None = None,
    max_size: Side | Size | None = None,
) -> tuple[Array, ...]:
    """The boxes, scores and classes that meet every condition given, in their order.

    The score is at least `threshold`, the class is among `only`, and width and height are within
    `min_size` and `max_size`, each of which is one side or (width, height). Each of `others`, such
    as masks or key points, gives one more result, in step with the boxes.
    """
    if min_size and max_size:
        fits = all(low <= high for low, high in zip(pair(min_size), pair(max_size), strict=True))
        require(fits, f"min_size must not exceed max_size, got {min_size} and {max_size}")
    return _selected(boxes, scores, classes, *others)


@op("grow_boxes", roles="boxes")
@Traits(same_boxes=True)
def grow_boxes(
    boxes: Rects, *, by: Annotated[float, Field(gt=-1, le=100)] = 0.0, square: bool = False
) -> Rects:
    """Make each box wider and higher by the fraction `by`, about its centre; below 0, smaller.

    `square` then grows the shorter side to the longer. An empty box stays as it is. Nothing is
    clipped: see `clip_boxes`.
    """
    return Array(of="rect", length=boxes.length)


@op("clip_boxes", roles="boxes")
@Traits(same_boxes=True)
def clip_boxes(boxes: Rects, size: OneSize) -> Rects:
    """Clip each box to an image of `size`. One outside it stays as (0, 0, 0, 0)."""
    return Array(of="rect", length=boxes.length)


@op("crops", geometry="moves")
@Traits(cuts=True)
def crops(image: Image | VideoFrame, boxes: Rects) -> Images:
    """Cut out each box, clipped to the image. A frame gives BGR images.

    Where nothing is left of a box, one black pixel keeps its place, so that later ops still run.
    """
    pixels = pixels_of(image)
    require_image("image", pixels, *DTYPES)
    return Array(of=pixels.changed(width=UNKNOWN, height=UNKNOWN), length=boxes.length)
