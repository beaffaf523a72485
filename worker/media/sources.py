"""Turns a job's inputs into sources, one at a time, and spells a source's name."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote_to_bytes

from skerry.errors import JobError

MEDIA_SUFFIXES = {".bmp", ".gif", ".jpe", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}


def source_of(path: str | Path) -> str:
    """A file's name as text that any database can store.

    It is the absolute path, or a percent-encoded `file://` URL where that is not valid UTF-8.
    """
    absolute = os.path.abspath(path)  # noqa: PTH100 - resolving links would rename the source
    try:
        absolute.encode()
    except UnicodeEncodeError:
        return f"file://{quote_from_bytes(os.fsencode(absolute))}"
    return absolute


def path_of(source: str) -> Path:
    if source.startswith("file://"):
        return Path(os.fsdecode(unquote_to_bytes(source.removeprefix("file://"))))
    return Path(source)


class Listing:
    """The sources that some inputs name. One may come twice."""

    def __init__(self, inputs: Iterable[str]) -> None:
        self.inputs = inputs
        self.skipped = 0

    def __iter__(self) -> Iterator[str]:
        for location in self.inputs:
            path = path_of(location)
            if path.is_dir():
                yield from self._walk(path, set())
            elif os.path.lexists(path):
                yield source_of(path)  # A file named outright is tried whatever its name.
            else:
                # What exists is no pattern, even with brackets in its name.
                root = next(parent for parent in path.parents if os.path.lexists(parent))
                pattern = str(path.relative_to(root))
                for match in glob.iglob(pattern, root_dir=root, recursive=True):  # noqa: PTH207
                    yield from self._visit(root / match, set())

    def _walk(self, folder: Path, above: set[tuple[int, int]]) -> Iterator[str]:
        try:
            status = folder.stat()
            if (identity := (status.st_dev, status.st_ino)) in above:
                return  # A link back to a folder that contains it.
            entries = sorted(folder.iterdir())
        except OSError:
            yield source_of(folder)  # Reading it fails in turn, which leaves a row to say so.
            return
        for entry in entries:
            yield from self._visit(entry, above | {identity})

    def _visit(self, path: Path, above: set[tuple[int, int]]) -> Iterator[str]:
        if path.name.startswith("."):
            self.skipped += 1
        elif os.path.isdir(path):  # noqa: PTH112 - this one never raises
            yield from self._walk(path, above)
        elif path.suffix.lower() in MEDIA_SUFFIXES:
            yield source_of(path)
        else:
            self.skipped += 1


def check_inputs(inputs: Iterable[str]) -> None:
    """Refuse inputs that name nothing, without listing them all."""
    if not inputs:
        raise JobError("the job has no inputs. Name files, folders or globs to run it on.")
    for location in inputs:
        listing = Listing([location])
        if next(iter(listing), None) is None:
            if path_of(location).is_dir() or listing.skipped:
                raise JobError(
                    f"inputs: no media in {location} ({listing.skipped} other files). "
                    f"Skerry looks for {' '.join(sorted(MEDIA_SUFFIXES))}"
                )
            raise JobError(f"inputs: nothing matches {location}")
