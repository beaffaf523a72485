import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx import helper

from skerry.errors import ModelError
from skerry.worker.models.families import open_model
from tests.support.families import compiled
from tests.support.models import save_model

ORANGE = np.full((40, 60, 3), (0, 102, 255), np.uint8)
IMAGENET = (np.array([1, 0.4, 0]) - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)


def classifier(path, shape, axes, end="Identity"):
    nodes = [
        helper.make_node("GlobalAveragePool", ["planes"], ["means"]),
        helper.make_node("Flatten", ["means"], ["logits"]),
        helper.make_node(end, ["logits"], ["y"]),
    ]
    nodes.insert(0, helper.make_node("Transpose", ["x"], ["planes"], perm=axes))
    return save_model(path, nodes, {"x": ("float32", shape)}, {"y": ("float32", (1, 3))})


def constant(path, output, **metadata):
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["mean"], keepdims=0),
        helper.make_node("Mul", ["mean", "zero"], ["nothing"]),
        helper.make_node("Add", ["nothing", "table"], ["y"]),
    ]
    constants = {"zero": np.array(0, np.float32), "table": np.array(output, np.float32)}
    ports = {"x": ("float32", (1, 3, 64, 64))}, {"y": ("float32", np.shape(output))}
    model = onnx.load(save_model(path, nodes, *ports, constants))
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("end", ["Identity", "Softmax"])
@pytest.mark.parametrize(
    ("shape", "axes", "logits"),
    [((1, 3, 224, 224), (0, 1, 2, 3), IMAGENET), ((1, 8, 8, 3), (0, 3, 1, 2), [1, -0.2, -1])],
)
def test_a_classifier_is_fed_as_its_layouts_library_feeds_it(tmp_path, shape, axes, logits, end):
    found = compiled(classifier(tmp_path / "a.onnx", shape, axes, end))(ORANGE)

    assert_allclose(found["probabilities"], np.exp(logits) / np.exp(logits).sum(), atol=1e-3)


def test_an_ssd_is_known_by_its_rows_of_seven(tmp_path):
    rows = [[0, 2, 0.75, 0.5, 0.25, 1, 0.5], [-1, 0, 0, 0, 0, 0, 0]]

    found = compiled(constant(tmp_path / "a.onnx", [[rows]]))(ORANGE)

    assert dict(found) == {"boxes": [(30, 10, 30, 10)], "scores": [0.75], "classes": [2]}


@pytest.mark.parametrize("said", [{}, {"stride": "32", "names": "['cat', 'dog']"}])
def test_a_yolov5_is_known_by_three_boxes_for_each_cell(tmp_path, said):
    rows = np.zeros((3 * (64 + 16 + 4), 7))
    rows[5:7] = [32, 32, 32, 16, 0.5, 0.25, 1], [32, 32, 20, 16, 0.5, 0.25, 0.9]

    run = compiled(constant(tmp_path / "a.onnx", [rows], **said))
    found = run(np.zeros((64, 128, 3), np.uint8))

    assert dict(found) == {"boxes": [(32, 16, 64, 32)], "scores": [0.5], "classes": [1]}


@pytest.mark.parametrize("scores", [(0.75, 2), (0.1, 0.2, 0.75)])
def test_ultralytics_rt_detr_is_not_taken_for_a_yolo(tmp_path, scores):
    said = {"task": "detect", "stride": "32", "names": "['a', 'b', 'c']"}
    rows = [[[0.5, 0.25, 0.5, 0.25, *scores]]]
    path = constant(tmp_path / "a.onnx", rows, description="Ultralytics rtdetr-l model", **said)

    assert dict(compiled(path)(ORANGE)) == {
        "boxes": [(15, 5, 30, 10)],
        "scores": [0.75],
        "classes": [2],
    }


def test_a_shape_that_says_nothing_is_refused(tmp_path):
    yolox = constant(tmp_path / "a.onnx", np.zeros((1, 64 + 16 + 4, 25)))

    with pytest.raises(ModelError, match="does not say what it is"):
        open_model(str(yolox))
