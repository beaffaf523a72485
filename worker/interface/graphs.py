"""Checks and describes a job's graph, without loading any runtime."""

import re
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Self

from skerry._internal.validation import quote, suggest
from skerry.access.policy import AccessPolicy, confined
from skerry.errors import JobError, ModelError
from skerry.schema.detections import Role
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.schema.uploads import DIGEST
from skerry.storage.blobs import graphs, uploads
from skerry.storage.blobs.files import JobFiles
from skerry.storage.db.database import Database
from skerry.worker.backends import backend_names, check_backend
from skerry.worker.backends.placement import check_pins
from skerry.worker.graph.builder import ir_of, load_graph, with_bindings
from skerry.worker.graph.compiler import check_for_workers
from skerry.worker.graph.ir.graph import IR
from skerry.worker.graph.serde import json_format
from skerry.worker.jobs.pipeline import job_files
from skerry.worker.jobs.pipeline.job_inputs import plan_inputs, plan_roles
from skerry.worker.models.files import check_location

_MAX_DRAWN_BYTES = 4 * 2**20  # Parsing holds the interpreter's lock, and so every other request.


@contextmanager
def uploaded_models(database: Database, given: Iterable[str]) -> Iterator[dict[str, str]]:
    """For each model that is given by its digest, the path of a copy to read its metadata from."""
    with ExitStack() as stack:
        copies = {}
        for digest in {model for model in given if model.startswith("sha256:")}:
            if not (
                re.fullmatch(DIGEST, digest) and (parts := uploads.keep_model(database, digest))
            ):
                raise JobError(f"there is no model {quote(digest)}. Send it to POST /v1/models")
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="skerry-model-")))
            folder = job_files.copy_here(database, digest, parts, scratch.resolve())
            name = job_files.IR_NAME if job_files.IR_NAME in parts else job_files.ONNX_NAME
            copies[digest] = str(folder / name)
        yield copies


class JobGraph:
    """A graph, for a caller that does not look inside it."""

    def __init__(self, graph: IR) -> None:
        self._graph = graph

    @classmethod
    def of(cls, database: Database, spec: JobSpec) -> Self:
        """The graph that a job holds, or names by its digest or its file."""
        if isinstance(spec.graph, dict):
            return cls(json_format.from_document(spec.graph))
        assert spec.graph is not None, "a task is resolved first"
        if spec.graph.startswith("sha256:"):
            return cls(ir_of(load_graph(graphs.document(database, spec.graph))))
        return cls(ir_of(load_graph(spec.graph)))

    @classmethod
    def uploaded(cls, body: Path) -> Self:
        """From a temporary file, whose name is left out of errors."""
        with body.open("rb") as file:
            return cls(ir_of(load_graph(file.read(json_format.MAX_BYTES + 1))))

    @cached_property
    def digest(self) -> str:
        return json_format.digest(self._graph)

    @property
    def document(self) -> str:
        return json_format.dumps(self._graph)

    @property
    def output_names(self) -> Collection[str]:
        return self._graph.outputs.keys()

    def bind(self, spec: JobSpec) -> JobSpec:
        return with_bindings(spec, self._graph)

    def roles(self, spec: JobSpec) -> dict[str, Role]:
        return plan_roles(self._graph, spec)

    def check(self, spec: JobSpec, *, queued: bool) -> None:
        """Check all but the inputs. A `queued` job may run on another machine."""
        graph = self._graph
        if queued and ":" in spec.device:
            kind = parse_device(spec.device).kind
            raise JobError(f"device: a queued job goes to any worker of its kind, so say {kind}")
        check_pins(graph, spec.islands, parse_device(spec.device))
        for backend in (*spec.islands.values(), *(n.backend for n in spec.networks.values())):
            # Workers may have a plugin's backend, so only a near miss is refused.
            if backend and (not queued or get_close_matches(backend, backend_names())):
                check_backend(backend)
        tags = check_for_workers(graph, spec.networks, plan_inputs(graph, spec).shapes)
        for tag, network in spec.networks.items():
            if tag not in tags:
                raise JobError(f"networks: the graph has no tag {quote(tag)}{suggest(tag, tags)}")
            try:
                check_location(network.model, repository=network.part is not None)
            except ModelError as error:
                raise JobError(f"networks.{tag}.model: {error}") from None
        if spec.roles:
            plan_roles(graph, spec)

    def store_files(
        self, database: Database, spec: JobSpec, policy: AccessPolicy | None
    ) -> JobFiles:
        """Copy the job's models and value files to where every worker finds them."""
        value_files = plan_inputs(self._graph, spec).files
        with confined(policy):
            return job_files.send(database, spec, value_files)


def current_code(
    settings: Settings, database: Database, spec: JobSpec, backends: Iterable[str]
) -> str | None:
    """The digest of its code that a worker would now record in a stored job's rows."""
    from skerry.worker.compile import make_context
    from skerry.worker.jobs.pipeline.code_versions import code_digest
    from skerry.worker.plugins.loading import load_plugins

    plugins = load_plugins(settings.plugins)
    graph = ir_of(load_graph(graphs.document(database, str(spec.graph))))
    context = make_context(settings, parse_device(spec.device), 1)
    return code_digest(graph, [*backends, *spec.islands.values()], context, plugins)


def svg_of(database: Database, digest: str) -> str:
    """A stored graph as it was written."""
    from skerry.worker.graph.viz.overview import notice, overview

    document = graphs.document(database, digest)
    if len(document) > _MAX_DRAWN_BYTES:
        return notice("A large graph", "It is drawn once a worker has run it.")
    return overview(json_format.loads(document))
