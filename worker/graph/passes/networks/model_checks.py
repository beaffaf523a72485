"""Refuses a graph whose labels, sizes or decoder do not suit the model that is bound to it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from skerry._internal.validation import quote
from skerry.worker.graph.ir.graph import IR, Node, blaming
from skerry.worker.graph.ir.registry import require
from skerry.worker.graph.ir.sizes import known
from skerry.worker.graph.ir.values import Array, Image
from skerry.worker.graph.ops.networks.scores import require_label_count
from skerry.worker.graph.passes.networks.model_results import (
    keeps_numbers,
    makers_of,
    trace_to_network,
)

Makers = Mapping[str, Node]


def check_models(graph: IR) -> IR:
    """Kernels are told what only they can use, such as `rotated` or the `label_count`."""
    if not any(node.network for node in graph.nodes):
        return graph
    makers = makers_of(graph)
    facts: defaultdict[Node, dict[str, int]] = defaultdict(dict)
    for node in graph.nodes:
        with blaming(node, graph):
            if keywords := _check_metadata(node, makers):
                facts[node] |= keywords
            if node.traits.in_model_pixels(node.params):
                _check_size(node, graph, makers)
            if node.traits.names_classes and (chooser := _check_labels(node, graph, makers)):
                facts[chooser]["label_count"] = len(node.params["labels"])
    nodes = (replace(n, proven=facts[n]) if n in facts else n for n in graph.nodes)
    return replace(graph, nodes=tuple(nodes))


def _check_metadata(decoder: Node, makers: Makers) -> dict[str, int]:
    check = decoder.traits.check_model
    traced = trace_to_network(decoder.sources[1], makers) if check else None
    if not check or not traced or any(node.traits.axes == "cut" for node in traced[2]):
        return {}
    host, index, _ = traced
    end = host.network.activation(host.params["outputs"], index)
    return check(decoder.params, host.network.tag, host.network.metadata, bool(end and end.amid))


def _check_size(node: Node, graph: IR, makers: Makers) -> None:
    """A placement maps pixels of its own size back, so the model must have seen that size."""
    fitter = makers.get(node.sources[0])
    while fitter and fitter.traits.identity:
        fitter = makers.get(fitter.sources[0])
    if fitter is None or not (fitter.traits.place or fitter.traits.maps_back):
        return
    fitted, in_windows = graph.shapes[fitter.outputs[0]], fitter.traits.maps_back
    size = fitted.size if isinstance(fitted, Image) and not in_windows else fitter.params["size"]
    if not (size := tuple(size or ())):
        return
    for host in _networks_behind(node.sources[1], makers, unscaled=True):
        given = graph.shapes_of(host.inputs)
        if host.traits.cuts == in_windows and not any(host.rule.spread(given)):
            fed = host.network.fed_sizes(given) or [size]
            require(
                size in fed,
                f"{fitter} makes a picture of size {size}, but network {quote(host.network.tag)} "
                f"gets it resized to {fed[0]}, so every box would be out of place. "
                f"Give {fitter.op} the model's input size: size={fed[0]}",
            )


def _networks_behind(name: str, makers: Makers, *, unscaled: bool = False) -> list[Node]:
    """The nearest inference nodes whose results become this value. `unscaled`: at their scale."""
    found, waiting, seen = [], [name], {name}
    while waiting:
        node = makers.get(waiting.pop())
        if node is None or (unscaled and node.traits.rescales and not keeps_numbers(node)):
            continue
        if node.network:
            found.append(node)
        elif not node.traits.decodes:
            waiting += [source for source in node.sources if source not in seen]
            seen.update(node.sources)
    return found


def _check_labels(lookup: Node, graph: IR, makers: Makers) -> Node | None:
    """Returns the node that chose the classes, if the number of its scores is not known yet."""
    labels, name = len(lookup.params["labels"]), lookup.sources[0]
    while (node := makers.get(name)) and (node.traits.identity or node.traits.selects):
        if labels == max(node.params.get("only") or [-1]) + 1:
            return None  # The labels go just as far as the classes that are kept.
        name = node.sources[node.outputs.index(name)]
    if node is None or not node.traits.class_count:
        return None
    shapes = [graph.shapes[source] for source in node.sources]
    inputs = [value.item if isinstance(value, Array) else value for value in shapes]
    count = node.traits.class_count(node.params, inputs)
    if count is None or not _networks_behind(node.sources[-1], makers):
        return None
    if not known(count):
        return node
    if node.params.get("background") != labels or count != labels + 1:  # The last needs no label.
        require_label_count(labels, count)
    return None
