"""The routes that score a job against the truth, and that compare two jobs."""

from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from skerry.analysis.diff.findings import Diff, Rules
from skerry.analysis.evaluation.items import scorable
from skerry.scheduler.api.access import Authorized, Caller
from skerry.scheduler.api.evaluating import ask
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.evaluation import item_index, requests
from skerry.scheduler.evaluation.processes import Answer
from skerry.schema.evaluations import Comparison, Evaluation, ScoredPage, Scoring
from skerry.schema.records import Job
from skerry.storage.jobs import jobs

_JSON = "application/json"
_Limit = Annotated[int, Field(ge=0, le=2**31, description="How many items to list.")]
_Other = Annotated[str, Field(description="The id of the new job, B. That in the path is A.")]
_REFUSALS: dict[int | str, dict[str, object]] = {403: {}, 409: {}}


class EvaluationQuery(Scoring):
    limit: _Limit = 20


class ComparisonQuery(EvaluationQuery):
    other: _Other


class ItemQuery(Scoring):
    involving: str | None = Field(None, description="Items with this class, true or found.")
    true: str | None = Field(None, description="With `found`, a cell of the confusion matrix.")
    found: str | None = Field(None, description="Leave either out for the side that has nothing.")
    offset: int = Field(0, ge=0, le=2**31)
    limit: int = Field(50, ge=1, le=1000)


class DiffQuery(BaseModel, allow_inf_nan=False):
    other: _Other
    output: list[str] = Field([], max_length=100, description="Compare only these outputs.")
    iou: float | None = Field(None, gt=0, le=1)
    tolerance: float | None = Field(None, ge=0)
    cosine: float | None = Field(None, ge=-1, le=1)
    limit: _Limit = 20


def _scoring(query: Scoring) -> Scoring:
    return Scoring(truth=query.truth, label=query.label, rename=query.rename)


def _sent(answer: Answer) -> Response:
    return StreamingResponse(answer.pieces(), media_type=_JSON)


def routes(resources: Resources) -> APIRouter:
    router = APIRouter(prefix="/jobs", tags=["evaluations"])

    async def job_of(job_id: str) -> Job:
        return await to_thread.run_sync(jobs.get, resources.database, job_id)

    named = Depends(job_of)  # So a job that is not there is told before a faulty query.

    async def evaluated(
        request: Request, caller: Caller, job: Job, scoring: Scoring, limit: int | None
    ) -> Answer:
        """With no limit, only the items are wanted, and those of the latest evaluation will do."""
        scorable(job)  # What needs no process to refuse.
        evaluator = request.app.state.evaluator
        key = job.id, job.finished_at, scoring.model_dump_json(), caller.policy
        answer: Answer | None = evaluator.kept(key) if limit is None else None
        if answer is None:
            answer = await ask(request, caller, requests.Evaluate(job.id, scoring, limit or 0))
            evaluator.keep(key, answer)
        return answer

    @router.get("/{job_id}/evaluation", response_model=Evaluation, responses=_REFUSALS)
    async def evaluate_job(
        request: Request,
        caller: Authorized,
        job: Annotated[Job, named],
        query: Annotated[EvaluationQuery, Query()],
    ) -> Response:
        """Score an ended job. A file is an allowed path or URL, or an upload's `source`."""
        return _sent(await evaluated(request, caller, job, _scoring(query), query.limit))

    @router.get("/{job_id}/evaluation/items", response_model=ScoredPage, responses=_REFUSALS)
    async def list_scored_items(
        request: Request,
        caller: Authorized,
        job: Annotated[Job, named],
        query: Annotated[ItemQuery, Query()],
    ) -> Response:
        """The latest such evaluation's items: those of a class or a cell, or all with an error."""
        answer = await evaluated(request, caller, job, _scoring(query), None)
        key = item_index.key_of(query.involving, (query.true or None, query.found or None))
        index = answer.folder / requests.ITEMS
        page = await to_thread.run_sync(item_index.read, index, key, query.offset, query.limit)
        return Response(page, media_type=_JSON)

    @router.get("/{job_id}/comparison", response_model=Comparison, responses=_REFUSALS)
    async def compare_jobs(
        request: Request,
        caller: Authorized,
        job: Annotated[Job, named],
        query: Annotated[ComparisonQuery, Query()],
    ) -> Response:
        """Which of two ended jobs is closer to the truth, and where."""
        a, b = job, await job_of(query.other)
        for each in (a, b):
            scorable(each)
        question = requests.Compare(a.id, b.id, _scoring(query), query.limit)
        return _sent(await ask(request, caller, question))

    @router.get("/{job_id}/diff", response_model=Diff, responses={409: {}})
    async def diff_jobs(
        request: Request,
        caller: Authorized,
        job: Annotated[Job, named],
        query: Annotated[DiffQuery, Query()],
    ) -> Response:
        """Where two ended jobs disagree, as `skerry diff` tells it."""
        a, b = job, await job_of(query.other)
        rules = Rules.parse(outputs=query.output, **query.model_dump(exclude={"other", "limit"}))
        return _sent(await ask(request, caller, requests.Differ(a.id, b.id, rules, query.limit)))

    return router
