"""Each kernel gives, for a whole batch of mixed items, what OpenCV and NumPy give one by one."""

from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skerry
from skerry import ops
from skerry.worker.graph.execution.compiled import Batcher, latest_plan
from skerry.worker.graph.execution.executor import Stamp
from tests.support.exported import DEVICES, torch

pytestmark = pytest.mark.parametrize("device", DEVICES)


def compare(device, build, kinds, items):
    with skerry.island("all"):
        results = build(*kinds)
    results = results if isinstance(results, tuple) else (results,)
    graph = skerry.Graph(kinds, {f"out{number}": value for number, value in enumerate(results)})
    names = [f"in{number}" for number in range(len(kinds))]
    run = skerry.compile(graph, device, islands={"all": "torch"})
    inputs = [dict(zip(names, item, strict=True)) for item in items]
    # A pin gives each size its own plan, so the program is asked directly for one batch.
    alone = Batcher(run, names[0]).run([(Stamp(), inputs[0])])
    plan = latest_plan(run)
    assert {node.backend for node in plan.nodes} == {"torch"}, plan.journal
    (island,) = plan.islands
    program = run._target.backends["torch"].compile(island, plan)
    rows = program.many([[given[name] for name in island.inputs] for given in inputs])
    got = [dict(zip(island.outputs, row, strict=True)) for row in rows]
    got = [{output: row[name] for output, name in plan.outputs.items()} for row in got]
    expected = list(map(skerry.compile(graph), *zip(*items, strict=True)))
    assert_same([*alone, *got], [expected[0], *expected])
    return expected


def assert_same(got, expected):
    if isinstance(expected, dict):
        assert_same(list(got.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        assert (type(got), len(got)) == (type(expected), len(expected))
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif np.asarray(expected).dtype.kind == "f":
        assert_allclose(got, expected, rtol=2e-6, atol=1e-7, strict=True)
    else:
        assert_array_equal(got, expected, strict=True)


def pictures(channels=3):
    random = np.random.default_rng(0)
    sizes = [(48, 64), (1, 1), (24, 32), (96, 128), (7, 200), *random.integers(2, 160, (25, 2))]
    shape = (channels,) if channels > 1 else ()
    return [(random.integers(0, 256, (*size, *shape), np.uint8),) for size in sizes]


def small(image):
    return ops.resize(image, size=(32, 24))


IMAGE_OPS = {
    "resize": small,
    "enlarge": lambda image: ops.resize(image, size=(211, 173)),
    "centre": lambda image: ops.center_crop(image, fraction=0.875),
    "centre and resize": lambda image: small(ops.center_crop(image, fraction=0.5)),
    "crop": lambda image: ops.crop(small(image), rect=(3, 5, 20, 9)),
    "stretch": lambda image: ops.stretch(image, size=(40, 30)),
    "letterbox": lambda image: ops.letterbox(image, size=(64, 48)),
    "letterbox at the top": lambda image: ops.letterbox(image, size=(33, 61), align="top_left"),
    "normalize": lambda image: ops.convert(small(image), dtype="float32", scale=1 / 255, offset=-1),
    "darken": lambda image: ops.convert(image, scale=0.4),
}
COLOR_OPS = {
    "rgb": lambda image: small(ops.convert_color(image, to="rgb")),
    "gray": lambda image: ops.convert_color(small(image), to="gray"),
    "gray of rgb": lambda image: ops.convert_color(image, to="gray", source="rgb"),
}


@pytest.mark.parametrize(
    ("build", "channels"),
    [pytest.param(build, 3, id=name) for name, build in (IMAGE_OPS | COLOR_OPS).items()]
    + [pytest.param(IMAGE_OPS["letterbox"], n, id=f"{n} channels") for n in (1, 4)],
)
def test_image_ops_give_opencvs_bytes(device, build, channels):
    compare(device, build, [skerry.Image("in0")], pictures(channels))


def test_resizing_is_one_kernel_on_a_gpu_and_works_without_it(device, monkeypatch):
    driver = import_module("skerry.worker.backends.torch.cuda.driver")
    if device == "cuda":
        driver.enter_context(0)
        assert driver.launcher(torch.device("cuda:0")) is not None

    monkeypatch.setattr(driver, "launcher", lambda *_: None)

    compare(device, IMAGE_OPS["letterbox"], [skerry.Image("in0")], pictures())


SCORE_OPS = {
    "softmax": ops.softmax,
    "sigmoid": ops.sigmoid,
    "l2": ops.l2_normalize,
    "top_k": lambda scores: ops.top_k(scores, k=4),
    "best": ops.best_class,
    "names": lambda scores: ops.lookup(ops.top_k(scores, k=9)[1], labels=list("abcdef")),
    "layout": lambda scores: ops.permute(ops.reshape(scores, shape=(2, 3)), axes=(1, 0)),
}


@pytest.mark.parametrize("build", SCORE_OPS.values(), ids=SCORE_OPS)
def test_score_ops_agree_on_ties_zeros_and_nan(device, build):
    rows = [[0, 3, 3, -1, 2, 3], [0] * 6, [np.nan] * 6, [1, np.nan, -np.inf, 5, np.nan, np.nan]]

    compare(device, build, [skerry.Tensor("in0")], [(np.float32([row]),) for row in rows])


def boxes(seed, count):
    random = np.random.default_rng(seed)
    rects = np.hstack([random.integers(-9, 60, (count, 2)), random.integers(0, 40, (count, 2))])
    scores = (random.integers(0, 20, count) / 20).tolist()
    return list(map(tuple, rects.tolist())), scores, random.integers(0, 3, count).tolist()


BOX_OPS = {
    "nms": lambda *found: ops.nms(*found, overlap=0.3),
    "nms of all": lambda *found: ops.nms(*found, overlap=0.5, per_class=False, limit=40),
    "filter": lambda *found: ops.filter_boxes(*found, threshold=0.7, only=[0, 2], min_size=(5, 9)),
    "grow": lambda rects, *_: ops.grow_boxes(rects, by=0.25, square=True),
}


@pytest.mark.parametrize("build", BOX_OPS.values(), ids=BOX_OPS)
def test_box_ops_keep_the_same_boxes_in_the_same_order(device, build):
    kinds = [skerry.Array(f"in{n}", of=of) for n, of in enumerate(("rect", "float", "int"))]

    compare(device, build, kinds, [boxes(*case) for case in enumerate((30, 0, 1, 700, 256))])


def test_regions_are_clipped_and_an_empty_one_is_black(device):
    items = [(*item, boxes(n, n % 4 * 2)[0]) for n, item in enumerate(pictures(), 1)]
    kinds = [skerry.Image("in0"), skerry.Array("in1", of="rect")]

    compare(device, lambda *given: (c := ops.crops(*given), small(c)), kinds, items)


@pytest.mark.parametrize("layout", ["v5", "v8", "corners_yx"])
def test_decoders_find_the_same_boxes(device, layout):
    random = np.random.default_rng(1)

    def table():
        rows = np.hstack([random.uniform(-8, 72, (84, 4)), random.uniform(0, 1, (84, 3))])
        rows[random.integers(0, 84, 6), random.integers(0, 7, 6)] = [np.nan, np.inf] * 3
        return np.float32(rows)[None]

    def build(image, first, second):
        placement = ops.letterbox(image, size=(64, 64))[1]
        if layout != "corners_yx":
            return ops.decode_yolo(placement, first, layout=layout, threshold=0.5)
        return ops.decode_boxes(
            placement, first, second, units="pixels", format=layout, background=0
        )

    parts = {"v5": np.s_[...], "corners_yx": np.s_[..., :4]}
    tables = [table() for _ in range(8)]
    items = [
        (image, rows[parts[layout]] if layout in parts else rows.transpose(0, 2, 1), rows[..., 4:])
        for (image,), rows in zip(pictures(), tables, strict=False)
    ]
    kinds = [skerry.Image("in0"), skerry.Tensor("in1"), skerry.Tensor("in2")]

    assert len(compare(device, build, kinds, items)[0]["out0"]) > 3


def test_a_batch_reads_a_picture_with_one_channel_as_a_single_run_does(device):
    image = skerry.Image("image")
    run = skerry.compile(skerry.Graph([image], {"same": image, "small": small(image)}))
    items = [(Stamp(), {"image": np.ones((4, 6, 1), np.uint8)}) for _ in range(2)]

    batcher = Batcher(run, "image")
    batcher.batches = True

    assert [got["same"].shape for got in batcher.run(items)] == [(4, 6)] * 2


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "how",
    [
        {"size": (20, 14), "filter": "lanczos"},
        {"size": (90, 70), "filter": "hamming"},
        {"size": (24, 24), "shortest": 27, "filter": "bicubic"},
        {"size": (30, 30), "longest": 25, "filter": "box", "centering": "round"},
        {"shortest": 40, "longest": 60},
    ],
    ids=lambda how: how.get("filter", "bilinear"),
)
def test_the_cards_resampling_gives_pillows_bytes(card, channels, how):
    # Of a sliver, Pillow is asked to scale only a part, which may round another way.
    images = [
        row for row in pictures(channels) if max(row[0].shape[:2]) < 6 * min(row[0].shape[:2])
    ]

    compare(card, lambda image: ops.resample(image, **how), [skerry.Image("in0")], images)


def test_without_a_compiler_resampling_is_pillows_own(device, monkeypatch):
    monkeypatch.setattr("skerry.worker.backends.torch.cuda.driver.launcher", lambda *_: None)

    compare(device, lambda i: ops.resample(i, longest=30), [skerry.Image("in0")], pictures())


def test_the_cards_linear_resize_gives_opencvs_bytes(card):
    compare(card, lambda i: ops.letterbox(i, size=(40, 30)), [skerry.Image("in0")], pictures())


@pytest.mark.parametrize("how", [{"background": 4}, {"classes": "each"}, {"threshold": 0.9999}])
def test_queries_are_decoded_as_on_the_cpu(device, how):
    random = np.random.default_rng(0)
    placement = np.int32([[200, 100], [64, 32], [64, 32], [0, 0]])
    items = [
        (placement, *(random.random((1, 20, n), np.float32).round(1) * 0.99 for n in (4, 5)))
        for _ in range(6)
    ]
    items[0][2][0, 3], items[1][1][0, 2] = np.nan, 0
    kinds = [
        skerry.Tensor(f"in{n}", shape=a.shape, dtype=a.dtype.name) for n, a in enumerate(items[0])
    ]

    compare(device, lambda *given: ops.decode_queries(*given, **how), kinds, items)


def test_slices_follow_pythons_rules(device):
    items = [(np.arange(24, dtype=np.float32).reshape(2, 3, 4) * n,) for n in range(3)]

    def build(tensor):
        return ops.slice(tensor, start=-3, step=2), ops.slice(tensor, axis=0, stop=1)

    compare(device, build, [skerry.Tensor("in0", shape=(2, 3, 4), dtype="float32")], items)
