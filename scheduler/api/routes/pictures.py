"""The routes that show an item's picture and its masks."""

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from contextvars import copy_context
from functools import partial
from typing import Annotated, Any
from weakref import WeakValueDictionary

from fastapi import APIRouter, FastAPI, Query, Request, Response

from skerry.scheduler.api.access import Authorized
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.render.gallery import Gallery

THREADS = 16

Source = Annotated[str, Query(description="The `source` of one of the job's rows.")]
Frame = Annotated[int, Query(ge=-1, lt=2**31, description="That row's `frame`.")]
Output = Annotated[str, Query(description="The name of an output that is a mask.")]
InPlace = Annotated[
    str | None, Query(description="An output with the role `picture`, in place of the source.")
]
Size = Annotated[
    int | None, Query(ge=1, le=65500, description="The most pixels on the longer side.")
]

_HEADERS = {
    "Cache-Control": "private, max-age=3600",
    "Vary": "Authorization",
    "X-Content-Type-Options": "nosniff",
}


def _answers(media_type: str, description: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"description": description, "content": {media_type: {}}}, 403: {}, 409: {}}


def routes(resources: Resources) -> APIRouter:
    gallery = Gallery(resources.database, resources.artifacts.root)
    # Not the threads of the other routes, which slow files would use up.
    threads = ThreadPoolExecutor(THREADS, "skerry-pictures")
    turns: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.forget_pictures = gallery.forget
        yield
        gallery.close()

    async def answer(
        request: Request, source: str, media_type: str, make: Callable[[], bytes]
    ) -> Response:
        """A source's requests take turns, so that they hold one thread and keep their order."""
        loop = asyncio.get_running_loop()
        async with turns.setdefault((loop, source), asyncio.Lock()):
            if await request.is_disconnected():  # Someone has scrolled or stepped on.
                return Response(status_code=204)
            data = await loop.run_in_executor(threads, copy_context().run, make)
        return Response(data, headers=_HEADERS, media_type=media_type)

    router = APIRouter(prefix="/jobs", tags=["jobs"], lifespan=lifespan)

    @router.get(
        "/{job_id}/picture", response_class=Response, responses=_answers("image/jpeg", "A JPEG.")
    )
    async def get_picture(
        request: Request,
        caller: Authorized,
        job_id: str,
        source: Source,
        frame: Frame = 0,
        size: Size = None,
        output: InPlace = None,
    ) -> Response:
        """A row's image, upright and with nothing drawn on it, if its file has not changed."""
        policy = caller.limited(resources.policy)
        make = partial(gallery.picture, job_id, source, frame, size, policy, output)
        return await answer(request, source, "image/jpeg", make)

    @router.get(
        "/{job_id}/mask", response_class=Response, responses=_answers("image/png", "An RGBA PNG.")
    )
    async def get_mask(
        request: Request,
        job_id: str,
        source: Source,
        output: Output,
        frame: Frame = 0,
        size: Size = None,
    ) -> Response:
        """A row's mask in colours, to stretch over its image."""
        return await answer(
            request, source, "image/png", lambda: gallery.mask(job_id, source, frame, output, size)
        )

    return router
