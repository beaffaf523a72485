"""Uses what is known of a value's range.

Kernels drop their guards where they can, and floats that are small whole numbers are kept in
int16, which halves their memory.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from skerry._internal.validation import quote
from skerry.worker.graph.backend import CPU
from skerry.worker.graph.ir.graph import IR, Node
from skerry.worker.graph.ir.traits import Bounds
from skerry.worker.graph.ir.values import Image, Value
from skerry.worker.graph.passes.memory.buffers import SMALLEST, large_images

# Far enough below 2**31, where OpenCV's rounding fails, to leave room for float32's own.
_LARGEST = 2.0**30


def bound_values(graph: IR, rows: int | None = None) -> IR:
    """Mark each `convert` of floats from 0 to 2**30: of large images, or any if `rows` is given."""
    large = {} if rows == 0 else large_images(graph, 1 if rows else SMALLEST)
    if not large:
        return graph
    known: dict[str, Bounds] = {}
    for name, value in graph.shapes.items():
        if isinstance(value, Image) and value.dtype in ("uint8", "int8", "uint16", "int16"):
            known[name] = np.iinfo(value.dtype).min, np.iinfo(value.dtype).max
    proven = []
    for node in graph.nodes:
        if node.backend != CPU or not node.sources or not known.keys() >= set(node.sources):
            continue
        source = node.sources[0]
        if node.op == "convert" and _is_float(source, graph) and known[source][0] >= 0:
            proven += [node] if source in large else []
        bounds = _bounds_of(node, known) if _is_float(node.outputs[0], graph) else None
        if bounds and max(map(abs, bounds)) <= _LARGEST:
            # Rounding may cross any bound but zero, so each range takes zero in.
            known |= dict.fromkeys(node.outputs, (min(bounds[0], 0), max(bounds[1], 0)))
    if not proven:
        return graph
    nodes = tuple(replace(n, proven={"tame": True}) if n in proven else n for n in graph.nodes)
    names = ", ".join(quote(node.sources[0]) for node in proven)
    return graph.after("bound_values", f"no guard is needed to round {names}", nodes=nodes)


def _is_float(name: str, graph: IR) -> bool:
    return isinstance(value := graph.shapes[name], Image) and value.dtype == "float32"


def is_unscaled(node: Node) -> bool:
    params = node.params
    return (params.get("scale", 1), params.get("offset", 0), params.get("delta", 0)) == (1, 0, 0)


def _bounds_of(node: Node, known: Mapping[str, Bounds]) -> Bounds | None:
    if not (node.traits.bounds and is_unscaled(node)):
        return None
    first, last = node.sources[0], node.sources[-1]
    return node.traits.bounds(node.params, known[first], known[last], first == last)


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
