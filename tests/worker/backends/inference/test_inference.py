"""What holds on every runtime."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

import skerry
from skerry import Image, ModelError, Tensor, ops
from tests.support import models
from tests.support.graphs import compile_network, noise, reloaded


def nchw(image):
    return image.transpose(2, 0, 1)[None].astype(np.float32)


def test_the_defaults_change_no_pixel(backend, path):
    run = compile_network(models.identity(path), backend=backend)

    assert_array_equal(run(noise(4, 6, 3))["out"], nchw(noise(4, 6, 3)), strict=True)


@pytest.mark.parametrize(("channels", "order"), [(3, [2, 1, 0]), (4, [2, 1, 0, 3]), (1, [0])])
def test_rgb_swaps_blue_and_red_only(backend, path, channels, order):
    run = compile_network(models.identity(path, (1, channels, 5, 6)), backend=backend, color="rgb")
    image = noise(5, 6, channels)

    assert_array_equal(run(image)["out"], nchw(image[..., order]))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "float64"])
def test_scale_mean_and_std_apply_in_the_models_channel_order(backend, path, dtype):
    numbers = {"scale": 0.1, "mean": (1, 2, 3), "std": (2, 4, 8)}
    run = compile_network(models.channel_means(path), backend=backend, color="rgb", **numbers)

    result = run(np.full((8, 8, 3), (10, 100, 250), dtype))["out"]

    assert_allclose(result, [[(25 - 1) / 2, (10 - 2) / 4, (1 - 3) / 8]], atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "channels", "arrange"),
    [
        ((1, 5, 6, 3), 3, lambda x: x[None]),
        (("n", 3, "h", "w"), 3, nchw),
        ((3, 5, 6), 3, lambda x: x.transpose(2, 0, 1)),
        ((5, 6, 3), 3, lambda x: x),
        ((1, 5, 6), 1, lambda x: x[None, ..., 0]),
        ((5, 6), 1, lambda x: x[..., 0]),
    ],
    ids=["nhwc", "dynamic", "chw", "hwc", "nhw", "hw"],
)
def test_the_layout_is_read_off_the_model(backend, path, shape, channels, arrange):
    run = compile_network(models.identity(path, shape), backend=backend, color="rgb", scale=2)
    image = noise(5, 6, channels)

    assert_array_equal(run(image)["out"], np.float32(arrange(image[..., ::-1] * 2.0)), strict=True)


@pytest.mark.parametrize(("layout", "arrange"), [("nchw", nchw), ("nhwc", lambda x: x[None])])
def test_a_given_layout_settles_an_ambiguous_model(backend, path, layout, arrange):
    run = compile_network(models.identity(path, (1, 3, 3, 3)), backend=backend, layout=layout)

    assert_array_equal(run(noise(3, 3, 3))["out"], arrange(noise(3, 3, 3)))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float16", "float64"])
def test_pixels_are_converted_to_the_models_type(backend, path, dtype):
    run = compile_network(models.identity(path, dtype=dtype), backend=backend)

    assert_array_equal(run(noise(4, 6, 3))["out"], nchw(noise(4, 6, 3)).astype(dtype), strict=True)


def test_an_image_is_resized_as_opencv_does_it(backend, path):
    run = compile_network(models.identity(path), backend=backend)

    assert_array_equal(run(noise(17, 11, 3))["out"], nchw(cv2.resize(noise(17, 11, 3), (6, 4))))


@pytest.mark.parametrize(
    "view",
    [lambda x: x, lambda x: x[::-1], lambda x: np.broadcast_to(x[0], x.shape), np.asfortranarray],
    ids=["plain", "reversed", "read-only", "fortran"],
)
def test_a_tensor_passes_untouched(backend, path, view):
    run = compile_network(models.identity(path, (2, 3)), Tensor("x"), backend=backend, scale=9)
    data = view(np.float32([[1, 2, 3], [4, 5, 6]]))

    assert_array_equal(run(data)["out"], data, strict=True)


def test_a_result_belongs_to_the_caller(backend, path):
    run = compile_network(models.identity(path, (2,)), Tensor("x"), backend=backend)
    data = np.float32([1, 2])

    first = run(data)["out"]
    data[:] = 7
    run(data)

    assert first.tolist() == [1, 2]


def test_threads_may_share_a_compiled_graph(backend, path):
    run = compile_network(models.channel_means(path), backend=backend)

    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: run(np.full((9, 5 + n, 3), n, np.uint8))["out"], range(40))

    assert_allclose(list(results), [[[n] * 3] for n in range(40)], atol=1e-4)


@pytest.mark.parametrize(
    ("on_node", "options", "expected"),
    [
        (2, {}, [[11, 22], [9, 18]]),
        (2, {"inputs": ["b", "a"]}, [[11, 22], [-9, -18]]),
        (2, {"outputs": ["difference", "sum"]}, [[9, 18], [11, 22]]),
        (["difference", "sum"], {}, [[9, 18], [11, 22]]),
    ],
)
def test_names_choose_the_order_of_inputs_and_outputs(backend, path, on_node, options, expected):
    x, y = Tensor("x"), Tensor("y")
    first, second = ops.infer("net", x, y, outputs=on_node)
    graph = reloaded(skerry.Graph([x, y], {"first": first, "second": second}))
    network = skerry.Network(models.sum_and_difference(path), backend=backend, **options)

    outputs = skerry.compile(graph, networks={"net": network})([10.0, 20.0], [1.0, 2.0])

    assert [value.tolist() for value in outputs.values()] == expected


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (
            {"shape": (1, 1, 8, 8)},
            {},
            "takes 1-channel images.*`color` to gray, or use convert_color",
        ),
        ({"shape": (1, 3, 3, 3)}, {}, "Set the network's `layout` to nchw or nhwc"),
        ({"shape": (5,)}, {}, "does not take an image. Give it a tensor"),
        ({}, {"layout": "hwc"}, "the layout hwc does not fit"),
        ({}, {"mean": (1, 2)}, "`mean` has 2 numbers"),
        ({"dtype": "uint8"}, {"scale": 0.5}, "takes integers. Drop scale"),
        ({"dtype": "int8"}, {}, "cannot hold the pixels"),
        ({}, {"outputs": "sane"}, 'no output "sane"; did you mean "same"'),
        ({}, {"inputs": "imge"}, 'no input "imge"; did you mean "image"'),
    ],
)
def test_a_model_that_does_not_fit_names_the_node_and_fix(backend, path, model, options, message):
    image = Image("image", channels=3, dtype="uint8")

    with pytest.raises(ModelError, match=f'node "classify".*network "net".*{message}'):
        compile_network(models.identity(path, **model), image, backend=backend, **options)


@pytest.mark.parametrize("count", [1, 3, 4])
def test_a_fixed_batch_is_filled_up_and_each_image_gets_its_own_part(backend, path, count):
    image, regions = Image("image"), skerry.Array("regions", of="rect")
    outputs = {"each": ops.infer_list("net", image, regions), "whole": ops.infer("net", image)}
    network = skerry.Network(models.channel_means(path, (3, 3, 8, 8)), backend=backend)
    run = skerry.compile(skerry.Graph([image, regions], outputs), networks={"net": network})
    stripes = np.repeat([10, 20, 30, 40], 2)[:, None, None] * np.ones((8, 8, 3))

    found = run(stripes.astype(np.uint8), [(0, 2 * n, 8, 2) for n in range(count)])

    assert_allclose(found["each"], [[[10 * n + 10] * 3] for n in range(count)])
    assert_allclose(found["whole"], [[25] * 3])


def test_a_fixed_batch_whose_results_are_mixed_is_refused(backend, path):
    nodes = [helper.make_node("ReduceMean", ["image"], ["mean"], axes=[0, 2, 3], keepdims=0)]
    ports = {"image": ("float32", (2, 3, 8, 8))}, {"mean": ("float32", (3,))}
    image = Image("image", channels=3, dtype="uint8")

    with pytest.raises(ModelError, match=r"takes a batch of 2\. Export it with a batch of 1"):
        compile_network(models.save_model(path, nodes, *ports), image, backend=backend)


def test_a_planar_image_is_refused(backend, path):
    image = Image("image", planar=True, dtype="uint8")

    with pytest.raises(ModelError, match=r'node "classify".*must not be planar'):
        compile_network(models.identity(path), image, backend=backend)


@pytest.mark.parametrize("data", [np.ones(3, np.float32), np.ones(2, np.int64)])
def test_a_tensor_of_another_shape_or_type_is_refused(backend, path, data):
    run = compile_network(models.identity(path, (2,)), Tensor("x"), backend=backend)

    with pytest.raises(ModelError, match=r'"image" \(2 float32\) cannot take tensor'):
        run(data)


def test_too_few_inputs_are_refused_with_the_models_list(backend, path):
    with pytest.raises(ModelError, match=r'gives 1 inputs, but the model has "a".*"b"'):
        compile_network(models.sum_and_difference(path), Tensor("x"), backend=backend)([1.0, 2.0])


@pytest.mark.parametrize("content", [None, b"", b"not a model"])
def test_a_missing_or_damaged_model_is_refused_by_name(backend, path, content):
    if content is not None:
        path.write_bytes(content)

    with pytest.raises(ModelError, match=r'network "net": cannot (read|run) .*net\.onnx'):
        compile_network(path, backend=backend)


def test_an_unknown_backend_suggests_the_nearest(path):
    with pytest.raises(skerry.JobError, match='did you mean "openvino"'):
        compile_network(models.identity(path), backend="openvin")
