"""Scores a service's jobs. A truth that is on this machine stays here, and the rows come to it."""

import json
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, BinaryIO

from skerry.analysis.evaluation import items
from skerry.client.connection import LONG, Connection, segment
from skerry.schema.evaluations import Comparison, Evaluation, Scoring
from skerry.schema.records import Job
from skerry.schema.uploads import own_name
from skerry.worker.interface.sources import open_source

Renames = Mapping[str, str] | Sequence[str] | None
Rows = Callable[[str], Iterable[Mapping[str, Any]]]
_ALL = 2**31


def evaluate(
    connection: Connection, rows: Rows, job: Job, scoring: Scoring, limit: int | None
) -> Evaluation:
    if not scoring.is_here:
        return Evaluation.model_validate(_ask(connection, job, "evaluation", scoring, limit))
    from skerry.analysis.evaluation.scoring import evaluate

    return evaluate(_findings(connection, rows, job), scoring, _open).report(limit)


def compare(
    connection: Connection, rows: Rows, a: Job, b: Job, scoring: Scoring, limit: int | None
) -> Comparison:
    if not scoring.is_here:
        answer = _ask(connection, a, "comparison", scoring, limit, other=b.id)
        return Comparison.model_validate(answer)
    from skerry.analysis.evaluation.comparing import compare

    old, new = (_findings(connection, rows, job) for job in (a, b))
    return compare(old, new, scoring, _open, limit)


def export(
    connection: Connection, route: str, params: dict[str, Any], scoring: Scoring | None
) -> Generator[bytes, None, None]:
    if scoring is None or not scoring.is_here:
        truth = scoring.model_dump(exclude_defaults=True) if scoring else {}
        yield from connection.stream(route, params | truth)
        return
    from skerry.analysis.evaluation.renumbering import renumbered

    yield from renumbered(connection.stream(route, params), scoring, _open)


def _ask(
    connection: Connection, job: Job, what: str, scoring: Scoring, limit: int | None, **more: str
) -> Any:
    params = scoring.model_dump() | more | {"limit": _ALL if limit is None else min(limit, _ALL)}
    route = f"/v1/jobs/{segment(job.id)}/{what}"
    return connection.request("GET", route, params=params, timeout=LONG)


def _findings(connection: Connection, rows: Rows, job: Job) -> items.Findings:
    graph = json.loads(connection.download(f"/v1/graphs/{job.graph}"))
    return items.of_job(job, rows(job.id), graph)


def _open(source: str) -> AbstractContextManager[BinaryIO]:
    """What was uploaded from here is still here."""
    return open_source(own_name(source))
