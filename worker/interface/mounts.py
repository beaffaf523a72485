"""Tells a volume that is not mounted from files that were deleted.

Such a volume looks like a missing or an empty folder above the folders of the days, or like a link
that leads nowhere.
"""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from skerry.access.urls import is_remote
from skerry.errors import MediaError
from skerry.schema.date_templates import fixed_part, is_dated
from skerry.schema.job import JobSpec
from skerry.schema.path_fields import FieldPattern, as_glob
from skerry.worker.interface.inputs import before_wildcards, file_holding, root_of
from skerry.worker.media.listing import globs
from skerry.worker.media.listing.found import why_hidden
from skerry.worker.media.listing.patterns import Patterns
from skerry.worker.media.sources.names import path_of


class Mounts:
    """For inputs that still have their templates. It remembers what it has seen of a folder."""

    def __init__(self, inputs: Iterable[str]) -> None:
        self._depths: dict[Path, int] = {}  # For each root, that of the deepest possible mount.
        for written in inputs:
            if not is_remote(written):
                root = root_of(written)
                above_days = path_of(fixed_part(written).rpartition("/")[0] or "/")
                self._depths[root] = len((above_days if is_dated([written]) else root).parts)
        self._doubt = lru_cache(1000)(self._doubt_about)

    def missing_roots(self) -> list[str]:
        return [
            f"there is no {root}. Is its volume mounted?"
            for root in self._depths
            if not os.path.exists(root)  # noqa: PTH110 - never raises
        ]

    def doubt(self, source: str) -> str | None:
        """Why a local source that was not listed may exist all the same, if it may."""
        return self._doubt(file_holding(source).parent)

    def is_in_a_days_folder(self, source: str) -> bool:
        """Whether its folder is still there, and is no place for a mount."""
        folder = file_holding(source).parent
        return self._is_below_mounts(folder) and os.path.isdir(folder)  # noqa: PTH112

    def _is_below_mounts(self, folder: Path) -> bool:
        depths = [deep for root, deep in self._depths.items() if folder.is_relative_to(root)]
        return all(len(folder.parts) > depth for depth in depths)

    def _doubt_about(self, folder: Path) -> str | None:
        if not any(map(folder.is_relative_to, self._depths)):
            return None  # It is no input any more, or a manifest named it.
        vanished = None  # An automounter takes its mount point away.
        for place in (folder, *folder.parents):
            try:
                with os.scandir(place) as entries:
                    if any(entries) or self._is_below_mounts(place):
                        return vanished
            except (FileNotFoundError, NotADirectoryError):
                if place in self._depths:
                    return f"there is no {place}. Is its volume mounted?"
                if os.path.islink(place):  # noqa: PTH114 - never raises
                    return f"the link {place} leads nowhere. Is its volume mounted?"
                if not self._is_below_mounts(place):
                    vanished = (
                        f"{place} is gone, and had files before. Is its volume mounted? "
                        "If it is meant to be gone, make it anew with a file in it, such as .keep"
                    )
                continue
            except OSError as error:
                return f"cannot read {place}: {error.strerror}"
            return (
                f"{place} is empty, and had files before. Is its volume mounted? "
                "If it is meant to be empty, put a file in it, such as .keep"
            )
        return None


def folders_for(field: str, job: JobSpec) -> Iterator[str]:
    """The values that the names of local folders give a field, whatever is in them."""
    exclude, sign = Patterns("exclude", job.exclude), f"{{{field}}}"
    for written in job.inputs:
        head, found, tail = written.partition(sign)
        if not found or is_remote(written):
            continue
        pattern = str(path_of(head + sign + tail.partition("/")[0]))
        root, fields = before_wildcards(Path(pattern)), FieldPattern(pattern)
        parts = list(Path(as_glob(pattern)).parts[len(root.parts) :])
        try:
            matched = list(globs.matches(str(root), parts)) if parts else []
        except MediaError:
            continue
        for entry, relative in matched:
            is_wanted = not (why_hidden(entry.name) or exclude.match(f"{relative}/"))
            values = fields.values(f"{entry.location}/") or {}
            if entry.is_folder and is_wanted and entry.name != "lost+found" and field in values:
                yield values[field]
