"""Pictures of changing sizes share one plan, and get what a plan of their own would give."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import skerry
from skerry import Graph, GraphError, Image, ops
from skerry.worker.graph.execution import compiled as plans
from tests.support.graphs import noise


@skerry.op("test.at_most_eight_wide")
def at_most_eight_wide(image: Image) -> Image:
    return image.changed(width=8) if image.width > 8 else image


@skerry.kernel(at_most_eight_wide)
def _cut(image):
    return image[:, :8]


def compiled(build):
    image = Image("image")
    return skerry.compile(Graph([image], {"out": build(image)}), threads=1)


def in_a_job(run, image):
    (outputs,) = plans.Batcher(run, "image").run([(plans.Stamp(), {"image": image})])
    if isinstance(outputs, Exception):
        raise outputs
    return outputs


@pytest.fixture
def planned(monkeypatch):
    """The size of each plan that is built to run."""
    sizes, executable = [], plans.Executable

    def spy(plan, *rest):
        sizes.append("{}x{}".format(*plan.inputs["image"].size))
        return executable(plan, *rest)

    monkeypatch.setattr(plans, "Executable", spy)
    return sizes


def test_new_sizes_share_a_plan_and_give_opencvs_results(planned):
    run = compiled(lambda x: ops.resize(ops.center_crop(x), size=(5, 4)))

    for margin in range(12):
        image = noise(9, 9 + 2 * margin, 3)
        assert_array_equal(run(image)["out"], cv2.resize(image[:, margin : margin + 9], (5, 4)))

    assert planned == ["9x9", "?x?"]
    assert plans.latest_plan(run).inputs["image"].size == (31, 9)


def test_a_steady_or_large_size_gets_its_own_plan(planned):
    run = compiled(ops.mean)

    for shape in [(1, 1), (1, 2), *[(1, 3)] * 6, (1500, 2000)]:
        run(np.zeros(shape, np.uint8))

    assert planned == ["1x1", "?x?", "3x1", "2000x1500"]


def test_a_size_that_does_not_fit_is_refused_in_the_same_words():
    fresh, warm = (compiled(lambda x: ops.crop(ops.flip(x), rect=(0, 0, 6, 6))) for _ in range(2))
    warm(noise(7, 7)), warm(noise(8, 8))
    messages = []

    for run in fresh, warm:
        with pytest.raises(GraphError, match="which is 5 x 9") as caught:
            run(noise(9, 5))
        messages.append(str(caught.value))

    assert messages[0] == messages[1]


def test_a_rule_that_branches_on_the_size_is_not_taken_at_its_word():
    run = compiled(lambda x: ops.center_crop(ops.transpose(at_most_eight_wide(x))))

    shapes = [run(noise(20, width))["out"].shape for width in (12, 11, 5, 10, 3)]

    assert shapes == [(8, 8), (8, 8), (5, 5), (8, 8), (3, 3)]


def test_a_size_still_reaches_a_rule_that_also_reads_what_no_size_changes():
    def build(x):
        sheet = ops.pyramid(x, size=(64, 64))[0]
        return ops.add(ops.crop(x, rect=(0, 0, 6, 6)), ops.resize(ops.flip(sheet), size=(6, 6)))

    run = compiled(build)

    assert [run(noise(side, side))["out"].shape for side in (7, 8, 9)] == [(6, 6)] * 3
    with pytest.raises(GraphError, match="which is 5 x 9"):
        run(noise(9, 5))


@pytest.mark.parametrize("fit", [ops.resize, lambda x, size: ops.stretch(x, size=size)[0]])
def test_a_centre_of_any_size_is_planned_without_a_look_at_it(fit):
    run = compiled(lambda x: fit(ops.center_crop(x, fraction=0.5), size=(5, 4)))

    for height, width, centre in [
        (8, 12, np.s_[2:6, 4:8]),
        (1, 1, np.s_[:]),
        (9, 4, np.s_[3:5, 1:3]),
    ]:
        image = noise(height, width, 3)
        out = in_a_job(run, image)["out"]
        assert_array_equal(out, cv2.resize(image[centre], (5, 4)), strict=True)

    assert run._shortcut is not None


def test_a_jobs_photos_of_any_size_and_kind_give_opencvs_results():
    run = compiled(lambda x: ops.resize(x, size=(5, 4)))
    images = [noise(9, 9 + more, 3) for more in range(5)]
    images += [noise(9, 20, 4), noise(9, 21, 3).astype("uint16"), noise(9, 22, 3)[..., 0].copy()]

    for image in images:
        out = in_a_job(run, image)["out"]
        assert_array_equal(out, cv2.resize(image, (5, 4)), strict=True)

    with pytest.raises(GraphError, match="empty"):
        in_a_job(run, np.zeros((0, 9, 3), "uint16"))
