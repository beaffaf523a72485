import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from skerry.schema import masks
from skerry.worker.backends.cpu import rects
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.rects import Rect
from skerry.worker.backends.cpu.video.frames import pixels_of
from skerry.worker.graph.ir.registry import require
from skerry.worker.graph.ir.values import Array
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.networks import regions as ops

Size = tuple[int, int]
_LONGEST = 32_766  # OpenCV warps no image with a longer side.


@dataclass(frozen=True, eq=False)
class Region:
    """Where a part lies in its image."""

    index: int
    matrix: Mat  # From the part's points to the image's.
    image_size: Size

    def points(self, points: Any) -> Mat:
        flat = np.array(points, np.float64).reshape(-1, 2)
        mapped = flat @ self.matrix[:, :2].T + self.matrix[:, 2]
        return mapped[:, :2] / mapped[:, 2:]

    def moved(self, element: str, value: Any) -> Any:
        match element:
            case "rect":
                corners = self.points(_corners(*value))
                around = np.hstack([corners.min(axis=0), corners.max(axis=0)])[None]
                return rects.rects_of(rects.clipped(around, self.image_size))[0]
            case "point":
                return rects.rounded(self.points(value))[0].astype(int).tolist()
            case "point2f":
                return self.points(value)[0].tolist()
            case "polygon":
                return self.points(value).tolist()
            case "keypoints":
                table = np.array(value, np.float64).reshape(-1, 3)
                return np.hstack([self.points(table[:, :2]), table[:, 2:]]).tolist()
            case "mask":
                return self._mask(value)
        return value

    def _mask(self, mask: Any) -> Any:
        patch, corner = masks.decode(mask)
        if not patch.size or np.array_equal(self.matrix[:, :2], np.eye(3, 2)):
            return masks.encode(patch, self.points(corner)[0], self.image_size)
        x, y, width, height = self.moved("rect", (*corner, *patch.shape[::-1]))
        matrix = _shift(-x - 0.5, -y - 0.5) @ self.matrix @ _shift(*np.add(corner, 0.5))
        size = max(width, 1), max(height, 1)
        turned = cv2.warpPerspective(patch.view(np.uint8), matrix, size, flags=cv2.INTER_NEAREST)
        return masks.encode(turned.view(bool), (x, y), self.image_size)


def _shift(x: float, y: float) -> Mat:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)


def _corners(x: int, y: int, width: int, height: int) -> Mat:
    return np.add([(0, 0), (width, 0), (width, height), (0, height)], (x, y), dtype=np.float64)


@kernel(ops.each_region)
def each_region(
    image: Mat, regions: list[Any], turn: int, *, shapes: Shapes
) -> tuple[Mat, Region | None, Rect]:
    pixels = pixels_of(image)
    is_polygon = str(shapes.inputs[1].item) == "polygon"
    found = (_rectified if is_polygon else _cut)(pixels, regions[turn])
    if found is None:  # The loop's nodes get one black pixel, and `gather` drops what they find.
        return np.zeros_like(pixels[:1, :1]), None, (0, 0, 1, 1)
    part, matrix = found
    return part, Region(turn, matrix, pixels.shape[1::-1]), (0, 0, part.shape[1], len(part))


def _cut(pixels: Mat, rect: Rect) -> tuple[Mat, Mat] | None:
    part = rects.region(pixels, rect)
    return None if part is None else (part, _shift(max(rect[0], 0), max(rect[1], 0)))


def _rectified(pixels: Mat, polygon: Any) -> tuple[Mat, Mat] | None:
    corners = np.array(polygon, np.float32).reshape(-1, 2)
    if len(corners) < 3 or not (np.abs(corners) < rects.FAR).all():
        return None
    if len(corners) != 4 or not cv2.isContourConvex(corners):
        corners = upright(cv2.boxPoints(cv2.minAreaRect(corners)))
    sides = np.linalg.norm(corners - np.roll(corners, -1, axis=0), axis=1)
    size = np.array([sides[::2].max(), sides[1::2].max()])
    x, y, width, height = cv2.boundingRect(corners)
    margin = 2  # What cubic interpolation reads beyond a point.
    around = _cut(pixels, (x - margin, y - margin, width + 2 * margin, height + 2 * margin))
    if around is None or size.min() < 0.5 or cv2.contourArea(corners) < 0.5:
        return None
    # A polygon far larger than its image is sampled more coarsely, so that memory stays bounded.
    size *= min(1, min(_LONGEST, 2 * math.hypot(*pixels.shape[:2])) / size.max())
    width, height = np.maximum(rects.rounded(size), 1).astype(int).tolist()
    matrix = cv2.getPerspectiveTransform(_corners(0, 0, width, height).astype("f4"), corners)
    # Points count from the corner of the first pixel, and OpenCV's samples from its centre.
    samples = _shift(-0.5, -0.5) @ np.linalg.inv(around[1]) @ matrix @ _shift(0.5, 0.5)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    part = cv2.warpPerspective(
        around[0], samples, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return part, matrix


def upright(corners: Mat) -> Mat:
    """A rectangle's corners clockwise, from the one whose side points most nearly to the right."""
    corners = corners if cv2.contourArea(corners, oriented=True) > 0 else corners[::-1]
    sides = np.roll(corners, -1, axis=0) - corners
    return np.roll(corners, -np.abs(np.arctan2(sides[:, 1], sides[:, 0])).argmin(), axis=0)


@kernel(ops.gather)
def gather(region: Region | None, *values: Any, shapes: Shapes) -> Any:
    """One region's share of the results. The executor joins the shares."""
    listed = [isinstance(kind, Array) for kind in shapes.inputs[1:]]
    if region is None:
        return [[] for _ in shapes.outputs]
    lengths = sorted({len(value) for value, flag in zip(values, listed, strict=True) if flag})
    require(len(lengths) < 2, f"its arrays must be equally long, got {lengths}")
    count = lengths[0] if lengths else 1
    shares: list[list[Any]] = [[region.index] * count]
    for value, flag, kind in zip(values, listed, shapes.outputs[1:], strict=True):
        shares.append(
            [region.moved(str(kind.item), v) for v in (value if flag else [value] * count)]
        )
    return shares


@kernel(ops.tiles)
def tiles(image: Mat, *, side: int, overlap: float, shapes: Shapes) -> list[Rect]:
    width, height = shapes.inputs[0].width, shapes.inputs[0].height

    def starts(length: int) -> list[int]:
        spare = max(length - side, 0)
        steps = math.ceil(spare / math.floor(side * (1 - overlap)))
        return [spare * step // max(steps, 1) for step in range(steps + 1)]

    size = min(side, width), min(side, height)
    grid = [(x, y, *size) for y in starts(height) for x in starts(width)]
    return [(0, 0, width, height), *(grid if len(grid) > 1 else ())]
