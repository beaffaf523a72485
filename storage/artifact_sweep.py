"""Removes unused files from an artifact store. Files that Skerry did not name are left alone."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from skerry.errors import UnavailableError
from skerry.remote import fault, filesystem, is_remote, redacted
from skerry.storage.artifacts import NAME, ArtifactStore

_DRAFT = re.compile(r"\.[0-9a-f]{16}\.part")
_FOLDER = re.compile(r"[0-9a-f]{2}")


def sweep(
    store: ArtifactStore,
    in_use: Callable[[str], bool],
    before: float,
    *,
    dry_run: bool,
    drafts: bool = True,
) -> tuple[int, int]:
    """Remove what is unused and was last stored before a Unix time. Returns files and bytes."""

    def unused(folder: str, name: str) -> bool:
        if NAME.fullmatch(name):
            return name.startswith(folder) and not in_use(name)
        return drafts and bool(_DRAFT.fullmatch(name))

    remove = _remove_remote if is_remote(store.root) else _remove_local
    files = total = 0
    try:
        for size in remove(store.root, unused, before, dry_run):
            files, total = files + 1, total + size
    except Exception as error:  # Each of fsspec's backends has errors of its own.
        problem = f"cannot clean the artifacts at {redacted(store.root)}: {fault(error)}"
        raise UnavailableError(problem) from None
    return files, total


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
    root: str, unused: Callable[[str, str], bool], before: float, dry_run: bool
) -> Iterator[int]:
    system, top = filesystem(root)
    system.invalidate_cache()
    for folder, name in _entries(system, top, "directory"):
        if _FOLDER.fullmatch(name):
            for path, file in _entries(system, folder, "file"):
                if unused(name, file):
                    system.invalidate_cache()  # Its time must be that of this moment.
                    with suppress(FileNotFoundError):
                        size = system.size(path)
                        if system.modified(path).timestamp() < before:
                            if not dry_run:
                                system.rm_file(path)
                            yield size
            system.invalidate_cache()


def _entries(system: Any, folder: str, kind: str) -> list[tuple[str, str]]:
    """Paths with their last parts."""
    try:
        paths = [e["name"].rstrip("/") for e in system.ls(folder, detail=True) if e["type"] == kind]
    except FileNotFoundError:
        return []
    return [(path, path.rpartition("/")[2]) for path in paths]
