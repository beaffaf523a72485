"""The `text` task, on tiny models that read coloured blocks as the letters b, g and r."""

import cv2
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx.helper import make_node

import skerry
from skerry.errors import ModelError
from tests.support.graphs import reloaded
from tests.support.in_process import LocalJobs
from tests.support.models import save_model
from tests.support.pages import RECOGNIZER, publish_defaults

IMAGE = skerry.Image("image")
ANY_SIZE = ("n", 3, "h", "w")


@pytest.fixture
def detector(tmp_path):
    """Whatever is dark is text."""
    nodes = [
        make_node("ReduceMean", ["x"], ["light"], axes=[1]),
        make_node("Mul", ["light", "steep"], ["dark"]),
        make_node("Sigmoid", ["dark"], ["map"]),
    ]
    ports = {"x": ("float32", ANY_SIZE)}, {"map": ("float32", ("n", 1, "h", "w"))}
    save_model(tmp_path / "det.onnx", nodes, *ports, {"steep": np.float32(-20)})
    return tmp_path / "det.onnx"


@pytest.fixture
def recognizer(tmp_path):
    """Each column is the channel that stands out just above its middle, or else the blank."""
    weights = np.zeros((5, 3, 48, 1), np.float32)
    weights[1:4, :, 20, 0] = (np.eye(3) - 1 / 3) * 40
    nodes = [
        make_node("Conv", ["x", "weights", "bias"], ["logits"]),
        make_node("ReduceMean", ["logits"], ["columns"], axes=[2], keepdims=0),
        make_node("Transpose", ["columns"], ["steps"], perm=[0, 2, 1]),
        make_node("Softmax", ["steps"], ["scores"], axis=2),
    ]
    ports = {"x": ("float32", ("n", 3, 48, "w"))}, {"scores": ("float32", ("n", "w", 5))}
    constants = {"weights": weights, "bias": np.float32([8, 0, 0, 0, 0])}
    save_model(tmp_path / "rec.onnx", nodes, *ports, constants)
    return tmp_path / "rec.onnx"


@pytest.fixture
def defaults(hub, detector, recognizer):
    publish_defaults(hub, detector, recognizer, "bgr")


def page(*lines):
    """Each line is x, y and a text. It is 20 high, and each letter is 20 wide."""
    image = np.full((256, 384, 3), 255, np.uint8)
    for x, y, text in lines:
        image[y : y + 20, x : x + 20 * len(text)] = 0
        for place, letter in enumerate(text):
            left = x + 20 * place
            image[y : y + 10, left + 4 : left + 16, "bgr".index(letter)] = 160
    return image


def read(image, **arguments):
    graph = skerry.Graph([IMAGE], dict(skerry.tasks.text(IMAGE, **arguments)))
    return skerry.compile(reloaded(graph), threads=1)(image)


@pytest.mark.usefixtures("defaults")
@pytest.mark.parametrize("degrees", [0, 12, 90, 180, 270])
def test_lines_are_read_in_order_however_the_page_is_turned(degrees):
    image = page((200, 62, "rgbb"), (80, 60, "bgg"), (80, 150, "ggrrb"))
    image = cv2.copyMakeBorder(image, 64, 64, 0, 0, cv2.BORDER_REPLICATE)
    turn = cv2.getRotationMatrix2D((192, 192), degrees, 1)

    found = read(cv2.warpAffine(image, turn, (384, 384), borderValue=(255,) * 3))

    assert found["labels"] == ["bgg", "rgbb", "ggrrb"]
    # 100 x 20 grows by 1.4 times its area over its perimeter, which is 11.7.
    first_corner = cv2.transform(np.float64([[(68.3, 202.3)]]), turn)[0, 0]
    assert_allclose(found["polygons"][2][0], first_corner, atol=2)


@pytest.mark.usefixtures("defaults")
def test_building_the_graph_downloads_only_config_files(hub):
    skerry.tasks.text(IMAGE)

    assert hub.downloads() == ["inference.yml"] * 2


@pytest.mark.usefixtures("defaults")
def test_a_blank_page_has_no_lines():
    assert read(page()) == {"boxes": [], "polygons": [], "labels": [], "scores": []}


@pytest.mark.usefixtures("defaults")
def test_a_job_reads_text_within_boxes_and_gives_each_line_its_parent(tmp_path):
    cv2.imwrite(
        str(tmp_path / "cars.png"), page((20, 30, "bgr"), (220, 100, "rrg"), (20, 200, "ggg"))
    )
    found = skerry.tasks.text(IMAGE, within=[(190, 60, 150, 100), (0, 0, 120, 90)])

    local_jobs = LocalJobs(tmp_path)
    job = local_jobs.run(skerry.Graph([IMAGE], dict(found)), inputs=tmp_path / "cars.png")

    [row] = local_jobs.rows(job)
    assert [(d["label"], d["parent"]) for d in row["detections"]] == [("rrg", 0), ("bgr", 1)]
    assert_allclose(row["detections"][0]["box"], (210, 90, 81, 41), atol=2)
    assert_allclose(row["detections"][0]["polygon"][0], (209.5, 89.5), atol=1.5)


def test_lone_files_serve_and_a_recognizer_may_stand_as_the_model(hub, detector, recognizer):
    publish_defaults(hub, detector, recognizer, "bgr")
    model = onnx.load(recognizer)
    onnx.helper.set_model_props(model, {"character": "青\n\u2028\n赤"})
    onnx.save(model, recognizer)
    image = page((20, 30, "bgr"))

    assert read(image, model=detector, networks={"recognizer": recognizer})["labels"] == [
        "青\u2028赤"
    ]
    assert not hub.requests
    assert read(image, model=recognizer)["labels"] == ["青\u2028赤"]


@pytest.mark.usefixtures("defaults")
def test_models_in_each_others_places_are_refused(detector):
    with pytest.raises(ModelError, match=r"is no text detector.*--net recognizer=MODEL"):
        skerry.tasks.text(IMAGE, model=RECOGNIZER, networks={"recognizer": detector})


def test_a_model_for_another_task_is_refused(hub, tmp_path):
    files = {"inference.yml": "PostProcess: {Topk: {topk: 5}}", "inference.onnx": b""}
    hub.publish("acme/orientation", files)

    with pytest.raises(ModelError, match="no text detector or recognizer"):
        skerry.tasks.text(IMAGE, model="acme/orientation")


def test_paddles_own_format_is_refused_with_the_fix(hub):
    files = {"inference.yml": "PostProcess: {name: DBPostProcess}", "inference.pdiparams": b""}
    hub.publish("acme/det", files)

    with pytest.raises(ModelError, match=r"no inference.onnx.*ends in _onnx"):
        skerry.tasks.text(IMAGE, model="acme/det")
