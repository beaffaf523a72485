import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx import helper
from skimage import data

import skerry
from skerry.worker.models.families import open_model
from skerry.worker.models.families.yunet import FILE
from skerry.worker.models.family import Request
from tests.support.families import compiled
from tests.support.models import save_model

ASTRONAUT = data.astronaut()[..., ::-1].copy()


@pytest.fixture
def real():
    if not (folder := os.environ.get("SKERRY_TEST_MODELS")):
        pytest.skip("set SKERRY_TEST_MODELS to a folder that has yunet_n_dynamic.onnx")
    return Path(folder, "yunet_n_dynamic.onnx")


def square_finder(path, size=(320, 320)):
    """To it, a white cell of 32 pixels is a face, with key points on the cell's diagonal."""
    nodes, outputs, constants = [], {}, {"scale": np.full((1, 3, 1, 1), 1 / 765, np.float32)}
    nodes.append(helper.make_node("Conv", ["input", "scale"], ["light"]))
    constants["column"] = np.array([1, -1, 1])
    values = {"bbox": [0.5, 0.5, 0, 0], "kps": np.repeat([0, 0.25, 0.5, 0.75, 1], 2)}
    for stride in (8, 16, 32):
        pool = {"kernel_shape": [stride] * 2, "strides": [stride] * 2}
        cells = f"cells_{stride}"
        nodes.append(helper.make_node("AveragePool", ["light"], [f"map_{stride}"], **pool))
        nodes.append(helper.make_node("Reshape", [f"map_{stride}", "column"], [cells]))
        for kind, numbers in {"cls": [stride == 32], "obj": [1], **values}.items():
            name = f"{kind}_{stride}"
            constants[f"of_{name}"] = np.array(numbers, np.float32)
            nodes.append(helper.make_node("Mul", [cells, f"of_{name}"], [name]))
            outputs[name] = "float32", (1, cells, len(numbers))
    inputs = {"input": ("float32", (1, 3, *size[::-1]))}
    return save_model(path, nodes, inputs, outputs, constants)


@pytest.mark.parametrize("window", [(320, 320), (448, 320), ("w", "h")], ids=str)
@pytest.mark.parametrize("size", [(32, 32), (320, 200), (352, 320), (1120, 864)])
def test_a_face_anywhere_is_found_once_with_its_key_points(tmp_path, size, window):
    image = np.zeros((*size[::-1], 3), np.uint8)
    places = [(x, y) for x in range(0, size[0] - 31, 64) for y in range(x % 96, size[1] - 31, 96)]
    for x, y in places:
        image[y : y + 32, x : x + 32] = 255

    found = compiled(square_finder(tmp_path / "faces.onnx", window), threshold=0.99)(image)

    assert sorted(found["boxes"]) == [(x, y, 32, 32) for x, y in places]
    for (x, y, *_), points in zip(found["boxes"], found["keypoints"], strict=True):
        assert_allclose(points, [(x + n, y + n, 1) for n in (0, 8, 16, 24, 32)], atol=0.01)


def test_a_network_that_would_see_the_windows_resized_is_refused(tmp_path):
    """This size has as many cells as 640 x 640, so nothing else would notice."""
    network = skerry.Network(square_finder(tmp_path / "faces.onnx", ("w", "h")), size=(800, 512))
    image = skerry.Image("image")
    graph = skerry.Graph([image], {"boxes": skerry.tasks.faces(image, model=network).boxes})

    with pytest.raises(skerry.GraphError, match=r"resized to \(800, 512\), so every box"):
        skerry.compile(graph, threads=1)(ASTRONAUT)


def test_the_zoos_repository_means_its_float_model(hub):
    hub.publish("opencv/yunet", {FILE: b"", FILE.replace(".onnx", "_int8.onnx"): b""})

    family = open_model("hf://opencv/yunet")

    assert family.tasks == ("faces", "detect")
    assert family.networks(Request("faces"))["model"].model.endswith(f"/{FILE}")


@pytest.mark.parametrize("name", ["yunet_n_dynamic.onnx", "yunet_n_320_320.onnx"])
def test_faces_are_those_that_opencv_finds(real, name):
    image = ASTRONAUT[:300, 20:330].copy()
    detector = cv2.FaceDetectorYN.create(str(real), "", (310, 300), 0.7, 0.3)
    [face] = detector.detect(image)[1]

    found = compiled(real.with_name(name))(image)

    assert_allclose(found["boxes"], [face[:4]], atol=1)
    assert_allclose(found["scores"], face[14:], atol=0.005)
    assert_allclose(np.array(found["keypoints"])[0, :, :2].ravel(), face[4:14], atol=0.3)


def test_small_faces_and_a_huge_one_are_found_in_a_large_photo(real):
    image = np.full((1600, 2400, 3), 120, np.uint8)
    image[100:1500, 1000:] = cv2.resize(ASTRONAUT[20:220, 120:320], (1400, 1400))
    corners = [(20, 20), (520, 530), (600, 990), (860, 1480)]  # Two lie on seams.
    for x, y in corners:
        image[y : y + 96, x : x + 96] = cv2.resize(
            ASTRONAUT, (96, 96), interpolation=cv2.INTER_AREA
        )

    *small, huge = sorted(compiled(real)(image)["boxes"])

    assert_allclose(small, [(x + 33, y + 12, 17, 21) for x, y in corners], atol=3)
    assert_allclose(huge, (1406, 408, 637, 777), atol=120)
