"""`skerry.function`: what it takes and returns, in a compiled graph."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skerry
from skerry import ops
from skerry.errors import GraphError, JobError, OpError
from skerry.schema.job import JobSpec
from skerry.worker.graph.builder import ir_of
from skerry.worker.jobs.pipeline.job_inputs import plan_roles
from tests.support.graphs import noise, reloaded
from tests.support.models import channel_means
from tests.support.tasks import color_detector, colored

IMAGE, PHOTO = skerry.Image("image"), noise(6, 8, 3)


def compiled(outputs, **options):
    return skerry.compile(reloaded(skerry.Graph([IMAGE], outputs)), threads=1, **options)


def returning(data, hint=None, **options):
    def fixed(image):
        return data

    fixed.__annotations__ = {} if hint is None else {"return": hint}
    return skerry.function(**options)(fixed)


@dataclass
class Size:
    across: int


class Extent(NamedTuple):
    low: int
    high: float


@pytest.mark.parametrize(
    ("hint", "data", "expected"),
    [
        (float, np.float32(1.5), 1.5),
        (float, np.array([[2]]), 2.0),
        (int, np.uint8(3), 3),
        (bool, np.True_, True),
        (str, np.str_("fox"), "fox"),
        (float | None, None, None),
        (list[float], np.array([1, 2]), [1.0, 2.0]),
        (list[str], ("a", "b"), ["a", "b"]),
        (list[list[int]], np.eye(2, dtype=int), [[1, 0], [0, 1]]),
        (tuple[int, ...], range(2), [0, 1]),
        (list[tuple[int, int, int, int]], [(0.4, 1, 2.6, 3)], [(0, 1, 3, 3)]),
        (dict[str, float], {"mean": np.float64(1)}, {"mean": 1.0}),
        (list[dict], [{"tags": {"b", "a"}}], [{"tags": ["a", "b"]}]),
        (Size, Size(3), {"across": 3}),
        (None, (1, Path("a")), (1, "a")),
    ],
)
def test_results_come_as_plain_data(hint, data, expected):
    found = compiled({"it": returning(data, hint)(IMAGE)})(PHOTO)["it"]

    assert repr(found) == repr(expected)


@pytest.mark.parametrize("hint", [tuple[int, float], Extent])
def test_a_tuple_is_several_results(hint):
    low, high = returning((1, 2), hint)(IMAGE)

    assert compiled({"low": low, "high": high})(PHOTO) == {"low": 1, "high": 2.0}


@pytest.mark.parametrize(
    ("hint", "data", "message"),
    [
        (float, "high", "its result must be a number, got 'high'"),
        (float, None, r"got None. Annotate it with `\| None`"),
        (int, 1.5, "must be an integer"),
        (list[str], "fox", "must be array of string"),
        (np.ndarray, "fox", "must be a NumPy array"),
    ],
)
def test_a_result_that_belies_its_annotation_fails_the_item(hint, data, message):
    with pytest.raises(OpError, match=message):
        compiled({"it": returning(data, hint)(IMAGE)})(PHOTO)


@skerry.function
def level(image: np.ndarray, offset: float = 0, *, scale: float = 1, note=None) -> float:
    return image.mean() * scale + offset


def test_defaults_constants_parameters_and_other_functions_feed_it():
    plain = level(IMAGE)
    outputs = {"plain": plain, "fixed": level(IMAGE, 5, scale=2), "fed": level(IMAGE, offset=plain)}

    found = compiled(outputs)(np.full((2, 2), 10, np.uint8))

    assert found == {"plain": 10, "fixed": 25, "fed": 20}
    assert level(np.ones(2), scale=3) == 3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: level(IMAGE, scael=2), 'level: unknown parameter "scael".*scale'),
        (lambda: level(IMAGE, scale="big"), "scale"),
        (lambda: level(level(IMAGE)), "image must be tensor, got float"),
        (lambda: skerry.function(Size), "needs a __call__"),
        (lambda: skerry.function("boxes"), "takes a function or a class"),
        (lambda: returning(1, tuple[int, int], roles="labels"), "each of its 2 results"),
        (lambda: returning(1, "Missing"), "annotations cannot be read"),
    ],
)
def test_mistakes_are_named_while_the_graph_is_built(build, message):
    with pytest.raises(GraphError, match=message):
        build()


def test_it_runs_on_each_element_of_an_array():
    boxes = returning([(0, 0, 1, 1), (1, 0, 1, 1)], list, roles="boxes")(IMAGE)
    part, region, _ = ops.each_region(IMAGE, boxes)

    found = compiled({"levels": level(ops.gather(region, part)[1])})(np.uint8([[3, 7]]))

    assert found == {"levels": [3, 7]}


def test_a_null_skips_what_follows_unless_that_is_annotated_to_take_it():
    @skerry.function
    def or_zero(value: float | None) -> float:
        return value or 0

    nothing = returning(None, float | None)(IMAGE)

    found = compiled({"skipped": level(IMAGE, nothing), "taken": or_zero(nothing)})(PHOTO)

    assert found == {"skipped": None, "taken": 0}


@pytest.mark.parametrize("with_torch", [False, True])
@pytest.mark.parametrize(
    "draw", [lambda image: image.fill(9), lambda image: cv2.rectangle(image, (0, 0, 9, 9), 9, -1)]
)
def test_it_may_draw_on_its_input_unseen_by_others(draw, with_torch, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", sys.modules.get("torch"))
    if not with_torch:
        monkeypatch.delitem(sys.modules, "torch")

    @skerry.function
    def drawn(image: np.ndarray) -> np.ndarray:
        draw(image)
        return image

    black = np.zeros((4, 4), np.uint8)
    found = compiled({"drawn": drawn(IMAGE), "level": level(IMAGE)})(black)

    assert_array_equal(found["drawn"], 9)
    assert found["level"] == black.max() == 0


@skerry.function(geometry="keeps")
def swapped(image: np.ndarray) -> np.ndarray:
    return image[..., ::-1]


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_its_array_feeds_ops_networks_and_tasks(tmp_path, backend):
    network = skerry.Network(channel_means(tmp_path / "means.onnx"), backend=backend)
    found = skerry.tasks.detect(swapped(IMAGE), model=color_detector(tmp_path / "best.onnx"))
    outputs = {
        "gray": ops.bitwise_not(ops.resize(swapped(IMAGE), size=(3, 2))),
        "direct": ops.infer("net", IMAGE),
        "means": ops.infer("net", swapped(IMAGE)),
        "labels": found.labels,
    }

    results = compiled(outputs, networks={"net": network})(colored(blue=255))

    assert results["gray"][1, 2].tolist() == [255, 255, 0]
    assert_allclose(results["means"].ravel(), results["direct"].ravel()[::-1])
    assert results["labels"] == ["red"]


def test_an_error_shows_the_users_line():
    @skerry.function
    def ratio(image: np.ndarray) -> float:
        return 1 / 0

    with pytest.raises(OpError, match=r"(?s)ZeroDivisionError.*in ratio\n +return 1 / 0"):
        compiled({"ratio": ratio(IMAGE)})(PHOTO)


def test_functions_of_one_factory_stay_apart():
    outputs = {str(number): returning(number, int)(IMAGE) for number in (1, 2)}

    assert compiled(outputs)(PHOTO) == {"1": 1, "2": 2}


def test_a_class_starts_once_for_each_set_of_parameters_and_runs_in_one_thread_at_a_time():
    started = []

    @skerry.function
    class Model:
        BASE = 100

        def __init__(self, weights: Path, bias: int = 1):
            started.append(weights)
            self.bias, self.busy = bias, threading.Lock()

        def __call__(self, image: np.ndarray, *, times: int = 1) -> int:
            assert self.busy.acquire(blocking=False)
            threading.Event().wait(0.001)
            self.busy.release()
            return Model.BASE + self.bias * times

    outputs = {
        "a": Model(IMAGE, weights="a"),
        "b": Model(Path("b"), bias=2)(IMAGE),
        "c": Model("a")(IMAGE, times=5),
    }
    run = compiled(outputs)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(run, [PHOTO] * 12))

    assert found == [{"a": 101, "b": 102, "c": 105}] * 12
    assert started == [Path("a"), Path("b")]
    assert Model(Path("c"), 7)(PHOTO) == 107


def roles(outputs, **chosen):
    graph = reloaded(skerry.Graph([IMAGE], outputs))
    return plan_roles(ir_of(graph), JobSpec(graph="graph.json", roles=chosen))


def test_roles_shape_what_it_returns():
    found = np.array([[0.6, 1, 2, 3]]), ["fox"], np.array([0.5]), [np.eye(2)]
    hint, names = (
        tuple[np.ndarray, list[str], np.ndarray, list],
        ["boxes", "labels", "scores", "masks"],
    )
    outputs = dict(zip(names, returning(found, hint, roles=names)(IMAGE), strict=True))

    results = compiled(outputs)(PHOTO)

    assert roles(outputs) == dict(zip(names, names, strict=True))
    assert (results["boxes"], results["scores"]) == ([(1, 1, 2, 3)], [0.5])
    assert results["masks"][0]["size"] == [2, 2]


def test_a_job_may_say_that_a_plugins_boxes_on_a_tile_are_in_the_sources_pixels():
    tile = ops.crop(IMAGE, rect=(2, 2, 4, 4))
    own = {"found": returning([(2, 2, 1, 1)], list, roles="boxes")(tile)}

    assert roles(own) == {}
    assert roles(own, found="boxes") == {"found": "boxes"}
    with pytest.raises(JobError, match="must be a rect"):
        roles({"found": level(tile)}, found="boxes")


@skerry.op("test.vague")
def vague(image: skerry.Image) -> tuple[skerry.Array, skerry.Opaque]:
    skerry.require(image.dtype == "uint8", "image must be uint8")
    return skerry.Array(of="string"), skerry.Opaque(of="size")


@pytest.mark.parametrize(("result", "kind"), [(0, "array of string"), (1, "size")])
def test_a_mismatch_says_what_a_plugins_rule_gives(result, kind):
    with pytest.raises(GraphError, match=f"got {kind}$"):
        ops.median_blur(vague(IMAGE)[result])


def test_one_that_catches_its_errors_may_draw_too(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)

    @skerry.function
    def careful(image: np.ndarray) -> int:
        try:
            image.fill(9)
        except ValueError:
            return -1
        return image.max()

    assert compiled({"most": careful(IMAGE)})(PHOTO) == {"most": 9}


def test_a_null_list_has_no_element_to_run_on():
    @skerry.function
    def total(first: float | None, second: float | None = None) -> float:
        return (first or 0) + (second or 0)

    with skerry.when(returning(False, bool)(IMAGE)):
        skipped = returning([5.0], list[float])(IMAGE)
    some = returning([1.0, 2.0], list[float])(IMAGE)

    found = compiled({"alone": total(skipped), "beside": total(skipped, some)})(PHOTO)

    assert found == {"alone": [], "beside": [1, 2]}
