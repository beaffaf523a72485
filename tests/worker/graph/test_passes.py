from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry import Graph, GraphError, Image, ops
from skerry.schema.devices import Device
from skerry.worker.backends import Context, load_backend
from skerry.worker.graph.backend import Target
from skerry.worker.graph.builder import ir_of
from skerry.worker.graph.ir.graph import IR, Node, verified
from skerry.worker.graph.ir.registry import find_op
from skerry.worker.graph.passes.islands import choose_kernels, form_islands
from skerry.worker.graph.passes.networks.binding import Unloaded, bind_networks
from skerry.worker.graph.passes.shapes import infer_shapes, restore_ops
from skerry.worker.graph.passes.simplify import drop_unused, fold_constants, merge_duplicates
from tests.support.graphs import document, load_document, reloaded


@pytest.fixture
def target():
    return Target({"cpu": load_backend("cpu", Context(Device("cpu"), 1, None))}, ("cpu",), {})


def traced(build, **declared):
    image = Image("image", **declared)
    return ir_of(Graph([image], {f"out{i}": value for i, value in enumerate(build(image))}))


def names(graph):
    return [node.name for node in verified(graph).nodes]


def notes(graph, step):
    return [note.text for note in graph.journal if note.step == step]


def test_a_loaded_graph_is_flagged_and_gets_its_rules_from_the_first_pass():
    image = Image("image")
    loaded = reloaded(Graph([image], {"out": ops.mean(image)}))

    restored = restore_ops(ir_of(loaded))

    assert loaded.deserialized
    assert ir_of(loaded).nodes[0].restored is None
    assert restored.nodes[0].rule.id == "mean"
    assert notes(restored, "restore_ops") == ["restored the shape rules of 1 deserialized nodes"]


def test_a_built_graph_needs_no_restoring():
    graph = traced(lambda x: [ops.mean(x)])

    assert not graph.deserialized
    assert restore_ops(graph) is graph


def test_restoring_fills_in_default_parameters():
    graph = load_document(document([("blur", "gaussian_blur", ["image"], {})], ["blur"]))

    assert restore_ops(ir_of(graph)).nodes[0].params.items() >= {"size": None, "sigma": 0}.items()


def test_unused_nodes_and_their_constants_are_dropped():
    graph = traced(lambda x: [ops.mean(x), ops.softmax(ops.softmax(np.ones(2)))])

    result = drop_unused(replace(graph, outputs={"out": "mean"}))

    assert (names(result), result.constants) == (["mean"], {})
    assert len(notes(result, "drop_unused")) == 2


def test_a_node_stays_while_one_of_its_results_is_used():
    result = drop_unused(traced(lambda x: [ops.top_k(x)[1]]))

    assert (names(result), result.journal) == (["top_k"], ())


def test_a_chain_on_constants_is_computed_ahead(target):
    graph = traced(
        lambda x: [ops.mean(ops.center_crop(np.uint8([[1, 7, 1]]))), ops.canny(x, low=1, high=2)]
    )

    result = fold_constants(graph, target)

    assert names(result) == ["canny"]
    assert {name: fixed.data for name, fixed in result.constants.items()} == {"mean": (7, 0, 0, 0)}
    assert len(notes(result, "fold_constants")) == 2


@pytest.mark.parametrize(
    "build",
    [
        lambda x: [ops.mean(x)],
        lambda x: [ops.infer("net", np.ones(2))],
        lambda x: [ops.resize(np.ones((2, 2)), size=(10_000, 10_000))],
    ],
    ids=["input", "network", "huge"],
)
def test_inputs_networks_and_huge_results_are_not_folded(target, build):
    result = fold_constants(traced(build), target)

    assert (len(names(result)), result.journal) == (1, ())


def test_equal_chains_are_merged():
    result = merge_duplicates(traced(lambda x: [ops.mean(ops.center_crop(x)) for _ in "ab"]))

    assert names(result) == ["center_crop", "mean"]
    assert result.outputs == {"out0": "mean", "out1": "mean"}
    assert len(notes(result, "merge_duplicates")) == 2


def test_equal_constants_are_merged():
    result = merge_duplicates(traced(lambda x: [ops.softmax(np.ones(2)) for _ in "ab"]))

    assert (names(result), list(result.constants)) == (["softmax"], ["constant"])


@pytest.mark.parametrize(
    "build",
    [
        lambda x: [ops.gaussian_blur(x, size=3), ops.gaussian_blur(x, size=5)],
        lambda x: [ops.infer("a", x), ops.infer("b", x)],
        lambda x: [ops.softmax(np.float32([0.0])), ops.softmax(np.float32([-0.0]))],
        lambda x: [ops.softmax(np.ones((2, 3))), ops.softmax(np.ones((3, 2)))],
    ],
    ids=["parameter", "network", "sign", "shape"],
)
def test_nodes_that_differ_are_kept_apart(build):
    result = merge_duplicates(traced(build))

    assert (len(names(result)), result.journal) == (2, ())


def test_binding_gives_a_model_to_inference_nodes_only():
    model = Unloaded("net")

    result = bind_networks(traced(lambda x: [ops.softmax(ops.infer("net", x))]), {"net": model})

    assert [node.network for node in result.nodes] == [model, None]


def test_an_unbound_network_names_the_node_and_the_fix():
    graph = traced(lambda x: [ops.infer("faces", x).named("find")])

    with pytest.raises(GraphError, match=r'node "find".*--net faces=MODEL; did you mean "face"'):
        bind_networks(graph, {"face": Unloaded("face")})


@pytest.mark.parametrize(
    ("declared", "cropped"),
    [
        ({}, "image ?x?x3 uint8"),
        ({"width": 40}, "image ?x?x3 uint8"),
        ({"width": 40, "height": 20}, "image 10x10x3 uint8"),
    ],
)
def test_unknown_sizes_flow_on_until_an_op_fixes_them(declared, cropped):
    def build(x):
        small = ops.resize(ops.center_crop(x, fraction=0.5), size=(6, 4))
        return [ops.convert_color(small, to="gray")]

    shapes = infer_shapes(traced(build, channels=3, dtype="uint8", **declared)).shapes

    assert str(shapes["center_crop"]) == cropped
    assert str(shapes["convert_color"]) == "image 4x6x1 uint8"


def test_an_undescribed_input_leaves_only_the_kinds_known():
    shapes = infer_shapes(traced(lambda x: [ops.top_k(ops.center_crop(x))[1]])).shapes

    assert (str(shapes["center_crop"]), str(shapes["top_k.1"])) == ("image", "array of int")


def picky_target(target, *preferred):
    picky = SimpleNamespace(refusal=lambda node, _: None if node.op == "mean" else "it is picky")
    return Target({**target.backends, "picky": picky}, preferred, {})


def test_a_node_goes_to_the_first_backend_that_takes_it(target):
    graph = traced(lambda x: [ops.mean(ops.center_crop(x))])

    result = choose_kernels(graph, picky_target(target, "picky", "cpu"))

    assert [node.backend for node in result.nodes] == ["cpu", "picky"]
    [note] = notes(result, "choose_kernels")
    assert "not on picky, as it is picky" in note


def test_a_node_that_no_backend_takes_is_refused(target):
    with pytest.raises(GraphError, match=r'"center_crop".* cannot run on picky, as it is picky'):
        choose_kernels(traced(lambda x: [ops.center_crop(x)]), picky_target(target, "picky"))


def placed(*rows):
    """A graph whose node i has the backend, island name and sources of row i. Value 0 is input."""
    rule = find_op("mean", 1)
    nodes = tuple(
        Node(f"n{i}", "mean", 1, tuple(f"n{r}" for r in reads), (f"n{i}",), {}, label, rule, on)
        for i, (on, label, reads) in enumerate(rows, 1)
    )
    return IR({"n0": Image()}, {}, nodes, {"out": nodes[-1].name})


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([("a", None, [0]), ("a", None, [1])], [["n1", "n2"]]),
        ([("a", None, [0]), ("a", "own", [1])], [["n1"], ["n2"]]),
        ([("a", None, [0]), ("b", None, [1]), ("a", None, [1, 2])], [["n1"], ["n2"], ["n3"]]),
    ],
    ids=["one backend", "named island", "detour"],
)
def test_islands_split_only_at_another_backend_or_name(rows, expected):
    islands = form_islands(placed(*rows)).islands

    assert [[node.name for node in island.nodes] for island in islands] == expected


@st.composite
def placed_graphs(draw):
    def row(index):
        reads = st.lists(st.integers(0, index), min_size=1, max_size=3)
        return draw(st.tuples(st.sampled_from("abc"), st.sampled_from([None, "a", "x"]), reads))

    return placed(*map(row, range(draw(st.integers(1, 20)))))


@given(placed_graphs())
def test_islands_never_form_a_cycle(graph):
    islands = form_islands(graph).islands

    ready = {"n0"}
    for island in islands:
        assert set(island.inputs) <= ready
        inside = set(island.inputs)
        for node in island.nodes:
            assert node.backend == island.backend
            assert set(node.inputs) <= inside
            inside.update(node.outputs)
        assert set(island.outputs) <= inside
        ready.update(island.outputs)
    assert graph.outputs["out"] in ready
    assert sorted(n.name for island in islands for n in island.nodes) == sorted(names(graph))
    assert len({island.name for island in islands}) == len(islands)
