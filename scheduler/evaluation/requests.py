"""What the API asks of a process of its own, and the files in which that answers."""

from dataclasses import dataclass

from skerry.access.policy import AccessPolicy
from skerry.analysis.diff.findings import Rules
from skerry.schema.evaluations import Scoring
from skerry.schema.records import ResultFilter

ANSWER, ITEMS, ERROR = "answer.json", "items.db", "error.json"


@dataclass(frozen=True)
class Evaluate:
    job: str
    scoring: Scoring
    limit: int


@dataclass(frozen=True)
class Compare:
    a: str
    b: str
    scoring: Scoring
    limit: int


@dataclass(frozen=True)
class Differ:
    a: str
    b: str
    rules: Rules
    limit: int


@dataclass(frozen=True)
class Export:
    jobs: tuple[str, ...]
    only: ResultFilter
    scoring: Scoring
    limit: int | None


Question = Evaluate | Compare | Differ | Export


@dataclass(frozen=True)
class Request:
    question: Question
    database_url: str
    policy: AccessPolicy  # The caller's, which also names their project.
    folder: str
