"""Ops that rearrange tensors, and that turn a segmentation network's output into masks."""

import math
from typing import Annotated, Literal

from pydantic import Field

from skerry.worker.graph.ir.registry import op, require
from skerry.worker.graph.ir.sizes import UNKNOWN, known, spell
from skerry.worker.graph.ir.traits import Traits, always
from skerry.worker.graph.ir.values import Image, Tensor
from skerry.worker.graph.ops.rules import keeps_role, require_axis, require_image

Index = Annotated[int, Field(ge=0, lt=2**31)]
Layout = Literal["chw", "hwc"]


@op("reshape")
@Traits(role=keeps_role("embedding"), keeps_numbers=always, axes="moved")
def reshape(
    tensor: Tensor,
    *,
    shape: Annotated[tuple[Annotated[int, Field(ge=-1, lt=2**31)], ...], Field(max_length=32)],
) -> Tensor:
    """The same numbers in another shape. One size may be -1, which takes what is left."""
    require(shape.count(-1) <= 1, f"shape may have only one -1, got {list(shape)}")
    require(0 not in shape, f"shape must not have a 0, got {list(shape)}; -1 can stand for it")
    total, given = math.prod(tensor.shape), abs(math.prod(shape))
    require(given < 2**48, f"shape is too large, got {list(shape)}")
    fits = total % given == 0 if -1 in shape else total == given
    require(fits, f"tensor {spell(tensor.shape)} cannot take the shape {spell(shape)}")
    return Tensor(
        shape=[total // given if size == -1 else size for size in shape], dtype=tensor.dtype
    )


@op("slice")
@Traits(keeps_numbers=always, axes="cut")
def slice(
    tensor: Tensor,
    *,
    axis: int = -1,
    start: int | None = None,
    stop: int | None = None,
    step: int = 1,
) -> Tensor:
    """Keep `start:stop:step` of one axis, by Python's rules. The axis stays, even if 1 long."""
    require_axis("tensor", tensor, axis)
    require(step != 0, "step must not be 0")
    shape = list(tensor.shape)
    shape[axis] = len(range(shape[axis])[start:stop:step]) if known(shape[axis]) else UNKNOWN
    return Tensor(shape=shape, dtype=tensor.dtype)


@op("squeeze", geometry="keeps")
@Traits(role=keeps_role("embedding"), keeps_numbers=always, axes="moved")
def squeeze(tensor: Tensor, *, axis: int | tuple[int, ...] = 0) -> Tensor:
    """Remove an axis of length 1, or several. By default the first, a network's batch axis."""
    axes = (axis,) if isinstance(axis, int) else axis
    for each in axes:
        require_axis("tensor", tensor, each)
        require(tensor.shape[each] == 1, f"axis {each} must be 1 long, got {tensor}")
    gone = {each % len(tensor.shape) for each in axes}
    require(len(gone) == len(axes), f"axis must not repeat, got {list(axes)}")
    shape = [size for index, size in enumerate(tensor.shape) if index not in gone]
    return Tensor(shape=shape, dtype=tensor.dtype)


@op("permute")
@Traits(keeps_numbers=always, axes="moved")
def permute(tensor: Tensor, *, axes: tuple[int, ...]) -> Tensor:
    """Reorder the axes: `axes=(1, 2, 0)` turns channels x height x width into an image's order."""
    fits = sorted(axes) == list(range(len(tensor.shape)))
    require(fits, f"axes must name each axis of {tensor} once, from 0, got {list(axes)}")
    return Tensor(shape=[tensor.shape[axis] for axis in axes], dtype=tensor.dtype)


def _classes_and_mask(scores: Tensor, like: Image | None, layout: Layout) -> tuple[int, Image]:
    """How many classes the scores have, and the mask that they give."""
    shape = scores.shape
    require(
        len(shape) in (2, 3) or (len(shape) == 4 and shape[0] == 1),
        f"scores must be one map, or one for each class, in a batch of 1 at most, got {scores}",
    )
    require(all(size > 0 for size in shape), f"scores must not be empty, got {scores}")
    if len(shape) == 2:
        classes, height, width = 1, *shape
    else:
        classes, height, width = shape[-3:] if layout == "chw" else (shape[-1], *shape[-3:-1])
    if like is not None:
        require_image("like", like, like.dtype)
        width, height = like.size
    return classes, Image(width=width, height=height, channels=1, dtype="uint8")


@op("class_mask", roles="mask", geometry="keeps")
def class_mask(scores: Tensor, like: Image | None = None, *, layout: Layout = "chw") -> Image:
    """The best class of each pixel as a uint8 image, stretched to the size of `like` if given.

    The scores have a map for each of up to 256 classes, and may have a batch axis. A single map
    of integers is taken to hold the classes already. A pixel whose scores are all NaN gets 0.
    """
    classes, mask = _classes_and_mask(scores, like, layout)
    require(classes <= 256, f"scores must have at most 256 classes, got {classes}. Check layout")
    require(
        classes > 1 or "float" not in scores.dtype,
        f"scores must have several classes, got {scores}. For one, use score_mask",
    )
    return mask


@op("score_mask", roles="mask", geometry="keeps")
def score_mask(
    scores: Tensor,
    like: Image | None = None,
    *,
    threshold: float = 0.5,
    channel: Index = 0,
    layout: Layout = "chw",
) -> Image:
    """255 where the map `channel` of the scores is above `threshold`, and 0 elsewhere.

    The scores are laid out as for `class_mask`. With `like`, the map is first resized to that
    image's size, linearly, which gives smooth outlines.
    """
    classes, mask = _classes_and_mask(scores, like, layout)
    require(channel < classes, f"channel must be below {classes}, got {channel}")
    return mask


@op("mask_of_classes", roles="mask", geometry="keeps")
def mask_of_classes(
    mask: Image, *, classes: Annotated[tuple[Index, ...], Field(min_length=1)]
) -> Image:
    """255 where a class mask holds one of `classes`, and 0 elsewhere."""
    require_image("mask", mask, "uint8", "uint16", "int32", "int64", channels=1)
    return mask.changed(dtype="uint8")
