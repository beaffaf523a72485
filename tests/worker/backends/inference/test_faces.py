"""Real face detectors, from the folder that SKERRY_TEST_MODELS names."""

import os
import runpy
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
import pytest
from onnx import helper

import skerry
from skerry import ops
from tests.support.graphs import reloaded
from tests.support.models import save_model
from tests.support.paths import ROOT
from tests.support.processes import json_lines
from tests.support.processes import skerry as command

FACES = ROOT / "benchmarks" / "peers" / "cascade"
# What each model finds in the astronaut's portrait when it is run without Skerry.
# YuNet's box depends on the side of its input.
ULTRAFACE = (178, 62, 90, 110)
YUNET = {512: (178, 64, 91, 111), 320: (179.7, 59.7, 90.5, 117.6)}
NINE = tuple(f"{name}_{stride}" for name in ("cls", "obj", "bbox") for stride in (8, 16, 32))


def model(name):
    folder = os.environ.get("SKERRY_TEST_MODELS")
    if not folder or not Path(folder, name).is_file():
        pytest.skip(f"set SKERRY_TEST_MODELS to a folder that has {name}")
    return str(Path(folder, name).resolve())


def classifier(path):
    """Of ImageNet's 1000 classes, it scores the first three by the means of the channels."""
    nodes = [
        helper.make_node("ReduceMean", ["image"], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("Concat", ["means", "others"], ["scores"], axis=1),
    ]
    ports = {"image": ("float32", (1, 3, 8, 8))}, {"scores": ("float32", (1, 1000))}
    return save_model(path, nodes, *ports, {"others": np.full((1, 997), -1000, np.float32)})


def photo(name):
    return str(files("skimage") / "data" / f"{name}.png")


def assert_finds_the_astronaut_alone(graph, networks, face):
    run = skerry.compile(reloaded(graph), networks=networks, threads=1)
    assert run(cv2.imread(photo("astronaut")))["boxes"] == [pytest.approx(face, abs=1)]
    assert run(cv2.imread(photo("coffee")))["boxes"] == []


def test_ultraface_finds_the_astronaut(backend, path):
    options = {"backend": backend, "color": "rgb", "mean": (127,) * 3, "std": (128,) * 3}
    networks = {
        "detector": skerry.Network(model("ultraface_rfb_320.onnx"), **options),
        "classifier": skerry.Network(classifier(path), backend=backend),
    }

    assert_finds_the_astronaut_alone(skerry.load_graph(FACES / "graph.json"), networks, ULTRAFACE)


@pytest.mark.parametrize("outputs", [12, NINE], ids=["12", "9"])
@pytest.mark.parametrize(
    ("name", "side"), [("yunet_n_320_320.onnx", 320), ("yunet_n_dynamic.onnx", 512)]
)
def test_yunet_finds_the_astronaut(backend, name, side, outputs):
    networks = {"detector": skerry.Network(model(name), backend=backend)}
    image = skerry.Image("image")
    padded, placement = ops.letterbox(image, size=(side, side))
    found = ops.decode_yunet(placement, *ops.infer("detector", padded, outputs=outputs))
    boxes, _, _ = ops.nms(*found, overlap=0.3)
    graph = skerry.Graph([image], {"boxes": boxes})

    assert_finds_the_astronaut_alone(graph, networks, YUNET[side])


def test_the_saved_graph_of_the_cascade_is_what_its_script_builds():
    script = runpy.run_path(str(FACES / "build.py"))
    graph = script["build"](script["imagenet_labels"]())

    assert graph.to_json() == (FACES / "graph.json").read_text()


def test_the_cascade_finds_and_classifies_the_face_through_the_service(request, backend, path):
    options = ["--net", f"detector={model('ultraface_rfb_320.onnx')}", "--backend", backend]
    options += ["--net", f"classifier={classifier(path)}", "--wait"]
    request.getfixturevalue("service")

    job = command("submit", FACES / "job.yaml", photo("astronaut"), photo("coffee"), *options)

    astronaut, coffee = json_lines(command("results", job.stdout.strip(), "--json").stdout)
    assert astronaut["outputs"]["boxes"] == [pytest.approx(ULTRAFACE, abs=1)]
    (classes,) = astronaut["outputs"]["classes"]
    assert classes[:3] == [0, 1, 2]  # A face has more red than green, and more green than blue.
    assert coffee["outputs"] == {"boxes": [], "classes": [], "scores": [], "labels": []}
