"""Merges what overlapping tiles have found, so that each object is reported once, and whole.

A *sighting* is one tile's box. It is *cut* on each side that touches a seam, where the object may
go on. Sightings from different tiles are of one object if they agree on what both tiles show.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from skerry.schema import masks
from skerry.worker.backends.cpu import rects
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.networks.regions import upright
from skerry.worker.backends.cpu.rects import Rect
from skerry.worker.graph.ir.registry import require
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.networks import regions as ops

_NEAR = 0.015  # Of a tile's side. A detector's box of a cut object may stop so short of the seam.
_ALIKE = 0.35  # The intersection over union from which two sightings of one label are one object,
_ALIKE_ANYWAY = 0.7  # and two whose labels differ.
_DOUBLE = 0.5  # Likewise, for sightings that were matched with others.
_INSIDE = 0.7  # The share of a piece that lies in another object, from which it is a part of that.


class Sightings:
    def __init__(
        self, tiles: list[Rect], found_in: list[int], boxes: list[Rect], labels: list[Any]
    ) -> None:
        self.tiles, self.boxes = rects.corners_of(tiles), rects.corners_of(boxes)
        self.found_in = np.array(found_in)
        self.labels = np.unique(labels, return_inverse=True)[1]
        own = self.tiles[self.found_in]
        whole = _around(self.tiles)
        self.near = np.maximum(_NEAR * rects.sizes_of(own).max(axis=1, keepdims=True), 1)
        self.cut = (np.abs(self.boxes - own) <= self.near) & (own != whole)
        self.is_piece = self.cut.any(axis=1)
        self.from_whole = (own == whole).all(axis=1)

    def pairs(self) -> Iterator[tuple[float, int, int]]:
        """Each two that may be of one object, after how well they agree."""
        by_tile = {tile: np.flatnonzero(self.found_in == tile) for tile in set(self.found_in)}
        for tile, mine in by_tile.items():
            for other in np.flatnonzero(_shared(self.tiles[tile], self.tiles) > 0).tolist():
                if other > tile and other in by_tile:
                    yield from self._pairs(mine, by_tile[other], tile, other)

    def _pairs(self, a: Mat, b: Mat, tile: int, other: int) -> Iterator[tuple[float, int, int]]:
        a = a[_shared(self.boxes[a], self.tiles[other]) > 0]
        b = b[_shared(self.boxes[b], self.tiles[tile]) > 0]
        # Beyond the sides on which one is cut, the other may go on.
        first, second = self.boxes[a][:, None], self.boxes[b][None]
        first, second = (
            np.where(self.cut[b][None], _within(first, self.tiles[other]), first),
            np.where(self.cut[a][:, None], _within(second, self.tiles[tile]), second),
        )
        overlaps = _overlap(first, second)
        same = self.labels[a][:, None] == self.labels[b][None]
        for i, j in np.argwhere(overlaps >= np.where(same, _ALIKE, _ALIKE_ANYWAY)):
            yield float(overlaps[i, j] + same[i, j]), int(a[i]), int(b[j])

    def objects(self) -> list[list[int]]:
        """The sightings of each. What one tile tells apart stays apart."""
        group = {index: [index] for index in range(len(self.boxes))}
        for _, a, b in sorted(self.pairs(), reverse=True):
            if set(self.found_in[group[a]]).isdisjoint(self.found_in[group[b]]):
                joined = group[a] + group[b]
                group |= dict.fromkeys(joined, joined)
        return [members for index, members in group.items() if members[0] == index]

    def is_open(self, members: list[int]) -> bool:
        """Whether these, joined, still end at a seam."""
        ends = np.abs(self.boxes[members] - _around(self.boxes[members])) <= self.near[members]
        return not (ends & ~self.cut[members]).any(axis=0).all()


def _around(corners: Mat) -> Mat:
    return np.hstack([corners[:, :2].min(axis=0), corners[:, 2:].max(axis=0)])


def _within(corners: Mat, bounds: Mat) -> Mat:
    return corners.clip(np.tile(bounds[:2], 2), np.tile(bounds[2:], 2))


def _shared(a: Mat, b: Mat) -> Mat:
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    return np.maximum(sides, 0).prod(axis=-1)


def _overlap(a: Mat, b: Mat) -> Mat:
    """Intersection over union."""
    shared = _shared(a, b)
    return shared / np.maximum(_shared(a, a) + _shared(b, b) - shared, 1)


@kernel(ops.merge_tiles)
def merge_tiles(
    tiles: list[Rect],
    found_in: list[int],
    boxes: list[Rect],
    scores: list[float],
    labels: list[Any],
    *others: list[Any],
    shapes: Shapes,
) -> list[list[Any]]:
    require(all(0 <= index < len(tiles) for index in found_in), "found_in must index the tiles")
    chosen = _choose(Sightings(tiles, found_in, boxes, labels), scores) if boxes else []
    arrays: list[list[Any]] = [boxes, scores, labels, *others]
    return [
        [_joined(str(kind.item), [array[index] for index in members]) for members in chosen]
        for array, kind in zip(arrays, shapes.outputs, strict=True)
    ]


def _choose(seen: Sightings, scores: Sequence[float]) -> list[list[int]]:
    """For each object, the one sighting that shows it best, or else its pieces. Best first."""

    def rank(index: int) -> tuple[bool, bool, float]:
        return seen.is_piece[index], seen.from_whole[index], -scores[index]

    objects = [sorted(members, key=rank) for members in seen.objects()]
    objects.sort(key=lambda members: rank(members[0]))
    chosen: list[list[int]] = []
    boxes, firsts = np.zeros((len(objects), 4)), np.zeros(len(objects), int)
    for members in objects:
        before, leaders = boxes[: len(chosen)], firsts[: len(chosen)]
        alike = seen.labels[leaders] == seen.labels[members[0]]
        if seen.is_piece[members[0]]:
            box = _around(seen.boxes[members])
            is_part = alike & (_shared(box, before) >= _INSIDE * _shared(box, box))
            members = [] if is_part.any() or seen.is_open(members) else members
        else:
            # Two boxes on top of each other are two objects only if one tile says so.
            members = [
                index
                for index in members
                if not seen.is_piece[index]
                and np.all(
                    seen.found_in[leaders[alike & (_overlap(seen.boxes[index], before) > _DOUBLE)]]
                    == seen.found_in[index]
                )
            ][:1]
        if members:
            boxes[len(chosen)], firsts[len(chosen)] = _around(seen.boxes[members]), members[0]
            chosen.append(members)
    return sorted(chosen, key=lambda members: (-scores[members[0]], members[0]))


def _joined(element: str, pieces: list[Any]) -> Any:
    """What has no extent, such as a label, is taken from the best piece."""
    match element if len(pieces) > 1 else "":
        case "rect":
            return rects.rects_of(_around(rects.corners_of(pieces))[None])[0]
        case "keypoints":
            return [max(sightings, key=lambda p: p[2]) for sightings in zip(*pieces, strict=True)]
        case "polygon":
            points = np.vstack(pieces).astype(np.float32)
            if all(len(piece) == 4 for piece in pieces):
                return upright(cv2.boxPoints(cv2.minAreaRect(points))).tolist()
            return cv2.convexHull(points).reshape(-1, 2).tolist()
        case "mask":
            return _union(pieces)
    return pieces[0]


def _union(pieces: list[Any]) -> Any:
    patches = [(patch, corner) for patch, corner in map(masks.decode, pieces) if patch.size]
    if not patches:
        return pieces[0]
    spans = rects.corners_of([(*corner, *patch.shape[::-1]) for patch, corner in patches])
    left, top, right, bottom = _around(spans).astype(int)
    union = np.zeros((bottom - top, right - left), bool)
    for patch, (x, y) in patches:
        union[y - top :, x - left :][: len(patch), : patch.shape[1]] |= patch
    return masks.encode(union, (left, top), pieces[0]["size"][::-1])
