"""Checks a job, without loading any runtime, and stores it."""

from contextlib import suppress
from difflib import get_close_matches

from skerry.device_names import parse_device
from skerry.errors import JobError, ModelError
from skerry.records import Job
from skerry.spec import JobSpec
from skerry.storage import control, graphs, jobs
from skerry.storage.database import Database
from skerry.storage.idempotency import Key
from skerry.validation import check_idempotency_key, quote, suggest
from skerry.worker import job_files
from skerry.worker.backends import RUNTIMES, check_backend
from skerry.worker.backends.inference.model_files import check_location
from skerry.worker.graph import json_format
from skerry.worker.graph.builder import ir_of, load_graph
from skerry.worker.graph.compiler import check_for_workers
from skerry.worker.graph.ir import IR
from skerry.worker.job_inputs import plan_inputs
from skerry.worker.media.listing import check_inputs
from skerry.worker.placement import check_pins


def submit(
    database: Database, spec: JobSpec, *, queue: str | None, idempotency_key: str | None = None
) -> Job:
    """Accept a job whose paths are absolute. With no `queue`, the caller runs it itself."""
    if queue is not None and ":" in spec.device:
        kind = parse_device(spec.device).kind
        raise JobError(f"device: a queued job goes to any worker of its kind, so say {kind}")
    graph = _find_graph(database, spec)
    key = None
    if idempotency_key is not None:  # Before the checks: the first job's files may be gone by now.
        asked = spec.model_copy(update={"graph": json_format.digest(graph)})
        key = Key.of(check_idempotency_key(idempotency_key), asked)
        with database.read() as connection:
            first = key.holder(connection)
        if first is not None:
            return jobs.get(database, first)
    check_pins(graph, spec.islands, parse_device(spec.device))
    for backend in (*spec.islands.values(), *(n.backend for n in spec.networks.values())):
        # Workers may have a plugin's backend that is unknown here, so only a near miss is refused.
        if backend and (queue is None or get_close_matches(backend, [*RUNTIMES, "cpu", "opencl"])):
            check_backend(backend)
    inputs = plan_inputs(graph, spec)
    tags = check_for_workers(graph, spec.networks, inputs.shapes)
    for tag, network in spec.networks.items():
        if tag not in tags:
            raise JobError(f"networks: the graph has no tag {quote(tag)}{suggest(tag, tags)}")
        try:
            check_location(network.model)
        except ModelError as error:
            raise JobError(f"networks.{tag}.model: {error}") from None
    check_inputs(spec)
    stored = spec.model_copy(update={"graph": json_format.digest(graph)})
    files = None if queue is None else job_files.send(database, spec, inputs.files)
    return jobs.create(
        database, stored, json_format.dumps(graph), queue=queue, key=key, files=files
    )


def as_stored(database: Database, spec: JobSpec) -> JobSpec:
    """The job with its graph as a digest."""
    return spec.model_copy(update={"graph": json_format.digest(_find_graph(database, spec))})


def retry(database: Database, job_id: str) -> Job:
    """Queue a job of the service again. If no item has succeeded, its models are read anew."""
    job, files = jobs.get(database, job_id), None
    if job.state.ended and not job.local and not job.counts.ok:
        with suppress(JobError):  # Where the originals are gone, the stored copies still serve.
            spec = jobs.spec_of(database, job_id)
        files = job_files.send(database, spec, plan_inputs(_find_graph(database, spec), spec).files)
    return control.retry(database, job_id, files=files)


def _find_graph(database: Database, spec: JobSpec) -> IR:
    if isinstance(spec.graph, dict):
        return json_format.from_document(spec.graph)
    if spec.graph.startswith("sha256:"):
        return ir_of(load_graph(graphs.document(database, spec.graph)))
    return ir_of(load_graph(spec.graph))
