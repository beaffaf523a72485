"""No default loses a sign, a fraction or a sum, and graphs of version 1 keep their answers."""

import json

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skerry
from skerry import ops
from skerry.errors import SkerryError
from tests.support.graphs import document, reloaded, run_op

STRIPE = np.tile(np.uint8([0, 0, 200, 200, 0, 0]), (4, 1))
SLOPE = np.float32([[-1, 0, 1]])


def run_saved(op, params, image, version=1, constant=None):
    data = document([("node", op, ["image"], params)], ["node"])
    data["nodes"][0]["version"] = version
    if constant is not None:
        data["constants"] = [{"name": "k", "kind": "scalar", "value": [constant] * 4}]
        data["nodes"][0]["inputs"].append("k")
    if op == "integral":
        data["nodes"][0]["outputs"].append("squares")
    return skerry.compile(skerry.load_graph(json.dumps(data).encode()))(image)["node"]


def of_stripe(build):
    image = skerry.Image("image")
    graph = skerry.Graph([image], {"out": build(image)})
    built, saved = (skerry.compile(each)(STRIPE)["out"] for each in (graph, reloaded(graph)))
    assert_array_equal(built, saved, strict=True)
    return built


@pytest.mark.parametrize(
    ("build", "row"),
    [
        (lambda i: ops.sobel(i, dx=1), [0, 800, 800, -800, -800, 0]),
        (lambda i: ops.sobel(i, dx=1, size="scharr"), [0, 3200, 3200, -3200, -3200, 0]),
        (lambda i: ops.sobel_xy(i)[0], [0, 800, 800, -800, -800, 0]),
        (lambda i: ops.laplacian(i), [0, 200, -200, -200, 200, 0]),
        (lambda i: ops.filter2d(i, SLOPE), [0, 200, 200, -200, -200, 0]),
        (lambda i: ops.separable_filter(i, SLOPE, np.ones(1)), [0, 200, 200, -200, -200, 0]),
        (lambda i: ops.box_filter(i, normalize=False), [0, 600, 1200, 1200, 600, 0]),
        (lambda i: i / 255, STRIPE[0] / 255),
        (lambda i: i * (1 / 255), STRIPE[0] / 255),
        (lambda i: ops.convert(i, scale=1 / 255), STRIPE[0] / 255),
        (lambda i: ops.normalize(i, low=0.25, high=1), [0.25, 0.25, 1, 1, 0.25, 0.25]),
        (lambda i: -i, [0, 0, -200, -200, 0, 0]),
        (lambda i: i * -2, [0, 0, -400, -400, 0, 0]),
    ],
)
def test_by_default_a_result_that_bytes_cannot_hold_is_float32(build, row):
    result = of_stripe(build)

    assert result.dtype == np.float32
    assert_allclose(result, np.tile(row, (4, 1)), rtol=1e-6)


@pytest.mark.parametrize(
    ("build", "row"),
    [
        (lambda i: ops.filter2d(i, np.float32([[-1, 3, -1]])), [0, 0, 255, 255, 0, 0]),
        (lambda i: ops.box_filter(i), [0, 67, 133, 133, 67, 0]),
        (lambda i: i * 0.5, [0, 0, 100, 100, 0, 0]),
        (lambda i: ops.divide(i, 3, dtype=None), [0, 0, 67, 67, 0, 0]),
        (lambda i: ops.multiply(i, 1 / 255, dtype=None), [0, 0, 1, 1, 0, 0]),
        (lambda i: ops.normalize(i, high=255), [0, 0, 255, 255, 0, 0]),
    ],
)
def test_a_result_that_is_still_an_image_or_is_asked_to_stays_in_bytes(build, row):
    assert_array_equal(of_stripe(build), np.tile(np.uint8(row), (4, 1)), strict=True)


@pytest.mark.parametrize(
    ("given", "made"), [("int16", "float32"), ("int32", "float64"), ("float16", "float16")]
)
def test_a_quotient_has_floats_that_hold_its_operand(given, made):
    assert_array_equal(
        run_op(ops.divide, np.array([[3]], given), 2), np.array([[1.5]], made), strict=True
    )


def test_the_integral_of_a_12_megapixel_photo_does_not_wrap():
    sums, _ = run_op(ops.integral, np.full((3000, 4000), 200, np.uint8))

    assert sums[-1, -1] == 2_400_000_000


def test_a_saved_integral_in_int32_is_refused_only_where_it_would_wrap():
    dark = run_saved("integral", {}, np.full((3000, 4000), 100, np.uint8))

    assert (dark.dtype, dark[-1, -1]) == (np.int32, 1_200_000_000)
    with pytest.raises(SkerryError, match=r'"node".*2,400,000,000.*dtype="float64"'):
        run_saved("integral", {}, np.full((3000, 4000), 200, np.uint8))


def test_a_border_value_alone_makes_the_border_constant():
    black = np.zeros((3, 4), np.uint8)

    built = run_op(ops.blur, black, border_value=90)
    written = run_saved("blur", {"border_value": 90}, black, version=2)

    assert (
        built.tolist() == written.tolist() == [[50, 30, 30, 50], [30, 0, 0, 30], [50, 30, 30, 50]]
    )


@pytest.mark.parametrize(
    "build",
    [
        ops.gaussian_blur,
        ops.erode,
        lambda image, **border: ops.warp_affine(image, np.eye(2, 3), **border),
    ],
)
def test_a_border_value_with_another_border_is_refused(build):
    with pytest.raises(SkerryError, match='border_value applies only to the border "constant"'):
        build(skerry.Image("image"), border="replicate", border_value=255)


@pytest.mark.parametrize(
    ("op", "params", "constant", "expected"),
    [
        ("sobel", {"dx": 1}, None, cv2.Sobel(STRIPE, -1, 1, 0)),
        ("laplacian", {}, None, cv2.Laplacian(STRIPE, -1)),
        ("box_filter", {"normalize": False}, None, cv2.boxFilter(STRIPE, -1, (3, 3), normalize=0)),
        ("divide", {}, 255, STRIPE // 200),
        ("multiply", {}, 1 / 255, STRIPE // 200),
        ("convert", {"scale": 1 / 255}, None, STRIPE // 200),
        ("normalize", {"high": 1}, None, STRIPE // 200),
        ("blur", {"border_value": 0.0}, None, cv2.blur(STRIPE, (3, 3))),
        ("dilate", {"border": "replicate", "border_value": 255}, None, cv2.dilate(STRIPE, None)),
    ],
)
def test_a_saved_node_of_version_1_keeps_its_answer(op, params, constant, expected):
    assert_array_equal(run_saved(op, params, STRIPE, constant=constant), expected, strict=True)


@pytest.mark.parametrize("op", ["blur", "box_filter", "laplacian"])
@pytest.mark.parametrize("value", [90, [0, 0, 90]])
def test_a_lone_border_value_that_version_1_ignored_is_refused(op, value):
    with pytest.raises(SkerryError, match=r'node "node".*Add "border": "constant"'):
        run_saved(op, {"border_value": value}, STRIPE)


def test_the_advice_for_a_lone_border_value_makes_it_count():
    params = {"border": "constant", "border_value": 90}

    assert run_saved("blur", params, np.zeros((3, 4), np.uint8))[0].tolist() == [50, 30, 30, 50]
