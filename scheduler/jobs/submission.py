"""Checks a job, without loading any runtime, and stores it."""

import re
from contextlib import suppress
from difflib import get_close_matches

from skerry._internal.validation import check_idempotency_key, quote, suggest
from skerry.access.policy import AccessPolicy, confined, require
from skerry.access.urls import is_remote, redacted
from skerry.errors import GraphError, JobError, ModelError, PolicyError
from skerry.scheduler.jobs.uploaded_models import op_with_code
from skerry.schema.detections import Role
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec, file_of
from skerry.schema.records import Job
from skerry.storage.blobs import graphs, uploads
from skerry.storage.blobs.files import JobFiles
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.jobs.idempotency import Key
from skerry.storage.queue import control
from skerry.worker.backends import RUNTIMES, check_backend
from skerry.worker.backends.job_options import check_job_options
from skerry.worker.backends.placement import check_pins
from skerry.worker.graph.builder import ir_of, load_graph
from skerry.worker.graph.compiler import check_for_workers
from skerry.worker.graph.ir.graph import IR
from skerry.worker.graph.serde import json_format
from skerry.worker.jobs.pipeline import job_files
from skerry.worker.jobs.pipeline.job_inputs import plan_inputs, plan_roles
from skerry.worker.media.listing.inputs import check_inputs
from skerry.worker.media.sources.names import split_member
from skerry.worker.models.files import check_location, is_exported_program


def submit(
    database: Database,
    spec: JobSpec,
    *,
    queue: str | None,
    idempotency_key: str | None = None,
    fingerprint: str | None = None,
    policy: AccessPolicy | None = None,
) -> Job:
    """Accept a job whose paths are absolute. With no `queue`, the caller runs it itself.

    With `reach`, the job is held to it here, in its listing and on the workers.
    """
    check_access(JobSpec(graph=spec.graph), policy)
    graph, key = find_graph(database, spec), None
    if idempotency_key is not None:  # Before the checks: the first job's files may be gone by now.
        key = Key.of(check_idempotency_key(idempotency_key), _with_digest(spec, graph), fingerprint)
        with database.read() as connection:
            first = key.holder(connection)
        if first is not None:
            return jobs.get(database, first)
    check_access(spec, policy)
    _check_ops(spec, policy)
    _keep_uploads(database, spec)
    value_files = _check(spec, graph, queued=queue is not None)
    with confined(policy):
        check_inputs(spec)
        files = None if queue is None else job_files.send(database, spec, value_files)
    stored, document = _with_digest(spec, graph), json_format.dumps(graph)
    roles = plan_roles(graph, spec)
    return jobs.create(
        database, stored, document, queue=queue, key=key, files=files, policy=policy, roles=roles
    )


def check_access(spec: JobSpec, policy: AccessPolicy | None) -> None:
    """Refuse a job that names something out of reach, without reading any file."""
    files = {"graph": spec.graph if isinstance(spec.graph, str) else None}
    files |= {f"values.{name}": file_of(value) for name, value in spec.values.items()}
    for field, file in files.items():
        if file and is_remote(file) and not file.startswith("upload://"):
            raise JobError(f"{field}: give a file's path, not the URL {redacted(file)}")
    if policy is None:
        return
    for tag, network in spec.networks.items():
        check_job_options(f"networks.{tag}", network)
        if not _is_local_program(network.model):
            files[f"networks.{tag}.model"] = network.model
    _check_programs(spec, policy)
    if spec.webhook and (reason := policy.refusal(spec.webhook)):
        raise PolicyError(f"webhook: {reason}")  # Without the URL, whose path is often a secret.
    with confined(policy):
        for field, file in files.items():
            if file and not re.fullmatch(r"sha256:\w*", file):
                require(field, file)
        for location in spec.inputs:
            require("inputs", split_member(location)[0])


def _is_local_program(model: str) -> bool:
    return is_exported_program(model) and "://" not in model  # `check_location` refuses a URL.


def _check_programs(spec: JobSpec, policy: AccessPolicy) -> None:
    for tag, network in spec.networks.items():
        if _is_local_program(network.model):
            _require_code_root(tag, network.model, policy, "a .pt2 file")


def _check_ops(spec: JobSpec, policy: AccessPolicy | None) -> None:
    """Of models that are known to be in reach."""
    for tag, network in spec.networks.items():
        if policy and (op := op_with_code(network.model)):
            _require_code_root(tag, network.model, policy, f"its op {op}")


def _require_code_root(tag: str, model: str, policy: AccessPolicy, what: str) -> None:
    if policy.for_code().refusal(model):
        raise PolicyError(
            f"networks.{tag}.model: cannot use {model}: {what} can carry code, so the model must "
            "lie in a folder that the operator has named in SKERRY_CODE_ROOTS"
        )


def _keep_uploads(database: Database, spec: JobSpec) -> None:
    uploads.keep_named(database, [*spec.inputs, *map(file_of, spec.values.values())])


def _check(spec: JobSpec, graph: IR, *, queued: bool) -> dict[str, str]:
    """Check all but the inputs. Returns the file of each value that has one."""
    if queued and ":" in spec.device:
        kind = parse_device(spec.device).kind
        raise JobError(f"device: a queued job goes to any worker of its kind, so say {kind}")
    check_pins(graph, spec.islands, parse_device(spec.device))
    for backend in (*spec.islands.values(), *(n.backend for n in spec.networks.values())):
        # Workers may have a plugin's backend that is unknown here, so only a near miss is refused.
        if backend and (
            not queued or get_close_matches(backend, [*RUNTIMES, "cpu", "opencl", "torch"])
        ):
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
    if spec.roles:
        plan_roles(graph, spec)
    return inputs.files


def pin(
    database: Database, spec: JobSpec, policy: AccessPolicy | None
) -> tuple[JobSpec, str, JobFiles]:
    """Check all but the inputs of a job for later, and store its models and value files.

    Returns the job with its graph as a digest, that graph's document, and the files.
    """
    check_access(spec, policy)
    _check_ops(spec, policy)
    graph = find_graph(database, spec)
    _keep_uploads(database, spec)
    value_files = _check(spec, graph, queued=True)
    with confined(policy):
        files = job_files.send(database, spec, value_files)
    return _with_digest(spec, graph), json_format.dumps(graph), files


def as_stored(database: Database, spec: JobSpec) -> JobSpec:
    """The job with its graph as a digest."""
    check_access(spec, None)
    return _with_digest(spec, find_graph(database, spec))


def roles_for(database: Database, spec: JobSpec) -> dict[str, Role]:
    """Of a job that `pin` has checked. What has broken since is for the worker to report."""
    try:
        return plan_roles(find_graph(database, spec), spec)
    except (GraphError, JobError):
        return {}


def checked_roles(database: Database, spec: JobSpec) -> dict[str, Role]:
    """Of a job of `skerry run` that is yet to be submitted."""
    graph = find_graph(database, spec)
    _check(spec, graph, queued=False)
    return plan_roles(graph, spec)


def _with_digest(spec: JobSpec, graph: IR) -> JobSpec:
    return spec.model_copy(update={"graph": json_format.digest(graph)})


def retry(database: Database, job_id: str, policy: AccessPolicy | None = None) -> Job:
    """Queue a job of the service again. If no item has succeeded, its models are read anew."""
    job, files = jobs.get(database, job_id), None
    if policy and not job.local:
        _check_programs(jobs.spec_of(database, job_id), policy)
    if job.state.ended and not job.local and not job.counts.ok:
        policy = policy or jobs.policy_of(database, job_id)
        # Where the originals are gone or out of reach, the stored copies still serve.
        with suppress(JobError), confined(policy):
            spec = jobs.spec_of(database, job_id)
            check_access(spec, policy)
            _check_ops(spec, policy)
            value_files = plan_inputs(find_graph(database, spec), spec).files
            files = job_files.send(database, spec, value_files)
    return control.retry(database, job_id, files=files, policy=policy)


def find_graph(database: Database, spec: JobSpec) -> IR:
    if isinstance(spec.graph, dict):
        return json_format.from_document(spec.graph)
    if spec.graph.startswith("sha256:"):
        return ir_of(load_graph(graphs.document(database, spec.graph)))
    return ir_of(load_graph(spec.graph))
