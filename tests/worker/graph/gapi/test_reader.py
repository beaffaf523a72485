"""Blobs that are damaged, ambiguous or unusual, and how a blob is told from other files."""

import json
import random
import tracemalloc

import numpy as np
import pytest

import skerry
from skerry._internal.files import is_gapi_blob
from skerry.errors import GraphError
from skerry.schema.job_file import read_job_file
from skerry.worker.graph.builder import ir_of
from skerry.worker.graph.gapi.records import RELEASES, Parser
from tests.support.blobs import ARRAY, MAT, OPAQUE, SCALAR, blob, doubles, ints, op, plain
from tests.support.gapi import Tolerance, assert_close, cases, files

NOT = "org.opencv.core.pixelwise.bitwise_not"
IN, OUT = (0, MAT), (1, MAT)


def single(id, *arguments, results=(OUT,), tag=""):
    return blob([op(id, [IN, *arguments], results, tag)], [IN], results)


def chain(length):
    return blob([op(NOT, [(i, MAT)], [(i + 1, MAT)]) for i in range(length)], [IN], [(length, MAT)])


def node_of(raw):
    return json.loads(skerry.load_graph(raw).to_json())["nodes"][-1]


def test_a_blob_loads_from_a_file_of_any_name_with_numbered_ports(tmp_path):
    (tmp_path / "graph.json").write_bytes(cases()["op_polarToCart"].blob)

    graph = skerry.load_graph(tmp_path / "graph.json")

    assert (graph.inputs, graph.outputs) == (("in0", "in1"), ("out0", "out1"))
    assert graph.deserialized
    assert [node.restored for node in ir_of(graph).nodes] == [None]


def test_a_blob_given_as_a_job_file_is_a_graph(tmp_path):
    (tmp_path / "edges").write_bytes(cases()["multi_edges"].blob)

    assert read_job_file(tmp_path / "edges") == {"graph": "edges"}


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_job_file_with_nuls_is_not_taken_for_a_blob(tmp_path, encoding):
    (tmp_path / "job.yaml").write_bytes("\ufeffgraph: a.bin".encode(encoding))

    assert read_job_file(tmp_path / "job.yaml") == {"graph": "a.bin"}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32-le", "utf-32-be"])
def test_json_with_nuls_is_not_taken_for_a_blob(encoding):
    assert not is_gapi_blob(cases()["op_add"].graph().to_json().encode(encoding))


@pytest.mark.parametrize(
    ("path", "name", "release"),
    [
        ("args_run_mats/args.bin", "args_run_mats", 0),
        ("versions/5.0.0-args_run_mats.bin", "args_run_mats", 1),
        ("args_run_containers/args.bin", "args_run_containers", 0),
    ],
)
def test_values_of_every_type_are_read_as_cpp_wrote_them(path, name, release):
    parser, case = Parser(files()[f"cases/{path}"], RELEASES[release]), cases()[name]

    def unpacked(value):
        if isinstance(value, tuple):
            return [unpacked(element) for element in value]
        return value.array() if hasattr(value, "array") else value

    values = [unpacked(stored.value) for stored in parser.listed("values", parser.value)]

    assert parser.left == 0
    for value, entry in zip(values, case.facts["values"], strict=True):
        if entry.get("elem") == "string":
            assert value == entry["value"]
        else:
            assert_close(value, case.value(entry), Tolerance(floats=0))


def test_descriptions_of_every_kind_are_skipped_to_their_end():
    parser = Parser(files()["cases/args_meta/args.bin"], RELEASES[0])

    shapes = parser.listed("descriptions", parser.description)

    assert [shape or "none" for shape in shapes] == [
        entry["kind"] for entry in cases()["args_meta"].facts["metas"]
    ]
    assert parser.left == 0


@pytest.mark.parametrize(
    ("id", "arguments", "params"),
    [
        ("core.transform.flip", [0], {"direction": "vertical"}),
        ("core.transform.flip", [7], {"direction": "horizontal"}),
        ("core.normalize", [9.0, 2.0, 32, -1], {"norm": "minmax", "low": 2, "high": 9}),
        ("core.normalize", [9.0, 2.0, 4, -1], {"norm": "l2", "low": 0, "high": 9}),
        (
            "imgproc.filters.blur",
            [(11, ints(5, 3)), (8, ints(-1, 0)), 17, (13, doubles(1, 2, 3, 4))],
            {"size": [5, 3], "anchor": [2, 0], "border": "replicate"},
        ),
        (
            "imgproc.filters.sobel",
            [3, 1, 0, -1, 1.0, 0.0, 4, (13, doubles(0, 0, 0, 0))],
            {"dtype": "int16", "dx": 1, "dy": 0, "size": "scharr", "scale": 1, "delta": 0}
            | {"border": "reflect101"},
        ),
        (
            "core.warpAffine",
            [(14, ints(2, 3, 0) + bytes(6)), (11, ints(0, 0)), 16, 3, (13, doubles(0, 0, 0, 0))],
            {"interpolation": "nearest", "inverse": True, "border": "wrap"},
        ),
    ],
)
def test_magic_numbers_become_named_options(id, arguments, params):
    raw = single(f"org.opencv.{id}", *map(plain, arguments))

    assert node_of(raw)["params"] == params
    assert skerry.compile(skerry.load_graph(raw))(np.eye(6, dtype=np.uint8))["out0"].size == 36


def test_a_timestamp_is_0_in_a_single_run():
    tag = "org.opencv.gapi.meta.timestamp"
    raw = single("org.opencv.streaming.meta", results=[(0, OPAQUE)], tag=tag)

    assert node_of(raw)["op"] == "frame_time"
    assert skerry.compile(skerry.load_graph(raw))(np.eye(2, dtype=np.uint8)) == {"out0": 0.0}


@pytest.mark.parametrize("code", [11, 12])
def test_an_op_s_signature_settles_what_an_input_holds(code):
    ops = [op("org.opencv.streaming.sizeR", [(0, OPAQUE)], [(1, OPAQUE)])]

    graph = skerry.load_graph(blob(ops, [(0, OPAQUE)], [(1, OPAQUE)], {(0, OPAQUE): code}))

    assert str(ir_of(graph).inputs["in0"]) == "rect"


def test_an_input_whose_kind_is_ambiguous_takes_any_and_the_journal_says_so():
    ops = [op("acme.fill", [(0, OPAQUE)], [OUT])]

    graph = ir_of(skerry.load_graph(blob(ops, [(0, OPAQUE)], [OUT], {(0, OPAQUE): 11})))

    assert str(graph.inputs["in0"]) == "any"
    assert "in0 is ambiguous: it holds rect or size" in graph.journal[-1].text


def constant_array(value):
    return blob([op("acme.fill", [(0, ARRAY)], [OUT])], [], [OUT], None, [((0, ARRAY), value)])


REFUSED = {
    "ambiguous: it is one graph if OpenCV 4.7 to 4.13": constant_array(ints(5, 11, 0)),
    "has a cycle": blob([op(NOT, [IN], [OUT]), op(NOT, [OUT], [IN])], [], [OUT]),
    "nothing makes mat 0": blob([op(NOT, [IN], [OUT])], [], [OUT]),
    "mat 0 has two sources": blob([op(NOT, [IN], [IN])], [IN], [IN]),
    "has no outputs": blob([op(NOT, [IN], [OUT])], [IN], []),
    "must have 1 arguments, got 2": single(NOT, IN),
    "result 0 must be mat, got scalar": single(NOT, results=[(0, SCALAR)]),
    "depth 9 is not supported": single("org.opencv.core.math.add", IN, plain(9)),
    "arg1 must be finite": single("acme.fill", plain(float("nan"))),
    "one of Skerry's ops has this id": single("resize"),
    "printable": single("acme\nfill"),
    'no "exposure"': single("org.opencv.streaming.meta", results=[(0, OPAQUE)], tag="exposure"),
    "4 bytes follow the end": single(NOT) + bytes(4),
    "claims 2,147,483,647 nodes": ints(2**31 - 1) + single(NOT)[4:],
    "bytes are needed": single("acme.fill", plain((14, ints(2**31 - 1, 2**31 - 1, 6)))),
    "10,001 nodes": chain(10_001),
    "limit of 200,000 entries": constant_array(ints(5, 1, 10**6) + bytes(10**6)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_blob_is_refused_with_the_reason_and_little_memory(message):
    skerry.load_graph(single("acme.fill"))  # The ops are imported outside the measurement.
    tracemalloc.start()
    try:
        with pytest.raises(GraphError, match=message):
            skerry.load_graph(REFUSED[message])
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_a_blob_over_64_mb_is_refused():
    with pytest.raises(GraphError, match="larger than 64 MB"):
        skerry.load_graph(single(NOT) + bytes(64 * 2**20))


def test_a_matrix_is_not_held_to_the_limits_on_json():
    raw = single("acme.fill", plain((14, ints(1000, 1000, 0) + b"," * 10**6)))

    assert ir_of(skerry.load_graph(raw)).constants["constant"].data.shape == (1000, 1000)


def test_the_longest_chain_loads():
    assert len(ir_of(skerry.load_graph(chain(10_000))).nodes) == 10_000


def test_a_blob_cut_short_anywhere_is_refused():
    raw = cases()["multi_const_values"].blob

    for length in range(0, len(raw), 7):
        with pytest.raises(GraphError):
            skerry.load_graph(raw[:length])


def test_a_changed_byte_gives_a_graph_that_can_be_saved_or_a_graph_error():
    rng, refused = random.Random(0), 0
    for name in ("multi_const_values", "multi_edges", "edge_render_const_prims") * 200:
        raw = bytearray(cases()[name].blob)
        raw[rng.randrange(len(raw))] = rng.choice([0, 1, 2, 5, 11, 127, 255])
        try:
            graph = skerry.load_graph(bytes(raw))
        except GraphError:
            refused += 1
        else:
            assert skerry.load_graph(graph.to_json().encode()).digest == graph.digest
    assert 0 < refused < 600
