"""Ops that find corners, contours, lines and clusters."""

from typing import Annotated, Literal

from pydantic import Field

from skerry.worker.graph.ir.registry import op, require
from skerry.worker.graph.ir.sizes import UNKNOWN
from skerry.worker.graph.ir.values import (
    Array,
    Floats,
    Image,
    Ints,
    OneFloat,
    OnePoint,
    OneRect,
    Opaque,
    Points,
    Points2f,
    Points3f,
    Tensor,
)
from skerry.worker.graph.ops.rules import (
    Count,
    NotNegative,
    require_dtype,
    require_image,
)

Contours = Annotated[Array, Array(of=Array(of="point"))]


def _count_and_axes(points: Tensor | Array) -> tuple[int, int]:
    """How many points there are, and how many coordinates each has."""
    if isinstance(points, Array):
        axes = {"point": 2, "point2f": 2, "point3f": 3}.get(str(points.item), UNKNOWN)
        return points.length, axes
    shape = points.shape
    require(
        (len(shape) == 2 or (len(shape) == 3 and 1 in shape[:2])) and shape[-1] > 0,
        f"points must have one row for each point, got {points}",
    )
    return shape[0] if len(shape) == 2 else shape[0] * shape[1], shape[-1]


@op("good_features", geometry="keeps")
def good_features(
    image: Image,
    mask: Image | None = None,
    *,
    max_corners: Count | None = None,
    quality: Annotated[float, Field(gt=0, le=1)] = 0.01,
    min_distance: Annotated[float, Field(ge=0, le=32_767)] = 1.0,
    block_size: Annotated[int, Field(ge=1, le=255)] = 3,
    method: Literal["shi_tomasi", "harris"] = "shi_tomasi",
    k: float = 0.04,
) -> Points2f:
    """Find corners that are good to track, strongest first, where `mask` is not 0.

    A corner is at least `quality` times as strong as the best, and `min_distance` pixels from any
    stronger one. `k` is the free parameter of the Harris method.
    """
    require_image("image", image, "uint8", "float32", channels=1)
    if mask is not None:
        require_image("mask", mask, "uint8", channels=1)
        require(mask.size == image.size, f"mask must have the size of {image}, got {mask}")
    return Array(of="point2f")


@op("bounding_rect", roles="boxes")
def bounding_rect(points: Tensor | Points | Points2f) -> OneRect:
    """The smallest upright rect around some points, or around a mask's pixels that are not 0.

    A uint8 matrix is a mask; any other has a row (x, y) for each point. Where there is nothing to
    enclose, the rect is (0, 0, 0, 0).
    """
    if isinstance(points, Tensor) and points.dtype == "uint8":
        require(len(points.shape) == 2, f"points, as a mask, must have 1 channel, got {points}")
    else:
        require(
            _count_and_axes(points)[1] == 2, f"points must be (x, y) or a uint8 mask, got {points}"
        )
    return Opaque(of="rect")


@op("find_contours", geometry="keeps")
def find_contours(
    image: Image,
    offset: OnePoint | None = None,
    *,
    mode: Literal["external", "list", "two_level", "tree"] = "external",
    method: Literal["none", "simple", "tc89_l1", "tc89_kcos"] = "simple",
) -> tuple[Contours, Tensor]:
    """Trace the outlines of the areas that are not 0. Gives the contours and their hierarchy.

    `mode` says which outlines are kept and how they nest, `method` how their points are thinned
    out, and `offset` is added to each point. The hierarchy has a row for each contour: the indices
    of the next, the previous, the first child and the parent, or -1.
    """
    require_image("image", image, "uint8", channels=1)
    return Array(of=Array(of="point")), Tensor(shape=(None, 4), dtype="int32")


@op("fit_line", geometry="keeps")
def fit_line(
    points: Tensor | Points | Points2f | Points3f,
    *,
    distance: Literal["l2", "l1", "l12", "fair", "welsch", "huber"] = "l2",
    constant: NotNegative = 0.0,
    position_accuracy: NotNegative = 0.0,
    angle_accuracy: NotNegative = 0.0,
) -> Floats:
    """Fit a line to 2-D or 3-D points: its unit direction, then a point on it (4 or 6 numbers).

    A matrix has a row for each point. Fewer than two points give an empty array. Each `distance`
    but "l2" resists outliers; a 0 for its `constant` or for an accuracy lets OpenCV choose.
    """
    require(_count_and_axes(points)[1] in (2, 3), f"points must be 2-D or 3-D, got {points}")
    return Array(of="float")


@op("kmeans", geometry="keeps")
def kmeans(
    points: Tensor | Points | Points2f | Points3f,
    labels: Tensor | Ints | None = None,
    *,
    k: Count,
    iterations: Annotated[int, Field(ge=2, le=100)] = 100,
    epsilon: NotNegative = 0.0,
    attempts: Annotated[int, Field(ge=1, le=1000)] = 1,
    start: Literal["kmeans++", "random"] = "kmeans++",
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0,
) -> tuple[OneFloat, Ints, Tensor]:
    """Group points into `k` clusters. Gives the compactness, each point's label and the centres.

    A matrix has a row for each point, and so have the centres. Compactness is the sum of squared
    distances to the centres, and the most compact attempt wins. The first attempt starts from
    `labels`, if given. Each ends after `iterations`, or once no centre moves more than `epsilon`.
    The same `seed` gives the same result. Fewer than `k` points fail the item.
    """
    count, axes = _count_and_axes(points)
    require(count >= k, f"points must be at least k={k} in number, got {count}")
    if isinstance(labels, Tensor):
        require_dtype("labels", labels, "uint8", "int32", "int64")
        fits = labels.shape in ((count,), (count, 1), (1, count))
        require(fits, f"labels must be one for each of {count} points, got {labels}")
    elif labels is not None:
        require(
            labels.length == count, f"labels must be one for each of {count} points, got {labels}"
        )
    return (
        Opaque(of="float"),
        Array(of="int", length=count),
        Tensor(shape=(k, axes), dtype="float32"),
    )
