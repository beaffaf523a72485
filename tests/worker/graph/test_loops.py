"""`each_region` and `gather`: what runs between them, how often, and where its results land."""

import weakref

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skerry
from skerry import ops
from skerry.errors import GraphError, OpError
from skerry.schema import masks
from skerry.worker.graph.builder import ir_of
from skerry.worker.graph.compiler import check_for_workers, kinds_of
from skerry.worker.graph.ir.values import Image
from skerry.worker.graph.passes.roles import roles_of
from tests.support.graphs import noise, reloaded
from tests.support.lights import find_lights, lit

IMAGE, BOXES = skerry.Image("image"), skerry.Array("boxes", of="rect")
QUADS = skerry.Array("quads", of="polygon")
alive, most_alive = weakref.WeakValueDictionary(), []


@skerry.op("test.heavy")
def heavy(image: Image) -> Image:
    return image


@skerry.kernel(heavy)
def heavy_on_cpu(image):
    if image.shape[0] == 13:
        raise ValueError("unlucky")
    alive[id(image)] = image
    most_alive.append(len(alive))
    return image


def compiled(outputs, regions=BOXES):
    return skerry.compile(reloaded(skerry.Graph([IMAGE, regions], outputs)), threads=1)


def lights_in(regions):
    part, region, _ = ops.each_region(IMAGE, regions)
    names = ("parent", "boxes", "scores", "labels", "masks", "keypoints", "polygons")
    return dict(zip(names, ops.gather(region, *find_lights(part)), strict=True))


def test_what_is_found_in_regions_comes_back_as_one_list_in_the_images_pixels():
    image = lit((200, 100), [(30, 20, 10, 6), (120, 50, 8, 8), (150, 70, 20, 4)])
    regions = [(100, 40, 90, 50), (60, 0, 10, 10), (500, 0, 9, 9), (-10, -10, 60, 60)]

    found = compiled(lights_in(BOXES))(image, regions)

    assert found["parent"] == [0, 0, 3]
    assert found["boxes"] == [(120, 50, 8, 8), (150, 70, 20, 4), (30, 20, 10, 6)]
    assert found["keypoints"][2] == ((30, 20, 1), (40, 26, 1))
    assert found["polygons"][2] == ((30, 20), (40, 20), (40, 26), (30, 26))
    patch, corner = masks.decode(found["masks"][1])
    assert (found["masks"][1]["size"], corner, patch.shape) == ([100, 200], (150, 70), (4, 20))


def test_no_regions_give_empty_lists():
    assert not any(compiled(lights_in(BOXES))(noise(9, 9), []).values())


def test_a_polygon_is_rectified_and_its_finds_are_turned_back():
    image = lit((200, 100), [(60, 30, 10, 20)])
    quarter_turn = [(90, 10), (90, 80), (40, 80), (40, 10)]
    part, region, _ = ops.each_region(IMAGE, QUADS)
    outputs = lights_in(QUADS) | {"parts": ops.gather(region, part)[1]}

    found = compiled(outputs, QUADS)(image, [quarter_turn, [(5, 5)] * 4])

    assert_array_equal(found["parts"], [np.rot90(image[10:80, 40:90])])
    assert found["boxes"] == [(60, 30, 10, 20)]
    assert_allclose(found["keypoints"], [[(70, 30, 1), (60, 50, 1)]], atol=1e-6)
    patch, corner = masks.decode(found["masks"][0])
    assert (corner, patch.shape, patch.all()) == ((60, 30), (20, 10), True)


def test_a_single_value_is_gathered_once_for_each_region():
    part, region, box = ops.each_region(IMAGE, [(2, 1, 4, 3), (5, 5, 50, 2)])
    _, boxes, means = ops.gather(region, box, ops.mean(part))
    image = noise(8, 9)

    found = skerry.compile(skerry.Graph([IMAGE], {"boxes": boxes, "means": means}))(image)

    assert found["boxes"] == [(2, 1, 4, 3), (5, 5, 4, 2)]
    assert_allclose([m[0] for m in found["means"]], [image[1:4, 2:6].mean(), image[5:7, 5:].mean()])


def test_loops_nest_and_follow_each_other():
    part, outer, _ = ops.each_region(IMAGE, BOXES)
    piece, inner, _ = ops.each_region(part, find_lights(part)[0])
    _, lights, sizes = ops.gather(inner, find_lights(piece)[0], ops.size(piece))
    parent, lights, sizes = ops.gather(outer, lights, sizes)
    again = lights_in(ops.grow_boxes(lights, by=1.0))["boxes"]
    run = compiled({"parent": parent, "lights": lights, "sizes": sizes, "again": again})
    truth = [(30, 20, 10, 6), (120, 50, 8, 8), (150, 70, 20, 4)]

    found = run(lit((200, 100), truth), [(10, 10, 50, 50), (100, 40, 90, 50)])

    assert found == {
        "parent": [0, 1, 1],
        "lights": truth,
        "sizes": [box[2:] for box in truth],
        "again": truth,
    }


def test_a_stream_runs_loops():
    frames = [lit((60, 40), [(x, 5, 4, 4)]) for x in (12, 22, 32)]

    rows = compiled(lights_in(BOXES)).stream(frames, {"boxes": [(10, 2, 20, 20)]})

    assert [row["boxes"] for row in rows] == [[(12, 5, 4, 4)], [(22, 5, 4, 4)], []]


def test_only_one_regions_values_are_in_memory_at_a_time():
    part, region, _ = ops.each_region(IMAGE, BOXES)
    run = compiled({"sizes": ops.gather(region, ops.size(heavy(part)))[1]})
    most_alive.clear()

    run(noise(20, 20), [(0, 0, 9, 9)] * 30)

    assert most_alive == [1] * 30


def test_a_failure_in_one_region_fails_the_item_and_names_the_node():
    part, region, _ = ops.each_region(IMAGE, BOXES)
    run = compiled({"parts": ops.gather(region, heavy(part).named("fussy"))[1]})

    with pytest.raises(OpError, match=r'"fussy".*unlucky'):
        run(noise(20, 20), [(0, 0, 9, 9), (0, 0, 9, 13)])


def test_gathered_results_keep_their_roles():
    graph = ir_of(reloaded(skerry.Graph([IMAGE, BOXES], lights_in(BOXES))))

    roles = roles_of(graph, "image", kinds_of(graph, {}), {})

    assert roles == {name: name for name in graph.outputs}


def test_boxes_found_on_a_flipped_region_get_no_role():
    part, region, _ = ops.each_region(IMAGE, BOXES)
    _, boxes = ops.gather(region, find_lights(ops.flip(part))[0])
    graph = ir_of(skerry.Graph([IMAGE, BOXES], {"boxes": boxes}))

    assert roles_of(graph, "image", kinds_of(graph, {}), {}) == {}


def leaks():
    return ops.each_region(IMAGE, BOXES)[0]


def crosses():
    (one, region, _), (other, _, _) = (ops.each_region(IMAGE, BOXES) for _ in range(2))
    return ops.gather(region, one + other)[1]


def skips_a_loop():
    part, region, _ = ops.each_region(IMAGE, BOXES)
    return ops.gather(region, ops.each_region(part, BOXES)[0])[1]


def bites_its_tail():
    part, region, box = ops.each_region(IMAGE, BOXES)
    return ops.gather(region, ops.clip_boxes(ops.gather(region, box)[1], ops.size(part)))[1]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (leaks, "has a value for each region.*Pass it through gather"),
        (crosses, "joins the regions of"),
        (skips_a_loop, "Gather that first"),
        (bites_its_tail, "needs what is gathered from all of its regions"),
        (lambda: ops.gather(ops.size(IMAGE), BOXES)[1], "must be each_region's second result"),
    ],
)
def test_a_loop_that_cannot_run_is_refused_at_submission(build, message):
    graph = reloaded(skerry.Graph([IMAGE, BOXES], {"out": build()}))

    with pytest.raises(GraphError, match=message):
        check_for_workers(ir_of(graph), [], {})


def test_a_slanted_polygon_is_sampled_as_opencv_warps_it():
    image = cv2.GaussianBlur(noise(80, 120, 3), (0, 0), 3)
    corners = cv2.boxPoints(((60, 40), (50, 20), 20))[[1, 2, 3, 0]]
    part, region, _ = ops.each_region(IMAGE, QUADS)

    [found] = compiled({"parts": ops.gather(region, part)[1]}, QUADS)(image, [corners])["parts"]

    turn = cv2.getRotationMatrix2D((59.5, 39.5), 20, 1)
    expected = cv2.warpAffine(image, turn, (120, 80), flags=cv2.INTER_CUBIC)[30:50, 35:85]
    assert_allclose(found, expected, atol=1)
