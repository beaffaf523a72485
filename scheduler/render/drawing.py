"""Draws boxes, labels, scores and masks, in sizes that follow the image's."""

import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from skerry.schema.colors import Color, color_of, is_light
from skerry.schema.detections import Detection

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
Box = tuple[float, float, float, float]  # Left, top, right and bottom.

# Pillow looks for these among the system's fonts. Its own has little beyond ASCII.
_FONTS = ("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "NotoSans-Regular.ttf")
_LONGEST_LABEL = 48


def annotate(
    image: Image.Image,
    detections: list[Detection],
    overlays: Iterable[Any],
    source_size: tuple[int, int],
) -> None:
    """Boxes are in the pixels of an image of `source_size`, and overlays in the image's."""
    for overlay in map(Image.fromarray, overlays):
        image.paste(overlay, mask=overlay)
    draw = ImageDraw.Draw(image)
    scale = math.sqrt(image.width * image.height)
    line, text_size = max(2, round(scale / 300)), max(11, round(scale / 40))
    tags = []
    for detection in sorted(detections, key=lambda d: d["score"] or 0):  # The surest on top.
        color, box = _color(detection["label"] or ""), None
        if detection["box"] is not None:
            if (box := _placed(detection["box"], source_size, image.size)) is None:
                continue
            draw.rectangle(box, outline=color, width=line)
        tags.append((_caption(detection), color, box))
    below = Counter(box for text, _, box in tags if text)
    for text, color, box in tags:  # After all boxes, so that no line crosses a word.
        if text:
            below[box] -= 1
            _tag(draw, text, color, box, below[box], text_size, image.size)


def _color(label: str) -> Color:
    """Rows have a class's number as text."""
    return color_of(
        int(label) if label.isascii() and label.isdigit() and len(label) < 10 else label
    )


def _placed(box: list[Any], source: tuple[int, int], size: tuple[int, int]) -> Box | None:
    """The part of a box that is in the image."""
    if not all(number is not None and math.isfinite(number) for number in box):
        return None
    x, y, width, height = box
    left, right = sorted(edge * size[0] / source[0] for edge in (x, x + width))
    top, bottom = sorted(edge * size[1] / source[1] for edge in (y, y + height))
    if right < 0 or bottom < 0 or left >= size[0] or top >= size[1]:
        return None
    left, top = round(max(left, 0)), round(max(top, 0))
    right, bottom = round(min(right, size[0])) - 1, round(min(bottom, size[1])) - 1
    return left, top, max(left, right), max(top, bottom)


def _caption(detection: Detection) -> str:
    label = "".join(c if c.isprintable() else " " for c in detection["label"] or "")
    if len(label) > _LONGEST_LABEL:
        label = f"{label[: _LONGEST_LABEL - 3]}..."
    score = "" if detection["score"] is None else f"{detection['score']:.2f}"
    return f"{label} {score}".strip()


def _tag(
    draw: ImageDraw.ImageDraw,
    text: str,
    color: Color,
    box: Box | None,
    line: int,
    text_size: int,
    size: tuple[int, int],
) -> None:
    """Above its box, or inside where there is no room. With no box, in the image's corner.

    The labels of one box, or of the image, each have a `line` of their own, from 0 down.
    """
    font = _font(_font_for(text), text_size)
    margin = max(2, text_size // 4)
    width, height = draw.textlength(text, font) + 2 * margin, text_size + 2 * margin
    left, top = box[:2] if box else (0, 0)
    left, top = max(0, min(left, size[0] - width)), top - height if top >= height else top
    top += line * height
    draw.rectangle((left, top, left + width, top + height - 1), fill=color)
    ink = "black" if is_light(color) else "white"
    draw.text((left + margin, top + height / 2), text, ink, font, "lm")


@lru_cache(4096)
def _font_for(text: str) -> str:
    """The first font that lacks the fewest of the text's letters."""

    def lacking(name: str) -> int:
        font = _font(name, 16)
        absent = bytes(font.getmask("\U0010ffff"))
        return sum(bytes(font.getmask(c)) == absent for c in set(text) if not c.isascii())

    return min(_FONTS, key=lacking) if not text.isascii() else _FONTS[0]


@lru_cache(32)
def _font(name: str, size: int) -> Font:
    with suppress(OSError):
        return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)
