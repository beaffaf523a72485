"""Ops around a network that gives a mask for each box, as SAM does."""

from typing import Annotated

from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.registry import op, require
from skerry.worker.graph.ir.sizes import spell
from skerry.worker.graph.ir.traits import Traits
from skerry.worker.graph.ir.values import Array, Image, Ints, Masks, Opaque, Rects, Tensor, Tensors
from skerry.worker.graph.ops.networks.detection import require_placement
from skerry.worker.graph.ops.networks.regions import require_in_step
from skerry.worker.graph.ops.rules import FLOATS, Side, require_dtype


@op("prompt_windows", geometry="keeps")
@Traits(cuts=True)
def prompt_windows(
    image: Image | VideoFrame, boxes: Rects, *, side: Side = 1024
) -> tuple[Rects, Ints]:
    """The regions for a network of input `side` to look at, and the index of each box's region.

    That is the whole image, or nothing if there are no boxes. Only in an image over twice `side`,
    boxes under a 32nd of its length get squares of `side`, which neighbours share.
    """
    return Array(of="rect"), Array(of="int", length=boxes.length)


@op("box_prompts", geometry="keeps")
def box_prompts(
    region: Opaque, placement: Tensor, boxes: Rects, windows: Ints
) -> tuple[Tensors, Ints]:
    """Inside `each_region`: the boxes whose window this is, and the index of each among all boxes.

    Each is a 1x1x4 tensor of left, top, right and bottom in the network's pixels.
    """
    require(region.of == "any", f"region must be the second result of each_region, got {region}")
    require_placement(placement)
    require_in_step(boxes, windows)
    return Array(of=Tensor(shape=(1, 1, 4), dtype="float32")), Array(of="int")


@op("decode_prompted_mask", roles="masks")
def decode_prompted_mask(
    placement: Tensor, logits: Tensor, *, side: Side = 1024
) -> Annotated[Opaque, "mask"]:
    """Where a map of logits is above 0, in the source's pixels.

    The map covers a square of `side`, in whose top left corner the placed image lies. It is scaled
    linearly to that square, and from there to the source.
    """
    require_placement(placement)
    require_dtype("logits", logits, *FLOATS)
    require(
        len(logits.shape) >= 2 and all(size == 1 for size in logits.shape[:-2]),
        f"logits must be one map, got {spell(logits.shape)}",
    )
    return Opaque(of="mask")


@op("match_masks", roles="masks")
def match_masks(boxes: Rects, indices: Ints, masks: Masks) -> Masks:
    """Put gathered masks in step with their boxes, given the index of each one's box."""
    require_in_step(boxes, indices, masks)
    return Array(of="mask", length=boxes.length)
