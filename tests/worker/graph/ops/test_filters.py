import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from skerry import ops
from skerry.errors import GraphError
from tests.support.graphs import noise

IMAGE = noise(9, 12).astype(np.float32)
SCIPY_MODES = {
    "constant": "constant",
    "replicate": "nearest",
    "reflect": "reflect",
    "reflect101": "mirror",
    "wrap": "wrap",
}
SLOPE = np.outer([1, 2, 1], [-1, 0, 1])


@pytest.mark.parametrize("border", SCIPY_MODES)
@pytest.mark.parametrize(("anchor", "origin"), [(None, 0), ((0, 2), (1, -3))])
def test_an_oblong_kernel_stays_on_its_anchor_under_any_border(run_op, border, anchor, origin):
    kernel = np.arange(21.0).reshape(3, 7)

    outside = {"border_value": 50} if border == "constant" else {"border": border}

    result = run_op(ops.filter2d, IMAGE, kernel, anchor=anchor, dtype=None, **outside)

    mode = SCIPY_MODES[border]
    assert_allclose(result, ndimage.correlate(IMAGE, kernel, mode=mode, cval=50, origin=origin))


@pytest.mark.parametrize(
    ("op", "kernels", "params", "weights"),
    [
        (ops.separable_filter, ([1, 2, 3], [4, 5]), {}, np.outer([4, 5], [1, 2, 3])),
        (ops.blur, (), {"size": (5, 3)}, np.full((3, 5), 1 / 15)),
        (ops.box_filter, (), {"size": 2, "normalize": False}, np.ones((2, 2))),
        (ops.gaussian_blur, (), {"size": (3, 1)}, [[0.25, 0.5, 0.25]]),
        (ops.sobel, (), {"dx": 1, "scale": 2}, SLOPE * 2),
        (ops.sobel, (), {"dy": 1, "size": "scharr"}, np.outer([-1, 0, 1], [3, 10, 3])),
        (ops.laplacian, (), {}, [[0, 1, 0], [1, -4, 1], [0, 1, 0]]),
    ],
)
def test_a_linear_filter_applies_its_textbook_weights(run_op, op, kernels, params, weights):
    result = run_op(op, IMAGE, *kernels, border="constant", border_value=9, **params)

    assert_allclose(result, ndimage.correlate(IMAGE, weights, mode="constant", cval=9), atol=1e-3)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "int32", "float64"])
def test_sobel_xy_saturates_to_the_type_asked_for(run_op, dtype):
    results = run_op(ops.sobel_xy, noise(9, 12), dtype=dtype)

    low, high = {"uint8": (0, 255), "uint16": (0, 9999)}.get(dtype, (-9999, 9999))
    for result, weights in zip(results, (SLOPE, SLOPE.T), strict=True):
        slope = ndimage.correlate(IMAGE, weights, mode="mirror")
        assert_array_equal(result, slope.clip(low, high).astype(dtype), strict=True)


@pytest.mark.parametrize(("value", "sums"), [(1, [8, 8, 8]), ((1, 2), [8, 16, 0])])
def test_a_border_value_serves_all_channels_or_one_each(run_op, value, sums):
    black = np.zeros((1, 1, 3), np.uint8)

    result = run_op(ops.box_filter, black, normalize=False, border="constant", border_value=value)

    assert result.tolist() == [[sums]]


def test_a_huge_box_does_not_overflow_on_16_bits(run_op):
    assert run_op(ops.blur, np.full((1, 2), 65535, np.uint16), size=301).tolist() == [[65535] * 2]


def test_a_gaussian_size_of_zero_follows_each_sigma(run_op):
    result = run_op(ops.gaussian_blur, IMAGE, size=0, sigma=(1, 0.5))

    assert_allclose(result, ndimage.gaussian_filter(IMAGE, (0.5, 1), mode="mirror"), atol=1e-3)


def test_median_blur_replicates_the_border(run_op):
    expected = ndimage.median_filter(IMAGE, 5, mode="nearest")

    assert_array_equal(run_op(ops.median_blur, IMAGE, size=5), expected)


def test_bilateral_filter_flattens_a_speck_and_keeps_an_edge(run_op):
    step = np.tile(np.repeat(np.uint8([10, 200]), 4), (7, 1))
    specked = step.copy()
    specked[3, 2] = 12

    result = run_op(ops.bilateral_filter, specked, diameter=5, sigma_color=20, sigma_space=9)

    assert_array_equal(result, step)


@pytest.mark.parametrize(
    ("op", "params", "message"),
    [
        (ops.blur, {"anchor": (3, 0)}, "anchor must lie inside the 3 x 3 kernel"),
        (ops.gaussian_blur, {"size": 0, "sigma": 1e6}, "a size of 0 needs a sigma"),
        (ops.median_blur, {"size": 7}, "with a size above 5, image must be uint8"),
        (ops.sobel, {}, "dx or dy must be above 0"),
        (ops.sobel, {"dx": 3}, "order 3 needs a size above 3"),
    ],
)
def test_a_filter_that_cannot_run_is_refused(run_op, op, params, message):
    with pytest.raises(GraphError, match=message):
        run_op(op, IMAGE, **params)


def test_a_sigma_alone_sets_the_size_of_a_gaussian(run_op):
    point = np.float32([np.arange(41) == 20])
    bell = np.exp(-((np.arange(41) - 20) ** 2) / 2 / 3**2)

    assert_allclose(run_op(ops.gaussian_blur, point, sigma=3)[0], bell / bell.sum(), atol=1e-4)
