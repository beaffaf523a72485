"""`tiles` and `merge_tiles`."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skerry
from skerry import ops
from skerry.schema import masks
from tests.support.graphs import reloaded, run_op
from tests.support.lights import ROLES, find_lights, lit

# The whole image, a left tile and a right one, which share the columns from 75 to 100.
TILES = [(0, 0, 175, 100), (0, 0, 100, 100), (75, 0, 100, 100)]


def tiled(**params):
    image = skerry.Image("image")
    tiles = ops.tiles(image, side=100)
    part, region, _ = ops.each_region(image, tiles)
    merged = ops.merge_tiles(tiles, *ops.gather(region, *find_lights(part, **params)))
    return skerry.compile(reloaded(skerry.Graph([image], dict(zip(ROLES, merged, strict=True)))))


def merged(*sightings):
    """Each is a tile, a box, a score and a label."""
    kinds = ("int", "rect", "float", "string")
    columns = zip(kinds, zip(*sightings, strict=True), strict=True)
    inputs = [(skerry.Array(kind, of=kind), list(column)) for kind, column in columns]
    return list(zip(*run_op(ops.merge_tiles, TILES, *inputs), strict=True))


@pytest.mark.parametrize("size", [(101, 100), (175, 40), (176, 333), (64, 1000)])
def test_tiles_cover_the_image_and_share_a_quarter(size):
    whole, *tiles = run_op(ops.tiles, lit(size, []), side=100)

    assert whole == (0, 0, *size)
    assert lit(size, tiles).all()
    assert {tile[2:] for tile in tiles} == {(min(size[0], 100), min(size[1], 100))}
    for axis in (0, 1):
        starts = sorted({tile[axis] for tile in tiles})
        assert np.diff(starts).max(initial=0) <= 75
        assert starts[-1] + tiles[0][axis + 2] == size[axis]


def test_an_image_that_fits_one_tile_is_run_once():
    assert run_op(ops.tiles, lit((100, 70), []), side=100) == [(0, 0, 100, 70)]


@pytest.mark.parametrize("sees", [100, 10_000], ids=["tiles alone", "the whole image too"])
@pytest.mark.parametrize("seed", range(6))
def test_each_object_is_found_once_and_whole_wherever_the_seams_fall(seed, sees):
    random = np.random.default_rng(seed)
    size, truth = tuple(random.integers(150, 400, 2).tolist()), []
    for longest in [200] * 4 + [60] * 20 + [15] * 40:
        width, height = np.minimum(random.integers(4, longest, 2), size).tolist()
        x, y = random.integers(0, np.subtract(size, (width, height)) + 1).tolist()
        if not lit(size, truth)[
            max(y - 2, 0) : y + height + 2, max(x - 2, 0) : x + width + 2
        ].any():
            truth.append((x, y, width, height))

    found = tiled(sees=sees)(lit(size, truth))

    assert sorted(found["boxes"]) == sorted(truth)


def test_the_pieces_of_an_object_that_no_tile_holds_are_joined_with_their_shapes():
    image = lit((250, 175), [])
    cv2.ellipse(image, (125, 85), (100, 60), 0, 0, 360, 200, cv2.FILLED)

    found = tiled(sees=100)(image)

    assert (found["boxes"], found["labels"]) == ([(25, 25, 201, 121)], [200])
    patch, corner = masks.decode(found["masks"][0])
    assert corner == (25, 25)
    assert_array_equal(patch, image[25:146, 25:226] > 0)
    assert_allclose(found["polygons"], [[(25, 25), (226, 25), (226, 146), (25, 146)]], atol=1e-3)


def test_each_key_point_comes_from_the_piece_that_shows_it():
    found = tiled(sees=100)(lit((175, 100), [(20, 30, 130, 10)]))

    assert found["keypoints"] == [((20, 30, 1), (150, 40, 1))]


def test_a_half_goes_even_where_it_scores_more_than_the_whole():
    found = merged((1, (85, 10, 15, 20), 0.99, "car"), (2, (85, 10, 60, 20), 0.6, "bus"))

    assert found == [((85, 10, 60, 20), 0.6, "bus")]


def test_a_half_that_nothing_completes_goes():
    assert merged((1, (90, 10, 10, 20), 0.99, "car")) == []


def test_a_tiles_box_beats_the_coarser_one_of_the_whole_image():
    found = merged((0, (11, 9, 12, 12), 0.9, "cup"), (1, (10, 10, 10, 10), 0.8, "cup"))

    assert found == [((10, 10, 10, 10), 0.8, "cup")]


def test_objects_that_one_tile_tells_apart_stay_apart():
    pair = [((78, 10, 14, 40), 0.9, "person"), ((81, 10, 14, 40), 0.8, "person")]

    assert merged(*((tile, *each) for tile in (0, 1, 2) for each in pair)) == pair


def test_a_small_object_on_a_large_one_stays():
    found = merged((0, (5, 5, 160, 90), 0.9, "person"), (1, (20, 20, 10, 20), 0.8, "person"))

    assert len(found) == 2


def test_a_tiles_own_double_is_not_added_to_a_better_tiles_answer():
    sure = ((80, 10, 14, 40), 0.99, "person")

    found = merged(
        (1, *sure), (2, (80, 10, 14, 41), 0.8, "person"), (2, (81, 12, 14, 40), 0.7, "person")
    )

    assert found == [sure]
