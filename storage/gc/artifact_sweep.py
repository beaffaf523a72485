"""Removes unused files from an artifact store. Files that Skerry did not name are left alone."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from skerry.access.urls import fault, filesystem, is_remote, redacted
from skerry.errors import UnavailableError
from skerry.storage.blobs.artifacts import ASIDE, MEDIA_TYPES, NAME, ArtifactStore

_DRAFT = re.compile(r"\.[0-9a-f]{16}\.part")
_FOLDER = re.compile(r"[0-9a-f]{2}")


def sweep(
    store: ArtifactStore,
    in_use: Callable[[str], bool],
    before: float,
    *,
    dry_run: bool,
    drafts: bool = True,
    busy: Callable[[], bool] = lambda: False,
) -> tuple[int, int]:
    """Remove what is unused and was last stored before a Unix time. Returns files and bytes.

    `busy` says whether a job may have stored a file since the sweep began.
    """

    def unused(folder: str, name: str) -> bool:
        if NAME.fullmatch(name):
            return name.startswith(folder) and not in_use(name)
        return drafts and bool(_DRAFT.fullmatch(name))

    remove = partial(_remove_remote, busy=busy) if is_remote(store.root) else _remove_local
    files = total = 0
    try:
        for size in remove(store.root, unused, before, dry_run):
            files, total = files + 1, total + size
    except Exception as error:  # Each of fsspec's backends has errors of its own.
        problem = f"cannot clean the artifacts at {redacted(store.root)}: {fault(error)}"
        raise UnavailableError(problem) from None
    return files, total


def remove_artifact(store: ArtifactStore, digest: str, before: float) -> bool:
    """Remove one that no row has, unless a worker has stored it again since a Unix time."""
    name, removed = digest.removeprefix("sha256:"), False
    try:
        for location in (f"{store.root}/{name[:2]}/{name}.{end}" for end in MEDIA_TYPES):
            with suppress(FileNotFoundError):
                if not is_remote(location):
                    removed |= _unlink(location, before)
                elif _is_older(*(found := filesystem(location)), before):
                    found[0].rm_file(found[1])
                    removed = True
    except Exception as error:
        raise UnavailableError(f"cannot remove the artifact {name}: {fault(error)}") from None
    return removed


def _remove_local(
    root: str, unused: Callable[[str, str], bool], before: float, dry_run: bool
) -> Iterator[int]:
    for folder in Path(root).glob("[0-9a-f][0-9a-f]/"):
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_file(follow_symlinks=False) and unused(folder.name, entry.name):
                    with suppress(FileNotFoundError):
                        found = entry.stat()
                        if found.st_mtime < before and (dry_run or _unlink(entry.path, before)):
                            yield found.st_size


def _unlink(path: str, before: float) -> bool:
    """A worker may refresh the file at any moment. Once it is aside, one would write it anew."""
    aside = Path(path).with_name(f".{os.urandom(8).hex()}.part")
    Path(path).rename(aside)
    if aside.stat().st_mtime >= before:
        aside.replace(path)
        return False
    aside.unlink()
    return True


def _remove_remote(
    root: str,
    unused: Callable[[str, str], bool],
    before: float,
    dry_run: bool,
    busy: Callable[[], bool],
) -> Iterator[int]:
    """A bucket cannot check and delete in one step, and a worker may store a file again between.

    So while jobs run, a file is only put aside. A later sweep sees whether a row wanted it.
    """
    system, top = filesystem(root)
    system.invalidate_cache()
    for folder, name in _entries(system, top, "directory"):
        for path, file in _entries(system, folder, "file") if _FOLDER.fullmatch(name) else ():
            with suppress(FileNotFoundError):
                if file.endswith(ASIDE) and NAME.fullmatch(own := file.removesuffix(ASIDE)):
                    if dry_run or not own.startswith(name):
                        continue
                    if not unused(name, own):
                        system.mv(path, path.removesuffix(ASIDE))
                    elif _is_older(system, path, before):
                        system.rm_file(path)
                elif unused(name, file) and _is_older(system, path, before):
                    size = system.size(path)
                    if not dry_run and NAME.fullmatch(file) and busy():
                        system.mv(path, path + ASIDE)
                    elif not dry_run:
                        system.rm_file(path)
                    yield size
        system.invalidate_cache()


def _is_older(system: Any, path: str, before: float) -> bool:
    system.invalidate_cache()  # Its time must be that of this moment.
    return bool(system.modified(path).timestamp() < before)


def _entries(system: Any, folder: str, kind: str) -> list[tuple[str, str]]:
    """Paths with their last parts."""
    try:
        paths = [e["name"].rstrip("/") for e in system.ls(folder, detail=True) if e["type"] == kind]
    except FileNotFoundError:
        return []
    return [(path, path.rpartition("/")[2]) for path in paths]
