import math
from typing import Any

import cv2
import numpy as np

from skerry.errors import GraphError
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops.measures import features as ops

_MODES = {
    "external": cv2.RETR_EXTERNAL,
    "list": cv2.RETR_LIST,
    "two_level": cv2.RETR_CCOMP,
    "tree": cv2.RETR_TREE,
}
_STARTS = {"kmeans++": cv2.KMEANS_PP_CENTERS, "random": cv2.KMEANS_RANDOM_CENTERS}
# OpenCV sums squared distances in float32, which larger coordinates would overflow.
_LARGEST = 1e15


def _rows(points: Any, dtype: str = "float32") -> Mat:
    """A matrix with one row for each point."""
    rows = np.asarray(points, np.float64)
    if not (np.abs(rows) <= _LARGEST).all():
        raise GraphError(f"points must be finite and within {_LARGEST:g} of 0")
    return np.ascontiguousarray(rows.reshape(-1, rows.shape[-1] or 2), dtype)


@kernel(ops.good_features)
def good_features(
    image: Mat,
    mask: Mat = None,
    *,
    max_corners: int | None,
    quality: float,
    min_distance: float,
    block_size: int,
    method: str,
    k: float,
) -> Mat:
    corners: Mat = cv2.goodFeaturesToTrack(
        image,
        max_corners or 0,
        quality,
        min_distance,
        mask=mask,
        blockSize=block_size,
        useHarrisDetector=method == "harris",
        k=k,
    )
    return [] if corners is None else corners.reshape(-1, 2).tolist()


@kernel(ops.bounding_rect)
def bounding_rect(points: Any) -> tuple[int, ...]:
    if not np.size(points):
        return 0, 0, 0, 0
    if isinstance(points, np.ndarray) and points.dtype == np.uint8:
        return tuple(cv2.boundingRect(points))
    rows = _rows(points, "float64")
    left, top, right, bottom = map(math.floor, (*rows.min(axis=0), *rows.max(axis=0)))
    return left, top, right - left + 1, bottom - top + 1


@kernel(ops.find_contours)
def find_contours(
    image: Mat, offset: tuple[int, int] | None = None, *, mode: str, method: str
) -> tuple[list[Any], Mat]:
    thinning = getattr(cv2, f"CHAIN_APPROX_{method.upper()}")
    found, hierarchy = cv2.findContours(image, _MODES[mode], thinning)
    dx, dy = offset or (0, 0)
    contours = [[(x + dx, y + dy) for x, y in each.reshape(-1, 2).tolist()] for each in found]
    return contours, hierarchy.reshape(-1, 4) if contours else np.empty((0, 4), np.int32)


@kernel(ops.fit_line)
def fit_line(
    points: Any, *, distance: str, constant: float, position_accuracy: float, angle_accuracy: float
) -> Mat:
    rows = _rows(points)
    if len(rows) < 2:
        return []
    measure = getattr(cv2, f"DIST_{distance.upper()}")
    return cv2.fitLine(rows, measure, constant, position_accuracy, angle_accuracy).ravel()


@kernel(ops.kmeans)
def kmeans(
    points: Any,
    labels: Any = None,
    *,
    k: int,
    iterations: int,
    epsilon: float,
    attempts: int,
    start: str,
    seed: int,
) -> tuple[float, list[int], Mat]:
    rows, flags = _rows(points), _STARTS[start]
    if labels is not None:
        if np.min(labels) < 0 or np.max(labels) >= k:
            raise GraphError(f"labels must be from 0 to {k - 1}")
        labels = np.array(labels, np.int32).reshape(-1, 1)  # A copy, since OpenCV writes to it.
        flags |= cv2.KMEANS_USE_INITIAL_LABELS
    if len(rows) == 1:  # OpenCV would read a single row as a list of 1-D points.
        return 0.0, [0], rows
    cv2.setRNGSeed(seed)  # The generator belongs to this thread.
    stop = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, iterations, epsilon)
    compactness, found, centers = cv2.kmeans(rows, k, labels, stop, attempts, flags)
    return compactness, found.ravel().tolist(), centers.reshape(k, -1)
