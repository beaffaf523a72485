from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from skerry.schema.colors import PALETTE, color_of
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.networks.tensors import stretch
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops.images import drawing as ops

Color = Sequence[float]
Label = int | str

_LINE_TYPES = {"4-connected": cv2.LINE_4, "8-connected": cv2.LINE_8, "antialiased": cv2.LINE_AA}
_PALETTE = np.array([color[::-1] for color in PALETTE], np.uint8)
_LONGEST_CAPTION = 200
_PADDING = 2


@kernel(ops.draw)
def draw(image: Mat, drawings: list[dict[str, Any]]) -> Mat:
    canvas = image.copy()
    for drawing in drawings:
        if drawing["kind"] == "mosaic":
            _pixelate(_window(canvas, *drawing["rect"]), drawing["cell"])
        elif drawing["kind"] == "image":
            _paste(canvas, drawing)
        else:
            _stroke(canvas, drawing)
    return canvas


def _stroke(canvas: Mat, drawing: dict[str, Any]) -> None:
    color, line = drawing["color"], _LINE_TYPES[drawing["line_type"]]
    thickness = cv2.FILLED if drawing.get("filled") else drawing["thickness"]
    pen = (color, thickness, line, drawing.get("shift", 0))
    match drawing["kind"]:
        case "text":
            font = getattr(cv2, f"FONT_HERSHEY_{drawing['font'].upper()}")
            font |= cv2.FONT_ITALIC if drawing["italic"] else 0
            text, origin, scale = _printable(drawing["text"]), drawing["origin"], drawing["scale"]
            cv2.putText(canvas, text, origin, font, scale, *pen[:3], drawing["flipped"])
        case "rect":
            cv2.rectangle(
                canvas,
                rec=drawing["rect"],
                color=color,
                thickness=thickness,
                lineType=line,
                shift=drawing["shift"],
            )
        case "circle":
            cv2.circle(canvas, drawing["center"], drawing["radius"], *pen)
        case "line":
            cv2.line(canvas, drawing["start"], drawing["end"], *pen)
        case "polygon" if drawing["points"]:
            outlines = [np.array(drawing["points"], np.int32)]
            if drawing["filled"]:
                cv2.fillPoly(canvas, outlines, color, line, drawing["shift"])
            else:
                cv2.polylines(canvas, outlines, True, *pen)


def _window(image: Mat, x: int, y: int, width: int, height: int) -> Mat:
    """A view of the part of the rect that is inside the image."""
    return image[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]


def _pixelate(area: Mat, cell: int) -> None:
    if not area.size:
        return
    tops, lefts = (np.arange(0, side, cell) for side in area.shape[:2])
    heights, widths = np.diff(tops, append=area.shape[0]), np.diff(lefts, append=area.shape[1])
    sums = np.add.reduceat(np.add.reduceat(area, tops, 0, np.int64), lefts, 1)
    means = np.rint(sums / np.outer(heights, widths)[..., None]).astype(np.uint8)
    area[:] = means.repeat(heights, 0).repeat(widths, 1)


def _paste(canvas: Mat, drawing: dict[str, Any]) -> None:
    (x, y), pixels = drawing["origin"], np.array(drawing["pixels"], np.float32)
    alpha = np.broadcast_to(np.array(drawing["alpha"], np.float32), pixels.shape[:2])[..., None]
    area = _window(canvas, x, y, pixels.shape[1], pixels.shape[0])
    pixels, alpha = (
        _window(each, -x, -y, canvas.shape[1], canvas.shape[0]) for each in (pixels, alpha)
    )
    if area.size:
        unit = np.float32(1 / 255)  # G-API blends from 0 to 1, which decides how halves round.
        area[:] = np.rint((pixels * unit * alpha + area * unit * (1 - alpha)) * 255)


def _printable(text: str) -> str:
    """One line without control characters or lone surrogates, which OpenCV cannot take."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _color_of(label: Label | None) -> Color:
    return color_of(_printable(label) if isinstance(label, str) else label)[::-1]


def _caption(
    canvas: Mat,
    label: Label | None,
    score: float | None,
    corner: tuple[int, int],
    color: Color,
    scale: float,
    *,
    above: bool,
) -> int:
    """Write on a coloured plate above or below `corner`, and return the plate's height."""
    words = ("" if label is None else str(label), "" if score is None else f"{score:.2f}")
    text = _printable(" ".join(words).strip()[:_LONGEST_CAPTION])
    if not text:
        return 0
    (width, ascent), descent = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    width, height = width + 2 * _PADDING, ascent + descent + 2 * _PADDING
    x = max(min(corner[0], canvas.shape[1] - width), 0)
    y = max(corner[1] - height * above, 0)
    _window(canvas, x, y, width, height)[:] = color[:3]
    ink = (0, 0, 0) if np.dot(color[:3], (0.114, 0.587, 0.299)) > 128 else (255, 255, 255)
    origin = (x + _PADDING, y + _PADDING + ascent)
    cv2.putText(canvas, text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, ink, 1, cv2.LINE_AA)
    return height


@kernel(ops.draw_boxes)
def draw_boxes(
    image: Mat,
    boxes: list[tuple[int, int, int, int]],
    labels: list[Label] | None = None,
    scores: list[float] | None = None,
    *,
    color: Color | None,
    thickness: int,
    font_scale: float,
) -> Mat:
    canvas, blanks = image.copy(), [None] * len(boxes)
    for box, label, score in zip(boxes, labels or blanks, scores or blanks, strict=True):
        if not _window(canvas, *box).size:
            continue
        x, y, width, height = box
        # Edges far outside stay out of sight, but within the integers that OpenCV takes.
        start = (max(x, -thickness - 1), max(y, -thickness - 1))
        end = (
            min(x + width - 1, canvas.shape[1] + thickness),
            min(y + height - 1, canvas.shape[0] + thickness),
        )
        paint = color or _color_of(label)
        cv2.rectangle(canvas, start, end, paint, thickness)
        _caption(canvas, label, score, start, paint, font_scale, above=True)
    return canvas


@kernel(ops.draw_labels)
def draw_labels(
    image: Mat,
    labels: list[Label],
    scores: list[float] | None = None,
    *,
    color: Color | None,
    font_scale: float,
) -> Mat:
    canvas, top, blanks = image.copy(), 0, [None] * len(labels)
    for label, score in zip(labels, scores or blanks, strict=True):
        top += _caption(
            canvas, label, score, (0, top), color or _color_of(label), font_scale, above=False
        )
    return canvas


@kernel(ops.draw_mask)
def draw_mask(image: Mat, mask: Mat, *, color: Color | None, opacity: float) -> Mat:
    indices = stretch(mask.astype(np.uint8), image)  # Wraps around, as the palette does.
    palette = _PALETTE if color is None else np.full_like(_PALETTE, color[:3])
    tinted = cv2.addWeighted(image, 1 - opacity, palette[indices], opacity, 0)
    return cv2.copyTo(tinted, stretch((mask != 0).astype(np.uint8), image), image.copy())
