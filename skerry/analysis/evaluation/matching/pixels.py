"""Between an item's upright pixels and those of a truth drawn on a turned or scaled copy."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from faster_coco_eval.core import mask as run_lengths

from skerry.analysis.evaluation.files import Opener
from skerry.analysis.evaluation.items import Box, Size, Thing
from skerry.errors import SkerryError

_ORIENTATION = 0x0112
# For each of EXIF's quarter turns: once x and y are swapped, whether each runs backwards.
_BACKWARDS = {5: (False, False), 6: (False, True), 7: (True, True), 8: (True, False)}


@dataclass(frozen=True)
class Placement:
    item: Size
    truth: Size
    turn: int | None = None

    def to_truth(self, thing: Thing) -> Thing:
        x, y, width, height = thing.box
        box = _box(self._forth(np.array([[x, y], [x + width, y + height]])))
        return replace(thing, box=box, shape=thing.shape and self._shape(thing.shape), area=None)

    def to_item(self, box: Box) -> Box:
        x, y, width, height = box
        points = np.array([[x, y], [x + width, y + height]]) / self.truth
        if self.turn:
            points = np.where(_BACKWARDS[self.turn], 1 - points, points)[:, ::-1]
        return _box(points * self.item)

    def _forth(self, points: Any) -> Any:
        points = points / self.item
        if self.turn:
            points = np.where(_BACKWARDS[self.turn], 1 - points[:, ::-1], points[:, ::-1])
        return points * self.truth

    def _shape(self, shape: Any) -> Any:
        if isinstance(shape, list):
            return [self._forth(np.reshape(ring, (-1, 2))).ravel().tolist() for ring in shape]
        pixels = run_lengths.decode(shape)
        if self.turn:
            across, down = (-1 if backwards else 1 for backwards in _BACKWARDS[self.turn])
            pixels = pixels.T[::down, ::across]
        rows, columns = (
            ((np.arange(new) + 0.5) * old / new).astype(int)
            for old, new in zip(pixels.shape, self.truth[::-1], strict=True)
        )
        mask = run_lengths.encode(np.asfortranarray(pixels[np.ix_(rows, columns)]))
        return {"size": list(mask["size"]), "counts": mask["counts"].decode()}


def _box(corners: Any) -> Box:
    (left, top), (right, bottom) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
    return left, top, right - left, bottom - top


def same_shape(one: Size, other: Size) -> bool:
    """Whether one could be the other resized, with its sides rounded to whole pixels."""
    return abs(one[0] * other[1] - one[1] * other[0]) <= max(*one, *other)


def quarter_turn(source: str, opener: Opener) -> int | None:
    """The EXIF orientation of a photo that is stored on its side, if its file can be read."""
    from PIL import Image

    try:
        with opener(source) as file, Image.open(file) as image:
            turn = image.getexif().get(_ORIENTATION)
    except (SkerryError, OSError, ValueError, Image.DecompressionBombError):
        return None
    return turn if turn in _BACKWARDS else None
