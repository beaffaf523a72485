import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu import rects
from skerry.worker.backends.cpu.flags import INTERPOLATION, Mat
from skerry.worker.backends.cpu.networks import detection_checks as checks
from skerry.worker.backends.cpu.rects import Found, Rect
from skerry.worker.backends.cpu.video.frames import pixels_of
from skerry.worker.graph.ir.registry import require
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops.networks import detection as ops
from skerry.worker.graph.ops.networks.scores import require_label_count


@kernel(ops.letterbox)
def letterbox(image: Mat, *, fill: float, interpolation: str, **params: Any) -> tuple[Mat, Mat]:
    pixels = pixels_of(image)
    source = pixels.shape[1::-1]
    size = ops.letterbox_size(params, source)
    inner, (left, top) = ops.letterbox_place(params, source)
    spare_x, spare_y = size[0] - inner[0], size[1] - inner[1]
    scaled = cv2.resize(pixels, inner, interpolation=INTERPOLATION[interpolation])
    padded = cv2.copyMakeBorder(
        scaled, top, spare_y - top, left, spare_x - left, cv2.BORDER_CONSTANT, value=(fill,) * 4
    )
    return padded, np.array([source, size, inner, (left, top)], np.int32)


@kernel(ops.stretch)
def stretch(image: Mat, *, size: tuple[int, int], interpolation: str) -> tuple[Mat, Mat]:
    pixels = pixels_of(image)
    scaled = cv2.resize(pixels, size, interpolation=INTERPOLATION[interpolation])
    return scaled, np.array([pixels.shape[1::-1], size, size, (0, 0)], np.int32)


@kernel(ops.restore_boxes)
def restore_boxes(placement: Mat, boxes: list[Rect]) -> list[Rect]:
    return rects.rects_of(_in_source(placement, rects.corners_of(boxes), "pixels"))


@kernel(ops.decode_ssd)
@np.errstate(all="ignore")
def decode_ssd(placement: Mat, output: Mat, *, threshold: float) -> Found:
    rows = ssd_rows(output, threshold)
    require(
        range_of(rows[:, 2]).holds_probabilities
        and range_of(rows[:, 3:]).high <= 8
        and (rows[:, 1] % 1 == 0).all(),
        "output must have rows of image, class, score and corners in 0..1, but its numbers are "
        "others. Cut it apart with slice, and use decode_boxes",
    )
    return _found(placement, rows[:, 3:], rows[:, 2], rows[:, 1], "fraction")


def ssd_rows(output: Mat, threshold: float) -> Mat:
    """The finite rows that reach the threshold, up to the negative image that ends the list."""
    rows = output.reshape(-1, 7)
    ended = np.logical_or.accumulate(rows[:, 0] < 0)
    sound = np.isfinite(rows).all(axis=1) & _is_index(rows[:, 1])
    return rows[~ended & sound & (rows[:, 2] >= threshold)]


@kernel(ops.decode_yolo)
@np.errstate(all="ignore")
def decode_yolo(
    placement: Mat,
    output: Mat,
    *,
    layout: str,
    threshold: float,
    units: str,
    class_count: int | None,
    strides: tuple[int, ...],
    label_count: int = 0,
    rotated: bool = False,
    has_more: bool = False,
) -> Found:
    table = output.reshape(output.shape[-2:])
    table = table if layout == "v5" else table.T
    size, first = placement[1].tolist(), 5 if layout == "v5" else 4
    checks.require_grid(len(table), table.shape[1], size, layout, strides)
    require(
        strides or not _is_end_to_end(output.reshape(output.shape[-2:])),
        f"output looks like that of an end-to-end export. {ops.END_TO_END}",
    )
    end = first + class_count if class_count else table.shape[1]
    if label_count:
        require_label_count(label_count, end - first)
    every_box = np.ascontiguousarray(table[:, :4].T)
    units = checks.yolo_units(range_of(every_box), range_of(every_box[2:]), units, size)
    if layout == "v8" and table.shape[1] == end + 1:
        rotated |= has_more or checks.is_angle(*last_column(table))
    if layout == "v8" and end > 5 and not (class_count or label_count):
        checks.require_no_angle(*last_column(table), end - 4)
    if layout == "v5":
        table = table[table[:, 4] >= threshold]  # A class's score is at most 1.
    checks.require_class_scores(range_of(table[:, 4:end]), class_count)
    columns = table[:, 5:end] * table[:, 4:5] if layout == "v5" else table[:, 4:end]
    rows, scores, classes = best_columns(columns, threshold)
    boxes = table[rows, :4].astype(np.float64) * (size * 2 if units == "fraction" else 1)
    if rotated:
        angles, sides = table[rows, -1:].astype(np.float64), boxes[:, 2:]
        boxes[:, 2:] = sides * np.abs(np.cos(angles)) + sides[:, ::-1] * np.abs(np.sin(angles))
    return _found(placement, _corners(boxes, "center"), scores, classes, "pixels")


def last_column(table: Mat) -> tuple[checks.Range, float]:
    """Of a "v8" table: its range, and the share of the cells in which it stands out."""
    last = table[:, -1]
    cells = np.flatnonzero(checks.stands_out(last, table[:, 4]))  # Few, in a plain detector.
    count = checks.stands_out(last[cells], table[cells, 4:-1].max(axis=1)).sum()
    return range_of(last), count / max(len(table), 1)


def _is_end_to_end(table: Mat) -> bool:
    """Whether its rows are corners, a score and a whole class, and some have a score."""
    if table.shape[1] < 6 or not range_of(table[:, 4]).holds_probabilities:
        return False
    found = table[table[:, 4] > 0]
    ordered = len(found) and (found[:, 2:4] >= found[:, :2]).all() and found[:, 2:4].any()
    return bool(ordered and (table[:, 5] % 1 == 0).all())


def range_of(numbers: Mat) -> checks.Range:
    low, high = numbers.min(initial=0), numbers.max(initial=0)
    if not (np.isfinite(low) and np.isfinite(high)):
        return range_of(numbers[np.isfinite(numbers)])
    return checks.Range(float(low), float(high))


@kernel(ops.decode_boxes)
@np.errstate(all="ignore")
def decode_boxes(
    placement: Mat,
    boxes: Mat,
    scores: Mat,
    classes: Mat = None,
    *,
    units: str,
    format: str,
    threshold: float,
    background: int | None,
    label_count: int = 0,
) -> Found:
    table = boxes.reshape(-1, 4)
    columns = scores.reshape(len(table), scores.shape[-1] if scores.ndim == boxes.ndim else 1)
    if label_count and not background == label_count == columns.shape[1] - 1:
        require_label_count(label_count, columns.shape[1])
    if classes is None and background is not None:
        columns = columns.copy()
        columns[:, background] = np.nan
    rows, best, labels = best_columns(columns, threshold)
    if classes is not None:
        labels = classes.ravel()[rows]
        wanted = _is_index(labels) & (labels != background)
        rows, best, labels = rows[wanted], best[wanted], labels[wanted]
    checks.require_boxes_and_scores(range_of(table[rows]), range_of(best), units, threshold)
    return _found(placement, _corners(table[rows], format), best, labels, units)


@kernel(ops.decode_yunet)
@np.errstate(all="ignore")
def decode_yunet(placement: Mat, *outputs: Mat, threshold: float) -> Found:
    corners, scores, _ = yunet_faces(placement, outputs[:9], threshold)
    return _found(placement, corners, scores, np.zeros(len(scores)), "pixels")


def yunet_faces(placement: Mat, outputs: Sequence[Mat], threshold: float) -> tuple[Mat, Mat, Mat]:
    """Corners, scores and, given 12 outputs, 10 numbers of key points, in the network's pixels."""
    points = 5 if len(outputs) == 12 else 0
    corners, scores, marks = [np.zeros((0, 4))], [np.zeros(0, "f4")], [np.zeros((0, 2 * points))]
    for level, stride in enumerate(ops.YUNET_STRIDES):
        face, thing, *rest = (output.reshape(output.shape[-2:]) for output in outputs[level::3])
        across, down = _grid(placement, stride)
        require(
            len(face) == across * down,
            f"the model gave {len(face)} cells at stride {stride}, but {_size_of(placement)} has "
            f"{across * down}. Give letterbox the model's input size, in multiples of 32",
        )
        if not ((likely := np.sqrt(face * thing)) >= threshold).any():
            continue
        cells, best, _ = best_columns(likely, threshold)
        found = np.hstack([table[cells] for table in rest], dtype=np.float64)
        places = np.stack([cells % across, cells // across], axis=1)
        corners.append(rects.around(places + found[:, :2], np.exp(found[:, 2:4])) * stride)
        marks.append((found[:, 4:] + np.tile(places, points)) * stride)
        scores.append(best)
    return np.vstack(corners), np.concatenate(scores), np.vstack(marks)


def _grid(placement: Mat, stride: int) -> list[int]:
    return [math.ceil(side / stride) for side in placement[1].tolist()]


def _size_of(placement: Mat) -> str:
    return f"an input of size {tuple(placement[1].tolist())}"


def _is_index(labels: Mat) -> Mat:
    return np.abs(labels.astype(np.float64)) < 2**31


def best_columns(columns: Mat, threshold: float | np.float32) -> tuple[Mat, Mat, Mat]:
    """The rows whose best finite score reaches the threshold, with that score and its column."""
    rows = np.flatnonzero((columns >= threshold).any(axis=1))
    few = columns[rows]
    few[~np.isfinite(few)] = np.nan
    sure = (few >= threshold).any(axis=1)
    rows, few = rows[sure], few[sure]
    best = np.nanargmax(few, axis=1) if len(rows) else rows
    return rows, few[np.arange(len(rows)), best], best


def _corners(boxes: Mat, format: str) -> Mat:
    boxes = boxes.astype(np.float64)
    if format == "center":
        return rects.around(boxes[:, :2], boxes[:, 2:])
    return boxes[:, [1, 0, 3, 2]] if format == "corners_yx" else boxes


def _in_source(placement: Mat, corners: Mat, units: str) -> Mat:
    require((placement[:3] > 0).all(), "placement must come from letterbox or stretch")
    source, size, inner, origin = np.tile(placement, 2).astype(np.float64)
    pixels = corners * size if units == "fraction" else corners
    return rects.clipped((pixels - origin) * source / inner, placement[0].tolist())


def _found(placement: Mat, corners: Mat, scores: Mat, classes: Mat, units: str) -> Found:
    """Map boxes to the source, and drop those that are not finite or cover none of its pixels."""
    inside = rects.rounded(_in_source(placement, corners, units))
    keep = np.isfinite(corners).all(axis=1) & rects.filled(inside)
    return rects.rects_of(inside[keep]), scores[keep].tolist(), classes[keep].astype(int).tolist()
