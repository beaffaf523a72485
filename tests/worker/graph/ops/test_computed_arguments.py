"""Numbers, sizes and rects that other nodes compute."""

import numpy as np
import pytest

import skerry
from skerry import ops
from tests.support.graphs import reloaded

SPOT = np.uint8([[0, 0, 0, 0], [0, 7, 9, 0]])


def run(build, *data):
    inputs = [skerry.Image(f"in{index}") for index in range(len(data))]
    return skerry.compile(reloaded(skerry.Graph(inputs, {"out": build(*inputs)})))(*data)["out"]


def test_counts_take_part_in_arithmetic():
    ratio = run(lambda a, b: ops.count_nonzero(a) / ops.count_nonzero(b), SPOT, SPOT + 1)

    assert ratio == (0.25,) * 4


def test_an_image_is_resized_to_match_another():
    def match(a, b):
        return ops.resize_to(a, ops.size(b), interpolation="nearest")

    assert run(match, np.uint8([[1, 2]]), SPOT).tolist() == [[1, 1, 2, 2]] * 2


def test_an_image_is_cropped_to_a_rect_found_in_it():
    def trim(image):
        return ops.crop_to(image, ops.bounding_rect(image))

    assert run(trim, SPOT).tolist() == [[7, 9]]
    with pytest.raises(skerry.GraphError, match=r"crop_to.*nothing inside"):
        run(trim, SPOT * 0)


@pytest.mark.parametrize(("habit", "fix"), [(lambda x: x[2:4], "ops.crop"), (tuple, "outputs=")])
def test_a_numpy_habit_is_met_with_the_op_to_use(habit, fix):
    with pytest.raises(skerry.GraphError, match=fix):
        habit(skerry.Image("image"))
