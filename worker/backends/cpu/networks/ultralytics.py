from typing import Any, NamedTuple

import cv2
import numpy as np

from skerry.schema import masks
from skerry.worker.backends.cpu import rects
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.networks import detection_checks as checks
from skerry.worker.backends.cpu.networks.detection import best_columns, last_column, range_of
from skerry.worker.backends.cpu.networks.points import keypoints_of, polygons_of, to_source
from skerry.worker.graph.ir.registry import require
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops.networks import ultralytics as ops

_MOST_CANDIDATES = 30_000  # As the library has it.
_BLOCK = 1 << 20  # How many pixels of a mask, or pairs of boxes, are worked on at once.


class _Boxes(NamedTuple):
    """Best first, in the network's pixels."""

    centers: Mat
    sizes: Mat
    scores: Mat
    classes: Mat
    extras: Mat

    def at(self, which: Any) -> "_Boxes":
        return _Boxes(*(column[which] for column in self))

    @property
    def outlines(self) -> Mat:
        """N x 2 x 2: the top left and the bottom right corner."""
        return rects.around(self.centers, self.sizes).reshape(-1, 2, 2)


@kernel(ops.decode_ultralytics)
@np.errstate(all="ignore")
def decode_ultralytics(
    placement: Mat, output: Mat, *, unmarked: bool = False, **params: Any
) -> tuple[list[Any], ...]:
    if unmarked and output.shape[-2] > 5:
        table = output.reshape(output.shape[-2:]).T
        checks.require_no_angle(*last_column(table), table.shape[1] - 4)
    found = _chosen(placement, output, **params)
    return _visible(placement, found, found.outlines)


@kernel(ops.decode_ultralytics_segment)
@np.errstate(all="ignore")
def decode_ultralytics_segment(
    placement: Mat, output: Mat, prototypes: Mat, **params: Any
) -> tuple[list[Any], ...]:
    found = _chosen(placement, output, **params)
    spans = np.ceil(to_source(placement, found.outlines).clip(0, placement[0])).astype(int)
    maps = prototypes[0].astype(np.float32, copy=False)
    made = [_mask(placement, maps, *each) for each in zip(found.extras, spans, strict=True)]
    found = found.at(np.array([mask is not None for mask in made], bool))
    return _visible(placement, found, found.outlines, list(filter(None, made)))


@kernel(ops.decode_ultralytics_pose)
@np.errstate(all="ignore")
def decode_ultralytics_pose(
    placement: Mat, output: Mat, *, kpt_shape: tuple[int, int], **params: Any
) -> tuple[list[Any], ...]:
    found = _chosen(placement, output, **params)
    points = found.extras.reshape(-1, *kpt_shape)
    places = to_source(placement, points[..., :2]).clip(0, placement[0])
    scores = points[..., 2] if kpt_shape[1] == 3 else 1
    return _visible(placement, found, found.outlines, keypoints_of(places, scores))


@kernel(ops.decode_ultralytics_obb)
@np.errstate(all="ignore")
def decode_ultralytics_obb(placement: Mat, output: Mat, **params: Any) -> tuple[list[Any], ...]:
    found = _chosen(placement, output, rotated=True, **params)
    signs = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)])
    corners = found.centers[:, None] + signs @ _axes(found) / 2
    return _visible(placement, found, corners, polygons_of(to_source(placement, corners)))


def _chosen(
    placement: Mat,
    output: Mat,
    *,
    class_count: int | None,
    layout: str,
    threshold: float,
    overlap: float,
    limit: int,
    rotated: bool = False,
) -> _Boxes:
    table = output.reshape(output.shape[-2:])
    table, end = table.T if layout == "v8" else table, ops.first_extra(layout, class_count)
    above = np.nextafter(np.float32(threshold), np.float32(np.inf))  # Padding has the score 0.
    if layout == "end_to_end":
        rows, scores, _ = best_columns(table[:, 4:5], above)
        classes = np.rint(table[rows, 5])  # They have been through the model's arithmetic.
        are_whole = np.abs(classes - table[rows, 5]) < 0.05
        require(
            (are_whole & (classes >= 0) & (classes < (class_count or 2**31))).all(),
            "output must have rows of corners, score and class, but its numbers are others. "
            "Check layout and class_count",
        )
    else:
        columns = table[:, 5:end] * table[:, 4:5] if layout == "v5" else table[:, 4:end]
        rows, scores, classes = best_columns(columns, above)
    checks.require_class_scores(range_of(scores), class_count)
    kept = table[rows].astype(np.float64)
    if checks.are_fractions(range_of(table[:, :4]), placement[1].tolist()):
        kept[:, :4] *= np.tile(placement[1], 2)
    first, second = kept[:, :2], kept[:, 2:4]
    if layout == "end_to_end" and not rotated:
        first, second = (first + second) / 2, second - first
    found = _Boxes(first, second, scores, classes.astype(int), kept[:, end:])
    found = found.at(np.isfinite(kept).all(axis=1))
    found = found.at(np.argsort(-found.scores, kind="stable")[:_MOST_CANDIDATES])
    if layout == "end_to_end":
        return found.at(slice(limit))
    if rotated:
        return found.at(_suppress_rotated(found, overlap, limit))
    corners = found.outlines.reshape(-1, 4)
    return found.at(rects.suppress(corners, found.scores, overlap, found.classes, limit))


def _axes(found: _Boxes) -> Mat:
    """N x 2 x 2: each rotated box's width and height as vectors."""
    cos, sin = np.cos(found.extras[:, 0]), np.sin(found.extras[:, 0])
    return np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2) * found.sizes[..., None]


def _suppress_rotated(found: _Boxes, overlap: float, limit: int) -> list[int]:
    """A box goes for any better one that it overlaps, whether or not that one stays.

    Each box stands for the Gaussian with its mean and covariance. Their overlap is 1 less the
    Hellinger distance (Llerena et al., "Gaussian Bounding Boxes and Probabilistic IoU").
    """
    axes = _axes(found)
    spreads = (axes.transpose(0, 2, 1) @ axes / 12).reshape(-1, 4).T[[0, 1, 3]]
    roots, centers = np.abs(found.sizes.prod(axis=1)) / 12, found.centers.T
    count, kept = len(roots), list[int]()
    step = max(_BLOCK // max(count, 1), 1)
    for start in range(0, count, step):
        these = np.arange(start, min(start + step, count))
        rivals = found.classes[these, None] == found.classes[: these[-1]]
        worse, better = np.nonzero(rivals & (these[:, None] > np.arange(these[-1])))
        worse += start
        xx, xy, yy = (spreads[:, worse] + spreads[:, better]) / 2
        dx, dy = centers[:, worse] - centers[:, better]
        determinant = xx * yy - xy**2
        apart = (yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / determinant
        affinity = np.exp(-apart / 8) * np.sqrt(roots[worse] * roots[better] / determinant)
        beaten = 1 - np.sqrt(np.maximum(1 - affinity, 0)) > overlap
        kept += np.setdiff1d(these, worse[beaten]).tolist()
        if len(kept) >= limit:
            break
    return kept[:limit]


def _mask(placement: Mat, maps: Mat, weights: Mat, span: Mat) -> Any:
    """Only the cells under the box are mixed, and only the box's pixels are made of them."""
    source, size, inner, origin = placement.astype(np.float64)
    corner, (width, height) = span[0], (span[1] - span[0]).tolist()
    if min(width, height) <= 0:
        return None
    cells = np.array(maps.shape[:0:-1])
    step = inner / source * cells / size
    first = (corner + 0.5) * step + origin * cells / size - 0.5
    low = np.floor(first).clip(0, cells - 1).astype(int)
    high = (first + step * (width, height)).astype(int) + 2
    logits = np.tensordot(
        weights.astype(np.float32), maps[:, low[1] : high[1], low[0] : high[0]], 1
    )
    patch, rows = np.empty((height, width), bool), max(_BLOCK // width, 1)
    for top in range(0, height, rows):
        x, y = first - low + (0, top * step[1])
        strip = patch[top : top + rows]
        enlarged = cv2.warpAffine(
            logits,
            np.array([(step[0], 0, x), (0, step[1], y)]),
            strip.shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        np.greater(enlarged, 0, out=strip)
    return masks.encode(patch, corner, placement[0]) if patch.any() else None


def _visible(
    placement: Mat, found: _Boxes, outlines: Mat, *extras: list[Any]
) -> tuple[list[Any], ...]:
    """The results, less the boxes that cover no pixel of the source."""
    points = to_source(placement, outlines)
    corners = np.hstack([points.min(axis=1), points.max(axis=1)])
    inside = rects.rounded(rects.clipped(corners, placement[0].tolist()))
    kept = np.flatnonzero(rects.filled(inside) & (found.sizes > 0).all(axis=1))
    return (
        rects.rects_of(inside[kept]),
        found.scores[kept].tolist(),
        found.classes[kept].tolist(),
        *([extra[n] for n in kept] for extra in extras),
    )
