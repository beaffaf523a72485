"""The examples, with the real ResNet-18."""

import json
import runpy

import cv2
import httpx
import numpy as np
import onnxruntime
import pytest
import skimage.data
from numpy.testing import assert_allclose

import skerry
from skerry.schema.job import JobSpec
from tests.support.paths import ROOT

pytestmark = pytest.mark.slow  # It fetches the weights.

EXAMPLES = ROOT / "examples"
CLASSIFY = EXAMPLES / "classify"


@pytest.fixture(scope="module")
def model():
    path = CLASSIFY / "resnet18.onnx"
    if not path.exists():
        try:
            runpy.run_path(str(CLASSIFY / "resnet18.py"))["assemble"](path)
        except (OSError, httpx.HTTPError) as error:
            pytest.skip(f"the weights cannot be fetched from Hugging Face: {error}")
    return path


def photo(name):
    return cv2.cvtColor(getattr(skimage.data, name)(), cv2.COLOR_RGB2BGR)


def classifier(model, **options):
    network = JobSpec.load(CLASSIFY / "job.yaml").networks["classifier"]
    networks = {"classifier": network.model_copy(update={"model": str(model), **options})}
    return skerry.compile(skerry.load_graph(CLASSIFY / "graph.json"), networks=networks, threads=1)


def plain_scores(session, image):
    height, width = image.shape[:2]
    side = round(min(height, width) * 0.875)
    top, left = (height - side) // 2, (width - side) // 2
    rgb = cv2.resize(image[top : top + side, left : left + side], (224, 224))[..., ::-1]
    pixels = (rgb / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    [[logits]] = session.run(None, {"image": np.float32(pixels.transpose(2, 0, 1)[None])})
    return np.exp(logits) / np.exp(logits).sum()


def test_f32_gives_the_scores_of_a_plain_script(backend, model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    run = classifier(model, backend=backend, precision="f32")

    for image in map(photo, ["coffee", "chelsea", "astronaut"]):
        outputs, expected = run(image), plain_scores(session, image)

        assert outputs["classes"] == np.argsort(-expected)[:5].tolist()
        assert_allclose(outputs["scores"], expected[outputs["classes"]], rtol=0, atol=1e-4)


def test_coffee_is_espresso_and_chelsea_is_a_cat(backend, model):
    run = classifier(model, backend=backend)

    assert run(photo("coffee"))["labels"][0] == "espresso"
    assert run(photo("chelsea"))["labels"][0].endswith(" cat")


def test_the_saved_edges_graph_is_what_its_script_builds():
    graph = runpy.run_path(str(EXAMPLES / "edges" / "build.py"))["build"]()

    assert graph.to_json() == (EXAMPLES / "edges" / "graph.json").read_text()


def test_the_saved_classify_graph_is_what_its_script_builds():
    saved = (CLASSIFY / "graph.json").read_text()
    [labels] = [n["params"]["labels"] for n in json.loads(saved)["nodes"] if n["op"] == "lookup"]

    graph = runpy.run_path(str(CLASSIFY / "build.py"))["build"](labels)

    assert len(labels) == 1000
    assert graph.to_json() == saved
