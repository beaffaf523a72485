"""Ops that reduce an image to a few numbers."""

from skerry.worker.graph.ops.rules import require_image
from skerry.worker.graph.registry import op
from skerry.worker.graph.values import Image, Scalar


@op("mean")
def mean(image: Image) -> Scalar:
    """The mean of each channel."""
    require_image("image", image)
    return Scalar()
