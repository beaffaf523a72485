"""Turns a job on this machine's files into one that the service can run."""

import json
import os
from collections.abc import Iterable, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, get_args

from skerry._internal.validation import quote
from skerry.access.urls import is_remote
from skerry.client.connection import Connection
from skerry.client.transfers import Transfers, batches
from skerry.errors import JobError, ModelError, UsageError, cause
from skerry.schema.job import JobSpec, file_of, label_file
from skerry.schema.uploads import LISTING_SUFFIX, ListingEntry, stamp_of, upload_source
from skerry.worker.graph.builder import ir_of, load_graph, with_bindings
from skerry.worker.graph.serde import json_format
from skerry.worker.interface.inputs import (
    Found,
    Skipped,
    before_wildcards,
    check_inputs,
    file_holding,
    is_manifest,
    list_inputs,
    path_of,
    source_of,
)
from skerry.worker.interface.local_files import paths_of_input, paths_of_model
from skerry.worker.models.resolving import as_file

Upload = Literal["auto", "always", "never"]


def for_service(
    connection: Connection,
    spec: JobSpec,
    upload: Upload = "auto",
    *,
    inputs: bool = True,
    quiet: bool = False,
) -> dict[str, Any]:
    """Upload what the service lacks, and return the job's JSON. Its paths must be absolute.

    With `inputs` false, the inputs stay as they are: a schedule lists them anew for each run.
    """
    if upload not in get_args(Upload):
        raise UsageError(f"upload must be auto, always or never, got {quote(str(upload))}")
    spec = with_graph(spec) if spec.graph else _for_task(connection, spec, upload)
    values = {name: file for name, value in spec.values.items() if (file := file_of(value))}
    here = {file: [file] for file in values.values() if os.path.isfile(file)}  # noqa: PTH113
    here |= {net.model: paths_of_model(net.model) for net in spec.networks.values()}
    if inputs and upload != "never":
        here |= {location: paths_of_input(location, spec) for location in spec.inputs}
    wanted = {location for location, paths in here.items() if paths and upload != "never"}
    if wanted and upload == "auto":
        wanted = _unseen(connection, here)

    body, transfers = spec.model_dump(exclude_defaults=True), Transfers(connection, quiet=quiet)
    if spec.graph is None:  # Here a default that the user wrote out outranks the model's own.
        body["networks"] = {t: n.model_dump(exclude_unset=True) for t, n in spec.networks.items()}
    found = {
        location: _found_here(spec, location)
        for location in spec.inputs
        if inputs and location in wanted
    }
    for tag, network in spec.networks.items():
        if network.model in wanted:
            if network.part:  # Only ONNX and OpenVINO files can be sent, so it is converted here.
                network = as_file(network)
                body["networks"][tag] = network.model_dump(exclude_defaults=True)
            body["networks"][tag]["model"] = _send_model(transfers, tag, network.model)
    for name, file in values.items():
        if file in wanted and (sent := transfers.media([Path(file)], f"values.{name}")):
            body["values"][name] = {"file": _as_upload(source_of(file), sent)}
    if any(found.values()):
        body["inputs"] = []
        for is_here, group in groupby(spec.inputs, lambda location: bool(found.get(location))):
            run = list(group)
            entries = [entry for location in run for entry in found.get(location, ())]
            if is_here and run[1:] and any(map(is_manifest, run)):  # Their rows must agree.
                entries = list(list_inputs(spec.model_copy(update={"inputs": tuple(run)})))
            body["inputs"] += [_send_listing(transfers, run, entries)] if is_here else run
    return body


def with_graph(spec: JobSpec) -> JobSpec:
    """The job with the graph itself in place of its file, if that is here, and its bindings."""
    if isinstance(spec.graph, dict) and spec.graph.get("networks"):
        return with_bindings(spec, json_format.from_document(spec.graph))
    if not isinstance(spec.graph, str) or not os.path.lexists(spec.graph):
        return spec
    graph = load_graph(spec.graph)
    return with_bindings(spec, ir_of(graph)).model_copy(
        update={"graph": json.loads(graph.to_json())}
    )


def _for_task(connection: Connection, spec: JobSpec, upload: Upload) -> JobSpec:
    """Labels travel in the job. The service resolves it, unless only this side sees a model."""
    from skerry.tasks.jobs import named_models, resolved, warn_of, with_checked_options

    if upload == "never":
        return spec
    labels = label_file(spec.options.get("labels"))
    if labels and os.path.isfile(labels):  # noqa: PTH113
        spec = with_checked_options(spec)
    here = {each.model: paths_of_model(each.model) for each in named_models(spec).values()}
    if any(here.values()) and (upload == "always" or _unseen(connection, here)):
        return resolved(spec)
    warn_of(spec, [model for model, paths in here.items() if paths])
    return spec


def _send_model(transfers: Transfers, tag: str, model: str) -> str:
    try:
        return transfers.model(Path(model))
    except ModelError as error:
        raise JobError(f"networks.{tag}.model: {model}: {error}") from None
    except OSError as error:
        raise JobError(f"networks.{tag}.model: cannot read {model}: {cause(error)}") from None


def _found_here(spec: JobSpec, location: str) -> list[Found | Skipped]:
    """What the service's own listing gives. Empty for a glob that may match only there."""
    alone = spec.model_copy(update={"inputs": (location,)})
    entries = list(list_inputs(alone))
    if not any(isinstance(entry, Found) for entry in entries) and (
        entries or os.path.lexists(location)
    ):
        check_inputs(alone)
    return entries


def _send_listing(transfers: Transfers, inputs: list[str], entries: list[Found | Skipped]) -> str:
    """Upload the files, and a list of them, which the service takes as it stands."""
    first = source_of(path_of(inputs[0]))
    what = first + (f" and {len(inputs) - 1:,} more" if inputs[1:] else "")
    local = [e.source for e in entries if isinstance(e, Found) and not is_remote(e.source)]
    sent = transfers.media((file_holding(source) for source in local), what)
    lines = (
        ListingEntry(source=_as_upload(entry.source, sent), columns=entry.columns)
        if isinstance(entry, Found)
        else ListingEntry(source=entry.source, skipped=entry.reason)
        for entry in entries
    )
    text = "".join(f"{line.model_dump_json(exclude_defaults=True)}\n" for line in lines)
    # Its name tells where the inputs lay, for an export that mirrors them.
    places = [before_wildcards(file_holding(each)) for each in inputs if not is_remote(each)]
    folders = [place.absolute() for place in places if place.is_dir()]
    folder = source_of(os.path.commonpath(folders)).removeprefix("file://") if folders else ""
    return upload_source(transfers.text(text.encode()), f"{folder}/inputs{LISTING_SUFFIX}")


def _as_upload(source: str, sent: dict[Path, str]) -> str:
    """A file that could not be read here keeps its name, for the service to try."""
    digest = None if is_remote(source) else sent.get(file_holding(source))
    return upload_source(digest, source.removeprefix("file://")) if digest else source


def _unseen(connection: Connection, wanted: Mapping[str, list[str]]) -> set[str]:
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
