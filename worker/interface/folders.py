"""Shows the folders that a policy allows, so that someone can choose a job's inputs."""

import heapq
import os
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, Field

from skerry.access.policy import AccessPolicy, resolve
from skerry.errors import NotFoundError, PolicyError, cause
from skerry.worker.media.listing.found import IMAGE_SUFFIXES, VIDEO_SUFFIXES, why_hidden
from skerry.worker.media.sources.names import has_files, path_of, source_of

Kind = Literal["folder", "image", "video", "list"]


class FolderEntry(BaseModel):
    name: str
    path: str = Field(description="As a job's `inputs` takes it.")
    kind: Kind = Field(description="A `list` is a manifest or an archive.")


class Folder(BaseModel):
    path: str | None = Field(description="Null for the list of the roots.")
    parent: str | None = Field(description="Null where that is the list of the roots.")
    entries: list[FolderEntry] = Field(description="Folders first, and then by name.")
    total: int = Field(description="How many there are, with those past the limit.")


def roots(policy: AccessPolicy) -> Folder:
    entries = [FolderEntry(name=each, path=each, kind="folder") for each in policy.roots]
    return Folder(path=None, parent=None, entries=entries, total=len(entries))


def folder(policy: AccessPolicy, source: str, containing: str, limit: int) -> Folder:
    """Only what a job could take of it, and whose name has `containing`, in any case."""
    path = path_of(source)
    if reason := policy.real_refusal(real := resolve(str(path))):
        raise PolicyError(f"path: cannot show {source}: {reason}")
    total = 0

    def matching(entries: Iterator[os.DirEntry[str]]) -> Iterator[tuple[Kind, str]]:
        nonlocal total
        for entry in entries:
            if containing.casefold() in entry.name.casefold() and (kind := _kind(entry)):
                inside = f"{real.rstrip('/')}/{entry.name}"
                if not policy.real_refusal(resolve(inside) if entry.is_symlink() else inside):
                    total += 1
                    yield kind, entry.name

    try:
        with os.scandir(real) as entries:
            first = heapq.nsmallest(limit, matching(entries), key=_order)
    except OSError as error:
        raise NotFoundError(f"path: cannot show {source}: {cause(error)}") from None
    shown = [
        FolderEntry(name=_readable(name), path=source_of(path / name), kind=kind)
        for kind, name in first
    ]
    is_top = path.parent == path or policy.refusal(str(path.parent))
    parent = None if is_top else source_of(path.parent)
    return Folder(path=source_of(path), parent=parent, entries=shown, total=total)


def _kind(entry: os.DirEntry[str]) -> Kind | None:
    suffix = f".{entry.name.rpartition('.')[2].lower()}"
    if why_hidden(entry.name):
        return None
    if entry.is_dir():
        return "folder"
    if suffix in IMAGE_SUFFIXES:
        return "image"
    return "video" if suffix in VIDEO_SUFFIXES else "list" if has_files(entry.name) else None


def _order(entry: tuple[Kind, str]) -> tuple[bool, str]:
    return entry[0] != "folder", entry[1].casefold()


def _readable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")
