"""Decides which sources of a chunk need no computing, since an earlier job has their rows."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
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
from skerry.storage.queue.source_columns import named_frames
from skerry.worker.graph.ir.frames import Frame
from skerry.worker.jobs.pipeline.pipelines import Pipeline
from skerry.worker.media.sources import fingerprints
from skerry.worker.plugins import sources


class Reusing:
    """Make it before the chunk is read, pass over `taken`, and commit what `finish` gives."""

    def __init__(
        self,
        database: Database,
        artifacts: ArtifactStore,
        lease: Lease,
        spec: JobSpec,
        pipeline: Pipeline,
    ) -> None:
        self._computation, self._sources = computation_key(spec, pipeline), lease.sources
        self._address = address = lease.address
        # Rows from before a retry may be of another version, so their source takes no part.
        self._apart = set(lease.kept) if lease.segment is None else set()
        # Nor does one of which a manifest wants only some frames.
        self._apart |= {s for s, its in lease.columns.items() if named_frames(its) is not None}
        fresh = [source for source in lease.sources if source not in self._apart]
        self.taken: dict[str, Earlier] = {}
        if not spec.force and lease.segment is None:
            offered = reuse.find(database, self._computation, fresh)
            current = fingerprints.current(map(address, offered))
            for source, earlier in offered.items():
                now = current[at := address(source)]
                if fingerprints.is_unchanged(at, now, earlier.fingerprint, earlier.checksum):
                    moved = now != earlier.fingerprint  # Then the next job need not read it.
                    self.taken[source] = (
                        replace(earlier, fingerprint=str(now)) if moved else earlier
                    )
            for source in _lacking_artifacts(database, artifacts, self.taken):
                del self.taken[source]
        self.before = fingerprints.before_reading(address(s) for s in fresh if s not in self.taken)

    def finish(self, sources_read: int, after_reading: Mapping[str, str]) -> Reuse:
        passed = self._apart.union(self.taken)
        read = {self._address(s): s for s in self._sources[:sources_read] if s not in passed}
        if sources.edited():  # A kernel may have imported the file only after the edit.
            read = {}
        versions, checksums = (
            {read[at]: value for at, value in found.items()}
            for found in fingerprints.as_read(read, self.before, after_reading)
        )
        checksums |= {s: earlier.checksum for s, earlier in self.taken.items() if earlier.checksum}
        return Reuse(self._computation, self.taken, versions, checksums)


def computation_key(spec: JobSpec, pipeline: Pipeline) -> str:
    """The hash of everything but the source that decides a result."""
    networks = {
        tag: spec.networks[tag].model_dump(mode="json", exclude={"model"})
        | {name: resolved[name] for name in ("digest", "backend", "precision")}
        | {name: resolved[name] for name in resolved.keys() & {"calibration"}}
        for tag, resolved in pipeline.networks.items()
    }
    chosen = {"graph", "islands", "lower", "decode", *MediaOptions.model_fields}
    ingredients = [
        spec.model_dump(mode="json", include=chosen),
        parse_device(spec.device).kind,
        networks,
        pipeline.values,
        pipeline.libraries,
    ]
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
        if data.keys() == {"artifact", "shape", "dtype"}:
            yield str(data["artifact"])
            return
        data = list(data.values())
    for part in data if isinstance(data, list) else ():
        if isinstance(part, dict | list):
            yield from _artifacts(part)
