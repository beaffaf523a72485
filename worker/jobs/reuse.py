"""Decides which sources of a chunk need no computing, since an earlier job has their rows."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skerry.access.urls import is_remote, redacted
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec
from skerry.schema.media_options import MediaOptions
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.queue import reuse
from skerry.storage.queue.leases import Lease
from skerry.storage.queue.reuse import Earlier, Reuse
from skerry.worker.graph.ir.frames import Frame
from skerry.worker.jobs.pipeline.pipelines import Pipeline, Stage
from skerry.worker.media.sources import fingerprints
from skerry.worker.plugins import sources


@dataclass(frozen=True)
class ReusePlan:
    """Made before a chunk is read. Pass over `taken`, and commit what `finish` gives."""

    computation: str
    taken: Mapping[str, Earlier]
    before: Mapping[str, str | None]  # By address, the fingerprints of the files to be read.
    apart: Set[str] = frozenset()  # The sources that neither take rows nor offer any.

    def finish(self, lease: Lease, sources_read: int, after_reading: Mapping[str, str]) -> Reuse:
        passed = {*self.apart, *self.taken}
        read = {lease.address(s): s for s in lease.sources[:sources_read] if s not in passed}
        if sources.edited():  # A kernel may have imported the file only after the edit.
            read = {}
        versions, checksums = (
            {read[at]: value for at, value in found.items()}
            for found in fingerprints.as_read(read, self.before, after_reading)
        )
        return Reuse(self.computation, self.taken, versions, checksums)


def plan_reuse(
    database: Database, artifacts: ArtifactStore, lease: Lease, computation: str, *, force: bool
) -> ReusePlan:
    address = lease.address
    # Rows from before a retry may be of another version, so their source takes no part.
    apart = set(lease.kept) if lease.segment is None else set()
    fresh = [source for source in lease.sources if source not in apart]
    taken: dict[str, Earlier] = {}
    if not force and lease.segment is None:
        offered = reuse.find(database, reuse.keys(computation, lease, fresh))
        current = fingerprints.current(map(address, offered))
        for source, earlier in offered.items():
            now = current[at := address(source)]
            if fingerprints.is_unchanged(at, now, earlier.fingerprint, earlier.checksum):
                moved = now != earlier.fingerprint  # Then the next job need not read it.
                taken[source] = replace(earlier, fingerprint=str(now)) if moved else earlier
        for source in _lacking_artifacts(database, artifacts, taken):
            del taken[source]
    before = fingerprints.before_reading(address(s) for s in fresh if s not in taken)
    return ReusePlan(computation, taken, before, apart)


def computation_key(spec: JobSpec, pipeline: Pipeline, roles: Mapping[str, str] = {}) -> str:
    """The hash of everything but the source that decides a result."""
    pictures = sorted(
        name for name, role in roles.items() if role == "picture"
    )  # Stored otherwise.
    whole = _ingredients(spec, pipeline, pipeline.networks, None)
    return _digest([str(spec.graph), *whole, pipeline.libraries, *pictures])


def stage_key(spec: JobSpec, pipeline: Pipeline, stage: Stage) -> str:
    """Likewise for a stage's values. Nothing that only the later stages use is part of it."""
    tags = {node.network.tag for node in stage.part.upstream.nodes if node.network}
    its = _ingredients(spec, pipeline, tags, stage.reads)
    shrinking = pipeline.demand.identity() if pipeline.demand else None
    kind = str(pipeline.media_kind)
    return _digest([stage.part.digest, *its, stage.code, kind, shrinking])


def _ingredients(
    spec: JobSpec, pipeline: Pipeline, tags: Collection[str], inputs: Set[str] | None
) -> list[Any]:
    """With only those networks and, if they are given, those inputs."""
    networks = {
        tag: spec.networks[tag].model_dump(mode="json", exclude={"model"})
        | {name: resolved[name] for name in ("digest", "backend", "precision")}
        | {name: resolved[name] for name in resolved.keys() & {"calibration"}}
        for tag, resolved in pipeline.networks.items()
        if tag in tags
    }
    chosen = {"islands", "lower", "decode", *MediaOptions.model_fields}
    columns = {name: how[1] for name, how in pipeline.inputs.columns.items()}
    return [
        spec.model_dump(mode="json", include=chosen, exclude={"images": {"exif"}}),
        parse_device(spec.device).kind,
        networks,
        *(
            {name: value for name, value in given.items() if inputs is None or name in inputs}
            for given in (pipeline.values, columns)
        ),
    ]


def _digest(ingredients: list[Any]) -> str:
    text = json.dumps(ingredients, sort_keys=True, default=_content)
    return hashlib.sha256(text.encode()).hexdigest()


def _content(data: Any) -> Any:
    if isinstance(data, Frame):
        return [data.format, list(data.planes)]
    array = np.asarray(data)
    if array.dtype.hasobject:
        return repr(data)
    return [array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]


def _lacking_artifacts(
    database: Database, store: ArtifactStore, earlier: Mapping[str, Earlier]
) -> set[str]:
    """An object store is trusted to have kept its files, since asking costs a request for each."""
    remote = is_remote(store.root)
    root = f"{redacted(store.root) if remote else store.root}/"
    return {
        source
        for source, outputs in reuse.outputs_with_artifacts(database, earlier)
        for location in _artifacts(outputs)
        if not (location.startswith(root) and (remote or os.path.exists(location)))  # noqa: PTH110
    }


def _artifacts(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        if data.keys() - {"index"} == {"artifact", "shape", "dtype"}:
            yield str(data["artifact"])
            return
        data = list(data.values())
    for part in data if isinstance(data, list) else ():
        if isinstance(part, dict | list):
            yield from _artifacts(part)
