"""G-API's parsers of a detector's output, with its rounding. `detection.py` has the decoders."""

import math
from typing import Annotated

from pydantic import Field

from skerry.worker.graph.ir.registry import op, require
from skerry.worker.graph.ir.sizes import spell
from skerry.worker.graph.ir.traits import Traits
from skerry.worker.graph.ir.values import Array, Ints, OneSize, Rects, Tensor
from skerry.worker.graph.ops.networks.detection import ClassIndex, Overlap, require_ssd
from skerry.worker.graph.ops.rules import FLOATS, require_dtype

YOLO_SIDE, YOLO_ANCHORS = 13, 5
_COCO = (0.57273, 0.677385, 1.87446, 2.06253, 3.33843, 5.47434, 7.88282, 3.52778, 9.77052, 9.16828)


@op("parse_ssd", roles=("boxes", "labels"))
@Traits(rescales=True)
def parse_ssd(
    detections: Tensor,
    size: OneSize,
    *,
    threshold: float = 0.5,
    label: ClassIndex | None = None,
    square: bool = False,
    drop_clipped: bool = False,
) -> tuple[Rects, Ints]:
    """The boxes and labels in an SSD's 1x1xNx7 output, as G-API's `parseSSD` gives them.

    `size` is the image's. A box needs a score of at least `threshold` and, if one is given, the
    `label`. `square` adds a margin that suits faces and makes the box square. Boxes are clipped to
    the image, and one outside it stays as (0, 0, 0, 0); `drop_clipped` removes both kinds.
    `decode_ssd` gives the scores too.
    """
    require_ssd("detections", detections)
    return Array(of="rect"), Array(of="int")


@op("parse_yolo", roles=("boxes", "labels"))
@Traits(rescales=True)
def parse_yolo(
    detections: Tensor,
    size: OneSize,
    *,
    threshold: float = 0.5,
    overlap: Overlap = 0.5,
    anchors: Annotated[tuple[float, ...], Field(min_length=10, max_length=10)] = _COCO,
) -> tuple[Rects, Ints]:
    """The boxes and labels in YOLOv2's region output, as G-API's `parseYolo` gives them.

    The output is 1x13x13xN or flat, with N = 5 x (5 + classes), and `size` is the image's.
    `anchors` holds five widths and heights, in cells. Boxes come best first and are not clipped.
    One that overlaps a better one of any label by more than `overlap` is dropped. For later YOLOs,
    see `decode_yolo`.
    """
    require_dtype("detections", detections, *FLOATS)
    shape, cells = detections.shape, YOLO_SIDE * YOLO_SIDE * YOLO_ANCHORS
    grid = shape[-3:-1] == (YOLO_SIDE, YOLO_SIDE) and all(n == 1 for n in shape[:-3])
    count = math.prod(shape)
    require(
        (grid or all(n == 1 for n in shape[:-1])) and count % cells == 0 and count // cells > 5,
        f"detections must be 1x13x13xN or flat, with N = 5 x (5 + classes), got {spell(shape)}. "
        "Reshape YOLOv2's 1xNx13x13 to 1x13x13xN; for YOLO v5 and later, use decode_yolo",
    )
    return Array(of="rect"), Array(of="int")
