"""The route that serves the images and tensors which rows refer to."""

from collections.abc import Iterator
from typing import IO, Annotated, Any

from fastapi import APIRouter, Path
from fastapi.responses import StreamingResponse

from skerry.scheduler.api.access import Authorized
from skerry.scheduler.api.resources import Resources

_MEDIA_TYPES = {"png": "image/png", "npy": "application/octet-stream"}
_CONTENT: dict[str, Any] = {kind: {} for kind in _MEDIA_TYPES.values()}
Name = Annotated[str, Path(description="The last part of an output's `artifact`: SHA256.png|npy.")]


def routes(resources: Resources) -> APIRouter:
    router = APIRouter(tags=["artifacts"])

    @router.get(
        "/artifacts/{name}",
        response_class=StreamingResponse,
        responses={200: {"description": "A PNG image, or a NumPy file.", "content": _CONTENT}},
    )
    def get_artifact(name: Name, caller: Authorized) -> StreamingResponse:
        """An output that was too large for its row. A name's content never changes."""
        file, size = resources.artifacts.open(name)
        headers = {
            "Content-Length": str(size),
            "Cache-Control": "private, max-age=31536000, immutable",
            "X-Content-Type-Options": "nosniff",
        }
        pieces = caller.permit.guard(_pieces(file))
        return StreamingResponse(pieces, 200, headers, _MEDIA_TYPES[name[-3:]])

    return router


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while piece := file.read(2**20):
            yield piece
