"""What joins a network's model, what stays out, and how often anything is compiled."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skerry
from skerry import ops
from skerry.worker.graph.execution.compiled import plan_of
from tests.support import models
from tests.support.graphs import noise, reloaded
from tests.support.lowering import compile_pinned, plan_for

IMAGE = noise(11, 14, 3)


def build(outputs, model, image=None, network=None, **options):
    image = skerry.Image("image") if image is None else image
    graph = reloaded(skerry.Graph([image], outputs(image)))
    networks = {"net": skerry.Network(model, **network or {})}
    return skerry.compile(graph, networks=networks, threads=1, **options)


def layout(run, image=IMAGE):
    return [(i.backend, [n.op for n in i.nodes]) for i in plan_for(run, image=image).islands]


def journal(run, **data):
    return "\n".join(note.text for note in plan_for(run, **data).journal)


def classify(image):
    scores = ops.infer("net", ops.flip(image))
    return {"scores": scores, "chances": ops.softmax(scores * 0.125)}


@pytest.mark.parametrize("shape", [(1, 3, 8, 8), (1, 3, "h", "w")], ids=["fixed", "dynamic"])
def test_a_network_and_its_tail_are_compiled_once_for_all_sizes(path, compiled, monkeypatch, shape):
    monkeypatch.setattr("skerry.worker.graph.execution.compiled.MAX_PLANS", 1)
    run = build(classify, models.channel_means(path, shape))
    powers = np.exp([1, 2, 3])

    for size in (5, 7), (8, 8), (20, 9), (5, 7):
        results = run(np.full((*size, 3), (8, 16, 24), np.uint8))
        assert_allclose(results["scores"], [[8, 16, 24]], rtol=1e-5)
        assert_allclose(results["chances"], [powers / powers.sum()], rtol=1e-4)

    assert layout(run) == [("cpu", ["flip"]), ("openvino", ["infer", "multiply", "softmax"])]
    assert len(compiled) == 1


def test_a_plan_for_an_unknown_size_compiles_the_model_that_will_run(path, compiled):
    run = build(classify, models.channel_means(path))

    plan_of(run, {"image": skerry.Image(channels=3, dtype="uint8")})
    assert len(compiled) == 1
    run(IMAGE)
    assert len(compiled) == 1


@pytest.mark.parametrize("lower", ["none", "exact"])
def test_a_model_that_cannot_compile_fails_before_any_picture(path, lower):
    network = {"backend": "openvino", "options": {"NO_SUCH_OPTION": "1"}}
    run = build(classify, models.channel_means(path), network=network, lower=lower)

    with pytest.raises(skerry.ModelError, match=r'network "net" \(net.onnx\): OpenVINO cannot'):
        plan_of(run, {"image": skerry.Image(channels=3, dtype="uint8")})


def test_a_fused_model_comes_from_the_disk_cache_the_second_time(path, compiled):
    for _ in range(2):
        build(classify, models.channel_means(path))(IMAGE)

    assert [each.get_property("LOADED_FROM_CACHE") for each in compiled] == [False, True]


def test_lower_none_leaves_the_network_alone(path):
    run = build(classify, models.channel_means(path), lower="none")

    assert ("openvino", ["infer"]) in layout(run)


def test_a_network_that_is_used_twice_is_held_once(path, compiled):
    def outputs(image):
        return {**classify(image), "again": ops.sigmoid(ops.infer("net", image))}

    build(outputs, models.channel_means(path))(IMAGE)

    assert len(compiled) == 1


def test_ops_stay_out_of_a_network_that_computes_in_bf16(path, monkeypatch):
    device = "skerry.worker.backends.openvino.device.OpenVinoDevice"
    monkeypatch.setattr(f"{device}._precisions", ["f32", "bf16"])
    run = build(classify, models.channel_means(path), network={"precision": "bf16"})

    assert ("openvino", ["infer"]) in layout(run)
    assert "as it would be computed in bf16" in journal(run, image=IMAGE)


def test_a_path_that_leaves_the_model_does_not_come_back(path, compiled):
    def outputs(image):
        scores = ops.infer("net", image)
        return {"out": scores + ops.l2_normalize(scores)}

    run = build(outputs, models.channel_means(path))

    assert_allclose(run(np.full((4, 4, 3), (3, 0, 4), np.uint8))["out"], [[3.6, 0, 4.8]], rtol=1e-5)
    assert layout(run) == [("openvino", ["infer"]), ("cpu", ["l2_normalize", "add"])]
    assert len(compiled) == 1


def pinned(size):
    def outputs(image):
        with skerry.island("all"):
            small = ops.flip(ops.resize(image, size=size))
            return {"out": ops.reshape(ops.infer("net", small), shape=(3, 4, 6))}

    return outputs


def test_with_a_declared_size_a_whole_pinned_graph_is_one_model(path, compiled):
    image = skerry.Image("image", width=14, height=11)
    run = build(
        pinned((6, 4)), models.identity(path), image, islands={"all": "openvino"}, lower="all"
    )

    expected = cv2.resize(IMAGE, (6, 4))[:, ::-1].transpose(2, 0, 1)
    assert_allclose(run(IMAGE)["out"], expected, atol=1)
    assert layout(run) == [("openvino", ["resize", "flip", "infer", "reshape"])]
    assert len(compiled) == 1


def test_a_new_size_recompiles_only_the_ops_that_see_it(path, compiled):
    run = build(pinned((6, 4)), models.identity(path), islands={"all": "openvino"}, lower="all")

    for width in 9, 10, 11:
        assert_array_equal(run(np.full((7, width, 3), 5, np.uint8))["out"], np.full((3, 4, 6), 5))

    shapes = [list(each.output(0).shape) for each in compiled]
    assert sorted(shapes) == [[3, 4, 6], *[[4, 6, 3]] * 3]


def test_an_image_that_does_not_fit_the_network_is_resized_by_opencv(path):
    run = build(pinned((9, 7)), models.identity(path), islands={"all": "openvino"})

    expected = cv2.resize(cv2.flip(cv2.resize(IMAGE, (9, 7)), 1), (6, 4))
    assert_array_equal(run(IMAGE)["out"], expected.transpose(2, 0, 1))


def test_an_island_may_have_separate_parts_and_outputs_that_it_reads_itself(compiled):
    def outputs(a, b):
        bright = a + 200
        same = ops.convert_color(b, to="bgr")
        return {"bright": bright, "back": (bright - 250) * 9, "b": ops.flip(b), "same": same}

    data = {"a": IMAGE[::-1], "b": noise(3, 5, 3)}
    results = compile_pinned(outputs, data)(**data)

    bright = np.minimum(data["a"].astype(int) + 200, 255)
    assert_array_equal(results["bright"], bright)
    assert_array_equal(results["back"], np.maximum(bright - 250, 0) * 9)
    assert_array_equal(results["b"], data["b"][:, ::-1])
    assert_array_equal(results["same"], data["b"])
    assert len(compiled) == 1


@pytest.mark.parametrize("seed", range(12))
def test_a_chain_of_integer_ops_keeps_each_rounding_and_saturation(seed):
    steps = [
        lambda x: x + 77,
        lambda x: 140 - x,
        lambda x: x * 3,
        lambda x: ops.absdiff(x, 90),
        lambda x: ops.minimum(x, 201),
        lambda x: ops.convert(ops.convert(x, dtype="float32", scale=1.5), dtype="uint8"),
        lambda x: ops.convert(ops.convert(x, dtype="int8"), dtype="uint8"),
        lambda x: ops.convert(ops.subtract(x, 99, dtype="int16"), dtype="uint8"),
        lambda x: ops.convert_color(ops.convert_color(x, to="gray"), source="gray", to="rgb"),
        lambda x: ops.sobel(x, dx=1, dy=0, dtype="uint8"),
        ops.flip,
    ]

    def outputs(image):
        for index in np.random.default_rng(seed).permutation(len(steps))[:5]:
            image = steps[index](image)
        return {"out": image}

    data = {"image": IMAGE}
    run = compile_pinned(outputs, data)

    assert_array_equal(run(IMAGE)["out"], compile_pinned(outputs, data, "cpu")(IMAGE)["out"])
    assert [backend for backend, _ in layout(run)] == ["openvino"]


@pytest.mark.parametrize(
    ("op", "dtype", "lower", "reason"),
    [
        (ops.median_blur, "uint8", "all", "this op cannot be lowered"),
        (ops.flip, "uint8", "none", "`lower` is none"),
        (ops.flip, "float64", "all", "float64 cannot be lowered"),
        (ops.blur, "uint8", "exact", "takes `lower: all`"),
        (lambda x: ops.convert_color(x, to="lab"), "uint8", "all", "lowered only for bgr"),
    ],
)
def test_the_journal_says_why_an_op_stays_on_the_cpu(op, dtype, lower, reason):
    data = {"image": IMAGE.astype(dtype)}
    run = compile_pinned(lambda image: {"out": op(image)}, data, lower=lower)

    assert [backend for backend, _ in layout(run, **data)] == ["cpu"]
    assert reason in journal(run, **data)


def test_only_the_latest_models_without_a_network_are_kept(compiled, monkeypatch):
    monkeypatch.setattr("skerry.worker.backends.openvino.units.MAX_UNITS", 2)
    run = compile_pinned(lambda image: {"out": ops.flip(image)}, {"image": IMAGE})

    for width in 5, 6, 5, 7, 5, 6:
        run(noise(4, width, 3))

    assert [each.input(0).shape[1] for each in compiled] == [5, 6, 7, 6]
