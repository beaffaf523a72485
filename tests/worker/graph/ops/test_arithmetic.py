import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skerry
from skerry import ops
from skerry.errors import GraphError
from tests.support.graphs import noise, reloaded, run_op


def rounded_divide(a, b):
    return ops.divide(a, b, dtype=None)


def filled(value, dtype="uint8", shape=(3, 5)):
    return np.full(shape, value, dtype)


@pytest.mark.parametrize("shape", [(3, 5), (1, 1), (4, 1), (1, 4, 3), (5,), (2, 3, 1, 7), (0, 3)])
@pytest.mark.parametrize(
    ("op", "a", "b", "dtype", "expected"),
    [
        (ops.add, 200, 100, "uint8", 255),
        (ops.add, 2**31 - 2, 5, "int32", 2**31 - 1),
        (ops.subtract, 10, 20, "uint8", 0),
        (ops.multiply, 65_000, 65_000, "uint16", 65_535),
        (rounded_divide, 5, 2, "uint8", 2),
        (rounded_divide, 7, 2, "uint8", 4),
        (rounded_divide, 7, 0, "uint8", 0),
        (ops.divide, 7, 0, "float32", np.inf),
        (ops.absdiff, -128, 127, "int8", 127),
        (ops.minimum, 3, 9, "uint8", 3),
        (ops.maximum, 3, 9, "float16", 9),
    ],
)
def test_arithmetic_saturates_in_every_operand_form(op, a, b, dtype, expected, shape):
    left, right = filled(a, dtype, shape), filled(b, dtype, shape)

    for operands in ((left, right), (left, b), (a, right)):
        assert_array_equal(run_op(op, *operands), filled(expected, dtype, shape), strict=True)


def test_an_image_takes_a_component_for_each_channel_and_a_tensor_the_first():
    zeros = filled(0, shape=(6, 2, 3))
    planar = (skerry.Image("planes", planar=True), filled(0, shape=(3, 2)))

    assert run_op(ops.add, zeros, (1, 2, 3))[0, 0].tolist() == [1, 2, 3]
    assert run_op(ops.add, planar, (1, 2, 3)).tolist() == [[1, 1], [2, 2], [3, 3]]
    assert run_op(ops.add, (skerry.Tensor("t"), zeros), (1, 2, 3))[0, 0].tolist() == [1, 1, 1]


def test_a_fractional_scalar_moves_all_integer_pixels_equally_far():
    image = np.arange(100, 106, dtype=np.uint8).reshape(2, 3)

    assert_array_equal(run_op(ops.add, image, -20.5), image - 20)
    assert_array_equal(run_op(ops.add, image, -20.5, dtype="float32"), image - 20.5)


def test_a_scalar_may_lie_outside_the_range_of_the_image():
    image = filled(100, shape=(3, 5, 2))

    assert run_op(ops.absdiff, image, (-10, 300))[0, 0].tolist() == [110, 200]
    assert run_op(ops.subtract, (-10, 300), image)[0, 0].tolist() == [0, 200]
    assert run_op(ops.minimum, image, (-10, 300))[0, 0].tolist() == [0, 100]


def test_the_type_of_the_result_decides_what_division_by_zero_gives():
    assert run_op(ops.divide, 7, filled(0, shape=(3, 5, 3)), scale=3, dtype=None).max() == 0
    assert run_op(ops.divide, filled(7), filled(0), dtype="float32").min() == np.inf


def test_different_dtypes_need_the_dtype_of_the_result():
    a, b = filled(10), filled(-30, "int16")

    assert_array_equal(run_op(ops.add, a, b, dtype="int16"), filled(-20, "int16"), strict=True)
    with pytest.raises(GraphError, match="a and b must have the same dtype"):
        run_op(ops.add, a, b)


def test_operands_that_cannot_work_are_refused():
    with pytest.raises(GraphError, match="a and b must have the same shape"):
        run_op(ops.add, filled(1), filled(1, shape=(5, 3)))
    with pytest.raises(GraphError, match=r"int64.*Use convert first"):
        run_op(ops.add, filled(1, "int64"), 1)
    with pytest.raises(GraphError, match="must be float32 or float64, got uint8"):
        run_op(ops.sqrt, filled(1))


def test_scale_and_weights_apply_before_rounding():
    assert run_op(ops.multiply, filled(200), filled(100), scale=0.01)[0, 0] == 200
    assert run_op(ops.divide, filled(1), filled(4), scale=100)[0, 0] == 25
    assert run_op(ops.add_weighted, filled(10), filled(20), alpha=0.5, beta=2, gamma=1)[0, 0] == 46


@pytest.mark.parametrize("shape", [(3, 5), (2,), (2, 1, 1, 6)])
def test_vectors_go_between_cartesian_and_polar(shape):
    x, y, length, angle = (filled(n, "float32", shape) for n in (3, -4, 5, 306.87))

    assert_allclose(run_op(ops.cart_to_polar, x, y, degrees=True), (length, angle), atol=0.02)
    assert_allclose(run_op(ops.polar_to_cart, length, angle, degrees=True), (x, y), atol=1e-3)
    assert_allclose(run_op(ops.phase, x, y), np.radians(angle), atol=1e-3)
    assert_allclose(run_op(ops.sqrt, length * 5), length)


def test_operators_on_placeholders_compute_what_they_do_in_numpy():
    def formulas(a, b):
        numbers = [a + b, 2 + a, a - b, 9 - a, a * b, 3 * a, a / 4, 8 / (a + 1), -a]
        masks = [a > b, a >= 7, a < b, a <= 7, a == b, a != 7, ~(a > b)]
        masks += [(a > 3) & (b > 3), (a > 3) | (b > 3), (a > 3) ^ (b > 3)]
        return numbers + masks

    a, b = skerry.Image("a"), skerry.Image("b")
    graph = skerry.Graph([a, b], {f"out{i}": value for i, value in enumerate(formulas(a, b))})
    data = (noise(2, 4, 5, 3) % 10).astype(np.float32)

    results = skerry.compile(reloaded(graph))(*data).values()

    for result, expected in zip(results, formulas(*data), strict=True):
        assert_allclose(result, expected * 255 if expected.dtype == bool else expected, rtol=1e-6)


def test_arithmetic_on_two_scalars_is_a_scalar_that_other_ops_take():
    image = skerry.Image("image")
    level = ops.mean(image) / 2 + 1
    graph = skerry.Graph([image], {"level": level, "mask": ops.threshold(1 * image, level)})

    results = skerry.compile(reloaded(graph))(np.array([[0, 6, 7, 27]], np.uint8))

    assert results["level"] == (6, 1, 1, 1)
    assert results["mask"].tolist() == [[0, 0, 255, 255]]
