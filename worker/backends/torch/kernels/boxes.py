"""Corners are float64, as on the CPU, so that a box rounds to the same pixels."""

from collections.abc import Sequence
from typing import Any

from skerry.worker.backends.cpu.networks import detection_checks as checks
from skerry.worker.backends.cpu.rects import FAR
from skerry.worker.backends.torch import TORCH
from skerry.worker.backends.torch.device import torch
from skerry.worker.backends.torch.kernels.scores import descending, not_floats
from skerry.worker.backends.torch.values import Each, Rows, as_rows, picked, shortened
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.networks import boxes as ops
from skerry.worker.graph.ops.networks import detection, queries
from skerry.worker.graph.ops.networks.scores import require_label_count
from skerry.worker.graph.ops.rules import pair

Found = tuple[Rows, Rows, Rows]
_BLOCK = 256  # NMS settles so many boxes at a time.
_PAIRS = 2**23  # Of boxes that are compared at once.


def corners_of(rects: Any) -> Any:
    return torch.cat([rects[..., :2], rects[..., :2] + rects[..., 2:]], -1).double()


def _around(centers: Any, sizes: Any) -> Any:
    return torch.cat([centers - sizes / 2, centers + sizes / 2], -1)


def _rounded(values: Any) -> Any:
    return (values.clamp(-FAR, FAR) + 0.5).floor()


def _sizes(corners: Any) -> Any:
    return corners[..., 2:] - corners[..., :2]


def _filled(corners: Any) -> Any:
    return (_sizes(corners) > 0).all(-1)


def _rects(corners: Any) -> Any:
    edges = _rounded(corners).nan_to_num(0).long()
    return torch.cat([edges[..., :2], _sizes(edges)], -1)


def _best(columns: Any, threshold: float) -> tuple[Any, Any, Any]:
    """Each box's best finite score and its column, and whether that reaches the threshold."""
    scores, classes = columns.masked_fill(~columns.isfinite(), -torch.inf).max(2)
    return scores, classes, (scores >= threshold) & scores.isfinite()


def _found(
    placement: Any, boxes: Any, scores: Any, classes: Any, kept: Any, format: str, units: str
) -> Found:
    order = shortened(kept, (~kept).byte().argsort(dim=1, stable=True))
    boxes, scores, classes, kept = (picked(each, order) for each in (boxes, scores, classes, kept))
    corners = boxes.double()
    if format == "center":
        corners = _around(corners[..., :2], corners[..., 2:])
    elif format == "corners_yx":
        corners = corners.unflatten(2, (2, 2)).flip(3).flatten(2)
    source, size, inner, origin = placement.repeat(1, 1, 2).double()[:, :, None].unbind(1)
    pixels = ((corners * size if units == "fraction" else corners) - origin) * source / inner
    inside = _rounded(torch.minimum(pixels.clamp(min=0), source))
    kept = kept & corners.isfinite().all(2) & _filled(inside)
    return Rows(_rects(inside), kept), Rows(scores, kept), Rows(classes, kept)


def _ranges(*parts: Any) -> list[checks.Range]:
    """Of the whole batch, with one trip to the host."""
    ends = [
        torch.stack(part.nan_to_num(0, 0, 0).aminmax()) if part.numel() else part.new_zeros(2)
        for part in parts
    ]
    return [checks.Range(min(low, 0), max(high, 0)) for low, high in torch.stack(ends).tolist()]


def _has_no_strides(shapes: Shapes, *, strides: Sequence[int], **_: Any) -> str | None:
    return not_floats(shapes) if strides else "only the CPU checks a table that has no strides"


@kernel(detection.decode_yolo, on=TORCH, unless=_has_no_strides)
def decode_yolo(
    placement: Any,
    output: Any,
    *,
    layout: str,
    threshold: float,
    units: str,
    class_count: int | None,
    strides: Sequence[int],
    label_count: int = 0,
    rotated: bool = False,
    has_more: bool = False,
) -> Found:
    table = output.reshape(len(output), *output.shape[-2:])
    table = table if layout == "v5" else table.transpose(1, 2)
    size, first = placement[0, 1].tolist(), 5 if layout == "v5" else 4
    checks.require_grid(table.shape[1], table.shape[2], size, layout, strides)
    end = first + class_count if class_count else table.shape[2]
    if label_count:
        require_label_count(label_count, end - first)
    shares = table.new_zeros(0)
    if may_turn := layout == "v8" and table.shape[2] > 5:
        apart = checks.stands_out(table[..., -1], table[..., 4:-1].amax(2))
        shares = apart.to(table.dtype).mean(1)
    chances, extent, sizes, last, share = _ranges(
        table[..., 4:end], table[..., :4], table[..., 2:4], table[..., -1], shares
    )
    if may_turn and not (class_count or label_count):
        checks.require_no_angle(last, share.high, end - 4)
    checks.require_class_scores(chances, class_count)
    units = checks.yolo_units(extent, sizes, units, size)
    columns = table[..., 5:end] * table[..., 4:5] if layout == "v5" else table[..., 4:end]
    scores, classes, kept = _best(columns, threshold)
    if layout == "v5":
        kept &= table[..., 4] >= threshold
    boxes = table[..., :4]
    if units == "fraction":
        boxes = boxes.double() * placement[:, 1:2].repeat(1, 1, 2)
    if layout == "v8" and table.shape[2] == end + 1:
        rotated |= has_more or checks.is_angle(last, share.high)
    if rotated:
        angles, sides = table[..., -1:].double(), boxes[..., 2:].double()
        upright = sides * angles.cos().abs() + sides.flip(2) * angles.sin().abs()
        boxes = torch.cat([boxes[..., :2].double(), upright], 2)
    return _found(placement, boxes, scores, classes, kept, "center", "pixels")


def _has_classes(shapes: Shapes, **_: Any) -> str | None:
    given = len(shapes.inputs) > 3 and shapes.inputs[3] is not None
    return "it takes no tensor of classes" if given else not_floats(shapes)


@kernel(detection.decode_boxes, on=TORCH, unless=_has_classes)
def decode_boxes(
    placement: Any,
    boxes: Any,
    scores: Any,
    classes: None = None,
    *,
    units: str,
    format: str,
    threshold: float,
    background: int | None,
    label_count: int = 0,
) -> Found:
    table = boxes.reshape(len(boxes), -1, 4)
    columns = scores.reshape(*table.shape[:2], scores.shape[-1] if scores.ndim == boxes.ndim else 1)
    if label_count and not background == label_count == columns.shape[2] - 1:
        require_label_count(label_count, columns.shape[2])
    if background is not None:
        columns = columns.clone()
        columns[..., background] = torch.nan
    best, labels, kept = _best(columns, threshold)
    extent, chances = _ranges(table * kept[..., None], best * kept)
    checks.require_boxes_and_scores(extent, chances, units, threshold)
    return _found(placement, table, best, labels, kept, format, units)


@kernel(queries.decode_queries, on=TORCH, unless=not_floats)
def decode_queries(
    placement: Any,
    boxes: Any,
    scores: Any,
    *,
    threshold: float,
    classes: str,
    background: int | None,
    label_count: int = 0,
) -> Found:
    table = scores.reshape(len(scores), *scores.shape[-2:])
    table = table.masked_fill(~table.isfinite(), -torch.inf)
    count, columns = table.shape[1:]
    if label_count and not background == label_count == columns - 1:
        require_label_count(label_count, columns)
    if background is not None:
        table[..., background] = -torch.inf
    ranks, best = table.max(2) if classes == "best" else (table.flatten(1), None)
    order = ranks.argsort(dim=1, descending=True, stable=True)[:, :count]
    ranks = picked(ranks, order)
    rows = order // columns if best is None else order
    labels = order % columns if best is None else picked(best, order)
    chosen = picked(boxes.reshape(len(boxes), -1, 4), rows)
    kept = (ranks >= threshold) & ranks.isfinite()
    extent, chances = _ranges(chosen * kept[..., None], ranks * kept)
    checks.require_boxes_and_scores(extent, chances, "fraction", threshold)
    return _found(placement, chosen, ranks, labels, kept, "center", "fraction")


def _has_others(shapes: Shapes, **_: Any) -> str | None:
    return "it keeps further arrays in step with the boxes" if len(shapes.inputs) > 3 else None


@kernel(ops.nms, on=TORCH, unless=_has_others)
def nms(
    boxes: Rows,
    scores: Rows | Each,
    classes: Rows | Each,
    *,
    overlap: float,
    per_class: bool,
    limit: int | None,
) -> Found:
    ranks, labels = as_rows(scores, boxes), as_rows(classes, boxes)
    sound = boxes.kept & _filled(corners_of(boxes.values)) & ~ranks.isnan()
    order = shortened(sound, descending(ranks.double(), sound))
    rects, ranks, labels, kept = (
        picked(each, order) for each in (boxes.values, ranks, labels, sound)
    )
    if overlap < 1:
        step = max(_PAIRS // (_BLOCK * kept.shape[1]), 1)
        parts = (each.split(step) for each in (corners_of(rects), labels * per_class, kept))
        kept = torch.cat([_suppress(a, b, c, overlap) for a, b, c in zip(*parts, strict=True)])
    if limit is not None:
        kept = kept & (kept.cumsum(1) <= limit)
    return Rows(rects, kept), Rows(ranks, kept), Rows(labels, kept)


def _suppress(corners: Any, groups: Any, kept: Any, overlap: float) -> Any:
    """Greedy NMS of sorted boxes. Within a block, each round settles at least one more box."""
    kept = kept.clone()
    for start in range(0, kept.shape[1], _BLOCK):
        block, rest = slice(start, start + _BLOCK), slice(start, None)
        beats = _overlaps(corners[:, block, None], corners[:, None, rest]) > overlap
        beats = (beats & (groups[:, block, None] == groups[:, None, rest])).triu(1)
        given = staying = kept[:, block].clone()
        while True:
            beaten = (beats & staying[:, :, None]).any(1)
            before, staying = staying, given & ~beaten[:, :_BLOCK]
            if torch.equal(before, staying):
                break
        kept[:, rest] &= ~beaten
    return kept


def _overlaps(one: Any, other: Any) -> Any:
    """Intersection over union, rounded as OpenCV rounds it."""
    near, far = (
        torch.maximum(one[..., :2], other[..., :2]),
        torch.minimum(one[..., 2:], other[..., 2:]),
    )
    shared = (far - near).clamp(min=0).prod(-1)
    union = _sizes(one).prod(-1) + _sizes(other).prod(-1) - shared
    return 1 - (1 - shared / union).float()


@kernel(ops.filter_boxes, on=TORCH, unless=_has_others)
def filter_boxes(
    boxes: Rows,
    scores: Rows | Each,
    classes: Rows | Each,
    *,
    threshold: float | None,
    only: Sequence[int] | None,
    min_size: Any,
    max_size: Any,
) -> Found:
    ranks, labels, kept = as_rows(scores, boxes), as_rows(classes, boxes), boxes.kept.clone()
    for axis, sides in enumerate(boxes.values[..., 2:].unbind(2)):
        if min_size:
            kept &= sides >= pair(min_size)[axis]
        if max_size:
            kept &= sides <= pair(max_size)[axis]
    if threshold is not None:
        kept &= ranks.float() >= threshold
    if only is not None:
        kept &= torch.isin(labels, labels.new_tensor(only))
    return Rows(boxes.values, kept), Rows(ranks, kept), Rows(labels, kept)


@kernel(ops.grow_boxes, on=TORCH)
def grow_boxes(boxes: Rows, *, by: float, square: bool) -> Rows:
    corners = corners_of(boxes.values)
    sizes = _rounded(_sizes(corners) * (1 + by)).clamp(min=1)
    sizes = sizes.amax(2, keepdim=True) if square else sizes
    grown = _around((corners[..., :2] + corners[..., 2:]) / 2, sizes)
    return Rows(_rects(torch.where(_filled(corners)[..., None], grown, corners)), boxes.kept)
