import json

import numpy as np
import pytest

import skerry
from skerry import Graph, GraphError, Image, Tensor, ops
from tests.support.graphs import reloaded


def node_names(graph):
    return [node["name"] for node in json.loads(graph.to_json())["nodes"]]


def test_inputs_and_outputs_keep_their_order():
    b, a = Image("b"), Image("a")

    graph = Graph([b, a], {"z": ops.mean(a), "y": ops.mean(b)})

    assert (graph.inputs, graph.outputs) == (("b", "a"), ("z", "y"))


def test_nodes_are_named_after_their_ops_and_numbered():
    image = Image("image")

    graph = Graph([image], {"out": ops.mean(ops.gaussian_blur(ops.gaussian_blur(image)))})

    assert node_names(graph) == ["gaussian_blur", "gaussian_blur_2", "mean"]


def test_made_up_names_give_way_to_the_users():
    image = Image("mean")
    second = ops.gaussian_blur(ops.gaussian_blur(image)).named("gaussian_blur")

    graph = Graph([image], {"out": ops.mean(second)})

    assert node_names(graph) == ["gaussian_blur_2", "gaussian_blur", "mean_2"]


def test_a_constant_keeps_the_data_it_was_given():
    scores = np.float32([1, 3, 2])
    _, best = ops.top_k(scores, k=1)
    scores[0] = 9

    assert skerry.compile(Graph([], {"best": best}))() == {"best": [1]}


def test_a_chain_may_be_longer_than_pythons_stack():
    value = image = Image("image")
    for _ in range(1500):
        value = ops.center_crop(value)

    assert len(node_names(reloaded(Graph([image], {"out": value})))) == 1500


@pytest.mark.parametrize("copy", [lambda graph: graph, reloaded], ids=["built", "reloaded"])
def test_none_in_a_declared_shape_stands_for_any_size(copy):
    scores, image = Tensor("scores", shape=(None, 2)), Image("image", width=None, height=2)
    graph = Graph([scores, image], {"soft": ops.softmax(scores), "mean": ops.mean(image)})

    outputs = skerry.compile(copy(graph))(np.zeros((3, 2)), np.ones((2, 5), np.uint8))

    assert (outputs["soft"].tolist(), outputs["mean"]) == ([[0.5, 0.5]] * 3, (1, 0, 0, 0))


def test_a_declared_size_may_be_a_numpy_integer():
    image = Image("image", width=np.int64(6))

    saved = json.loads(Graph([image], {"out": image}).to_json())

    assert saved["inputs"] == [{"name": "image", "kind": "image", "width": 6}]


def transient(value):
    return Graph([value], {"out": value})


MISTAKES = {
    "inputs must be a list": lambda x: Graph(x, {"out": x}),
    "inputs must be named placeholders": lambda x: Graph([ops.mean(x)], {"out": x}),
    'two inputs are named "image"': lambda x: Graph([x, Image("image")], {"out": x}),
    "outputs must map names": lambda x: Graph([x], [x]),
    "no outputs": lambda x: Graph([x], {}),
    "unpack the op's results": lambda x: Graph([x], {"out": ops.top_k(x)}),
    'uses "image", but it is not among the inputs': lambda x: Graph([], {"out": ops.mean(x)}),
    'two values are named "image"': lambda x: Graph([x], {"out": ops.mean(x).named("image")}),
    "printable characters": lambda x: Graph([x], {"a\nb": x}),
    "only the result of an op can be named": lambda x: x.named("other"),
    "an input needs a name": lambda x: Image(np.zeros((2, 2))),
    "an input without a name": lambda x: ops.mean(Image()),
    "cannot be true or false": lambda x: bool(ops.mean(x)),
    'unknown dtype "unit8"; did you mean "uint8"': lambda x: Image("x", dtype="unit8"),
    'resize: unknown parameter "sise"; did you mean "size"': lambda x: ops.resize(x, sise=(1, 1)),
    "canny: low: is missing": lambda x: ops.canny(x, high=1),
    "resize: give parameters by name": lambda x: ops.resize(x, (4, 4)),
    "gaussian_blur: size: must be odd, got 4": lambda x: ops.gaussian_blur(x, size=4),
    "it cannot be a placeholder": lambda x: ops.canny(x, low=ops.mean(x), high=2),
    "mean: image must be image, got scalar": lambda x: ops.mean(ops.mean(x)),
    "mean: image must be a NumPy array, got 'cat.jpg'": lambda x: ops.mean("cat.jpg"),
    "blur: got a tuple of 3 results": lambda x: ops.blur(ops.split(x)),
    "no shape until the graph runs": lambda x: x.shape,
    "that size is not known yet": lambda x: ops.resize(x, size=(x.width // 2, 4)),
    "infer: the network's tag comes first": lambda x: ops.infer(x),
    "expected a skerry.Graph": lambda x: skerry.compile("graph.json"),
    'input "x": width: must be .* got -1': lambda x: transient(Image("x", width=-1)),
    'input "x": height: must be .* got 2.5': lambda x: transient(Image("x", height=2.5)),
    'input "x": channels: must be .* 4, got 5': lambda x: transient(Image("x", channels=5)),
    'input "x": shape.0: must be .* got "n"': lambda x: transient(Tensor("x", shape=("n", 3))),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_refused_with_its_reason(message):
    with pytest.raises(GraphError, match=message):
        MISTAKES[message](Image("image"))


def test_a_misspelt_op_suggests_the_nearest():
    with pytest.raises(AttributeError, match='did you mean "resize"'):
        _ = ops.resise


@pytest.mark.parametrize("spell", [np.dtype, lambda name: getattr(np, name)])
def test_a_numpy_type_stands_for_its_name(spell):
    def build(spell):
        image = Image("image", dtype=spell("uint8"))
        return Graph([image], {"out": ops.convert(image, dtype=spell("float32"))})

    assert build(spell).to_json() == build(str).to_json()
