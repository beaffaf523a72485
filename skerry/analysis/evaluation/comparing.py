"""Which of two jobs is closer to the truth, and where."""

from skerry.analysis.evaluation.files import Opener
from skerry.analysis.evaluation.items import Findings
from skerry.analysis.evaluation.scoring import score
from skerry.analysis.evaluation.truth import forms
from skerry.errors import UsageError
from skerry.schema.evaluations import MAIN_FIGURE, ChangedItem, Comparison, ScoredItem, Scoring

_DIGITS = 9  # Beyond them, sums differ by their order.


def compare(
    a: Findings, b: Findings, scoring: Scoring, opener: Opener, limit: int | None
) -> Comparison:
    """Each job's errors are counted at its own best threshold."""
    pairings = [forms.pair(findings, scoring, opener) for findings in (a, b)]
    common = set.intersection(*({case.key for case in each.cases} for each in pairings))
    if not common:
        raise UsageError("the jobs have no labelled item in common. Run both on the same inputs")
    for pairing in pairings:
        if alone := len(pairing.cases) - len(common):
            pairing.notes.append(f"Items that the other job lacks, which are left out: {alone:,}.")
        pairing.cases = [case for case in pairing.cases if case.key in common]
    old, new = score(a, pairings[0], scoring), score(b, pairings[1], scoring)
    changes = _less(new.evaluation.figures(), old.evaluation.figures())
    kinds = old.evaluation.kind, new.evaluation.kind
    figure = next(MAIN_FIGURE[kind] for kind in kinds if MAIN_FIGURE[kind] in changes)
    classes = _less(new.evaluation.classes, old.evaluation.classes)
    before = {outcome.case.key: outcome for outcome in old.outcomes}
    paired = ((before[outcome.case.key], outcome) for outcome in new.outcomes)
    changed = [(by, one, other) for one, other in paired if (by := other.errors - one.errors)]
    changed.sort(key=lambda each: (-abs(each[0]), -each[0]))
    return Comparison(
        better=None if not changes[figure] else "b" if changes[figure] > 0 else "a",
        figure=figure,
        changes=changes,
        classes=dict(sorted(classes.items(), key=lambda each: -abs(each[1]))),
        improved=sum(by < 0 for by, _, _ in changed),
        worsened=sum(by > 0 for by, _, _ in changed),
        items=[
            ChangedItem(change=by, a=ScoredItem(**one.report()), b=ScoredItem(**other.report()))
            for by, one, other in changed[:limit]
        ],
        a=old.report(0),
        b=new.report(0),
    )


def _less(new: dict[str, float], old: dict[str, float]) -> dict[str, float]:
    return {name: round(new[name] - old[name], _DIGITS) for name in old if name in new}
