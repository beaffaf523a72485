"""The benchmark's verdicts. No contender runs here."""

import pytest

from benchmarks.peers import agreement
from benchmarks.peers.figures import Row, Target, in_turn, markdown

CAT = {"classes": [7, 3, 9], "scores": [0.6, 0.2, 0.1]}


def test_a_ratio_is_the_median_of_each_rounds_own():
    # The rounds give 1, 3 and 0.5. The two medians would give 1.5, and pass.
    figures = {"ours": [10.0, 60.0, 30.0], "theirs": [10.0, 20.0, 60.0]}
    row = Row("Work", "items/s", [Target("ours", "theirs", 1.2)], figures)

    assert "| ours / theirs | 1.00 (0.50 to 3.00) | 1.2 or more | missed |" in markdown([row])
    assert not row.passed


@pytest.mark.parametrize(
    ("target", "failures", "passed"),
    [
        (Target("a", "b", 0.5), {}, True),
        (Target("a", "b", 0.5), {"c": "it disagrees"}, False),
        (Target("a", "b", 0.5, under=True), {}, False),
        (Target("a", "b", 0.6, under=True), {}, True),
        (Target("b", "a", 1.2, under=True, or_within=(1, "a")), {}, True),
        (Target("b", "a", 1.2, under=True, or_within=(0.9, "a")), {}, False),
        (Target("a", "absent", 0.1), {}, False),
    ],
)
def test_a_row_passes_if_nothing_failed_and_its_targets_hold(target, failures, passed):
    row = Row("Work", "items/s", [target], {"a": [1.0], "b": [2.0]}, failures=failures)

    assert row.passed == passed


def test_a_skipped_row_has_not_passed():
    assert not Row("Work", "", skipped="its model cannot be had").passed


def test_each_contender_goes_first_in_turn():
    assert ["".join(in_turn("abc", round)) for round in range(4)] == ["abc", "bca", "cab", "abc"]


@pytest.mark.parametrize(
    ("other", "same"),
    [
        ({"scores": [0.60005, 0.2, 0.1]}, True),
        ({"scores": [0.601, 0.2, 0.1]}, False),
        ({"classes": [3, 7, 9]}, False),
        ({"classes": [1, 3, 9]}, False),
        ({"classes": [7, 3, 4]}, True),
    ],
)
def test_classes_may_differ_only_where_they_can_be_tied(other, same):
    assert agreement.same_scores(CAT | other, CAT) == same


@pytest.mark.parametrize(("lefts", "same"), [([50, 0], True), ([0, 51], True), ([0, 52], False)])
def test_faces_agree_in_any_order_within_a_pixel(lefts, same):
    def faces(lefts):
        boxes = [[left, 0, 9, 9] for left in lefts]
        return {"boxes": boxes} | {key: [value] * 2 for key, value in CAT.items()}

    assert agreement.same_faces(faces(lefts), faces([0, 50])) == same


def test_a_wrong_or_missing_row_is_a_disagreement():
    reference = {("a.jpg", 0): CAT, ("b.jpg", 0): CAT}
    wrong = reference | {("b.jpg", 0): CAT | {"classes": [1, 3, 9]}}

    assert agreement.share("peer", wrong, reference, agreement.same_label) == 0.5
    with pytest.raises(agreement.DisagreementError, match=r"frame 0 of b\.jpg"):
        agreement.require("peer", wrong, reference, agreement.same_scores)
    with pytest.raises(agreement.DisagreementError, match="gave 1 rows"):
        agreement.share("peer", {("a.jpg", 0): CAT}, reference, agreement.same_label)
