"""Checks and lists a job's inputs, and says what a source's name tells of it."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from functools import cache
from pathlib import Path

from skerry.access.policy import require
from skerry.access.urls import is_remote
from skerry.errors import JobError, MediaError
from skerry.schema.date_templates import expand, fixed_part
from skerry.schema.job import JobSpec
from skerry.schema.schedules import DatasetSpec
from skerry.worker.media.listing import inputs as listing
from skerry.worker.media.listing.found import IMAGE_SUFFIXES
from skerry.worker.media.listing.found import Found as Found
from skerry.worker.media.listing.found import Skipped as Skipped
from skerry.worker.media.listing.inputs import check_inputs as check_inputs
from skerry.worker.media.listing.patterns import Patterns, is_glob
from skerry.worker.media.sources.fetching import check_url, is_missing
from skerry.worker.media.sources.fingerprints import of_local
from skerry.worker.media.sources.names import is_manifest as is_manifest
from skerry.worker.media.sources.names import path_of as path_of
from skerry.worker.media.sources.names import source_of as source_of
from skerry.worker.media.sources.names import split_member as split_member
from skerry.worker.media.sources.names import url_source


def list_inputs(spec: JobSpec) -> Iterator[Found | Skipped]:
    """A job's sources, each with all its columns."""
    return with_options(listing.list_inputs(spec), spec)


def with_options(entries: Iterable[Found | Skipped], spec: JobSpec) -> Iterator[Found | Skipped]:
    """With the columns that the job asks to have read from the files."""
    if not spec.images.exif:
        return iter(entries)
    from skerry.worker.media.listing.exif import with_exif  # It loads Pillow.

    return with_exif(entries)


def location_of(source: str) -> str:
    """The file or URL that holds a source, which may be a member of an archive."""
    return split_member(source)[0]


def file_holding(source: str) -> Path:
    return path_of(location_of(source))


def local_fingerprint(source: str) -> str | None:
    """It changes whenever the source's file on this machine does."""
    return of_local(location_of(source))


def are_images(sources: Iterable[str]) -> bool:
    return all(Path(source).suffix.lower() in IMAGE_SUFFIXES for source in sources)


def is_being_written(found: Found, settle_seconds: float) -> bool:
    """An object in a store appears whole. A time far ahead comes from a clock that is wrong."""
    if is_remote(found.source) or found.fingerprint is None:
        return False
    modified = int(found.fingerprint.split(":")[1]) / 1e9
    return abs(time.time() - modified) < settle_seconds


def before_wildcards(path: Path) -> Path:
    """The folder that a glob searches. A path that exists is no glob."""
    while is_glob(str(path)) and not os.path.lexists(path):
        path = path.parent
    return path


def root_of(written: str) -> Path:
    """The part of a local input that is the same on every day."""
    fixed = location_of(fixed_part(written))
    path = path_of(fixed if fixed_part(written) == written else fixed.rpartition("/")[0] or "/")
    return before_wildcards(path)


def absence_test(inputs: Iterable[str]) -> Callable[[str], bool]:
    """Tells whether a source that these inputs once had is surely gone.

    A volume that is not mounted has lost nothing, and looks like a missing or empty folder. So a
    file is gone only if its input's folder, or failing that its own, has something in it, and
    its own folder has not vanished from one that is now empty.
    """
    roots = {root_of(written) for written in inputs if not is_remote(written)}

    @cache
    def has_entries(folder: Path) -> bool:
        try:
            with os.scandir(folder) as entries:
                return any(entries)
        except OSError:
            return False

    def is_gone(source: str) -> bool:
        location = location_of(source)
        if is_remote(location):
            # The name of a URL leaves out its secrets, without which a server may deny the file.
            may_be_signed = "?" in location or "@" in location.split("/")[2]
            return not may_be_signed and not location.startswith("upload:") and is_missing(location)
        path = path_of(location)
        try:
            path.lstat()
        except (FileNotFoundError, NotADirectoryError):
            top = next((up for up in path.parents if up in roots), path.parent)
            nearest = next(up for up in path.parents if os.path.lexists(up))
            return has_entries(top) and (nearest == path.parent or has_entries(nearest))
        except OSError:
            return False
        return False

    return is_gone


def check_future_inputs(spec: JobSpec | DatasetSpec, today: date) -> Path | None:
    """Check inputs that are listed later. Returns a missing path above the days' folders."""
    Patterns("include", spec.include)
    Patterns("exclude", spec.exclude)
    for written in spec.inputs:
        (location,) = expand([written], today, today)
        require("inputs", location_of(location))
        if is_remote(location):
            try:
                check_url(url_source(location))
            except MediaError as error:
                raise JobError(f"inputs: {error}") from None
            continue
        path = root_of(written)
        require("inputs", str(path))
        if not os.path.lexists(path):
            return path
    return None
