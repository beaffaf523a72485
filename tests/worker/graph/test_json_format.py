import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import skerry
from skerry import GraphError, ops
from skerry.worker.graph.builder import ir_of
from tests.support.graphs import document, load_document, reloaded

GOLDEN = Path(__file__).with_name("version_1.json")


def golden_data():
    return json.loads(GOLDEN.read_text())


def build_golden(size=(4, 2)):
    image = skerry.Image("image", channels=3, dtype="uint8")
    color = ops.mean(ops.resize(image, size=size).named("shrink"))
    _, best = ops.top_k(np.float32([0.25, 2, 1]), k=2)
    labels = ops.lookup(best, labels=["a", "b", "c"])
    return skerry.Graph([image], {"color": color, "labels": labels})


def test_a_version_1_file_runs():
    run = skerry.compile(skerry.load_graph(GOLDEN))

    outputs = run(np.full((5, 7, 3), (1, 2, 3), np.uint8))

    assert outputs == {"color": (1, 2, 3, 0), "labels": ["b", "c"]}


def test_a_saved_graph_is_spelt_as_version_1(tmp_path):
    build_golden().save(tmp_path / "graph.json")

    assert (tmp_path / "graph.json").read_text() == GOLDEN.read_text()


def test_loading_and_saving_changes_nothing():
    assert skerry.load_graph(GOLDEN).to_json() == GOLDEN.read_text()


def test_the_digest_is_the_hash_of_the_canonical_json_however_the_file_is_laid_out():
    canonical = json.dumps(golden_data(), sort_keys=True, separators=(",", ":")).encode()
    graphs = [build_golden(), skerry.load_graph(GOLDEN), skerry.load_graph(canonical)]

    assert {g.digest for g in graphs} == {f"sha256:{hashlib.sha256(canonical).hexdigest()}"}


def test_another_parameter_gives_another_digest():
    assert build_golden(size=(2, 4)).digest != build_golden(size=(4, 2)).digest


DTYPES = ["bool", "uint8", "int16", "int64", "uint64", "float16", "float32", "float64"]


@given(st.sampled_from(DTYPES).flatmap(lambda t: arrays(t, array_shapes(min_dims=0, min_side=0))))
def test_a_constant_survives_bit_for_bit(data):
    graph = reloaded(skerry.Graph([], {"out": ops.softmax(data)}))

    [kept] = [constant.data for constant in ir_of(graph).constants.values()]

    assert (kept.dtype, kept.shape, kept.tobytes()) == (data.dtype, data.shape, data.tobytes())


@pytest.mark.parametrize(
    "data", [np.arange(999.0), np.uint64([1, 2**64 - 1]), np.float32([np.nan, -np.inf, -0.0])]
)
def test_long_and_extreme_constants_survive(data):
    graph = reloaded(skerry.Graph([], {"out": ops.softmax(data)}))

    assert ir_of(graph).constants["constant"].data.tobytes() == data.tobytes()


def test_nodes_may_be_listed_in_any_order():
    nodes = [("mean", "mean", ["crop"], {}), ("crop", "center_crop", ["image"], {})]
    run = skerry.compile(load_document(document(nodes, ["mean"])))

    assert run(np.uint8([[1, 7, 1]])) == {"mean": (7, 0, 0, 0)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such file"),
        (b"", "not valid JSON"),
        (GOLDEN.read_bytes()[:300], "not valid JSON"),
        (b"\x89PNG\r\n\x1a\n", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"version": NaN}', "NaN is not a JSON number"),
        (b"[]", 'lacks "format"'),
    ],
    ids=["absent", "empty", "cut", "binary", "deep", "nan", "list"],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, content, message):
    if content is not None:
        (tmp_path / "bad.json").write_bytes(content)

    with pytest.raises(GraphError, match=rf"bad\.json: .*{message}"):
        skerry.load_graph(tmp_path / "bad.json")


def edited(path, value):
    part = data = golden_data()
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value
    return data


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["version"], 3, 'format version "3".*upgrade Skerry'),
        (["nodes", 0, "parms"], {}, 'unknown key "parms"; did you mean "params"'),
        (["nodes", 0, "inputs"], ["imge"], '"shrink".* reads "imge".*did you mean "image"'),
        (["nodes", 0, "inputs"], ["mean"], 'a cycle: "shrink" -> "mean" -> "shrink"'),
        (["nodes", 0, "inputs"], ["shrink"], 'a cycle: "shrink" -> "shrink"'),
        (["nodes", 0, "name"], "mean", 'two nodes are named "mean"'),
        (["outputs", 0, "name"], "labels", 'two outputs are named "labels"'),
        (["outputs", 0, "value"], "gone", 'output "color" reads "gone"'),
        (["inputs", 0, "dtype"], "u8", 'input "image": unknown dtype "u8"'),
        (["constants", 0, "value", "values"], [1], 'constant "constant"'),
    ],
)
def test_a_malformed_graph_is_refused_on_loading(path, value, message):
    with pytest.raises(GraphError, match=message):
        load_document(edited(path, value))


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("op", "resise", 'unknown op "resise"; did you mean "resize"'),
        ("version", 9, "version 9 of this op is not known here, only 1. Upgrade"),
        ("params", {"sise": [1, 1]}, 'unknown parameter "sise"; did you mean "size"'),
        ("params", {"size": [0, 1]}, "size.0: must be greater than or equal to 1"),
        ("inputs", ["image", "image"], "takes image, but has 2 inputs"),
        ("inputs", [None], "image is missing"),
        ("outputs", ["shrink", "spare"], "makes 1 outputs, not 2"),
    ],
)
def test_a_node_that_does_not_fit_its_op_is_refused_on_compiling(key, value, message):
    graph = load_document(edited(["nodes", 0, key], value))

    with pytest.raises(GraphError, match=f'node "shrink" .*{message}'):
        skerry.compile(graph)


def paths_in(data, above=()):
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield (*above, key)
            yield from paths_in(data[key], (*above, key))


@pytest.mark.parametrize("junk", [None, -1, 10**30, 1.5, "", "scalar", "array", [], [[]], {}])
def test_junk_anywhere_in_a_file_raises_nothing_but_skerry_errors(junk):
    crashes = []
    for path in paths_in(golden_data()):
        try:
            skerry.compile(load_document(edited(path, junk)))
        except skerry.SkerryError:
            pass
        except Exception as error:
            crashes.append((path, error))

    assert crashes == []


def test_saving_where_a_file_is_in_the_way_says_so(tmp_path):
    (tmp_path / "file").touch()

    with pytest.raises(skerry.SkerryError, match="cannot write"):
        build_golden().save(tmp_path / "file" / "graph.json")
