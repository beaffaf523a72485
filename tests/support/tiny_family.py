"""A family of the tests' own: a linear layer on an image's mean colour, as safetensors."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from skerry.worker.models import families
from skerry.worker.models.family import BATCH, TEXT, WORDS, Axis, Family, Input, Wrapper

COLORS = ("blue", "green", "red")


def save_tiny(folder, gain=2.0):
    """A model that multiplies the mean of each channel by `gain`."""
    folder.mkdir(parents=True, exist_ok=True)
    config = {"model_type": "tiny", "id2label": dict(enumerate(COLORS))}
    (folder / "config.json").write_text(json.dumps(config))
    save_file({"weight": gain * np.eye(3, dtype="float32")}, folder / "model.safetensors")
    return folder


def load(folder):
    import torch
    from safetensors.torch import load_file

    assert {path.name for path in folder.iterdir()} == {"config.json", "model.safetensors"}
    layer = torch.nn.Linear(3, 3, bias=False)
    layer.load_state_dict(load_file(folder / "model.safetensors"))
    return layer


def colors(model, pixels):
    return model(pixels.mean((2, 3)))


def match(model, pixels, words):
    return colors(model, pixels) @ words.T


def encode(model, ids):
    return model.weight[ids[:, 0]]


class Tiny(Family):
    title = "Tiny"
    tasks = ("classify",)

    @classmethod
    def claims(cls, repository):
        return repository.config.get("model_type") == "tiny"

    def networks(self, request):
        return {"model": self.network()}

    def build(self, image, tags, request):
        raise NotImplementedError

    def tokenize(self, words):
        return {"ids": np.array([[COLORS.index(word)] for word in words])}

    def wrappers(self):
        pixels = Input((BATCH, 3, 8, 8))
        words = Input((Axis("words", 2, 3), 3))
        return {
            "model": Wrapper(load, colors, {"pixels": pixels}, ["scores"]),
            "match": Wrapper(load, match, {"pixels": pixels, WORDS: words}, ["scores"]),
            TEXT: Wrapper(load, encode, {"ids": Input((BATCH, 1), "int64", (0, 2))}, ["vectors"]),
        }


@pytest.fixture
def tiny_family(monkeypatch):
    known = families.all_families()
    monkeypatch.setattr(families, "all_families", lambda: (Tiny, *known))
