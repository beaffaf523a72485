import math
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu import rects
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.networks.regions import upright
from skerry.worker.backends.cpu.video.frames import pixels_of
from skerry.worker.graph.ir.registry import require
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.networks import text as ops

_STRIDE = 32
_THINNEST = 3  # In the map's pixels. A thinner patch is noise.
_SHORT = 2.5  # A line of fewer heights has a character or two, and its shape does not tell its way.
# Any smudge reads as something one way or another, so a turned reading must be good, and better.
_CONVINCING, _CLEARLY = 0.9, 0.05
_PROSE_LINES, _PROSE_WIDTH = 3, 9  # A column has so many lines, which are so many heights wide.


def _resized(image: Mat, size: Sequence[int]) -> Mat:
    """The models were trained on linear resizing, which drops thin strokes below half the size."""
    how = cv2.INTER_AREA if 2 * size[1] < len(image) else cv2.INTER_LINEAR
    return cv2.resize(image, size, interpolation=how)


@kernel(ops.fit_page)
def fit_page(image: Mat, *, shortest: int, longest: int) -> Mat:
    pixels = pixels_of(image)
    size = pixels.shape[1::-1]
    scale = min(max(1, shortest / min(size)), 3, longest / math.sqrt(math.prod(size)))
    return _resized(pixels, [max(1, round(side * scale / _STRIDE)) * _STRIDE for side in size])


@kernel(ops.decode_text_map)
def decode_text_map(
    image: Mat, scores: Mat, *, level: float, threshold: float, unclip: float, shapes: Shapes
) -> tuple[list[Any], list[Any], list[float]]:
    size = shapes.inputs[0].width, shapes.inputs[0].height
    scores = scores.reshape(scores.shape[-2:]).astype(np.float32, copy=False)
    patches = (scores > level).view(np.uint8)
    contours, _ = cv2.findContours(patches, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    polygons, means = [], []
    for contour in reversed(contours):
        centre, (width, height), angle = patch = cv2.minAreaRect(contour)
        if min(width, height) < _THINNEST or not (mean := _mean(scores, patch)) >= threshold:
            continue
        more = unclip * width * height / (width + height)
        grown = cv2.boxPoints((centre, (width + more, height + more), angle))
        corners = upright(np.float32((grown + 0.5) * size / scores.shape[::-1]))
        across, down = _sides(corners)
        if min(across, down) >= 2:
            polygons.append(np.roll(corners, -int(down >= 1.5 * across), axis=0))
            means.append(mean)
    return _boxes(polygons, size), polygons, means


def _mean(scores: Mat, patch: Any) -> float:
    corners = cv2.boxPoints(patch).astype(np.int32)
    x, y, width, height = cv2.boundingRect(corners)
    inside = rects.region(scores, (x, y, width, height))
    assert inside is not None, "it is around a contour of the map"
    mask = np.zeros(inside.shape, np.uint8)
    cv2.fillPoly(mask, [corners], [1], offset=(-max(x, 0), -max(y, 0)))
    return cv2.mean(inside, mask)[0]


def _sides(corners: Any) -> tuple[float, float]:
    return math.dist(corners[0], corners[1]), math.dist(corners[0], corners[-1])


def _boxes(polygons: Any, size: tuple[int, int]) -> list[rects.Rect]:
    corners = np.reshape(polygons, (-1, 4, 2))
    return rects.rects_of(rects.clipped(np.hstack([corners.min(1), corners.max(1)]), size))


@kernel(ops.fit_text_line)
def fit_text_line(image: Mat, *, height: int, width: int) -> Mat:
    inner = min(math.ceil(height * image.shape[1] / len(image)), 200 * height)
    # Few widths, so that a runtime can reuse its plans.
    spare = max(width - inner, -inner % _STRIDE)
    line = _resized(image, (inner, height))
    return cv2.copyMakeBorder(line, 0, 0, 0, spare, cv2.BORDER_CONSTANT, value=(128,) * 4)


@kernel(ops.decode_ctc)
def decode_ctc(scores: Mat, *, alphabet: tuple[str, ...]) -> tuple[str, float]:
    steps = scores.reshape(scores.shape[-2:])
    best = steps.argmax(axis=1)
    kept = np.flatnonzero((best != 0) & (best != np.append(0, best[:-1])))
    text = "".join(alphabet[n - 1] if n <= len(alphabet) else " " for n in best[kept]).strip()
    score = float(steps[kept, best[kept]].mean()) if text else 0.0
    require(not score > 1.01, "scores must be probabilities. Apply softmax first")
    return text, score


@kernel(ops.turn_lines)
def turn_lines(polygons: list[Any], scores: list[float], *, below: float) -> list[Any]:
    turned = []
    for corners, score in zip(_quads(polygons), scores, strict=True):
        across, down = _sides(corners)
        if across < _SHORT * down and corners[1][1] - corners[0][1] > across / 2:
            turned.append(np.roll(corners, 1, axis=0))  # A lone "1" on its side reads well as "-".
        elif not score >= below:
            turned += [np.roll(corners, n, axis=0) for n in ((1, 3) * (across < _SHORT * down))]
        if not score >= below:
            turned.append(np.roll(corners, 2, axis=0))
    return turned


def _quads(polygons: Sequence[Any]) -> Mat:
    require(all(len(corners) == 4 for corners in polygons), "polygons must have four corners")
    return np.array(polygons, np.float64).reshape(-1, 4, 2)


@kernel(ops.arrange_text)
def arrange_text(
    image: Mat, *readings: list[Any], threshold: float, shapes: Shapes
) -> tuple[list[Any], ...]:
    lines = {frozenset(line[0]): line for line in zip(*readings[:3], strict=True)}
    turned = sorted(zip(*readings[3:], strict=True), key=lambda line: -len(line[1]) * line[2])
    for corners, text, score in turned:
        first = lines.get(frozenset(corners))
        if first and score >= _CONVINCING:
            stands = len(first[1]) <= 1 and _is_upright(corners) and not _is_upright(first[0])
            if stands or score > first[2] + _CLEARLY:
                lines[frozenset(corners)] = corners, text, score
    kept = [line for line in lines.values() if line[1] and line[2] >= threshold]
    polygons = _quads([line[0] for line in kept])
    order = list(_in_order(_levelled(polygons), np.arange(len(kept)))) if kept else []
    size = shapes.inputs[0].width, shapes.inputs[0].height
    polygons = polygons[order].clip(0, size).round(1)
    texts, scores = ([kept[index][column] for index in order] for column in (1, 2))
    return _boxes(polygons, size), polygons.tolist(), texts, scores


def _is_upright(corners: Any) -> bool:
    across, down = np.subtract(corners[1], corners[0])
    return bool(across > abs(down))


def _levelled(polygons: Mat) -> Mat:
    """The left, top, right and bottom of each, once the page is turned as most of its text runs."""
    points = polygons[..., 0] + 1j * polygons[..., 1]
    ways = points[:, 1] - points[:, 0]
    # The median by length, so that a note up the margin does not tilt the page.
    off = np.angle(ways * ways.sum().conjugate())
    ranked = np.argsort(off)
    lengths = np.abs(ways[ranked]).cumsum()
    points *= np.exp(-1j * np.angle(ways[ranked[np.searchsorted(lengths, lengths[-1] / 2)]]))
    x, y = points.real, points.imag
    return np.stack([x.min(1), y.min(1), x.max(1), y.max(1)], axis=1)


def _in_order(edges: Mat, lines: Mat) -> Iterator[int]:
    rows = _rows(edges, lines)
    while rows:
        count, columns = _columns(edges, rows)
        for column in columns:
            yield from _in_order(edges, column)
        if not columns:
            yield from sorted(rows[0], key=lambda line: edges[line, 0])
        rows = rows[count:]


def _rows(edges: Mat, lines: Mat) -> list[list[int]]:
    """Lines share a row if the middle of each lies within the other's height, roughly."""
    middles, heights = edges[:, 1::2].mean(axis=1), edges[:, 3] - edges[:, 1]
    rows: list[list[int]] = []
    for line in sorted(lines.tolist(), key=middles.__getitem__):
        first = rows[-1][0] if rows else line
        if rows and middles[line] - middles[first] < min(heights[line], heights[first]) / 2:
            rows[-1].append(line)
        else:
            rows.append([line])
    return rows


def _columns(edges: Mat, rows: list[list[int]]) -> tuple[int, list[Mat]]:
    """How many of the first rows a gutter parts into prose, and its two sides. Else 1, and none."""
    lines = np.concatenate(rows)
    row_of = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    left, top, right, bottom = edges[lines].T
    margin = (bottom - top) / 4  # A polygon is wider than its text, and may reach into the gutter.
    best: tuple[int, list[Mat]] = 1, []
    # The right column starts at about the height of the left one.
    for gutter in np.sort((left + margin)[row_of < _PROSE_LINES]):
        crosses = (left + margin < gutter - 4 * margin) & (right - margin > gutter)
        count = row_of[crosses].min(initial=len(rows))
        sides = [(row_of < count) & ((right - margin > gutter) == side) for side in (False, True)]
        widths = [(right - left)[side] / np.maximum(bottom - top, 1)[side] for side in sides]
        is_prose = all(len(w) >= _PROSE_LINES and np.median(w) >= _PROSE_WIDTH for w in widths)
        if is_prose and count > best[0]:
            best = int(count), [lines[side] for side in sides]
    return best
