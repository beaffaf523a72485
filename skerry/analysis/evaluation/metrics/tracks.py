"""HOTA, IDF1 and MOTA, by motrics. Where tools differ, the rules are those of TrackEval."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple

import motrics
import numpy as np

from skerry._internal.assignment import best_pairs
from skerry.analysis.evaluation.items import Box, Case, Thing
from skerry.analysis.evaluation.metrics.errors import IOU

_Frame = dict[int, Box]  # By track.


class Tracked(NamedTuple):
    """One class in one sequence."""

    result: motrics.EvaluationResult
    hits: int
    switches: int


def without_ignored(case: Case) -> list[Thing]:
    """What was found, less what is best explained by a box that excuses it."""
    if not (case.ignored and case.found):
        return case.found
    every = [*case.truth, *case.ignored]
    theirs, ours = ([thing.box for thing in side] for side in (every, case.found))
    dropped = {found for true, found in _matches(theirs, ours) if every[true].crowd}
    return [thing for number, thing in enumerate(case.found) if number not in dropped]


def by_class(cases: list[Case]) -> dict[str, list[Tracked]]:
    """The result in each sequence. A box that is on no track yet is not the tracker's answer."""
    results: dict[str, list[Tracked]] = {}
    for _, some in groupby(cases, lambda case: case.key[0]):
        frames = list(some)
        for label in {thing.label for case in frames for thing in (*case.truth, *case.found)}:
            truth = _frames((case.truth for case in frames), label)
            found = _frames((case.found for case in frames), label)
            result = motrics.evaluate(_packed(truth), _packed(found), box_format="xywh")
            results.setdefault(label, []).append(Tracked(result, *_hits_and_switches(truth, found)))
    return results


def _frames(frames: Iterable[list[Thing]], label: str) -> list[_Frame]:
    return [
        {t.track: t.box for t in things if t.label == label and t.track is not None}
        for things in frames
    ]


def _packed(frames: list[_Frame]) -> motrics.Frames:
    boxes: list[Any] = [list(frame.values()) for frame in frames]
    return motrics.Frames(ids=[list(frame) for frame in frames], boxes=boxes)


def _hits_and_switches(truth: list[_Frame], found: list[_Frame]) -> tuple[int, int]:
    """Only a pair of the frame before outranks a closer box. motrics would keep one over a gap."""
    hits = switches = 0
    pairs: dict[int, int] = {}
    latest: dict[int, int] = {}
    for theirs, ours in zip(truth, found, strict=True):
        if not (theirs and ours):
            continue
        pairs = {
            true: track
            for true, track in pairs.items()
            if true in theirs and track in ours and _matches([theirs[true]], [ours[track]])
        }
        free, spare = sorted(theirs.keys() - pairs), sorted(ours.keys() - pairs.values())
        new = _matches([theirs[true] for true in free], [ours[track] for track in spare])
        pairs |= {free[row]: spare[column] for row, column in new}
        hits += len(pairs)
        switches += sum(latest.get(true, track) != track for true, track in pairs.items())
        latest |= pairs
    return hits, switches


def _matches(theirs: list[Box], ours: list[Box]) -> list[tuple[int, int]]:
    """motrics' own would pair boxes that overlap too little, and then drop them."""
    overlaps = motrics.iou_matrix(theirs, ours, box_format="xywh")
    near = ({column: iou for column, iou in enumerate(row) if iou >= IOU} for row in overlaps)
    return list(best_pairs(dict(enumerate(near))).items())


def pooled(tracked: list[Tracked]) -> dict[str, Any]:
    results = [each.result for each in tracked]
    hotas, clears = [each.hota for each in results], [each.clear for each in results]
    hits = np.array([each.hota_tp_alphas for each in hotas])
    errors = np.array([np.add(each.hota_fn_alphas, each.hota_fp_alphas) for each in hotas])
    associated = (hits * [each.assa_alphas for each in hotas]).sum(axis=0)
    same = sum(each.identity.idtp for each in results)
    other = sum(each.identity.idfp + each.identity.idfn for each in results)
    switches = sum(each.switches for each in tracked)
    boxes = sum(each.num_matches + each.num_false_positives for each in clears)
    net = 2 * sum(each.hits for each in tracked) - boxes - switches  # Hits less false alarms.
    return {
        "hota": float(np.sqrt(associated / np.maximum((hits + errors).sum(axis=0), 1)).mean()),
        "idf1": same / max(same + other / 2, 1),
        "mota": net / max(sum(each.num_gt for each in clears), 1),
        "id_switches": switches,
    }
