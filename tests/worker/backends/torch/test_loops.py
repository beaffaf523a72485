"""On a backend that takes batches, a loop's regions are the batch."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

import skerry
from skerry import ops
from tests.support.exported import DEVICES
from tests.support.graphs import noise


@pytest.mark.parametrize("device", DEVICES)
def test_each_region_of_several_batches_is_fed_its_own_pixels(models, device):
    photo, image = noise(50, 70, 3), skerry.Image("image")
    rects = [(n % 30, n % 20, 10 + n % 7, 12) for n in range(70)]
    part, region, _ = ops.each_region(image, rects)
    index, fed = ops.gather(region, ops.infer("net", part))
    graph = skerry.Graph([image], {"index": index, "fed": fed})

    found = skerry.compile(graph, device, {"net": skerry.Network(models / "echo.pt2")})(photo)

    parts = [cv2.resize(photo[y : y + h, x : x + w], (16, 12)) for x, y, w, h in rects]
    assert found["index"] == list(range(70))
    assert_allclose(np.vstack(found["fed"]), np.transpose(parts, (0, 3, 1, 2)), atol=1)
