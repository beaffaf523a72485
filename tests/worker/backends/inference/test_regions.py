"""Inference on regions. The model's three scores are the means of the region's channels."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx import helper

import skerry
from skerry import Array, Frame, Image, Opaque, VideoFrame, ops
from tests.support import models
from tests.support.graphs import noise, reloaded

LEFT, RIGHT = (10, 20, 30), (200, 100, 50)
HALVES = np.hstack([np.full((20, 16, 3), LEFT, np.uint8), np.full((20, 16, 3), RIGHT, np.uint8)])


@pytest.fixture
def compiled(backend, path):
    def compile_op(op, *inputs, model=None, then=lambda result: result, **options):
        graph = skerry.Graph(list(inputs), {"out": then(op("net", *inputs))})
        network = skerry.Network(model or models.channel_means(path), backend=backend, **options)
        run = skerry.compile(reloaded(graph), networks={"net": network}, threads=1)
        return lambda *data: run(*data)["out"]

    return compile_op


def test_a_region_is_cut_and_then_resized_as_cv2_does(compiled, path):
    image = noise(30, 40, 3)
    run = compiled(ops.infer_roi, Image("i"), Opaque("r", of="rect"), model=models.identity(path))

    result = run(image, (5, 7, 21, 13))

    assert_allclose(result[0].transpose(1, 2, 0), cv2.resize(image[7:20, 5:26], (6, 4)))


def test_regions_over_the_edge_are_clipped(compiled):
    run = compiled(ops.infer_list, Image("i"), Array("r", of="rect"))

    results = run(HALVES, [(-50, -5, 60, 10), (20, 15, 1000, 1000)])

    assert_allclose(np.concatenate(results), [LEFT, RIGHT])


@pytest.mark.parametrize("empty", [(0, 0, 0, 5), (40, 0, 5, 5), (-9, -9, 4, 4), (9, 9, -4, -4)])
def test_an_empty_region_keeps_its_place_and_gives_no_answer(compiled, empty):
    run = compiled(ops.infer_list, Image("i"), Array("r", of="rect"))

    results = run(HALVES, [(0, 0, 8, 8), empty, (16, 0, 8, 8)])

    assert_allclose(np.concatenate(results), [LEFT, [np.nan] * 3, RIGHT])


def test_a_lone_empty_region_has_the_shape_of_an_answer(compiled, path):
    model = models.channel_means(path, ("batch", 3, 8, 8))
    run = compiled(ops.infer_roi, Image("i"), Opaque("r", of="rect"), model=model)

    assert_allclose(run(HALVES, (0, 0, 0, 0)), np.full((1, 3), np.nan, np.float32), strict=True)


def test_no_regions_give_an_empty_array(compiled):
    assert compiled(ops.infer_list, Image("i"), Array("r", of="rect"))(HALVES, []) == []


def test_tensor_ops_apply_to_each_regions_result(compiled):
    def best(scores):
        return ops.lookup(ops.top_k(ops.softmax(scores), k=1)[1], labels=["b", "g", "r"])

    run = compiled(ops.infer_list, Image("i"), Array("r", of="rect"), then=best)

    assert run(HALVES, [(0, 0, 8, 8), (16, 0, 8, 8)]) == [["r"], ["b"]]


@pytest.mark.parametrize(
    ("frame", "bgr"),
    [
        (Frame("BGR", [np.full((6, 8, 3), LEFT, np.uint8)]), LEFT),
        (Frame("GRAY", [np.full((6, 8), 77, np.uint8)]), (77, 77, 77)),
        # Red in limited-range BT.601.
        (
            Frame("NV12", [np.full((6, 8), 81, np.uint8), np.full((3, 4, 2), (90, 240), np.uint8)]),
            (0, 0, 255),
        ),
    ],
)
def test_a_frame_of_any_format_reaches_the_model_as_bgr(compiled, frame, bgr):
    whole = compiled(ops.infer, VideoFrame("f"))(frame)
    (part,) = compiled(ops.infer_list, VideoFrame("f"), Array("r", of="rect"))(
        frame, [(1, 1, 3, 3)]
    )

    assert_allclose([whole[0], part[0]], [bgr, bgr], atol=1.01)


def test_a_frame_reaches_a_grey_model_in_grey(compiled, path):
    run = compiled(ops.infer, VideoFrame("f"), model=models.channel_means(path, (1, 1, 4, 4)))

    assert run(Frame("GRAY", [np.full((6, 8), 77, np.uint8)])) == 77


@pytest.fixture
def means_plus_extra(path):
    nodes = [
        helper.make_node("ReduceMean", ["image"], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("Add", ["means", "extra"], ["sum"]),
    ]
    inputs = {"image": ("float32", (1, 3, 4, 4)), "extra": ("float32", (1, 3))}
    return models.save_model(path, nodes, inputs, {"sum": ("float32", (1, 3))})


def test_each_input_of_a_network_has_its_own_array(compiled, means_plus_extra):
    inputs = Image("i"), Array("t", of="tensor"), Array("r", of="rect")
    run = compiled(ops.infer_list2, *inputs, model=means_plus_extra, inputs=["extra", "image"])
    extras = [np.full((1, 3), number, np.float32) for number in (1, 2)]

    results = run(HALVES, extras, [(16, 0, 8, 8), (0, 0, 8, 8)])

    assert_allclose(np.concatenate(results), [(201, 101, 51), (12, 22, 32)])


@pytest.mark.parametrize(
    ("extras", "words"),
    [
        ([np.ones((1, 3), np.float32)], "equally long"),
        ([np.ones((1, 3), np.float32), np.ones((3, 1), np.float32)], "cannot take tensor 3x1"),
    ],
)
def test_arrays_that_do_not_fit_name_the_node(compiled, means_plus_extra, extras, words):
    inputs = Image("i"), Array("r", of="rect"), Array("t", of="tensor")
    run = compiled(ops.infer_list2, *inputs, model=means_plus_extra)

    with pytest.raises(skerry.SkerryError, match=f'node "infer_list2".*{words}'):
        run(HALVES, [(0, 0, 4, 4)] * 2, extras)
