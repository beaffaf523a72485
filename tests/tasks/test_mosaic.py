"""`tile` with a real detector, on 24 million pixels of labelled photos."""

import itertools
import json
from pathlib import PurePath

import cv2
import numpy as np
import pytest

import skerry
from tests.support.truth import truth

WIDTH, HEIGHT, ROW, TILE = 6000, 4000, 500, 1000


def mosaic(folder):
    """The photos in rows, over and over, and each object's corners and label."""
    labelled = json.loads((folder / "instances.json").read_text())
    names = {each["id"]: each["name"] for each in labelled["categories"]}
    image, objects, x, y = np.zeros((HEIGHT, WIDTH, 3), np.uint8), [], 0, 0
    for entry in itertools.cycle(labelled["images"]):
        photo = cv2.imread(str(folder / "images" / PurePath(entry["file_name"]).name))
        scale = ROW / len(photo)
        width = round(photo.shape[1] * scale)
        x, y = (x, y) if x + width <= WIDTH else (0, y + ROW)
        if y == HEIGHT:
            break
        image[y : y + ROW, x : x + width] = cv2.resize(photo, (width, ROW))
        objects += [
            (np.multiply(each["bbox"], scale) + np.array([x, y, 0, 0]), names[each["category_id"]])
            for each in labelled["annotations"]
            if each["image_id"] == entry["id"]
        ]
        x += width
    boxes, labels = zip(*objects, strict=True)
    return image, {"boxes": np.array(boxes), "labels": labels}


def overlaps(a, b):
    """The intersection over union of each two boxes, or 0 where their labels differ."""
    one, other = np.array(a["boxes"], float)[:, None], np.array(b["boxes"], float)[None]
    ends = np.minimum(one[..., :2] + one[..., 2:], other[..., :2] + other[..., 2:])
    shared = (ends - np.maximum(one[..., :2], other[..., :2])).clip(0).prod(axis=2)
    union = one[..., 2:].prod(axis=2) + other[..., 2:].prod(axis=2) - shared
    return shared / union * (np.array(a["labels"])[:, None] == np.array(b["labels"]))


@pytest.mark.big
def test_tiles_find_small_objects_that_the_plain_run_misses_and_add_no_doubles(monkeypatch):
    image, objects = mosaic(truth("coco"))
    monkeypatch.delenv("SKERRY_MODEL_CACHE")
    given = skerry.Image("image")
    options = {"networks": {"detector": {"precision": "auto"}}, "threshold": 0.7}
    regions = skerry.ops.tiles(given, side=TILE)

    plain, tiled, unmerged = (
        skerry.compile(skerry.Graph([given], dict(skerry.tasks.detect(given, **options, **how))))(
            image
        )
        for how in ({}, {"tile": TILE}, {"within": regions})
    )

    is_small = objects["boxes"][:, 2:].prod(axis=1) < 96**2
    before, after = (overlaps(found, objects).max(axis=0) >= 0.5 for found in (plain, tiled))
    print(f"of {len(before)}: {before.sum()} and {after.sum()}")
    print(f"of {is_small.sum()} small: {before[is_small].sum()} and {after[is_small].sum()}")
    assert after[is_small].sum() >= before[is_small].sum() + 80
    assert after[before].mean() >= 0.95
    # The detector itself may put two boxes on one object. Only one tile's own may remain.
    sightings = list(zip(unmerged["boxes"], unmerged["parent"], strict=True))

    def doubles(found):
        seen_by = [{tile for seen, tile in sightings if seen == box} for box in found["boxes"]]
        pairs = np.argwhere(np.triu(overlaps(found, found) > 0.5, 1))
        return sum(seen_by[a].isdisjoint(seen_by[b]) for a, b in pairs)

    print(f"doubles: {doubles(unmerged)} before merging")
    assert doubles(unmerged) > 100
    assert doubles(tiled) == 0
