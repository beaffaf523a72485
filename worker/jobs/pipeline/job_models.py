"""Gives a job's workers the models that must be downloaded or converted.

On a queue, the first worker makes them and stores them with the job, as it does a calibration. The
others then need neither the hub nor PyTorch. But a `.pt2` file is code, which never travels through
the database, so each machine makes its own.
"""

import functools
import hashlib
import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from skerry._internal import caches
from skerry._internal.files import is_file
from skerry._internal.validation import quote
from skerry.access.policy import confined, current_policy
from skerry.errors import ModelError
from skerry.schema.devices import parse_device
from skerry.schema.job import Network
from skerry.storage.blobs import files
from skerry.storage.db.database import Database, now
from skerry.storage.jobs import jobs
from skerry.storage.queue import calibrations, recovery
from skerry.storage.queue.calibrations import Stored
from skerry.storage.queue.leases import Lease
from skerry.worker import models
from skerry.worker.backends.placement import format_for
from skerry.worker.jobs.crash_records import LOADING_SECONDS
from skerry.worker.jobs.pipeline import job_files
from skerry.worker.jobs.pipeline.job_calibration import POLL_SECONDS, Abandoned
from skerry.worker.models import progress
from skerry.worker.models.files import ONNX, weight_files
from skerry.worker.models.hub.addresses import Address
from skerry.worker.models.resolving import Made, make, needs_making, source_digest

NOTICE_SECONDS = 1.0


@dataclass(frozen=True)
class Obtained:
    """The networks of a job that needed making, by tag."""

    networks: dict[str, Network]  # As plain files on this machine.
    sources: dict[str, str]  # The digest of what each was made from.
    hold: caches.Hold

    @property
    def is_here(self) -> bool:
        return all(is_file(network.model) for network in self.networks.values())

    def by_source(self, facts: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        """A job records the digest of the source, which no new converter changes."""
        return facts | {
            tag: facts.get(tag, {}) | {"digest": source} for tag, source in self.sources.items()
        }


@dataclass
class JobModels:
    database: Database
    cache: Path | None
    lease: Lease
    note: Callable[[str, float], None]  # As `CrashRecord.note`.
    stopped: Callable[[], bool]
    _heard_at: float | None = None
    _announced: bool = False

    def obtain(self, networks: Mapping[str, Network]) -> Obtained:
        """A folder among them is this machine's copy."""
        try:
            with caches.holding() as hold, progress.listening(self._hear):
                made = {tag: self._one(tag, n) for tag, n in networks.items() if needs_making(n)}
        finally:
            if self._announced:
                recovery.announce(self.database, self.lease.job_id, None)
        bound = {tag: each.bind(networks[tag]) for tag, each in made.items()}
        return Obtained(bound, {tag: each.source for tag, each in made.items()}, hold)

    def _one(self, tag: str, network: Network) -> Made:
        is_local = jobs.get(self.database, self.lease.job_id).local
        fixed = (self.lease.job.networks or {}).get(tag)
        device = parse_device(self.lease.job.spec.device)
        format = format_for(network, device, fixed.backend if fixed else None)
        is_own = is_local or (network.part and format != ONNX)
        try:
            # A folder was checked when it was copied, and its copy is in the state folder.
            with confined(current_policy() if "://" in network.model else None):
                return make(network, format) if is_own else self._shared(network)
        except ModelError as error:
            raise ModelError(f"network {quote(tag)}: {error}") from None

    def _carry_on(self) -> None:
        """However long it takes, a process that gets here has not hung."""
        if self.stopped():
            raise Abandoned
        self.note(recovery.LOADING, LOADING_SECONDS)

    def _hear(self, text: str, own: bool) -> None:
        moment = time.monotonic()
        if self._heard_at is not None and moment < self._heard_at + NOTICE_SECONDS:
            return
        is_first, self._heard_at = self._heard_at is None, moment
        self._carry_on()
        # The process that is waited for has more to say, if it is one of this job's.
        if own or not (is_first or jobs.get(self.database, self.lease.job_id).notice):
            self._announced = True
            recovery.announce(self.database, self.lease.job_id, text)

    def _shared(self, network: Network) -> Made:
        database, job_id, key = self.database, self.lease.job_id, self._key(network)
        while not (own := [s for s in calibrations.of_job(database, job_id) if s.recipe == key]):
            self._carry_on()
            if (job := calibrations.standing(database, self.lease)) is None:
                raise Abandoned
            earlier = calibrations.earlier(database, key)
            if any(calibrations.adopt(database, job_id, stored) for stored in earlier):
                continue
            if job.leads:
                calibrations.adopt(database, job_id, self._store(key, make(network)))
            else:
                time.sleep(POLL_SECONDS)
        paths = {
            what: job_files.copy_here(database, network.model, entry["files"], self.cache)
            / entry["name"]
            for what, entry in own[0].models.items()
        }
        return Made(own[0].models["model"]["digest"], paths["model"], paths.get("vectors"))

    def _store(self, key: str, made: Made) -> Stored:
        """Apart, so that jobs with other words share one copy of the model."""
        entries = {}
        for what, path in {"model": made.model, "vectors": made.vectors}.items():
            if path:
                names = [path.name, *(weight_files(path) if what == "model" else ())]
                with confined(None):  # It lies in the cache.
                    stored = {
                        name: files.store(self.database, path.parent / name) for name in names
                    }
                entries[what] = {"digest": made.source, "name": path.name, "files": stored}
        return Stored(key, entries, {}, 0, now())

    def _key(self, network: Network) -> str:
        """All that decides the files, and that a worker can tell without the hub."""
        if "://" not in network.model:
            source = source_digest(network.model)
        elif Address.parse(network.model).is_pinned:
            source = network.model
        else:  # The service could not reach the hub, so the job's first worker pins it.
            source = f"{network.model} {self.lease.job_id}"
        ingredients = [source, network.part, network.words, network.part and _converter_digest()]
        return hashlib.sha256(json.dumps(ingredients).encode()).hexdigest()


@functools.cache
def _converter_digest() -> str:
    sources = sorted(Path(models.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
