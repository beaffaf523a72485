"""The last steps that families share, from a network's outputs to a task's."""

from typing import Any

from skerry.worker.graph.ops.networks.boxes import nms
from skerry.worker.graph.ops.networks.queries import decode_queries
from skerry.worker.graph.ops.networks.scores import l2_normalize
from skerry.worker.graph.ops.networks.tensors import reshape
from skerry.worker.models.family import Request


def embedding(features: Any) -> dict[str, Any]:
    return {"embedding": l2_normalize(reshape(features, shape=(-1,)))}


def found_by_queries(
    placement: Any, boxes: Any, scores: Any, request: Request, threshold: float, **how: Any
) -> dict[str, Any]:
    """`threshold` is the library's own. None of these libraries suppresses overlaps unasked."""
    threshold = request.options.get("threshold", threshold)
    found: tuple[Any, ...] = decode_queries(placement, boxes, scores, threshold=threshold, **how)
    if (overlap := request.options.get("overlap")) is not None:
        found = nms(*found, overlap=overlap)
    return dict(zip(("boxes", "scores", "classes"), found, strict=True))
