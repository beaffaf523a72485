"""Ops that finish an Ultralytics export, as that library's own prediction does.

Unlike `decode_yolo`, they suppress overlaps themselves, before any box is rounded or clipped. So
they keep the very boxes that the library keeps, and make masks for those alone.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from skerry._internal.validation import quote
from skerry.worker.graph.ir.registry import Params, op, require
from skerry.worker.graph.ir.sizes import spell
from skerry.worker.graph.ir.traits import Traits, always
from skerry.worker.graph.ir.values import (
    Array,
    Floats,
    Ints,
    Keypoints,
    Masks,
    Polygons,
    Rects,
    Tensor,
)
from skerry.worker.graph.ops.networks.detection import (
    DETECTED,
    Detections,
    Overlap,
    detections,
    require_placement,
    table_sizes,
)
from skerry.worker.graph.ops.rules import FLOATS, Count, require_dtype

Head = Literal["v5", "v8", "end_to_end"]
_DECODES = Traits(
    decodes=True, in_model_pixels=always, class_count=lambda params, _: params["class_count"]
)


def first_extra(layout: str, class_count: int | None) -> int:
    """How many numbers of a box come before its mask weights, key points or angle."""
    return 6 if layout == "end_to_end" else (5 if layout == "v5" else 4) + (class_count or 0)


def _require_table(
    placement: Tensor, output: Tensor, layout: str, class_count: int | None, extras: int
) -> None:
    require_placement(placement)
    require(class_count or layout == "end_to_end", f"class_count is needed for the layout {layout}")
    entries = first_extra(layout, class_count) + extras
    wanted = f"1 x {entries} x N" if layout == "v8" else f"1 x N x {entries}"
    require(
        table_sizes("output", output, wanted)[layout != "v8"] == entries,
        f"output must be {wanted}, got {spell(output.shape)}. Check layout and class_count, and "
        "that this is the op for the model's task",
    )


def _check_no_more(
    params: Params, tag: str, said: Mapping[str, str], has_more: bool
) -> dict[str, int]:
    """An angle would pass for the score of one more class."""
    require(
        not (has_more and params["layout"] == "v8"),
        f"network {quote(tag)} gives an angle, key points or mask weights after its classes. "
        "Export it with its metadata, or use decode_ultralytics_obb, _pose or _segment in a graph",
    )
    return {"unmarked": True} if params["layout"] == "v8" and "task" not in said else {}


@op("decode_ultralytics", roles=DETECTED)
@replace(_DECODES, check_model=_check_no_more)
def decode_ultralytics(
    placement: Tensor,
    output: Tensor,
    *,
    class_count: Count | None = None,
    layout: Head = "v8",
    threshold: float = 0.25,
    overlap: Overlap = 0.7,
    limit: Count = 300,
) -> Detections:
    """The boxes, scores and classes of a detect export, best first, in the source's pixels.

    Layout "v8", which later versions share, is 1 x (4 + classes) x N, and "v5" is
    1 x N x (5 + classes). Of boxes of one class that overlap by more than `overlap`, the best
    stays. Layout "end_to_end", of YOLOv10, YOLO26 or an export with `nms=True`, has rows of
    corners, score and class, and nothing to suppress; the others need `class_count`. At most
    `limit` boxes stay.
    """
    _require_table(placement, output, layout, class_count, 0)
    return detections()


@op("decode_ultralytics_segment", roles=(*DETECTED, "masks"))
@_DECODES
def decode_ultralytics_segment(
    placement: Tensor,
    output: Tensor,
    prototypes: Tensor,
    *,
    class_count: Count | None = None,
    layout: Head = "v8",
    threshold: float = 0.25,
    overlap: Overlap = 0.7,
    limit: Count = 300,
) -> tuple[Rects, Floats, Ints, Masks]:
    """As `decode_ultralytics`, with a mask for each box. `prototypes` is the second output.

    Masks are made at the source's resolution, as with `retina_masks=True`. A box whose mask is
    empty goes.
    """
    require_dtype("prototypes", prototypes, *FLOATS)
    require(
        len(prototypes.shape) == 4 and prototypes.shape[0] == 1,
        f"prototypes must be 1 x masks x height x width, got {spell(prototypes.shape)}",
    )
    _require_table(placement, output, layout, class_count, prototypes.shape[1])
    return (*detections(), Array(of="mask"))


@op("decode_ultralytics_pose", roles=(*DETECTED, "keypoints"))
@_DECODES
def decode_ultralytics_pose(
    placement: Tensor,
    output: Tensor,
    *,
    class_count: Count | None = None,
    kpt_shape: tuple[Count, Literal[2, 3]] = (17, 3),
    layout: Head = "v8",
    threshold: float = 0.25,
    overlap: Overlap = 0.7,
    limit: Count = 300,
) -> tuple[Rects, Floats, Ints, Keypoints]:
    """As `decode_ultralytics`, with the key points of each box, clipped to the source.

    `kpt_shape` is how many points there are, and how many numbers each has. With 2, their score
    is 1.
    """
    _require_table(placement, output, layout, class_count, kpt_shape[0] * kpt_shape[1])
    return (*detections(), Array(of="keypoints"))


@op("decode_ultralytics_obb", roles=(*DETECTED, "polygons"))
@_DECODES
def decode_ultralytics_obb(
    placement: Tensor,
    output: Tensor,
    *,
    class_count: Count | None = None,
    layout: Head = "v8",
    threshold: float = 0.25,
    overlap: Overlap = 0.7,
    limit: Count = 300,
) -> tuple[Rects, Floats, Ints, Polygons]:
    """As `decode_ultralytics`, with the four corners of each rotated box.

    The corners may lie outside the source. The box is the upright one around them, clipped.
    `overlap` is measured between the rotated boxes, as their probabilistic IoU.
    """
    _require_table(placement, output, layout, class_count, 1)
    return (*detections(), Array(of="polygon"))
