"""Embeds the words or the image of a search with the job's own model, on the CPU."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from skerry._internal.validation import quote
from skerry.access.policy import confined
from skerry.errors import MediaError, ModelError, UsageError
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec, Network
from skerry.schema.media_options import VideoOptions
from skerry.schema.records import Job
from skerry.schema.settings import Settings
from skerry.storage.blobs import graphs
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.queue import calibrations
from skerry.worker.backends.telemetry import import_silenced
from skerry.worker.compile import make_context
from skerry.worker.graph.builder import ir_of, load_graph
from skerry.worker.graph.passes.networks.binding import tags_of
from skerry.worker.graph.passes.shapes import restore_ops
from skerry.worker.graph.passes.simplify import drop_unused
from skerry.worker.interface.embedders import tag_of
from skerry.worker.jobs.pipeline import job_files
from skerry.worker.jobs.pipeline.job_inputs import takes_frames
from skerry.worker.jobs.pipeline.pipelines import build_pipeline
from skerry.worker.media.reading import MediaFile, naming
from skerry.worker.models.families import open_model
from skerry.worker.models.resolving import Made, make, needs_making, source_digest
from skerry.worker.models.text_side import THREADS, TextSide, has_text_side
from skerry.worker.plugins.loading import load_plugins


class JobEmbedder:
    """One embedding output of one job. What it returns can be called again and again."""

    def __init__(self, settings: Settings, database: Database, job_id: str, output: str) -> None:
        self._settings, self._database, self._output = settings, database, output
        self._job: Job = jobs.get(database, job_id)
        self._context = make_context(settings, parse_device("cpu"), THREADS)
        self._policy = jobs.policy_of(database, job_id)
        copies = job_files.receive(database, job_id, self._context.cache)
        self._given = jobs.spec_of(database, job_id)
        self._spec = job_files.with_copies(self._given, copies)

    def of_words(self) -> Callable[[str], Any]:
        tag = tag_of(self._database, self._job, self._output)
        problem = f"the output {quote(self._output)} of job {self._job.id} is no model's own, so it"
        if tag:
            problem = f"{self._job.networks[tag].model}, the model of job {self._job.id},"
            # A single file travels with its job alone, and its tokenizer stays where it was.
            for network in (self._spec.networks[tag], self._given.networks[tag]):
                with self._confined(network, tag):
                    if family := _with_text_side(network):
                        self._require_unchanged(tag, source_digest(network.model))
                        return TextSide(family, import_silenced("onnxruntime"))
        raise ModelError(
            f"{problem} has no text side, and cannot be searched by words. Search by an image with "
            "--like, or run `skerry run embed` with its default model"
        )

    def of_images(self) -> Callable[[bytes, str], Any]:
        load_plugins(self._settings.plugins)
        graph = ir_of(load_graph(graphs.document(self._database, self._job.graph)))
        graph = replace(graph, outputs={self._output: graph.outputs[self._output]})
        needed = drop_unused(restore_ops(graph))
        names = {node.name for node in needed.nodes}
        graph = replace(graph, nodes=tuple(node for node in graph.nodes if node.name in names))
        networks = {tag: self._network(tag) for tag in tags_of(needed)}
        spec = self._spec.model_copy(
            update={"islands": {}, "video": VideoOptions(), "decode": "exact"}
        )
        pipeline = build_pipeline(graph, spec, networks, self._context, self._settings.plugins)
        return partial(self._embed, pipeline, spec)

    def _embed(self, pipeline: Any, spec: JobSpec, data: bytes, name: str) -> Any:
        try:
            with naming(name), io.BytesIO(data) as file:
                frames = takes_frames(pipeline.media_kind, spec)
                item = next(MediaFile(file, spec).items(frames=frames))
        except MediaError as error:
            raise UsageError(f"like: {error}") from None
        return pipeline(item)[self._output]

    def _network(self, tag: str) -> Network:
        """As a plain file, with nothing set that needs the job's device or its calibration."""
        network = self._spec.networks[tag]
        with self._confined(network, tag):
            if needs_making(network):
                made = self._stored(tag, network) or make(network)
                self._require_unchanged(tag, made.source)
                network = made.bind(network)
            else:
                self._require_unchanged(tag, source_digest(network.model))
        plain: dict[str, Any] = {"precision": "f32"}
        if self._job.device != "cpu":
            plain |= {"backend": None, "options": {}, "providers": ()}
        return network.model_copy(update=plain)

    def _stored(self, tag: str, network: Network) -> Made | None:
        """What the job's first worker converted, so that this machine need not."""
        source = self._job.networks[tag].digest
        models = (
            each.models.get("model") for each in calibrations.of_job(self._database, self._job.id)
        )
        found = [model for model in models if model and model.get("digest") == source]
        if len(found) != 1 or network.words:
            return None
        folder = job_files.copy_here(
            self._database, network.model, found[0]["files"], self._context.cache
        )
        return Made(source, folder / found[0]["name"])

    def _confined(self, network: Network, tag: str) -> Any:
        """A copy lies in the state folder, and what it was made of was checked at submission."""
        return confined(self._policy if network.model == self._given.networks[tag].model else None)

    def _require_unchanged(self, tag: str, digest: str) -> None:
        if digest != (fixed := self._job.networks[tag]).digest:
            raise ModelError(
                f"{fixed.model} has changed since job {self._job.id} ran, so its vectors would not "
                "match. Put the model back, or run the job again"
            )


def _with_text_side(network: Network) -> Any:
    if network.model.startswith("sha256:"):
        return None
    try:
        family = open_model(network.model)
    except ModelError:
        if network.part:  # It was of a known family when the job ran.
            raise
        return None
    return family if has_text_side(family) else None
