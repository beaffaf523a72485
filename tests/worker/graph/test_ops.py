import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skerry
from skerry import GraphError, ops
from tests.support import models
from tests.support.graphs import compile_network


@pytest.mark.parametrize(
    ("interpolation", "row", "expected"),
    [
        ("nearest", [0, 100], [0, 0, 100, 100]),
        ("linear", [0, 100], [0, 25, 75, 100]),
        ("area", [0, 0, 90, 30, 30, 0], [30, 20]),
        ("cubic", [50, 50], [50, 50, 50]),
        ("lanczos", [50, 50], [50, 50, 50]),
    ],
)
def test_resize_takes_width_then_height(run_op, interpolation, row, expected):
    size = (len(expected), 1)

    result = run_op(ops.resize, np.uint8([row]), size=size, interpolation=interpolation)

    assert_array_equal(result, np.uint8([expected]), strict=True)


@pytest.mark.parametrize(
    ("fraction", "rows", "columns"),
    [
        (1, slice(0, 4), slice(1, 5)),
        (0.5, slice(1, 3), slice(2, 4)),
        (0.01, slice(1, 2), slice(3, 4)),
    ],
)
def test_center_crop_cuts_the_middle_square(run_op, fraction, rows, columns):
    image = np.arange(28, dtype=np.uint8).reshape(4, 7)

    result = run_op(ops.center_crop, image, fraction=fraction)

    assert_array_equal(result, image[rows, columns], strict=True)


@pytest.mark.parametrize(
    ("source", "to", "pixels", "expected"),
    [
        ("bgr", "rgb", [[1, 2, 3]], [[3, 2, 1]]),
        ("rgb", "bgr", [[1, 2, 3]], [[3, 2, 1]]),
        # ITU-R BT.601: 0.299 red, 0.587 green and 0.114 blue.
        ("bgr", "gray", np.eye(3) * 255, [29, 150, 76]),
        ("rgb", "gray", np.eye(3) * 255, [76, 150, 29]),
        ("gray", "bgr", [7], [[7, 7, 7]]),
        ("gray", "rgb", [7], [[7, 7, 7]]),
    ],
)
def test_convert_color_maps_each_pixel(run_op, source, to, pixels, expected):
    result = run_op(ops.convert_color, np.uint8([pixels]), source=source, to=to)

    assert_array_equal(result, np.uint8([expected]), strict=True)


def test_gaussian_blur_spreads_a_point_into_the_binomial_kernel(run_op):
    image, expected = np.zeros((2, 5, 8), np.uint8)
    image[2, 3] = 160
    expected[1:4, 2:5] = [[10, 20, 10], [20, 40, 20], [10, 20, 10]]

    assert_array_equal(run_op(ops.gaussian_blur, image), expected, strict=True)


def test_gaussian_blur_takes_width_then_height_and_sigma(run_op):
    image, expected = np.zeros((2, 5, 9), np.float32)
    image[2, 4] = 1
    bell = np.exp(-(np.arange(-2, 3) ** 2) / (2 * 1.5**2))
    expected[2, 2:7] = bell / bell.sum()

    assert_allclose(run_op(ops.gaussian_blur, image, size=(5, 1), sigma=1.5), expected, atol=1e-6)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(("high", "edge"), [(399, 255), (401, 0)])
def test_canny_marks_a_ramp_whose_gradient_passes_the_threshold(run_op, channels, high, edge):
    row = np.uint8([0, 0, 0, 50, 100, 100, 100, 100])  # Sobel gives 4 x 100 at the middle.
    image = np.tile(row[None, :, None], (5, 1, channels))
    expected = np.zeros((5, 8), np.uint8)
    expected[:, 3] = edge

    assert_array_equal(run_op(ops.canny, image, low=10, high=high), expected, strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int32", "float32", "float64"])
def test_mean_is_taken_for_each_channel(run_op, dtype):
    assert run_op(ops.mean, np.array([[[1, 10, 100], [2, 30, 100]]], dtype)) == (1.5, 20, 100, 0)


@pytest.mark.parametrize("offset", [0, 10_000])
def test_softmax_gives_probabilities_without_overflow(run_op, offset):
    assert_allclose(run_op(ops.softmax, np.array([0, math.log(3)]) + offset), [0.25, 0.75])


def test_softmax_follows_its_axis(run_op):
    result = run_op(ops.softmax, np.log([[1, 1, 4], [3, 1, 1]]), axis=0)

    assert_allclose(result, [[0.25, 0.5, 0.8], [0.75, 0.5, 0.2]])


@pytest.mark.parametrize(
    ("scores", "k", "expected"),
    [
        (np.float32([[1, 5, 3, 5]]), 3, ([5, 5, 3], [1, 3, 2])),
        (np.uint8([0, 200]), 5, ([200, 0], [1, 0])),
        (np.float32([np.nan, 1, 2]), 2, ([2, 1], [2, 1])),
    ],
    ids=["ties", "short and unsigned", "nan"],
)
def test_top_k_gives_the_best_first(run_op, scores, k, expected):
    assert run_op(ops.top_k, scores, k=k) == expected


def indices(*data):
    return skerry.Array("indices", of="int"), data


def test_lookup_gives_the_label_of_each_index(run_op):
    assert run_op(ops.lookup, indices(2, 0, 2), labels=["a", "b", "c"]) == ["c", "a", "c"]


def test_infer_gives_the_models_answer(tmp_path):
    run = compile_network(models.channel_means(tmp_path / "net.onnx"))

    assert_allclose(run(np.full((5, 9, 3), (1, 2, 3), np.uint8))["out"], [[1, 2, 3]])


@pytest.mark.parametrize(
    ("op", "data", "params", "message"),
    [
        ("canny", np.ones((2, 2)), {"low": 1, "high": 2}, "must be uint8, got float64"),
        ("mean", np.ones((2, 2), bool), {}, "got bool"),
        ("softmax", np.ones(2, np.int32), {}, "float32 or float64, got int32"),
        ("softmax", np.ones(2), {"axis": 1}, "has no axis 1"),
        ("top_k", np.ones((2, 3)), {}, "must be one vector, got 2x3"),
        ("lookup", indices(1), {"labels": ["a"]}, "no label for index 1"),
        ("lookup", indices(-2), {"labels": ["a"]}, "no label for index -2"),
    ],
)
def test_data_that_does_not_fit_names_the_node(run_op, op, data, params, message):
    with pytest.raises(GraphError, match=f'node "{op}".*{message}'):
        run_op(getattr(ops, op), data, **params)
