"""Detectors as people export them: each gives its boxes, or advice that leads to them."""

import numpy as np
import onnx
import pytest
from onnx import helper

import skerry
from skerry import GraphError, ops
from tests.support.graphs import reloaded
from tests.support.models import save_model

CELLS = 8 * 8 + 4 * 4 + 2 * 2
# Twice the model's size, so that a box of the model's at (20, 30), 10 x 8, is this one.
IMAGE, FOUND = np.zeros((128, 128, 3), np.uint8), ([(30, 52, 20, 16)], [0.75], [1])
CENTER, CORNERS = [20, 30, 10, 8], [15, 26, 25, 34]


def detector(path, table, side=64, **metadata):
    """A model that gives the table for every picture."""
    nodes = [
        helper.make_node("ReduceMean", ["image"], ["nothing"], keepdims=0),
        helper.make_node("Add", ["table", "nothing"], ["out"]),
    ]
    table = np.float32(table)[None]
    ports = {"image": ("float32", (1, 3, side, side))}, {"out": ("float32", table.shape)}
    model = onnx.load(save_model(path, nodes, *ports, {"table": table}))
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def yolo_table(*extra, box=CENTER):
    """Two classes, of which the second is found once."""
    table = np.zeros((CELLS, 6 + len(extra)))
    table[5] = [*box, 0.125, 0.75, *extra]
    return table.T


def end_to_end_table(extra=0):
    table = np.zeros((300, 6 + extra))
    table[0, :6] = [*CORNERS, 0.75, 1]
    return table


def detect(model, decode, size=64, backend=None, fit=ops.letterbox, between=lambda x: x):
    image = skerry.Image("image")
    fitted, placement = fit(image, size=(size, size))
    found = decode(placement, ops.infer("net", between(fitted)))
    graph = reloaded(skerry.Graph([image], {f"out{n}": each for n, each in enumerate(found)}))
    networks = {"net": skerry.Network(model, backend=backend)}
    return tuple(skerry.compile(graph, networks=networks, threads=1)(IMAGE).values())


def yolo(**options):
    return lambda placement, output: ops.decode_yolo(placement, output, **options)


def sliced(units="pixels"):
    """What the advice for an end-to-end export says."""

    def decode(placement, output):
        parts = [ops.slice(output, start=a, stop=b) for a, b in [(None, 4), (4, 5), (5, 6)]]
        return ops.decode_boxes(placement, *parts, units=units)

    return decode


@pytest.mark.parametrize("units", ["pixels", "fraction"])
def test_yolo_boxes_from_0_to_1_are_fractions(path, units):
    model = detector(path, yolo_table(box=np.divide(CENTER, 64)))

    assert detect(model, yolo(units=units)) == FOUND


def test_boxes_in_other_units_than_those_named_are_refused(path):
    with pytest.raises(GraphError, match='Give units="pixels"'):
        detect(detector(path, yolo_table()), yolo(units="fraction"))
    with pytest.raises(GraphError, match='Give units="pixels"'):
        detect(detector(path, end_to_end_table()), sliced("fraction"))
    with pytest.raises(GraphError, match='Give units="fraction"'):
        detect(detector(path, end_to_end_table() / [64, 64, 64, 64, 1, 1]), sliced())


EXTRAS = {"pose": [37.7, 12, 0.9] * 17, "segment": [-0.4, 1.3] * 16, "obb": [-np.pi / 2]}


@pytest.mark.parametrize("task", EXTRAS)
def test_what_follows_the_classes_is_not_taken_for_scores(path, task):
    turned = [20, 30, 8, 10] if task == "obb" else CENTER
    model = detector(path, yolo_table(*EXTRAS[task], box=turned))

    with pytest.raises(GraphError, match="Give class_count"):
        detect(model, yolo())
    assert detect(model, yolo(class_count=2)) == FOUND


@pytest.mark.parametrize("task", EXTRAS)
def test_an_exports_metadata_tells_its_kind_where_the_numbers_do_not(backend, path, task):
    model = detector(path, yolo_table(0.9, 0), task=task, names="{0: 'cat', 1: 'dog'}")

    with pytest.raises(GraphError, match="set class_count to 2"):
        detect(model, yolo(), backend=backend)
    with pytest.raises(GraphError, match="Set class_count to 2"):
        detect(model, yolo(class_count=4), backend=backend)
    assert detect(model, yolo(class_count=2), backend=backend) == FOUND


def test_a_rotated_box_gives_the_upright_one_around_it(backend, path):
    # Turned so, a side of 10 spans 8 across and 6 down, and one of 5 spans 3 and 4.
    table = yolo_table(np.arctan2(3, 4), box=[20, 30, 10, 5])
    model = detector(path, table, task="obb", names="{0: 'ship', 1: 'plane'}")

    boxes, _, _ = detect(model, yolo(class_count=2), backend=backend)

    assert boxes == [(40 - 11, 60 - 10, 22, 20)]


@pytest.mark.parametrize("extra", [0, 32, 51], ids=["detect", "segment", "pose"])
@pytest.mark.parametrize("layout", ["v5", "v8"])
@pytest.mark.parametrize("options", [{}, {"strides": ()}, {"class_count": 1}], ids=str)
def test_an_end_to_end_output_is_refused_in_every_spelling(path, extra, layout, options):
    with pytest.raises(GraphError, match="decode_boxes") as refusal:
        detect(detector(path, end_to_end_table(extra)), yolo(layout=layout, **options))

    assert "Try layout" not in str(refusal.value)


@pytest.mark.parametrize("extra", [0, 32])
def test_the_advice_for_an_end_to_end_output_finds_its_boxes(backend, path, extra):
    assert detect(detector(path, end_to_end_table(extra)), sliced(), backend=backend) == FOUND


@pytest.mark.parametrize("said", [{"end2end": "True"}, {"args": "{'batch': 1, 'nms': True}"}])
def test_an_end_to_end_export_is_known_by_its_metadata_before_it_finds_anything(path, said):
    with pytest.raises(GraphError, match="is an end-to-end export"):
        detect(detector(path, np.zeros((CELLS, 6)), **said), yolo(layout="v5"))


def test_a_v8_that_was_turned_to_look_like_a_v5_is_refused(path):
    model = detector(path, yolo_table().T, task="detect", stride="32")

    with pytest.raises(GraphError, match="gives no objectness"):
        detect(model, yolo(layout="v5"))


def test_a_v5_of_one_class_is_not_taken_for_an_end_to_end_output(path):
    table = np.zeros((3 * CELLS, 6))
    table[0] = [*CENTER, 0.75, 1]

    assert detect(detector(path, table), yolo(layout="v5", strides=())) == (*FOUND[:2], [0])


def test_a_yolo_that_leaves_its_anchors_undecoded_is_refused(path):
    table = np.tile([0.5, 0.5, -1.5, 2.5, 0.9, 0.9], (CELLS, 1))

    with pytest.raises(GraphError, match="own anchors"):
        detect(detector(path, table), yolo(layout="v5"))


@pytest.mark.parametrize(
    "row", [[0, *CORNERS, 1, 0.75], [*CENTER, 0.75, 1, 0.3]], ids=["v7", "obb"]
)
def test_decode_ssd_refuses_other_rows_of_seven(path, row):
    with pytest.raises(GraphError, match="use decode_boxes"):
        detect(detector(path, [row]), ops.decode_ssd)


def test_decode_boxes_refuses_logits_unless_its_threshold_is_one(path):
    def decode(threshold):
        return lambda placement, output: ops.decode_boxes(
            placement,
            ops.slice(output, stop=4),
            ops.slice(output, start=4),
            units="pixels",
            threshold=threshold,
        )

    model = detector(path, [[*CORNERS, -3, 7.5]])

    with pytest.raises(GraphError, match="Apply sigmoid or softmax"):
        detect(model, decode(0.5))
    assert detect(model, decode(2)) == (FOUND[0], [7.5], [1])


@pytest.mark.parametrize("fit", [ops.letterbox, ops.stretch])
def test_a_picture_fitted_to_another_size_than_the_models_is_refused(backend, path, fit):
    with pytest.raises(GraphError, match=r"size \(128, 128\).*size=\(64, 64\)"):
        detect(detector(path, end_to_end_table()), sliced(), 128, backend, fit)


def test_a_resize_between_the_letterbox_and_a_model_of_any_size_is_refused(path):
    def halve(image):
        return ops.resize(image, factor=0.5)

    with pytest.raises(GraphError, match=r"resized to \(64, 64\)"):
        detect(detector(path, yolo_table(), "any"), yolo(strides=()), 128, between=halve)


def test_fractions_are_right_at_any_size_of_letterbox(path):
    model = detector(path, end_to_end_table() / [64, 64, 64, 64, 1, 1])

    assert detect(model, sliced("fraction"), 128) == FOUND


def test_a_detectors_labels_must_be_as_many_as_its_classes(path):
    def named(labels, only=None):
        def decode(placement, output):
            kept = ops.filter_boxes(*ops.nms(*ops.decode_yolo(placement, output)), only=only)
            return [ops.lookup(kept[2], labels=labels)]

        return detect(detector(path, yolo_table()), decode)[0]

    assert named(["cat", "dog"]) == ["dog"]
    assert named(["cat"], only=[0]) == []
    with pytest.raises(GraphError, match="3 labels for 2 classes"):
        named(["background", "cat", "dog"])


def joined_head(path, last):
    """Boxes, the sigmoid of two classes, and a column that the op `last` makes. No metadata."""
    table = np.float32(yolo_table(np.arctan2(3, 4), box=[20, 30, 10, 5]))[None]
    logits = np.full((1, 3, CELLS), -20, np.float32)
    logits[0, 1, 5] = np.log(3)
    parts = {
        "a": table[:, :4],
        "b": logits[:, :2],
        "c": (logits if last != "Abs" else table)[:, -1:],
    }
    nodes = [
        helper.make_node("ReduceMean", ["image"], ["nothing"], keepdims=0),
        *(helper.make_node("Add", [name, "nothing"], [name * 2]) for name in parts),
        helper.make_node("Sigmoid", ["bb"], ["classes"]),
        helper.make_node(last, ["cc"], ["last"]),
        helper.make_node("Concat", ["aa", "classes"], ["upright"], axis=1),
        helper.make_node("Concat", ["upright", "last"], ["out"], axis=1),
    ]
    ports = {"image": ("float32", (1, 3, 64, 64))}, {"out": ("float32", table.shape)}
    return save_model(path, nodes, *ports, parts)


def test_angles_from_0_to_1_are_told_from_a_class_by_the_models_last_layers(backend, path):
    model = joined_head(path, "Abs")

    with pytest.raises(GraphError, match="set class_count"):
        detect(model, yolo(), backend=backend)
    boxes, _, classes = detect(model, yolo(class_count=2), backend=backend)
    assert (boxes, classes) == ([(40 - 11, 60 - 10, 22, 20)], [1])


@pytest.mark.parametrize("class_count", [None, 2])
def test_a_last_column_that_ends_in_a_sigmoid_is_a_class(backend, path, class_count):
    found = detect(joined_head(path, "Sigmoid"), yolo(class_count=class_count), backend=backend)

    assert found[0] == [(30, 55, 20, 10)]
