"""What tuning found, and which candidate that speaks for."""

import math
from statistics import median

from pydantic import BaseModel, Field

CLEARLY_FASTER = 1.1
AS_FAST = 0.97
DOUBT = 0.05
HIGHEST_SHOWN = 0.999  # No sample shows that every item agrees.


class Choice(BaseModel, frozen=True):
    backend: str
    precision: str


class Candidate(BaseModel):
    networks: dict[str, Choice]
    decode: str
    current: bool = Field(default=False, description="It is how the job runs now.")
    items_per_second: float | None = Field(default=None, description="The median of its turns.")
    turns: list[float] = Field(default=[], description="Items a second, in each turn.")
    agreement: float | None = Field(default=None, description="With exact f32, from 0 to 1.")
    problem: str | None = Field(default=None, description="Why it has no figures.")

    def speedups(self, other: "Candidate") -> list[float]:
        """Turn by turn, since a turn's items and the machine's load were alike for both."""
        return [ours / theirs for ours, theirs in zip(self.turns, other.turns, strict=True)]


class Tuning(BaseModel):
    items: int = Field(description="How many were compared. None served to calibrate int8.")
    min_agreement: float
    candidates: list[Candidate]
    best: int | None = Field(description="The candidate to change to, if one is clearly faster.")
    written: bool = False

    @property
    def is_shown(self) -> bool:
        """Whether the sample is large enough to trust the best candidate with the whole job."""
        agreement = 0 if self.best is None else self.candidates[self.best].agreement or 0
        return shows(round(agreement * self.items), self.items, self.min_agreement)


def shows(agreed: int, items: int, share: float) -> bool:
    """Whether a job that agrees on less than `share` would seldom give so good a sample."""
    if share <= 0:
        return True
    share = min(share, HIGHEST_SHOWN)
    chance = 0.0
    for count in range(agreed, items + 1):  # The binomial tail, in logarithms for large samples.
        ways = math.lgamma(items + 1) - math.lgamma(count + 1) - math.lgamma(items - count + 1)
        chance += math.exp(ways + count * math.log(share) + (items - count) * math.log(1 - share))
    return chance <= DOUBT


def items_to_show(share: float) -> int:
    """The smallest sample that shows such a share, if all of it agrees."""
    return math.ceil(math.log(DOUBT) / math.log(min(share, HIGHEST_SHOWN))) if share > 0 else 1


def best_of(candidates: list[Candidate], min_agreement: float) -> int | None:
    """Of those about as fast as the fastest, the first, which is the least lossy."""
    current = next((each for each in candidates if each.current and not each.problem), None)
    if current is None:
        return None
    gains = {
        number: median(speedups)
        for number, each in enumerate(candidates)
        if not each.problem and (each.agreement or 0) >= min_agreement
        if median(speedups := each.speedups(current)) >= CLEARLY_FASTER
        if sum(speedup <= 1 for speedup in speedups) <= 1
    }
    return next((n for n, gain in gains.items() if gain >= AS_FAST * max(gains.values())), None)
