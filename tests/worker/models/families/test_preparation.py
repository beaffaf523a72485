"""Each image processor's rules, against the processor itself."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import skerry
from skerry.errors import ModelError
from skerry.worker.models.families import open_model
from skerry.worker.models.families.common.preparation import PROCESSORS, of_transformers
from skerry.worker.models.repository import Repository
from tests.support.pretrained import as_pillow, scene

WITHOUT_PILLOW = ("DINOv3ViT", "RfDetr")  # transformers has these only on torchvision.
CASES = [
    *((name, {}) for name in PROCESSORS if name not in WITHOUT_PILLOW),
    ("ConvNext", {"size": 224, "crop_pct": 0.875}),
    ("ViT", {"size": 40, "do_normalize": False, "resample": 0}),
    ("ViT", {"size": {"height": 30, "width": 50}, "do_rescale": False}),
    ("CLIP", {"size": 30, "crop_size": 41}),
    ("DeiT", {"size": 43, "crop_size": 32}),
    ("Detr", {"size": 60, "max_size": 70}),
    ("Detr", {"size": {"shortest_edge": 51, "longest_edge": 333}}),
    ("EfficientNet", {"size": 40, "rescale_offset": True, "rescale_factor": 1 / 127.5}),
    ("EfficientNet", {"size": 40, "include_top": False, "image_std": [0.4, 0.5, 0.6]}),
    ("MobileViT", {"size": 40, "crop_size": 32, "do_flip_channel_order": False}),
    ("OwlViT", {"size": [40, 48]}),
]


def folder_with(folder, settings, **config):
    (folder / "config.json").write_text(json.dumps({"model_type": "vit", **config}))
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return str(folder)


@pytest.mark.parametrize(("name", "settings"), CASES)
def test_a_network_gets_the_numbers_that_its_processor_gives(tmp_path, name, settings):
    processor = getattr(pytest.importorskip("transformers"), f"{name}ImageProcessorPil")(**settings)
    named = {"feature_extractor_type": f"{name}FeatureExtractor", **settings}
    preparation = of_transformers(Repository(folder_with(tmp_path, named)))
    image, said = skerry.Image("image"), preparation.numbers
    run = skerry.compile(skerry.Graph([image], {"pixels": preparation.pixels(image)}))

    for source in (scene(333, 250), scene(97, 301)):
        pixels = run(source)["pixels"][..., :: -1 if said["color"] == "rgb" else 1]
        fed = (pixels * float(said["scale"]) - said.get("mean", 0)) / np.array(said.get("std", 1))

        expected = np.asarray(processor(as_pillow(source))["pixel_values"][0])
        assert_allclose(fed, expected.transpose(1, 2, 0), atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "config", "message"),
    [
        ({}, {}, "has no preprocessor_config.json"),
        ({"image_processor_type": "PerceiverImageProcessor"}, {}, "whose rules Skerry does not"),
        ({"do_resize": False}, {}, "does not resize"),
        ({"do_pad": True, "pad_size": {"height": 9, "width": 9}}, {}, "pads to `pad_size`"),
        ({"size": {"max_height": 9, "max_width": 9}}, {}, "lacks 'width'"),
        ({"size": 9}, {"num_channels": 1}, "1 channels"),
    ],
)
def test_a_preparation_that_is_not_known_is_refused(tmp_path, settings, config, message):
    with pytest.raises(ModelError, match=message):
        open_model(folder_with(tmp_path, settings, **config))
