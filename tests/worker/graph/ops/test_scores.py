import numpy as np
from numpy import inf, nan
from numpy.testing import assert_allclose

import skerry
from skerry import ops
from tests.support.graphs import run_op


def test_sigmoid_copes_with_extremes():
    scores = np.float32([-1000, 0, np.log(3), 1000])

    assert_allclose(run_op(ops.sigmoid, scores), [0, 0.5, 0.75, 1], atol=1e-7)


def test_l2_normalize_gives_unit_rows_and_keeps_zeros():
    rows = np.float64([[3, -4], [0, 0], [3e300, 4e300]])

    assert_allclose(run_op(ops.l2_normalize, rows), [[0.6, -0.8], [0, 0], [0.6, 0.8]])


def test_argmax_passes_over_nan():
    scores = np.float32([[1, 7, 7], [nan, -inf, nan], [nan, nan, nan]])

    assert run_op(ops.argmax, scores).tolist() == [1, 1, -1]


def test_an_empty_region_has_no_best_class_and_shifts_no_neighbour():
    rows = np.float32([[[nan, nan, nan]], [[1, nan, 2]]])
    regions = (skerry.Array("regions", of="tensor"), list(rows))

    assert run_op(ops.top_k, regions, k=3) == ([[], [2, 1]], [[], [2, 0]])
    assert [best.tolist() for best in run_op(ops.argmax, regions)] == [[-1], [2]]


def test_each_region_gets_one_label_even_an_empty_one():
    rows = list(np.float32([[[nan, nan]], [[1, 2]]]))

    def classify(regions):
        scores, classes = ops.best_class(regions)
        return scores, ops.lookup(classes, labels=("cat", "dog"))

    scores, labels = run_op(classify, (skerry.Array("regions", of="tensor"), rows))

    assert_allclose(scores, [nan, 2])
    assert labels == ["", "dog"]
