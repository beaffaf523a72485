"""The order of the passes, and the checks that need no backend."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from skerry.worker.graph.backend import Target
from skerry.worker.graph.ir.graph import IR
from skerry.worker.graph.ir.registry import is_declared
from skerry.worker.graph.ir.values import Value
from skerry.worker.graph.passes.guards import resolve_guards
from skerry.worker.graph.passes.intrinsics import resolve_intrinsics
from skerry.worker.graph.passes.islands import choose_kernels, form_islands
from skerry.worker.graph.passes.loops import resolve_loops
from skerry.worker.graph.passes.memory.bounds import bound_values, narrow_values
from skerry.worker.graph.passes.memory.buffers import plan_buffers
from skerry.worker.graph.passes.memory.strips import fuse_strips
from skerry.worker.graph.passes.networks.binding import (
    Unloaded,
    bind_networks,
    refuse_unbound,
    tags_of,
)
from skerry.worker.graph.passes.networks.fusion import fuse_networks
from skerry.worker.graph.passes.networks.model_checks import check_models
from skerry.worker.graph.passes.networks.model_results import (
    drop_repeated_activations,
    restore_integers,
)
from skerry.worker.graph.passes.shapes import infer_shapes, restore_ops
from skerry.worker.graph.passes.simplify import drop_unused, fold_constants, merge_duplicates
from skerry.worker.graph.passes.state import check_state

Pass = Callable[[IR, Target], IR]

# These run once for a graph, and the rest once for each set of input shapes.
PREPARE: tuple[Pass, ...] = (
    lambda graph, _: restore_ops(graph),
    lambda graph, _: drop_unused(graph),
    lambda graph, _: resolve_intrinsics(graph),
    lambda graph, _: resolve_loops(graph),
    lambda graph, _: check_state(graph),
    fold_constants,
    lambda graph, _: merge_duplicates(graph),
    lambda graph, target: bind_networks(graph, target.models),
    lambda graph, _: drop_repeated_activations(graph),
    lambda graph, _: restore_integers(graph),
    lambda graph, _: resolve_guards(graph),
)
SPECIALIZE: tuple[Pass, ...] = (
    lambda graph, _: infer_shapes(graph),
    lambda graph, _: check_models(graph),
    choose_kernels,
    fuse_networks,
    lambda graph, target: bound_values(graph, target.strip_rows),
    lambda graph, target: narrow_values(graph, target.strip_rows),
    lambda graph, target: form_islands(graph, target.resident),
    lambda graph, target: fuse_strips(graph, target.strip_rows),
    lambda graph, _: plan_buffers(graph),
)


def run_passes(passes: Sequence[Pass], graph: IR, target: Target) -> IR:
    for step in passes:
        graph = step(graph, target)
    return graph


def check(graph: IR, tags: Collection[str], inputs: Mapping[str, Value]) -> IR:
    """Find what can be found without a runtime: wrong ops, parameters, shapes and tags."""
    graph = resolve_loops(resolve_intrinsics(drop_unused(restore_ops(graph))))
    return _with_shapes(check_state(graph), tags, inputs)


def _with_shapes(graph: IR, tags: Collection[str], inputs: Mapping[str, Value]) -> IR:
    graph = bind_networks(graph, {tag: Unloaded(tag) for tag in tags})
    return infer_shapes(replace(graph, inputs={**graph.inputs, **inputs}))


def check_for_workers(graph: IR, tags: Collection[str], inputs: Mapping[str, Value]) -> list[str]:
    """`check`, but leave to the workers what depends on a plugin that is not loaded here.

    Returns the tags that the graph uses.
    """
    graph = _without_foreign(graph)
    refuse_unbound(graph, tags)
    _describe(graph, tags, inputs)
    check_state(resolve_loops(graph))
    return tags_of(graph)


def kinds_of(graph: IR, inputs: Mapping[str, Value]) -> dict[str, Value]:
    """What each value is, as far as that is known without models and missing plugins."""
    graph = _without_foreign(graph)
    return _describe(graph, tags_of(graph), inputs)


def _without_foreign(graph: IR) -> IR:
    graph = drop_unused(graph)
    foreign = {node for node in graph.nodes if node.plugin and not is_declared(node.op)}
    return restore_ops(replace(graph, nodes=tuple(n for n in graph.nodes if n not in foreign)))


def _describe(graph: IR, tags: Collection[str], inputs: Mapping[str, Value]) -> dict[str, Value]:
    described = {*graph.inputs, *graph.constants}
    nodes = []
    for node in graph.nodes:
        if described.issuperset(node.sources):
            described.update(node.outputs)
            nodes.append(node)
    checked = _with_shapes(resolve_intrinsics(replace(graph, nodes=tuple(nodes))), tags, inputs)
    return {name: checked.shapes[name] for name in described}
