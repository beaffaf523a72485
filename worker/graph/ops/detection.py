"""Ops that turn a detector's raw output into boxes, scores and classes."""

from typing import Annotated

from pydantic import Field

from skerry.worker.graph.ops.rules import FLOATS, require_dtype
from skerry.worker.graph.registry import require
from skerry.worker.graph.sizes import spell
from skerry.worker.graph.values import Tensor

Overlap = Annotated[float, Field(ge=0, le=1)]


def require_ssd(name: str, output: Tensor) -> None:
    require_dtype(name, output, *FLOATS)
    shape = output.shape
    require(
        len(shape) >= 2 and shape[-1] == 7 and all(size == 1 for size in shape[:-2]),
        f"{name} must be 1x1xNx7 (image, label, score, left, top, right, bottom), "
        f"got {spell(shape)}. For other layouts, use decode_boxes or decode_yolo",
    )
