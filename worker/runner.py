"""Claims a chunk, runs the graph over its items, and commits the rows.

Celery tasks and the processes of `skerry run` both work through this.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

from skerry.device_names import Device
from skerry.errors import SkerryError, UnavailableError, UsageError, cause
from skerry.reach import Reach, confined
from skerry.remote import redacted
from skerry.settings import Settings
from skerry.spec import JobSpec
from skerry.storage import chunks, recovery
from skerry.storage.artifacts import ArtifactStore
from skerry.storage.chunks import Lease
from skerry.storage.commits import Outcome, checkpoint, commit
from skerry.storage.database import Database
from skerry.storage.results import NewResult, Provenance
from skerry.worker.api import make_context
from skerry.worker.black_box import BlackBox, report_deaths
from skerry.worker.chunk_reader import ChunkReader, milliseconds_since
from skerry.worker.cores import limit_memory
from skerry.worker.devices import require_device
from skerry.worker.graph.compiled import take_timings
from skerry.worker.graph.frames import VideoFrame
from skerry.worker.heartbeat import heartbeat
from skerry.worker.job_calibration import Abandoned
from skerry.worker.lanes import Lanes
from skerry.worker.media.items import Item
from skerry.worker.memory import keep_freed_memory
from skerry.worker.outputs import to_json
from skerry.worker.pipelines import Pipeline, Pipelines
from skerry.worker.read_ahead import reading_ahead
from skerry.worker.reports import Report
from skerry.worker.reusing import Reusing

log = logging.getLogger(__name__)

# A worker stays with a job this long before it gives an equal one its turn, which may mean
# loading other models.
TURN_SECONDS = 2.0
CHECKPOINT_SECONDS = 2.0


class Runner:
    """One for each worker process. It takes over that process's alarm and fault handlers."""

    def __init__(self, settings: Settings, name: str, device: Device, threads: int) -> None:
        self.name, self.device, self.lease_seconds = name, str(device), settings.lease_seconds
        require_device(device)
        self.database = Database(settings.database())
        self.artifacts = ArtifactStore(settings.artifact_root())
        self.threads, self.lanes = threads, Lanes(device, threads)
        context = make_context(settings, device, threads)
        self.pipelines = Pipelines(self.database, context, settings.plugins)
        self.box = BlackBox(settings.folder("workers"))
        self._state_paths = settings.state_paths()
        self._turn = ("", 0.0)  # The job that it is on, and until when.
        self._claims: deque[float] = deque(maxlen=8)  # The seconds that the last ones took.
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
        """Run the most urgent chunk of a queue or a job. Returns None if none is waiting."""
        prefer = self._turn[0] if perf_counter() < self._turn[1] else ""
        started = perf_counter()
        lease = chunks.claim(
            self.database,
            self.name,
            self.lease_seconds,
            queue=queue,
            job_id=job_id,
            prefer=prefer,
            target=chunks.target_seconds(self._claims),
        )
        if lease is None:
            return None
        self._claims.append(perf_counter() - started)
        if lease.job_id != prefer:
            self._turn = (lease.job_id, perf_counter() + TURN_SECONDS)
        with heartbeat(self.database, lease, self.lease_seconds) as lost:
            try:
                claimed(lease)
                self.box.take(lease)
                with confined(self._reach(lease)):
                    return self._run_chunk(lease, lost)
            except UnavailableError as error:
                recovery.put_off(self.database, lease, str(error))
                raise
            except UsageError as error:
                problem = str(error)
            except Exception as error:
                log.exception("chunk failed", extra={"job": lease.job_id, "chunk": lease.chunk_id})
                problem = f"{type(error).__name__} in worker {self.name}: {cause(error)}"
            finally:
                self.box.clear()
        recovery.fail_job(self.database, lease, problem)
        return Report(lease.job_id, lease.spec["graph"], lease.chunk_id, False, errors=[problem])

    def _reach(self, lease: Lease) -> Reach | None:
        """The job's, less this worker's own state, which may lie elsewhere than the API's."""
        return Reach.model_validate(lease.reach).hiding(self._state_paths) if lease.reach else None

    def _run_chunk(self, lease: Lease, lost: threading.Event) -> Report:
        spec = JobSpec.parse(lease.spec)
        graph = str(spec.graph)
        try:
            pipeline = self.pipelines.for_job(lease, spec, self.box.note, lost.is_set)
        except Abandoned:
            return Report(lease.job_id, graph, lease.chunk_id, committed=False)
        take_timings(pipeline.run)  # Those of a chunk that was lost are not this chunk's.
        made = Provenance(
            graph,
            pipeline.deserialized,
            self.device,
            self.name,
            pipeline.networks,
            pipeline.libraries,
            decode=spec.decode,
            decode_note=pipeline.demand.words() if pipeline.demand else None,
        )
        outcome = self._work(lease, spec, pipeline, made, lost)
        self.box.note(recovery.WRITING, 0)
        if outcome is not None and any(timing["backend"] for timing in outcome.timings):
            self.pipelines.keep_plan(lease, pipeline)
        if outcome is None or not commit(self.database, lease, outcome):
            return Report(lease.job_id, graph, lease.chunk_id, committed=False)
        errors = [row.error for row in outcome.rows if row.error is not None]
        reused = sum(earlier.items for earlier in outcome.reused.taken.values())
        ok = len(outcome.rows) - len(errors)
        return Report(lease.job_id, graph, lease.chunk_id, True, ok, len(errors), reused, errors)

    def _work(
        self,
        lease: Lease,
        spec: JobSpec,
        pipeline: Pipeline,
        made: Provenance,
        lost: threading.Event,
    ) -> Outcome | None:
        """Returns None if the lease was lost."""
        frames = isinstance(pipeline.media_kind, VideoFrame) and not spec.images.gray
        started = saved = perf_counter()
        reusing = Reusing(self.database, self.artifacts, lease, spec, pipeline)
        reader = ChunkReader(
            lease,
            spec,
            frames=frames,
            threads=self.threads,
            stopped=lost.is_set,
            starting=lambda *item: self.box.note(recovery.item_key(*item), spec.item_timeout),
            reused=reusing.taken,
            divisor=pipeline.demand.divisor if pipeline.demand else None,
        )
        # After a death the items go one at a time, so that the next shows which is to blame.
        each: Callable[..., Iterator[NewResult]] = map if lease.suspects else self.lanes.map
        rows: list[NewResult] = []
        decode_ms = 0.0
        with reading_ahead([lease.address(s) for s in lease.sources if s not in reusing.taken]):
            for row in each(lambda decoded: self._run_item(pipeline, *decoded), reader):
                rows.append(row)
                decode_ms += row.decode_ms or 0
                # A video that cannot be split may be hours long. Its rows must not pile up.
                if (
                    lease.segment is not None
                    and row.frame >= 0
                    and perf_counter() - saved > CHECKPOINT_SECONDS
                ):
                    self.box.note(recovery.WRITING, spec.item_timeout)
                    if not checkpoint(self.database, lease, rows, made):
                        lost.set()
                    rows, saved = [], perf_counter()
        if lost.is_set():
            return None
        parts = {("decode", None): decode_ms / 1000} | take_timings(pipeline.run)
        timings = [{"name": n, "backend": b, "seconds": s} for (n, b), s in parts.items()]
        reused = reusing.finish(reader.sources_read)
        seconds = perf_counter() - started
        return Outcome(
            rows, made, reader.sources_read, seconds, timings, reader.splits, reused, reader.skipped
        )

    def _run_item(self, pipeline: Pipeline, row: NewResult, item: Item | None) -> NewResult:
        if item is None:
            return row
        started = perf_counter()
        try:
            outputs = pipeline(item)
            row.run_ms = milliseconds_since(started)
            row.outputs = self._stored(outputs, pipeline)
        except UnavailableError:
            raise
        except Exception as error:
            problem = error if isinstance(error, SkerryError) else cause(error)
            row.error = f"{redacted(row.source)}: {problem}"
        return row

    def _stored(self, outputs: dict[str, Any], pipeline: Pipeline) -> dict[str, Any]:
        return {
            name: to_json(data, pipeline.outputs[name], self.artifacts)
            for name, data in outputs.items()
        }
