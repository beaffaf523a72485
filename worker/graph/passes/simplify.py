"""Passes that make a graph smaller and leave its results as they are."""

import hashlib
import math
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from skerry._internal.validation import quote
from skerry.worker.graph.backend import CPU, Target
from skerry.worker.graph.ir.data import frozen
from skerry.worker.graph.ir.frames import Frame
from skerry.worker.graph.ir.graph import IR, MAIN, Constant, Island, Node, blaming
from skerry.worker.graph.ir.values import Array, Tensor, Value

# Folding holds results for the life of the compiled graph, so it stops at this many numbers.
_FOLDING_BUDGET = 2**24


def drop_unused(graph: IR) -> IR:
    """Remove the nodes and constants that no output depends on."""
    needed = set(graph.outputs.values())
    kept, dropped = [], []
    for node in reversed(graph.nodes):  # Nodes are sorted, so one backward sweep is enough.
        if needed.intersection(node.outputs):
            needed.update(node.reads)
            kept.append(node)
        else:
            dropped.append(f"dropped {node}")
    constants = {name: fixed for name, fixed in graph.constants.items() if name in needed}
    return graph.after("drop_unused", *dropped, nodes=tuple(reversed(kept)), constants=constants)


def fold_constants(graph: IR, target: Target) -> IR:
    """Run, once and now, the nodes that read only constants."""
    constants = dict(graph.constants)
    shapes = {name: fixed.kind for name, fixed in constants.items()}
    scratch = replace(graph, constants=constants, shapes=shapes)  # Grows as nodes fold.
    cpu, budget = target.backends[CPU], _FOLDING_BUDGET
    kept, notes = [], []
    for node in graph.nodes:
        must_run = node.network is not None or node.path != MAIN  # A branch skips some frames.
        may_be_null = node.when or node.traits.gives_null
        if (
            must_run
            or node.traits.stateful
            or may_be_null
            or not all(name in constants for name in node.sources)
        ):
            kept.append(node)
            continue
        with blaming(node, graph):
            results = node.rule.infer(
                scratch.shapes_of(node.inputs), node.params, len(node.outputs)
            )
        shapes.update(zip(node.outputs, results, strict=True))
        size = sum(map(_count_numbers, results))
        if size > budget or cpu.refusal(node, scratch):
            kept.append(node)
            continue
        budget -= int(size)
        values = cpu.compile(Island(node.name, CPU, (node,), (), node.outputs), scratch)(())
        for name, kind, data in zip(node.outputs, results, values, strict=True):
            shapes[name] = kind.describe(data)
            constants[name] = Constant(shapes[name], frozen(data))
        notes.append(f"computed {node} ahead")
    folded = graph.after("fold_constants", *notes, nodes=tuple(kept), constants=constants)
    return drop_unused(folded)


def _count_numbers(value: Value) -> float:
    if isinstance(value, Tensor):
        return math.prod(value.shape) if value.exact else math.inf
    if isinstance(value, Array) and isinstance(value.item, Tensor | Array):
        return value.length * _count_numbers(value.item) if value.exact else math.inf
    return 1


def merge_duplicates(graph: IR) -> IR:
    """Keep one of each set of equal constants, and of nodes that compute the same thing."""
    alias: dict[str | None, str] = {}
    first_constant: dict[Hashable, str] = {}
    for name, fixed in graph.constants.items():
        alias[name] = first_constant.setdefault((str(fixed.kind), identity_of(fixed.data)), name)
    first_node: dict[Hashable, Node] = {}
    notes = []
    for node in graph.nodes:
        inputs = tuple(alias.get(name, name) for name in node.inputs)
        node = replace(node, inputs=inputs, when=tuple(alias.get(n, n) for n in node.when))
        place = (node.island, node.path, frozenset(node.when))
        key = (node.op, node.version, node.inputs, repr(node.params), place)
        twin = first_node.setdefault(key, node)
        if twin is not node:
            alias.update(zip(node.outputs, twin.outputs, strict=True))
            notes.append(f"merged {node} into {quote(twin.name)}")
    return graph.after(
        "merge_duplicates",
        *notes,
        nodes=tuple(first_node.values()),
        constants={name: graph.constants[name] for name in first_constant.values()},
        outputs={output: alias.get(name, name) for output, name in graph.outputs.items()},
    )


def identity_of(data: Any) -> Hashable:
    if isinstance(data, np.ndarray):
        return data.shape, data.dtype, hashlib.sha256(data.tobytes()).digest()
    if isinstance(data, Frame):
        return identity_of(data.planes)
    if isinstance(data, dict):
        return "dict", identity_of(list(data.items()))
    if isinstance(data, Iterable) and not isinstance(data, str):
        return tuple(map(identity_of, data))
    return repr(data)  # Unlike ==, this tells 0.0 from -0.0 and 1 from True.
