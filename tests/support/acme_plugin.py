"""A user's plugin: two ops, one of them with a faulty kernel, and a backend."""

import numpy as np

import skerry
from skerry.backends import Engine, ModelPort, Runtime, register_backend

__version__ = "1.2"


@skerry.op("acme.left_half")
def left_half(image: skerry.Image, *, least: int = 1) -> skerry.Image:
    skerry.require(image.width >= 2 * least, f"image is too narrow, at {image.width}")
    return image.changed(width=image.width // 2)


@skerry.kernel(left_half)
def _left_half(image, *, least):
    return image[:, : image.shape[1] // 2]


@skerry.op("acme.liar")
def liar(image: skerry.Image) -> skerry.Image:
    return image


@skerry.kernel(liar)
def _liar(image):
    return image.astype(np.float32)


class Summing(Engine):
    def open(self, feeds):
        return lambda requests: [[np.float32([feeds[0].to_tensor(x).sum()])] for (x,) in requests]


class Abacus(Runtime):
    name = "abacus"

    def read(self, file, network):
        inputs = [ModelPort("x", (1, 3, 2, 2), "float32")]
        return Summing(inputs, [ModelPort("sum", (1,), "float32")], "f32")


register_backend("abacus", Abacus)
