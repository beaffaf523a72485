"""The routes under /v1/schedules and /v1/datasets."""

from typing import Annotated

from fastapi import APIRouter, Path, Query

from skerry.scheduler.api.access import Authorized
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.schedules.managing import Datasets, Schedules
from skerry.schema.schedules import (
    Backfill,
    Dataset,
    DatasetSpec,
    DayRange,
    Revision,
    Rollback,
    Run,
    RunRequest,
    Schedule,
    ScheduleChanges,
    ScheduleDay,
    ScheduleSpec,
)

_LARGEST_ID = 2**53


def routes(resources: Resources) -> APIRouter:
    schedules = Schedules(resources.database)
    router = APIRouter(prefix="/schedules", tags=["schedules"])

    @router.post("", status_code=201)
    def add_schedule(spec: ScheduleSpec, caller: Authorized, replace: bool = False) -> Schedule:
        """Check a job, pin its graph and models, and run it at each tick.

        With `replace`, it takes the place and the history of a schedule that has its name, and
        the settings that it leaves out.
        """
        return schedules.save(spec, replace=replace, policy=caller.policy)

    @router.get("")
    def list_schedules() -> list[Schedule]:
        """All schedules, by name."""
        return schedules.all()

    @router.get("/{name}")
    def get_schedule(name: str) -> Schedule:
        """A schedule, with its next ticks and its last run."""
        return schedules.get(name)

    @router.patch("/{name}")
    def update_schedule(name: str, changes: ScheduleChanges, caller: Authorized) -> Schedule:
        """Make a revision with these changes. It holds for the runs that start from now on."""
        return schedules.revise(name, changes, policy=caller.policy)

    @router.get("/{name}/revisions")
    def list_revisions(name: str) -> list[Revision]:
        """The revisions, newest first."""
        return schedules.history(name)

    @router.post("/{name}/rollback")
    def roll_back_schedule(name: str, wanted: Rollback | None = None) -> Schedule:
        """Go back to a revision, and run again the days that later ones computed."""
        wanted = wanted or Rollback()
        return schedules.rollback(name, wanted.to, rerun=wanted.rerun)

    @router.get("/{name}/days")
    def list_days(name: str, span: Annotated[DayRange, Query()]) -> list[ScheduleDay]:
        """The days that it has covered, oldest first, each with its current answer."""
        return schedules.days(name, span.first, span.last)

    @router.post("/{name}/cancel")
    def cancel_waiting_runs(name: str) -> Schedule:
        """Drop the runs that wait. A job that has started goes on."""
        return schedules.cancel(name)

    @router.delete("/{name}", status_code=204)
    def remove_schedule(name: str) -> None:
        """Remove a schedule and its history. Its jobs stay."""
        schedules.remove(name)

    @router.post("/{name}/pause")
    def pause_schedule(name: str) -> Schedule:
        """Stop the ticks, and hold the runs that wait."""
        return schedules.pause(name)

    @router.post("/{name}/resume")
    def resume_schedule(name: str) -> Schedule:
        """Go on with the next tick. Those of the pause are recorded as skipped."""
        return schedules.resume(name)

    @router.post("/{name}/runs", status_code=202)
    def run_schedule_now(name: str, wanted: RunRequest | None = None) -> Run:
        """Ask for a run outside the ticks. Beat gives it its job."""
        return schedules.run_now(name, wanted.day if wanted else None)

    @router.post("/{name}/backfill", status_code=202)
    def backfill_schedule(name: str, span: Backfill) -> list[Run]:
        """Ask for one run for each day."""
        return schedules.backfill(name, span.first, span.last)

    @router.get("/{name}/runs")
    def list_runs(
        name: str,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
        before: Annotated[int | None, Query(ge=1, le=_LARGEST_ID)] = None,
    ) -> list[Run]:
        """The history, newest first. For the next page, give the last id as `before`."""
        return schedules.runs(name, limit, before)

    @router.get("/{name}/runs/{run_id}")
    def get_run(name: str, run_id: Annotated[int, Path(ge=1, le=_LARGEST_ID)]) -> Run:
        """One entry of the history."""
        return schedules.run(name, run_id)

    return router


def dataset_routes(resources: Resources) -> APIRouter:
    datasets = Datasets(resources.database)
    router = APIRouter(prefix="/datasets", tags=["datasets"])

    @router.post("", status_code=201)
    def add_dataset(spec: DatasetSpec, caller: Authorized, replace: bool = False) -> Dataset:
        """Name a set of inputs. Relative paths start from the service's working folder."""
        return datasets.save(spec, replace=replace, policy=caller.policy)

    @router.get("")
    def list_datasets() -> list[Dataset]:
        """All datasets, by name."""
        return datasets.all()

    @router.get("/{name}")
    def get_dataset(name: str) -> Dataset:
        """A dataset, and the schedules that use it."""
        return datasets.get(name)

    @router.delete("/{name}", status_code=204)
    def remove_dataset(name: str) -> None:
        """Remove a dataset that no schedule uses. Its files stay."""
        datasets.remove(name)

    return router
