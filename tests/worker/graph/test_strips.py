"""Strips change no result."""

import os
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import skerry
from skerry import ops
from skerry.worker.graph import kernels
from skerry.worker.graph.execution.compiled import latest_plan, plan_of
from skerry.worker.graph.passes.memory import buffers
from skerry.worker.graph.viz.text import as_text
from tests.support.graphs import noise
from tests.support.strip_graphs import FUSABLE, bits, compiled, strip_graph

SEEDS = range(int(os.environ.get("SKERRY_TEST_GRAPHS", 150)))


def fused_ops(plan):
    return [[n.op for n in strips.nodes] for island in plan.islands for strips in island.strips]


def chain(*steps):
    value = image = skerry.Image("image")
    for step in steps:
        value = step(value)
    return skerry.Graph([image], {"out": value})


def gradient(image):
    smooth = ops.gaussian_blur(ops.convert_color(image, to="gray"), size=5)
    x, y = ops.sobel(smooth, dx=1, dtype="float32"), ops.sobel(smooth, dy=1, dtype="float32")
    return ops.convert(ops.sqrt(x * x + y * y), dtype="uint8")


def gradient_by_opencv(image):
    smooth = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (5, 5), 0)
    x, y = cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1)
    return cv2.convertScaleAbs(cv2.sqrt(x * x + y * y))


def test_random_graphs_give_the_same_bits_in_tiny_strips_and_pooled_buffers(monkeypatch):
    seen, pooled = set(), 0
    for seed in SEEDS:
        graph, data = strip_graph(seed, calls=10)
        expected = bits(compiled(graph, rows=0)(**data))
        with monkeypatch.context() as patch:
            patch.setattr(buffers, "SMALLEST", 1)
            run = compiled(graph, rows=1 + seed % 7, threads=1 + seed % 2)
            assert bits(run(**data)) == expected, f"seed {seed}"
        seen.update(op for group in fused_ops(latest_plan(run)) for op in group)
        pooled += any(island.pooled for island in latest_plan(run).islands)

    assert len(seen) > 0.85 * len(FUSABLE)
    assert pooled > len(SEEDS) / 4


@pytest.mark.parametrize("threads", [1, 2])
def test_a_large_gradient_runs_in_strips_and_equals_opencv(threads):
    image, run = noise(1081, 1921, 3), skerry.compile(chain(gradient), threads=threads)

    assert_array_equal(run(image)["out"], gradient_by_opencv(image), strict=True)
    assert list(map(len, fused_ops(latest_plan(run)))) == [9]


@pytest.mark.parametrize(
    ("reader", "narrowed"),
    [
        (lambda x, y, other: x * y, True),
        (lambda x, y, other: x - y, True),
        (lambda x, y, other: (x + other) * (other * y), True),
        (lambda x, y, other: (other - x) + (y + y), True),
        (lambda x, y, other: ops.multiply(x, y, scale=0.3), False),
        (lambda x, y, other: x * 0.3 + ops.sqrt(y), False),
        (lambda x, y, other: x, False),
    ],
)
def test_derivatives_are_kept_in_int16_only_where_no_bit_changes(reader, narrowed):
    image, other = skerry.Image("image"), skerry.Image("other")
    graph = skerry.Graph(
        [image, other], {"out": reader(*ops.sobel_xy(image, dtype="float32"), other)}
    )
    pixels = noise(40, 131, 3) // 128 * np.uint8(255)  # Many zeros, and the largest derivatives.
    floats = np.random.default_rng(0).normal(0, 90, pixels.shape).astype(np.float32)
    floats.flat[::7] = np.resize([np.nan, np.inf, -0.0, 3e38, 1e-42], floats.flat[::7].shape)
    run = compiled(graph, rows=6)

    assert bits(run(pixels, floats)) == bits(compiled(graph, rows=0)(pixels, floats))
    assert ("narrow_values" in {note.step for note in latest_plan(run).journal}) == narrowed


@pytest.mark.parametrize(
    ("formula", "in_numpy", "unguarded"),
    [
        (lambda x, y: ops.sqrt(x * x + y * y), lambda x, y: np.sqrt(x * x + y * y), True),
        (ops.absdiff, lambda x, y: abs(x - y), True),
        (lambda x, y: x, lambda x, y: x, False),
        (lambda x, y: x * y, lambda x, y: x * y, False),
        (lambda x, y: x * x - y * y, lambda x, y: x * x - y * y, False),
        (lambda x, y: ops.sqrt(x), lambda x, y: np.sqrt(x), False),
        (lambda x, y: (x * x) * (y * y), lambda x, y: (x * x) * (y * y), False),
        (lambda x, y: x * x * -1, lambda x, y: -x * x, False),
        (lambda x, y: ops.multiply(x, x, scale=-1), lambda x, y: -x * x, False),
    ],
)
def test_rounding_drops_its_guard_only_for_numbers_that_need_none(formula, in_numpy, unguarded):
    def rounded(image):
        return ops.convert(formula(*ops.sobel_xy(image, dtype="float32")), dtype="uint8")

    pixels = noise(40, 131)
    pixels[20:] //= 40  # Small derivatives too, which do not saturate.
    run = compiled(chain(rounded), rows=6)
    with np.errstate(invalid="ignore"):
        exact = in_numpy(*(cv2.Sobel(pixels, cv2.CV_32F, *order) for order in ((1, 0), (0, 1))))

    expected = np.nan_to_num(exact).round().clip(0, 255).astype(np.uint8)
    assert_array_equal(run(pixels)["out"], expected, strict=True)
    assert ("bound_values" in {note.step for note in latest_plan(run).journal}) == unguarded


@pytest.mark.parametrize("rows", [None, 6])
def test_a_kernel_that_replaces_a_built_in_one_gets_only_the_ops_parameters(monkeypatch, rows):
    def rounded(image):
        return ops.convert(ops.sqrt(ops.convert(image, dtype="float32")), dtype="uint8")

    pixels = np.full((600, 700), 9, np.uint8)
    compiled(chain(rounded), rows=0)(pixels)  # The built-in kernels are registered on first use.
    monkeypatch.setattr(kernels, "_KERNELS", dict(kernels._KERNELS))
    skerry.kernel(ops.convert)(lambda value, *, dtype, scale, offset: value.astype(dtype))

    result = compiled(chain(rounded), rows=rows)(pixels)["out"]

    assert_array_equal(result, np.full((600, 700), 3, np.uint8), strict=True)


def test_the_journal_names_the_nodes_that_run_in_strips():
    graph = chain(lambda v: ops.blur(v, size=5).named("soft"), lambda v: (~v).named("negative"))

    plan = plan_of(
        compiled(graph, 10), {"image": skerry.Image().describe(np.zeros((40, 50), np.uint8))}
    )

    line = 'fuse_strips: nodes "soft", "negative" run in strips of 10 rows, with a halo of 2'
    assert line in as_text(plan)


def test_a_small_picture_is_neither_fused_nor_pooled():
    run = skerry.compile(chain(gradient), threads=1)

    run(noise(375, 500, 3))

    assert not {"fuse_strips", "plan_buffers"} & {note.step for note in latest_plan(run).journal}


@pytest.mark.parametrize(
    "step",
    [
        lambda v: ops.gaussian_blur(v, border="wrap"),
        ops.blur,
        ops.erode,
        lambda v: ops.laplacian(v, size=5),
        lambda v: ops.filter2d(v, np.ones((11, 11), np.float32)),
        lambda v: ops.add_weighted(v, v, alpha=0.3, beta=0.6),
    ],
    ids=["wrap", "running-sum", "nan-order", "blocks", "fourier", "vector-tail"],
)
def test_what_could_differ_in_strips_runs_whole(step):
    run = compiled(chain(ops.sqrt, step), rows=4)

    run(noise(40, 51).astype(np.float32))

    assert fused_ops(latest_plan(run)) == []


def test_each_run_uses_its_own_scalar():
    image, gain = skerry.Image("image"), skerry.Scalar("gain")
    run = compiled(skerry.Graph([image, gain], {"out": ~(image * gain)}), rows=3)
    pixels = noise(20, 31)

    for factor in (2, 3, 10**8, 0):  # The third is more than OpenCV can be trusted with.
        expected = 255 - (pixels.astype(np.int64) * factor).clip(0, 255)
        assert_array_equal(run(pixels, factor)["out"], expected)
    assert fused_ops(latest_plan(run)) == [["multiply", "bitwise_not"]]


def test_threads_and_streams_may_share_a_graph_with_pictures_of_many_sizes(monkeypatch):
    monkeypatch.setattr(buffers, "SMALLEST", 1)
    run = compiled(chain(lambda v: ops.flip(v, direction="vertical"), gradient), 5, threads=2)
    images = [noise(60 + 7 * (n % 5), 101, 3) + np.uint8(n) for n in range(30)]

    with ThreadPoolExecutor(4) as callers:
        called = list(callers.map(run, images))
    streamed = list(run.stream(images, live=False))

    for image, first, second in zip(images, called, streamed, strict=True):
        assert_array_equal(first["out"], gradient_by_opencv(image[::-1]))
        assert_array_equal(second["out"], first["out"])
