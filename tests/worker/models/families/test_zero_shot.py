"""The families that take the user's own words."""

import pytest
from numpy.testing import assert_allclose

from skerry.errors import ModelError
from skerry.worker.models.families import open_model
from tests.support.pretrained import (
    ENCODER,
    as_pillow,
    assert_same_boxes,
    compiled,
    publish,
    save,
    scene,
    write_vocabulary,
)

torch = pytest.importorskip("torch")
SIZE = (90, 61)
IMAGE = scene(*SIZE)
WORDS = ["cat", "A  Fox's den", "route 66", "owl"]
VISION = {**ENCODER, "image_size": 32, "patch_size": 8}


def tiny(transformers, folder, name, head="Model", pad="<|endoftext|>", template="{}", **settings):
    """The model, its image processor, and its inputs for IMAGE and WORDS."""
    sides = {"text_config": write_vocabulary(folder, pad), "vision_config": VISION}
    config = getattr(transformers, f"{name}Config")(**sides, projection_dim=16)
    processor = getattr(transformers, f"{name}ImageProcessorPil")(**settings)
    model = save(folder, getattr(transformers, name + head)(config), processor)
    tokenizer = transformers.CLIPTokenizer.from_pretrained(folder)
    texts = list(map(template.format, WORDS))
    inputs = tokenizer(texts, padding="max_length", max_length=32, return_tensors="pt")
    return model, processor, {**inputs, **processor(as_pillow(IMAGE), return_tensors="pt")}


def tiny_clip(transformers, folder, name):
    sizes = {"size": 32, "crop_size": 32} if name == "CLIP" else {"size": (32, 32)}
    model, _, inputs = tiny(transformers, folder, name, template="This is a photo of {}.", **sizes)
    if name == "Siglip":
        del inputs["attention_mask"]
        model.logit_scale.data.fill_(1.5)
        model.logit_bias.data.fill_(-1)
        model.save_pretrained(folder)
        transformers.CLIPTokenizer.from_pretrained(folder).save_pretrained(folder)
    return model, inputs


@pytest.mark.parametrize("name", ["CLIP", "Siglip"])
@pytest.mark.parametrize("form", ["safetensors", "onnx"])
def test_images_are_scored_against_words_and_embedded(transformers, tmp_path, name, form):
    model, inputs = tiny_clip(transformers, tmp_path, name)
    with torch.no_grad():
        expected = model(**inputs)
    if form == "onnx":
        publish(tmp_path, model, inputs, ["logits_per_image", "image_embeds"])

    scores = compiled(tmp_path, "classify", WORDS)(IMAGE)["probabilities"]
    found = compiled(tmp_path, "embed")(IMAGE)["embedding"]

    logits = expected.logits_per_image
    assert_allclose(scores, logits.softmax(1), atol=1e-4)
    assert_allclose(found, expected.image_embeds[0], atol=1e-4)


@pytest.mark.parametrize(("count", "options"), [(4, {"multi_label": True}), (1, {})])
def test_only_siglip_scores_a_word_by_itself(transformers, tmp_path, count, options):
    for name in ("siglip", "clip"):
        (tmp_path / name).mkdir()
    model, inputs = tiny_clip(transformers, tmp_path / "siglip", "Siglip")
    publish(tmp_path / "siglip", model, inputs, ["logits_per_image", "image_embeds"])
    tiny_clip(transformers, tmp_path / "clip", "CLIP")

    found = compiled(tmp_path / "siglip", "classify", WORDS[:count], **options)(IMAGE)

    expected = model(**inputs).logits_per_image.sigmoid().detach()
    assert_allclose(found["probabilities"], expected[:, :count], atol=1e-4)
    with pytest.raises(ModelError, match="can only choose among words"):
        compiled(tmp_path / "clip", "classify", WORDS[:count], **options)


def test_a_published_image_side_embeds_by_itself(transformers, tmp_path):
    model, inputs = tiny_clip(transformers, tmp_path, "Siglip")
    pixels = {"pixel_values": inputs["pixel_values"]}
    publish(tmp_path, model.vision_model, pixels, ["pooler_output"], "vision_model.onnx")

    found = compiled(tmp_path, "embed")(IMAGE)["embedding"]

    assert_allclose(found, model(**inputs).image_embeds[0].detach(), atol=1e-4)


@pytest.mark.parametrize("form", ["safetensors", "onnx"])
def test_owl_vit_finds_what_its_processor_does(transformers, tmp_path, form):
    model, processor, inputs = tiny(
        transformers, tmp_path, "OwlViT", "ForObjectDetection", pad="!", size=32
    )
    with torch.no_grad():
        outputs = model(**inputs)
    if form == "onnx":
        publish(tmp_path, model, inputs, ["logits", "pred_boxes"])

    found = compiled(tmp_path, "detect", WORDS)(IMAGE)

    expected = processor.post_process_object_detection(outputs, target_sizes=[SIZE[::-1]])
    assert_same_boxes(found, expected[0], SIZE)


def test_more_words_than_the_model_reads_are_refused(transformers, tmp_path):
    tiny_clip(transformers, tmp_path, "CLIP")

    with pytest.raises(ModelError, match="reads at most 32"):
        open_model(str(tmp_path)).tokenize(["a very long description of a fox"])
