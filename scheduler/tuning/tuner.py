"""Judges each candidate against exact f32, then times them in turns."""

import tempfile
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from typing import Any

from skerry._internal.validation import quote, suggest
from skerry.analysis.diff.findings import Rules
from skerry.analysis.diff.outputs import compare_outputs
from skerry.errors import JobError
from skerry.scheduler.tuning.candidates import applied, candidates_for
from skerry.scheduler.tuning.processes import TrialFailed, TrialProcess
from skerry.scheduler.tuning.report import Candidate, Tuning, best_of
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from skerry.worker.interface.graphs import JobGraph
from skerry.worker.interface.processes import allowed_cores, limit_library_threads
from skerry.worker.interface.tuning.sample import draw_sample

TURNS = 7
TURN_SECONDS = 0.3
NOTHING_SHRINKS = "no image of the sample is decoded smaller for this graph"

Running = list[tuple[Candidate, TrialProcess]]


def tune(
    settings: Settings,
    spec: JobSpec,
    *,
    items: int,
    precisions: Collection[str],
    rules: Rules,
    min_agreement: float,
    starting: Callable[[Candidate], None],
) -> Tuning:
    database = Database(settings.database())
    graph = JobGraph.of(database, spec)
    graph.check(spec, queued=False)
    roles = graph.roles(spec)
    for name in set(rules.outputs) - set(graph.output_names):
        raise JobError(f"the graph has no output {quote(name)}{suggest(name, graph.output_names)}")
    candidates = candidates_for(spec, precisions)
    int8 = any(way.precision == "int8" for each in candidates for way in each.networks.values())
    sample = draw_sample(spec, items, calibrating=int8)
    limit_library_threads()
    running: Running = []
    exact: dict[Any, Any] = {}

    def agrees(key: Any, rows: dict[Any, Any]) -> bool:
        ours, theirs = {"outputs": exact[key]}, {"outputs": rows.get(key)}
        return key in rows and not compare_outputs(ours, theirs, rules, (roles, roles))

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="skerry-tune-")))
        (document := folder / "graph.json").write_text(graph.document, encoding="utf-8")
        for number, candidate in enumerate(candidates):
            if candidate.decode == "fast" and NOTHING_SHRINKS in (c.problem for c in candidates):
                candidate.problem = NOTHING_SHRINKS
                continue
            if not (exact or _is_exact(candidate)):
                break
            starting(candidate)
            setup = (str(document), applied(spec, candidate), sample, str(folder / str(number)))
            process = TrialProcess(allowed_cores()[-1:], settings, *setup)
            stack.enter_context(closing(process))
            try:
                rows, shrunk = process.call("outputs")
                if candidate.decode == "fast" and not shrunk:
                    raise TrialFailed(NOTHING_SHRINKS)
            except TrialFailed as error:
                candidate.problem = str(error)
                process.close()
                continue
            exact = exact or rows
            candidate.agreement = sum(agrees(key, rows) for key in exact) / len(exact)
            running.append((candidate, process))
        if not exact:
            raise JobError(f"the job does not run in exact f32: {candidates[0].problem}")
        _take_turns(running, list(dict.fromkeys(source for source, _ in exact)))
    candidates = _without_idle(candidates)
    best = best_of(candidates, min_agreement)
    return Tuning(items=len(exact), min_agreement=min_agreement, candidates=candidates, best=best)


def _is_exact(candidate: Candidate) -> bool:
    precisions = {way.precision for way in candidate.networks.values()}
    return candidate.decode == "exact" and precisions <= {"f32"}


def _take_turns(running: Running, sources: list[str]) -> None:
    """In each round all get the same items, as many as the first gets through."""
    for turn in range(TURNS):
        start, count = turn * len(sources) // TURNS, None
        for candidate, process in (pair for pair in running if not pair[0].problem):
            try:
                rotated = sources[start:] + sources[:start]
                count, seconds = process.call("turn", rotated, count, TURN_SECONDS)
                candidate.turns.append(count / seconds)
            except TrialFailed as error:
                candidate.problem, candidate.agreement, candidate.turns = str(error), None, []
    for candidate, _ in running:
        candidate.items_per_second = median(candidate.turns) if candidate.turns else None


def _without_idle(candidates: list[Candidate]) -> list[Candidate]:
    """Where `decode: fast` does nothing, one line says so, and the job runs as under `exact`."""
    idle = [each for each in candidates if each.problem == NOTHING_SHRINKS]
    for stand_in in (each for each in candidates if each.decode == "exact"):
        stand_in.current |= any(c.current and c.networks == stand_in.networks for c in idle)
    for each in idle:
        each.current = False
    return [each for each in candidates if each not in idle[1:]]
