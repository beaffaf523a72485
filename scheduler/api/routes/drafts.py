"""The routes that help to write a job: folders to choose from, a frame to draw on, its text."""

from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from skerry._internal.validation import Strict
from skerry.access.projects import TokenRole
from skerry.access.urls import redacted
from skerry.scheduler.api.access import Authorized, needs
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.jobs import drafts
from skerry.scheduler.render.gallery import SECONDS
from skerry.scheduler.render.processes import Pool
from skerry.schema.job import JobSpec
from skerry.schema.media_options import MediaOptions
from skerry.schema.schedules import Name, ScheduleSettings
from skerry.storage.results.origins import Origin
from skerry.worker.interface import folders
from skerry.worker.interface.inputs import are_images
from skerry.worker.interface.items import UNKNOWN_SIZE, Reading, SourceImage

_FRAME_SIDE = 1600


class DraftSchedule(ScheduleSettings):
    name: Name


class Draft(Strict):
    job: JobSpec
    schedule: DraftSchedule | None = None


class DraftText(BaseModel):
    command: str = Field(description="For a POSIX shell. It may name the job file, as job.yaml.")
    job_file: str


class DraftFrame(BaseModel):
    source: str
    image: str = Field(description="A JPEG, as a data URL.")


def routes(resources: Resources) -> APIRouter:
    decoder = Pool(resources.artifacts.root, 1, SECONDS)

    @asynccontextmanager
    async def lifespan(_: Any) -> AsyncIterator[None]:
        with closing(decoder):
            yield

    router = APIRouter(tags=["drafts"], lifespan=lifespan)
    for_submitters = needs(TokenRole.SUBMIT)

    @router.get("/folders", openapi_extra=for_submitters, responses={404: {}})
    def list_folder(
        caller: Authorized,
        path: Annotated[str | None, Query(pattern=r"^(file://)?/[^\x00]*$")] = None,
        containing: Annotated[str, Query(description="A part of the name.")] = "",
        limit: Annotated[int, Query(ge=1, le=1000)] = 200,
    ) -> folders.Folder:
        """The folders and media in a folder that jobs may read. With no `path`, the roots."""
        if path is None:
            return folders.roots(caller.policy)
        return folders.folder(caller.policy, path, containing, limit)

    @router.get("/jobs/{job_id}/draft", openapi_extra=for_submitters)
    def get_draft(job_id: str) -> dict[str, Any]:
        """The keys of a task's job, to change and submit again, less `export` and `webhook`."""
        return drafts.of_job(resources.database, job_id)

    @router.post("/drafts/text")
    def find_text(draft: Draft) -> DraftText:
        """A job or a schedule as a command, and as a job file. No file is read."""
        keys = draft.job.model_dump(mode="json", exclude_defaults=True)
        schedule = draft.schedule.model_dump(exclude_defaults=True) if draft.schedule else None
        return DraftText(command=drafts.command(keys, schedule), job_file=drafts.job_file(keys))

    @router.post("/drafts/frame", responses={404: {}, 409: {}})
    def find_frame(draft: Draft, caller: Authorized) -> DraftFrame:
        """The first frame of a job's first video or, if it has none, its first image."""
        spec = draft.job
        source = min(drafts.first_sources(spec, caller.policy), key=lambda each: are_images([each]))
        options = MediaOptions(images=spec.images, max_megapixels=spec.max_megapixels)
        origin, reading = Origin(redacted(source), source, None), Reading(options, caller.policy)
        request = SourceImage(origin, reading, 0, UNKNOWN_SIZE, _FRAME_SIDE)
        with decoder.child_for(source) as child:
            jpeg = b64encode(child.ask(request, origin.source)).decode()
        return DraftFrame(source=origin.source, image=f"data:image/jpeg;base64,{jpeg}")

    return router
