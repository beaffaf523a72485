"""`skerry.when`: which nodes run for which items, and where the nulls go."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import skerry
from skerry import ops
from skerry.errors import GraphError
from skerry.worker.graph.execution.compiled import Batcher
from skerry.worker.graph.execution.executor import Stamp
from tests.support.graphs import noise, reloaded
from tests.support.models import channel_means
from tests.support.tasks import color_detector, colored

IMAGE, BOXES = skerry.Image("image"), skerry.Array("boxes", of="rect")
GO, ALSO = skerry.Opaque("go", of="bool"), skerry.Opaque("also", of="bool")
seen = []


@skerry.function
def width(image: np.ndarray) -> int:
    seen.append(image.shape[1])
    return image.shape[1]


@skerry.function
def is_bright(image: np.ndarray) -> bool:
    return image.max() > 100


def compiled(inputs, outputs, **options):
    seen.clear()
    return skerry.compile(reloaded(skerry.Graph(inputs, outputs)), threads=1, **options)


def test_nodes_inside_run_only_where_the_condition_holds_and_nulls_flow_on():
    with skerry.when(GO):
        small = ops.resize(IMAGE, size=(3, 2))
    run = compiled([IMAGE, GO], {"width": width(small), "small": small, "size": ops.size(IMAGE)})

    assert run(noise(4, 6, 3), False) == {"width": None, "small": None, "size": (6, 4)}
    assert run(noise(4, 6, 3), True)["width"] == 3
    assert seen == [3]


def test_equal_nodes_under_different_conditions_are_not_merged():
    outputs = {"always": ops.size(IMAGE)}
    with skerry.when(GO):
        outputs["go"] = ops.size(IMAGE)
        with skerry.when(ALSO):
            outputs["both"] = ops.size(IMAGE)
    with skerry.when(~GO | ALSO):
        outputs["else"] = ops.bitwise_not(skerry.constant(np.zeros((1, 1), np.uint8)))
    run = compiled([IMAGE, GO, ALSO], outputs)

    def ran(*flags):
        return {name for name, data in run(noise(4, 6, 3), *flags).items() if data is not None}

    assert ran(False, True) == ran(False, False) == {"always", "else"}
    assert ran(True, False) == {"always", "go"}
    assert ran(True, True) == {"always", "go", "both", "else"}


@given(st.data())
def test_any_graph_of_guards_gives_what_a_plain_loop_does(data):
    flags = data.draw(st.tuples(st.booleans(), st.booleans()))
    values = [(GO, flags[0]), (ALSO, flags[1]), (skerry.constant(True, GO.bare()), True)]
    for _ in range(data.draw(st.integers(1, 8))):
        (condition, holds), (a, left), (b, right) = (
            values[data.draw(st.integers(0, len(values) - 1))] for _ in range(3)
        )
        with skerry.when(condition):
            values.append((a ^ b, left ^ right if holds and None not in (left, right) else None))

    found = compiled([GO, ALSO], {f"v{n}": each for n, (each, _) in enumerate(values)})(*flags)

    assert list(found.values()) == [expected for _, expected in values]


def test_numbers_compare_and_a_list_holds_unless_it_is_empty():
    with skerry.when((width(IMAGE) > 5) & (width(IMAGE) != 7)), skerry.when(BOXES):
        size = ops.size(IMAGE)
    run = compiled([IMAGE, BOXES], {"size": size})

    found = [run(noise(2, across, 3), [(0, 0, 1, 1)])["size"] for across in (5, 6, 7)]

    assert found == [None, (6, 2), None]
    assert run(noise(2, 6, 3), [])["size"] is None


def test_a_guard_may_keep_out_the_sizes_that_a_node_cannot_take():
    with skerry.when(GO):
        corner = ops.bitwise_not(ops.crop(IMAGE, rect=(0, 0, 8, 8)))
    run = compiled([IMAGE, GO], {"corner": corner})

    for side in (9, 4, 10, 5, 11):
        assert (run(noise(side, side, 3), side > 8)["corner"] is None) == (side < 8)
    with pytest.raises(GraphError, match=r'node "crop"'):
        run(noise(4, 4, 3), True)


def torch_means(folder):
    torch = pytest.importorskip("torch")

    class Means(torch.nn.Module):
        def forward(self, image):
            return image.mean((2, 3))

    batch = {"image": {0: torch.export.Dim("batch")}}
    exported = torch.export.export(Means(), (torch.zeros(2, 3, 8, 8),), dynamic_shapes=batch)
    torch.export.save(exported, folder / "means.pt2")
    return folder / "means.pt2"


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime", "torch"])
def test_a_network_is_skipped_on_every_backend_and_in_a_batch(tmp_path, backend):
    model = torch_means(tmp_path) if backend == "torch" else channel_means(tmp_path / "means.onnx")
    network = skerry.Network(model, backend=backend)
    small = ops.resize(IMAGE, size=(8, 8))
    with skerry.when(is_bright(small)):
        means = ops.infer("net", small)
    outputs = {"means": means, "after": ops.softmax(means), "small": small}
    run = compiled([IMAGE], outputs, networks={"net": network}, lower="all")
    levels = [200, 0, 150, 0]
    images = [np.full((16, 16, 3), level, np.uint8) for level in levels]

    batched = Batcher(run, "image").run([(Stamp(), {"image": image}) for image in images])

    for results in (batched, list(run.stream(images))):
        assert [each["after"] is None for each in results] == [False, True, False, True]
        assert [each["small"][0, 0, 0] for each in results] == levels
        assert_allclose(results[0]["means"] / results[2]["means"], 200 / 150, rtol=1e-2)


def test_opencl_islands_are_skipped_too():
    with skerry.when(is_bright(ops.bitwise_not(IMAGE))):
        inverted = ops.bitwise_not(IMAGE)
    run = compiled([IMAGE], {"inverted": inverted}, device="opencl")

    assert run(np.full((4, 8), 255, np.uint8))["inverted"] is None
    assert_array_equal(run(np.zeros((4, 8), np.uint8))["inverted"], 255)


def test_around_a_loop_all_that_is_gathered_is_null():
    with skerry.when(GO):
        part, region, _ = ops.each_region(IMAGE, BOXES)
        parent, widths = ops.gather(region, width(part))
    run = compiled([IMAGE, BOXES, GO], {"parent": parent, "widths": widths})

    assert run(noise(9, 9, 3), [(0, 0, 4, 4)], False) == {"parent": None, "widths": None}
    assert run(noise(9, 9, 3), [], False) == {"parent": None, "widths": None}
    assert run(noise(9, 9, 3), [(0, 0, 4, 4)], True) == {"parent": [0], "widths": [4]}
    assert seen == [4]


def test_within_a_loop_a_skipped_region_gives_nothing():
    image = np.zeros((9, 9), np.uint8)
    image[8, 8] = 255
    part, region, box = ops.each_region(IMAGE, BOXES)
    with skerry.when(is_bright(part)), skerry.when(GO):
        across = width(part)
    parent, widths = ops.gather(region, across)
    outputs = {"parent": parent, "widths": widths, "all": ops.gather(region, box)[1]}
    run, regions = compiled([IMAGE, BOXES, GO], outputs), [(0, 0, 4, 4), (6, 6, 3, 3)]

    assert run(image, regions, True) == {"parent": [1], "widths": [3], "all": regions}
    assert run(image, regions, False) == {"parent": None, "widths": None, "all": regions}
    assert seen == [3]


@pytest.mark.parametrize("options", [{}, {"tile": 64}])
def test_it_guards_a_ready_task(tmp_path, options):
    model = color_detector(tmp_path / "best.onnx")
    with skerry.when(GO):
        found = skerry.tasks.detect(IMAGE, model=model, **options)
    again = skerry.tasks.detect(IMAGE, model=model, within=found.boxes)
    run = compiled([IMAGE, GO], {"labels": found.labels, "again": again.labels})

    assert run(colored(red=255), False) == {"labels": None, "again": None}
    assert {*run(colored(red=255), True)["again"]} == {"red"}


def test_a_lagging_branch_obeys_a_condition_of_the_main_path():
    with skerry.when(is_bright(IMAGE)):
        size = ops.size(ops.desync(IMAGE, every=2))
    frames = [np.full((2, 3), level, np.uint8) for level in (200, 200, 0)]

    found = compiled([IMAGE], {"size": size}).stream(frames)

    assert [each["size"] for each in found] == [(3, 2), None, None]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        (True, "use Python's `if`"),
        (IMAGE, "got image"),
        (skerry.Opaque("x", of="float"), "value > 100"),
        (skerry.Array("x", of="bool"), "each_region"),
    ],
)
def test_what_is_no_condition_is_refused(condition, message):
    with pytest.raises(GraphError, match=message), skerry.when(condition):
        pass


@pytest.mark.parametrize(
    ("condition", "message"), [("image", "got image"), ("og", "nothing makes"), ("size", "cycle")]
)
def test_a_file_with_a_wrong_condition_is_refused(condition, message):
    with skerry.when(GO):
        document = json.loads(skerry.Graph([IMAGE, GO], {"size": ops.size(IMAGE)}).to_json())
    assert (document["version"], document["nodes"][0]["when"]) == (2, ["go"])
    document["nodes"][0]["when"] = [condition]

    with pytest.raises(GraphError, match=message):
        skerry.compile(skerry.load_graph(json.dumps(document).encode()))
