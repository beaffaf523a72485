"""From findings and their truth to the report."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from skerry.access.urls import redacted
from skerry.analysis.evaluation.files import Opener
from skerry.analysis.evaluation.items import UNLABELLED, Case, Findings, Pairing, Thing
from skerry.analysis.evaluation.matching.classes import Classes, folded, listed
from skerry.analysis.evaluation.metrics import errors, precision, tracks
from skerry.analysis.evaluation.metrics.errors import Cell, Outcome
from skerry.analysis.evaluation.truth import forms
from skerry.errors import UsageError
from skerry.schema.evaluations import Evaluation, Kind, Names, ScoredItem, Scoring, Unmatched

WHOLE_CURVE = 0.05  # Published figures keep the scores down to this, or further.
_PEOPLE = ("person", "pedestrian", "people")

_Figures = dict[str, Any]


@dataclass
class Scored:
    evaluation: Evaluation  # Without its worst items.
    outcomes: list[Outcome]  # The worst first.

    def report(self, limit: int | None) -> Evaluation:
        worst = [ScoredItem(**each.report()) for each in self.outcomes[:limit] if each.errors]
        return self.evaluation.model_copy(update={"worst": worst})


def evaluate(findings: Findings, scoring: Scoring, opener: Opener) -> Scored:
    return score(findings, forms.pair(findings, scoring, opener), scoring)


def score(findings: Findings, pairing: Pairing, scoring: Scoring) -> Scored:
    if pairing.has and not findings.has:
        raise UsageError(
            f"the truth has boxes, and {findings.name} has only a class for each image. "
            "Score it against a column or `folders`"
        )
    if not any(not thing.crowd for case in pairing.cases for thing in case.truth):
        raise UsageError(
            f"the truth has no labels for any of the {len(findings.items):,} items, so there is "
            "nothing to score. With YOLO, labels/NAME.txt goes with images/NAME.jpg"
        )
    notes = list(pairing.notes)
    cases, foreign = _in_the_truths_classes(findings, pairing, scoring, notes)
    kind: Kind = "classes"
    if pairing.has:
        kind = "boxes" if "boxes" in findings.has else "masks"
        kind = "tracks" if "tracks" in findings.has & pairing.has else kind
        whole, classes, outcomes = _objects(cases, findings, kind, notes)
    else:
        whole, classes, outcomes = {}, {}, list(map(errors.of_whole_image, cases))
    cells = Counter(cell for outcome in outcomes for cell in outcome.cells())
    by_class = _counted(cells, classes)
    true = [each for each in by_class if each["count"]]
    if kind == "classes":
        whole = {name: fmean(each[name] for each in true) for name in ("precision", "recall", "f1")}
        whole["accuracy"] = sum(n for (a, b), n in cells.items() if a == b) / len(cases)
    else:
        misses, alarms = (sum(c[name] for c in by_class) for name in ("misses", "false_alarms"))
        whole |= errors.rates(sum(each["count"] for each in true) - misses, misses, alarms)
    found = {thing.label for case in cases for thing in case.found}
    unmatched = Unmatched(
        items=Names.of(pairing.items_left),
        truth_items=Names.of(pairing.truth_left),
        labels=Names.of(foreign),
        truth_classes=Names.of([each["label"] for each in true if each["label"] not in found]),
    )
    failed = [case.item for case in cases if case.item.error]
    if failed:
        names = listed((item.name for item in failed), 2)
        notes.append(f"Items that failed, and count as misses: {len(failed):,} ({names}).")
    notes += _left_over(unmatched, kind)
    is_cut = kind != "classes" and whole["ar"] < 1
    if (cut_at := _cut_at(findings) if is_cut else None) is not None:
        notes.append(
            f"No score is under {cut_at:.3g}: a threshold cut the curve short, so AP is too low "
            f"and a lower threshold may be the best. Run again with --set threshold={WHOLE_CURVE}."
        )
    evaluation = Evaluation.model_validate(
        whole
        | {"job": findings.name, "truth": redacted(scoring.truth), "kind": kind}
        | {"items": len(cases), "failed": len(failed), "cut_at": cut_at, "by_class": by_class}
        | {"classes": {c["label"]: c["f1" if kind == "classes" else "ap"] for c in true}}
        | {"confusion": [{"truth": a, "found": b, "count": n} for (a, b), n in cells.most_common()]}
        | {"unmatched": unmatched, "notes": notes, "worst": []}
    )
    return Scored(evaluation, sorted(outcomes, key=Outcome.badness, reverse=True))


def _in_the_truths_classes(
    findings: Findings, pairing: Pairing, scoring: Scoring, notes: list[str]
) -> tuple[list[Case], list[str]]:
    """The cases with only what is to be scored, and the labels that are none of those classes.

    Of a whole image such a label is a wrong answer. Of an object, the truth says nothing.
    """
    whole = not pairing.has
    answers: Callable[[Case], list[Thing]] = _best if whole else lambda case: case.found
    counts = Counter(thing.label for case in pairing.cases for thing in answers(case))
    labels = sorted(findings.labels())
    wanted: set[str] = set()
    if pairing.classes == [UNLABELLED] and not whole:
        names = dict.fromkeys(_of_one_kind(labels, scoring, notes), UNLABELLED)
    else:
        classes = Classes(pairing.classes)
        names = classes.match(labels, scoring.renamed, numbered=pairing.numbered)
        wanted = {classes.require("label", label) for label in scoring.label}
    if not counts:
        notes.append("Nothing was found on any of the items.")
    if whole and findings.has:
        notes.append("Each image's class is taken to be that of its best box.")

    def kept(label: str | None) -> bool:
        return label is not None and (not wanted or label in wanted)

    cases = []
    for case in pairing.cases:
        truth = [thing for thing in case.truth if kept(thing.label)]
        found = [t for t in answers(case) if whole or kept(names.get(t.label))]
        found = [
            t if (n := names.get(t.label, t.label)) == t.label else replace(t, label=n)
            for t in found
        ]
        if truth or not whole:
            cases.append(case := replace(case, truth=truth, found=found))
            case.found = tracks.without_ignored(case)
    if not any(not thing.crowd for case in cases for thing in case.truth):
        raise UsageError(f"label: the truth has no {listed(scoring.label)} on the job's items")
    return cases, [label for label, _ in counts.most_common() if label not in names]


def _best(case: Case) -> list[Thing]:
    return [max(case.found, key=lambda thing: thing.rank)] if case.found else []


def _of_one_kind(labels: list[str], scoring: Scoring, notes: list[str]) -> list[str]:
    """The labels to score against a truth that names no classes, as MOT's does not."""
    if asked := set(map(folded, scoring.label)):
        if not (chosen := [label for label in labels if folded(label) in asked]):
            raise UsageError(
                f"label: the job found no {listed(scoring.label)}, only {listed(labels)}"
            )
        return chosen
    chosen = [label for label in labels if folded(label) in _PEOPLE] or labels
    if labels[1:]:
        notes.append(
            f"The truth names no class. It is taken for {listed(chosen)}; choose with --label."
        )
    return chosen


def _objects(
    cases: list[Case], findings: Findings, kind: Kind, notes: list[str]
) -> tuple[_Figures, dict[str, _Figures], list[Outcome]]:
    only_masks = kind == "masks"
    shaped = [bool(thing.shape) for case in cases for thing in case.truth]
    has_masks = "masks" in findings.has and any(shaped)
    if only_masks and not has_masks:
        raise UsageError(f"{findings.name} has only masks, and the truth has only boxes")
    if has_masks:
        _require_masks_of_one_size(cases)
        if not all(shaped):
            notes.append(
                f"True objects with no mask, which fill their box: {shaped.count(False):,}."
            )
    elif "masks" in findings.has:
        notes.append("The truth has no masks, so only the boxes are scored.")
    masks = precision.by_class(cases, masks=True) if has_masks else {}
    main = masks if only_masks else precision.by_class(cases, masks=False)
    whole: _Figures = dict(precision.mean(main.values()))
    whole["masks"] = precision.mean(masks.values()) if masks else None
    classes = {label: dict(each) | {"masks": masks.get(label)} for label, each in main.items()}
    if kind == "tracks":
        results = tracks.by_class(cases)
        whole |= tracks.pooled([each for some in results.values() for each in some])
        for label, figures in classes.items():
            figures |= tracks.pooled(results[label])
    outcomes = [errors.matched(case, masks=only_masks) for case in cases]
    pairs: dict[str, list[errors.Pair]] = {}
    for outcome in outcomes:
        for pair, (true, found) in zip(outcome.pairs, outcome.cells(), strict=True):
            pairs.setdefault(true or found or "", []).append(pair)
    for label, figures in classes.items():
        figures["threshold"] = errors.best_threshold(pairs[label])
    whole["threshold"] = errors.best_threshold([pair for some in pairs.values() for pair in some])
    counts = (Counter(thing.label for thing in case.truth) for case in cases)
    if crowded := sum(max(each.values(), default=0) > precision.MOST for each in counts):
        notes.append(
            f"AP counts only the best {precision.MOST} findings of a class in an image, as COCO "
            f"does. Images with more objects than that: {crowded:,}."
        )
    return whole, classes, [errors.cut(o, whole["threshold"], masks=only_masks) for o in outcomes]


def _require_masks_of_one_size(cases: list[Case]) -> None:
    """The library would take others for masks that do not overlap."""
    for case in cases:
        sizes = {
            tuple(t.shape["size"][::-1])
            for t in (*case.truth, *case.found)
            if isinstance(t.shape, dict)
        }
        if not case.item.size and len(sizes) == 1:
            case.size = next(iter(sizes))
        if sizes - {case.size}:
            raise UsageError(f"the masks of {case.key[0]} are not all of the image's size")


def _counted(cells: Counter[Cell], classes: dict[str, _Figures]) -> list[_Figures]:
    hits, misses, alarms = Counter[str](), Counter[str](), Counter[str]()
    for (true, found), count in cells.items():
        if true is not None:
            (hits if true == found else misses)[true] += count
        if found is not None and found != true:
            alarms[found] += count
    return [
        classes.get(label, {})
        | errors.rates(hits[label], misses[label], alarms[label])
        | {"label": label, "count": hits[label] + misses[label]}
        | {"misses": misses[label], "false_alarms": alarms[label]}
        for label in sorted({*hits, *misses, *alarms}, key=lambda c: (-hits[c] - misses[c], c))
    ]


def _left_over(unmatched: Unmatched, kind: Kind) -> list[str]:
    fate = "count as wrong" if kind == "classes" else "are left out"
    return [
        f"{what}: {each.count:,} ({listed(each.names[:n], n)}{', ...' * (each.count > n)})."
        for each, n, what in (
            (unmatched.items, 2, "Items that the truth lacks, which are left out"),
            (unmatched.truth_items, 2, "Items that only the truth has, which are left out"),
            (unmatched.labels, 8, f"Labels that are no class of the truth, which {fate}"),
            (unmatched.truth_classes, 8, "Classes of the truth that were never found"),
        )
        if each.count
    ]


def _cut_at(findings: Findings) -> float | None:
    """The graph's threshold or, where it states none that fits the scores, the lowest of those."""
    scores = [t.score for item in findings.items for t in item.found if t.score is not None]
    lowest = min(scores, default=1.0)
    if stated := [each for each in findings.thresholds if 0 <= each <= lowest + 1e-6]:
        return max(stated) if max(stated) > WHOLE_CURVE else None
    return lowest if 2 * WHOLE_CURVE < lowest < 1 else None
