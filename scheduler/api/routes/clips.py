"""The routes by which a job's videos are played with their results."""

from functools import lru_cache, partial
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic_core import to_json

from skerry.scheduler.api.resources import Resources
from skerry.scheduler.api.routes.pictures import Source
from skerry.schema.clips import Clip, EventPage, VideoList
from skerry.storage.jobs import jobs
from skerry.storage.results import clips
from skerry.worker.interface.places import placed, places_of

From = Annotated[int, Query(ge=0, lt=2**31, description="The frame to start at.")]
Time = Annotated[
    float | None, Query(allow_inf_nan=False, description="In place of `frame`, in seconds.")
]
Limit = Annotated[int, Query(ge=1, le=1000, description="At most so many rows.")]
Part = Annotated[str, Query(max_length=1000, description="A part of the source, in any case.")]


def routes(resources: Resources) -> APIRouter:
    database = resources.database
    router = APIRouter(prefix="/jobs", tags=["jobs"])
    places = lru_cache(maxsize=32)(partial(places_of, database))

    @router.get("/{job_id}/videos")
    def list_videos(job_id: str, name: Part = "") -> VideoList:
        """Up to 200 of the sources that are videos."""
        return clips.videos(database, job_id, name)

    @router.get("/{job_id}/clip", response_model=Clip)
    def get_clip(
        job_id: str, source: Source, frame: From = 0, time: Time = None, limit: Limit = 100
    ) -> Response:
        """A video's rows from a frame or a time on, with its lines and zones and their counts."""
        job = jobs.get(database, job_id)
        clip = clips.clip(database, job.id, source, frame, time, limit)
        sizes = ((row["width"], row["height"]) for row in clip["rows"] if row["width"])
        clip["places"] = placed(places(job.graph), size) if (size := next(sizes, None)) else []
        return Response(to_json(clip, inf_nan_mode="null"), media_type="application/json")

    @router.get("/{job_id}/clip/events")
    def list_clip_events(
        job_id: str, source: Source, frame: From = 0, limit: Limit = 100
    ) -> EventPage:
        """What happened at a video's lines and zones, from a frame on."""
        return clips.event_page(database, job_id, source, frame, limit)

    return router
