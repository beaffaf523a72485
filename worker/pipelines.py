"""Compiles each job's graph from the database, and keeps it warm across chunks and jobs."""

import json
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

import skerry
from skerry.errors import ModelError
from skerry.records import ResolvedNetwork
from skerry.spec import JobSpec, Network
from skerry.storage import graphs, jobs
from skerry.storage.chunks import Lease
from skerry.storage.database import Database
from skerry.validation import quote
from skerry.worker.api import Loader
from skerry.worker.backends import Context
from skerry.worker.backends.inference.model_files import locate
from skerry.worker.backends.inference.runtime import Runtime
from skerry.worker.graph.builder import ir_of, load_graph
from skerry.worker.graph.compiler import CompiledGraph, plan_of
from skerry.worker.graph.values import Value
from skerry.worker.job_inputs import media_shapes

MAX_WARM = 4


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A job's compiled graph, and the facts about it that go with each result."""

    run: CompiledGraph
    outputs: dict[str, Value]
    deserialized: bool
    networks: dict[str, Any]
    libraries: dict[str, str]


class Pipelines:
    def __init__(self, database: Database, context: Context) -> None:
        self.database, self.context = database, context
        self._warm: dict[Pipeline, set[str]] = {}  # Each with the keys that it answers to.

    def for_job(self, lease: Lease, spec: JobSpec) -> Pipeline:
        """The first worker to get here fixes the backends and precisions for the whole job."""
        fixed = lease.networks
        if fixed is None:
            digests = {tag: _digest(network) for tag, network in spec.networks.items()}
            pipeline = self._get(spec, spec.networks, digests)
            fixed = jobs.fix_networks(self.database, lease.job_id, pipeline.networks)
        pipeline = self._get(spec, *_as_fixed(spec, fixed))
        for tag, network in fixed.items():
            if pipeline.networks[tag]["digest"] != network["digest"]:
                raise ModelError(
                    f"network {quote(tag)}: {network['model']} has changed since the job began"
                )
        return pipeline

    def _get(
        self, spec: JobSpec, networks: dict[str, Network], digests: dict[str, str]
    ) -> Pipeline:
        key = _key(spec, networks, digests)
        pipeline = next((warm for warm, keys in self._warm.items() if key in keys), None)
        if pipeline is None:
            if len(self._warm) == MAX_WARM:
                del self._warm[next(iter(self._warm))]
            pipeline = self._compile(spec, networks)
            resolved, found = _as_fixed(spec, pipeline.networks)
            self._warm[pipeline] = {_key(spec, networks, found), _key(spec, resolved, found)}
        self._warm[pipeline] = self._warm.pop(pipeline)  # Last is most recent.
        return pipeline

    def _compile(self, spec: JobSpec, networks: dict[str, Network]) -> Pipeline:
        graph = ir_of(load_graph(graphs.document(self.database, str(spec.graph))))
        loader = Loader(self.context)
        compiled = CompiledGraph(graph, loader.target(graph, networks))
        # What fails for a picture of unknown size fails the job, once, instead of every item.
        plan = plan_of(compiled, media_shapes(graph))
        libraries = {
            "skerry": skerry.__version__,
            "numpy": np.__version__,
            "opencv": cv2.__version__,
        }
        resolved = {}
        for tag, model in loader.models.items():
            runtime = loader.backends[model.backend]
            assert isinstance(runtime, Runtime)
            libraries[runtime.name] = runtime.version
            resolved[tag] = ResolvedNetwork(
                model=model.network.model,
                digest=model.file.digest,
                backend=model.backend,
                precision=model.engine.precision,
            ).model_dump()
        outputs = {output: plan.shapes[name] for output, name in plan.outputs.items()}
        return Pipeline(compiled, outputs, plan.deserialized, resolved, libraries)


def _digest(network: Network) -> str:
    try:
        return locate(network.model).digest
    except ModelError:
        return ""  # Compiling meets the same fault, and names the node.


def _as_fixed(spec: JobSpec, fixed: dict[str, Any]) -> tuple[dict[str, Network], dict[str, str]]:
    networks = {
        tag: spec.networks[tag].model_copy(
            update={"backend": network["backend"], "precision": network["precision"]}
        )
        for tag, network in fixed.items()
    }
    return networks, {tag: network["digest"] for tag, network in fixed.items()}


def _key(spec: JobSpec, networks: dict[str, Network], digests: dict[str, str]) -> str:
    bound = {tag: (network.model_dump(), digests[tag]) for tag, network in networks.items()}
    return json.dumps([spec.graph, bound], sort_keys=True)
