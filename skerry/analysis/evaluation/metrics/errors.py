"""Hits, misses and false alarms, and the threshold that weighs them best."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from skerry.analysis.evaluation.items import NO_BOX, Case, Thing
from skerry.analysis.evaluation.metrics import shapes

IOU = 0.5
Cell = tuple[str | None, str | None]  # The true class, and the one that was found.
Pair = tuple[Thing | None, Thing | None]


@dataclass(slots=True)
class Outcome:
    """A case's true things, each with what was found in its place, and the other findings."""

    case: Case
    pairs: list[Pair]

    def cells(self) -> Iterator[Cell]:
        for true, found in self.pairs:
            yield true.label if true else None, found.label if found else None

    @property
    def errors(self) -> int:
        """A wrong class is one error, though it is both a miss and a false alarm."""
        return sum(true != found for true, found in self.cells())

    def badness(self) -> tuple[int, float]:
        """Of items with as many errors, the one that was surest of one is the worst."""
        sure = (f.rank for t, f in self.pairs if f and not (t and t.label == f.label))
        return self.errors, max(sure, default=0)

    def report(self) -> dict[str, Any]:
        """The fields of a `ScoredItem`. Models would be too slow for a million."""
        item = self.case.item
        hits, misses, false_alarms = [], [], []
        for true, found in self.pairs:
            if true and found and true.label == found.label:
                hits.append(self._mark(found, None))
                continue
            misses += [self._mark(true, found) | {"score": None}] if true else []
            false_alarms += [self._mark(found, true)] if found else []
        width, height = item.size or (None, None)
        place = {"source": item.source, "frame": item.frame, "width": width, "height": height}
        marks = {"hits": hits, "misses": misses, "false_alarms": false_alarms}
        return place | {"error": item.error} | marks

    def _mark(self, thing: Thing, other: Thing | None) -> dict[str, Any]:
        box = self.case.shown(thing.box) if self.case.shown else thing.box
        return {
            "label": thing.label,
            "box": None if thing.box == NO_BOX else [round(number, 2) for number in box],
            "score": thing.score,
            "confused_with": other.label if other else None,
        }


def of_whole_image(case: Case) -> Outcome:
    return Outcome(case, [(case.truth[0], case.found[0] if case.found else None)])


def matched(case: Case, *, masks: bool) -> Outcome:
    """By COCO's rule: the surest finding takes the free object of its class that it overlaps most.

    One that lies in a crowd of its class does not count. So a threshold changes no pair above it.
    """
    found = sorted(case.found, key=lambda thing: -thing.rank)
    overlaps = shapes.overlaps(found, case.truth, case.size if masks else None)
    near = _near(overlaps)
    taken: dict[int, Thing] = {}
    others: list[Pair] = []
    for number, thing in enumerate(found):
        fitting = [n for n in near.get(number, ()) if case.truth[n].label == thing.label]
        if free := [n for n in fitting if not (n in taken or case.truth[n].crowd)]:
            taken[free[0]] = thing
        elif not any(case.truth[n].crowd for n in fitting):
            others.append((None, thing))
    pairs = [(true, taken.get(n)) for n, true in enumerate(case.truth) if not true.crowd]
    return Outcome(case, [*pairs, *others])


def _near(overlaps: Any) -> dict[int, list[int]]:
    """For each finding, the true things that it overlaps enough, the closest first."""
    near: dict[int, list[int]] = {}
    rows, columns = np.nonzero(overlaps >= IOU)
    order = np.argsort(-overlaps[rows, columns], kind="stable")
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        near.setdefault(row, []).append(column)
    return near


def best_threshold(pairs: list[Pair]) -> float | None:
    """The least score to keep for the best F1. None if nothing with a score was right."""
    scored = [(found.rank, true is not None) for true, found in pairs if found]
    if not any(true and found and found.score is not None for true, found in pairs):
        return None
    scores, hits = np.array(sorted(scored, reverse=True)).T
    objects = sum(true is not None for true, _ in pairs)
    f1 = 2 * hits.cumsum() / (np.arange(1, len(hits) + 1) + objects)
    f1[:-1][scores[:-1] == scores[1:]] = 0  # No threshold parts equal scores.
    return float(scores[f1.argmax()])


def cut(outcome: Outcome, threshold: float | None, *, masks: bool) -> Outcome:
    """At a threshold. A false alarm on a missed object of another class joins it as a confusion."""
    hits: list[Pair] = []
    missed, alarms = [], []
    for true, found in outcome.pairs:
        if found and threshold is not None and found.rank < threshold:
            found = None
        if true and found:
            hits.append((true, found))
        elif true:
            missed.append(true)
        elif found:
            alarms.append(found)
    near = _near(shapes.overlaps(alarms, missed, outcome.case.size if masks else None))
    taken: dict[int, Thing] = {}
    others: list[Pair] = []
    for number, alarm in enumerate(alarms):
        fitting = (n for n in near.get(number, ()) if missed[n].label != alarm.label)
        if (free := next((n for n in fitting if n not in taken), None)) is None:
            others.append((None, alarm))
        else:
            taken[free] = alarm
    misses = [(true, taken.get(n)) for n, true in enumerate(missed)]
    return Outcome(outcome.case, [*hits, *misses, *others])


def rates(hits: int, misses: int, false_alarms: int) -> dict[str, float]:
    return {
        "precision": hits / max(hits + false_alarms, 1),
        "recall": hits / max(hits + misses, 1),
        "f1": 2 * hits / max(2 * hits + misses + false_alarms, 1),
    }
