import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skerry.errors import ModelError
from skerry.worker.models.families import open_model
from tests.support.pretrained import ENCODER, as_pillow, compiled, publish, save, scene

torch = pytest.importorskip("torch")
IMAGE = scene(90, 61)
LABELS = {"id2label": dict(enumerate(["fox", "deer", "owl"]))}
VIT = {**ENCODER, "image_size": 32, "patch_size": 8}
RESNET = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}


def unit(features):
    return torch.nn.functional.normalize(features.flatten(), dim=0).detach().numpy()


@pytest.mark.parametrize("problem", [None, "multi_label_classification", "regression"])
def test_a_classifier_scores_as_its_pipeline_does(transformers, tmp_path, problem):
    config = transformers.ResNetConfig(**RESNET, **LABELS, problem_type=problem)
    processor = transformers.ConvNextImageProcessorPil(size=32)
    model = save(tmp_path, transformers.ResNetForImageClassification(config), processor)
    pipeline = transformers.pipeline("image-classification", model, image_processor=processor)

    scores = compiled(tmp_path, "classify")(IMAGE)["probabilities"].ravel()

    expected = {each["label"]: each["score"] for each in pipeline(as_pillow(IMAGE))}
    named = dict(zip(open_model(str(tmp_path)).labels, scores, strict=True))
    assert named == pytest.approx(expected, abs=1e-4)


def test_a_classifier_embeds_with_what_its_head_reads(transformers, tmp_path):
    processor = transformers.ViTImageProcessorPil(size=32)
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**VIT, **LABELS))
    save(tmp_path, model, processor).classifier = torch.nn.Identity()

    found = compiled(tmp_path, "embed")(IMAGE)["embedding"]

    expected = model(**processor(as_pillow(IMAGE), return_tensors="pt")).logits
    assert_allclose(found, unit(expected), atol=1e-4)


@pytest.mark.parametrize(("name", "settings"), [("Dinov2", VIT), ("ResNet", RESNET)])
def test_an_embedder_gives_its_pooled_output(transformers, tmp_path, name, settings):
    processor = transformers.BitImageProcessorPil(size=28, crop_size=24)
    config = getattr(transformers, f"{name}Config")(**settings)
    model = save(tmp_path, getattr(transformers, f"{name}Model")(config), processor)

    found = compiled(tmp_path, "embed")(IMAGE)["embedding"]

    expected = model(**processor(as_pillow(IMAGE), return_tensors="pt")).pooler_output
    assert_allclose(found, unit(expected), atol=1e-4)
    assert open_model(str(tmp_path)).tasks == ("embed",)


def test_a_published_embedder_gives_its_class_token(transformers, tmp_path):
    processor = transformers.BitImageProcessorPil(size=36, crop_size=32)
    model = save(tmp_path, transformers.Dinov2Model(transformers.Dinov2Config(**VIT)), processor)
    pixels = processor(as_pillow(IMAGE), return_tensors="pt").pixel_values
    publish(tmp_path, model, {"pixel_values": pixels}, ["last_hidden_state"])

    found = compiled(tmp_path, "embed")(IMAGE)["embedding"]

    assert_allclose(found, unit(model(pixels).pooler_output), atol=1e-4)


def timm_folder(folder, **said):
    preparation = {"input_size": [3, 32, 32], "crop_pct": 0.9, "interpolation": "bicubic"}
    config = {"architecture": "resnet18", "pretrained_cfg": preparation, **said}
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def timm_pixels():
    """IMAGE as timm prepares it: 35 pixels high, of which torchvision's centre leaves 2 above."""
    centre = as_pillow(IMAGE).resize((51, 35), 3).crop((10, 2, 42, 34))
    numbers = (np.array(centre) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return torch.tensor(numbers, dtype=torch.float32).permute(2, 0, 1)[None]


@pytest.mark.parametrize("name", ["resnet18", "test_vit", "test_efficientnet"])
def test_a_model_of_timm_answers_as_in_timm(timm, tmp_path, name):
    from safetensors.torch import save_file

    arguments = {"img_size": 32} if "vit" in name else {}
    model = timm.create_model(name, num_classes=3, **arguments).eval()
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    timm_folder(tmp_path, architecture=name, num_classes=3, fixed_input_size=bool(arguments))

    scores = compiled(tmp_path, "classify")(IMAGE)["probabilities"]
    found = compiled(tmp_path, "embed")(IMAGE)["embedding"]

    assert_allclose(scores, model(timm_pixels()).softmax(1).detach(), atol=1e-5)
    model.reset_classifier(0)
    assert_allclose(found, unit(model(timm_pixels())), atol=1e-4)


@pytest.mark.parametrize(
    ("said", "first"),
    [
        ({"num_classes": 1000}, ("tench, Tinca tinca", "goldfish, Carassius auratus")),
        ({"num_classes": 2, "label_names": ["a", "b"]}, ("a", "b")),
        ({"label_names": ["a", "b"], "label_descriptions": {"b": "bee"}}, ("a", "bee")),
        ({"num_classes": 7}, ()),
    ],
)
def test_timms_labels_are_its_own_or_imagenets(tmp_path, said, first):
    assert open_model(timm_folder(tmp_path, **said)).labels[:2] == first


@pytest.mark.parametrize(
    "said", [{"architecture": "hf-hub:acme/other"}, {"model_args": {"checkpoint_path": "a.pth"}}]
)
def test_timm_is_never_asked_to_load_other_weights(tmp_path, said):
    with pytest.raises(ModelError, match="other weights than its own"):
        open_model(timm_folder(tmp_path, **said))
