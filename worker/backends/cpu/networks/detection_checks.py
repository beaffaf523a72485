"""Tells from its numbers whether a table is what a decoder takes it for, on any backend.

A YOLO has a row for every cell of the picture, found or not, so its ranges say much about it.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from skerry.errors import GraphError
from skerry.worker.graph.ir.registry import require
from skerry.worker.graph.ops.networks.detection import END_TO_END, READY, is_grid, layout_advice

_SLACK = 0.02  # Quantization and half floats overshoot a little.
_MOST = 0.5  # Of the cells. A trained model scores a class in a few dozen for each object.
_LARGEST_FRACTION = 2  # A box may reach well beyond the picture.


class Range(NamedTuple):
    """Of finite numbers, and 0."""

    low: float
    high: float

    @property
    def holds_probabilities(self) -> bool:
        return self.low >= -_SLACK and self.high <= 1 + _SLACK

    @property
    def holds_angles(self) -> bool:
        return not self.holds_probabilities and -math.pi <= self.low <= self.high <= math.pi


def require_grid(
    rows: int, entries: int, size: Sequence[int], layout: str, strides: Sequence[int]
) -> None:
    """`rows` must be one or three for each cell of an input of `size`."""
    cells = sum(math.prod(math.ceil(side / stride) for side in size) for stride in strides)
    if not strides or rows in (cells, 3 * cells):
        return
    fix = "letterbox the model's input size, or check strides"
    if is_grid(rows, strides) and rows > entries:
        fix = f"Give {fix}"
    elif entries in (cells, 3 * cells):
        fix = layout_advice(layout)
    else:
        fix = f"{END_TO_END}. If not, give {fix}"
    raise GraphError(
        f"output has {rows} boxes, but an input of size {tuple(size)} has {cells} cells at the "
        f"strides {tuple(strides)}. {fix}"
    )


def require_class_scores(scores: Range, class_count: int | None) -> None:
    fix = "Check class_count" if class_count else "Give class_count, and its boxes are decoded"
    require(
        scores.holds_probabilities,
        f"output has class scores from {scores.low:.4g} to {scores.high:.4g}, not 0 to 1. A pose, "
        f"segmentation or rotated-box model has other numbers after its classes. {fix}. "
        f"{READY}. A model that leaves out its sigmoid must be exported with it",
    )


def stands_out(last: Any, best_other: Any) -> Any:
    """For each cell, whether its last number is far above the scores before it.

    Most cells are background, where every score is near 0. An angle is there for all of them.
    """
    return (abs(last) > _SLACK) & (abs(last) > 4 * best_other)


def is_angle(last: Range, share: float) -> bool:
    """`share` is that of the cells in which the number `stands_out`."""
    return last.holds_angles or (last.holds_probabilities and share > _MOST)


def require_no_angle(last: Range, share: float, columns: int) -> None:
    require(
        not is_angle(last, share),
        f"the last of the output's {columns} numbers after each box is no class score, but looks "
        "like the angle of a rotated box. Export the model with its metadata. Or, in a graph: "
        f"Give class_count={columns - 1} to decode_ultralytics_obb or decode_yolo. If it is a "
        f"class after all, give class_count={columns} to decode_yolo",
    )


def are_fractions(boxes: Range, size: Sequence[int]) -> bool:
    """If none of a YOLO's boxes is beyond 2, they cannot be in pixels."""
    return boxes.high <= _LARGEST_FRACTION and min(size) > 4 * _LARGEST_FRACTION


def yolo_units(boxes: Range, sizes: Range, units: str, size: Sequence[int]) -> str:
    """What the boxes are in."""
    if are_fractions(boxes, size):
        return "fraction"
    require(
        sizes.low >= -1 or boxes.high > min(size) / 4,
        "output has boxes of negative size, all in one corner, so the model does not decode its "
        "own anchors. Export it with that step",
    )
    require_fractions(boxes, units)
    return units


def require_fractions(boxes: Range, units: str) -> None:
    require(
        units != "fraction" or boxes.high <= 4 * _LARGEST_FRACTION,
        f'units is "fraction", but the boxes reach {boxes.high:.4g}. Give units="pixels"',
    )


def require_boxes_and_scores(boxes: Range, scores: Range, units: str, threshold: float) -> None:
    """For the ranges of those detections that reach the threshold."""
    require_fractions(boxes, units)
    require(
        units != "pixels" or not 0 < boxes.high <= 1.25,
        f'units is "pixels", but no box goes beyond {boxes.high:.3g}. Give units="fraction"',
    )
    require(
        not 0 < threshold < 1 or scores.holds_probabilities,  # Another threshold is for logits.
        f"scores must be from 0 to 1, got {scores.high:.4g}. Apply sigmoid or softmax to them, "
        "and check the order of infer's outputs",
    )
