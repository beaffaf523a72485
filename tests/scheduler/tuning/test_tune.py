"""`skerry tune`, and the editing of job files."""

import json
import os
import signal

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

import skerry
from skerry import ops
from skerry.cli import app
from skerry.errors import JobError
from skerry.scheduler.tuning import tuner
from skerry.scheduler.tuning.candidates import candidates_for
from skerry.scheduler.tuning.job_editing import edit_job_file
from skerry.scheduler.tuning.processes import TrialFailed, TrialProcess
from skerry.scheduler.tuning.report import Candidate, best_of
from skerry.schema.job import JobSpec
from skerry.worker.interface.tuning.sample import draw_sample
from tests.support.photos import write_images

CHANGES = {("decode",): "fast", ("networks", "net", "precision"): "int8"}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "# Top\r\ngraph: g  # why\r\nnetworks:\r\n    net:\r\n        model: m\r\n",
            "# Top\r\ngraph: g  # why\r\ndecode: fast\r\nnetworks:\r\n    net:\r\n"
            "        model: m\r\n        precision: int8\r\n",
        ),
        (
            "graph: g\ndecode:\nnetworks: {net: {model: m, Precision: 'auto'}} # é",
            "graph: g\ndecode: fast\nnetworks: {net: {model: m, Precision: 'int8'}} # é",
        ),
        (
            '{\n\t"graph": "g",\n\t// why\n\t"networks": {"net": "m"}\n}',
            '{\n\t"decode": "fast",\n\t"graph": "g",\n\t// why\n'
            '\t"networks": {"net": {"model": "m", "precision": "int8"}}\n}',
        ),
    ],
)
def test_editing_a_job_file_changes_nothing_else(tmp_path, before, after):
    (path := tmp_path / "job").write_bytes(before.encode())
    path.chmod(0o640)

    edit_job_file(path, CHANGES)

    assert (path.read_bytes().decode(), path.stat().st_mode & 0o777) == (after, 0o640)


def test_an_edit_that_an_alias_would_spread_is_refused(tmp_path):
    text = "graph: g\nnetworks:\n  net: &shared\n    model: m\n  other: *shared\n"
    (path := tmp_path / "job.yaml").write_text(text)

    with pytest.raises(JobError, match=r"Set by hand: .*networks\.net\.precision: int8"):
        edit_job_file(path, CHANGES)
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("others", "best"),
    [
        ([([20] * 5, 1.0), ([30] * 5, 0.99), ([90] * 5, 0.98)], 2),
        ([([20] * 5, 1.0), ([20.2] * 5, 1.0)], 1),
        ([([10.5] * 5, 1.0)], None),
        ([([20, 20, 20, 9, 9], 1.0)], None),
    ],
)
def test_the_best_agrees_and_is_clearly_faster(others, best):
    candidates = [
        Candidate(networks={}, decode="exact", turns=turns, agreement=agreement, current=not number)
        for number, (turns, agreement) in enumerate([([10] * 5, 1.0), *others])
    ]
    assert best_of(candidates, 0.99) == best


def test_several_networks_are_tried_in_int8_together_and_alone():
    spec = JobSpec(graph="g", networks={"a": "a.onnx", "b": "b.onnx"})

    tried = [each for each in candidates_for(spec, ["int8"]) if each.decode == "exact"]

    assert [[way.precision for way in each.networks.values()] for each in tried] == [
        *[["f32", "f32"]] * 2,
        ["int8", "f32"],
        ["f32", "int8"],
        ["int8", "int8"],
    ]
    assert [each.current for each in tried] == [True, False, False, False, False]


def test_on_a_gpu_fast_decoding_is_tried_only_if_the_job_has_it():
    def tried(**keys):
        return {each.decode for each in candidates_for(JobSpec(graph="g", **keys), [])}

    assert tried(device="cuda") == {"exact"}
    assert tried(device="cuda", decode="fast") == tried() == {"exact", "fast"}


def test_int8_is_judged_on_files_that_it_was_not_calibrated_on(tmp_path):
    photos = write_images(tmp_path / "photos", 7)

    judged, others, _ = draw_sample(JobSpec(graph="g", inputs=tmp_path), 100, calibrating=True)

    assert len(judged.sources) == 4
    assert sorted(judged.sources + others.sources) == sorted(photos)


def test_a_candidate_that_dies_is_reported():
    process = TrialProcess(sorted(os.sched_getaffinity(0)))
    os.kill(process._process.pid, signal.SIGKILL)

    with pytest.raises(TrialFailed, match=r"it crashed \(Killed"):
        process.call("outputs")


def test_tune_reports_agreement_and_writes_its_choice(tmp_path, monkeypatch):
    monkeypatch.setattr(tuner, "TURN_SECONDS", 0.001)
    monkeypatch.setattr(tuner, "best_of", lambda *_: 1)  # Speeds are not the test's to judge.
    monkeypatch.setattr("skerry.cli.commands.tune.on_stop_signals", lambda _: None)
    image = skerry.Image("image")
    skerry.Graph([image], {"small": ops.resize(image, size=(8, 8))}).save(tmp_path / "graph.json")
    (photos := tmp_path / "photos").mkdir()
    noise = np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8)
    cv2.imwrite(str(photos / "noise.jpg"), noise)
    cv2.imwrite(str(photos / "noise.png"), noise)
    (photos / "broken.jpg").write_bytes(b"\xff\xd8\xff no picture")
    (job := tmp_path / "job.yaml").write_text("graph: graph.json # mine\ninputs: photos\n")
    command = ["tune", str(job), "--json", "--write", "--precision", "f16", "--min-agreement=0.02"]

    done = CliRunner().invoke(app, command, catch_exceptions=False)

    assert "f16 was not tried" in done.stderr
    assert "int8" not in done.stderr
    found = json.loads(done.stdout)
    figures = [(each["decode"], each["agreement"]) for each in found["candidates"]]
    assert (found["items"], figures) == (2, [("exact", 1), ("fast", 0.5)])  # A PNG never shrinks.
    assert job.read_text() == "graph: graph.json # mine\ndecode: fast\ninputs: photos\n"


def test_an_exported_program_is_tried_only_on_torch():
    job = {"graph": "g.json", "inputs": ["photos"], "device": "cuda"}
    spec = JobSpec.parse(job | {"networks": {"net": {"model": "m.pt2", "precision": "auto"}}})

    ways = [each.networks["net"] for each in candidates_for(spec, ["bf16", "int8"])]

    assert [(way.backend, way.precision) for way in ways] == [("torch", "f32"), ("torch", "f16")]
