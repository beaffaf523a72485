"""Quantized, bf16 and int64 models give the numbers that they mean."""

import cv2
import numpy as np
import onnx
import openvino
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper

import skerry
from skerry import ModelError, Tensor, ops
from skerry.worker.graph.execution.compiled import plan_of
from tests.support.graphs import compile_network, noise, reloaded
from tests.support.models import save_model
from tests.support.paths import MODEL_CASES

CASES = MODEL_CASES
# What TFLite's own interpreter gives, by each case's expected.json.
BEST = {"tflite_uint8": (1, 0.921875), "tflite_int8": (4, 0.921875)}
each_tflite = pytest.mark.parametrize("case", BEST)


def run_tflite(case, build, model=None, **options):
    image = skerry.Image("image")
    graph = reloaded(skerry.Graph([image], {"out": build(image)}))
    network = skerry.Network(model or CASES / case / "model.tflite", color="rgb", **options)
    photo = cv2.imread(str(CASES / case / "photos/a.png"))
    return skerry.compile(graph, networks={"net": network}, lower="all")(photo)["out"]


def scores(image):
    return ops.infer("net", image)


def assert_best(found, case):
    assert (found.dtype, found.argmax()) == (np.float32, BEST[case][0])
    assert found.max() == pytest.approx(BEST[case][1], abs=0.02)


@each_tflite
@pytest.mark.parametrize("options", [{}, {"scale": 1 / 255}], ids=["default", "scaled"])
def test_a_quantized_tflite_takes_pixels_and_gives_probabilities(case, options):
    assert_best(run_tflite(case, lambda image: ops.softmax(scores(image)), **options), case)


@each_tflite
def test_an_ir_that_was_a_quantized_tflite_gives_the_same(case, tmp_path):
    model = openvino.Core().read_model(CASES / case / "model.tflite")
    openvino.save_model(model, tmp_path / "net.xml", compress_to_fp16=False)

    assert_best(run_tflite(case, scores, tmp_path / "net.xml"), case)


def test_an_empty_region_of_a_quantized_model_is_nan():
    def build(image):
        return ops.infer_list("net", image, [(0, 0, 99, 99), (0, 0, 0, 0)])

    whole, empty = run_tflite("tflite_int8", build)

    assert_best(whole, "tflite_int8")
    assert np.isnan(empty).all()


@pytest.mark.parametrize(
    ("case", "by_hand"),
    [
        ("tflite_uint8", lambda raw: ops.convert(raw, dtype="float32", scale=1 / 256)),
        ("tflite_uint8", lambda raw: ops.convert(ops.squeeze(raw), dtype="float32") / 255),
        ("tflite_int8", lambda raw: (ops.convert(raw, dtype="float32") + 128) * (1 / 256)),
        ("tflite_int8", lambda raw: raw * 100 / 100),
    ],
)
def test_a_graph_that_dequantizes_by_hand_gets_the_same_scores(case, by_hand):
    assert_best(run_tflite(case, lambda image: by_hand(scores(image))), case)


def quantized(path, dtype, scale, zero):
    """Gives back, as floats and as its own integers, the numbers that its input stands for."""
    nodes = [
        helper.make_node("DequantizeLinear", ["image", "scale", "zero"], ["real"]),
        helper.make_node("QuantizeLinear", ["real", "scale", "zero"], ["again"]),
    ]
    shape, constants = (1, 3, 4, 6), {"scale": np.float32(scale), "zero": np.array(zero, dtype)}
    outputs = {"real": ("float32", shape), "again": (dtype, shape)}
    return save_model(path, nodes, {"image": (dtype, shape)}, outputs, constants)


@pytest.mark.parametrize("output", ["real", "again"])
@pytest.mark.parametrize(("dtype", "zero"), [("int8", -14), ("uint8", 114)])
def test_a_quantized_input_gets_the_nearest_step_to_each_pixel(backend, path, dtype, zero, output):
    image, mean, std = noise(4, 6, 3), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    options = {"scale": 1 / 255, "mean": mean, "std": std, "outputs": [output]}

    run = compile_network(quantized(path, dtype, 0.01866, zero), backend=backend, **options)

    expected = ((image / 255 - mean) / std).transpose(2, 0, 1)[None]
    assert_allclose(run(image)["out"], expected, atol=0.01866 / 2 + 1e-5)


def test_a_float_tensor_is_quantized_and_saturates(backend, path):
    model = quantized(path, "int8", 0.25, 3)
    run = compile_network(model, Tensor("x"), backend=backend, outputs=["real"])

    @given(st.floats(-50, 50, width=32))
    def check(number):
        found = run(np.full((1, 3, 4, 6), number, np.float32))["out"]
        assert_allclose(found, np.clip(number, -131 / 4, 124 / 4), atol=0.125 + 1e-6)

    check()


@pytest.mark.parametrize(
    ("scale", "options", "words"),
    [
        (0.01866, {}, "from -2.13 to 2.63.*`scale`, `mean` and `std` that it was trained with"),
        (0.004, {"mean": 127.5}, "make pixels -128 to 128"),
    ],
)
def test_pixels_that_do_not_suit_a_quantized_input_are_refused(path, scale, options, words):
    with pytest.raises(ModelError, match=words):
        compile_network(quantized(path, "int8", scale, -14), outputs=["real"], **options)(
            noise(4, 6, 3)
        )


@pytest.mark.parametrize("types", [(1, 16), (16, 1), (16, 16)], ids=["out", "in", "both"])
def test_bf16_ports_hold_float32(backend, path, types):
    given, result = (
        helper.make_tensor_value_info(n, t, [3]) for n, t in zip("xy", types, strict=True)
    )
    nodes = [
        helper.make_node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Cast", ["floats"], ["y"], to=types[1]),
    ]
    graph = helper.make_graph(nodes, "tiny", [given], [result])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    numbers = np.float32([10, -0.375, 2**40])

    found = compile_network(path, Tensor("x"), backend=backend)(numbers)["out"]

    assert_array_equal(found, numbers, strict=True)


def on_integers(path, op, dtype):
    operands = ["wide", "wide"] if op in ("Add", "Mul") else ["wide"]
    nodes = [
        helper.make_node("Cast", ["x"], ["wide"], to=TensorProto.INT64),
        helper.make_node(op, operands, ["y"]),
    ]
    return save_model(path, nodes, {"x": (dtype, (2,))}, {"y": ("int64", None)})


WRAPPING = [
    ("ReduceSum", np.int64([2**30, 2**30 + 5]), [2**31 + 5], [7]),
    ("Add", np.int32([2**30, 1]), [2**31, 2], [6, 8]),
    ("Mul", np.int32([70_000, -3]), [4_900_000_000, 9], [9, 16]),
    ("Identity", np.float32([2**33, 1]), [2**33, 1], [3, 4]),
]


@pytest.mark.parametrize(("op", "large", "expected", "of_small"), WRAPPING)
def test_int64_never_wraps(path, op, large, expected, of_small):
    model = on_integers(path, op, large.dtype)
    named = compile_network(model, Tensor("x"), backend="openvino")

    assert compile_network(model, Tensor("x"))(large)["out"].tolist() == expected
    assert named(np.array([3, 4], large.dtype))["out"].tolist() == of_small
    with pytest.raises(ModelError, match="beyond 32 bits"):
        named(large)


def with_body(path, kind):
    """A model that squares an int64 in a body, and gives floats. The loop runs `x[1]` times."""
    node, info = helper.make_node, helper.make_tensor_value_info

    def branch(name, op):
        nodes = [node(op, ["wide"] * 2, [name]), node("Cast", [name], [f"{name}_f"], to=1)]
        return helper.make_graph(nodes, name, [], [info(f"{name}_f", TensorProto.FLOAT, (2,))])

    branches = {"then_branch": branch("square", "Mul"), "else_branch": branch("same", "Max")}
    nodes = [node("Gather", ["wide", "one"], ["n"]), node("Cast", ["n"], ["go"], to=9)]
    if kind == "If":
        nodes.append(node("If", ["go"], ["y"], **branches))
    else:
        step = node("Mul", ["so_far", "so_far"], ["next"])
        steps = [step, node("Identity", ["on"], ["still_on"])]
        wide, flag = TensorProto.INT64, TensorProto.BOOL
        given = [info("i", wide, ()), info("on", flag, ()), info("so_far", wide, (2,))]
        made = [info("still_on", flag, ()), info("next", wide, (2,))]
        body = helper.make_graph(steps, "body", given, made)
        nodes.append(node("Loop", ["n", "yes", "wide"], ["last"], body=body))
        nodes.append(node("Cast", ["last"], ["y"], to=1))
    ports = {"wide": ("int64", (2,))}, {"y": ("float32", (2,))}
    return save_model(path, nodes, *ports, {"one": np.int64(1), "yes": np.bool_(True)})


@pytest.mark.parametrize(("kind", "power"), [("If", 2), ("Loop", 4)])
def test_int64_never_wraps_inside_a_body(path, kind, power):
    model, large = with_body(path, kind), np.int64([2**16, 2])
    named = compile_network(model, Tensor("x"), backend="openvino")

    assert named(np.int64([3, 2]))["out"].tolist() == [3**power, 2**power]
    assert named(np.int64([2**16, 0]))["out"].tolist() == [2**16, 0]
    with pytest.raises(ModelError, match="beyond 32 bits"):
        named(large)  # In the loop it wraps to 0 at once, so the last round shows nothing.
    assert named(np.int64([3, 1]))["out"].tolist() == [9, 1]
    if kind == "If":
        assert compile_network(model, Tensor("x"))(large)["out"].tolist() == [2**32, 4]


def test_a_table_of_large_integers_is_not_cut_to_32_bits(path):
    nodes = [
        helper.make_node("ArgMax", ["x"], ["at"]),
        helper.make_node("Gather", ["ids", "at"], ["y"]),
    ]
    ports = {"x": ("float32", (2,))}, {"y": ("int64", (1,))}
    model = save_model(path, nodes, *ports, {"ids": np.int64([7, 2**40])})
    named = compile_network(model, Tensor("x"), backend="openvino")

    assert compile_network(model, Tensor("x"))([0.0, 1.0])["out"] == 2**40
    assert named([1.0, 0.0])["out"] == 7
    with pytest.raises(ModelError, match="beyond 32 bits"):
        named([0.0, 1.0])


def test_arithmetic_on_sizes_and_indices_stays_on_openvino(path):
    nodes = [
        helper.make_node("Shape", ["x"], ["size"]),
        helper.make_node("ArgMax", ["x"], ["best"]),
        helper.make_node("Mul", ["best", "size"], ["y"]),
    ]
    run = compile_network(
        save_model(path, nodes, {"x": ("float32", ["n"])}, {"y": ("int64", [1])}), Tensor("x")
    )

    assert run(np.float32([0, 1, 5]))["out"].tolist() == [6]
    assert [island.backend for island in plan_of(run, {}).islands] == ["openvino"]
