"""Ops that find lines of text, and read them."""

from typing import Annotated

from pydantic import Field

from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.registry import op, require
from skerry.worker.graph.ir.sizes import UNKNOWN, spell
from skerry.worker.graph.ir.traits import Traits
from skerry.worker.graph.ir.values import (
    Array,
    Floats,
    Image,
    OneFloat,
    Opaque,
    Polygons,
    Rects,
    Strings,
    Tensor,
)
from skerry.worker.graph.ops.networks.detection import pixels_of
from skerry.worker.graph.ops.networks.regions import require_in_step
from skerry.worker.graph.ops.rules import FLOATS, Side, require_dtype, require_image

Fraction = Annotated[float, Field(ge=0, le=1)]


@op("fit_page", geometry="stretches")
@Traits(copies=True)
def fit_page(image: Image | VideoFrame, *, shortest: Side = 736, longest: Side = 2048) -> Image:
    """Scale an image for a text detector, to sides that are multiples of 32.

    It grows until its short side is `shortest`, but to three times its size at most. It shrinks
    until it has no more pixels than a square of `longest`, so that a long receipt stays legible.
    """
    pixels = pixels_of(image)
    require_image("image", pixels, "uint8")
    return pixels.changed(width=UNKNOWN, height=UNKNOWN)


@op("decode_text_map", roles=("boxes", "polygons", "scores"))
def decode_text_map(
    image: Image | VideoFrame,
    scores: Tensor,
    *,
    level: Fraction = 0.3,
    threshold: Fraction = 0.6,
    unclip: Annotated[float, Field(ge=0, le=10)] = 1.5,
) -> tuple[Rects, Polygons, Floats]:
    """The boxes, polygons and scores of the lines in a DB text detector's map of `image`.

    `scores` is 1 x 1 x height x width. Each patch above `level` gives the turned rectangle around
    it, if its mean score there reaches `threshold`. That grows on all sides by `unclip` times its
    area over its perimeter. A polygon runs clockwise from the line's top left; one that is over 1.5
    times as high as wide is taken to read downwards.
    """
    require_dtype("scores", scores, *FLOATS)
    require(
        len(scores.shape) >= 2 and all(size == 1 for size in scores.shape[:-2]),
        f"scores must be 1 x 1 x height x width, got {spell(scores.shape)}",
    )
    return Array(of="rect"), Array(of="polygon"), Array(of="float")


@op("fit_text_line", geometry="moves")
@Traits(copies=True)
def fit_text_line(
    image: Image, *, height: Annotated[int, Field(ge=8, le=512)] = 48, width: Side = 320
) -> Image:
    """Scale a line of text to `height` with its proportions kept, and pad it on the right in grey.

    The result is at least `width` wide, and at most 200 times `height`.
    """
    require_image("image", image, "uint8")
    return image.changed(width=UNKNOWN, height=height)


@op("decode_ctc", roles=("labels", "scores"))
def decode_ctc(
    scores: Tensor, *, alphabet: Annotated[tuple[str, ...], Field(min_length=1)]
) -> tuple[Annotated[Opaque, "string"], OneFloat]:
    """The text in a recognizer's 1 x steps x classes probabilities, and its characters' mean score.

    Class 0 is the blank, `alphabet` follows, and one more class, if there is one, is the space.
    Each step gives its best class, and a repeat counts once. No text scores 0.
    """
    require_dtype("scores", scores, *FLOATS)
    shape = scores.shape
    require(
        len(shape) >= 2 and all(size == 1 for size in shape[:-2]),
        f"scores must be 1 x steps x classes, got {spell(shape)}",
    )
    require(
        shape[-1] in (len(alphabet) + 1, len(alphabet) + 2),
        f"scores must have a class for the blank and for each of the {len(alphabet):,} characters, "
        f"got {shape[-1]} classes. The alphabet is another model's",
    )
    return Opaque(of="string"), Opaque(of="float")


@op("turn_lines", roles="polygons")
def turn_lines(polygons: Polygons, scores: Floats, *, below: Fraction = 0.9) -> Polygons:
    """Other ways to read the lines that score `below` that: the same corners, from another first.

    A line is turned upside down, and one of a character or two is turned on each side as well.
    """
    require_in_step(polygons, scores)
    return Array(of="polygon")


@op("arrange_text", roles=("boxes", "polygons", "labels", "scores"))
def arrange_text(
    image: Image | VideoFrame,
    polygons: Polygons,
    texts: Strings,
    scores: Floats,
    turned: Polygons | None = None,
    turned_texts: Strings | None = None,
    turned_scores: Floats | None = None,
    *,
    threshold: Fraction = 0.5,
) -> tuple[Rects, Polygons, Strings, Floats]:
    """The boxes, polygons, texts and scores of the lines that reach `threshold`, in reading order.

    That is row by row and from the left, as the text itself lies, however the page is turned.
    Columns of prose are read one after another, and tables across. A reading of a line from
    `turn_lines` replaces the first where it is clearly better. Shapes are clipped to `image`.
    """
    require_in_step(polygons, texts, scores)
    again = [array for array in (turned, turned_texts, turned_scores) if array is not None]
    require(len(again) in (0, 3), "give turned, turned_texts and turned_scores together")
    require_in_step(*again)
    return Array(of="rect"), Array(of="polygon"), Array(of="string"), Array(of="float")
