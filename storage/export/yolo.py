"""YOLO text: a file of labels for each image, the names of the classes, and an index.

A dataset is for one task. Masks make it one for segmenting; else key points, for poses; else
polygons, for rotated boxes.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from skerry._internal.zip_streams import Member
from skerry.schema import masks, poses
from skerry.schema.detections import extra_keys
from skerry.storage.export import spreadsheet
from skerry.storage.export.classes import Classes, images
from skerry.storage.export.names import stem_of
from skerry.storage.export.selection import Row, Selection
from skerry.storage.export.table import Index


def members(selection: Selection) -> Iterator[Member]:
    classes = Classes(selection, first=0)
    keys = extra_keys(selection.job.roles)
    shape = next((key for key in ("mask", "keypoints", "polygon") if key in keys), "box")
    points = _point_count(selection) if shape == "keypoints" else 0
    table = Index(selection, "labels")
    with tempfile.NamedTemporaryFile() as index:
        index.write(spreadsheet.heading(table.headings))
        for row, detections in images(selection, classes):
            name = f"labels/{stem_of(row['source'], row['frame'])}.txt"
            lines = [
                f"{one['class']} {' '.join(f'{n:.6f}' for n in numbers)}\n"
                for one in detections
                if (numbers := _numbers(one, row, shape, points))
            ]
            index.write(spreadsheet.line(table.record(name, row)))
            yield name, "".join(lines).encode()
        index.flush()
        yield "sources.csv", Path(index.name)
    named = classes.names
    # Trainers refuse a gap in the numbers.
    names = {number: named.get(number, str(number)) for number in range(max(named, default=-1) + 1)}
    data = {"train": "images", "val": "images", "nc": len(names), "names": names}
    if points:
        data["kpt_shape"] = [points, 3]
        if all(poses.is_person(name, points) for name in names.values()):
            data["flip_idx"] = list(poses.MIRRORED)
    yield "data.yaml", yaml.safe_dump(data, sort_keys=False, allow_unicode=True).encode()


def _point_count(selection: Selection) -> int:
    """That of the first detection with any. Every line must have as many."""
    found = (one for row in selection.rows() for one in row["detections"])
    return next((len(one["keypoints"]) for one in found if one.get("keypoints")), 0)


def _numbers(one: dict[str, Any], row: Row, shape: str, points: int) -> list[float]:
    """Fractions of the image, clipped to it as trainers demand. None for a box outside it."""
    size = width, height = row["width"], row["height"]
    x, y, across, down = one["box"]
    left, right = max(x, 0) / width, min(x + across, width) / width
    top, bottom = max(y, 0) / height, min(y + down, height) / height
    if right <= left or bottom <= top:
        return []
    if shape in ("mask", "polygon"):
        outline = _outline(one["mask"]) if one.get("mask") else one.get("polygon")
        if not outline:
            return [left, top, right, top, right, bottom, left, bottom]
        return list(np.divide(outline, size).clip(0, 1).ravel().tolist())
    numbers = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
    for x, y, score in (one.get("keypoints") or ())[:points]:
        seen = score >= poses.SEEN and 0 <= x <= width and 0 <= y <= height
        numbers += (x / width, y / height, 2) if seen else (0, 0, 0)
    return numbers + [0] * (4 + 3 * points - len(numbers))


def _outline(mask: dict[str, Any]) -> list[Any]:
    """One ring through the centres of the edge's pixels, which is all that a line can hold.

    Further parts, and holes, hang on the longest by a cut that is walked there and back.
    """
    import cv2  # Other exports start without it.

    patch, corner = masks.decode(mask)
    if not patch.size:
        return []
    found, _ = cv2.findContours(patch.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    *others, main = sorted((contour[:, 0] for contour in found), key=len)
    pieces = [[point] for point in main[:, None]]
    for other in others:
        at = np.abs(main - other.mean(axis=0)).sum(axis=1).argmin()
        start = np.abs(other - main[at]).sum(axis=1).argmin()
        pieces[at] += [other[start:], other[: start + 1], main[at, None]]
    ring = np.vstack([part for piece in pieces for part in piece])
    return list((np.resize(ring, (max(len(ring), 3), 2)) + np.add(corner, 0.5)).tolist())
