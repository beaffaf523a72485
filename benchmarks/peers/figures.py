"""A row's measurements, its ratios against their targets, and both as Markdown."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from operator import sub
from statistics import median
from typing import Any


@dataclass(frozen=True)
class Target:
    """`ours` over `theirs` must reach `bound` or, if `under`, stay below it."""

    ours: str
    theirs: str
    bound: float
    under: bool = False
    or_within: tuple[float, str] | None = None  # It is also met by being so much over another.

    def __str__(self) -> str:
        text = f"under {self.bound:.2g}" if self.under else f"{self.bound:g} or more"
        return text + ", or within {:g} s of {}".format(*self.or_within) if self.or_within else text


@dataclass
class Row:
    title: str
    unit: str
    targets: list[Target] = field(default_factory=list)
    # By contender, a figure for each round.
    figures: dict[str, list[float]] = field(default_factory=dict)
    with_start: dict[str, list[float]] = field(default_factory=dict)
    agreement: dict[str, str] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    skipped: str | None = None

    def outcome(self, target: Target) -> str:
        if not (found := ratios(self.figures, target)):
            return "missed: not measured"
        middle = median(found)
        met = middle < target.bound if target.under else middle >= target.bound
        if target.or_within and not met:
            margin, other = target.or_within
            met = median(map(sub, self.figures[target.ours], self.figures[other])) <= margin
        return "met" if met else "missed"

    @property
    def passed(self) -> bool:
        missed = any(self.outcome(target).startswith("missed") for target in self.targets)
        return not (missed or self.failures or self.skipped)

    def to_json(self) -> dict[str, Any]:
        targets = [
            asdict(each) | {"ratios": ratios(self.figures, each), "verdict": self.outcome(each)}
            for each in self.targets
        ]
        return asdict(self) | {"targets": targets}


def ratios(figures: dict[str, list[float]], target: Target) -> list[float]:
    """Taken within each round, so that the machine's drift cancels."""
    if target.ours not in figures or target.theirs not in figures:
        return []
    return [a / b for a, b in zip(figures[target.ours], figures[target.theirs], strict=True)]


def in_turn(names: Sequence[str], round: int) -> list[str]:
    """Each round starts one further on. Neighbours stay neighbours, and so meet the same drift."""
    first = round % len(names) if names else 0
    return [*names[first:], *names[:first]]


def spread(values: Sequence[float]) -> str:
    if not values:
        return ""
    middle = median(values)
    digits = 0 if middle >= 100 else 1 if middle >= 10 else 2 if middle >= 0.1 else 3
    low, high = min(values), max(values)
    return f"{middle:.{digits}f}" + f" ({low:.{digits}f} to {high:.{digits}f})" * (low != high)


def markdown(rows: Sequence[Row]) -> str:
    targets = [("Work", "Ratio", "Median (range)", "Target", "Verdict", "With start-up")]
    figures = [("Work", "Contender", "Median (range)", "With start-up", "Agreement")]
    notes = []
    for row in rows:
        for index, target in enumerate(row.targets):
            targets.append(
                (
                    "" if index else row.title,
                    f"{target.ours} / {target.theirs}",
                    spread(ratios(row.figures, target)),
                    str(target),
                    row.outcome(target),
                    spread(ratios(row.with_start, target)),
                )
            )
        for index, (name, values) in enumerate(row.figures.items()):
            work = "" if index else f"{row.title}, {row.unit}"
            whole = spread(row.with_start.get(name, ()))
            figures.append((work, name, spread(values), whole, row.agreement.get(name, "")))
        notes += [f"- {row.title}: {name} failed: {why}" for name, why in row.failures.items()]
        if row.skipped:
            notes.append(f"- {row.title}: skipped, since {row.skipped}.")
    return "\n\n".join([_table(targets), _table(figures), "\n".join(notes)]).strip()


def _table(rows: Sequence[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([head, "|---" * len(rows[0]) + "|", *body])
