"""The order of the passes, and the compiled graph that re-plans for each new input shape."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from skerry.errors import GraphError
from skerry.validation import quote, suggest
from skerry.worker.graph.backend import Target
from skerry.worker.graph.executor import Executable, Timings
from skerry.worker.graph.ir import IR
from skerry.worker.graph.passes.islands import choose_kernels, form_islands
from skerry.worker.graph.passes.networks import Unloaded, bind_networks, refuse_unbound, tags_of
from skerry.worker.graph.passes.restore import restore_ops
from skerry.worker.graph.passes.shapes import infer_shapes
from skerry.worker.graph.passes.simplify import drop_unused, fold_constants, merge_duplicates
from skerry.worker.graph.registry import is_declared
from skerry.worker.graph.values import Array, Value

Pass = Callable[[IR, Target], IR]

# These run once for a graph, and the rest once for each set of input shapes.
PREPARE: tuple[Pass, ...] = (
    lambda graph, _: restore_ops(graph),
    lambda graph, _: drop_unused(graph),
    fold_constants,
    lambda graph, _: merge_duplicates(graph),
    lambda graph, target: bind_networks(graph, target.models),
)
SPECIALIZE: tuple[Pass, ...] = (
    lambda graph, _: infer_shapes(graph),
    choose_kernels,
    lambda graph, _: form_islands(graph),
)

MAX_PLANS = 128


def run_passes(passes: Sequence[Pass], graph: IR, target: Target) -> IR:
    for step in passes:
        graph = step(graph, target)
    return graph


def check(graph: IR, tags: Collection[str], inputs: Mapping[str, Value]) -> IR:
    """Find what can be found without a runtime: wrong ops, parameters, shapes and tags."""
    graph = drop_unused(restore_ops(graph))
    graph = bind_networks(graph, {tag: Unloaded(tag) for tag in tags})
    return infer_shapes(replace(graph, inputs={**graph.inputs, **inputs}))


def check_for_workers(graph: IR, tags: Collection[str], inputs: Mapping[str, Value]) -> list[str]:
    """`check`, but leave to the workers what depends on a plugin that is not loaded here.

    Returns the tags that the graph uses.
    """
    graph = drop_unused(graph)
    foreign = {node for node in graph.nodes if node.plugin and not is_declared(node.op)}
    graph = restore_ops(replace(graph, nodes=tuple(n for n in graph.nodes if n not in foreign)))
    refuse_unbound(graph, tags)
    described = {*graph.inputs, *graph.constants}
    nodes = []
    for node in graph.nodes:
        if described.issuperset(node.sources):
            described.update(node.outputs)
            nodes.append(node)
    everything = {name: name for name in described}
    check(replace(graph, nodes=tuple(nodes), outputs=everything), tags, inputs)
    return tags_of(graph)


class CompiledGraph:
    """Call it with the graph's inputs, in order or by name, to get a dict of its outputs."""

    def __init__(self, graph: IR, target: Target, passes: Sequence[Pass] = PREPARE) -> None:
        self._target = target
        self._graph = run_passes(passes, graph, target)
        self._plans: dict[tuple[str, ...], Executable] = {}
        self._lock = threading.Lock()
        self._timings: Timings = defaultdict(float)
        self._plan(list(self._graph.inputs.values()))  # Refuse now what no input could mend.

    def __call__(self, /, *inputs: Any, **named: Any) -> dict[str, Any]:
        data = self._read(inputs, named)
        return self._executable(self._describe(data)).run(data, self._timings)

    def _read(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        declared = self._graph.inputs
        given = dict(zip(declared, inputs, strict=False))
        for name in named:
            if name not in declared:
                raise GraphError(f"the graph has no input {quote(name)}{suggest(name, declared)}")
        if len(inputs) + len(named) != len(declared) or len({*given, *named}) != len(declared):
            raise GraphError(
                f"the graph takes each of its inputs once ({', '.join(declared) or 'it has none'}),"
                f" but was given {len(inputs) + len(named)}"
            )
        given.update(named)
        data = []
        for name, kind in declared.items():
            try:
                data.append(kind.read(given[name]))
            except ValueError as error:
                raise GraphError(f"input {quote(name)} {error}") from None
        return data

    def _describe(self, data: Sequence[Any]) -> list[Value]:
        return [
            kind if isinstance(kind, Array) else kind.describe(value)  # Lengths share one plan.
            for kind, value in zip(self._graph.inputs.values(), data, strict=True)
        ]

    def _plan(self, shapes: Sequence[Value]) -> IR:
        graph = replace(self._graph, inputs=dict(zip(self._graph.inputs, shapes, strict=True)))
        return run_passes(SPECIALIZE, graph, self._target)

    def _executable(self, shapes: Sequence[Value]) -> Executable:
        key = tuple(map(str, shapes))
        with self._lock:
            executable = self._plans.pop(key, None)
            if executable is None:
                executable = Executable(self._plan(shapes), self._target.backends)
            self._plans[key] = executable  # Last is most recent.
            if len(self._plans) > MAX_PLANS:
                del self._plans[next(iter(self._plans))]
            return executable


def plan_of(compiled: CompiledGraph, shapes: Mapping[str, Value]) -> IR:
    """The plan for inputs so described. Their sizes may be unknown."""
    return compiled._plan(list({**compiled._graph.inputs, **shapes}.values()))


def take_timings(compiled: CompiledGraph) -> dict[str, float]:
    """The seconds spent in each island since the last call."""
    timings = dict(compiled._timings)
    compiled._timings.clear()
    return timings
