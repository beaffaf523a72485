import itertools

import numpy as np
import pytest
from numpy.testing import assert_equal

import skerry
from skerry import Graph, GraphError, Image, ops
from skerry.worker.graph.execution import compiled as plans
from tests.support import models
from tests.support.graphs import noise, reloaded


def compiled(build, **declared):
    image = Image("image", **declared)
    return skerry.compile(reloaded(Graph([image], build(image))), threads=1)


def test_a_built_graph_and_its_reloaded_copy_have_the_same_plan_and_results(tmp_path):
    image = Image("image")
    small = ops.resize(ops.gaussian_blur(image, size=(3, 5), sigma=1), size=[8, 8])
    scores, best = ops.top_k(ops.softmax(ops.infer("net", small)), k=2)
    outputs = {"scores": scores, "labels": ops.lookup(best, labels=list("bgr")), "small": small}
    outputs |= {"a": ops.mean(small), "b": ops.mean(small), "fixed": ops.softmax([1.0, 2.0])}
    graph = Graph([image], outputs)
    networks = {"net": models.channel_means(tmp_path / "net.onnx")}

    runs = [skerry.compile(each, networks=networks) for each in (graph, reloaded(graph))]

    shapes = {"image": Image(width=9, height=7, channels=3, dtype="uint8")}
    built, loaded = (plans.plan_of(run, shapes) for run in runs)
    assert [island.name for island in loaded.islands] == ["cpu", "net", "cpu#2"]
    assert repr((built.islands, built.shapes)) == repr((loaded.islands, loaded.shapes))
    assert (built.deserialized, loaded.deserialized) == (False, True)
    assert loaded.journal[0].step == "restore_ops"
    assert loaded.journal[1:] == built.journal
    assert_equal(runs[0](noise(7, 9, 3)), runs[1](noise(7, 9, 3)))


def test_inputs_go_in_order_or_by_name():
    a, b = Image("a"), Image("b")
    run = skerry.compile(Graph([a, b], {"b": ops.mean(b), "a": ops.mean(a)}))
    one, two = np.uint8([[1]]), np.uint8([[2]])

    for outputs in run(one, two), run(one, b=two), run(b=two, a=one):
        assert list(outputs.items()) == [("b", (2, 0, 0, 0)), ("a", (1, 0, 0, 0))]


WRONG_CALLS = {
    "was given 0": lambda run: run(),
    "was given 2": lambda run: run(noise(2, 2), image=noise(2, 2)),
    'no input "imge"; did you mean "image"': lambda run: run(imge=noise(2, 2)),
    'input "image" must be a NumPy array, got None': lambda run: run(None),
    'input "image" must be image uint8, got a float64': lambda run: run(np.ones((2, 2))),
    'node "mean".*must not be empty': lambda run: run(noise(0, 2)),
    'node "mean".*2 to 4 channels, got tensor 2x2x7': lambda run: run(noise(2, 2, 7)),
}


@pytest.mark.parametrize("message", WRONG_CALLS)
def test_a_wrong_call_is_refused_and_does_no_harm(message):
    run = compiled(lambda x: {"out": ops.mean(x)}, dtype="uint8")

    with pytest.raises(GraphError, match=message):
        WRONG_CALLS[message](run)

    assert run(np.uint8([[3]])) == {"out": (3, 0, 0, 0)}


def test_a_graph_that_no_size_can_mend_is_refused_with_node_source_and_fix():
    def build(x):
        gray = ops.convert_color(x, to="gray").named("gray")
        return {"out": ops.convert_color(gray, to="rgb").named("swap")}

    with pytest.raises(GraphError) as caught:
        compiled(build, channels=3, dtype="uint8")

    assert str(caught.value) == (
        'node "swap" (convert_color): image must have 3 channels, got 1. '
        'It comes from node "gray". Set source to its colour space, which is not "bgr".'
    )


def test_the_plan_cache_forgets_the_size_that_was_used_longest_ago(monkeypatch):
    planned, executable = [], plans.Executable

    def spy(plan, *rest):
        planned.append(plan.inputs["image"].width)
        return executable(plan, *rest)

    monkeypatch.setattr(plans, "Executable", spy)
    monkeypatch.setattr(plans, "MAX_PLANS", 2)
    monkeypatch.setattr(plans, "STEADY_RUNS", 1)
    run = compiled(lambda x: {"out": ops.mean(x)})

    for width in 1, 2, 1, 3, 1, 2:
        run(noise(1, width))

    assert planned == [1, 2, 3, 2]


@pytest.mark.parametrize("shape", [(4, 6, 3), (4, 6), (4, 6, 1)])
def test_outputs_share_no_memory_with_inputs_or_each_other(shape):
    def build(x):
        blurred = ops.gaussian_blur(x)
        space = "bgr" if shape[-1] == 3 else "gray"
        same = ops.convert_color(x, source=space, to=space)
        views = {"crop": ops.center_crop(x), "part": ops.center_crop(blurred)}
        return {"input": x, "same": same, "once": blurred, "twice": blurred, **views}

    image = noise(*shape).copy()

    outputs = compiled(build)(image)

    for a, b in itertools.combinations([image, *outputs.values()], 2):
        assert not np.shares_memory(a, b)


def test_changing_a_constant_output_does_not_change_the_next():
    run = skerry.compile(Graph([], {"soft": ops.softmax([0.0, 0.0]), "best": ops.top_k([1, 2])[1]}))
    first = run()

    first["soft"][:] = 9
    first["best"].clear()

    assert_equal(run(), {"soft": [0.5, 0.5], "best": [1, 0]})


def test_an_op_runs_on_each_image_of_an_array():
    images = skerry.Array("images", of="image")
    crops = ops.center_crop(images)
    run = skerry.compile(reloaded(Graph([images], {"crops": crops, "means": ops.mean(crops)})))
    given = [np.uint8([[1, 2, 3]]), np.full((2, 2, 3), 5, np.uint8)]

    outputs = run(given)

    assert outputs["means"] == [(2, 0, 0, 0), (5, 5, 5, 0)]
    assert not any(map(np.shares_memory, given, outputs["crops"]))
    assert run([]) == {"crops": [], "means": []}
