"""Ops that find faces of every size with a network whose input has one size."""

from typing import Annotated

from pydantic import Field

from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.registry import op, require
from skerry.worker.graph.ir.sizes import UNKNOWN
from skerry.worker.graph.ir.traits import Traits, always
from skerry.worker.graph.ir.values import (
    Array,
    Floats,
    Image,
    Ints,
    Keypoints,
    Rects,
    Tensor,
    Tensors,
)
from skerry.worker.graph.ops.networks.detection import DETECTED, Overlap, detections, pixels_of
from skerry.worker.graph.ops.rules import require_image

WindowSide = Annotated[int, Field(ge=64, le=4096, multiple_of=32)]


@op("pyramid", geometry="moves")
@Traits(copies=True, maps_back=True)
def pyramid(
    image: Image | VideoFrame,
    *,
    size: tuple[WindowSide, WindowSide],
    longest: Annotated[int, Field(ge=1, le=16_384)] = 4096,
) -> tuple[Image, Tensor, Rects]:
    """The image at several scales in one sheet, its layout, and windows for `infer_list`.

    The finest scale is the image's own, unless its long side would pass `longest`. At the coarsest
    it fits one window of `size`, the network's (width, height). Windows overlap, so that anything
    too small for one scale lies whole in a window of the next. What they hold beyond the image is
    black. The layout has a placement for each window, as `letterbox` gives one.
    """
    pixels = pixels_of(image)
    require_image("image", pixels, "uint8", "uint16", "float32")
    sheet = pixels.changed(width=UNKNOWN, height=UNKNOWN)
    return sheet, Tensor(shape=(None, 4, 2), dtype="int32"), Array(of="rect")


@op("decode_faces", roles=(*DETECTED, "keypoints"))
@Traits(decodes=True, in_model_pixels=always)
def decode_faces(
    layout: Tensor, *outputs: Tensors, threshold: float = 0.7, overlap: Overlap = 0.3
) -> tuple[Rects, Floats, Ints, Keypoints]:
    """The faces that YuNet found in the windows of a `pyramid`, best first, all of class 0.

    `outputs` are the 12 results of `infer_list`: `cls`, `obj`, `bbox` and `kps`, each for the
    strides 8, 16 and 32. Of faces that overlap by more than `overlap`, the best stays. Each has
    five key points of score 1: the person's right and left eye, the tip of the nose, and the right
    and left corner of the mouth.
    """
    require(
        len(layout.shape) == 3 and layout.shape[1:] == (4, 2) and layout.dtype == "int32",
        f"layout must be the second result of pyramid, got {layout}",
    )
    order = "cls, obj, bbox and kps, each for the strides 8, 16 and 32"
    require(len(outputs) == 12, f"outputs must be 12 ({order}), got {len(outputs)}")
    for index, output in enumerate(outputs):
        if isinstance(each := output.item, Tensor) and each.ranked:
            require(
                each.shape[-1:] == ((1, 1, 4, 10)[index // 3],),
                f"outputs must be in the order {order}; output {index} is {each}",
            )
    return (*detections(), Array(of="keypoints"))
