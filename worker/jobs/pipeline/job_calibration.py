"""Gives all the workers of a job the same int8 models: an earlier job's, or newly calibrated."""

import hashlib
import itertools
import json
import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from skerry.access.policy import confined
from skerry.errors import JobError, MediaError, SkerryError, UnavailableError, cause
from skerry.schema.job import JobSpec
from skerry.schema.media_options import MediaOptions
from skerry.schema.records import ResolvedNetwork
from skerry.storage.blobs import files, graphs
from skerry.storage.db.database import Database, now
from skerry.storage.queue import calibrations, recovery, source_columns
from skerry.storage.queue.calibrations import Standing, Stored
from skerry.storage.queue.leases import Lease, resolved
from skerry.worker.backends import Context
from skerry.worker.backends.calibration import (
    ITEMS,
    MODEL_NAME,
    Calibration,
    in_f32,
    quantizer_versions,
    uncalibrated,
)
from skerry.worker.compile import Loader
from skerry.worker.graph.backend import Target
from skerry.worker.graph.builder import ir_of, load_graph
from skerry.worker.graph.execution.compiled import Batcher, CompiledGraph, media_for
from skerry.worker.graph.execution.executor import Stamp
from skerry.worker.graph.ir.graph import IR
from skerry.worker.jobs.crash_records import LOADING_SECONDS
from skerry.worker.jobs.pipeline import job_files
from skerry.worker.jobs.pipeline.code_versions import code_digest
from skerry.worker.jobs.pipeline.column_values import with_columns
from skerry.worker.jobs.pipeline.job_inputs import plan_inputs, read_values, takes_frames
from skerry.worker.media.items import Item
from skerry.worker.media.reading import sample_items, spread
from skerry.worker.media.sources import fingerprints
from skerry.worker.models.files import file_digest, locate
from skerry.worker.plugins.loading import Plugin

MAX_SOURCES = 1000  # How many are tried for a network that few items reach.
POLL_SECONDS = 0.2
SHORTEST_TIMEOUT = 120.0  # For a sampled item, whose time may include compiling the graph.
NOTICE = "calibrating for int8 on a sample of its inputs"


class Abandoned(Exception):
    """The lease was lost, or the job ended."""


class Uncalibrated(NamedTuple):
    key: str  # See `_calibration_key`.
    digests: dict[str, str]  # Of the models that have yet to be quantized, by tag.


@dataclass
class JobCalibration:
    database: Database
    context: Context
    lease: Lease
    spec: JobSpec  # With this machine's copies of its files.
    note: Callable[[str, float], None]  # As `CrashRecord.note`.
    stopped: Callable[[], bool]
    plugins: Mapping[str, Plugin]

    @cached_property
    def _loaded(self) -> tuple[IR, Target]:
        spec = self.spec
        graph = ir_of(load_graph(graphs.document(self.database, str(spec.graph))))
        networks = in_f32(spec.networks, self.context)
        return graph, Loader(self.context).target(graph, networks, spec.islands, spec.lower)

    def uncalibrated(self) -> Uncalibrated:
        """It reads the models, which takes longer than all the rest of adopting a calibration."""
        graph, target = self._loaded
        digests = {tag: model.file.digest for tag, model in uncalibrated(target).items()}
        if not digests:
            return Uncalibrated("", digests)
        backends = [*(m.backend for m in target.models.values()), *self.spec.islands.values()]
        code = code_digest(graph, backends, self.context, self.plugins)
        return Uncalibrated(
            _calibration_key(graph, self.spec, target, quantizer_versions(target) | {"code": code}),
            digests,
        )

    def settle(self, wanted: Uncalibrated) -> dict[str, dict[str, str]]:
        """For each network that needs one, the `digest` of its model and of its `calibration`."""
        key, pause = wanted.key, POLL_SECONDS / 32
        if not wanted.digests:
            return {}
        while (stored := self._own(key)) is None:
            self._carry_on(recovery.LOADING, LOADING_SECONDS)
            if (job := calibrations.standing(self.database, self.lease)) is None:
                raise Abandoned
            if job.networks is not None:  # By a worker with other libraries.
                return calibrated_in(resolved(job.networks))
            if not (job.listed and job.leads):
                time.sleep(pause)
                pause = min(2 * pause, POLL_SECONDS)
            elif not any(map(self._adopt, self._fitting(key, job))):
                recovery.announce(self.database, self.lease.job_id, NOTICE)
                self._adopt(self._calibrate(*self._loaded, key, job.sources))
                recovery.announce(self.database, self.lease.job_id, None)
        return {
            tag: {"digest": digest, "calibration": stored.models[tag]["digest"]}
            for tag, digest in wanted.digests.items()
        }

    def fetch(self, calibrated: Mapping[str, Mapping[str, str]]) -> dict[str, Path]:
        """This machine's verified copy of each quantized model."""
        stored = calibrations.of_job(self.database, self.lease.job_id) if calibrated else []
        known = {m["digest"]: m["files"] for each in stored for m in each.models.values()}
        paths = {}
        for tag, network in calibrated.items():
            if (parts := known.get(network["calibration"])) is None:
                raise JobError(f"networks.{tag}: its calibration is gone. Submit the job again")
            folder = job_files.copy_here(self.database, "an int8 model", parts, self.context.cache)
            paths[tag] = folder / MODEL_NAME
        return paths

    def _carry_on(self, what: str, seconds: float) -> None:
        if self.stopped():
            raise Abandoned
        self.note(what, seconds)

    def _own(self, key: str) -> Stored | None:
        own = calibrations.of_job(self.database, self.lease.job_id)
        return next((stored for stored in own if stored.recipe == key), None)

    def _adopt(self, stored: Stored) -> bool:
        return calibrations.adopt(self.database, self.lease.job_id, stored)

    def _fitting(self, key: str, job: Standing) -> Iterator[Stored]:
        """Earlier calibrations that speak for this job's inputs too."""

        def wide_enough(stored: Stored) -> bool:
            return 2 * stored.sources >= min(job.sources, ITEMS)

        if job.schedule is not None:  # Its runs may have no file in common.
            own = list(calibrations.earlier(self.database, key, job.schedule))
            yield from filter(wide_enough, reversed(own))
        for stored in filter(wide_enough, calibrations.earlier(self.database, key)):
            shared = calibrations.addresses(self.database, self.lease.job_id, list(stored.sample))
            if 2 * len(shared) > len(stored.sample):
                current = fingerprints.current(shared.values())
                same = sum(current[at] == stored.sample[source] for source, at in shared.items())
                if 2 * same > len(stored.sample):
                    yield stored

    def _calibrate(self, graph: IR, target: Target, key: str, sources: int) -> Stored:
        feeder = Feeder(graph, self.spec, patient=recovery.waits_for_servers(self.lease))
        calibration = Calibration(graph, target, self.context)
        read: dict[str, str] = {}
        calibration.record(self._sample(feeder, sources, read), feeder.attempt)
        self._carry_on(recovery.LOADING, 0)  # A large network may take hours.
        models = {}
        for tag, path in calibration.quantize(feeder.last_failure).items():
            with confined(None):  # It lies in the state folder.
                parts = {
                    p.name: files.store(self.database, p) for p in sorted(path.parent.iterdir())
                }
            models[tag] = {"digest": locate(str(path)).digest, "files": parts}
        self._carry_on(recovery.LOADING, LOADING_SECONDS)
        current = fingerprints.current(read.values())
        return Stored(key, models, {s: current[at] for s, at in read.items()}, sources, now())

    def _sample(self, feeder: "Feeder", sources: int, read: dict[str, str]) -> Iterator[Item]:
        """Notes in `read` the address of each source that gave an item."""
        deadly = calibrations.suspects(self.database, self.lease.job_id)
        seconds = max(self.spec.item_timeout, SHORTEST_TIMEOUT)
        for number in itertools.islice(spread(sources), MAX_SOURCES):
            if (what := recovery.item_key(number, -1)) in deadly:
                continue
            entry, address = calibrations.source_at(self.database, self.lease.job_id, number)
            self._carry_on(what, seconds)
            columns = source_columns.joined(entry.unlisted, entry.columns, entry.frames)
            for item in feeder.sample(address, math.ceil(ITEMS / sources), columns):
                read[entry.source] = address
                self._carry_on(what, seconds)
                yield item


class Feeder:
    """Runs a job's graph on sampled items, and passes over those that would fail in the job."""

    def __init__(self, graph: IR, spec: JobSpec, *, patient: bool = False) -> None:
        """If `patient`, a server that fails for now raises UnavailableError."""
        self._patient = patient
        self._inputs = inputs = plan_inputs(graph, spec)
        self._values, self._media = inputs.values | read_values(graph, inputs), inputs.media
        self._kind, self._spec = graph.inputs[inputs.media], spec
        self.last_failure = ""

    def sample(self, address: str, count: int, columns: dict[str, Any] | None) -> Iterator[Item]:
        frames = takes_frames(self._kind, self._spec)
        try:
            yield from with_columns(
                sample_items(address, self._spec, count, frames=frames), columns
            )
        except MediaError as error:
            if error.transient and self._patient:
                raise UnavailableError(str(error)) from None
            self.last_failure = str(error)

    def attempt(self, compiled: CompiledGraph, item: Item) -> None:
        inputs = {**self._values, self._media: media_for(self._kind, item)}
        try:
            inputs |= self._inputs.own_values(item.columns)
        except SkerryError as refusal:
            self.last_failure = str(refusal)
            return
        stamp = Stamp(item.index, item.moment)
        (error,) = Batcher(compiled, self._media).run([(stamp, inputs)])
        if isinstance(error, Exception):
            self.last_failure = str(error) if isinstance(error, SkerryError) else cause(error)


def calibrated_in(networks: Mapping[str, ResolvedNetwork]) -> dict[str, dict[str, str]]:
    """What `settle` gave the worker that fixed a job's networks."""
    return {
        tag: {"digest": network.digest, "calibration": network.calibration}
        for tag, network in networks.items()
        if network.calibration
    }


def _calibration_key(graph: IR, spec: JobSpec, target: Target, libraries: dict[str, str]) -> str:
    """The hash of all that decides what the networks are fed, but the sample."""
    models: Mapping[str, Any] = target.models
    networks = {
        tag: [model.file.digest, model.network.model_dump(exclude={"model", "backend"})]
        for tag, model in models.items()
    }
    inputs = plan_inputs(graph, spec)
    values = {name: spec.values[name] for name in (*inputs.values, *inputs.columns)} | {
        name: file if "://" in file else file_digest(Path(file))
        for name, file in inputs.files.items()
    }
    chosen = spec.model_dump(mode="json", include={"graph", *MediaOptions.model_fields})
    text = json.dumps([chosen, networks, values, libraries], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()
