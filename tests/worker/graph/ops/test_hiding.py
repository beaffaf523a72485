import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skerry import Stamp, ops
from skerry.worker.backends.cpu.images.hiding import BridgeBoxes


@pytest.mark.parametrize("style", ["blur", "pixelate", "fill"])
@pytest.mark.parametrize("shape", [(90, 120), (90, 120, 3)])
def test_a_box_and_its_margin_lose_their_detail_and_nothing_else_changes(run_op, style, shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    boxes = [(20, 20, 40, 40), (100, -10, 40, 40), (500, 0, 9, 9), (5, 80, 0, 0)]

    hidden = run_op(ops.hide_boxes, image, boxes, style=style, margin=0.25)

    inside = np.zeros(shape[:2], bool)
    inside[10:70, 10:70] = inside[:40, 90:] = True
    assert_array_equal(hidden[~inside], image[~inside])
    assert hidden[inside].std() < image.std() / 10


def bridged(frames, rate=10, seconds=0.5):
    bridge, done = BridgeBoxes(seconds=seconds), []
    for number, boxes in enumerate(frames):
        done += bridge(boxes, stamp=Stamp(number, rate and number / rate, (2000, 2000)))
    return done + bridge.flush()


def is_covered(box, by, spare=0):
    x, y, w, h = box
    return any(
        a - spare <= x and b - spare <= y and x + w <= a + c + spare and y + h <= b + d + spare
        for a, b, c, d in by
    )


def test_a_thing_is_covered_for_the_seconds_before_and_after_it_is_seen():
    box = (10, 10, 20, 20)

    done = bridged([[]] * 10 + [[box]] * 3 + [[]] * 10)

    assert done == [[]] * 5 + [[box]] * 13 + [[]] * 5


@pytest.mark.parametrize("seed", range(20))
def test_moving_things_stay_covered_whichever_frames_miss_them(seed):
    random = np.random.default_rng(seed)
    starts, speeds = random.integers(600, 900, (3, 2)), random.integers(-6, 7, (3, 2))
    truth = [[(*map(int, at), 40, 40) for at in starts + n * speeds] for n in range(60)]
    seen = np.ones((60, 3), bool)
    seen[:4] = seen[-4:] = False
    for thing in range(3):
        for start in (random.integers(8, 18), random.integers(32, 42)):
            seen[start : start + random.integers(1, 10), thing] = False

    done = bridged(
        [[b for b, s in zip(*pair, strict=True) if s] for pair in zip(truth, seen, strict=True)]
    )

    for boxes, covers in zip(truth, done, strict=True):
        assert all(is_covered(box, covers, spare=10) for box in boxes)  # The default margin.


def test_a_box_that_jitters_is_not_taken_to_move():
    done = bridged([[(100, 100, 40, 40)], [(100, 100, 60, 60)], *[[]] * 5])

    assert done[-1] == [(100, 100, 60, 60)]


def test_a_frame_that_was_not_observed_stays_null_and_pages_lend_each_other_nothing():
    box = (10, 10, 20, 20)

    assert bridged([[box], None, []]) == [[box], None, [box]]
    assert bridged([[box], [], [box]], rate=0) == [[box], [], [box]]
