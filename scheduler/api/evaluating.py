"""Has a request's evaluation done, for as long as its caller waits and may."""

from anyio import to_thread
from fastapi import Request

from skerry.errors import UsageError
from skerry.scheduler.api.access import Caller
from skerry.scheduler.evaluation.processes import Answer, Evaluator
from skerry.scheduler.evaluation.requests import Question


async def ask(request: Request, caller: Caller, question: Question) -> Answer:
    async def check() -> None:
        if await request.is_disconnected():
            raise UsageError("the caller has left")
        if caller.permit.is_due:
            await to_thread.run_sync(caller.permit.renew)

    evaluator: Evaluator = request.app.state.evaluator
    return await evaluator.ask(question, caller.policy, check)
