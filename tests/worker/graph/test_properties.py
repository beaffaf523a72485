"""What holds for every graph, tried on seeded random ones made of all the ops."""

import functools
import json
import os
from contextlib import suppress

import numpy as np
import pytest

import skerry
from skerry.schema.devices import Device
from skerry.schema.settings import Settings
from skerry.worker.compile import Loader, make_context
from skerry.worker.graph.builder import ir_of
from skerry.worker.graph.execution.compiled import CompiledGraph, plan_of
from skerry.worker.graph.ir.catalog import built_in_ops
from skerry.worker.graph.ir.values import Array, Image, Tensor
from skerry.worker.graph.passes.intrinsics import resolve_intrinsics
from skerry.worker.graph.passes.shapes import restore_ops
from tests.support.graphs import load_document, reloaded
from tests.support.random_graphs import described, random_graph

SEEDS = range(int(os.environ.get("SKERRY_TEST_GRAPHS", 150)))


@functools.cache
def case(seed):
    """A graph, its inputs, and its results with no optimisation."""
    for attempt in range(5):
        graph, inputs = random_graph(f"{seed}.{attempt}")
        run = unoptimised(graph)
        plan_of(run, {name: described(kind, inputs[name]) for name, kind in kinds_of(graph)})
        with suppress(skerry.GraphError):  # Only the data shows that, say, an index has no label.
            return graph, inputs, run(**inputs)
    raise AssertionError("five graphs in a row refused their data")


def kinds_of(graph):
    return ir_of(graph).inputs.items()


def unoptimised(graph):
    target = Loader(make_context(Settings.load(), Device("cpu"), 1)).target(ir_of(graph), {})
    return CompiledGraph(
        ir_of(graph), target, passes=[lambda graph, _: resolve_intrinsics(restore_ops(graph))]
    )


def comparable(data):
    if isinstance(data, np.ndarray):
        return data.dtype.name, data.shape, data.tobytes()
    if isinstance(data, skerry.Frame):
        return data.format, comparable(list(data.planes))
    if isinstance(data, dict):
        return {name: comparable(part) for name, part in data.items()}
    return list(map(comparable, data)) if isinstance(data, list) else repr(data)


def fits(shape, data):
    """An unknown size equals any."""
    if isinstance(shape, Array):
        return len(data) == shape.length and all(fits(shape.item, element) for element in data)
    if isinstance(shape, Tensor):
        sized = not shape.ranked or shape.shape == data.shape
        return sized and shape.dtype in ("", data.dtype.name)
    return comparable(shape.read(data)) == comparable(data)


def without_sizes(shape):
    if isinstance(shape, Image):
        return shape.changed(width=None, height=None)
    if isinstance(shape, Tensor):
        return Tensor(shape=[None] * len(shape.shape), dtype=shape.dtype)
    if isinstance(shape, Array):
        return Array(of=without_sizes(shape.item))
    return shape.bare()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_graph_survives_saving_and_loading(seed):
    graph, inputs, expected = case(seed)

    loaded = reloaded(graph)

    assert loaded.digest == graph.digest
    assert comparable(unoptimised(loaded)(**inputs)) == comparable(expected)


@pytest.mark.parametrize("blur", [lambda shape: shape, without_sizes], ids=["exact", "unknown"])
@pytest.mark.parametrize("seed", SEEDS)
def test_inferred_shapes_are_the_real_ones(seed, blur):
    graph, inputs, results = case(seed)
    shapes = {
        name: blur(described(kind, inputs[name])) for name, kind in ir_of(graph).inputs.items()
    }

    plan = plan_of(unoptimised(graph), shapes)

    inferred = {name: (plan.shapes[name], results[out]) for out, name in plan.outputs.items()}
    assert {name: pair[0] for name, pair in inferred.items() if not fits(*pair)} == {}


@pytest.mark.parametrize("seed", SEEDS)
def test_optimising_changes_no_result(seed):
    graph, inputs, expected = case(seed)
    document = json.loads(graph.to_json())
    del document["outputs"][seed % 3 :: 3]  # This leaves dead branches.

    results = skerry.compile(load_document(document), threads=1)(**inputs)

    kept = {output["name"]: expected[output["name"]] for output in document["outputs"]}
    assert comparable(results) == comparable(kept)


def test_the_graphs_use_most_ops_and_give_each_optimisation_work():
    graphs = [case(seed)[0] for seed in SEEDS]

    used = {node.op for graph in graphs for node in ir_of(graph).nodes}
    plans = [plan_of(skerry.compile(graph, threads=1), {}) for graph in graphs[:30]]

    assert len(used) > 0.8 * len(built_in_ops())
    assert {"fold_constants", "merge_duplicates"} <= {n.step for p in plans for n in p.journal}


def test_a_tensor_whose_last_size_is_unknown_may_turn_out_to_be_an_image():
    tensor = skerry.Tensor("tensor", shape=(2, 5, None), dtype="uint8")
    run = skerry.compile(skerry.Graph([tensor], {"mean": skerry.ops.mean(tensor)}))

    assert run(np.full((2, 5, 3), 7, np.uint8)) == {"mean": (7, 7, 7, 0)}
