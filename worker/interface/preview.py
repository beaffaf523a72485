"""Plans a graph to look at it: with no data, and with whichever of its models are at hand."""

from collections.abc import Mapping
from dataclasses import replace

from skerry._internal.validation import quote, suggest
from skerry.errors import JobError
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.worker.backends.devices import require_device
from skerry.worker.backends.placement import check_pins, format_for
from skerry.worker.compile import Loader, make_context
from skerry.worker.graph.backend import Backend, Program
from skerry.worker.graph.compiler import PREPARE, SPECIALIZE, run_passes
from skerry.worker.graph.ir.graph import IR, Island, Node
from skerry.worker.graph.ir.sizes import known, shrunk
from skerry.worker.graph.ir.values import Image, Value
from skerry.worker.graph.passes.networks.binding import Unloaded, bind_networks, tags_of
from skerry.worker.graph.passes.shapes import infer_shapes, restore_ops
from skerry.worker.graph.passes.simplify import drop_unused
from skerry.worker.jobs.pipeline.fast_decoding import for_fast_decoding
from skerry.worker.models.resolving import is_ready


class _Nowhere(Backend):
    """Holds the islands of networks that have no model."""

    name = "no backend"

    def refusal(self, node: Node, graph: IR) -> None:
        return None

    def compile(self, island: Island, graph: IR) -> Program:
        raise AssertionError("a preview is never run")


class Preview:
    def __init__(self, graph: IR, spec: JobSpec) -> None:
        networks, device = spec.networks, parse_device(spec.device)
        require_device(device)
        check_pins(graph, spec.islands, device)
        self._graph, self._spec = graph, spec
        self._used = used = drop_unused(restore_ops(graph))
        tags = tags_of(used)
        for tag in networks:
            if tag not in tags:
                raise JobError(f"networks: the graph has no tag {quote(tag)}{suggest(tag, tags)}")
        self.unbound = [tag for tag in tags if tag not in networks]
        self.unfetched = [
            tag
            for tag, network in networks.items()
            if not is_ready(network, format_for(network, device))
        ]
        networks = {tag: each for tag, each in networks.items() if tag not in self.unfetched}
        unknown = {tag: Unloaded(tag, _Nowhere.name) for tag in tags if tag not in networks}
        bound = tuple(n for n in used.nodes if n.network is None or n.network in networks)
        everything = {name: name for node in bound for name in node.outputs}
        loader = Loader(make_context(Settings.load(), device, threads=1))
        loadable = replace(used, nodes=bound, outputs=everything)
        loaded = loader.target(loadable, networks, spec.islands, spec.lower)
        self._target = replace(
            loaded,
            backends={**loaded.backends, _Nowhere.name: _Nowhere()},
            models={**loaded.models, **unknown},
        )

    def shapes(self, inputs: Mapping[str, Value]) -> IR:
        """Every node that an output depends on, described, with none merged or folded away."""
        graph = replace(self._used, inputs={**self._used.inputs, **inputs})
        return infer_shapes(bind_networks(graph, self._target.models))

    def plan(self, inputs: Mapping[str, Value]) -> IR:
        """What a worker would run."""
        graph = replace(self._graph, inputs={**self._graph.inputs, **inputs})
        unfed = [name for name in graph.inputs if name not in self._spec.values]
        if self._spec.decode == "fast" and len(unfed) == 1:
            graph = self._fast(graph, unfed[0])
        return run_passes((*PREPARE, *SPECIALIZE), graph, self._target)

    def _fast(self, graph: IR, media: str) -> IR:
        """With a note on decoding and, for a JPEG of a given size, the size it is decoded at."""
        kind, declared = graph.inputs[media], self._graph.inputs[media]
        if not isinstance(kind, Image) or not isinstance(declared, Image):
            graph, demand = for_fast_decoding(graph, self._target.models, {}, media)
            return graph.after("decode", demand.words())
        unsized = {media: kind.changed(width=declared.width, height=declared.height)}
        graph, demand = for_fast_decoding(graph, self._target.models, unsized, media)
        notes = [demand.words()]
        if known(*kind.size) and not demand.obstacle:
            by = demand.divisor(*kind.size)
            how = f"at 1/{by}" if by > 1 else "whole"
            notes.append(f"a JPEG of {kind.width}x{kind.height} is decoded {how}")
            kind = kind.changed(width=shrunk(kind.width, by), height=shrunk(kind.height, by))
        return graph.after("decode", *notes, inputs={**graph.inputs, media: kind})
