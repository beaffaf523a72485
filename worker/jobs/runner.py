"""Claims chunks, holds their leases, and takes them through the three steps: read, run, commit.

Celery's processes and those of `skerry run` both work through this.
"""

import logging
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import groupby
from pathlib import Path
from time import perf_counter

from skerry.access.policy import AccessPolicy, confined
from skerry.access.urls import retry_after
from skerry.errors import UnavailableError, UsageError, cause, full_disk
from skerry.schema.devices import Device
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.storage.blobs.store_marks import MarkedStore
from skerry.storage.db.database import Database
from skerry.storage.queue import leases, recovery
from skerry.storage.queue.chunk_sizes import LONGEST_SECONDS, TARGET_SECONDS
from skerry.storage.queue.leases import Lease
from skerry.storage.queue.stages import stage_of
from skerry.storage.results.result_rows import Provenance
from skerry.worker.backends import MissingBackendError
from skerry.worker.backends.devices import require_device
from skerry.worker.compile import make_context
from skerry.worker.graph.backend import DeviceLostError
from skerry.worker.graph.execution.compiled import take_timings
from skerry.worker.graph.ir.values import Image
from skerry.worker.graph.passes.stages import ORDERED
from skerry.worker.jobs.chunk import Chunk, Guard
from skerry.worker.jobs.commit import Committer
from skerry.worker.jobs.crash_records import CrashRecord, report_deaths
from skerry.worker.jobs.giving_way import GivingWay
from skerry.worker.jobs.pipeline.job_calibration import Abandoned
from skerry.worker.jobs.pipeline.job_inputs import takes_frames
from skerry.worker.jobs.pipeline.pipelines import Pipeline, Pipelines
from skerry.worker.jobs.read import Decoding, read
from skerry.worker.jobs.read_ahead import Decoders
from skerry.worker.jobs.reports import Report
from skerry.worker.jobs.reuse import computation_key, plan_reuse
from skerry.worker.jobs.room import Room
from skerry.worker.jobs.run import ItemRunner, Lanes
from skerry.worker.jobs.stages.ordered import OrderedRunner
from skerry.worker.jobs.stages.reading import StageReader
from skerry.worker.machine.memory import keep_freed_memory, limit_memory
from skerry.worker.media.items import Offer

log = logging.getLogger(__name__)

# A worker stays with a job this long before it gives an equal one its turn, which may mean
# loading other models.
TURN_SECONDS = 2.0
# A job's first and last chunks are short, and not worth a message each.
SHORT_SECONDS = 0.8 * TARGET_SECONDS


class Runner:
    """One for each worker process. It takes over that process's alarm and fault handlers."""

    def __init__(
        self,
        settings: Settings,
        name: str,
        device: Device,
        threads: int,
        pause_file: Path | None = None,
    ) -> None:
        self.name, self.device, self.lease_seconds = name, str(device), settings.lease_seconds
        require_device(device)
        self._on_gpu = device.kind == "cuda"
        self.database = Database(settings.database())
        self.artifacts = MarkedStore(settings.artifact_root(), self.database)
        self.threads, self.lanes = threads, Lanes(device, threads)
        self._decoders = Decoders(threads) if threads > 1 and device.kind != "cpu" else None
        context = make_context(settings, device, threads)
        self.pipelines = Pipelines(self.database, context, settings.plugins)
        self._record = CrashRecord(settings.folder("workers"))
        self._state_paths = settings.state_paths()
        self._room = Room(settings, self.database, self.device)
        self.giving_way = GivingWay(self.database, name, pause_file)
        self._turn = ("", 0.0)  # The job that it is on, and until when.
        self._held: dict[int, tuple[Lease, ExitStack]] = {}  # With their heartbeats, by chunk.
        keep_freed_memory()
        limit_memory(settings.memory_limit_mb)
        report_deaths(settings.folder("workers"), self.database)

    def run_next(
        self,
        *,
        queue: str = "",
        job_id: str = "",
        claimed: Callable[[Lease], None] = lambda _: None,
    ) -> Report | None:
        """Run the most urgent chunk of a queue or a job. Returns None if none is waiting.

        After a short chunk it goes on into the job's next. A graph that runs in batches does so
        until its turn is over.
        """
        prefer = self._turn[0] if perf_counter() < self._turn[1] else ""
        if (lease := self._claim(queue=queue, job_id=job_id, prefer=prefer)) is None:
            return None
        if lease.job_id != prefer:
            self._turn = (lease.job_id, perf_counter() + TURN_SECONDS)
        try:
            lost = self._hold(lease)
            claimed(lease)
            with confined(self._policy(lease)):
                return self._run(
                    lease, lost, until=math.inf if job_id else self._turn[1], shared=not job_id
                )
        except DeviceLostError as error:
            log.error("%s", error, extra={"job": lease.job_id, "chunk": lease.chunk_id})
            os.abort()  # Only a new process can use the device. The crash record tells the rest.
        except UnavailableError as error:
            for held, _ in self._held.values():
                recovery.put_off(self.database, held, str(error), retry_after(error))
            raise
        except Exception as error:
            if full := full_disk(error):  # It passes, so it must not fail the job.
                for held, _ in self._held.values():
                    recovery.put_off(self.database, held, str(full))
                raise full from error
            problem = str(error)
            if not isinstance(error, UsageError):
                log.exception("chunk failed", extra={"job": lease.job_id, "chunk": lease.chunk_id})
                problem = f"{type(error).__name__} in worker {self.name}: {cause(error)}"
            self._record.clear()
            for held, _ in self._held.values():
                recovery.fail_job(self.database, held, problem)
            return Report.dropped(lease, problem)
        finally:
            self._record.clear()
            while self._held:
                self._held.popitem()[1][1].close()

    def _claim(
        self, *, queue: str = "", job_id: str = "", prefer: str = "", batch: int = 1
    ) -> Lease | None:
        if self.giving_way.is_paused() or not self._room.is_enough(job_id):
            return None
        # Many processes feed a GPU, and each claim and commit holds up all the others.
        usual = LONGEST_SECONDS if self._on_gpu else TARGET_SECONDS
        return leases.claim(
            self.database,
            self.name,
            self.lease_seconds,
            queue=queue,
            job_id=job_id,
            prefer=prefer,
            target=usual,
            batch=batch,
        )

    def _hold(self, lease: Lease) -> threading.Event:
        """Returns the event that is set once the lease is lost."""
        beating = ExitStack()
        self._held[lease.chunk_id] = lease, beating
        self._record.take(lease)
        return beating.enter_context(leases.heartbeat(self.database, lease, self.lease_seconds))

    def _policy(self, lease: Lease) -> AccessPolicy | None:
        """The job's, less this worker's own state, which may lie elsewhere than the API's."""
        policy = lease.job.policy
        return policy.hiding(self._state_paths) if policy else None

    def _run(self, lease: Lease, lost: threading.Event, until: float, shared: bool) -> Report:
        """A `shared` job is on a queue, whose other workers may have what this one lacks."""
        try:
            spec = lease.job.spec
            pipeline = self.pipelines.for_job(lease, spec, self._record.note, lost.is_set)
        except Abandoned:
            return Report.dropped(lease)
        except (UsageError, MissingBackendError) as error:
            if not shared:
                raise
            recovery.decline(self.database, lease, self.name, str(error))
            return Report.dropped(lease, str(error))
        take_timings(pipeline.run)  # Those of a chunk that was lost are not this chunk's.
        first = self._begin(lease, lost, spec, computation_key(spec, pipeline, lease.job.roles))
        one_at_a_time, batches = first.guard.one_at_a_time, pipeline.batcher.batches
        provenance = self._provenance(spec, pipeline)
        until = until if batches else min(until, perf_counter() + SHORT_SECONDS)
        chunks = self._chunks(first, spec, pipeline, until)
        total = None
        for stage, some in groupby(chunks, lambda chunk: stage_of(chunk.lease.segment)):
            its = pipeline.at(stage)
            runner = OrderedRunner if stage == ORDERED else ItemRunner
            items = runner(its, self.artifacts, self.lanes)
            # Batches are filled across chunks. Otherwise each is committed before the next's claim.
            gathers = batches and stage != ORDERED
            decoding = self._decoding(spec, its, items if gathers and not one_at_a_time else None)
            reader = partial(StageReader, self.database, its.stage) if its.stage else None
            committer = Committer(self.database, self.pipelines, its, provenance)
            for stream in _streams(some, gathers):
                with closing(read(stream, decoding, reader)) as decoded:
                    for report in committer.commit(items.run(decoded, one_at_a_time=one_at_a_time)):
                        self._held.pop(report.chunk)[1].close()
                        total = report.after(total)
        assert total is not None
        return total

    def _decoding(self, spec: JobSpec, pipeline: Pipeline, batched: ItemRunner | None) -> Decoding:
        offloads = batched if isinstance(pipeline.media_kind, Image) else None
        return Decoding(
            spec,
            frames=takes_frames(pipeline.media_kind, spec),
            threads=self.threads,
            divisor=pipeline.demand.divisor if pipeline.demand else None,
            defer=offloads.defer if offloads else None,
            offer=Offer(offloads.offer, spec.decode == "fast") if offloads else None,
            decoders=self._decoders,
            stateful=bool(pipeline.stages),
            has_networks=bool(pipeline.networks),
        )

    def _provenance(self, spec: JobSpec, pipeline: Pipeline) -> Provenance:
        return Provenance(
            str(spec.graph),
            pipeline.deserialized,
            self.device,
            self.name,
            pipeline.networks,
            pipeline.plugins | pipeline.libraries,
            decode=spec.decode,
            decode_note=pipeline.demand.words() if pipeline.demand else None,
        )

    def _begin(self, lease: Lease, lost: threading.Event, spec: JobSpec, computation: str) -> Chunk:
        started = perf_counter()
        reuse = plan_reuse(self.database, self.artifacts, lease, computation, force=spec.force)
        guard = Guard(lease, self._record.note, spec.item_timeout)
        outranked = partial(self.giving_way.is_outranked, lease)
        return Chunk(lease, lost, guard, reuse, started, self.giving_way.is_paused, outranked)

    def _chunks(
        self, chunk: Chunk, spec: JobSpec, pipeline: Pipeline, until: float
    ) -> Iterator[Chunk]:
        """This chunk and, while there is time, those of the job that can follow it."""
        yield chunk
        # The crash record names only the newest chunk. One that has met trouble must stay there.
        while self._goes_on(chunk, until):
            lease = self._claim(job_id=chunk.lease.job_id, batch=pipeline.batcher.size)
            if lease is None:
                return
            if lease.suspects or lease.chunk_id in self._held:
                leases.give_back(self.database, lease)
                return
            following = self._begin(lease, self._hold(lease), spec, chunk.reuse.computation)
            chunk.followed, chunk = perf_counter(), following
            yield chunk

    def _goes_on(self, chunk: Chunk, until: float) -> bool:
        if chunk.gives_way():
            self._turn = ("", 0.0)
            return False
        return chunk.guard.may_read_ahead and not chunk.lost.is_set() and perf_counter() < until


def _streams(chunks: Iterable[Chunk], together: bool) -> Iterable[Iterable[Chunk]]:
    return [chunks] if together else zip(chunks)
