import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skerry
from skerry import ops

MOVING = {"transition": [[1, 1], [0, 1]], "observation": [[1, 0]]}


def scene(count=30):
    """A noisy wall, over which a white square moves during the last five frames."""
    random = np.random.default_rng(0)
    frames = [random.integers(58, 63, (24, 40, 3), np.uint8) for _ in range(count)]
    for step, frame in enumerate(frames[-5:]):
        frame[8:16, 8 * step : 8 * step + 8] = 255
    return frames


def masks(frames, **params):
    image = skerry.Image("image")
    graph = skerry.Graph([image], {"mask": ops.subtract_background(image, **params)})
    return [out["mask"] for out in skerry.compile(graph).stream(frames)]


@pytest.mark.parametrize("method", ["mog2", "knn"])
def test_only_what_moves_is_foreground(method):
    expected = np.zeros((24, 40), np.uint8)
    expected[8:16, 32:] = 255

    assert_array_equal(masks(scene(), method=method)[-1], expected, strict=True)


def test_mog2_gets_its_parameters():
    frames = [np.random.default_rng(n).integers(40, 90, (8, 12), np.uint8) for n in range(12)]
    model = cv2.createBackgroundSubtractorMOG2(history=7, varThreshold=3, detectShadows=False)

    found = masks(frames, history=7, threshold=3, shadows=False, learning_rate=0.2)

    assert_array_equal(found, [model.apply(frame, learningRate=0.2) for frame in frames])


def test_knn_repeats_itself_whatever_else_draws_random_numbers():
    frames = [np.random.default_rng(n).integers(0, 120, (16, 16), np.uint8) for n in range(80)]

    @skerry.function(stateful=True)
    class Disturbed:
        def __call__(self, image: np.ndarray) -> np.ndarray:
            cv2.randu(np.zeros(9), 0, 1)
            return image

    image = skerry.Image("image")
    mask = ops.subtract_background(Disturbed(image), method="knn")
    disturbed = skerry.compile(skerry.Graph([image], {"mask": mask})).stream(frames)

    assert_array_equal([out["mask"] for out in disturbed], masks(frames, method="knn"))


def test_a_constant_is_estimated_by_the_mean_of_its_prior_and_its_measurements():
    value = skerry.Opaque("value", of="float")
    state = ops.kalman_filter(
        value, transition=[[1]], observation=[[1]], process_noise=0, state=[2]
    )

    found = skerry.compile(skerry.Graph([value], {"state": state})).stream([4.0, 9.0, 1.0])

    assert_allclose([out["state"] for out in found], [[3], [5], [4]])


def test_without_a_measurement_it_predicts_from_the_model_and_the_control():
    value, seen = skerry.Opaque("value", of="float"), skerry.Opaque("seen", of="bool")
    push = skerry.constant(np.array([0.5]), skerry.Tensor())
    state = ops.kalman_filter(value, seen, push, **MOVING, state=[0, 2], control_matrix=[[0], [2]])

    run = skerry.compile(skerry.Graph([value, seen], {"state": state}))

    assert [out["state"].tolist() for out in run.stream([(99.0, False)] * 2)] == [[2, 3], [5, 4]]


def test_a_null_measurement_is_bridged():
    @skerry.function
    def position(number: int) -> float | None:
        return None if number >= 20 else 3.0 * number

    number = skerry.Opaque("number", of="int")
    state = ops.kalman_filter(position(number), **MOVING)

    *_, last = skerry.compile(skerry.Graph([number], {"state": state})).stream(range(25))

    assert_allclose(last["state"], [72, 3], atol=0.01)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"observation": [[1, 0], [0, 1]]}, "measurement must be 2 numbers, got float"),
        ({"transition": [[1, 1], [0]]}, "transition must have 2 rows of 2 numbers"),
        ({"control_matrix": [[1], [1]]}, "control and control_matrix go together"),
    ],
)
def test_matrices_that_do_not_fit_are_refused(params, message):
    value = skerry.Opaque("value", of="float")

    with pytest.raises(skerry.GraphError, match=message):
        skerry.compile(skerry.Graph([value], {"x": ops.kalman_filter(value, **MOVING | params)}))
