"""No command writes over or among the files that a job reads."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import skerry
from skerry import ops
from skerry.cli import app
from skerry.errors import UsageError
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from skerry.worker.media.listing.inputs import list_inputs
from tests.support.models import channel_means
from tests.support.paths import SAMPLES
from tests.support.photos import mean_graph, write_images

VIDEO = SAMPLES / "videos/plain.mp4"
JOB = {
    "graph": "graph.json",
    "inputs": ["photos", "list.csv", "set.zip", "clips/*.mp4"],
    "networks": {"net": "model.onnx"},
    "values": {"mask": {"file": "mask.npy"}},
}


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("skerry.cli.exporting.on_stop_signals", lambda _: None)
    monkeypatch.setattr("skerry.cli.commands.run.on_stop_signals", lambda _: None)
    write_images(tmp_path / "photos", 2)
    write_images(tmp_path / "listed", 1)
    Path("list.csv").write_text("path\nlisted/00000.png\n")
    with zipfile.ZipFile("set.zip", "w") as archive:
        archive.write("photos/00000.png", "a.png")
    Path("clips").mkdir()
    Settings.load().folder()
    shutil.copyfile(VIDEO, "clips/a.mp4")
    image, mask = skerry.Image("image"), skerry.Image("mask")
    outputs = {"scores": ops.infer("net", image), "mean": ops.mean(mask)}
    skerry.Graph([image, mask], outputs).save("graph.json")
    mean_graph().save("mean.json")
    channel_means(tmp_path / "model.onnx")
    np.save("mask.npy", np.ones((2, 2), np.uint8))
    Path("job.json").write_text(json.dumps(JOB))
    Path("other.yaml").write_text("graph: mean.json\ninputs: photos\n")
    Path("soft.jsonl").symlink_to("photos/00001.png")
    os.link("listed/00000.png", "hard.jsonl")
    Path("by_link").symlink_to("photos")


def files():
    found = (path for path in Path().rglob("*") if path.is_file() and path.parts[0] != "home")
    return {path: path.read_bytes() for path in found}


def invoke(command):
    return CliRunner().invoke(app, command.split())


def refusal_of(command):
    before = files()

    done = invoke(command)

    assert files() == before
    assert isinstance(done.exception, UsageError), done.output
    return str(done.exception)


@pytest.fixture
def job_id():
    """Of a job that is stored, and has not run."""
    from skerry.scheduler.jobs import submission

    database = Database(Settings.load().database())
    yield submission.submit(database, JobSpec.load(Path("job.json")), queue=None).id
    database.close()


READ = [
    ("list.csv", "one of the job's inputs"),
    ("set.zip --format images", "one of the job's inputs"),
    ("clips/a.mp4", "one of the job's inputs"),
    ("photos/00000.png --format jsonl", "one of the job's inputs"),
    ("listed/00000.png --format csv", "one of the job's inputs"),
    ("soft.jsonl", "00001.png"),
    ("hard.jsonl", "listed/00000.png"),
    ("graph.json --format jsonl", "a graph"),
    ("job.json --format coco", "a job file"),
    ("model.onnx --format jsonl", "the model of the network net"),
    ("mask.npy --format jsonl", "the file of the value mask"),
    ("home/skerry.db --format jsonl", "Skerry's state"),
    ("photos/drawn --format images", "among the job's inputs"),
    ("by_link/drawn.zip --format images", "among the job's inputs"),
]


@pytest.mark.parametrize(("out", "words"), READ)
def test_a_run_is_refused_before_it_starts(out, words, monkeypatch):
    monkeypatch.setattr("skerry.cli.commands.run._run", lambda *_: pytest.fail("it ran"))

    assert words in refusal_of(f"run job.json --processes 1 --out {out}")


@pytest.mark.parametrize(("out", "words"), READ)
def test_a_later_export_is_refused(out, words, job_id):
    assert words in refusal_of(f"results {job_id} --out {out}")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("submit job.json --out list.csv", "one of the job's inputs"),
        ("results {job} --skipped --out list.csv", "one of the job's inputs"),
        ("diff {job} {job} --out soft.jsonl", "one of the job's inputs"),
        ("graph convert job.json job.json", "the job file"),
        ("graph convert job.json graph.json", "the job's graph"),
        ("graph convert mean.json --out other.yaml", "a job file"),
        ("graph show job.json --format dot --out model.onnx", "the model"),
        ("graph show mean.json --format dot --out graph.json", "a graph"),
    ],
)
def test_every_other_command_that_writes_is_refused(command, words, job_id):
    assert words in refusal_of(command.format(job=job_id))


@pytest.mark.parametrize(
    ("inputs", "out"),
    [
        ("sets/list-{1..2}.csv", "sets/list-2.csv"),
        ("sets/paths-*.parquet", "sets/paths-1.parquet"),
        ("s*/**/paths-*.parquet", "sets/paths-1.parquet"),
        ("sets/train-{1..2}.parquet", "sets/train-2.parquet"),
        ("members.txt", "sets/train-1.parquet"),
        ("sets/day{1..2}", "sets/day2/drawn --format images"),
    ],
)
def test_what_a_range_a_glob_or_a_manifest_names_is_refused(inputs, out, monkeypatch):
    monkeypatch.setattr("skerry.cli.commands.run._run", lambda *_: pytest.fail("it ran"))
    photo = Path("photos/00000.png").absolute()
    for n in (1, 2):
        write_images(Path(f"sets/day{n}"), 1)
        Path(f"sets/list-{n}.csv").write_text(f"path\n{photo}\n")
        pq.write_table(pa.table({"path": [str(photo)]}), f"sets/paths-{n}.parquet")
        image = {"bytes": photo.read_bytes(), "path": "a.png"}
        pq.write_table(pa.table({"image": [image]}), f"sets/train-{n}.parquet")
    member = next(list_inputs(JobSpec.parse({"graph": "x", "inputs": ["sets/train-1.parquet"]})))
    Path("members.txt").write_text(member.source)
    Path("job.json").write_text(json.dumps({"graph": "mean.json", "inputs": inputs}))

    assert "the job's inputs" in refusal_of(f"run job.json --processes 1 --out {out}")


@pytest.mark.parametrize("name", ["photos/rows.jsonl", "rows.csv", "home/rows.jsonl"])
def test_an_earlier_export_is_replaced_and_keeps_its_mode(name, job_id):
    (out := Path(name)).write_text('{"source": "a.png", "graph": "sha256:0"}\n')
    out.chmod(0o600)

    assert invoke(f"results {job_id} --out {name}").exit_code == 0
    assert "a.png" not in out.read_text()
    assert out.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("keys", "out"),
    [("inputs: photos\nexclude: drawn/", "photos/drawn"), ("inputs: photos/*.png", "photos/drawn")],
)
def test_images_may_go_where_the_job_does_not_look(keys, out, monkeypatch):
    Path("job.yaml").write_text(f"graph: mean.json\n{keys}\n")
    ran = []
    monkeypatch.setattr(
        "skerry.cli.commands.run._run", lambda _, where, *__: ran.append(where.path)
    )

    invoke(f"run job.yaml --processes 1 --out {out} --format images")

    assert ran == [Path(out)]


def test_a_graph_replaces_an_earlier_conversion_and_takes_no_model():
    assert invoke("graph convert graph.json mean.json").exit_code == 0
    assert Path("mean.json").read_text() == Path("graph.json").read_text()
    assert invoke("graph convert graph.json --net net=model.onnx").exit_code == 2
