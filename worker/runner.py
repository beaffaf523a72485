"""Claims a chunk, runs the graph over its items, and commits the rows.

Celery tasks and the processes of `skerry run` both work through this.
"""

import logging
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from time import perf_counter
from typing import Any

from skerry.device_names import Device
from skerry.errors import MediaError, SkerryError, UnavailableError, UsageError, cause
from skerry.settings import Settings
from skerry.spec import JobSpec
from skerry.storage import chunks
from skerry.storage.artifacts import ArtifactStore
from skerry.storage.chunks import Lease
from skerry.storage.database import Database
from skerry.storage.results import NewResult, Provenance
from skerry.worker.api import make_context
from skerry.worker.devices import require_device
from skerry.worker.graph.compiled import take_timings
from skerry.worker.heartbeat import heartbeat
from skerry.worker.lanes import Lanes
from skerry.worker.media.items import Item
from skerry.worker.media.reading import read_media
from skerry.worker.outputs import to_json
from skerry.worker.pipelines import Pipeline, Pipelines

log = logging.getLogger(__name__)

# One death may be the neighbours' fault, and a second may be chance.
DEATHS_TO_BLAME = 3


@dataclass(frozen=True)
class Report:
    """What became of a chunk."""

    job: str
    graph: str
    chunk: int
    committed: bool
    ok: int = 0
    failed: int = 0


class Runner:
    """One for each worker process. `name` passes to the process that replaces this one."""

    def __init__(self, settings: Settings, name: str, device: Device, threads: int) -> None:
        self.name, self.device, self.lease_seconds = name, str(device), settings.lease_seconds
        require_device(device)
        self.database = Database(settings.database())
        self.artifacts = ArtifactStore(settings.artifact_root())
        self.lanes = Lanes(device, threads)
        context = make_context(settings, device, threads)
        self.pipelines = Pipelines(self.database, context, settings.plugins)
        chunks.release_dead(self.database, name)

    def run_next(self, *, queue: str = "", job_id: str = "") -> Report | None:
        """Run the most urgent chunk of a queue or a job. Returns None if none is waiting."""
        lease = chunks.claim(
            self.database, self.name, self.lease_seconds, queue=queue, job_id=job_id
        )
        if lease is None:
            return None
        with heartbeat(self.database, lease, self.lease_seconds) as lost:
            try:
                return self._run_chunk(lease, lost)
            except UnavailableError:
                chunks.give_back(self.database, lease)
                raise
            except UsageError as error:
                problem = str(error)
            except Exception as error:
                log.exception("job %s, chunk %d failed", lease.job_id, lease.chunk_id)
                problem = f"{type(error).__name__} in worker {self.name}: {cause(error)}"
        chunks.fail_job(self.database, lease, problem)
        return Report(lease.job_id, lease.spec["graph"], lease.chunk_id, committed=False)

    def _run_chunk(self, lease: Lease, lost: threading.Event) -> Report:
        spec = JobSpec.parse(lease.spec)
        graph = str(spec.graph)
        if lease.deaths > DEATHS_TO_BLAME:  # It died without so much as opening the source.
            raise UsageError("the worker's process dies while it loads the graph and its models")
        pipeline = self.pipelines.for_job(lease, spec)
        take_timings(pipeline.run)  # Those of a chunk that was lost are not this chunk's.
        started = perf_counter()
        if lease.deaths == DEATHS_TO_BLAME:
            rows = [
                NewResult(s, -1, error=f"{s} kills the process that runs it") for s in lease.sources
            ]
        else:
            decoded = (pair for source in lease.sources for pair in _decode(source))
            wanted = takewhile(lambda _: not lost.is_set(), decoded)
            rows = list(self.lanes.map(lambda pair: self._run_item(pipeline, *pair), wanted))
        if lost.is_set():
            return Report(lease.job_id, graph, lease.chunk_id, committed=False)
        decoding = sum(row.decode_ms or 0 for row in rows) / 1000
        parts = {("decode", None): decoding} | take_timings(pipeline.run)
        timings = {
            "total": perf_counter() - started,
            "parts": [{"name": n, "backend": b, "seconds": s} for (n, b), s in parts.items()],
        }
        provenance = Provenance(
            graph,
            pipeline.deserialized,
            self.device,
            self.name,
            pipeline.networks,
            pipeline.libraries,
        )
        committed = chunks.commit(self.database, lease, rows, provenance, timings)
        ok = sum(row.error is None for row in rows)
        return Report(lease.job_id, graph, lease.chunk_id, committed, ok, len(rows) - ok)

    def _run_item(self, pipeline: Pipeline, row: NewResult, item: Item | None) -> NewResult:
        if item is None:
            return row
        started = perf_counter()
        try:
            outputs = pipeline(item)
            row.run_ms = _milliseconds_since(started)
            row.outputs = self._stored(outputs, pipeline)
        except UnavailableError:
            raise
        except Exception as error:
            row.error = f"{row.source}: {error if isinstance(error, SkerryError) else cause(error)}"
        return row

    def _stored(self, outputs: dict[str, Any], pipeline: Pipeline) -> dict[str, Any]:
        return {
            name: to_json(data, pipeline.outputs[name], self.artifacts)
            for name, data in outputs.items()
        }


def _decode(source: str) -> Iterator[tuple[NewResult, Item | None]]:
    """Each item with the start of its row; for what cannot be read, the finished row alone."""
    try:
        started = perf_counter()
        for item in read_media(source):
            height, width = item.image.shape[:2]
            spent = _milliseconds_since(started)
            yield NewResult(source, item.index, item.time, width, height, decode_ms=spent), item
            started = perf_counter()
    except UnavailableError:
        raise
    except MediaError as error:
        yield NewResult(source, -1, error=str(error)), None
    except Exception as error:  # No file may cost the job, whatever a decoder makes of it.
        yield NewResult(source, -1, error=f"cannot read {source}: {cause(error)}"), None


def _milliseconds_since(started: float) -> float:
    return round((perf_counter() - started) * 1000, 3)
