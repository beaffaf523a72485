"""What goes to the device, and what a run leaves behind."""

import weakref

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import skerry
from skerry import ops
from skerry.worker.graph.execution.compiled import plan_of
from skerry.worker.graph.ir.data import copied
from tests.support.graphs import noise

PHOTO = skerry.Image(width=40, height=30, channels=3, dtype="uint8")


def compiled(build, *others):
    image = skerry.Image("image")
    graph = skerry.Graph([image, *others], {"out": build(image, *others)})
    return skerry.compile(graph, "opencl", threads=1)


def backends(run, image=PHOTO):
    return [node.backend for node in plan_of(run, {"image": image}).nodes]


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda image: ops.laplacian(image, size=5), "corrupts memory"),
        (lambda image: ops.canny(image, low=9, high=99, aperture=5), "other edges"),
        (lambda image: ops.resize(image, size=(9, 9), interpolation="lanczos"), "lanczos"),
        (lambda image: ops.blur(image, border="wrap"), "only on the host"),
        (lambda image: ops.add(image, 1e12), "overflow its scalar"),
        (lambda image: ops.convert(image, dtype="float64"), "not float64"),
        (lambda image: ops.permute(image, axes=(2, 0, 1)), "no kernel"),
    ],
)
def test_the_plan_says_why_a_node_is_left_to_the_cpu(build, reason):
    plan = plan_of(compiled(build), {"image": PHOTO})

    assert [island.backend for island in plan.islands] == ["cpu"]
    assert any("not on opencl" in note.text and reason in note.text for note in plan.journal)


@pytest.mark.parametrize("image", [skerry.Image(), skerry.Image(channels=3, dtype="uint8"), PHOTO])
def test_a_plan_for_unknown_sizes_shows_opencl_where_real_sizes_would(image):
    run = compiled(lambda x: ops.resize(ops.blur(ops.flip(x)), size=(9, 9), interpolation="area"))

    assert backends(run, image) == ["opencl"] * 3


def test_tensors_with_more_axes_and_each_element_of_an_array_go_to_the_cpu():
    batch = skerry.Tensor("batch", shape=(1, 3, 8, 8), dtype="float32")
    boxes = skerry.Array("boxes", of="rect")

    assert backends(compiled(lambda _, batch: ops.sqrt(batch), batch)) == ["cpu"]
    assert backends(compiled(lambda x, boxes: ops.flip(ops.crops(x, boxes)), boxes)) == ["cpu"] * 2


def test_a_scalar_that_opencv_would_wrap_around_still_saturates():
    run, image = compiled(ops.add, skerry.Scalar("amount")), noise(6, 9, 3)

    assert_array_equal(run(image, 2)["out"], np.minimum(image, 253) + 2)
    assert_array_equal(run(image, 1e12)["out"], np.full_like(image, 255))


@pytest.mark.parametrize(("dtype", "shape"), [("uint8", (3000, 4000)), ("uint16", (480, 640))])
def test_a_sum_does_not_wrap_around_at_32_bits(dtype, shape):
    top = np.iinfo(dtype).max

    assert compiled(ops.sum)(np.full(shape, top, dtype))["out"][0] == top * shape[0] * shape[1]


def test_nan_is_in_no_range_and_survives_truncation():
    image = np.full((4, 6), np.nan, np.float32)

    assert not compiled(lambda x: ops.in_range(x, 0, 5))(image)["out"].any()
    assert np.isnan(compiled(lambda x: ops.threshold(x, 1, mode="truncate"))(image)["out"]).all()


def test_a_filter_does_not_see_past_the_edge_of_a_crop():
    image = np.full((9, 12), 255, np.uint8)
    image[2:7, 3:9] = 0

    run = compiled(lambda image: ops.blur(ops.crop(image, rect=(3, 2, 6, 5))))

    assert_array_equal(run(image)["out"], np.zeros((5, 6), np.uint8), strict=True)


def test_a_run_keeps_nothing_of_the_callers():
    run, image = compiled(ops.bitwise_not), noise(6, 9, 3)
    first = run(image)["out"]
    image[:] = 7
    second = run(image[::-1, ::2])["out"]

    assert_array_equal(first, ~noise(6, 9, 3))
    assert_array_equal(second, np.full((6, 5, 3), 248))
    watched = [weakref.ref(array) for array in (image, first, second)]
    del image, first, second
    assert [array() for array in watched] == [None] * 3


def test_a_stream_runs_the_islands_in_threads():
    run = compiled(lambda x: ops.bitwise_not(ops.permute(ops.bitwise_not(x), axes=(1, 0))))
    frames = [noise(6, 9) + number for number in range(8)]

    assert_array_equal([row["out"] for row in run.stream(frames)], [each.T for each in frames])


@pytest.mark.parametrize("good_runs", [0, 1])
def test_a_result_of_the_wrong_shape_is_blamed_on_its_node(monkeypatch, good_runs):
    run = compiled(lambda image: ops.flip(image).named("mirror"))
    for _ in range(good_runs):
        run(noise(6, 9))
    monkeypatch.setattr(cv2, "flip", lambda *_: cv2.UMat(noise(9, 6)))

    with pytest.raises(skerry.SkerryError, match=r'"mirror".*must be image 6x9'):
        run(noise(6, 9))


def test_a_users_kernel_gets_a_copy_of_an_image_on_the_device():
    compiled(ops.transpose)  # A UMat that came first would turn OpenCL off for the process.
    original = cv2.UMat(np.full((4, 6), 7, np.uint8))

    (copy,) = copied([original])
    assert copy.get().min() == 7
    cv2.rectangle(copy, (0, 0), (5, 3), 255, -1)

    assert (copy.get().min(), original.get().max()) == (255, 7)
