"""Keeps floats that are known to be small whole numbers in int16, which halves their memory."""

from collections import defaultdict
from dataclasses import replace

from skerry._internal.validation import quote
from skerry.worker.graph.backend import CPU
from skerry.worker.graph.ir.graph import IR, Node
from skerry.worker.graph.ir.values import Image, Value
from skerry.worker.graph.passes.memory.bounds import is_unscaled
from skerry.worker.graph.passes.memory.buffers import SMALLEST, large_images


def narrow_values(graph: IR, rows: int | None = None) -> IR:
    """Narrow large images, or any if `rows` is given, whose readers all widen as they go."""
    large = {} if rows == 0 else large_images(graph, 1 if rows else SMALLEST)
    if not large:
        return graph
    readers: defaultdict[str, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for name in node.sources:
            readers[name].append(node)
    dtypes: dict[Node, str] = {}
    narrowed: dict[str, Value] = {}
    for node in graph.nodes:
        inside = all(name in large and name not in graph.outputs.values() for name in node.outputs)
        theirs = [reader for name in node.outputs for reader in readers[name]]
        if inside and _fits_int16(node, graph) and all(_widens(r, graph) for r in theirs):
            dtypes |= {node: "int16"} | dict.fromkeys(theirs, "float32")
            for name, value in zip(node.outputs, graph.shapes_of(node.outputs), strict=True):
                assert isinstance(value, Image)
                narrowed[name] = value.changed(dtype="int16")
    if not narrowed:
        return graph
    nodes = tuple(
        replace(node, params={**node.params, "dtype": dtypes[node]}) if node in dtypes else node
        for node in graph.nodes
    )
    note = f"int16 holds {', '.join(map(quote, narrowed))} exactly"
    return graph.after("narrow_values", note, nodes=nodes, shapes={**graph.shapes, **narrowed})


def _fits_int16(node: Node, graph: IR) -> bool:
    fits = node.traits.fits_int16(node.params)
    return fits and is_unscaled(node) and _on_cpu(node, graph, "uint8")


def _widens(node: Node, graph: IR) -> bool:
    return node.traits.rounds_once and is_unscaled(node) and _on_cpu(node, graph, "float32")


def _on_cpu(node: Node, graph: IR, source: str) -> bool:
    """Whether a CPU kernel makes float32 images there, from nothing but images of `source`."""
    wanted = dict.fromkeys(node.sources, source) | dict.fromkeys(node.outputs, "float32")
    return node.backend == CPU and all(
        isinstance(value := graph.shapes[name], Image) and value.dtype == dtype
        for name, dtype in wanted.items()
    )
