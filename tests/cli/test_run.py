"""`skerry run`, as a user calls it."""

import json
import os
import signal

import cv2
import numpy as np
import pytest

import skerry as library
from skerry import ops
from tests.support.models import channel_means
from tests.support.photos import classify_graph, mean_graph, means_of, slow_mean_graph, write_images
from tests.support.processes import Background, alive, json_lines, skerry, wait_until


@pytest.fixture(autouse=True)
def _in_a_folder_with_photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_images(tmp_path / "photos", 3)
    mean_graph().save("mean.json")
    classify_graph().save("classify.json")


def test_a_job_file_runs_from_any_folder_and_its_results_stay(tmp_path):
    expected = write_images(tmp_path / "photos/deeper", 2) | write_images(tmp_path / "photos", 3)
    (tmp_path / "photos/notes.txt").write_text("not media")
    (tmp_path / "job.yaml").write_text("graph: mean.json\ninputs: [photos, photos/00001.png]")

    done = skerry("run", tmp_path / "job.yaml", "--out", tmp_path / "out.jsonl", cwd="/")

    rows = json_lines((tmp_path / "out.jsonl").read_text())
    assert means_of(rows) == expected
    assert {(row["frame"], row["width"], row["height"]) for row in rows} == {(0, 12, 8)}
    assert "deeper/00001.png" in done.stdout
    assert "5 ok, 0 failed, 1 skipped" in done.stderr
    (job,) = json.loads(skerry("jobs", "--json").stdout)
    assert json_lines(skerry("results", job["id"], "--json").stdout) == rows
    assert "succeeded" in skerry("status", job["id"]).stdout


def test_flags_replace_the_model_but_keep_the_job_files_preprocessing(tmp_path):
    channel_means(tmp_path / "new.onnx")
    (tmp_path / "job.yaml").write_text(
        "graph: classify.json\nnetworks: {net: {model: old.onnx, color: rgb, scale: 1/100}}"
    )

    flags = ["--net", "net=new.onnx", "--backend", "onnxruntime", "--out", "out.jsonl"]
    skerry("run", "job.yaml", "photos/00000.png", *flags)

    (row,) = json_lines((tmp_path / "out.jsonl").read_text())
    assert row["outputs"] == {"classes": [0, 1, 2], "scores": pytest.approx([2, 0, 0])}
    assert row["metadata"]["networks"]["net"]["backend"] == "onnxruntime"


def test_odd_names_and_bad_files_each_get_their_row(tmp_path):
    good = (tmp_path / "photos/00000.png").read_bytes()
    folder = tmp_path / "odd"
    folder.mkdir()
    (folder / os.fsdecode(b"caf\xe9.png")).write_bytes(good)
    (folder / "[red]\x1b[2J.png").write_bytes(good)
    (folder / "empty.jpg").write_bytes(b"")
    (folder / "gone.jpg").symlink_to("nowhere")
    os.mkfifo(folder / "pipe.jpg")
    (folder / "loop").symlink_to(folder)

    done = skerry("run", "mean.json", "odd", "--out", "out.jsonl", status=3)

    rows = json_lines((tmp_path / "out.jsonl").read_text())
    assert {row["source"]: row["error"] for row in rows} == {
        f"file://{folder}/caf%E9.png": None,
        f"{folder}/[red]\x1b[2J.png": None,
        f"{folder}/empty.jpg": f"cannot read {folder}/empty.jpg: the file is empty",
        f"{folder}/gone.jpg": f"cannot read {folder}/gone.jpg: no such file or directory",
        f"{folder}/pipe.jpg": f"cannot read {folder}/pipe.jpg: it is not a regular file",
    }
    assert r"[red]\x1b[2J.png" in done.stdout


def test_an_image_output_is_stored_as_a_lossless_artifact(tmp_path):
    image = library.Image("image")
    library.Graph([image], {"rgb": ops.convert_color(image, to="rgb")}).save("rgb.json")

    skerry("run", "rgb.json", "photos/00002.png", "--out", "out.jsonl")

    (row,) = json_lines((tmp_path / "out.jsonl").read_text())
    stored = cv2.imread(row["outputs"]["rgb"]["artifact"])
    np.testing.assert_array_equal(stored, np.full((8, 12, 3), (200, 0, 2), np.uint8))


def test_a_damaged_model_fails_the_job_with_status_1(tmp_path):
    (tmp_path / "bad.onnx").write_text("<html>")

    (tmp_path / "out.jsonl").write_text("an earlier run")

    flags = ["--net", "net=bad.onnx", "--out", "out.jsonl"]
    done = skerry("run", "classify.json", "photos", *flags, status=1)

    assert done.stderr.count('node "classify" (infer): network "net": cannot run') == 1
    assert (tmp_path / "out.jsonl").read_text() == "an earlier run"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("missing.yaml", "missing.yaml: no such file"),
        ("photos/00000.png", "photos/00000.png is not"),
        ("mean.json", "the job has no inputs"),
        ("mean.json fotos", "/fotos"),
        ("mean.json photos --out out.xyz", "must end in .jsonl"),
        ("mean.json photos --cpus 9999", "--cpus names core 9999"),
        ("mean.json photos --device abacus", "device"),
        ("mean.json photos --net x=mean.json", 'no tag "x"'),
        ("classify.json photos", 'node "classify" (infer): no model is bound'),
        ("classify.json photos --net net=gone.onnx", "gone.onnx"),
        ("classify.json photos --net net=mean.json --backend openvin", 'mean "openvino"'),
    ],
)
def test_a_mistake_is_named_with_status_2(arguments, words):
    assert words in skerry("run", *arguments.split(), status=2).stderr


def test_a_graph_that_cannot_work_is_refused_before_it_runs():
    image = library.Image("image")
    twice = ops.convert_color(ops.convert_color(image, to="gray").named("first"), to="gray")
    library.Graph([image], {"mean": ops.mean(twice.named("second"))}).save("twice.json")

    done = skerry("run", "twice.json", "photos", status=2)

    assert 'node "second" (convert_color): image must have 3 channels, got 1' in done.stderr
    assert 'It comes from node "first"' in done.stderr


@pytest.fixture
def long_run(tmp_path, home):
    from skerry.schema.settings import Settings
    from skerry.storage.reader import LocalReader

    expected = write_images(tmp_path / "many", 40 * min(os.cpu_count(), 8))
    slow_mean_graph().save("slow.json")
    reader = LocalReader(Settings.load())
    with Background(tmp_path / "run.log", "run", "slow.json", "many", "--out", "out.jsonl") as run:
        wait_until(lambda: any(job.counts.ok for job in reader.jobs(1)), "the first row")
        yield run, expected
    reader.database.close()


def test_a_killed_process_is_replaced_and_costs_no_row(long_run, tmp_path):
    run, expected = long_run

    run.pool()[0].kill()

    assert run.process.wait(120) == 0
    assert means_of(json_lines((tmp_path / "out.jsonl").read_text())) == expected


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_run_leaves_no_process(long_run, how, status):
    run, _ = long_run
    family = run.descendants()

    run.process.send_signal(how)

    assert run.process.wait(60) == status
    wait_until(lambda: not any(map(alive, family)), "the workers to end", seconds=20)
    assert "Traceback" not in run.log.read_text()


def test_one_process_with_all_the_cores_gives_the_same_rows(tmp_path):
    expected = write_images(tmp_path / "many", 60)

    skerry("run", "mean.json", "many", "--processes", 1, "--out", "out.jsonl")

    assert means_of(json_lines((tmp_path / "out.jsonl").read_text())) == expected
