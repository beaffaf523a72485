"""Whether two contenders gave the same answers."""

import operator
from collections.abc import Callable
from typing import Any

Answers = dict[tuple[str, int], Any]  # Outputs, by file name and frame.
Same = Callable[[Any, Any], bool]

SCORE_TOLERANCE = 1e-4


class DisagreementError(Exception):
    pass


def same_label(a: Any, b: Any) -> bool:
    return a["classes"][0] == b["classes"][0]


def same_scores(a: Any, b: Any) -> bool:
    """Each place has the same score, and the same class unless another is tied with it."""
    if len(a["scores"]) != len(b["scores"]) or not all(map(_near, a["scores"], b["scores"])):
        return False
    theirs = dict(zip(b["classes"], b["scores"], strict=True))
    return all(
        _near(score, theirs.get(kind, b["scores"][-1]))  # A tie may fall off the end.
        for kind, score in zip(a["classes"], a["scores"], strict=True)
    )


def same_faces(a: Any, b: Any) -> bool:
    """Rounding may move an edge by a pixel, and then the classifier sees another picture."""
    return len(a["boxes"]) == len(b["boxes"]) and all(
        same_scores(one, other)
        if one["box"] == other["box"]
        else all(abs(x - y) <= 1 for x, y in zip(one["box"], other["box"], strict=True))
        for one, other in zip(_faces(a), _faces(b), strict=True)
    )


def same_face_labels(a: Any, b: Any) -> bool:
    return len(a["boxes"]) == len(b["boxes"]) and all(map(same_label, _faces(a), _faces(b)))


def same_edges(a: Any, b: Any) -> bool:
    """One pixel more or less would move the mean by 0.003."""
    return abs(a["edges"][0] - b["edges"][0]) < 1e-6


def same_best_box(a: Any, b: Any) -> bool:
    """The surest box of each has its like among the other's."""

    def has_the_best(ours: Any, theirs: Any) -> bool:
        if not theirs["scores"]:
            return not ours["scores"]
        best = theirs["scores"].index(max(theirs["scores"]))
        wanted, label = theirs["boxes"][best], theirs["labels"][best]
        return any(
            own == label and max(map(abs, map(operator.sub, box, wanted))) <= max(wanted[2:]) / 10
            for box, own in zip(ours["boxes"], ours["labels"], strict=True)
        )

    return has_the_best(a, b) and has_the_best(b, a)


def same_direction(a: Any, b: Any) -> bool:
    return sum(map(operator.mul, a["embedding"], b["embedding"])) > 0.99


def of_shared_files(answers: Answers, reference: Answers) -> tuple[Answers, Answers]:
    """A quicker contender has run more files."""
    files = {file for file, _ in answers} & {file for file, _ in reference}
    ours, theirs = (
        {k: v for k, v in each.items() if k[0] in files} for each in (answers, reference)
    )
    return ours, theirs


def share(name: str, answers: Answers, reference: Answers, same: Same) -> float:
    """The share of items that agree. A missing or extra item is never a matter of degree."""
    if not reference or answers.keys() != reference.keys():
        raise DisagreementError(
            f"{name} gave {len(answers)} rows, which are not the {len(reference)} expected"
        )
    return sum(same(answers[key], reference[key]) for key in reference) / len(reference)


def require(name: str, answers: Answers, reference: Answers, same: Same) -> None:
    if (agreed := share(name, answers, reference, same)) < 1:
        key = next(key for key in reference if not same(answers[key], reference[key]))
        raise DisagreementError(
            f"{name} disagrees on {1 - agreed:.1%} of the items. For frame {key[1]} of {key[0]} "
            f"it gave {answers[key]}, and the reference {reference[key]}"
        )


def _near(a: float, b: float) -> bool:
    return abs(a - b) <= SCORE_TOLERANCE


def _faces(outputs: Any) -> list[dict[str, Any]]:
    faces = zip(outputs["boxes"], outputs["classes"], outputs["scores"], strict=True)
    return [
        {"box": list(box), "classes": classes, "scores": scores}
        for box, classes, scores in sorted(faces)
    ]
