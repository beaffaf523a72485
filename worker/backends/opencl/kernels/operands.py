"""What the kernels on images and scalars share."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2

from skerry.worker.backends.cpu.flags import DEPTH, Mat
from skerry.worker.backends.opencl import OPENCL
from skerry.worker.graph.ir.values import Fixed, Image, Scalar
from skerry.worker.graph.kernels import Shapes, Unless, kernel

Body = Callable[..., Any]


def planar(shapes: Shapes, **_: Any) -> str | None:
    if any(isinstance(value, Image) and value.planar for value in shapes.inputs):
        return "the image is planar"
    return None


def as_dtype(image: Mat, dtype: str) -> Mat:
    """Python's OpenCV has no `convertTo`."""
    nothing: Mat = (0.0, 0.0, 0.0, 0.0)
    return cv2.add(image, nothing, dtype=DEPTH[dtype])


def kernel_with_scalars(
    op: Body,
    on_cpu: Body,
    fits: Callable[[Shapes, Sequence[float]], bool],
    body: Body | None = None,
    unless: Unless = planar,
) -> None:
    """Register a kernel that is right only for the scalars that `fits` accepts.

    A constant that does not fit sends the node to the CPU. No plan can foresee another scalar's
    numbers, so a run in which those do not fit computes this node on the host.
    """

    def refusal(shapes: Shapes, **params: Any) -> str | None:
        origins = [value.origin for value in shapes.inputs if isinstance(value, Scalar)]
        numbers = [n for origin in origins if isinstance(origin, Fixed) for n in origin.data]
        if not fits(shapes, numbers):
            return "OpenCV would round or overflow its scalar"
        return unless(shapes, **params)

    @kernel(op, on=OPENCL, unless=refusal)
    def run(*operands: Mat, shapes: Shapes, **params: Any) -> Mat:
        if fits(shapes, [n for each in operands if isinstance(each, tuple) for n in each]):
            return (body or on_cpu)(*operands, shapes=shapes, **params)
        arrays = [each.get() if isinstance(each, cv2.UMat) else each for each in operands]
        return on_cpu(*arrays, shapes=shapes, **params)
