"""Reads what was found on an image out of a row's outputs, by their roles."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, NotRequired, TypeAlias, cast

from typing_extensions import TypedDict  # Pydantic refuses that of `typing` before Python 3.12.

Role: TypeAlias = Literal[
    "boxes",
    "labels",
    "scores",
    "masks",
    "keypoints",
    "polygons",
    "parent",
    "tracks",
    "events",
    "mask",
    "embedding",
    "picture",
]
_LISTS = (list, tuple)
LIKELY = 0.5  # Of classes that exclude each other, as after a softmax, only the best can exceed it.


class Mask(TypedDict):
    """COCO's run lengths, as `pycocotools.mask.decode` takes them. `size` is height and width."""

    size: list[int]
    counts: str


class Detection(TypedDict):
    """A box as x, y, width and height in the upright source's pixels, or an image's class.

    Only in a job that has them, it also has a `mask`, `keypoints` as x, y and score, the corners of
    a `polygon`, a `parent`: the index of the box within which it was found, and a `track`: its
    object's number within the source, or None if it has none yet.
    """

    label: str | None
    score: float | None
    box: list[int | float] | None
    mask: NotRequired[Mask | None]
    keypoints: NotRequired[list[list[float]] | None]
    polygon: NotRequired[list[list[float]] | None]
    parent: NotRequired[int | None]
    track: NotRequired[int | None]


class Extra(NamedTuple):
    """Something that a box may have besides its label and score."""

    key: str  # In a detection.
    element: str  # What the graph's array holds, one for each box.
    placed: bool  # Whether it is in pixels, and so must lie on the source as its box does.
    fits: Callable[[Any], bool]  # Whether a row's value has its form.


def _is_mask(mask: Any) -> bool:
    match mask:
        case {"size": [int(), int()], "counts": str()}:
            return True
    return False


def _are_points(points: Any, numbers: int, least: int) -> bool:
    if not (isinstance(points, _LISTS) and len(points) >= least):
        return False
    return all(
        isinstance(point, _LISTS) and len(point) == numbers and all(map(_is_number, point))
        for point in points
    )


# By role. An entry here is all that roles, rows and tables need to carry one more.
EXTRAS: dict[str, Extra] = {
    "masks": Extra("mask", "mask", True, _is_mask),
    "keypoints": Extra("keypoints", "keypoints", True, lambda points: _are_points(points, 3, 1)),
    "polygons": Extra("polygon", "polygon", True, lambda points: _are_points(points, 2, 3)),
    "parent": Extra("parent", "int", False, lambda index: type(index) is int and index >= 0),
    "tracks": Extra("track", "int", False, lambda track: type(track) is int and 0 < track < 2**63),
}


def extra_keys(roles: Mapping[str, str]) -> list[str]:
    """The keys that each detection of a job has, besides `label`, `score` and `box`."""
    return [extra.key for role, extra in EXTRAS.items() if role in roles.values()]


def detections(outputs: Mapping[str, Any] | None, roles: Mapping[str, str]) -> list[Detection]:
    """One for each box or, where no output holds boxes, one for the best label.

    Each further label that is more likely than not, as sigmoid scores can be, gives another.
    Labels, scores and extras belong to the boxes before them in `roles`, or else to the first.
    Whatever does not have the form of its role is passed over.
    """
    found: list[dict[str, Any]] = []
    blank = dict.fromkeys(extra_keys(roles))
    for group in _groups(outputs, roles) if outputs else ():
        labels, scores = group.get("labels"), group.get("scores")
        if "boxes" not in group:
            for label, score in _classes(labels, scores):
                if label is not None or score is not None:
                    found.append({"label": label, "score": score, "box": None, **blank})
            continue
        boxes = group["boxes"]
        extras = [(EXTRAS[role], values) for role, values in group.items() if role in EXTRAS]
        if _is_box(boxes):
            boxes, labels, scores = [boxes], [labels], [scores]
            extras = [(extra, [value]) for extra, value in extras]
        if not isinstance(boxes, _LISTS):
            continue
        count = len(boxes)
        labels, scores = _each(labels, count), _each(scores, count)
        extras = [(extra, _each(values, count)) for extra, values in extras]
        for n, box in enumerate(boxes):
            if _is_box(box):
                more = blank and blank | {e.key: each[n] for e, each in extras if e.fits(each[n])}
                for label, score in _classes(labels[n], scores[n]):
                    found.append({"label": label, "score": score, "box": list(box), **more})
    return cast(list[Detection], found)


def _groups(outputs: Mapping[str, Any], roles: Mapping[str, str]) -> list[dict[str, Any]]:
    groups: list[dict[str, Any]] = [{}]
    for name, role in roles.items():
        if role == "boxes" and role in groups[-1]:
            groups.append({})
        if role not in groups[-1] or (role == "labels" and _has_names(outputs.get(name))):
            groups[-1][role] = outputs.get(name)
    return groups


def _has_names(labels: Any) -> bool:
    return any(isinstance(label, str) for label in _flat(labels))


def _each(values: Any, count: int) -> Any:
    """A list of another length cannot be told apart by box."""
    return values if isinstance(values, _LISTS) and len(values) == count else [None] * count


def _classes(labels: Any, scores: Any) -> list[tuple[str | None, float | None]]:
    """The best first. Without a score for each label, the first label counts as the best."""
    names, numbers = _flat(labels), _flat(scores)
    best = None
    for index, number in enumerate(numbers):
        if _is_number(number) and (best is None or number > numbers[best]):
            best = index
    place = best if best is not None and len(names) == len(numbers) else 0
    first = _label(names[place]) if names else None, None if best is None else float(numbers[best])
    if not 1 < len(names) == len(numbers):
        return [first]
    scored = {n: float(number) for n, number in enumerate(numbers) if _is_number(number)}
    if not all(0 <= score <= 1 for score in scored.values()):  # Logits are no probabilities.
        return [first]
    likely = sorted(
        (n for n in scored if n != best and scored[n] > LIKELY), key=lambda n: -scored[n]
    )
    return [first, *((label, scored[n]) for n in likely if (label := _label(names[n])))]


def _flat(data: Any) -> Sequence[Any]:
    if not isinstance(data, _LISTS):
        return [data]
    nested = data and isinstance(data[0], _LISTS)
    return [each for part in data for each in _flat(part)] if nested else data


def _label(label: Any) -> str | None:
    """An empty region has the class -1 and the name "", which are no labels."""
    if isinstance(label, str):
        return label or None
    return str(int(label)) if _is_number(label) and label >= 0 and label == int(label) else None


def _is_number(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return type(value) is int and abs(value) < 2**63


def _is_box(box: Any) -> bool:
    """Clipping leaves an empty box in the place of one outside the image."""
    if not (isinstance(box, _LISTS) and len(box) == 4 and all(map(_is_number, box))):
        return False
    return bool(box[2] > 0 and box[3] > 0)
