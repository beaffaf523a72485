"""The many shapes, types and files that models come in."""

import flatbuffers
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

import skerry
from skerry import Image, ModelError, Tensor, ops
from skerry.worker.models.files import locate
from tests.support import models
from tests.support.graphs import compile_network, noise

FLAT = np.full((8, 8, 3), (10, 100, 250), np.uint8)


def compile_two(model, backend, inputs, count=1, **options):
    results = ops.infer("net", *inputs, outputs=count)
    results = results if isinstance(results, tuple) else (results,)
    graph = skerry.Graph(inputs, {f"out{index}": value for index, value in enumerate(results)})
    network = skerry.Network(model, backend=backend, **options)
    run = skerry.compile(graph, networks={"net": network}, threads=1)
    return lambda *data: list(run(*data).values())


def two_images(path):
    nodes = [helper.make_node("Identity", [name], [f"{name}_seen"]) for name in "ab"]
    port = ("float32", (1, 3, 1, 1))
    return models.save_model(path, nodes, {"a": port, "b": port}, {"a_seen": port, "b_seen": port})


def test_each_input_has_its_own_colour_order_and_numbers(backend, path):
    options = {"color": {"a": "rgb"}, "mean": {"b": (1, 2, 3)}, "scale": 0.5}
    run = compile_two(two_images(path), backend, [Image("x"), Image("y")], 2, **options)

    a, b = run(FLAT, FLAT)

    assert_allclose([a.ravel(), b.ravel()], [(125, 50, 5), (4, 48, 122)])


def test_an_option_for_an_input_that_the_model_lacks_is_refused(backend, path):
    with pytest.raises(ModelError, match='no input "imag"; did you mean "image"'):
        compile_network(models.identity(path), backend=backend, mean={"imag": 1})


def test_a_constant_feeds_an_input_that_no_node_does(backend, path):
    model = models.sum_and_difference(path)
    run = compile_two(model, backend, [Tensor("x")], 2, constants={"a": np.array([10, 20])})

    assert_allclose(run(np.float32([1, 2])), [(11, 22), (9, 18)])


def test_gray_turns_a_colour_image_grey_for_the_model(backend, path):
    run = compile_network(models.channel_means(path, (1, 1, 4, 4)), backend=backend, color="gray")

    assert run(FLAT)["out"] == round(0.114 * 10 + 0.587 * 100 + 0.299 * 250)


def test_a_model_of_any_size_takes_each_image_as_it_is_unless_a_size_is_set(backend, path):
    model = models.identity(path, ("n", 3, "h", "w"))
    free = compile_network(model, backend=backend)
    fixed = compile_network(model, backend=backend, size=(6, 2))

    shapes = [
        run(noise(*size, 3))["out"].shape for run in (free, fixed) for size in [(5, 7), (9, 4)]
    ]

    assert shapes == [(1, 3, 5, 7), (1, 3, 9, 4), (1, 3, 2, 6), (1, 3, 2, 6)]


def test_dynamic_outputs_and_their_int64_and_bool_types_come_through(backend, path):
    nodes = [
        helper.make_node("Greater", ["x", "zero"], ["positive"]),
        helper.make_node("NonZero", ["positive"], ["where"]),
    ]
    outputs = {"positive": ("bool", ["n"]), "where": ("int64", [1, "found"])}
    model = models.save_model(
        path, nodes, {"x": ("float32", ["n"])}, outputs, {"zero": np.float32(0)}
    )
    run = compile_two(model, backend, [Tensor("x")], 2)

    positive, where = run(np.float32([-1, 2, 3]))

    assert_array_equal(positive, np.array([False, True, True]), strict=True)
    assert_array_equal(where, np.int64([[1, 2]]), strict=True)
    assert run(np.float32([-1]))[1].shape == (1, 0)


def test_a_float32_tensor_feeds_a_float16_model(backend, path):
    run = compile_network(models.identity(path, (2,), "float16"), Tensor("x"), backend=backend)

    assert_array_equal(run(np.float32([0.5, 3]))["out"], np.float16([0.5, 3]), strict=True)


def test_openvino_refuses_the_integers_that_it_would_get_wrong(path):
    run = compile_network(models.identity(path, (1,), "int64"), Tensor("x"), backend="openvino")

    with pytest.raises(ModelError, match="beyond 32 bits"):
        run(np.int64([2**40]))


def with_external_data(folder, weights, location="weights.data"):
    folder.mkdir(exist_ok=True)
    model = onnx.load(models.mix_channels(folder / "net.onnx", np.float32(weights)))
    (folder / location).unlink(missing_ok=True)
    external = {"save_as_external_data": True, "location": location, "size_threshold": 0}
    onnx.save(model, folder / "net.onnx", **external)
    return str(folder / "net.onnx")


def test_external_data_is_loaded(backend, tmp_path):
    run = compile_network(with_external_data(tmp_path, [[1, 1, 1]]), backend=backend)

    assert_allclose(run(FLAT)["out"], 360)


@pytest.mark.parametrize("location", ["w", "w" * 120, "w" * 200])
def test_the_digest_covers_external_data(tmp_path, location):
    first, second = (with_external_data(tmp_path / str(n), [[n, 1, 1]], location) for n in (1, 2))
    assert (tmp_path / "1/net.onnx").read_bytes() == (tmp_path / "2/net.onnx").read_bytes()

    assert locate(first).digest != locate(second).digest


def test_external_data_outside_the_models_folder_is_refused(tmp_path):
    with_external_data(tmp_path, [[1, 1, 1]], "xx_data")
    model = tmp_path / "net.onnx"
    model.write_bytes(model.read_bytes().replace(b"xx_data", b"../data"))

    with pytest.raises(ModelError, match="outside its own folder"):
        compile_network(model)


def tflite_relu(path, shape):
    """One RELU, written field by field after TFLite's schema."""
    builder = flatbuffers.Builder()

    def table(**slots):
        builder.StartObject(8)
        for key, value in slots.items():
            kind = {"o": "UOffsetTRelative", "i": "Int32", "b": "Int8"}[key[0]]
            getattr(builder, f"Prepend{kind}Slot")(int(key[1:]), value, 0)
        return builder.EndObject()

    def tables(*offsets):
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    def ints(*numbers):
        return builder.CreateNumpyVector(np.int32(numbers))

    tensors = tables(*(table(o0=ints(*shape), o3=builder.CreateString(name)) for name in "xy"))
    graph = table(o0=tensors, o1=ints(0), o2=ints(1), o3=tables(table(o1=ints(0), o2=ints(1))))
    model = table(i0=3, o1=tables(table(b0=19, i3=19)), o2=tables(graph), o4=tables(table()))
    builder.Finish(model, b"TFL3")
    path.write_bytes(builder.Output())
    return path


def test_a_tflite_model_runs_on_openvino(tmp_path):
    run = compile_network(tflite_relu(tmp_path / "net.tflite", (1, 2, 2, 3)), mean=100)

    assert_allclose(run(FLAT)["out"], np.full((1, 2, 2, 3), (0, 0, 150)))


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_a_model_on_the_hub_comes_with_its_weights(hub, tmp_path, backend):
    with_external_data(tmp_path / "repo", [[1, 2, 0]])
    hub.publish("acme/tiny", {f"onnx/{p.name}": p for p in (tmp_path / "repo").iterdir()})

    run = compile_network("hf://acme/tiny/onnx/net.onnx", backend=backend)

    assert run(np.full((8, 8, 3), 10, "uint8"))["out"].max() == 30
    with pytest.raises(ModelError, match=r'no file onnx/nets.onnx; did you mean "onnx/net.onnx"'):
        compile_network("hf://acme/tiny/onnx/nets.onnx")


def test_options_reach_onnx_runtime(path, tmp_path):
    options = {
        "optimized_model_filepath": str(tmp_path / "optimized.onnx"),
        "graph_optimization_level": "ORT_ENABLE_BASIC",
        "session.set_denormal_as_zero": False,
    }

    compile_network(models.channel_means(path), providers="CPUExecutionProvider", options=options)

    assert (tmp_path / "optimized.onnx").exists()


def test_options_reach_openvino(path, tmp_path):
    options = {"CACHE_DIR": str(tmp_path / "elsewhere")}

    compile_network(models.channel_means(path), backend="openvino", options=options)(FLAT)

    assert list((tmp_path / "elsewhere").iterdir())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"providers": ["AbacusExecutionProvider"]}, 'no provider "AbacusExecutionProvider"'),
        ({"backend": "onnxruntime", "options": {"execution_mod": 1}}, 'mean "execution_mode"'),
        ({"backend": "onnxruntime", "options": {"execution_mode": "x"}}, "ORT_SEQUENTIAL"),
        ({"backend": "openvino", "options": {"NO_SUCH": 1}}, "NO_SUCH"),
        ({"options": {"NUM_STREAMS": 1}}, "name the `backend`"),
    ],
)
def test_a_wrong_option_or_provider_is_refused(path, options, words):
    with pytest.raises(skerry.SkerryError, match=words):
        compile_network(models.channel_means(path), **options)(FLAT)
