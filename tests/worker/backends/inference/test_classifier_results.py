"""A classifier's scores and labels are right whatever the model has done to them already."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx import helper

import skerry
from skerry import GraphError, ops
from tests.support.graphs import reloaded
from tests.support.models import channel_means, save_model

PIXEL = np.array([1, 4, 2])
IMAGE = np.full((8, 8, 3), PIXEL, np.uint8)
SOFTMAX, SIGMOID = np.exp(PIXEL) / np.exp(PIXEL).sum(), 1 / (1 + np.exp(-PIXEL))


def classifier(path, *steps, shape=(1, 3)):
    """The means of the channels, and then each step: an op's name, with its attributes or not."""
    nodes = [helper.make_node("ReduceMean", ["image"], ["v0"], axes=[2, 3], keepdims=0)]
    for index, step in enumerate(steps):
        op, attributes = (step, {}) if isinstance(step, str) else step
        nodes.append(helper.make_node(op, [f"v{index}"], [f"v{index + 1}"], **attributes))
    outputs = {f"v{len(steps)}": ("float32", shape)}
    return save_model(path, nodes, {"image": ("float32", (1, 3, 8, 8))}, outputs)


def run(build, model, backend=None, lower="exact"):
    image = skerry.Image("image")
    graph = reloaded(skerry.Graph([image], {"out": build(image)}))
    networks = {"net": skerry.Network(model, backend=backend)}
    return skerry.compile(graph, networks=networks, lower=lower, threads=1)(IMAGE)["out"]


def after(op):
    return lambda image: op(ops.infer("net", image))


@pytest.mark.parametrize(
    ("steps", "op", "expected"),
    [
        ((), ops.softmax, SOFTMAX),
        (("Softmax",), ops.softmax, SOFTMAX),
        ((("Softmax", {"axis": 1}), "Identity"), ops.softmax, SOFTMAX),
        (("Softmax", "Flatten"), ops.softmax, SOFTMAX),
        (("Softmax",), lambda scores: ops.softmax(ops.squeeze(scores)), SOFTMAX),
        (("LogSoftmax",), ops.softmax, SOFTMAX),
        (("Softmax", "Log"), ops.softmax, SOFTMAX),
        ((), ops.sigmoid, SIGMOID),
        (("Sigmoid",), ops.sigmoid, SIGMOID),
        (("Sigmoid",), lambda scores: ops.sigmoid(ops.slice(scores, start=1)), SIGMOID[1:]),
    ],
)
def test_scores_become_probabilities_once(backend, path, steps, op, expected):
    found = run(after(op), classifier(path, *steps), backend)

    assert_allclose(found.ravel(), expected, rtol=1e-5)


def test_a_softmax_that_the_model_spells_out_counts_as_one(backend, path):
    nodes = [
        helper.make_node("ReduceMean", ["image"], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("Exp", ["means"], ["powers"]),
        helper.make_node("ReduceSum", ["powers"], ["total"]),
        helper.make_node("Div", ["powers", "total"], ["out"]),
    ]
    save_model(path, nodes, {"image": ("float32", (1, 3, 8, 8))}, {"out": ("float32", (1, 3))})

    assert_allclose(run(after(ops.softmax), path, backend), [SOFTMAX], rtol=1e-5)


@pytest.mark.parametrize("second", ["Sigmoid", "Relu"])
def test_joined_heads_count_if_all_end_in_the_activation(backend, path, second):
    nodes = [
        helper.make_node("ReduceMean", ["image"], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("Sigmoid", ["means"], ["a"]),
        helper.make_node(second, ["means"], ["b"]),
        helper.make_node("Concat", ["a", "b"], ["out"], axis=1),
    ]
    save_model(path, nodes, {"image": ("float32", (1, 3, 8, 8))}, {"out": ("float32", (1, 6))})

    found = run(after(lambda scores: ops.sigmoid(ops.slice(scores, start=3))), path, backend)

    assert_allclose(found, [SIGMOID], rtol=1e-5)


def test_probabilities_stay_right_when_the_ops_after_them_join_the_model(path):
    best = run(
        after(lambda s: ops.top_k(ops.softmax(s))[0]), classifier(path, "Softmax"), lower="all"
    )

    assert_allclose(best, sorted(SOFTMAX, reverse=True), rtol=1e-5)


def test_each_region_gets_its_probabilities_once(backend, path):
    def build(image):
        return ops.softmax(ops.infer_list("net", image, [(0, 0, 4, 4), (2, 2, 5, 5)]))

    assert_allclose(run(build, classifier(path, "Softmax"), backend), [[SOFTMAX]] * 2, rtol=1e-5)


@pytest.mark.parametrize(
    ("step", "op", "words"),
    [
        ("Sigmoid", ops.softmax, "ends in a sigmoid.*Remove this softmax"),
        ("Softmax", ops.sigmoid, "ends in a softmax.*Remove this sigmoid"),
        ("Softmax", lambda scores: ops.softmax(ops.slice(scores, start=1)), "more scores"),
        (("Softmax", {"axis": 1}), lambda scores: ops.softmax(scores, axis=0), "axis 1, not 0"),
    ],
)
def test_another_activation_of_probabilities_is_refused(backend, path, step, op, words):
    with pytest.raises(GraphError, match=words):
        run(after(op), classifier(path, step), backend)


NAMERS = {
    "top_k": lambda image: ops.top_k(ops.softmax(ops.infer("net", image) * 2), k=1)[1],
    "regions": lambda image: ops.best_class(ops.infer_list("net", image, [(0, 0, 4, 4)]))[1],
}


@pytest.mark.parametrize("classes", NAMERS.values(), ids=NAMERS)
@pytest.mark.parametrize("channels", [3, "any"])
def test_labels_must_be_as_many_as_the_scores(backend, path, classes, channels):
    model = skerry.Network(channel_means(path, (1, channels, 8, 8)), backend=backend, layout="nchw")

    def named(labels):
        image = skerry.Image("image")
        graph = skerry.Graph([image], {"out": ops.lookup(classes(image), labels=list(labels))})
        return skerry.compile(graph, networks={"net": model})(IMAGE)["out"]

    assert named("bgr") == ["g"]
    with pytest.raises(GraphError, match=r"2 labels for 3 classes.*background.*Give it a label"):
        named("gr")
    with pytest.raises(GraphError, match=r"4 labels for 3 classes.*Remove its label"):
        named("-bgr")


@pytest.mark.parametrize("keys", [["wren", "owl", "finch"], [7, -2, 300]])
def test_a_zipmap_gives_its_scores_in_the_order_of_its_classes(path, keys):
    kind = "strings" if isinstance(keys[0], str) else "int64s"
    zipped(path, ("ZipMap", {"domain": "ai.onnx.ml", f"classlabels_{kind}": keys}), kind)

    assert_allclose(run(after(ops.softmax), path), [SOFTMAX], rtol=1e-5)


def zipped(path, step, kind):
    model = onnx.load(classifier(path, "Softmax", step))
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    key = onnx.TensorProto.STRING if kind == "strings" else onnx.TensorProto.INT64
    scores = helper.make_map_type_proto(key, helper.make_tensor_type_proto(1, []))
    model.graph.output[0].type.CopyFrom(helper.make_sequence_type_proto(scores))
    onnx.save(model, path)


def test_an_output_of_strings_is_refused_by_name(path):
    model = onnx.load(classifier(path, ("Cast", {"to": onnx.TensorProto.STRING})))
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.STRING
    onnx.save(model, path)

    with pytest.raises(skerry.ModelError, match=r'"v1" \(.*string.*\) is no tensor of numbers'):
        run(after(ops.copy), path, "onnxruntime")
