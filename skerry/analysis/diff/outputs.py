"""Compares what two jobs made of one item, and pairs its detections across them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from skerry.analysis.diff.findings import Change, Rules
from skerry.schema import masks
from skerry.schema.detections import EXTRAS, Detection, detections

Row = Mapping[str, Any]
Roles = Mapping[str, str]
_DETECTING = ("boxes", "labels", "scores")
_TOUCHING = 0.1  # Boxes with one label that overlap less are two objects, not one that moved.
_CANDIDATES = 8  # For each box, so that thousands on one spot make no millions of pairs.


class Reading(NamedTuple):
    """Which outputs of two rows are compared, and how."""

    aspects: set[str]  # The roles that are compared between matched detections.
    detected: set[str]  # The outputs, of either row, that those stand for.
    whole: list[str]  # The outputs that are compared as they are.
    roles: tuple[Roles, Roles]  # From which each row's detections come.


def compare_outputs(a: Row, b: Row, rules: Rules, roles: tuple[Roles, Roles]) -> list[Change]:
    """How two successful rows disagree; empty if they agree. `roles` are those of their jobs.

    Only a row's `outputs` are read. Boxes, labels and scores are compared as detections, so their
    order and their outputs' names do not matter. Another output that one row lacks is left out.
    """
    if a["outputs"] == b["outputs"] and roles[0] == roles[1]:
        return []
    aspects, _, whole, (roles_a, roles_b) = reading_of(a, b, rules, roles)
    found_a, found_b = detections(a["outputs"], roles_a), detections(b["outputs"], roles_b)
    pairs = match(found_a, found_b, rules.iou)
    changes = list(_of_detections(found_a, found_b, pairs, aspects, rules)) if aspects else []
    boxed = any(detection["box"] is not None for detection in (*found_a, *found_b))
    for name in whole:
        old, new = a["outputs"][name], b["outputs"][name]
        embedding = any(side.get(name) == "embedding" for side in roles)
        change = _of_values(name, old, new, rules, embedding)
        if change and boxed and _has_each(old, found_a) and _has_each(new, found_b):
            # Landmarks and the like follow their boxes, which may have come in another order.
            each = (
                _of_values(f"{name}[{i}]", old[i], new[j], rules, embedding) for i, j, _ in pairs
            )
            untold = not aspects and len(pairs) < max(len(old), len(new))
            change = next(filter(None, each), change if untold else None)
        changes += [change] if change else []
    return changes


def reading_of(a: Row, b: Row, rules: Rules, roles: tuple[Roles, Roles]) -> Reading:
    ours, theirs = _detecting(a, roles[0], rules), _detecting(b, roles[1], rules)
    shared = set(ours.values()) & set(theirs.values())
    if shared <= {"scores"}:  # Nothing says what they are the scores of.
        shared = set()
    ours, theirs = ({n: r for n, r in side.items() if r in shared} for side in (ours, theirs))
    detecting = ours | theirs
    aspects = {role for name, role in detecting.items() if rules.wants(name)}
    whole = [n for n in a["outputs"] if n in b["outputs"] and n not in detecting and rules.wants(n)]
    return Reading(
        aspects, {n for n in detecting if detecting[n] in aspects}, whole, (ours, theirs)
    )


def _detecting(row: Row, roles: Roles, rules: Rules) -> dict[str, str]:
    """The outputs that detections stand for. A second head's are not among them."""
    groups: list[dict[tuple[str, bool], str]] = [{}]
    for name, role in roles.items():
        if role in _DETECTING and name in row["outputs"]:
            if role == "boxes" and (role, False) in groups[-1]:
                groups.append({})
            # Class numbers and their names are one head. An empty list may be either.
            output = row["outputs"][name]
            named = _is_text(output) or (output == [] and ("labels", False) in groups[-1])
            groups[-1].setdefault((role, role == "labels" and named), name)
    chosen = [group for group in groups if any(map(rules.wants, group.values()))] or groups
    return {name: role for group in chosen for (role, _), name in group.items()}


def _is_text(output: Any) -> bool:
    return _is_text(output[0]) if isinstance(output, list) and output else isinstance(output, str)


def _has_each(output: Any, detections: Sequence[Detection]) -> bool:
    return isinstance(output, list) and len(output) == len(detections)


def _of_detections(
    a: Sequence[Detection],
    b: Sequence[Detection],
    pairs: Sequence[tuple[int, int, float]],
    aspects: set[str],
    rules: Rules,
) -> Iterator[Change]:
    for i, j, overlap in pairs:
        old, new = a[i], b[j]
        if "labels" in aspects and old["label"] != new["label"]:
            yield Change(kind="label", a=old, b=new)
        elif "boxes" in aspects and overlap < rules.iou:
            yield Change(kind="moved", a=old, b=new, similarity=overlap)
        elif "scores" in aspects and not _close(old["score"], new["score"], rules.tolerance):
            yield Change(kind="score", a=old, b=new)
    kept_a, kept_b = {pair[0] for pair in pairs}, {pair[1] for pair in pairs}
    yield from (Change(kind="removed", a=old) for i, old in enumerate(a) if i not in kept_a)
    yield from (Change(kind="added", b=new) for j, new in enumerate(b) if j not in kept_b)


def _of_values(where: str, a: Any, b: Any, rules: Rules, embedding: bool) -> Change | None:
    """The first place at which two outputs part."""
    if a == b:
        return None
    if _artifact(a) and _artifact(b):
        same = (_artifact(a), a.get("shape")) == (_artifact(b), b.get("shape"))
        return None if same else Change(kind="artifact", output=where, a=a, b=b)
    if all(map(EXTRAS["masks"].fits, (a, b))) and a["size"] == b["size"]:
        with suppress(ValueError):
            if (shared := masks.overlap(a, b)) >= rules.iou:
                return None
            old, new = (f"a mask of {masks.area(mask):,} pixels" for mask in (a, b))
            return Change(kind="value", output=where, a=old, b=new, similarity=shared)
    if isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():
        parts = ((f"{where}.{key}", a[key], b[key]) for key in a)
    elif isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        if embedding and all(isinstance(number, int | float) for number in (*a, *b)):
            if (cosine := _cosine(a, b)) >= rules.cosine:
                return None
            return Change(kind="embedding", output=where, similarity=cosine)
        parts = ((f"{where}[{n}]", old, new) for n, (old, new) in enumerate(zip(a, b, strict=True)))
    elif _close(a, b, rules.tolerance):
        return None
    else:
        return Change(kind="value", output=where, a=_sketch(a), b=_sketch(b))
    return next(filter(None, (_of_values(*part, rules, embedding) for part in parts)), None)


def _artifact(value: Any) -> str | None:
    """Its file's name, which is the hash of its content, whatever store it is in."""
    location = value.get("artifact") if isinstance(value, dict) else None
    return location.rpartition("/")[2] if isinstance(location, str) else None


def _close(a: Any, b: Any, tolerance: float) -> bool:
    """Two integers are counts or classes, which rounding does not change."""
    if {type(a), type(b)} in ({float}, {int, float}):
        return math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance)
    return bool(a == b)


def _cosine(a: Sequence[float], b: Sequence[float]) -> float:
    length_a, length_b = math.hypot(*a), math.hypot(*b)
    if not (length_a and length_b):
        return 0.0
    return round(sum(x / length_a * (y / length_b) for x, y in zip(a, b, strict=True)), 12)


def _sketch(value: Any) -> Any:
    """A long list as its length, so that a report stays small."""
    return f"{len(value):,} elements" if isinstance(value, list) and len(value) > 4 else value


def match(
    a: Sequence[Detection], b: Sequence[Detection], iou: float
) -> list[tuple[int, int, float]]:
    """Pairs of positions with their IoU. No detection is in two.

    Boxes in the same place with the same label pair first, then those in the same place, then
    those with the same label that have moved. Detections with no box pair by label, then in order.
    """
    plain_a, plain_b = ([n for n, d in enumerate(side) if d["box"] is None] for side in (a, b))
    pairs = []
    for i in list(plain_a):
        if (same := next((j for j in plain_b if b[j]["label"] == a[i]["label"]), None)) is not None:
            pairs.append((i, same, 1.0))
            plain_a.remove(i)
            plain_b.remove(same)
    pairs += [(i, j, 1.0) for i, j in zip(plain_a, plain_b, strict=False)]
    boxed = [j for j, detection in enumerate(b) if detection["box"] is not None]
    others = np.array([b[j]["box"] for j in boxed], float).reshape(-1, 4)
    candidates = []
    for i, detection in enumerate(a):
        if detection["box"] is None:
            continue
        overlaps = _overlaps(np.array(detection["box"], float), others)
        near = np.flatnonzero(overlaps >= min(iou, _TOUCHING))
        found = []
        for j, overlap in zip((boxed[k] for k in near), overlaps[near].tolist(), strict=True):
            moved, relabelled = overlap < iou, detection["label"] != b[j]["label"]
            if not (moved and relabelled):
                gap = abs((detection["score"] or 0) - (b[j]["score"] or 0))
                found.append((moved, relabelled, -overlap, gap, abs(i - j), i, j))
        candidates += sorted(found)[:_CANDIDATES]
    taken_a, taken_b = set(), set()
    for _, _, negated, _, _, i, j in sorted(candidates):
        if i not in taken_a and j not in taken_b:
            taken_a.add(i)
            taken_b.add(j)
            pairs.append((i, j, -negated))
    return sorted(pairs)


def _overlaps(box: Any, others: Any) -> Any:
    with np.errstate(all="ignore"):
        ends = np.minimum(box[:2] + box[2:], others[:, :2] + others[:, 2:])
        shared = (ends - np.maximum(box[:2], others[:, :2])).clip(min=0).prod(axis=1)
        ratios = shared / (box[2:].prod() + others[:, 2:].prod(axis=1) - shared)
    # With rounding, a box's IoU with itself may fall short of 1.
    return np.where((others == box).all(axis=1), 1.0, np.nan_to_num(ratios))
