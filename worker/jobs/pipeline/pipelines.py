"""Compiles each job's graph from the database, and keeps it warm across chunks and jobs."""

import gc
import hashlib
import json
import marshal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from skerry._internal import caches
from skerry._internal.gc_freeze import frozen_objects
from skerry._internal.validation import quote
from skerry._internal.version import __version__
from skerry.errors import JobError, ModelError
from skerry.schema.job import JobSpec, Network, file_of
from skerry.schema.media_options import MediaOptions
from skerry.schema.records import ResolvedNetwork
from skerry.storage.blobs import graphs
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.queue.leases import Lease, resolved
from skerry.storage.results import plans
from skerry.worker.backends import Context
from skerry.worker.backends.calibration import wants_int8, with_models
from skerry.worker.backends.inference.runtime import Runtime
from skerry.worker.compile import Loader
from skerry.worker.graph.builder import ir_of, load_graph
from skerry.worker.graph.execution.compiled import (
    Batcher,
    CompiledGraph,
    latest_plan,
    media_for,
    plan_of,
    stages_of,
)
from skerry.worker.graph.execution.executor import Member, Stamp
from skerry.worker.graph.ir.graph import IR
from skerry.worker.graph.ir.values import Value
from skerry.worker.graph.passes.resolution import Demand
from skerry.worker.graph.passes.stages import Part
from skerry.worker.graph.viz.overview import overview
from skerry.worker.jobs.pipeline import job_files
from skerry.worker.jobs.pipeline.code_versions import code_digest, note_code
from skerry.worker.jobs.pipeline.fast_decoding import for_fast_decoding
from skerry.worker.jobs.pipeline.job_calibration import JobCalibration, Uncalibrated, calibrated_in
from skerry.worker.jobs.pipeline.job_inputs import JobInputs, plan_inputs, read_values
from skerry.worker.jobs.pipeline.job_models import JobModels, Obtained
from skerry.worker.machine.memory import release_freed_memory
from skerry.worker.media.items import Item
from skerry.worker.models.files import file_digest, locate
from skerry.worker.plugins.loading import load_plugins

MAX_WARM = 4


@dataclass(frozen=True, eq=False)
class Stage:
    """A part of a graph with state, compiled."""

    part: Part
    batcher: Batcher
    is_last: bool  # Then it writes the rows. The others store values.
    code: str  # As in `Pipeline.libraries`, but only of what its outputs come from.

    @cached_property
    def reads(self) -> set[str]:
        """The values that its outputs come from."""
        upstream = self.part.upstream
        return {*upstream.outputs.values()}.union(*(node.reads for node in upstream.nodes))


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A job's compiled graph, and the facts about it that go with each result."""

    run: CompiledGraph
    outputs: dict[str, Value]
    deserialized: bool
    networks: dict[str, Any]
    libraries: dict[str, str]  # Versions, and as "code" the digest of all the code that computes.
    plugins: dict[str, str]  # The version of each that is loaded, be it used or not.
    media: str
    media_kind: Value
    values: dict[str, Any]
    demand: Demand | None  # Under `decode: fast`.
    batcher: Batcher
    inputs: JobInputs
    # A graph with state runs whole on a photo, and in these stages on a source of several frames.
    stages: Mapping[str, Stage] = field(default_factory=dict)
    whole_plan: IR | None = None  # What to show of a graph that has only run in stages.
    stage: Stage | None = None  # The one that runs, if it is not the whole graph.

    def at(self, stage: str | None) -> "Pipeline":
        if stage is None:
            return self
        if stage not in self.stages:
            raise JobError(f"the graph has no {stage} stage here, as it had when the job began")
        return replace(self, stage=self.stages[stage], batcher=self.stages[stage].batcher)

    @property
    def stores_values(self) -> bool:
        return self.stage is not None and not self.stage.is_last

    def __call__(self, item: Item) -> dict[str, Any]:
        """A batch of one, whose error is raised."""
        (outputs,) = self.many([item])
        if isinstance(outputs, Exception):
            raise outputs
        return outputs

    def many(self, items: Sequence[Item]) -> list[dict[str, Any] | Exception]:
        """Each item's outputs, or the error that it met."""
        try:
            inputs = [*map(self._inputs, items)]
        except Exception as error:  # An item does not fit the input, and fails alone.
            return [error] if len(items) == 1 else [self.many([item])[0] for item in items]
        return self.batcher.run(inputs)

    def admit(self, item: Item) -> Member:
        """For a caller that drives the executor itself."""
        try:
            return self.batcher.admit(*self._inputs(item))
        except Exception as error:
            return Member().fail(error)

    def _inputs(self, item: Item) -> tuple[Stamp, dict[str, Any]]:
        if self.stages:
            return self._inputs_with_state(item)
        inputs = {**self.values, self.media: media_for(self.media_kind, item)}
        if self.inputs.columns:
            inputs |= self.inputs.own_values(item.columns)
        if self.demand and self.demand.measurers:
            inputs |= self.demand.measures(*item.size)
        return Stamp(item.index, item.moment), inputs

    def _inputs_with_state(self, item: Item) -> tuple[Stamp, dict[str, Any]]:
        part = self.stage.part if self.stage else None
        inputs = self.values | self.inputs.own_values(item.columns) | dict(item.carried or {})
        size: Any = item.original if part and not part.decodes else item.size
        if part is None or part.decodes:
            inputs[self.media] = media_for(self.media_kind, item)
        if self.demand and self.demand.measurers:
            inputs |= self.demand.measures(*size)
        if part:
            inputs = {name: data for name, data in inputs.items() if name in part.graph.inputs}
        return Stamp(item.index, item.moment, size if size and size[0] else None), inputs


class Pipelines:
    def __init__(self, database: Database, context: Context, plugins: Sequence[str]) -> None:
        self.database, self.context, self.plugins = database, context, plugins
        self._warm: dict[Pipeline, set[str]] = {}  # Each with the keys that it answers to.
        self._holds: dict[Pipeline, caches.Hold] = {}  # On the cached files of the warm ones.
        self._uncalibrated: dict[str, Uncalibrated] = {}  # That of the last job at int8.
        self._obtained: dict[tuple[str, ...], Obtained] = {}  # For the last few jobs.
        self._drawn: object = None  # The last job, with its networks, whose plan was found stored.
        self._svg: tuple[IR, str] | None = None  # The last that was drawn. Small jobs share it.
        note_code(context)

    def for_job(
        self,
        lease: Lease,
        spec: JobSpec,
        note: Callable[[str, float], None] = lambda *_: None,
        stopped: Callable[[], bool] = lambda: False,
    ) -> Pipeline:
        """The first worker to get here fixes the backends and precisions for the whole job."""
        with caches.holding() as hold:
            pipeline, calibrated = self._for_job(lease, spec, note, stopped)
        self._holds[pipeline] = hold
        return _named(pipeline, spec, calibrated)

    def _for_job(
        self,
        lease: Lease,
        spec: JobSpec,
        note: Callable[[str, float], None],
        stopped: Callable[[], bool],
    ) -> tuple[Pipeline, dict[str, dict[str, str]]]:
        given = spec
        copies = job_files.receive(self.database, lease.job_id, self.context.cache)
        spec = job_files.with_copies(given, copies)
        made = self._obtain(
            JobModels(self.database, self.context.cache, lease, note, stopped), spec
        )
        spec = spec.model_copy(update={"networks": spec.networks | made.networks})
        fixed, plugins = lease.job.networks, load_plugins(self.plugins)
        int8 = JobCalibration(self.database, self.context, lease, spec, note, stopped, plugins)
        if fixed is None:
            calibrated = int8.settle(self._to_calibrate(int8)) if wants_int8(spec.networks) else {}
            networks = with_models(spec.networks, int8.fetch(calibrated))
            digests = {tag: self._digest(network) for tag, network in networks.items()}
            pipeline = self._get(spec, networks, digests)
            proposed = _named(pipeline, given, made.by_source(calibrated)).networks
            fixed = resolved(jobs.fix_networks(self.database, lease.job_id, proposed))
        calibrated = calibrated_in(fixed)
        for tag, source in made.sources.items():
            if fixed[tag].digest != source:
                raise _changed(tag, fixed[tag])
            loaded = self._digest(spec.networks[tag])
            fixed = {**fixed, tag: fixed[tag].model_copy(update={"digest": loaded})}
        spec = spec.model_copy(
            update={"networks": with_models(spec.networks, int8.fetch(calibrated))}
        )
        pipeline = self._get(spec, *_as_fixed(spec, fixed))
        for tag, network in fixed.items():
            if pipeline.networks[tag]["digest"] != _digest_run(network):
                raise _changed(tag, network)
        return pipeline, made.by_source(calibrated)

    def _obtain(self, models: JobModels, spec: JobSpec) -> Obtained:
        """Once for each job, and not for each chunk."""
        key = models.lease.job_id, *(network.model for network in spec.networks.values())
        made = self._obtained.pop(key, None)
        self._obtained[key] = made = made if made and made.is_here else models.obtain(spec.networks)
        if len(self._obtained) > MAX_WARM:
            del self._obtained[next(iter(self._obtained))]
        return made

    def keep_plan(self, lease: Lease, pipeline: Pipeline) -> None:
        """Store how an item of this chunk ran, unless the job has a plan with these networks."""
        drawn = lease.job_id, pipeline.networks
        if drawn == self._drawn or plans.is_kept(self.database, *drawn):
            self._drawn = drawn
        elif plan := latest_plan(pipeline.run) or pipeline.whole_plan:
            islands = [
                {"name": i.name, "backend": i.backend, "nodes": [node.name for node in i.nodes]}
                for i in plan.islands
            ]
            if self._svg is None or self._svg[0] is not plan:
                self._svg = plan, overview(plan)
            plans.keep(self.database, lease.job_id, pipeline.networks, self._svg[1], islands)

    def _to_calibrate(self, int8: JobCalibration) -> Uncalibrated:
        spec = int8.spec
        digests = {tag: self._digest(network) for tag, network in spec.networks.items()}
        media = spec.model_dump_json(include=set(MediaOptions.model_fields))
        if (key := _key(spec, spec.networks, digests) + media) not in self._uncalibrated:
            self._uncalibrated = {key: int8.uncalibrated()}
        return self._uncalibrated[key]

    def _get(
        self, spec: JobSpec, networks: dict[str, Network], digests: dict[str, str]
    ) -> Pipeline:
        key = _key(spec, networks, digests)
        pipeline = next((warm for warm, keys in self._warm.items() if key in keys), None)
        if pipeline is None:
            if len(self._warm) == MAX_WARM:
                self._holds.pop(next(iter(self._warm)), None)
                del self._warm[next(iter(self._warm))]
                gc.unfreeze()
            with frozen_objects():  # PyTorch has a million, and a search of them takes 0.3 s.
                try:
                    pipeline = self._compile(spec, networks)
                finally:
                    gc.collect()
            release_freed_memory()
            fixed, found = _as_fixed(spec, resolved(pipeline.networks))
            self._warm[pipeline] = {_key(spec, networks, found), _key(spec, fixed, found)}
        self._warm[pipeline] = self._warm.pop(pipeline)  # Last is most recent.
        return pipeline

    def _compile(self, spec: JobSpec, networks: dict[str, Network]) -> Pipeline:
        graph = ir_of(load_graph(graphs.document(self.database, str(spec.graph))))
        return build_pipeline(graph, spec, networks, self.context, self.plugins)

    def _digest(self, network: Network) -> str:
        try:
            return locate(network.model).digest
        except ModelError:
            return ""  # Compiling meets the same fault, and names the node.


def build_pipeline(
    graph: IR,
    spec: JobSpec,
    networks: dict[str, Network],
    context: Context,
    plugin_names: Sequence[str],
) -> Pipeline:
    plugins, stored = load_plugins(plugin_names), graph
    loader = Loader(context)
    target = loader.target(graph, networks, spec.islands, spec.lower)
    inputs = plan_inputs(graph, spec)
    files = read_values(graph, inputs)
    shapes = {name: graph.inputs[name].describe(data) for name, data in files.items()}
    demand = None
    if spec.decode == "fast":
        known = inputs.shapes | shapes
        graph, demand = for_fast_decoding(graph, target.models, known, inputs.media)
    compiled = CompiledGraph(graph, target)
    # What fails for an image of unknown size fails the job, once, instead of every item.
    plan = plan_of(compiled, inputs.shapes | shapes)
    libraries = {
        "skerry": __version__,
        "numpy": np.__version__,
        "opencv": cv2.__version__,
    }
    chosen = {}
    for tag, model in loader.models.items():
        runtime = loader.backends[model.backend]
        assert isinstance(runtime, Runtime)
        libraries[runtime.name] = runtime.version
        chosen[tag] = ResolvedNetwork(
            model=model.network.model,
            digest=model.file.digest,
            backend=model.backend,
            device=model.engine.device,
            precision=model.engine.precision,
        ).model_dump()
    backends = [*(model.backend for model in loader.models.values()), *spec.islands.values()]
    libraries["code"] = code_digest(stored, backends, context, plugins)
    outputs = {output: plan.shapes[name] for output, name in plan.outputs.items()}
    stages: dict[str, Stage] = {}
    for part, run in (parts := stages_of(compiled, plan, inputs.media)):
        names = {node.name for node in part.upstream.nodes}
        its = replace(stored, nodes=tuple(node for node in stored.nodes if node.name in names))
        batcher = Batcher(run, inputs.media, part.carried)
        code = code_digest(its, backends, context, plugins)
        stages[part.name] = Stage(part, batcher, part is parts[-1][0], code)
    return Pipeline(
        compiled,
        outputs,
        plan.deserialized,
        chosen,
        libraries,
        {name: plugin.version for name, plugin in plugins.items()},
        inputs.media,
        graph.inputs[inputs.media],
        inputs.values | files,
        demand,
        Batcher(compiled, inputs.media),
        inputs,
        stages,
        plan if stages else None,
    )


def _named(pipeline: Pipeline, spec: JobSpec, calibrated: dict[str, dict[str, str]]) -> Pipeline:
    """Results name each model as the job did, and not by this machine's copy."""
    networks = {
        tag: network | {"model": spec.networks[tag].model} | calibrated.get(tag, {})
        for tag, network in pipeline.networks.items()
    }
    return replace(pipeline, networks=networks)


def _changed(tag: str, network: ResolvedNetwork) -> ModelError:
    return ModelError(f"network {quote(tag)}: {network.model} has changed since the job began")


def _as_fixed(
    spec: JobSpec, fixed: Mapping[str, ResolvedNetwork]
) -> tuple[dict[str, Network], dict[str, str]]:
    networks = {
        tag: spec.networks[tag].model_copy(
            update={"backend": network.backend, "precision": network.precision}
        )
        for tag, network in fixed.items()
    }
    return networks, {tag: _digest_run(network) for tag, network in fixed.items()}


def _digest_run(network: ResolvedNetwork) -> str:
    """Of the file that is loaded."""
    return network.calibration or network.digest


def _content_of(file: str) -> str:
    try:
        return file_digest(Path(file)) if Path(file).is_file() else ""
    except (OSError, ValueError):
        return ""  # Compiling meets the same fault, and names the value.


def _constants_digest(network: Network) -> str:
    """Encoded words may be a million numbers, which JSON would take a second to spell."""
    return hashlib.sha256(marshal.dumps(network.constants, 2)).hexdigest()


def _key(spec: JobSpec, networks: dict[str, Network], digests: dict[str, str]) -> str:
    bound = {
        tag: (network.model_dump(exclude={"constants"}), _constants_digest(network), digests[tag])
        for tag, network in networks.items()
    }
    files = [file_of(value) for value in spec.values.values()]
    stamps = [_content_of(file) for file in files if file]
    chosen = spec.model_dump(include={"graph", "values", "islands", "lower", "images", "decode"})
    return json.dumps([chosen, bound, stamps], sort_keys=True)
