"""ONNX files in batches, with their data bound where it lies. Here that is the CPU's provider."""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from onnx.helper import make_node

import skerry
from skerry import ops
from skerry.errors import ModelError
from skerry.worker.graph.execution.compiled import Batcher
from skerry.worker.graph.execution.executor import Stamp
from tests.support.exported import DEVICES
from tests.support.graphs import noise
from tests.support.models import channel_means, save_model

pytestmark = pytest.mark.parametrize("device", DEVICES)
PHOTOS = [noise(8, 8, 3) // (number + 1) for number in range(8)]
MEANS = np.array([photo.mean((0, 1)) for photo in PHOTOS])[:, None]
IMAGES = {"image": ("float32", ("n", 3, 8, 8))}
POOL = make_node("ReduceMean", ["image"], ["means"], axes=[2, 3], keepdims=0)


@pytest.fixture(autouse=True)
def runs(device, monkeypatch):
    """The number of rows that each run of a session gave."""
    if device == "cuda" and "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("it needs onnxruntime-gpu")
    seen, run = [], onnxruntime.InferenceSession.run_with_iobinding

    def noting(session, binding):
        run(session, binding)
        seen.append(binding.get_outputs()[0].shape()[0])

    monkeypatch.setattr(onnxruntime.InferenceSession, "run_with_iobinding", noting)
    return seen


def twice(model, device, photos=PHOTOS, **network):
    """The results of a second batch, having checked that the first gave the same."""
    image = skerry.Image("image")
    graph = skerry.Graph([image], {"out": ops.infer("net", image)})
    networks = {"net": skerry.Network(model, backend="torch", **network)}
    batcher = Batcher(skerry.compile(graph, device, networks), "image")
    first, second = (
        [found["out"] for found in batcher.run([(Stamp(), {"image": p}) for p in photos])]
        for _ in range(2)
    )
    assert_allclose(first, second, rtol=1e-5)
    return np.array(second)


def test_a_free_first_axis_becomes_the_batch(tmp_path, device, runs):
    got = twice(channel_means(tmp_path / "m.onnx", ("n", 3, 8, 8)), device)

    assert_allclose(got, MEANS, rtol=1e-5)
    assert runs == [1] * 8 + [8, 8]


def test_a_batch_of_one_runs_item_by_item(tmp_path, device, runs):
    assert_allclose(twice(channel_means(tmp_path / "m.onnx"), device), MEANS, rtol=1e-5)
    assert set(runs) == {1}


def test_only_equal_sizes_share_a_batch(tmp_path, device, runs):
    photos = [noise(8 + number % 2, 8, 3) // (number + 1) for number in range(8)]

    got = twice(channel_means(tmp_path / "m.onnx", ("n", 3, "h", "w")), device, photos)

    assert_allclose(got[:, 0], [photo.mean((0, 1)) for photo in photos], rtol=1e-5)
    assert runs[-2:] == [4, 4]


def test_a_constant_serves_the_whole_batch(tmp_path, device, runs):
    nodes = [POOL, make_node("MatMul", ["means", "words"], ["scores"])]
    inputs, outputs = IMAGES | {"words": ("float32", (3, 2))}, {"scores": ("float32", ("n", 2))}
    words = [[1, 0], [2, 0], [0, 3]]

    model = save_model(tmp_path / "m.onnx", nodes, inputs, outputs)

    assert_allclose(twice(model, device, constants={"words": words}), MEANS @ words, rtol=1e-5)
    assert runs[-1] == 8


@pytest.mark.parametrize(
    ("node", "shape", "expected"),
    [
        (make_node("Softmax", ["means"], ["out"], axis=0), (1, 3), np.ones_like(MEANS)),
        (make_node("Reshape", ["means", "shape"], ["out"]), (1, 3), MEANS),
        (make_node("Reshape", ["means", "shape"], ["out"]), (-1, 1), MEANS.reshape(8, 3, 1)),
    ],
    ids=["mixes its items", "has one inside", "has more rows"],
)
def test_no_answer_depends_on_its_neighbours(tmp_path, device, node, shape, expected):
    outputs = {"out": ("float32", ("rows", shape[1]))}
    model = save_model(tmp_path / "m.onnx", [POOL, node], IMAGES, outputs, {"shape": shape})

    assert_allclose(twice(model, device), expected, rtol=1e-5)


def test_a_model_whose_data_decides_its_shapes_goes_to_the_next_backend(
    tmp_path, device, monkeypatch
):
    nodes = [POOL, make_node("NonZero", ["means"], ["out"])]
    model = save_model(tmp_path / "m.onnx", nodes, IMAGES, {"out": ("int64", (2, "found"))})
    with pytest.raises(ModelError, match=r"NonZero .* Use onnxruntime"):
        twice(model, device)
    monkeypatch.setattr("skerry.worker.compile.runtimes_for", lambda *_: ("torch", "onnxruntime"))
    image = skerry.Image("image")

    run = skerry.compile(
        skerry.Graph([image], {"out": ops.infer("net", image)}), device, {"net": model}
    )

    assert run(PHOTOS[0] * np.uint8([1, 0, 1]))["out"].tolist() == [[0, 0], [0, 2]]
