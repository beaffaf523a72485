"""The op that decodes detectors which predict a set of boxes, as DETR does."""

from typing import Literal

from skerry.worker.graph.ir.registry import op, require
from skerry.worker.graph.ir.sizes import spell
from skerry.worker.graph.ir.traits import Traits
from skerry.worker.graph.ir.values import Tensor
from skerry.worker.graph.ops.networks.detection import (
    DETECTED,
    ClassIndex,
    Detections,
    decode_boxes,
)


@op("decode_queries", roles=DETECTED)
@Traits(
    decodes=True, class_count=lambda _, inputs: inputs[2].shape[-1] if inputs[2].ranked else None
)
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
    require(
        len(scores.shape) == len(boxes.shape),
        f"scores must be 1 x N x classes, got {spell(scores.shape)}",
    )
    rule = decode_boxes.op.rule  # type: ignore[attr-defined]
    found: Detections = rule(placement, boxes, scores, units="fraction", background=background)
    return found
