"""A `Job` answers alike, whether it reads the database or asks a service."""

import json
import pickle
import random
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import skerry
from skerry.client.job_keys import describe
from skerry.schema.job import JobSpec
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, planning
from skerry.storage.results import detection_pages
from skerry.worker.interface.inputs import list_inputs
from tests.support import queue
from tests.support.tasks import colored

IMAGE = skerry.Image("image")
ROLES = {"boxes": "boxes", "labels": "labels", "scores": "scores"}
CAT = {"boxes": [[1, 2, 3, 4]], "labels": ["<cat>"], "scores": [0.75]}


@pytest.fixture(params=["local", "remote"])
def opened(request, resources):
    return skerry.load_job if request.param == "local" else request.getfixturevalue("client").job


@pytest.fixture
def stored(resources):
    """Makes an ended job from the outputs of each source's frames. None is a failure."""

    def store(sources, roles, columns=None):
        graph = skerry.Graph([IMAGE], {name: skerry.ops.mean(IMAGE) for name in roles})
        database, spec = resources.database, JobSpec(graph=graph.digest, name="<night>")
        job = jobs.create(database, spec, graph.to_json(), queue="cpu", roles=roles)
        listed = {source: (columns or {}).get(source) for source in sources}
        planning.add_sources(database, job.id, listed, {}, last=True, lease_seconds=60)
        made = queue.Provenance(graph.digest, True, "cpu", "worker", {}, {})
        while lease := queue.claim(database):
            rows = [
                queue.NewResult(source, n, n / 3, outputs=outputs, error=None if outputs else "cut")
                for source in lease.sources
                for n, outputs in enumerate(sources[source])
            ]
            commits.commit(database, lease, commits.Outcome(rows, made, len(lease.sources), 0.01))
        return job.id

    return store


@pytest.mark.parametrize("seed", range(3))
def test_detections_are_those_that_were_stored_whatever_the_pages(
    opened, stored, seed, monkeypatch
):
    chance = random.Random(seed)
    monkeypatch.setattr(detection_pages, "_MOST_ITEMS", chance.choice([1, 4, 7]))

    def outputs():
        count = chance.randrange(4)
        return chance.random() > 0.2 and {
            "boxes": [[chance.randrange(1, 99) for _ in range(4)] for _ in range(count)],
            "labels": chance.choices(["cat", "dog"], k=count),
            "scores": [round(chance.random(), 3) for _ in range(count)],
        }

    names = chance.sample([f"/{letter}.mp4" for letter in "abcdef"], 6)
    sources = {name: [outputs() or None for _ in range(chance.randint(1, 5))] for name in names}
    columns = {name: {"camera": name[1], "label": "mine"} for name in names}
    job = opened(stored(sources, ROLES, columns))

    expected = [
        [name, frame, frame / 3, label, score, *box, name[1], "mine"]
        for name in sorted(names)
        for frame, item in enumerate(sources[name])
        for box, label, score in (zip(*item.values(), strict=True) if item else ())
    ]
    table = job.detections()
    assert " ".join(table) == "source frame time label score x y width height camera columns.label"
    assert table.values.tolist() == expected
    assert job.detections(label="dog", min_score=0.5).values.tolist() == [
        row for row in expected if row[3] == "dog" and row[4] >= 0.5
    ]
    assert job.detections(where={"camera": ["a", "c"]}).values.tolist() == [
        row for row in expected if row[9] in "ac"
    ]
    with pytest.raises(skerry.UsageError, match='did you mean "camera"'):
        job.detections(where={"camra": "a"})
    assert str(job) == repr(job)


def test_detections_without_boxes_and_with_polygons(opened, stored):
    corners = [[0, 0], [2, 0], [2, 2]]
    classes = stored({"/a": [{"labels": ["fox"]}]}, {"labels": "labels"})
    turned = stored({"/a": [CAT | {"corners": [corners]}]}, ROLES | {"corners": "polygons"})

    assert opened(classes).detections().dropna(axis=1).to_dict("records") == [
        {"source": "/a", "frame": 0, "time": 0, "label": "fox"}
    ]
    assert opened(turned).detections().loc[0, ["width", "polygon"]].tolist() == [3, corners]


def test_a_job_that_found_nothing_has_a_table_with_its_columns(opened, stored):
    table = opened(stored({"/a": [None]}, ROLES)).detections()

    assert (len(table), table["score"].dtype, table.label.value_counts().size) == (0, "float64", 0)


def test_embeddings_are_flat_vectors(opened, stored):
    job = opened(stored({"/a": [{"v": [[0.5, 0.25]]}], "/b": [None]}, {"v": "embedding"}))

    first, failed = job.to_pandas()["v"]

    np.testing.assert_array_equal(first, np.float32([0.5, 0.25]), strict=True)
    assert failed is None


def test_rows_reach_a_table_and_a_file_with_their_filters(opened, stored, tmp_path):
    job = opened(stored({"/a": [CAT], "/b": [CAT | {"labels": ["dog"]}], "/c": [None]}, ROLES))

    job.export(tmp_path / "dogs.jsonl", label="dog")

    assert json.loads((tmp_path / "dogs.jsonl").read_text())["source"] == "/b"
    assert [row["source"] for row in job.results(status="failed")] == ["/c"]
    assert job.to_pandas(label="<cat>").detections.tolist() == [
        [{"label": "<cat>", "score": 0.75, "box": [1, 2, 3, 4]}]
    ]
    with pytest.raises(skerry.UsageError, match="lable"):
        job.to_pandas(lable="dog")


def test_a_notebook_shows_names_and_labels_as_text(opened, stored):
    html = opened(stored({"/a": [CAT]}, ROLES))._repr_html_()

    assert "&lt;night&gt;" in html
    assert "<td>&lt;cat&gt;</td><td>1</td>" in html


def test_a_job_outlives_its_client_and_a_copy_says_how_to_open_it(url, stored):
    job_id = stored({"/a": [CAT]}, ROLES)
    with skerry.Client(url) as client:
        job = client.job(job_id)
    copy = pickle.loads(pickle.dumps(job))

    assert job.summary().labels[0].count == 1
    assert copy == job == skerry.load_job(job_id)
    with pytest.raises(skerry.UsageError, match="load_job"):
        copy.summary()


@pytest.mark.parametrize("where", ["here", "service"])
def test_a_job_is_found_by_the_start_of_its_id(where, url, stored, tmp_path, monkeypatch):
    job_id = stored({"/a": [CAT]}, ROLES)
    if where == "service":
        monkeypatch.setenv("SKERRY_URL", url)
        monkeypatch.setenv("SKERRY_HOME", str(tmp_path / "elsewhere"))

    assert skerry.load_job(job_id[:4]).id == job_id
    for unknown in ("%", "_" * len(job_id), f"{job_id}0"):
        with pytest.raises(skerry.NotFoundError):
            skerry.load_job(unknown)
    stored({"/a": [CAT]}, ROLES)
    with pytest.raises(skerry.UsageError, match=job_id):
        skerry.load_job("")


@pytest.mark.parametrize("kind", ["pandas", "arrow"])
def test_a_table_of_inputs_starts_from_the_current_folder(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        cv2.imwrite(f"{name}.png", colored())
    if kind == "pandas":
        table = pd.DataFrame({"path": [Path(f"{n}.png") for n in "acb"], "height": [1.5, 0, None]})
        table = table.iloc[[0, 2, 2]]  # Its index is then no range.
    else:
        table = pa.table({"path": ["a.png", "b.png"], "height": [1.5, None]})

    spec = describe("detect", {"inputs": table})

    assert {found.source: found.columns for found in list_inputs(spec)} == {
        str(tmp_path / "a.png"): {"height": 1.5},
        str(tmp_path / "b.png"): {"height": None},
    }
    assert describe("detect", {"inputs": table}) == spec


def test_a_function_in_place_of_a_graph_is_refused_with_the_fix():
    with pytest.raises(skerry.JobError, match=r"got function\. Put your own steps in a graph"):
        describe(colored, {"inputs": "photos"})
