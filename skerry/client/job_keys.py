"""A job as a Python caller describes it."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from skerry._internal.validation import check_idempotency_key
from skerry.client.input_tables import Table, as_manifest
from skerry.errors import GraphError, JobError
from skerry.schema.detections import Role
from skerry.schema.job import Decoding, JobSpec, Lowering, Network
from skerry.tasks.registry import task_named
from skerry.worker.graph.builder import Graph
from skerry.worker.graph.serde import json_format

Location = str | os.PathLike[str]
Input = Location | Mapping[str, Any]
Inputs = Input | Sequence[Input] | Table


class JobKeys(TypedDict, total=False):
    """A job file's keys. None leaves one as it is."""

    name: str | None
    model: Location | None
    options: Mapping[str, Any] | None
    include: str | Sequence[str] | None
    exclude: str | Sequence[str] | None
    path_column: str | None
    encoding: str | None
    device: str | None
    islands: Mapping[str, str] | None
    lower: Lowering | None
    decode: Decoding | None
    networks: Mapping[str, Network | Location | Mapping[str, Any]] | None
    values: Mapping[str, Any] | None
    roles: Mapping[str, Role | None] | None
    images: Mapping[str, Any] | None
    video: Mapping[str, Any] | None
    max_megapixels: float | None
    priority: int | None
    max_failure_rate: float | None
    item_timeout: float | None
    metadata: Mapping[str, Any] | None
    force: bool | None
    webhook: str | None
    expect: Mapping[str, Any] | None
    export: Location | Mapping[str, Any] | None


def describe(
    job: Location | Graph | Mapping[str, Any],
    changes: Mapping[str, Any],
    kind: type[JobSpec] = JobSpec,
) -> JobSpec:
    """The job with its paths absolute."""
    if isinstance(job, Graph) or (isinstance(job, str) and job.startswith("sha256:")):
        fields: dict[str, Any] = {"graph": job}
    elif isinstance(job, str) and (task := task_named(job)):
        fields = {"task": task}
    elif not isinstance(job, str | os.PathLike | Mapping):
        raise JobError(
            f"a job is a task's name, a Graph, a file or a dict, got {type(job).__name__}. Put "
            'your own steps in a graph: skerry.Graph([image], {"result": step(image)})'
        )
    else:
        fields = dict(job if isinstance(job, Mapping) else JobSpec.load(Path(job)))
    if changes.get("inputs") is not None:
        fields.pop("from_jobs", None)
    fields |= {key: value for key, value in changes.items() if value is not None}
    if isinstance(fields.get("inputs"), Table):
        fields["inputs"] = as_manifest(fields["inputs"], fields.get("path_column"))
    if isinstance(fields.get("graph"), Graph):
        fields["graph"] = json.loads(fields["graph"].to_json())
    return kind.parse(fields).anchored(Path.cwd())


def idempotency_headers(key: str, spec: JobSpec) -> dict[str, str]:
    """The job is known by its own paths, since what was uploaded for them may change or go."""
    headers = {"Idempotency-Key": check_idempotency_key(key)}
    with suppress(GraphError):  # The service has the last word on a graph.
        if isinstance(spec.graph, dict):
            digest = json_format.digest(json_format.from_document(spec.graph))
            spec = spec.model_copy(update={"graph": digest})
        if spec.graph is None or str(spec.graph).startswith("sha256:"):
            headers["Idempotency-Fingerprint"] = spec.fingerprint()
    return headers
