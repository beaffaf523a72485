"""Models that keep state, that one runtime cannot compile, or that are not models at all."""

import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import openvino
import pytest
from numpy.testing import assert_allclose
from openvino import opset13 as opset

import skerry
from skerry import ModelError, ops
from tests.support import models
from tests.support.graphs import compile_network, noise
from tests.support.paths import MODEL_CASES

CASES = MODEL_CASES
TENS = np.full((8, 8, 3), 10, np.uint8)
POINTER = (CASES / "pointer_file/model.onnx").read_bytes()


@pytest.fixture
def running_total(tmp_path):
    image = opset.parameter([1, 3, 8, 8], np.float32)
    before = opset.read_value(opset.constant(np.float32([0])), "total", np.float32, [1])
    total = opset.add(before, opset.reduce_mean(image, np.arange(4)))
    model = openvino.Model([opset.result(total)], [opset.assign(total, "total")], [image])
    openvino.save_model(model, tmp_path / "net.xml")
    return tmp_path / "net.xml"


@pytest.mark.parametrize("threads", [1, 2])
def test_a_stateful_model_starts_afresh_for_each_item_and_region(running_total, threads):
    image = skerry.Image("image")
    regions = ops.infer_list("net", image, [(0, 0, 4, 4)] * 3)
    graph = skerry.Graph([image], {"whole": ops.infer("net", image), "regions": regions})
    run = skerry.compile(graph, networks={"net": running_total}, threads=threads)

    for found in [run(TENS), run(TENS), *run.stream([TENS] * 2, live=False)]:
        assert_allclose([found["whole"], *found["regions"]], [[10]] * 4)


def test_a_model_that_openvino_cannot_compile_runs_unless_openvino_was_named():
    model, image = CASES / "dynamic_rank/model.onnx", noise(12, 9, 3)
    expected = compile_network(model, backend="onnxruntime")(image)["out"]

    assert_allclose(compile_network(model)(image)["out"], expected)
    with pytest.raises(ModelError, match="OpenVINO cannot compile it"):
        compile_network(model, backend="openvino")(image)


def archive(member):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as packed:
        packed.writestr(member, b"weights")
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        *((f"net.{kind}", POINTER, "git lfs pull") for kind in ("onnx", "xml", "tflite", "pt2")),
        ("net.onnx", b"/annex/objects/SHA256E-s4--ab.onnx\n", "git annex get"),
        ("net.onnx", b"\n\n<!DOCTYPE html>\n<html lang='en'>", "is a web page"),
        ("net.xml", b"<html><body>Sign in</body></html>", "is a web page"),
        ("net.onnx", b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code>', "error message"),
        ("net.onnx", b"Entry not found", "error message"),
        *((f"net.{kind}", b"", "is empty") for kind in ("onnx", "xml", "tflite")),
        ("net.onnx", b"just some words", "is not an ONNX model"),
        ("best.pt", archive("best/data.pkl"), "checkpoint.*Export the model to ONNX"),
        ("net.pth", pickle.dumps({"weights": [1]}), "checkpoint.*Export the model to ONNX"),
        ("net.safetensors", b'\x10\0\0\0\0\0\0\0{"weights": {}} ', "only weights"),
        ("net.zip", archive("net.onnx"), "Unpack it"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_is_called_what_it_is(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)

    with pytest.raises(ModelError, match=f"{name}.*{words}"):
        compile_network(tmp_path / name)


@pytest.mark.parametrize("kept", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("model", ["label_count/model.onnx", "tflite_int8/model.tflite"])
def test_a_model_that_is_cut_short_is_called_so(tmp_path, model, kept):
    whole, path = (CASES / model).read_bytes(), tmp_path / Path(model).name
    path.write_bytes(whole[: int(len(whole) * kept)])

    with pytest.raises(ModelError, match="is cut short or damaged"):
        compile_network(path)


@pytest.mark.parametrize(
    ("content", "words"),
    [(POINTER, r"net\.bin is a Git LFS pointer"), (b"\x01\x02", r"net\.bin is cut short")],
    ids=["pointer", "cut"],
)
def test_a_faulty_file_of_weights_is_named(path, tmp_path, content, words):
    model = openvino.Core().read_model(models.mix_channels(path, [[1, 1, 1]]))
    openvino.save_model(model, tmp_path / "net.xml", compress_to_fp16=False)
    (tmp_path / "net.bin").write_bytes(content)

    with pytest.raises(ModelError, match=words):
        compile_network(tmp_path / "net.xml")
