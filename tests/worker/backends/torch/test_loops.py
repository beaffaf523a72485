"""On a backend that takes batches, a loop's regions are the batch."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

import skerry
from skerry import ops
from skerry.worker.graph.execution.compiled import Batcher
from skerry.worker.graph.execution.executor import Stamp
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


@pytest.mark.parametrize("device", DEVICES)
def test_the_regions_of_several_images_share_a_batch_and_a_fault_stays_with_its_own(
    models, device, monkeypatch
):
    image = skerry.Image("image")
    part, region, _ = ops.each_region(image, [(0, 0, 16, 12), (20, 9, 16, 12)])
    _, fed = ops.gather(region, ops.infer("net", ops.crop(part, rect=(0, 0, 16, 12))))
    run = skerry.compile(skerry.Graph([image], {"fed": fed}), device, {"net": models / "echo.pt2"})
    engine, sizes = run._target.models["net"].engine, []
    function = engine.function
    engine.function = lambda pixels: sizes.append(len(pixels)) or function(pixels)
    photos = [noise(50, 70 + number, 3) for number in range(4)]
    batcher = Batcher(run, "image")

    found = batcher.run([(Stamp(), {"image": photo}) for photo in photos])
    small, large = batcher.run([(Stamp(), {"image": p}) for p in (noise(15, 70, 3), photos[0])])

    assert (sizes[0], batcher.size > 1) == (8, True)
    assert "must lie inside" in str(small)
    for outputs, photo in zip([*found, large], [*photos, photos[0]], strict=True):
        parts = np.transpose([photo[:12, :16], photo[9:21, 20:36]], (0, 3, 1, 2))
        assert_allclose(np.vstack(outputs["fed"]), parts)
