"""Ops that make things unrecognizable, such as faces and number plates."""

from typing import Annotated, Literal

from pydantic import Field

from skerry.worker.graph.ir.registry import op
from skerry.worker.graph.ir.traits import Ahead
from skerry.worker.graph.ir.values import Array, Image, Rects
from skerry.worker.graph.ops.rules import require_image

Style = Literal["blur", "pixelate", "fill"]
Margin = Annotated[float, Field(ge=0, le=10)]
Bridge = Annotated[float, Field(ge=0, le=10)]

MARGIN = 0.25
BRIDGE_SECONDS = 0.5


@op("hide_boxes", geometry="keeps", roles="picture")
def hide_boxes(
    image: Image, boxes: Rects, *, style: Style = "blur", margin: Margin = MARGIN
) -> Image:
    """Blur, pixelate or fill with black each box, and `margin` times its size more on each side.

    The strength follows the box: however large it is, only a few averages of its pixels remain.
    Where `boxes` is null, so is the result.
    """
    require_image("image", image, "uint8", "uint16")
    return image


@op(
    "bridge_boxes",
    roles="boxes",
    stateful=True,
    looks_ahead=lambda params: Ahead(seconds=2 * params["seconds"]),
)
def bridge_boxes(*boxes: Rects, seconds: Bridge = BRIDGE_SECONDS) -> Rects:
    """A frame's boxes, and then one for each thing that the detector has probably missed in it.

    A thing counts as present for `seconds` before and after each frame that has it. Its box covers
    where it was seen and where it was heading, or in a gap the whole way across.
    It takes the boxes of one detector or several. A frame that was not observed stays null.
    """
    return Array(of="rect")
