"""Tiny models of transformers with random weights, and a way to run any model's family."""

import json
import string

import cv2
import numpy as np
import pytest
from PIL import Image

import skerry
from skerry.errors import ModelError
from skerry.worker.graph.ir.registry import default_bindings
from skerry.worker.models import conversion
from skerry.worker.models.conversion import child
from skerry.worker.models.families import open_model
from skerry.worker.models.families.common.timm_weights import import_timm
from skerry.worker.models.family import Request

ENCODER = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


@pytest.fixture
def transformers(monkeypatch):
    """The library. Models convert in this process, since each new one would import it again."""

    def run_here(order, lock, doing):
        getattr(child, order[0])(lambda step: None, *order[1:])

    monkeypatch.setattr(conversion, "run_child", run_here)
    pytest.importorskip("torch").manual_seed(0)
    return pytest.importorskip("transformers")


@pytest.fixture
def timm(transformers):
    try:
        return import_timm("it")
    except ModelError as error:
        pytest.skip(str(error))


def scene(width, height, seed=0):
    """Blobs with noise on them, so that both the colours' order and antialiasing matter."""
    random = np.random.default_rng(seed)
    blobs = cv2.resize(random.integers(0, 200, (4, 5, 3), np.uint8), (width, height))
    return blobs + random.integers(0, 56, blobs.shape, np.uint8)


def as_pillow(image):
    return Image.fromarray(image[..., ::-1])


def save(folder, model, *processors):
    """The weights are drawn anew: a library's own start gives nearly one answer to every image."""
    import torch

    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.ndim > 1:
                weight.normal_(0, weight[0].numel() ** -0.5)
            elif name.endswith("weight"):  # A normalization's gain.
                weight.fill_(1)
    for each in (model.eval(), *processors):
        each.save_pretrained(folder)
    return model


def publish(folder, model, inputs, outputs, name="model.onnx"):
    """Put an export in place of the weights, with the names that Optimum gives."""
    import torch

    class Exported(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *tensors):
            results = self.model(**dict(zip(inputs, tensors, strict=True)))
            return tuple(results[output] for output in outputs)

    (folder / "model.safetensors").unlink(missing_ok=True)
    (folder / "onnx").mkdir(exist_ok=True)
    words = {key: {0: "words"} for key in inputs if key in ("input_ids", "attention_mask")}
    names = {"input_names": list(inputs), "output_names": outputs, "dynamic_axes": words}
    path = folder / "onnx" / name
    torch.onnx.export(Exported().eval(), tuple(inputs.values()), path, dynamo=False, **names)


def write_vocabulary(folder, pad="<|endoftext|>"):
    """CLIP's files for a vocabulary of letters and a few merges. Returns a text side's settings."""
    letters = [*"!.'", *string.ascii_lowercase, *string.digits]
    pieces = [*letters, *(f"{c}</w>" for c in letters), "ca", "cat</w>", "fo"]
    pieces += ["<|startoftext|>", "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({p: i for i, p in enumerate(pieces)}))
    (folder / "merges.txt").write_text("#version: 0.2\nc a\nca t</w>\nf o\n")
    settings = {"tokenizer_class": "CLIPTokenizer", "pad_token": pad}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    ends = {"bos_token_id": len(pieces) - 2, "eos_token_id": len(pieces) - 1}
    return {**ENCODER, **ends, "vocab_size": len(pieces), "max_position_embeddings": 32}


def compiled(model, task, labels=(), precision="f32", **options):
    """A function from an image to the family's outputs."""
    family, image = open_model(str(model)), skerry.Image("image")
    assert task in family.tasks
    request = Request(task, tuple(labels) or family.labels, options)
    networks = {
        part: network.model_copy(update={"precision": precision})
        for part, network in family.networks(request).items()
    }
    with default_bindings(networks):
        outputs = family.build(image, {part: part for part in networks}, request)
    return skerry.compile(skerry.Graph([image], dict(outputs)))


def assert_same_boxes(found, expected, size, slack=1e-3):
    """`expected` is from transformers' post-processing, which keeps boxes that cover no pixel."""
    scores, classes, corners = (expected[key].numpy() for key in ("scores", "labels", "boxes"))
    corners = corners.clip(0, size * 2)
    order = np.argsort(-scores, kind="stable")
    order = order[(corners[order, 2:].round() > corners[order, :2].round()).all(axis=1)]
    scores, classes, corners = scores[order], classes[order], corners[order]
    assert len(found["scores"]) == len(scores) > 1
    np.testing.assert_allclose(found["scores"], scores, atol=slack)
    ours = np.array([(x, y, x + w, y + h) for x, y, w, h in found["boxes"]])
    for score, label, box in zip(scores, classes, corners, strict=True):
        alike = (np.abs(np.array(found["scores"]) - score) <= slack) & (found["classes"] == label)
        assert np.abs(ours[alike] - box).max(axis=1).min() <= 0.5 + slack * max(size)
