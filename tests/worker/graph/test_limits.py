"""No graph costs much to refuse, and a large one costs no more than its size."""

import json
import sys
import tracemalloc

import numpy as np
import pytest

import skerry
from skerry import GraphError, ops
from skerry.worker.graph import compiler
from skerry.worker.graph.builder import ir_of
from skerry.worker.graph.serde import json_format
from tests.support.graphs import document, load_document, reloaded


def small(**changes):
    return document([("mean", "mean", ["image"], {})], ["mean"]) | changes


def with_constant(text):
    data = small(constants=[{"name": "c", "kind": "opaque", "value": "@"}])
    return json.dumps(data).replace('"@"', text).encode()


def lines_run_by(function):
    """Work, counted in lines of Python, which unlike time is the same on any machine."""
    count, before = 0, sys.gettrace()

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        function()
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("item", ["[],", "{},", "0,", '"",', "["])
def test_millions_of_tiny_items_are_refused_before_they_take_memory(item):
    raw = with_constant(f"[{item * 3_000_000}0]")

    tracemalloc.start()
    with pytest.raises(GraphError, match="more than 500,000 items"):
        skerry.load_graph(raw)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak < 2**20


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 40 + "]" * 40, "nested more than 32 deep"),
        ("9" * 4000, "more than 40 digits"),
        ("[1e999]", "a number that a float cannot hold"),
        ('{"a": 1, "b": 2, "a": 3}', 'the key "a" is given twice'),
    ],
    ids=["deep", "digits", "overflow", "repeat"],
)
def test_json_that_is_valid_but_unsafe_is_refused(text, message):
    with pytest.raises(GraphError, match=message):
        skerry.load_graph(with_constant(text))


def test_a_file_over_64_mb_is_refused():
    with pytest.raises(GraphError, match="larger than 64 MB"):
        skerry.load_graph(with_constant(" " * 2**26 + "0"))


@pytest.mark.parametrize("key", ["inputs", "constants", "nodes", "outputs"])
def test_too_many_entries_are_refused_unread(key):
    with pytest.raises(GraphError, match=f"30,001 {key}; the limit is"):
        load_document(small(**{key: [{}] * 30_001}))


def test_of_many_wrong_entries_the_first_is_reported():
    with pytest.raises(GraphError, match=r"^inputs\.0\.kind: is missing; inputs\.0\.name: [^;]*$"):
        load_document(small(inputs=[{}] * 30_000))


def test_data_that_shares_its_parts_is_measured_as_if_written_out():
    value = [0]
    for _ in range(20):
        value = [value] * 10  # As YAML's aliases can.

    with pytest.raises(GraphError, match="more than 500,000 items"):
        json_format.from_document(small(constants=[{"name": "c", "value": value}]))


def test_a_graph_that_could_not_be_loaded_is_not_saved():
    graph = skerry.Graph([], {"out": skerry.constant([0] * 500_000, skerry.Array(of="int"))})

    with pytest.raises(GraphError, match="more than 500,000 items"):
        graph.to_json()


def chain(count, start=None):
    image = skerry.Image("image")
    value = image if start is None else start
    for _ in range(count):
        value = ops.center_crop(value)
    return skerry.Graph([image], {"out": value})


def folded_chain(count):
    return chain(count, np.zeros((2, 2), np.uint8))


def fan(count):
    image = skerry.Image("image")
    outputs = {f"out{i}": ops.resize(image, size=(1 + i // 2, 1)) for i in range(count)}
    return skerry.Graph([image], outputs)


def side_by_side(count):
    images = [skerry.Image(f"in{i}") for i in range(count)]
    return skerry.Graph(images, {f"out{i}": ops.mean(image) for i, image in enumerate(images)})


def build_load_and_run(build, count):
    graph = reloaded(build(count))
    return skerry.compile(graph, threads=1)(*[np.uint8([[7]])] * len(graph.inputs))


def test_a_chain_of_5000_nodes_runs():
    assert build_load_and_run(chain, 5000)["out"].tolist() == [[7]]


@pytest.mark.parametrize("build", [chain, folded_chain, fan, side_by_side])
def test_eight_times_the_nodes_take_eight_times_the_work(build):
    build_load_and_run(build, 2)  # Imports and caches are paid for once.

    few, many = (lines_run_by(lambda n=n: build_load_and_run(build, n)) for n in (50, 400))

    assert many < 8.2 * few


def test_refusing_one_unbound_tag_among_many_takes_linear_work():
    def work(count):
        image = skerry.Image("image")
        graph = skerry.Graph([image], {f"o{i}": ops.infer(f"n{i}", image) for i in range(count)})

        def refuse():
            with pytest.raises(GraphError, match='no model is bound to the network "n0"'):
                compiler.check(ir_of(graph), [f"n{i}" for i in range(1, count)], {})

        return lines_run_by(refuse)

    assert work(400) < 8.2 * work(50)
