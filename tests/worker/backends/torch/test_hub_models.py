"""The families' own tests against transformers, with their wrappers running in PyTorch."""

from functools import partial

import numpy as np
import pytest

import skerry
from skerry.worker.graph.execution.compiled import Batcher, latest_plan
from skerry.worker.graph.execution.executor import Stamp
from tests.support.exported import DEVICES, torch
from tests.support.pretrained import assert_same_boxes, compiled, scene, transformers  # noqa: F401
from tests.worker.models.families import test_classifiers, test_detr, test_sam, test_zero_shot

pytestmark = pytest.mark.parametrize("device", DEVICES)
big = partial(pytest.param, marks=pytest.mark.big)


@pytest.fixture(autouse=True)
def in_pytorch(device, monkeypatch):
    monkeypatch.setattr(skerry, "compile", partial(skerry.compile, device=device))
    if device == "cpu":
        monkeypatch.setattr("skerry.worker.compile.runtimes_for", lambda *_: ("torch",))


def test_detr_runs_in_batches_of_equal_shapes_and_starts_from_the_cache(
    transformers,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    model, processor = test_detr.tiny_detr(transformers, tmp_path)
    compiled(tmp_path, "detect")
    monkeypatch.setattr(torch.export, "load", lambda _: pytest.fail("it was not cached"))
    run = compiled(tmp_path, "detect", threshold=0.05)
    engine, shapes = run._target.models["model"].engine, []
    function = engine.function
    engine.function = lambda pixels: shapes.append(tuple(pixels.shape)) or function(pixels)
    sizes = [(150, 110), (70, 130)] * 4
    images = [scene(*size, seed) for seed, size in enumerate(sizes)]

    found = Batcher(run, "image").run([(Stamp(), {"image": image}) for image in images])

    for boxes, image, size in zip(found, images, sizes, strict=True):
        assert_same_boxes(boxes, test_detr.own_answer(model, processor, image, 0.05), size)
    assert shapes == [(4, 3, 96, 130), (4, 3, 178, 96)]
    assert [island.backend for island in latest_plan(run).islands] == ["torch"]


@pytest.mark.big
def test_one_encoding_of_the_words_serves_a_batch(transformers, tmp_path):  # noqa: F811
    test_zero_shot.tiny_clip(transformers, tmp_path, "CLIP")
    run = compiled(tmp_path, "classify", test_zero_shot.WORDS)
    images = [scene(50, 40, seed) for seed in range(3)]

    found = Batcher(run, "image").run([(Stamp(), {"image": image}) for image in images])

    assert run._target.models["model"].engine.batches
    for together, image in zip(found, images, strict=True):
        alone = run(image)["probabilities"]
        np.testing.assert_allclose(together["probabilities"], alone, atol=1e-5)


@pytest.mark.parametrize(
    ("test", "arguments"),
    [
        big(
            test_zero_shot.test_images_are_scored_against_words_and_embedded,
            ["Siglip", "safetensors"],
            id="SigLIP",
        ),
        big(
            test_zero_shot.test_owl_vit_finds_what_its_processor_does, ["safetensors"], id="OWL-ViT"
        ),
        big(test_sam.test_a_small_random_sam_gives_transformers_masks, [], id="SAM"),
        big(test_classifiers.test_a_classifier_embeds_with_what_its_head_reads, [], id="ViT"),
        big(
            test_detr.test_a_real_time_detr_finds_what_its_processor_does, ["RTDetr"], id="RT-DETR"
        ),
        big(test_detr.test_a_real_time_detr_finds_what_its_processor_does, ["DFine"], id="D-FINE"),
        big(
            test_detr.test_rf_detr_finds_what_its_processor_does, ["ObjectDetection"], id="RF-DETR"
        ),
    ],
)
def test_a_family_answers_as_transformers_does(transformers, tmp_path, test, arguments):  # noqa: F811
    test(transformers, tmp_path, *arguments)
