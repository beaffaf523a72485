"""Refuses a graph whose labels, sizes or decoder do not suit the model that is bound to it."""

import ast
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from skerry._internal.validation import quote
from skerry.worker.graph.ir.graph import IR, Node, blaming
from skerry.worker.graph.ir.registry import require
from skerry.worker.graph.ir.sizes import UNKNOWN, known
from skerry.worker.graph.ir.values import Array
from skerry.worker.graph.ops.networks.detection import END_TO_END
from skerry.worker.graph.ops.networks.scores import require_label_count
from skerry.worker.graph.passes.networks.model_results import (
    keeps_numbers,
    makers_of,
    trace_to_network,
)

Makers = Mapping[str, Node]

# After these, boxes are in pixels of the graph's own choosing.
_RESCALING = ("multiply", "divide", "convert", "parse_ssd", "parse_yolo", "size")
# By Ultralytics' name for the task.
_AFTER_THE_CLASSES = {"pose": "key points", "segment": "mask weights", "obb": "an angle"}


def check_models(graph: IR) -> IR:
    """Kernels are told what only they can use: that boxes are `rotated`, or the `label_count`."""
    if not any(node.network for node in graph.nodes):
        return graph
    makers = makers_of(graph)
    facts: defaultdict[Node, dict[str, int]] = defaultdict(dict)
    for node in graph.nodes:
        with blaming(node, graph):
            if node.op == "decode_yolo" and _checked_task(node, makers) == "obb":
                facts[node]["rotated"] = True
            if node.op == "restore_boxes" or _decodes_pixels(node):
                _check_size(node, graph, makers)
            if node.op == "lookup" and (chooser := _check_labels(node, graph, makers)):
                facts[chooser]["label_count"] = len(node.params["labels"])
    nodes = (replace(n, proven=facts[n]) if n in facts else n for n in graph.nodes)
    return replace(graph, nodes=tuple(nodes))


def _checked_task(decoder: Node, makers: Makers) -> str | None:
    """Ultralytics says in an export's metadata what its output holds."""
    traced = trace_to_network(decoder.sources[1], makers)
    if traced is None or any(node.op == "slice" for node in traced[2]):
        return None
    said, network = traced[0].network.metadata, f"network {quote(traced[0].network.tag)}"
    arguments = _literal(said.get("args"))
    has_nms = isinstance(arguments, dict) and arguments.get("nms") is True
    require(
        not (has_nms or said.get("end2end") == "True"),
        f"{network} is an end-to-end export. {END_TO_END}",
    )
    require(
        "task" not in said or "stride" not in said or decoder.params["layout"] == "v8",
        f'{network} gives no objectness. Use layout="v8", on its output as it comes',
    )
    names = _literal(said.get("names"))
    count = len(names) if isinstance(names, dict | list) else "the number of its classes"
    extra = _AFTER_THE_CLASSES.get(said.get("task", ""))
    require(
        not extra or decoder.params["class_count"],
        f"{network} gives {extra} after its classes. For its boxes, set class_count to {count}",
    )
    require(
        not (extra and isinstance(count, int)) or decoder.params["class_count"] <= count,
        f"{network} has {count} classes, and then {extra}. Set class_count to {count}",
    )
    task: str | None = said.get("task")
    return task


def _literal(text: str | None) -> Any:
    try:
        return ast.literal_eval(text or "None")
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _decodes_pixels(node: Node) -> bool:
    in_pixels = node.op in ("decode_boxes", "decode_yolo") and node.params["units"] == "pixels"
    return in_pixels or node.op == "decode_yunet"


def _check_size(node: Node, graph: IR, makers: Makers) -> None:
    """A placement maps pixels of its own size back, so the model must have seen that size."""
    fitter = makers.get(node.sources[0])
    while fitter and fitter.op in ("copy", "desync"):
        fitter = makers.get(fitter.sources[0])
    if fitter is None or fitter.op not in ("letterbox", "stretch"):
        return
    size = tuple(fitter.params["size"])
    for host in _networks_behind(node.sources[1], makers, _RESCALING):
        if host.op == "infer" and not any(host.rule.spread(graph.shapes_of(host.inputs))):
            fed = host.network.fed_sizes(graph.shapes_of(host.inputs)) or [size]
            require(
                size in fed,
                f"{fitter} makes a picture of size {size}, but network {quote(host.network.tag)} "
                f"gets it resized to {fed[0]}, so every box would be out of place. "
                f"Give {fitter.op} the model's input size: size={fed[0]}",
            )


def _networks_behind(name: str, makers: Makers, unless: Collection[str] = ()) -> list[Node]:
    """The nearest inference nodes whose results become this value, not by way of such ops."""
    found, waiting, seen = [], [name], {name}
    while waiting:
        node = makers.get(waiting.pop())
        if node is None or (node.op in unless and not keeps_numbers(node)):
            continue
        if node.network:
            found.append(node)
        elif not node.op.startswith("decode_"):
            waiting += [source for source in node.sources if source not in seen]
            seen.update(node.sources)
    return found


def _check_labels(lookup: Node, graph: IR, makers: Makers) -> Node | None:
    """Returns the node that chose the classes, if the number of its scores is not known yet."""
    labels, name = len(lookup.params["labels"]), lookup.sources[0]
    while (node := makers.get(name)) and node.op in ("copy", "desync", "nms", "filter_boxes"):
        if labels == max(node.params.get("only") or [-1]) + 1:
            return None  # The labels go just as far as the classes that are kept.
        name = node.sources[node.outputs.index(name)]
    if node is None or (count := _class_count(node, graph)) is None:
        return None
    if not _networks_behind(node.sources[-1], makers):
        return None
    if not known(count):
        return node
    if node.params.get("background") != labels or count != labels + 1:  # The last needs no label.
        require_label_count(labels, count)
    return None


def _class_count(node: Node, graph: IR) -> int | None:
    """Among how many classes the node chooses. None if it does not tell."""
    if node.op not in ("top_k", "best_class", "decode_yolo", "decode_boxes"):
        return None
    scores: Any = graph.shapes[node.sources[-1]]
    scores = scores.item if isinstance(scores, Array) else scores
    if node.op == "decode_boxes":
        boxes: Any = graph.shapes[node.sources[1]]
        has_columns = scores.ranked and boxes.ranked and len(scores.shape) == len(boxes.shape)
        return scores.shape[-1] if has_columns and len(node.sources) == 3 else None
    if node.op == "decode_yolo" and node.params["class_count"]:
        return int(node.params["class_count"])
    if not scores.ranked:
        return UNKNOWN
    if node.op == "decode_yolo":
        shape: tuple[int, ...] = scores.shape
        return shape[-1] - 5 if node.params["layout"] == "v5" else shape[-2] - 4
    long = [size for size in scores.shape if known(size) and size != 1]
    return long[0] if long else 1 if known(*scores.shape) else UNKNOWN
