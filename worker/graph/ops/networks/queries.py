"""Ops that decode detectors which predict a set of boxes, as DETR does."""

from collections.abc import Sequence
from typing import Any, Literal

from skerry.worker.graph.ir.registry import Params, find_op, op, require
from skerry.worker.graph.ir.sizes import spell
from skerry.worker.graph.ir.traits import Traits
from skerry.worker.graph.ir.values import Array, Floats, Ints, Masks, Rects, Tensor
from skerry.worker.graph.ops.networks.detection import (
    DETECTED,
    ClassIndex,
    Detections,
    detections,
)
from skerry.worker.graph.ops.rules import FLOATS, require_dtype


def _columns(_: Params, inputs: Sequence[Any]) -> int | None:
    return inputs[2].shape[-1] if inputs[2].ranked else None


def _require_queries(
    placement: Tensor, boxes: Tensor, scores: Tensor, background: int | None
) -> None:
    require(
        len(scores.shape) == len(boxes.shape),
        f"scores must be 1 x N x classes, got {spell(scores.shape)}",
    )
    find_op("decode_boxes", 1).rule(
        placement, boxes, scores, units="fraction", background=background
    )


@op("decode_queries", roles=DETECTED)
@Traits(decodes=True, class_count=_columns)
def decode_queries(
    placement: Tensor,
    boxes: Tensor,
    scores: Tensor,
    *,
    threshold: float = 0.5,
    classes: Literal["best", "each"] = "best",
    background: ClassIndex | None = None,
) -> Detections:
    """The boxes, scores and classes of a DETR's N queries, best first, in the source's pixels.

    `boxes` is 1xNx4: centre, width and height, as fractions of the network's input. `scores` is
    1 x N x classes, after `softmax` or `sigmoid`. With "best", as for DETR and OWL-ViT, a query
    gives its best class other than `background`. With "each", as for RT-DETR, D-FINE and RF-DETR,
    it gives a box for each class that reaches `threshold`, and the best N of all stay.
    """
    _require_queries(placement, boxes, scores, background)
    return detections()


@op("decode_query_masks", roles=(*DETECTED, "masks"))
@Traits(decodes=True, class_count=_columns)
def decode_query_masks(
    placement: Tensor, boxes: Tensor, scores: Tensor, masks: Tensor, *, threshold: float = 0.5
) -> tuple[Rects, Floats, Ints, Masks]:
    """As `decode_queries` with "each", and with a mask for each box, as RF-DETR gives them.

    `masks` is 1 x N x height x width, and covers the whole source. An object is where its map,
    resized linearly, is above 0. A box whose mask is empty goes.
    """
    _require_queries(placement, boxes, scores, None)
    require_dtype("masks", masks, *FLOATS)
    require(
        masks.shape[:-2] == boxes.shape[:-1] and all(side > 0 for side in masks.shape[-2:]),
        f"masks must be {spell(boxes.shape[:-1])} x height x width, got {spell(masks.shape)}",
    )
    return (*detections(), Array(of="mask"))
