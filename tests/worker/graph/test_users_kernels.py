"""A user's kernel can harm no other result, and its failure points at the user's code."""

import json
import traceback

import cv2
import numpy as np
import pytest

import skerry
from skerry import ops

_BUFFER = np.zeros((4, 6), np.uint8)


@skerry.op("rude.draw")
def draw(image: skerry.Image) -> skerry.Image:
    return image


@skerry.kernel(draw)
def _draw(image):
    return cv2.rectangle(image, (0, 0), (5, 3), 255, -1)


@skerry.op("rude.recycle")
def recycle(image: skerry.Image) -> skerry.Image:
    return image


@skerry.kernel(recycle)
def _recycle(image):
    return np.add(image, 1, out=_BUFFER)


@skerry.op("rude.pop")
def pop(image: skerry.Image, *, table: dict[str, int]) -> skerry.Opaque:
    return skerry.Opaque(of="int")


@skerry.kernel(pop)
def _pop(image, *, table):
    return table.pop("a", -1)


@skerry.op("rude.fail")
def fail(image: skerry.Image, *, how: str) -> skerry.Image:
    if how == "rule" and int(image.width) == 6:
        _look_up({})
    return image


def _look_up(table):
    return table["cat"]


@skerry.kernel(fail)
def _fail(image, *, how):
    if how == "library":
        json.loads("{")
    return _look_up({})


def compiled(outputs):
    image = skerry.Image("image")
    return skerry.compile(skerry.Graph([image], outputs(image)))


def test_drawing_on_an_input_changes_no_other_output_nor_the_callers_array():
    def outputs(image):
        blurred = ops.median_blur(image)
        drawn = {"a": draw(image), "b": draw(blurred)}
        return drawn | {"blurred": blurred, "mean": ops.mean(image)}

    image = np.full((4, 6), 7, np.uint8)

    result = compiled(outputs)(image)

    assert (result["a"].min(), result["b"].min()) == (255, 255)
    assert (result["blurred"].max(), result["mean"][0], image.max()) == (7, 7, 7)


def test_a_buffer_that_a_kernel_fills_again_does_not_change_earlier_results():
    run = compiled(lambda image: {"out": recycle(image)})

    results = [run(np.full((4, 6), level, np.uint8)) for level in (10, 20)]

    assert [result["out"].max() for result in results] == [11, 21]


def test_a_kernel_that_changes_a_parameter_gets_it_whole_for_the_next_item():
    run = compiled(lambda image: {"out": pop(image, table={"a": 5})})

    assert [run(_BUFFER)["out"] for _ in range(2)] == [5, 5]


def test_a_failure_has_its_type_and_only_the_users_frames():
    with pytest.raises(skerry.OpError) as caught:
        compiled(lambda image: {"out": fail(image, how="own")})(_BUFFER)

    head, *frames = str(caught.value).splitlines()
    assert head.endswith("(rude.fail) failed: KeyError: 'cat'")
    assert [line.split()[1::4] for line in frames if "File" in line] == [
        ['"test_users_kernels.py",', "_fail"],
        ['"test_users_kernels.py",', "_look_up"],
    ]
    assert frames[-1].strip() == 'return table["cat"]'
    original = caught.value.__cause__
    assert type(original) is KeyError
    assert [f.name for f in traceback.extract_tb(original.__traceback__)] == ["_fail", "_look_up"]


def test_a_failure_inside_a_library_ends_at_the_users_call():
    with pytest.raises(skerry.OpError, match="failed: JSONDecodeError: Expecting") as caught:
        compiled(lambda image: {"out": fail(image, how="library")})(_BUFFER)

    assert str(caught.value).endswith('in _fail\n    json.loads("{")')


def test_a_shape_rule_that_fails_names_its_node_and_its_line():
    with pytest.raises(skerry.GraphError, match=r"(?s)rude\.fail.*KeyError: 'cat'.*in _look_up"):
        compiled(lambda image: {"out": fail(image, how="rule")})(_BUFFER)
