"""What a run lists and records, with the test in the place of the workers."""

import os
from datetime import date

import pytest

from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.schedules.managing import Datasets, Schedules
from skerry.schema.schedules import DatasetSpec, ScheduleSpec
from skerry.storage.blobs import files
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.gc import collection, deletion
from skerry.storage.jobs import jobs
from skerry.storage.queue import planning
from skerry.storage.schedules import schedules
from tests.support.models import channel_means
from tests.support.photos import classify_graph
from tests.support.queue import claim, commit
from tests.support.schedules import firing, history, new_schedule, under, utc


def last_success(database):
    with database.read() as connection:
        return schedules.find(connection, "cams").last_success


def photo(path, *, settled=True):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"photo")
    if settled:
        os.utime(path, (1e9, 1e9))
    return str(path)


def night(database, day, *roots):
    """The run of a night in May, and its sources."""
    firing(database, *roots).tick(utc(f"2027-05-0{day} 02:00"))
    job = history(database)[-1].job
    plan(database, job, jobs.spec_of(database, job), 60)
    while lease := claim(database, queue="skerry.cpu"):
        commit(database, lease)
    return history(database)[-1], sorted(planning.first_sources(database, job, 100))


def test_a_missing_or_empty_folder_is_an_outcome_and_no_success(database, tmp_path):
    (tmp_path / "2027-05-02").mkdir()
    new_schedule(database, "2027-05-02", inputs=f"{tmp_path}/{{date}}")

    missing, empty = night(database, 2)[0], night(database, 3)[0]

    assert (missing.state, missing.reason) == ("empty", f"nothing matches {tmp_path}/2027-05-01")
    assert empty.state == "empty"
    assert f"{tmp_path}/2027-05-02 (it is empty)" in empty.reason
    assert last_success(database) is None


def test_a_run_names_the_links_that_lead_out_of_the_roots(database, tmp_path):
    cams, outside = tmp_path / "cams", photo(tmp_path / "outside.jpg")
    inside, _ = photo(cams / "a.jpg"), photo(cams / "notes.txt")
    for number in range(7):
        (cams / f"link{number}.jpg").symlink_to(outside)
    new_schedule(database, "2027-05-02", inputs=cams, policy=under(cams))

    run, sources = night(database, 2, cams)

    assert (run.state, sources) == ("succeeded", [inside])
    assert f"left out {cams}/link0.jpg: it is outside SKERRY_MEDIA_ROOTS" in run.reason
    assert run.reason.endswith("and 2 more that are not allowed")


def test_history_and_what_was_seen_outlive_the_job(database, tmp_path):
    changing, _ = photo(tmp_path / "cams/a.jpg"), photo(tmp_path / "cams/b.jpg")
    new_schedule(database, "2027-05-02", inputs=tmp_path / "cams")
    first, _ = night(database, 2)

    deletion.delete_job(database, first.job)
    os.utime(changing, (2e8, 2e8))
    second, _ = night(database, 3)

    assert history(database)[0] == first.model_copy(update={"job_deleted": True})
    assert (first.state, first.counts.ok) == ("succeeded", 2)
    assert (second.counts.new, second.counts.changed, second.counts.unchanged) == (0, 1, 1)
    assert last_success(database) == second.finished_at


def test_a_dataset_from_the_api_confines_the_runs_that_use_it(database, tmp_path):
    open_, closed = tmp_path / "open", tmp_path / "closed"
    photo(closed / "a.jpg")
    open_.mkdir()
    days = DatasetSpec(name="days", inputs=[f"{open_}/{{date}}"])
    Datasets(database).save(days, policy=under(open_))
    new_schedule(database, "2027-05-02", dataset="days")
    (open_ / "2027-05-01").symlink_to(closed)

    run, sources = night(database, 2, open_)

    assert (run.state, sources) == ("failed", [])
    assert "SKERRY_MEDIA_ROOTS" in run.reason


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_run_has_the_model_as_it_was_added_even_after_gc(database, tmp_path, monkeypatch):
    model, graph = tmp_path / "model.onnx", tmp_path / "graph.json"
    channel_means(model)
    graph.write_text(classify_graph().to_json())
    job = {"graph": graph, "inputs": tmp_path, "networks": {"net": model}}
    Schedules(database).save(ScheduleSpec.parse(name="cams", job=job, cron="@yearly"))
    original = model.read_bytes()
    model.unlink()
    graph.unlink()
    monkeypatch.setattr(files, "GRACE_SECONDS", -60)

    collection.collect(database, ArtifactStore(str(tmp_path / "artifacts")), None, dry_run=False)
    Schedules(database).run_now("cams", date(2020, 1, 1))
    firing(database).tick(utc("2020-01-01"))

    digest = files.of_job(database, history(database)[0].job)[str(model)]["model.onnx"]
    files.fetch(database, digest, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == original
