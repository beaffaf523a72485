"""Draws detections, masks and scenes, in sizes that follow the image's.

A mask of the whole image is binary, of class numbers, or of probabilities.
"""

import io
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from skerry._internal.validation import quote
from skerry.errors import UsageError
from skerry.scheduler.render.requests import Mask
from skerry.scheduler.render.scenes import Scene
from skerry.schema import masks, poses
from skerry.schema.colors import Color, color_of, is_light
from skerry.schema.detections import Detection
from skerry.storage.blobs.artifacts import ArtifactStore

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
Box = tuple[float, float, float, float]  # Left, top, right and bottom.

# Pillow looks for these among the system's fonts. Its own has little beyond ASCII.
_FONTS = ("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "NotoSans-Regular.ttf")
_LONGEST_LABEL = 48
_LEAST_TEXT = 11
OPACITY = 128
_FAR = 2**17  # Pillow walks along all of a line, also outside the image.
_PLACE_COLORS: list[Color] = [(255, 221, 0), (0, 229, 255), (255, 128, 223), (140, 255, 90)]
_MOST_COUNTS = 12
_MOST_CLASSES = 64  # In one image. Bytes with more values than this are shades.


def annotate(
    image: Image.Image,
    detections: list[Detection],
    overlays: Iterable[Any],
    source_size: tuple[int, int],
    scene: Scene | None = None,
) -> None:
    """Boxes are in the pixels of an image of `source_size`, and overlays in the image's."""
    for overlay in map(Image.fromarray, overlays):
        image.paste(overlay, mask=overlay)
    draw = ImageDraw.Draw(image)
    scale = math.sqrt(image.width * image.height)
    line, text_size = max(2, round(scale / 300)), max(_LEAST_TEXT, round(scale / 40))
    tags, zoom = [], np.divide(image.size, source_size)
    detections = sorted(detections, key=lambda d: d["score"] or 0)  # The surest on top.
    for detection in detections:  # Before all boxes, so that no line is tinted.
        with suppress(ValueError):  # A plugin's run lengths may be none.
            _shade(image, detection, max(1, line // 2))
    if scene:
        _set_scene(image, scene, zoom, line, text_size)
    for detection in detections:
        color, box = _color(detection), None
        if detection["box"] is not None:
            if (box := _placed(detection["box"], source_size, image.size)) is None:
                continue
            thick = _fitted(line, box, 1 / 12, 2)
            if polygon := detection.get("polygon"):
                corners = _points(polygon, zoom)
                draw.line([*corners, *corners[:2]], color, thick, "curve")
                # On the left end of its top edge, since its box's corner may be far from it.
                left, top = min(corners, key=lambda corner: corner[0] + 4 * corner[1])
                top = max(top, 0)
                box = left, top, left + box[2] - box[0], top + box[3] - box[1]
            else:
                draw.rectangle(box, outline=color, width=thick)
            _mark(draw, detection, zoom, box, thick)
        tags.append((_caption(detection), color, box))
    below = Counter(box for text, _, box in tags if text)
    usual = max(_LEAST_TEXT, text_size * 2 // 3) if scene else text_size  # Tracks come in crowds.
    for text, color, box in tags:  # After all boxes, so that no line crosses a word.
        if text:
            below[box] -= 1
            size = _fitted(usual, box, 1 / 2, _LEAST_TEXT) if box else text_size
            _tag(draw, text, color, box, below[box], size, image.size)
    if scene:
        _show_counts(draw, scene, text_size, image.size)


def _set_scene(image: Image.Image, scene: Scene, zoom: Any, line: int, text_size: int) -> None:
    """Zones and lines with their names, on each line an arrow that points forward, and trails."""
    draw = ImageDraw.Draw(image, "RGBA")
    for place in scene.places:
        color, points = _place_color(scene, place.name), _points(place.points, zoom)
        is_lit = place.name in scene.lit
        if len(points) > 2:
            draw.polygon(points, (*color, 90 if is_lit else 40))
            points += points[:2]
        width = 2 * line if is_lit else line
        draw.line(points, (0, 0, 0, 160), width + 2, "curve")
        draw.line(points, color, width, "curve")
        if len(points) == 2 and (length := math.dist(*points)):
            along = np.subtract(points[1], points[0]) * 4 * line / length
            middle = np.clip(points, 0, image.size).mean(axis=0)
            tip = middle + 2 * np.array([-along[1], along[0]])
            draw.polygon(
                [tuple(at) for at in (middle - along, tip, middle + along)], color, "black"
            )
        left, top = np.clip(points[0], 0, image.size).tolist()
        _tag(draw, _cut(place.name), color, (left, top, left, top), 0, text_size, image.size)
    for track, trail in scene.trails.items():
        draw.line(_points(trail, zoom), color_of(track), line, "curve")


def _show_counts(
    draw: ImageDraw.ImageDraw, scene: Scene, text_size: int, size: tuple[int, int]
) -> None:
    """In the image's top right corner. Many are written smaller, or they would hide the scene."""
    text_size = max(_LEAST_TEXT, text_size * 3 // max(3, len(scene.counts)))
    for line, (name, counts) in enumerate(list(scene.counts.items())[:_MOST_COUNTS]):
        corner = size[0], 0, size[0], 0
        _tag(
            draw,
            f"{_cut(name)}: {counts}",
            _place_color(scene, name),
            corner,
            line,
            text_size,
            size,
        )


def _place_color(scene: Scene, name: str) -> Color:
    return _PLACE_COLORS[list(scene.counts).index(name) % len(_PLACE_COLORS)]


def _fitted(usual: int, box: Box, share: float, least: int) -> int:
    """Down to a third for a small box, or the marks of a crowd would hide it."""
    side = math.sqrt((box[2] - box[0]) * (box[3] - box[1]))
    return max(min(usual, round(side * share)), usual // 3, least)


def _shade(image: Image.Image, detection: Detection, line: int) -> None:
    """Its mask, with an edge that parts it from a neighbour of the same colour."""
    if not (mask := detection.get("mask")):
        return
    patch, corner = masks.decode(mask)
    if not patch.size:
        return
    zoom = np.divide(image.size, mask["size"][::-1])
    start, end = (np.rint(at * zoom) for at in (corner, np.add(corner, patch.shape[::-1])))
    size = np.maximum(end - start, 1).astype(int).tolist()
    cover = cv2.resize(patch.view(np.uint8) * 255, size, interpolation=cv2.INTER_AREA)
    square = np.ones((2 * line + 1,) * 2, np.uint8)
    inner = cv2.erode(cover, square, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    alpha = cv2.addWeighted(cover, 1, inner, OPACITY / 255 - 1, 0)
    place = int(start[0]), int(start[1])
    image.paste(_color(detection), place, Image.fromarray(alpha))


def _mark(draw: ImageDraw.ImageDraw, detection: Detection, zoom: Any, box: Box, line: int) -> None:
    """The key points that are seen, and a person's limbs between them."""
    if not (points := detection.get("keypoints")):
        return
    color = _color(detection)
    seen = {n: at for n, at in enumerate(_points(points, zoom)) if points[n][2] >= poses.SEEN}
    for one, other in poses.LIMBS if poses.is_person(detection["label"], len(points)) else ():
        if one in seen and other in seen:
            draw.line([seen[one], seen[other]], color, line)
    radius = max(1, min(1.5 * line, max(box[2] - box[0], box[3] - box[1]) / 25))
    for x, y in seen.values():
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), "white", color, line // 2)


def _points(points: Sequence[Sequence[float]], zoom: Any) -> list[tuple[float, float]]:
    return [(x, y) for x, y in (np.array(points)[:, :2] * zoom).clip(-_FAR, _FAR).tolist()]


def _color(detection: Detection) -> Color:
    """That of its track, or else of its class. Rows have a class's number as text."""
    if track := detection.get("track"):
        return color_of(track)
    label = detection["label"] or ""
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


def _cut(text: str) -> str:
    text = "".join(c if c.isprintable() else " " for c in text)
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 3]}..."


def _caption(detection: Detection) -> str:
    label = _cut(detection["label"] or "")
    if track := detection.get("track"):  # A score would flicker, and hide the neighbours' numbers.
        return f"#{track} {label}".strip()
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


@lru_cache(256)
def _font(name: str, size: int) -> Font:
    with suppress(OSError):
        return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def load_mask(mask: Mask, store: ArtifactStore) -> Any:
    """The mask as rows of numbers. Of one with a plane for each class, the likeliest class."""
    try:
        array = _numbers(mask.value, store)
    except (ValueError, TypeError, KeyError):
        raise UsageError(f"output: {quote(mask.name)} is not an array of numbers") from None
    shape = array.shape
    while array.ndim > 2 and 1 in (array.shape[0], array.shape[-1]):
        array = array[0] if array.shape[0] == 1 else array[..., 0]
    if array.ndim not in (2, 3) or not array.size:
        raise UsageError(
            f"output: {quote(mask.name)} has the shape {list(shape)}, but a mask has rows and "
            "columns, and at most a plane for each class"
        )
    if array.ndim == 3:
        return array.argmax(axis=2 if array.shape[2] < min(array.shape[:2]) else 0)
    return array


def colored_mask(array: Any, name: str, size: tuple[int, int]) -> Any:
    """RGBA of this width and height, clear where the mask is 0."""
    strength = _strength(array)
    if strength is None:
        rows, columns = (
            ((np.arange(new) + 0.5) * old / new).astype(int)
            for new, old in zip(size[::-1], array.shape, strict=True)
        )
        classes = np.unique(array)
        table = [(*color_of(int(c)), OPACITY if c > 0 else 0) for c in classes.tolist()]
        return np.array(table, np.uint8)[np.searchsorted(classes, array[np.ix_(rows, columns)])]
    image = np.empty((size[1], size[0], 4), np.uint8)
    image[..., :3] = color_of(name)
    how = cv2.INTER_AREA if size[0] < array.shape[1] else cv2.INTER_LINEAR
    image[..., 3] = cv2.resize(
        np.rint(strength * OPACITY).astype(np.uint8), size, interpolation=how
    )
    return image


def _strength(array: Any) -> Any:
    """From 0 to 1 for each pixel, or None for a mask of class numbers."""
    if array.dtype.kind == "f":
        values = np.nan_to_num(array.astype(np.float32), nan=0, posinf=1, neginf=0)
        if values.min() >= 0 and values.max() <= 1:
            return values
        if not np.array_equal(array, np.rint(values)):
            if values.min() >= 0:
                return values / values.max()
            return (1 + np.tanh(values / 2)) / 2  # The sigmoid, for logits.
    used = np.unique(array)
    if array.dtype == bool or set(used[:3].tolist()) <= {0, 255}:
        return (array != 0).astype(np.float32)
    if array.dtype.kind == "u" and len(used) > _MOST_CLASSES and array.itemsize == 1:
        return array / np.float32(255)
    return None


def _numbers(value: Any, store: ArtifactStore) -> Any:
    if not isinstance(value, dict):
        array = np.array(value)
        return array if array.dtype.kind in "biuf" else array.astype(np.float32)  # A null is NaN.
    array = stored_array(value, store)
    return array[..., :3].max(axis=2) if array.ndim == 3 and _is_png(value) else array


def stored_array(value: dict[str, Any], store: ArtifactStore) -> Any:
    """An output that is an artifact, as the graph made it."""
    with store.open(str(value["artifact"]).rpartition("/")[2])[0] as file:
        data = file.read()
    if not _is_png(value):
        return np.load(io.BytesIO(data), allow_pickle=False)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise ValueError("the PNG is damaged")
    return image


def _is_png(value: dict[str, Any]) -> bool:
    return not str(value["artifact"]).endswith(".npy")
