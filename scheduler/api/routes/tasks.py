"""The routes that describe the ready tasks."""

from fastapi import APIRouter

from skerry.errors import JobError, NotFoundError
from skerry.scheduler.api.resources import Resources
from skerry.schema.tasks import TaskInfo
from skerry.tasks.registry import all_tasks, find_task


def routes(resources: Resources) -> APIRouter:
    router = APIRouter(prefix="/tasks", tags=["jobs"])

    @router.get("")
    def list_tasks() -> list[TaskInfo]:
        """The ready tasks, with their options as JSON schema and their default models."""
        return [task.info() for task in all_tasks()]

    @router.get("/{name}")
    def get_task(name: str) -> TaskInfo:
        """One ready task."""
        try:
            return find_task(name).info()
        except JobError as error:
            raise NotFoundError(str(error)) from None

    return router
