"""Joins a graph's demand for pixels to the models that it runs."""

from collections.abc import Mapping
from dataclasses import replace

from skerry.worker.backends.inference.model import BoundModel
from skerry.worker.graph.backend import Model
from skerry.worker.graph.ir.graph import IR, Node
from skerry.worker.graph.ir.values import Value
from skerry.worker.graph.passes.networks.binding import bind_networks
from skerry.worker.graph.passes.resolution import Demand, Size, find_demand, with_measures
from skerry.worker.graph.passes.shapes import infer_shapes, restore_ops
from skerry.worker.graph.passes.simplify import drop_unused


def for_fast_decoding(
    graph: IR, models: Mapping[str, Model], inputs: Mapping[str, Value], media: str
) -> tuple[IR, Demand]:
    """The graph to run under `decode: fast`, and what it needs of the input `media`."""
    used = drop_unused(restore_ops(graph))
    described = infer_shapes(bind_networks(replace(used, inputs={**used.inputs, **inputs}), models))
    demand = find_demand(described, media, _fed_size)
    return with_measures(graph, described, demand), demand


def _fed_size(node: Node, graph: IR, port: int) -> Size | None:
    inputs = [graph.shapes[name] for name in node.sources]
    if not isinstance(node.network, BoundModel) or not all(kind.described for kind in inputs):
        return None
    feed = next(wire.feed for wire in node.network.wires(inputs) if wire.source == port)
    return (feed.width, feed.height) if feed and feed.width and feed.height else None
