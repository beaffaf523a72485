"""`within` and `tile`, which every task gets from one function."""

import numpy as np
import pytest

import skerry
from skerry import ops
from skerry.tasks.regions import in_regions
from tests.support.graphs import reloaded
from tests.support.lights import ROLES, find_lights, lit
from tests.support.models import channel_means

IMAGE = skerry.Image("image")


def lights(image):
    return dict(zip(ROLES, find_lights(image, sees=64), strict=True))


def test_tiles_within_boxes_find_what_neither_finds_alone():
    truth = [(110, 60, 100, 8), (30, 250, 9, 9)]
    image = lit((300, 300), [*truth, (5, 5, 9, 9)])
    found = in_regions(IMAGE, lights, within=[(90, 20, 200, 150), (0, 200, 100, 100)], tile=64)

    result = skerry.compile(reloaded(skerry.Graph([IMAGE], found)))(image)

    assert (result["boxes"], result["parent"]) == (truth, [0, 1])
    assert [mask["size"] for mask in result["masks"]] == [[300, 300]] * 2


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_a_classifier_within_boxes_gives_each_label_its_box(backend, tmp_path):
    def classify(image):
        means = ops.squeeze(ops.infer("net", image))
        scores, classes = ops.top_k(ops.softmax(means), k=2)
        return {"labels": classes, "scores": scores}

    image = np.zeros((20, 40, 3), np.uint8)
    image[:, :20], image[:, 20:] = (3, 2, 1), (1, 2, 3)
    boxes = [(25, 5, 10, 10), (0, 0, 20, 20)]
    graph = skerry.Graph([IMAGE], in_regions(IMAGE, classify, within=boxes))
    network = skerry.Network(channel_means(tmp_path / "net.onnx"), backend=backend)

    found = skerry.compile(reloaded(graph), networks={"net": network})(image)

    assert (found["labels"], found["parent"]) == ([2, 1, 0, 1], [0, 0, 1, 1])
    assert found["boxes"] == [boxes[0], boxes[0], boxes[1], boxes[1]]
