"""What is checked and corrected of a model's results holds on the torch backend too."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import skerry
from skerry import GraphError, ops
from skerry.worker.graph.execution.compiled import latest_plan
from tests.support.exported import DEVICES, export, nn, torch

pytestmark = pytest.mark.parametrize("device", DEVICES)

PIXEL = np.array([1, 4, 2])
IMAGE = np.full((128, 128, 3), PIXEL, np.uint8)
CENTER, FOUND = [20, 30, 10, 8], [[(30, 52, 20, 16)], [0.75], [1]]


class Means(nn.Module):
    def __init__(self, last):
        super().__init__()
        self.last = last

    def forward(self, image):
        return self.last(image.mean((2, 3)))


def run(build, inputs, data, device, **options):
    results = build(*inputs)
    graph = skerry.Graph(inputs, {f"out{n}": each for n, each in enumerate(results)})
    compiled = skerry.compile(graph, device, **options)
    return list(compiled(*data).values()), latest_plan(compiled)


@pytest.mark.parametrize(
    ("last", "op", "expected"),
    [
        (lambda x: x.softmax(1), ops.softmax, np.exp(PIXEL) / np.exp(PIXEL).sum()),
        (lambda x: x.log_softmax(1), ops.softmax, np.exp(PIXEL) / np.exp(PIXEL).sum()),
        (lambda x: torch.sigmoid(x).flatten(1), ops.sigmoid, 1 / (1 + np.exp(-PIXEL))),
        (lambda x: (x * 2.5).bfloat16(), ops.copy, PIXEL * 2.5),
    ],
    ids=["softmax", "log_softmax", "sigmoid", "bf16"],
)
def test_scores_are_what_the_model_means(tmp_path, device, last, op, expected):
    networks = {"net": export(Means(last), tmp_path / "net.pt2", (3, 8, 8))}

    def build(image):
        return [op(ops.infer("net", image))]

    (found,), _ = run(build, [skerry.Image("image")], [IMAGE], device, networks=networks)

    assert_allclose(found, [expected], rtol=1e-5)


def on_torch(device, decode, row):
    table = np.zeros((1, 84, len(row)), np.float32)
    table[0, 5] = row

    def build(image, output):
        placement = ops.letterbox(image, size=(64, 64))[1]
        with skerry.island("decoder"):
            return decode(placement, output)

    inputs, data = [skerry.Image("image"), skerry.Tensor("table")], [IMAGE, table]
    found, plan = run(build, inputs, data, device, islands={"decoder": "torch"})
    assert [node.backend for node in plan.nodes if node.op.startswith("decode")] == ["torch"]
    return found


def yolo(**options):
    return lambda placement, table: ops.decode_yolo(
        placement, ops.permute(table, axes=(0, 2, 1)), **options
    )


def test_yolo_boxes_from_0_to_1_are_fractions(device):
    assert on_torch(device, yolo(), [*np.divide(CENTER, 64), 0, 0.75]) == FOUND


@pytest.mark.parametrize(
    "row",
    [[*CENTER, 0, 0.75, 37.7, 12, 0.9], [20, 30, 8, 10, 0, 0.75, -np.pi / 2]],
    ids=["pose", "obb"],
)
def test_what_follows_the_classes_is_not_taken_for_scores(device, row):
    with pytest.raises(GraphError, match="Give class_count"):
        on_torch(device, yolo(), row)
    assert on_torch(device, yolo(class_count=2), row) == FOUND


def test_boxes_in_other_units_than_those_named_are_refused(device):
    def decode(placement, table):
        boxes, scores = ops.slice(table, stop=4), ops.slice(table, start=4)
        return ops.decode_boxes(placement, boxes, scores, units="pixels")

    with pytest.raises(GraphError, match='Give units="fraction"'):
        on_torch(device, decode, [0.2, 0.3, 0.5, 0.6, 0.75])


class Bright(nn.Module):
    """Its scores are the channels above 1, so their number is not known before it runs."""

    def forward(self, image):
        means = image.mean((0, 2, 3))
        return means[means > 1]


def test_labels_are_counted_against_scores_of_a_dynamic_shape(tmp_path, device):
    networks = {"net": export(Bright(), tmp_path / "net.pt2", (3, 8, 8), batch=False)}

    def named(*labels):
        def build(image):
            scores = ops.infer("net", image)
            with skerry.island("best"):
                return [ops.lookup(ops.top_k(scores, k=1)[1], labels=labels)]

        options = {"networks": networks, "islands": {"best": "torch"}}
        return run(build, [skerry.Image("image")], [IMAGE], device, **options)[0]

    assert named("green", "red") == [["green"]]
    with pytest.raises(GraphError, match="3 labels for 2 classes"):
        named("blue", "green", "red")


class Rotated(nn.Module):
    def forward(self, image):
        row = image[:, :1, :1, :1].flatten(2).expand(-1, 1, 84) * 0
        boxes = torch.cat([row + side for side in (20, 30, 10, 5)], 1)
        return torch.cat([boxes, row.sigmoid(), row + 0.6435], 1)  # Its tangent is 3/4.


def test_angles_from_0_to_1_are_told_from_a_class_by_the_models_last_layers(tmp_path, device):
    networks = {"net": export(Rotated(), tmp_path / "net.pt2", (3, 64, 64))}

    def boxes(**options):
        def build(image):
            fitted, placement = ops.letterbox(image, size=(64, 64))
            output = ops.infer("net", fitted)
            with skerry.island("decoder"):
                return ops.decode_yolo(placement, output, **options)

        placed = {"networks": networks, "islands": {"decoder": "torch"}}
        return run(build, [skerry.Image("image")], [IMAGE], device, **placed)[0][0]

    with pytest.raises(GraphError, match="set class_count"):
        boxes()
    assert set(boxes(class_count=1)) == {(29, 50, 22, 20)}
