"""Masks and polygons, checked so that the native code that overlaps them can trust them."""

from typing import Any

import numpy as np
from faster_coco_eval.core import mask as run_lengths

from skerry.analysis.evaluation.items import Box, Size, Thing
from skerry.schema.masks import read_mask

LONGEST_SIDE = 1 << 20


def checked(segmentation: Any) -> Any:
    """Run lengths as text, polygons as flat lists, or None. Raises ValueError."""
    if not segmentation:
        return None
    try:
        if isinstance(segmentation, dict):
            return read_mask(segmentation)
        given = segmentation if isinstance(segmentation[0], list) else [segmentation]
        rings = [np.array(ring, float).reshape(-1, 2) for ring in given]
    except (TypeError, ValueError, OverflowError, LookupError):
        raise ValueError("has a segmentation that is neither polygons nor run lengths") from None
    if not all((np.abs(ring) <= LONGEST_SIDE).all() for ring in rings):
        raise ValueError("has a polygon that is far outside any image")
    return [ring.ravel().tolist() for ring in rings if len(ring) >= 3] or None


def box_of(shape: Any) -> Box:
    if isinstance(shape, dict):
        x, y, width, height = map(float, run_lengths.toBbox(shape))
        return x, y, width, height
    points = np.concatenate(shape).reshape(-1, 2)
    (x, y), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return x, y, right - x, bottom - y


def area_of(thing: Thing) -> float:
    """A true object's, which puts it among the small, medium or large ones."""
    if thing.area is not None or not thing.shape:
        return thing.box[2] * thing.box[3] if thing.area is None else thing.area
    if isinstance(thing.shape, dict):
        return float(run_lengths.area(thing.shape))
    rings = (np.reshape(ring, (-1, 2)).T for ring in thing.shape)
    return float(sum(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) for x, y in rings) / 2)


def mask_of(thing: Thing, size: Size) -> Any:
    """An object with no shape fills its box."""
    if isinstance(thing.shape, dict):
        return thing.shape
    x, y, right, bottom = np.clip(
        [*thing.box[:2], *np.add(thing.box[:2], thing.box[2:])], 0, [*size, *size]
    ).tolist()
    rings = thing.shape or [[x, y, right, y, right, bottom, x, bottom]]
    rings = [list(map(float, ring)) for ring in rings]
    return run_lengths.merge(run_lengths.frPyObjects(rings, size[1], size[0]))


def overlaps(found: list[Thing], truth: list[Thing], size: Size | None) -> Any:
    """IoU of boxes or, given the image's size, of masks. With a crowd, the share inside it."""
    if not (found and truth):
        return np.zeros((len(found), len(truth)))
    sides = (
        [mask_of(thing, size) for thing in side] if size else np.array([t.box for t in side], float)
        for side in (found, truth)
    )
    return np.asarray(run_lengths.iou(*sides, [int(thing.crowd) for thing in truth]))
