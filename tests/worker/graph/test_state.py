import tracemalloc
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest

import skerry
from skerry import ops


@skerry.op("test_state.total", stateful=True)
def total(image: skerry.Image, *, start: int = 0) -> skerry.Opaque:
    return skerry.Opaque(of="any")


@skerry.kernel(total)
class Total:
    def __init__(self, *, start):
        self.sum = start

    def __call__(self, image, *, stamp):
        self.sum += int(image[0, 0])
        return {"sum": self.sum, "number": stamp.number, "size": list(stamp.size)}


@skerry.op("test_state.later", stateful=True, looks_ahead=lambda p: skerry.Ahead(p["declared"]))
def later(value: skerry.Opaque, *, by: int, declared: int) -> skerry.Opaque:
    return skerry.Opaque(of="any")


@skerry.kernel(later)
class Later:
    """Gives each frame the value of the one that is `by` later."""

    def __init__(self, *, by, declared):
        self.by, self.held = by, 0

    def __call__(self, value):
        if self.held < self.by:
            self.held += 1
            return []
        return [value]

    def flush(self):
        return ["end"] * self.held


@skerry.function
def is_odd(image: np.ndarray) -> bool:
    return bool(image[0, 0] % 2)


def frames(*values):
    return [np.full((4, 6), value, np.uint8) for value in values]


def compiled(build):
    image = skerry.Image("image")
    return skerry.compile(skerry.Graph([image], {"out": build(image)}))


def streamed(run, items):
    return [outputs["out"] for outputs in run.stream(items)]


def test_each_stream_and_each_call_starts_afresh():
    run = compiled(lambda image: total(image, start=10))

    for _ in range(2):
        assert [out["sum"] for out in streamed(run, frames(1, 2, 3))] == [11, 13, 16]
        assert run(frames(5)[0])["out"] == {"sum": 15, "number": 0, "size": [6, 4]}


def test_state_outlives_a_change_of_size():
    items = [np.ones((4 + n % 2, 6), np.uint8) for n in range(4)]

    seen = streamed(compiled(total), items)

    assert [(out["sum"], out["size"][1]) for out in seen] == [(1, 4), (2, 5), (3, 4), (4, 5)]


def test_a_stream_of_several_files_starts_afresh_with_each():
    file = [SimpleNamespace(image=image, index=n, moment=n) for n, image in enumerate(frames(1, 2))]

    assert [out["sum"] for out in streamed(compiled(total), chain(file, file))] == [1, 3, 1, 3]


def test_a_skipped_frame_is_null_and_leaves_the_state():
    def build(image):
        with skerry.when(is_odd(image)):
            return total(image)

    seen = streamed(compiled(build), frames(1, 2, 3))

    assert [out and out["sum"] for out in seen] == [1, None, 4]


def test_nodes_that_look_ahead_add_up_and_are_flushed():
    run = compiled(lambda i: later(later(ops.frame_index(i), by=2, declared=2), by=1, declared=1))

    assert streamed(run, frames(*range(6))) == [3, 4, 5, "end", "end", "end"]
    assert run(frames(0)[0]) == {"out": "end"}


def test_a_node_that_looks_ahead_is_given_null_for_what_was_not_observed():
    def build(image):
        with skerry.when(is_odd(image)):
            number = ops.frame_index(image)
        return later(number, by=1, declared=1)

    assert streamed(compiled(build), frames(1, 1, 2, 1)) == [1, None, 3, "end"]


def test_frames_that_wait_do_not_keep_their_pixels():
    run = compiled(lambda image: later(is_odd(image), by=100, declared=100))
    megabytes = (np.zeros((1000, 1000), np.uint8) for _ in range(120))

    tracemalloc.start()
    try:
        assert len(streamed(run, megabytes)) == 120
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 30e6


def test_looking_further_than_declared_is_an_error():
    run = compiled(lambda image: later(ops.frame_index(image), by=3, declared=2))

    with pytest.raises(skerry.OpError, match="further ahead than the 2 frames"):
        streamed(run, frames(*range(6)))


def test_a_kernel_is_a_class_exactly_if_its_op_is_stateful():
    with pytest.raises(skerry.GraphError, match="must be a class with __call__ and flush"):
        skerry.kernel(later)(Total)
    with pytest.raises(skerry.GraphError, match="stateful=True"):
        skerry.kernel(ops.copy)(Total)
