"""Ops that draw on a copy of a BGR image. What falls outside the image is left out."""

from typing import Annotated

from skerry.worker.graph.ir.elements import Color, FontScale, Opacity, Thickness
from skerry.worker.graph.ir.registry import op, require
from skerry.worker.graph.ir.values import Array, Floats, Image, Ints, Rects, Strings
from skerry.worker.graph.ops.rules import require_image

Drawings = Annotated[Array, "drawing"]


@op("draw", geometry="keeps")
def draw(image: Image, drawings: Drawings) -> Image:
    """Draw shapes and text in order, each a dict like `{"kind": "rect", "rect": [0, 0, 8, 8]}`.

    The kinds, with their fields and defaults:

    - `text`: `text`, `origin` (its bottom left), `scale=0.5`, `font="simplex"`, `italic=False`,
      `flipped=False`
    - `rect`: `rect`, `filled=False`
    - `circle`: `center`, `radius`, `filled=False`
    - `line`: `start`, `end`
    - `polygon`: `points`, `filled=False`
    - `mosaic`: `rect`, `cell=8`
    - `image`: `origin` (its top left), `pixels` (rows of BGR), `alpha=1` (or one for each pixel)

    The first five also take `color=(0, 255, 0)`, `thickness=1` and `line_type="8-connected"` (or
    "4-connected" or "antialiased"). Rects, circles, lines and polygons take `shift=0`, the number
    of fractional bits in their coordinates.
    """
    require_image("image", image, "uint8", channels=3)
    return image


@op("draw_boxes", geometry="keeps")
def draw_boxes(
    image: Image,
    boxes: Rects,
    labels: Ints | Strings | None = None,
    scores: Floats | None = None,
    *,
    color: Color | None = None,
    thickness: Thickness = 2,
    font_scale: FontScale = 0.5,
) -> Image:
    """Outline each box, with its label and score as a caption.

    A label is a class's index or name. Without a `color`, each class has its own, the same in
    every image.
    """
    require_image("image", image, "uint8", channels=3)
    for name, array in (("labels", labels), ("scores", scores)):
        fits = array is None or array.length == boxes.length
        require(fits, f"{name} must be one for each of {boxes.length} boxes, got {array}")
    return image


@op("draw_labels", geometry="keeps")
def draw_labels(
    image: Image,
    labels: Ints | Strings,
    scores: Floats | None = None,
    *,
    color: Color | None = None,
    font_scale: FontScale = 0.5,
) -> Image:
    """List labels and their scores in the top left corner, such as a classifier's best answers."""
    require_image("image", image, "uint8", channels=3)
    fits = scores is None or scores.length == labels.length
    require(fits, f"scores must be one for each of {labels.length} labels, got {scores}")
    return image


@op("draw_mask", geometry="keeps")
def draw_mask(
    image: Image, mask: Image, *, color: Color | None = None, opacity: Opacity = 0.5
) -> Image:
    """Tint the image where a binary or class mask, stretched to the image's size, is not 0.

    Without a `color`, each class has the colour that `draw_boxes` gives its index.
    """
    require_image("image", image, "uint8", channels=3)
    require_image("mask", mask, "bool", "uint8", "uint16", "int32", "int64", channels=1)
    return image
