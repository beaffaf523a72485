"""Checks a job, without loading any runtime, and stores it."""

import json
import re
from contextlib import suppress
from pathlib import Path

from skerry._internal.validation import check_idempotency_key
from skerry.access.policy import AccessPolicy, confined, require
from skerry.access.urls import is_remote, redacted
from skerry.errors import GraphError, JobError, PolicyError
from skerry.scheduler.jobs.chaining import check_chained
from skerry.scheduler.jobs.export_checks import check_export
from skerry.schema.detections import Role
from skerry.schema.job import JobSpec, file_of, label_file
from skerry.schema.records import Job
from skerry.storage.blobs import uploads
from skerry.storage.blobs.files import JobFiles
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.jobs.jobs import Key
from skerry.storage.queue import control
from skerry.worker.interface import models
from skerry.worker.interface.graphs import JobGraph, uploaded_models
from skerry.worker.interface.inputs import check_inputs, location_of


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

    With a `policy`, the job is held to it here, in its listing and on the workers.
    """
    graph, key = _graph_of(database, spec, policy) if spec.graph else None, None
    if idempotency_key is not None:  # Before the checks: the first job's files may be gone by now.
        asked = _with_digest(spec, graph) if graph else spec
        key = Key.of(check_idempotency_key(idempotency_key), asked, fingerprint)
        with database.read() as connection:
            first = key.holder(connection)
        if first is not None:
            return jobs.get(database, first)
    spec, graph = complete(database, spec, policy, graph, here=queue is None)
    models.check_ops(spec, policy)
    _keep_uploads(database, spec)
    graph.check(spec, queued=queue is not None)
    with confined(policy):
        check_inputs(spec)
    check_chained(database, spec)
    roles = graph.roles(spec)
    check_export(spec, roles, policy)
    files = None if queue is None else graph.store_files(database, spec, policy)
    stored, document = _with_digest(spec, graph), graph.document
    return jobs.create(
        database, stored, document, queue=queue, key=key, files=files, policy=policy, roles=roles
    )


def complete(
    database: Database,
    spec: JobSpec,
    policy: AccessPolicy | None,
    graph: JobGraph | None = None,
    *,
    here: bool = False,
) -> tuple[JobSpec, JobGraph]:
    """Resolve a job's task and add its graph's default bindings, all within the policy.

    A stored job never comes here again, so no later default or revision changes its models.
    `here` means that this machine is to run it, and so must be able to get them.
    """
    if spec.graph is None:
        spec = _resolve_task(database, spec, policy)
    graph = graph or _graph_of(database, spec, policy)
    with confined(policy):
        spec = graph.bind(spec)
    check_access(spec, policy)
    with confined(policy):
        return models.pinned(spec, here=here), graph


def _graph_of(database: Database, spec: JobSpec, policy: AccessPolicy | None) -> JobGraph:
    check_access(JobSpec(graph=spec.graph), policy)
    return JobGraph.of(database, spec)


def _resolve_task(database: Database, spec: JobSpec, policy: AccessPolicy | None) -> JobSpec:
    from skerry.tasks.jobs import named_models, resolved

    named = named_models(spec)
    check_access(spec.model_copy(update={"networks": named}), policy)
    with uploaded_models(database, (each.model for each in named.values())) as copies:
        folders = (str(Path(copy).parent) for copy in copies.values())
        with confined(policy and policy.model_copy(update={"roots": (*policy.roots, *folders)})):
            return resolved(spec, copies)


def check_access(spec: JobSpec, policy: AccessPolicy | None) -> None:
    """Refuse a job that names something outside the policy, without reading any file."""
    files = {"graph": spec.graph if isinstance(spec.graph, str) else None}
    files |= {"options.labels": label_file(spec.options.get("labels"))}
    files |= {f"values.{name}": file_of(value) for name, value in spec.values.items()}
    for field, file in files.items():
        if file and is_remote(file) and not file.startswith("upload://"):
            raise JobError(f"{field}: give a file's path, not the URL {redacted(file)}")
    if policy is None:
        return
    if (
        policy.max_priority is not None
        and spec.priority > policy.max_priority
        and "priority" in spec.model_fields_set
    ):
        raise PolicyError(
            f"priority: the project {policy.project} may give at most {policy.max_priority}, "
            f"got {spec.priority}"
        )
    files |= models.check_networks(spec, policy)
    if spec.webhook and (reason := policy.refusal(spec.webhook)):
        raise PolicyError(f"webhook: {reason}")  # Without the URL, whose path is often a secret.
    with confined(policy):
        for field, file in files.items():
            if file and not re.fullmatch(r"sha256:\w*", file):
                require(field, file)
        for location in spec.inputs:
            require("inputs", location_of(location))


def _keep_uploads(database: Database, spec: JobSpec) -> None:
    uploads.keep_named(database, [*spec.inputs, *map(file_of, spec.values.values())])


def pin(
    database: Database, spec: JobSpec, policy: AccessPolicy | None
) -> tuple[JobSpec, str, JobFiles]:
    """Check all but the inputs of a job for later, and store its models and value files.

    Returns the job with its graph as a digest, that graph's document, and the files.
    """
    spec, graph = complete(database, spec, policy)
    models.check_ops(spec, policy)
    _keep_uploads(database, spec)
    graph.check(spec, queued=True)
    files = graph.store_files(database, spec, policy)
    return _with_digest(spec, graph), graph.document, files


def as_stored(database: Database, spec: JobSpec) -> JobSpec:
    """The job with its graph as a digest."""
    return _with_digest(*complete(database, spec, None, here=True))


def roles_for(database: Database, spec: JobSpec) -> dict[str, Role]:
    """Of a job that `pin` has checked. What has broken since is for the worker to report."""
    try:
        return JobGraph.of(database, spec).roles(spec)
    except (GraphError, JobError):
        return {}


def roles_of(database: Database, document: str, spec: JobSpec) -> dict[str, Role]:
    """Of a job that `pin` has returned with this document, which is not stored yet."""
    return JobGraph.of(database, JobSpec(graph=json.loads(document))).roles(spec)


def checked_roles(database: Database, spec: JobSpec) -> dict[str, Role]:
    """Of a job of `skerry run` that is yet to be submitted."""
    graph = JobGraph.of(database, spec)
    graph.check(spec, queued=False)
    return graph.roles(spec)


def _with_digest(spec: JobSpec, graph: JobGraph) -> JobSpec:
    return spec.model_copy(update={"graph": graph.digest})


def retry(database: Database, job_id: str, policy: AccessPolicy | None = None) -> Job:
    """Queue a job of the service again. If no item has succeeded, its models are read anew."""
    job, files = jobs.get(database, job_id), None
    if policy and not job.local:
        models.check_programs(jobs.spec_of(database, job_id), policy)
    if job.state.ended and not job.local and not job.counts.ok:
        policy = policy or jobs.policy_of(database, job_id)
        # Where the originals are gone or not allowed, the stored copies still serve.
        with suppress(JobError), confined(policy):
            spec = jobs.spec_of(database, job_id)
            check_access(spec, policy)
            models.check_ops(spec, policy)
            files = JobGraph.of(database, spec).store_files(database, spec, policy)
    return control.retry(database, job_id, files=files, policy=policy)
