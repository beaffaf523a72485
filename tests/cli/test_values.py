"""Jobs whose graphs have more inputs than the media."""

import json

import numpy as np
import pytest

import skerry as library
from skerry import ops
from tests.support.models import channel_means
from tests.support.photos import write_images
from tests.support.processes import json_lines, skerry


@pytest.fixture
def write_job(tmp_path):
    write_images(tmp_path / "photos", 1)
    channel_means(tmp_path / "net.onnx")
    np.save(tmp_path / "reference.npy", np.full((2, 2), 9, np.uint8))
    regions, frame = library.Array("regions", of="rect"), library.VideoFrame("frame")
    reference = library.Image("reference")
    outputs = {"means": ops.infer_list("net", frame, regions), "reference": ops.mean(reference)}
    library.Graph([regions, frame, reference], outputs).save(tmp_path / "graph.json")

    def write(**values):
        job = {"graph": "graph.json", "inputs": "photos", "networks": {"net": "net.onnx"}}
        (tmp_path / "job.json").write_text(json.dumps(job | {"values": values}))
        return tmp_path / "job.json"

    return write


def test_the_media_feeds_the_one_input_without_a_value(write_job, tmp_path):
    job = write_job(regions=[[0, 0, 4, 4], [99, 0, 4, 4]], reference={"file": "reference.npy"})

    skerry("run", job, "--out", tmp_path / "out.jsonl")

    (row,) = json_lines((tmp_path / "out.jsonl").read_text())
    assert row["outputs"] == {"means": [[[0, 0, 200]], [[None] * 3]], "reference": [9, 0, 0, 0]}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"regions": []}, 'Without a value: "frame" (frame), "reference" (image)'),
        ({"region": []}, 'did you mean "regions"'),
        ({"regions": [[1, 2]]}, "values.regions has an element that must be a rect"),
        ({"reference": {"file": "gone.png"}}, "values.reference: there is no file"),
    ],
)
def test_wrong_values_are_refused_at_submission(write_job, values, words):
    assert words in skerry("run", write_job(**values), status=2).stderr
