"""What the client uploads, and that a job gives the same rows either way."""

import json
import re
import shutil
import sys
import zipfile

import cv2
import numpy as np
import onnx
import pytest

import skerry
from skerry.access.policy import confined
from skerry.analysis.data_frames import of_items
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.storage.jobs import jobs
from skerry.worker.media.listing.found import Found
from skerry.worker.media.listing.inputs import list_inputs
from tests.support.models import mix_channels
from tests.support.samples import SAMPLES

IMAGE = skerry.Image("image")
MEAN = skerry.Graph([IMAGE], {"mean": skerry.ops.mean(IMAGE)})


def photo(path, level=10):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", np.full((8, 8, 3), level, np.uint8))[1].tobytes())
    return path


def own_name(source):
    return re.sub("^upload://[0-9a-f]{64}", "", source)


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "tree"
    for level, name in enumerate(["a.png", "b [1]?.png", "sub/a.png", "sub/.hidden.png"]):
        photo(root / name, level)
    shutil.copy(root / "a.png", root / "twin.png")
    with zipfile.ZipFile(root / "pack.zip", "w") as archive:
        archive.write(root / "a.png", "in/z.png")
        archive.writestr("notes.md", "")
    (root / "list.csv").write_text("shot,path\nsub/a.png,x\npack.zip!/in/z.png,y\n")
    return root


@pytest.mark.parametrize(
    ("inputs", "keys", "expected"),
    [
        (["."], {}, ["a.png", "b [1]?.png", "pack.zip!/in/z.png", "sub/a.png", "twin.png"]),
        (["."], {"include": "a.png", "exclude": "/a.png"}, ["sub/a.png"]),
        (["**/a.png", "twin.png"], {}, ["a.png", "sub/a.png", "twin.png"]),
        (["pack.zip!/in"], {}, ["pack.zip!/in/z.png"]),
        (["list.csv"], {"path_column": "shot"}, ["sub/a.png", "pack.zip!/in/z.png"]),
    ],
)
def test_uploaded_inputs_list_as_they_do_in_place(client, resources, tree, inputs, keys, expected):
    job = client.submit(MEAN, [f"{tree}/{name}" for name in inputs], **keys)

    stored = jobs.spec_of(resources.database, job.id)
    found = [entry for entry in list_inputs(stored) if isinstance(entry, Found)]

    assert len(stored.inputs) == 1
    assert all(entry.source.startswith("upload://") for entry in found)
    assert [own_name(entry.source) for entry in found] == [f"{tree}/{name}" for name in expected]
    if "path_column" in keys:
        assert [entry.columns for entry in found] == [{"path": "x"}, {"path": "y"}]


def test_only_what_the_service_lacks_is_uploaded(client, resources, tmp_path, capsys):
    seen, unseen = photo(tmp_path / "shared/a.png", 1), photo(tmp_path / "own/b.png", 2)
    (listed := tmp_path / "shared/list.txt").write_text(f"{unseen}\n")

    first = client.submit(MEAN, [seen.parent / "*.png", unseen.parent])
    said = capsys.readouterr().err
    again = client.submit(MEAN, listed)

    glob, uploaded = jobs.spec_of(resources.database, first.id).inputs
    assert (glob, uploaded[:9]) == (f"{seen.parent}/*.png", "upload://")
    assert f"Uploading 1 file from {unseen.parent}" in said
    (same,) = jobs.spec_of(resources.database, again.id).inputs
    assert same.split("/")[2] == uploaded.split("/")[2]  # Its digest.
    assert "Uploading" not in capsys.readouterr().err


def test_never_leaves_a_file_that_the_service_may_not_read_to_be_refused(client, tmp_path):
    with pytest.raises(skerry.SkerryError, match="SKERRY_MEDIA_ROOTS"):
        client.submit(MEAN, photo(tmp_path / "own/a.png"), upload="never")


def test_a_listing_opens_no_path_that_is_out_of_reach(client, http, tmp_path):
    line = json.dumps({"source": str(photo(tmp_path / "own/a.png").parent)})
    source = http.put("/v1/media/a.skerry-listing", content=line).json()["source"]

    with confined(Settings.load().policy()):
        listed = list(list_inputs(JobSpec(graph="graph.json", inputs=(source,))))

    assert [entry.source for entry in listed] == [str(tmp_path / "own")]


def test_a_missing_file_in_an_uploaded_manifest_stays_an_item(client, resources, tree):
    (tree / "list.txt").write_text("gone.png\na.png\n")
    job = client.submit(MEAN, tree / "list.txt")

    with confined(resources.policy):
        listed = list(list_inputs(jobs.spec_of(resources.database, job.id)))

    assert all(isinstance(entry, Found) for entry in listed)
    assert [own_name(entry.source) for entry in listed] == [f"{tree}/gone.png", f"{tree}/a.png"]


def test_a_key_gives_the_first_job_though_its_files_changed_or_went(client, tmp_path):
    folder = photo(tmp_path / "own/a.png").parent
    first = client.submit(MEAN, folder, idempotency_key="k")

    photo(folder / "b.png", 99)
    changed = client.submit(MEAN, folder, idempotency_key="k")
    shutil.rmtree(folder)
    gone = client.submit(MEAN, folder, idempotency_key="k")

    assert first.id == changed.id == gone.id
    with pytest.raises(skerry.SkerryError, match="differs"):
        client.submit(MEAN, folder, idempotency_key="k", priority=1)


def test_mistakes_are_named_before_anything_is_sent(client, tmp_path):
    (tmp_path / "empty").mkdir()

    with pytest.raises(skerry.JobError, match=f"no media in {tmp_path}/empty"):
        client.submit(MEAN, tmp_path / "empty")
    with pytest.raises(skerry.SkerryError, match="auto, always or never"):
        client.submit(MEAN, tmp_path, upload="yes")
    with pytest.raises(skerry.JobError, match="priority"):
        client.submit(MEAN, tmp_path, priorty=1)


def test_uploaded_media_and_values_are_computed_and_then_reused(service, tree):
    shutil.copy(SAMPLES / "videos/plain.mp4", tree)
    base = skerry.Image("base")
    graph = skerry.Graph([IMAGE, base], {"own": skerry.ops.mean(IMAGE), "b": skerry.ops.mean(base)})
    keys = {"values": {"base": {"file": tree / "sub/a.png"}}, "video": {"every": 1000}}
    states = []

    with skerry.Client() as client:
        first = client.wait(client.submit(graph, tree, upload="always", **keys))
        second = client.submit(graph, tree, upload="always", **keys)
        second = client.wait(second, progress=states.append)
        table = client.to_pandas(first)
        skipped = {own_name(each.source) for each in client.skipped(first)}

    means = {own_name(row.source): row.own[0] for row in table.itertuples()}
    assert means.pop(f"{tree}/plain.mp4") > 0
    levels = {"a.png": 0, "twin.png": 0, "pack.zip!/in/z.png": 0, "b [1]?.png": 1, "sub/a.png": 2}
    assert means == {f"{tree}/{name}": level for name, level in levels.items()}
    assert {cell[0] for cell in table["b"]} == {2}
    assert skipped == {f"{tree}/{n}" for n in ("list.csv", "pack.zip!/notes.md", "sub/.hidden.png")}
    assert (second.counts.reused, states[-1]) == (6, second)


@pytest.mark.parametrize("form", ["onnx", "xml"])
def test_an_uploaded_model_runs_with_the_weights_beside_it(service, tmp_path, form):
    model = mix_channels(tmp_path / "mix.onnx", [[1, 2, 3]])
    if form == "xml":
        import openvino

        openvino.save_model(openvino.Core().read_model(model), model := tmp_path / "mix.xml")
    else:
        onnx.save(onnx.load(model), model, save_as_external_data=True, size_threshold=0)
    graph = skerry.Graph([IMAGE], {"mixed": skerry.ops.infer("net", IMAGE)})

    with skerry.Client() as client:
        job = client.submit(
            graph, photo(tmp_path / "a.png"), networks={"net": model}, upload="always"
        )
        job = client.wait(job)
        rows = list(client.results(job))

    assert job.state == "succeeded", job.error
    assert job.networks["net"].model == job.networks["net"].digest
    assert np.unique(rows[0]["outputs"]["mixed"]).tolist() == [60]


def test_a_table_keeps_clashing_names_apart_and_counts_whole():
    row = json.loads('{"source": "a", "frame": 0, "time": null, "width": 4, "height": null}')
    row["detections"] = []
    ok = row | {"status": "ok", "error": None, "outputs": {"n": 3, "time": 0.5}}
    failed = row | {"status": "failed", "error": "cut", "outputs": None, "columns": {}}

    table = of_items([ok | {"columns": {"n": "x", "source": "y"}}, failed], ["n", "time"], {}, list)

    assert table.iloc[0, 7:].to_dict() == {
        "n": 3,
        "outputs.time": 0.5,
        "columns.n": "x",
        "columns.source": "y",
    }
    assert [str(table[name].dtype) for name in ("n", "height", "time")] == ["Int64"] * 2 + [
        "float64"
    ]


def test_a_job_with_no_rows_has_its_columns_and_pandas_is_asked_for(client, tmp_path, monkeypatch):
    job = client.submit(MEAN, photo(tmp_path / "shared/a.png"))

    table = client.to_pandas(job)
    monkeypatch.setitem(sys.modules, "pandas", None)

    assert (len(table), table.columns[-1], table["frame"].dtype) == (0, "mean", "int64")
    with pytest.raises(skerry.SkerryError, match=r"skerry\[pandas\]"):
        client.to_pandas(job)
