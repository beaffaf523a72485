"""Checks a job, without loading any runtime, and stores it."""

from pathlib import Path

from skerry.errors import JobError
from skerry.records import Job
from skerry.spec import JobSpec
from skerry.storage import graphs, jobs
from skerry.storage.database import Database
from skerry.validation import quote, suggest
from skerry.worker.backends import check_runtime
from skerry.worker.graph import json_format
from skerry.worker.graph.builder import ir_of, load_graph
from skerry.worker.graph.compiler import check
from skerry.worker.graph.ir import IR
from skerry.worker.job_inputs import media_shapes
from skerry.worker.media.sources import check_inputs


def submit(database: Database, spec: JobSpec, *, queue: str | None) -> Job:
    """Accept a job whose paths are absolute. With no `queue`, the caller runs it itself."""
    graph = _find_graph(database, spec)
    checked = check(graph, spec.networks, media_shapes(graph))
    tags = {node.network.tag for node in checked.nodes if node.network is not None}
    for tag, network in spec.networks.items():
        if tag not in tags:
            raise JobError(f"networks: the graph has no tag {quote(tag)}{suggest(tag, tags)}")
        if network.backend:
            check_runtime(network.backend)
        if not Path(network.model).is_file():
            raise JobError(f"networks.{tag}.model: there is no file {network.model}")
    check_inputs(spec.inputs)
    stored = spec.model_copy(update={"graph": json_format.digest(graph)})
    return jobs.create(database, stored, json_format.dumps(graph), queue=queue)


def _find_graph(database: Database, spec: JobSpec) -> IR:
    if isinstance(spec.graph, dict):
        return json_format.from_document(spec.graph)
    if spec.graph.startswith("sha256:"):
        return ir_of(load_graph(graphs.document(database, spec.graph)))
    return ir_of(load_graph(spec.graph))
