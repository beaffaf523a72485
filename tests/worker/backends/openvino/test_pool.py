"""Requests in flight, across regions and items."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openvino
import pytest
from numpy.testing import assert_array_equal

import skerry
from skerry import ops
from skerry.worker.backends.openvino.device import RequestPool
from tests.support import models
from tests.support.graphs import compile_network


@pytest.fixture
def events(monkeypatch):
    """The calls made on infer requests."""
    seen = []

    def spy(name):
        real = getattr(openvino.InferRequest, name)

        def record(*arguments, **options):
            seen.append(name)
            return real(*arguments, **options)

        monkeypatch.setattr(openvino.InferRequest, name, record)

    for name in "infer", "start_async", "wait":
        spy(name)
    return seen


def flat(level):
    return np.full((8, 8, 3), level, np.uint8)


@pytest.mark.parametrize(
    ("threads", "calls"),
    [(1, ["infer"] * 3), (2, ["start_async", *["start_async", "wait"] * 2, "wait"])],
)
def test_regions_overlap_only_with_threads_to_spare_and_keep_their_order(
    path, events, threads, calls
):
    image, boxes = skerry.Image("image"), [(x, 0, 8, 8) for x in (16, 0, 8)]
    graph = skerry.Graph([image], {"out": ops.infer_list("net", image, boxes)})
    run = skerry.compile(graph, networks={"net": models.channel_means(path)}, threads=threads)

    results = run(np.hstack([flat(1), flat(2), flat(3)]))["out"]
    assert events == calls
    run(np.zeros((8, 24, 3), np.uint8))  # The same requests run again.

    assert_array_equal(np.array(results)[:, 0, 0], [3, 1, 2])


def test_an_error_among_the_rows_leaves_no_request_running(path, events):
    pool = RequestPool(openvino.Core().compile_model(models.sum_and_difference(path), "CPU"), 3)

    def rows():
        yield [np.float32([1, 2])] * 2
        raise KeyError

    with pytest.raises(KeyError):
        pool(rows())

    assert events == ["start_async", "wait"]
    assert_array_equal(pool([[np.float32([3, 4])] * 2]), [[[6, 8], [0, 0]]])


def test_concurrent_callers_get_their_own_results(path):
    run = compile_network(models.channel_means(path), threads=2)

    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(run, map(flat, range(60))))

    assert [each["out"][0, 0] for each in results] == list(range(60))


def test_a_stream_has_two_frames_in_the_network_at_once_and_keeps_their_order(path, monkeypatch):
    run = compile_network(models.channel_means(path), threads=2)
    both, real = threading.Barrier(2, timeout=20), RequestPool.__call__

    def in_pairs(pool, rows):
        both.wait()
        return real(pool, rows)

    monkeypatch.setattr(RequestPool, "__call__", in_pairs)

    assert [each["out"][0, 0] for each in run.stream(map(flat, range(10)))] == list(range(10))


def test_a_failed_request_ends_a_stream_after_the_frames_before_it(path):
    model = models.identity(path, (1,), "int64")
    run = compile_network(model, skerry.Tensor("number"), threads=2)
    results = run.stream(np.int64([n]) for n in (1, 2, 2**40, 4))

    assert [next(results)["out"][0] for _ in range(2)] == [1, 2]
    with pytest.raises(skerry.ModelError, match="beyond 32 bits"):
        next(results)
