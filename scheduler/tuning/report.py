"""What tuning found, and which candidate that speaks for."""

from statistics import median

from pydantic import BaseModel, Field

CLEARLY_FASTER = 1.1
AS_FAST = 0.97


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
