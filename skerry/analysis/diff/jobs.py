"""Merges the sorted rows of two jobs, holding a few at a time, and counts where they disagree."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise

from skerry._internal.validation import quote, suggest
from skerry.analysis.diff.findings import Change, Diff, Difference, Kind, LabelChange, Rules
from skerry.analysis.diff.outputs import Row, compare_outputs, reading_of
from skerry.errors import ConflictError, UsageError
from skerry.schema.records import Job

_SHOWN_LABEL_CHANGES = 10
_COUNTED_LABEL_CHANGES = 20_000  # Where labels are free text, every item may bring a new pair.
_KEPT_CHANGES = 25_000


def compare_jobs(
    a: Job,
    b: Job,
    rows_of: Callable[[str], Iterable[Row]],
    rules: Rules,
    limit: int | None,
    each: Callable[[Difference], object] = lambda _: None,
    *,
    pairs: Sequence[tuple[Job, Job]] = (),
) -> Diff:
    """The report keeps `limit` differences, or fewer large ones. `each` is called with all.

    With `pairs`, it is their rows that are compared, in the way of `a` and `b`.
    """
    for job in (a, b):
        if not job.state.ended:
            raise ConflictError(
                f"job {job.id} is still {job.state}. Wait for it to end, or: skerry cancel {job.id}"
            )
        if not job.counts.ok:
            raise UsageError(f"job {job.id} has no results to compare. See: skerry status {job.id}")
    counts = _Counts(a, b, rules)
    kept: list[Difference] = []
    changes = 0
    paired = (
        _paired(_ordered(one, rows_of(one.id)), _ordered(other, rows_of(other.id)))
        for one, other in pairs or [(a, b)]
    )
    for old, new in chain.from_iterable(paired):
        if difference := counts.add(old, new):
            each(difference)
            if limit is None or (len(kept) < limit and changes < _KEPT_CHANGES):
                kept.append(difference)
                changes += len(difference.changes)
    return counts.report(kept)


def _key(row: Row) -> tuple[str, int]:
    return row["source"], row["frame"]


def _ordered(job: Job, rows: Iterable[Row]) -> Iterator[tuple[Row, bool]]:
    """Each row, and whether it stands for a source of which nothing could be read."""
    for row, following in pairwise(chain(rows, [None])):
        assert row is not None
        if following and _key(following) <= _key(row):
            raise ConflictError(f"job {job.id} was retried meanwhile. Wait for it to end")
        yield row, row["frame"] < 0 and not (following and following["source"] == row["source"])


def _paired(
    a: Iterator[tuple[Row, bool]], b: Iterator[tuple[Row, bool]]
) -> Iterator[tuple[Row | None, Row | None]]:
    """An unreadable source pairs with its first row in the other job, as one change of status."""
    end = (None, False)
    (old, old_unread), (new, new_unread) = next(a, end), next(b, end)
    while old or new:
        take_old, take_new = bool(old), bool(new)
        if old and new and not (old["source"] == new["source"] and (old_unread or new_unread)):
            take_old, take_new = _key(old) <= _key(new), _key(new) <= _key(old)
        yield old if take_old else None, new if take_new else None
        if take_old:
            old, old_unread = next(a, end)
        if take_new:
            new, new_unread = next(b, end)


class _Counts:
    def __init__(self, a: Job, b: Job, rules: Rules) -> None:
        self.a, self.b, self.rules, self.roles = a, b, rules, (a.roles, b.roles)
        self.items = self.different = self.common = self.failed_in_both = 0
        self.kinds: Counter[Kind] = Counter()
        self.labels: Counter[tuple[str | None, str | None]] = Counter()
        self.examples: dict[Kind, str] = {}
        self.output_notes: list[str] | None = None

    def add(self, old: Row | None, new: Row | None) -> Difference | None:
        row = old or new
        assert row is not None
        if old is None or new is None:
            changes = [Change(kind="only_a" if old else "only_b")]
            self.examples.setdefault(changes[0].kind, f"{row['source']}, frame {row['frame']}")
        elif old["status"] == new["status"] == "failed":
            self.failed_in_both += 1
            return None
        else:
            self.common += 1
            changes = self._changes(old, new)
        self.items += 1
        if not changes:
            return None
        self.different += 1
        self.kinds.update(dict.fromkeys((change.kind for change in changes), 1))
        self.labels.update((c.a["label"], c.b["label"]) for c in changes if c.kind == "label")
        if len(self.labels) > _COUNTED_LABEL_CHANGES:
            self.labels = Counter(dict(self.labels.most_common(_COUNTED_LABEL_CHANGES // 2)))
        frame = max(side["frame"] for side in (old, new) if side)
        return Difference(source=row["source"], frame=frame, changes=changes)

    def _changes(self, old: Row, new: Row) -> list[Change]:
        if old["status"] != new["status"]:
            return [Change(kind="status", a=old["error"] or "ok", b=new["error"] or "ok")]
        if self.output_notes is None:
            self.output_notes = self._check_outputs(old, new)
        return compare_outputs(old, new, self.rules, self.roles)

    def _check_outputs(self, old: Row, new: Row) -> list[str]:
        """Refuse to call jobs alike when nothing of them is compared. Returns what is left out."""
        reading = reading_of(old, new, self.rules, self.roles)
        compared = {*reading.whole, *reading.detected}
        sides = ((self.a, old["outputs"]), (self.b, new["outputs"]))
        have = "; ".join(f"{job.id} has {', '.join(map(quote, outputs))}" for job, outputs in sides)
        for name in self.rules.outputs:
            if name not in compared:
                hint = suggest(name, [n for _, outputs in sides for n in outputs if n != name])
                raise UsageError(f"both jobs must have the output {quote(name)}, but {have}{hint}")
        if not compared:
            raise UsageError(f"the jobs have no output in common: {have}")
        return [
            f"Only job {job.id} has the output {quote(name)}, so it is not compared."
            for job, outputs in sides
            for name in outputs
            if name not in compared and not self.rules.outputs
        ]

    def report(self, differences: list[Difference]) -> Diff:
        if not self.common:
            sides: tuple[tuple[Job, Kind], ...] = ((self.a, "only_a"), (self.b, "only_b"))
            have = [f"{j.id} has {self.examples[k]}" for j, k in sides if k in self.examples]
            raise UsageError(
                f"the jobs have no result in common: {'; '.join(have)}. Items are matched by "
                "source and frame, so run both jobs on the same inputs"
            )
        cut_short = [
            f"Job {job.id} ended as {job.state}, so it may lack rows."
            for job in (self.a, self.b)
            if job.state != "succeeded"
        ]
        commonest = self.labels.most_common(_SHOWN_LABEL_CHANGES)
        return Diff(
            a=self.a.id,
            b=self.b.id,
            items=self.items,
            different=self.different,
            agreement=(self.items - self.different) / self.items,
            failed_in_both=self.failed_in_both,
            kinds=dict(self.kinds.most_common()),
            label_changes=[LabelChange(a=a, b=b, count=count) for (a, b), count in commonest],
            notes=cut_short + (self.output_notes or []),
            differences=differences,
        )
