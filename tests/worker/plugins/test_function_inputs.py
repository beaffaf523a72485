import sys
from contextlib import suppress

import numpy as np

import skerry


def test_a_function_that_draws_runs_once_whoever_catches_errors(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    calls = []

    def careful(image):
        with suppress(ValueError):
            image.fill(9)

    @skerry.function
    def through_a_helper(image: np.ndarray) -> int:
        careful(image)
        return image.max()

    @skerry.function
    def directly(image: np.ndarray) -> int:
        calls.append(image.max())
        image.fill(7)
        return image.max()

    image, black = skerry.Image("image"), np.zeros((4, 4), np.uint8)
    graph = skerry.Graph([image], {"a": through_a_helper(image), "b": directly(image)})

    assert skerry.compile(graph)(black) == {"a": 9, "b": 7}
    assert calls == [0]
    assert not black.any()
