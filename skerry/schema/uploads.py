"""How uploads are named, and what the client and the service tell each other about them."""

import os
import re
import stat
from typing import Annotated, Any

from pydantic import BaseModel, Field

from skerry._internal.validation import Strict, quote
from skerry.access.urls import scheme_of
from skerry.errors import UsageError

DIGEST = "^sha256:[0-9a-f]{64}$"
LISTING_SUFFIX = ".skerry-listing"
ASKED_AT_ONCE = 1000

_UPLOAD = re.compile(r"upload://([0-9a-f]{64})/.", re.DOTALL)

Digest = Annotated[str, Field(pattern=DIGEST)]
Name = Annotated[str, Field(min_length=1, max_length=16384, pattern=r"^[^\x00]*$")]


class RegisteredGraph(BaseModel):
    digest: str = Field(description="What a job gives as its `graph`.")


class RegisteredModel(BaseModel):
    digest: str = Field(description="What a network gives as its `model`.")


class Upload(BaseModel):
    digest: str
    size: int
    source: str = Field(description="What a job gives among its `inputs`.")


class Digests(Strict):
    media: list[Digest] = Field([], max_length=ASKED_AT_ONCE)
    models: list[Digest] = Field([], max_length=ASKED_AT_ONCE)


class PathStamp(Strict):
    """A file or folder as the client sees it."""

    path: Name
    stamp: str = Field(description="SIZE:MTIME of a file, folder:MTIME:CTIME of a folder, in ns.")


class PathStamps(Strict):
    paths: list[PathStamp] = Field(max_length=ASKED_AT_ONCE)


class Seen(BaseModel):
    seen: list[bool] = Field(description="For each path, whether a job would find the same there.")


class ListingEntry(Strict):
    """A line of a listing, in which a client tells what it found in a job's inputs."""

    source: Name
    columns: dict[str, Any] | None = None
    skipped: Name | None = None


def is_upload(location: str) -> bool:
    return scheme_of(location) == "upload"


def upload_source(digest: str, name: str) -> str:
    return f"upload://{digest.removeprefix('sha256:')}/{name.lstrip('/')}"


def digest_in(source: str) -> str | None:
    """None unless the source is a well-formed upload."""
    match = _UPLOAD.match(source)
    return f"sha256:{match[1]}" if match else None


def digest_named(upload: str) -> str:
    """The digest that a person gave, with or without `sha256:`, or as an upload's source."""
    digest = digest_in(upload) or f"sha256:{upload.removeprefix('sha256:')}"
    if not re.fullmatch(DIGEST, digest):
        raise UsageError(f"an upload is sha256:DIGEST or upload://DIGEST/NAME, got {quote(upload)}")
    return digest


def own_name(source: str) -> str:
    """What the client calls an upload. Any other source stays as it is."""
    return source[match.end(1) :] if (match := _UPLOAD.match(source)) else source


def stamp_of(path: str) -> str | None:
    """Equal on two machines that share a file or a folder.

    Other content may come with the same size and time of modification, and a folder's times tell
    nothing of its files, so a copy must not pass. No copy can keep the time of the last change.
    """
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    if stat.S_ISDIR(status.st_mode):
        return f"folder:{status.st_mtime_ns}:{status.st_ctime_ns}"
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
