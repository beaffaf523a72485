"""Finds out which of a job's paths exist here, but not in the same form for the service."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from skerry.access.urls import is_remote
from skerry.client.connection import Connection
from skerry.client.transfers import batches
from skerry.errors import SkerryError
from skerry.schema.job import JobSpec, anchor
from skerry.schema.uploads import stamp_of
from skerry.worker.media.listing.patterns import is_glob
from skerry.worker.media.manifests.reading import read_manifest
from skerry.worker.media.sources.names import is_manifest, path_of, source_of, split_member
from skerry.worker.models.files import weight_files


def of_model(model: str) -> list[str]:
    """The paths here that the service must share to use it. None, if it is not here."""
    if "://" in model or model.startswith("sha256:") or stamp_of(model) is None:
        return []
    with suppress(OSError, SkerryError):  # Whoever reads it next tells what is wrong.
        return [model, *(str(Path(model).parent / name) for name in weight_files(Path(model)))]
    return [model]


def of_input(location: str, spec: JobSpec) -> list[str]:
    """The same for an input: it, a glob's folder, or a manifest and the folders of its files."""
    if is_remote(location):
        return []
    path = path_of(split_member(location)[0])
    while is_glob(str(path)) and not os.path.lexists(path):
        path = path.parent
    if stamp_of(str(path)) is None:
        return []
    folders: dict[str, None] = {}
    if is_manifest(path.name) and path.is_file():
        with suppress(OSError, SkerryError), path.open("rb") as file:
            for written, _ in read_manifest(file, source_of(path), spec.path_column, spec.encoding):
                if not is_remote(written):
                    folders[str(path_of(split_member(written)[0]).parent)] = None
    return [str(path), *(anchor(folder, path.parent) for folder in folders)]


def unseen(connection: Connection, wanted: Mapping[str, list[str]]) -> set[str]:
    """The keys with a path that the service does not see as it is here."""
    stamps = _stamps(path for paths in wanted.values() for path in paths)
    hidden = _ask(connection, stamps)
    # A folder that is being filled may have changed between the two looks.
    if changed := {path: now for path, now in _stamps(hidden).items() if now != stamps[path]}:
        hidden = (hidden - changed.keys()) | _ask(connection, changed)
    return {key for key, paths in wanted.items() if hidden.intersection(paths)}


def _stamps(paths: Iterable[str]) -> dict[str, str]:
    return {path: stamp for path in dict.fromkeys(paths) if (stamp := stamp_of(path))}


def _ask(connection: Connection, stamps: dict[str, str]) -> set[str]:
    hidden: set[str] = set()
    for some in batches(list(stamps)):
        paths = [{"path": source_of(path), "stamp": stamps[path]} for path in some]
        answer = connection.request("POST", "/v1/uploads/seen", json={"paths": paths})
        hidden.update(path for path, seen in zip(some, answer["seen"], strict=True) if not seen)
    return hidden
