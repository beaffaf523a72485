"""HOTA, IDF1 and MOTA, by motrics. Sequences and classes are pooled as TrackEval pools them."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

import motrics
import numpy as np

from skerry.analysis.evaluation.items import Case, Thing


def without_ignored(case: Case) -> list[Thing]:
    """What was found, less what is best explained by a box that the truth says to ignore."""
    if not (case.ignored and case.found):
        return case.found
    theirs, ours = ([t.box for t in side] for side in ([*case.truth, *case.ignored], case.found))
    pairs = motrics.match_boxes(theirs, ours, box_format="xywh").matches
    dropped = {found for true, found in pairs if true >= len(case.truth)}
    return [thing for number, thing in enumerate(case.found) if number not in dropped]


def by_class(cases: list[Case]) -> dict[str, list[motrics.EvaluationResult]]:
    """The result in each sequence. A box that is on no track yet is not the tracker's answer."""
    results: dict[str, list[motrics.EvaluationResult]] = {}
    for _, some in groupby(cases, lambda case: case.key[0]):
        frames = list(some)
        for label in {thing.label for case in frames for thing in (*case.truth, *case.found)}:
            truth = _frames((case.truth for case in frames), label)
            found = _frames((case.found for case in frames), label)
            result = motrics.evaluate(
                motrics.Frames(ids=truth[0], boxes=truth[1]),
                motrics.Frames(ids=found[0], boxes=found[1]),
                box_format="xywh",
            )
            results.setdefault(label, []).append(result)
    return results


def _frames(frames: Iterable[list[Thing]], label: str) -> tuple[list[list[int]], list[Any]]:
    kept = [
        {t.track: t.box for t in things if t.label == label and t.track is not None}
        for things in frames
    ]
    return [list(boxes) for boxes in kept], [list(boxes.values()) for boxes in kept]


def pooled(results: list[motrics.EvaluationResult]) -> dict[str, Any]:
    hotas, clears = [each.hota for each in results], [each.clear for each in results]
    hits = np.array([each.hota_tp_alphas for each in hotas])
    errors = np.array([np.add(each.hota_fn_alphas, each.hota_fp_alphas) for each in hotas])
    associated = (hits * [each.assa_alphas for each in hotas]).sum(axis=0)
    same = sum(each.identity.idtp for each in results)
    other = sum(each.identity.idfp + each.identity.idfn for each in results)
    switches = sum(each.num_switches for each in clears)
    net = sum(each.num_matches - each.num_false_positives for each in clears) - switches
    return {
        "hota": float(np.sqrt(associated / np.maximum((hits + errors).sum(axis=0), 1)).mean()),
        "idf1": same / max(same + other / 2, 1),
        "mota": net / max(sum(each.num_gt for each in clears), 1),
        "id_switches": switches,
    }
