"""Claims a chunk, runs the graph over its items, and commits the rows.

Celery tasks and the processes of `skerry run` both work through this.
"""

import logging
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from time import perf_counter

from skerry.access.policy import AccessPolicy, confined
from skerry.access.urls import retry_after
from skerry.errors import UnavailableError, UsageError, cause
from skerry.schema.devices import Device
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.storage.blobs.store_marks import MarkedStore
from skerry.storage.db.database import Database
from skerry.storage.queue import declines, leases, recovery
from skerry.storage.queue.leases import Lease
from skerry.storage.results.result_rows import Provenance
from skerry.worker.backends import MissingBackendError
from skerry.worker.backends.devices import require_device
from skerry.worker.compile import make_context
from skerry.worker.graph.backend import DeviceLostError
from skerry.worker.graph.execution.compiled import take_timings
from skerry.worker.jobs.commit import Bench, ChunkRun
from skerry.worker.jobs.crash_records import CrashRecord, report_deaths
from skerry.worker.jobs.heartbeat import heartbeat
from skerry.worker.jobs.pipeline.job_calibration import Abandoned
from skerry.worker.jobs.pipeline.pipelines import Pipelines
from skerry.worker.jobs.read_ahead import Decoders
from skerry.worker.jobs.reports import Report
from skerry.worker.jobs.run import Entry, ItemRunner, Lanes
from skerry.worker.machine.cores import limit_memory
from skerry.worker.machine.memory import keep_freed_memory

log = logging.getLogger(__name__)

# A worker stays with a job this long before it gives an equal one its turn, which may mean
# loading other models.
TURN_SECONDS = 2.0
# A job's first and last chunks are short, and not worth a message each.
SHORT_SECONDS = 0.8 * leases.TARGET_SECONDS


class Runner:
    """One for each worker process. It takes over that process's alarm and fault handlers."""

    def __init__(self, settings: Settings, name: str, device: Device, threads: int) -> None:
        self.name, self.device, self.lease_seconds = name, str(device), settings.lease_seconds
        require_device(device)
        self._on_gpu = device.kind == "cuda"
        self.database = Database(settings.database())
        self.artifacts = MarkedStore(settings.artifact_root(), self.database)
        self.threads, self.lanes = threads, Lanes(device, threads)
        self._decoders = Decoders(threads) if threads > 1 and device.kind != "cpu" else None
        context = make_context(settings, device, threads)
        self.pipelines = Pipelines(self.database, context, settings.plugins)
        self.box = CrashRecord(settings.folder("workers"))
        self._state_paths = settings.state_paths()
        self._turn = ("", 0.0)  # The job that it is on, and until when.
        self._claims: deque[float] = deque(maxlen=8)  # The seconds that the last ones took.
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
            problem = str(error)
            if not isinstance(error, UsageError):
                log.exception("chunk failed", extra={"job": lease.job_id, "chunk": lease.chunk_id})
                problem = f"{type(error).__name__} in worker {self.name}: {cause(error)}"
            self.box.clear()
            for held, _ in self._held.values():
                recovery.fail_job(self.database, held, problem)
            graph = lease.spec["graph"]
            return Report(lease.job_id, graph, lease.chunk_id, False, errors=[problem])
        finally:
            self.box.clear()
            while self._held:
                self._held.popitem()[1][1].close()

    def _claim(
        self, *, queue: str = "", job_id: str = "", prefer: str = "", batch: int = 1
    ) -> Lease | None:
        # Many processes feed a GPU, and each claim and commit holds up all the others.
        usual = leases.LONGEST_SECONDS if self._on_gpu else leases.target_seconds(self._claims)
        started = perf_counter()
        lease = leases.claim(
            self.database,
            self.name,
            self.lease_seconds,
            queue=queue,
            job_id=job_id,
            prefer=prefer,
            target=usual,
            batch=batch,
        )
        if lease is not None:
            self._claims.append(perf_counter() - started)
        return lease

    def _hold(self, lease: Lease) -> threading.Event:
        """Returns the event that is set once the lease is lost."""
        beating = ExitStack()
        self._held[lease.chunk_id] = lease, beating
        self.box.take(lease)
        return beating.enter_context(heartbeat(self.database, lease, self.lease_seconds))

    def _policy(self, lease: Lease) -> AccessPolicy | None:
        """The job's, less this worker's own state, which may lie elsewhere than the API's."""
        return (
            AccessPolicy.model_validate(lease.policy).hiding(self._state_paths)
            if lease.policy
            else None
        )

    def _run(self, lease: Lease, lost: threading.Event, until: float, shared: bool) -> Report:
        """A `shared` job is on a queue, whose other workers may have what this one lacks."""
        graph = str(lease.spec["graph"])
        try:
            spec = JobSpec.parse(lease.spec)
            pipeline = self.pipelines.for_job(lease, spec, self.box.note, lost.is_set)
        except Abandoned:
            return Report(lease.job_id, graph, lease.chunk_id, committed=False)
        except (UsageError, MissingBackendError) as error:
            if not shared:
                raise
            declines.decline(self.database, lease, self.name, str(error))
            return Report(lease.job_id, graph, lease.chunk_id, False, errors=[str(error)])
        take_timings(pipeline.run)  # Those of a chunk that was lost are not this chunk's.
        made = Provenance(
            graph,
            pipeline.deserialized,
            self.device,
            self.name,
            pipeline.networks,
            pipeline.plugins | pipeline.libraries,
            decode=spec.decode,
            decode_note=pipeline.demand.words() if pipeline.demand else None,
        )
        items = ItemRunner(pipeline, self.artifacts, self.lanes)
        # After a death the items go one at a time, so that the next shows which is to blame.
        alone = bool(lease.suspects)
        defer = items.defer if spec.decode == "fast" and pipeline.batcher and not alone else None
        tools = (self.database, self.artifacts, self.box, self.threads, self.pipelines)
        bench = Bench(*tools, spec, pipeline, made, defer, self._decoders)
        report = None
        first: ChunkRun | None = ChunkRun(bench, lease, lost)
        short = min(until, perf_counter() + SHORT_SECONDS)
        while first is not None:
            with closing(self._entries(bench, first, until if pipeline.batcher else 0)) as entries:
                for chunk, row, _ in items.run(entries, alone=alone):
                    if row is not None:
                        chunk.add(row)
                    else:
                        report = chunk.commit().after(report)
                        self._held.pop(chunk.lease.chunk_id)[1].close()
            first = None if pipeline.batcher else self._after(bench, first, short)
        assert report is not None
        return report

    def _entries(
        self, bench: Bench, chunk: ChunkRun, until: float
    ) -> Generator[Entry[ChunkRun], None, None]:
        """Each chunk's items, and then an entry with no row."""
        while True:
            for row, item in chunk.read():
                yield chunk, row, item
            yield chunk, None, None
            if (following := self._after(bench, chunk, until)) is None:
                return
            chunk.hand_over()
            chunk = following

    def _after(self, bench: Bench, chunk: ChunkRun, until: float) -> ChunkRun | None:
        """The job's next chunk, if there is time for one and it can follow without a new start."""
        # The crash record names only the newest chunk. One that has met trouble must stay there.
        troubled = chunk.lease.suspects or chunk.lease.expiries or chunk.lost.is_set()
        if troubled or perf_counter() >= until:
            return None
        batch = batcher.size if (batcher := bench.pipeline.batcher) else 1
        if (lease := self._claim(job_id=chunk.lease.job_id, batch=batch)) is None:
            return None
        if lease.suspects or lease.chunk_id in self._held:
            leases.give_back(self.database, lease)
            return None
        return ChunkRun(bench, lease, self._hold(lease))
