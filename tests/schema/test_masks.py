import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pycocotools import mask as coco

from skerry.schema import masks


def by_coco(whole):
    mask = coco.encode(np.asfortranarray(whole, np.uint8))
    return {"size": mask["size"], "counts": mask["counts"].decode()}


def pasted(patch, corner, size, margin=50):
    whole = np.zeros((size[1] + 2 * margin, size[0] + 2 * margin), bool)
    whole[corner[1] + margin :, corner[0] + margin :][: len(patch), : patch.shape[1]] = patch
    return whole[margin:-margin, margin:-margin]


def test_patches_anywhere_are_written_and_read_as_pycocotools_does():
    random = np.random.default_rng(0)
    for _ in range(600):
        size, corner = random.integers(1, random.choice([6, 40]), 2), random.integers(-8, 12, 2)
        patch = random.random(random.integers(0, 30, 2)) < random.choice([0, 0.1, 0.5, 0.95, 1])
        whole = pasted(patch, corner, size)

        mask = masks.encode(patch, corner, size)

        assert mask == by_coco(whole)
        assert_array_equal(pasted(*masks.decode(mask), size), whole)
        assert masks.area(mask) == whole.sum()
        assert list(masks.decode(mask)[0].shape[::-1]) == coco.toBbox(mask)[2:].tolist()


def test_a_small_object_in_a_huge_image_costs_only_its_own_size():
    tracemalloc.start()
    mask = masks.encode(np.ones((20, 30), bool), (40_000, 30_000), (50_000, 40_000))
    patch, corner = masks.decode(mask)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert coco.toBbox(mask).tolist() == [40_000, 30_000, 30, 20]
    assert (patch.shape, corner) == ((20, 30), (40_000, 30_000))
    assert peak < 200_000


def test_the_mask_of_a_crop_moves_into_the_whole_image():
    crop = np.tri(5, 7, dtype=bool)

    assert masks.moved(by_coco(crop), (3, 9), (20, 12)) == by_coco(pasted(crop, (3, 9), (20, 12)))


@pytest.mark.parametrize("counts", [[1, 2, 3], b"123", "123"])
def test_counts_are_read_in_each_of_cocos_spellings(counts):
    assert masks.read_mask({"size": [2, 3], "counts": counts}) == by_coco([[0, 1, 0], [1, 0, 0]])


@pytest.mark.parametrize("counts", ["", "12", "1é", "o" * 40 + "0", "6o", [7, -1]])
def test_counts_that_do_not_fill_the_image_are_refused(counts):
    with pytest.raises(ValueError, match="run lengths"):
        masks.read_mask({"size": [2, 3], "counts": counts})


def test_overlap_is_pycocotools_iou():
    random = np.random.default_rng(1)
    for _ in range(50):
        one, other = (by_coco(random.random((5, 7)) < random.uniform(0.2, 1)) for _ in range(2))

        assert masks.overlap(one, other) == pytest.approx(coco.iou([one], [other], [0])[0, 0])
