"""The files on this machine that a job reads: to send them, and to write nothing over them."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from skerry._internal.files import is_file
from skerry.access.overwrites import refusal, refuse_among
from skerry.access.urls import is_remote
from skerry.errors import ModelError, SkerryError, UsageError
from skerry.schema.export_formats import Destination
from skerry.schema.job import JobSpec, anchor, file_of, label_file
from skerry.schema.uploads import digest_in, is_upload, stamp_of
from skerry.storage.queue.source_columns import WHOLE_FILE, for_frames
from skerry.worker.interface.inputs import before_wildcards, file_holding, local_fingerprint
from skerry.worker.media.listing import globs
from skerry.worker.media.listing.found import Found, Skipped
from skerry.worker.media.listing.inputs import list_inputs
from skerry.worker.media.listing.patterns import Patterns, numbered
from skerry.worker.media.listing.patterns import glob_matches as glob_matches
from skerry.worker.media.listing.patterns import is_glob as is_glob
from skerry.worker.media.listing.repeated_rows import is_one_image
from skerry.worker.media.manifests.reading import read_manifest
from skerry.worker.media.sources.names import (
    is_manifest,
    is_parquet,
    path_of,
    source_of,
)
from skerry.worker.media.sources.opening import open_source
from skerry.worker.models.files import file_digest, weight_files
from skerry.worker.models.resolving import source_digest, source_files

_INPUT = "one of the job's inputs"
_TABLES = (".jsonl", ".ndjson", ".csv", ".parquet", ".pq", ".json")
_TRIED_UPLOADS = 8


def paths_only(spec: JobSpec) -> JobSpec:
    """What `protect` needs of a job. URLs, which may hold secrets, and inline data are left out."""
    return JobSpec.parse(
        spec.model_dump(include={"graph", "include", "exclude", "path_column", "encoding"})
        | {
            "inputs": [each for each in spec.inputs if is_upload(each) or not is_remote(each)],
            "networks": {t: n.model for t, n in spec.networks.items() if not is_remote(n.model)},
            "values": {name: value for name, value in spec.values.items() if file_of(value)},
        }
    )


def paths_of_model(model: str) -> list[str]:
    """The paths here that the service must share to use it. None, if it is not here."""
    if "://" in model or model.startswith("sha256:") or stamp_of(model) is None:
        return []
    with suppress(OSError, SkerryError):  # Whoever reads it next tells what is wrong.
        if Path(model).is_dir():
            return [model, *map(str, source_files(model).values())]
        return [model, *(str(Path(model).parent / name) for name in weight_files(Path(model)))]
    return [model]


def paths_of_input(location: str, spec: JobSpec) -> list[str]:
    """The same for an input: it, a glob's folder, or a manifest and the folders of its files."""
    if is_remote(location):
        return []
    path = before_wildcards(file_holding(location))
    if stamp_of(str(path)) is None:
        return []
    folders: dict[str, None] = {}
    if is_manifest(path.name) and path.is_file():
        with suppress(OSError, SkerryError), path.open("rb") as file:
            for written, _ in read_manifest(file, source_of(path), spec.path_column, spec.encoding):
                if not is_remote(written):
                    folders[str(file_holding(written).parent)] = None
    return [str(path), *(anchor(folder, path.parent) for folder in folders)]


def chosen_frames(spec: JobSpec) -> Callable[[str, dict[int, dict[str, Any]]], Found | Skipped]:
    """A function that lists a source for only some frames, each given with its columns."""
    exclude = Patterns("exclude", spec.exclude)

    def listed(source: str, by_frame: dict[int, dict[str, Any]]) -> Found | Skipped:
        if exclude.match(source.rpartition("://")[2].lstrip("/")):
            return Skipped(source, "it matches `exclude`")
        is_whole = WHOLE_FILE in by_frame or is_one_image(source)
        columns = by_frame[min(by_frame)] or None if is_whole else for_frames(by_frame)
        return Found(source, columns, local_fingerprint(source))

    return listed


def is_excluded(spec: JobSpec, below: Sequence[str]) -> bool:
    """Whether a listing passes over this path from an input's folder."""
    is_hidden = any(name.startswith(".") for name in below)
    exclude, path = Patterns("exclude", spec.exclude), "/".join(below)
    return is_hidden or (bool(below) and any(exclude.match(path + end) for end in ("", "/")))


def model_digest(model: str | Path) -> str:
    return source_digest(str(model))


def model_parts(model: Path) -> dict[str, Path]:
    """A model's file and then its weights, by their paths from its folder."""
    return {name: model.parent / name for name in [model.name, *weight_files(model)]}


def _named_files(spec: JobSpec) -> Iterator[tuple[str | Path, str]]:
    """The files that a job names outright, each with words for it."""
    if isinstance(spec.graph, str):
        yield spec.graph, "the job's graph"
    if labels := label_file(spec.options.get("labels")):
        yield labels, "the job's labels"
    for location in _local_inputs(spec):
        yield file_holding(location), _INPUT
        folder, pattern = _split_glob(location)
        if pattern and is_parquet(location):  # As manifests, they are no item's source.
            yield from ((entry.location, _INPUT) for entry, _ in globs.matches(folder, pattern))
    for name, value in spec.values.items():
        if file := file_of(value):
            yield path_of(file), f"the file of the value {name}"
    for tag, network in spec.networks.items():
        model = path_of(network.model)
        yield model, f"the model of the network {tag}"
        with suppress(ModelError, OSError):  # Whoever runs the model reports that.
            for name in weight_files(model) if is_file(model) else ():
                yield model.parent / name, f"the weights of the network {tag}"
            for path in source_files(network.model).values() if os.path.isdir(model) else ():  # noqa: PTH112
                yield path, f"a file of the network {tag}"


def protect(destination: Destination, spec: JobSpec, sources: Iterable[str] = ()) -> None:
    """Refuse an export over a file that the job reads, or one that its next run would read.

    `sources` are those of the job's rows, which are looked at only if its files were uploaded.
    """
    if (out := destination.local) is None:
        return
    suffix = destination.format.media_suffix
    if suffix and not is_file(out) and (holder := _input_holding(out, spec, suffix)):
        raise UsageError(
            f"cannot write {out}: it lies among the job's inputs, {holder}, so the next run would "
            "read the export too. Name a place outside them, or add it to the job file's `exclude`"
        )
    protect_file(out, spec, sources)


def protect_file(out: Path, spec: JobSpec, sources: Iterable[str] = ()) -> None:
    """Refuse to replace a file that the job reads."""
    if not is_file(out):
        return
    refuse_among(out, _named_files(spec))
    # Listing a large dataset again is slow, and a table that lies elsewhere is not in it.
    is_table = out.resolve().suffix.lower() in _TABLES
    may_be_named = is_parquet(str(out.resolve())) and any(map(is_manifest, spec.inputs))
    if not is_table or may_be_named or out.stat().st_nlink > 1 or _input_holding(out, spec):
        refuse_among(out, ((file_holding(source), _INPUT) for source in _listed(spec)))
    if not is_table and (sent := _sent_files(spec)) and (what := sent.get(file_digest(out))):
        raise refusal(out, what)
    if any(map(is_upload, spec.inputs)) and (digests := _digests_in(out, spec)):
        for source in sources:
            if digest_in(source) in digests:
                raise refusal(out, _INPUT)


def _sent_files(spec: JobSpec) -> dict[str, str]:
    """By digest, words for the named files that a client has uploaded."""
    named = [
        (network.model, f"the model of the network {tag}") for tag, network in spec.networks.items()
    ]
    named += [
        (file_of(value) or "", f"the file of the value {name}")
        for name, value in spec.values.items()
    ]
    digests = {digest_in(location) or location: what for location, what in named}
    return {digest: what for digest, what in digests.items() if digest.startswith("sha256:")}


def _local_inputs(spec: JobSpec) -> list[str]:
    return [name for each in spec.inputs if not is_remote(each) for name in numbered(each)]


def _split_glob(location: str) -> tuple[str, list[str]]:
    """The path up to its first wildcard, and the parts from there on."""
    parts = file_holding(location).parts
    literal = os.path.lexists(Path(*parts))
    fixed = parts if literal else tuple(takewhile(lambda part: not is_glob(part), parts))
    return str(Path(*fixed)), list(parts[len(fixed) :])


def _listed(spec: JobSpec) -> Iterator[str]:
    with suppress(SkerryError):  # A faulty input is for the run to report.
        for entry in list_inputs(spec.model_copy(update={"inputs": _local_inputs(spec)})):
            if isinstance(entry, Found) and not is_remote(entry.source):
                yield entry.source


def _input_holding(out: Path, spec: JobSpec, suffix: str | None = None) -> str | None:
    """The folder or glob whose listing would come upon `out`, or its files with that suffix."""
    real = Path(os.path.realpath(out))
    for location in _local_inputs(spec):
        folder, pattern = _split_glob(location)
        if not real.is_relative_to(root := os.path.realpath(folder)):
            continue
        below = real.relative_to(root).parts
        if is_excluded(spec, below):
            continue
        wanted = pattern[-1:] or spec.include
        seen = ".zip" if pattern and real.suffix.lower() == ".zip" else suffix  # No glob opens it.
        if suffix and wanted and not any(_may_take(each, below, seen) for each in wanted):
            continue
        shallow = takewhile(lambda part: part != "**", pattern)
        if all(map(glob_matches, shallow, below)):
            return location
    return None


def _may_take(pattern: str, folders: Iterable[str], suffix: str | None) -> bool:
    """False only where the pattern ends in another extension, and names none of the folders."""
    last = Path(pattern)
    return (
        not last.suffix[1:].isalnum()
        or suffix in (last.suffix.lower(), "*")
        or any(glob_matches(last.name, folder) for folder in folders)
    )


def _digests_in(file: Path, spec: JobSpec) -> set[str]:
    """Of the first few sources that a file gives as an input: a video, an archive, a manifest."""
    digests = set()
    for source in islice(
        _listed(spec.model_copy(update={"inputs": [str(file.absolute())]})), _TRIED_UPLOADS
    ):
        with suppress(SkerryError, OSError), open_source(source) as data:
            whole = hashlib.sha256()
            while piece := data.read(1 << 20):
                whole.update(piece)
            digests.add(f"sha256:{whole.hexdigest()}")
    return digests
