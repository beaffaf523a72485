"""A later job takes the rows of an earlier one, exactly when computing would give the same."""

import os
import shutil
import zipfile
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from sqlalchemy import event

import skerry
from skerry import ops
from skerry.schema.records import JobState
from skerry.storage.gc import deletion
from skerry.storage.jobs import jobs
from skerry.storage.queue import control
from skerry.storage.results import origins
from skerry.worker.jobs import runner
from skerry.worker.jobs.reuse import ReusePlan
from tests.support import models
from tests.support.photos import classify_graph, mean_graph, means_of, write_images
from tests.support.processes import skerry as command
from tests.support.s3 import s3  # noqa: F401
from tests.support.videos import write_video
from tests.support.web import web  # noqa: F401


def flat(level):
    return cv2.imencode(".png", np.full((8, 12, 3), level, np.uint8))[1].tobytes()


def repaint(path, level):
    later = Path(path).stat().st_mtime_ns + 10**9
    Path(path).write_bytes(flat(level))
    os.utime(path, ns=(later, later))


def test_copied_rows_keep_their_provenance_and_take_the_new_manifests_columns(local_jobs, tmp_path):
    first = local_jobs.run()
    lines = [f"{source},{number}" for number, source in enumerate(sorted(local_jobs.means))]
    (tmp_path / "list.csv").write_text("\n".join(["path,label", *lines]))
    local_jobs.runner.name = "another"

    second = local_jobs.run(inputs=tmp_path / "list.csv", name="renamed")

    assert (first.counts.reused, second.counts.reused, second.counts.ok) == (0, 5, 5)
    assert [row | {"columns": {}} for row in local_jobs.rows(second)] == local_jobs.rows(first)
    assert [str(row["columns"]["label"]) for row in local_jobs.rows(second)] == list("01234")


@pytest.mark.parametrize(
    "change",
    [
        {"force": True},
        {"lower": "none"},
        {"max_megapixels": 3},
        {"images": {"pages": "first"}},
        {"video": {"every": 2}},
    ],
    ids=str,
)
def test_another_setting_reuses_nothing(local_jobs, change):
    local_jobs.run()

    assert local_jobs.reused(**change) == 0
    assert local_jobs.reused() == 5


def test_another_graph_or_pinned_island_reuses_nothing(local_jobs):
    image = skerry.Image("image")
    with skerry.island("blur"):
        graph = skerry.Graph([image], {"mean": ops.mean(ops.median_blur(image))})
    local_jobs.run()

    assert [local_jobs.reused(graph), local_jobs.reused(graph, islands={"blur": "cpu"})] == [0, 0]


def test_a_network_counts_by_its_content_and_options_and_not_by_its_path(local_jobs, tmp_path):
    model = models.channel_means(tmp_path / "model.onnx")

    def reused(**network):
        return local_jobs.reused(classify_graph(), networks={"net": {"model": model, **network}})

    backend = local_jobs.run(classify_graph(), networks={"net": model}).networks["net"].backend
    assert reused(model=shutil.copy(model, tmp_path / "moved.onnx")) == 5
    assert reused(backend=backend) == 5
    assert reused(backend="onnxruntime" if backend == "openvino" else "openvino") == 0
    assert reused(scale=2) == 0
    models.channel_means(model, (1, 3, 4, 4))
    assert reused() == 0


def test_a_changed_weight_file_is_computed_again(local_jobs, tmp_path):
    model = models.mix_channels(tmp_path / "mix.onnx", np.eye(3))
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="w", size_threshold=0)
    image = skerry.Image("image")
    graph = skerry.Graph([image], {"mixed": ops.infer("net", image)})
    assert [local_jobs.reused(graph, networks={"net": model}) for _ in range(2)] == [0, 5]

    (tmp_path / "w").write_bytes(bytes(36))
    job = local_jobs.run(graph, networks={"net": model})

    assert job.counts.reused == 0
    assert not np.any([row["outputs"]["mixed"] for row in local_jobs.rows(job)])


def test_a_value_counts_by_its_files_content(local_jobs, tmp_path):
    image, other = skerry.Image("image"), skerry.Image("other")
    graph = skerry.Graph([image, other], {"own": ops.mean(image), "other": ops.mean(other)})

    def reused(name, level):
        (tmp_path / name).write_bytes(flat(level))
        return local_jobs.reused(graph, values={"other": {"file": str(tmp_path / name)}})

    assert [reused("a.png", 1), reused("b.png", 1), reused("a.png", 2)] == [0, 5, 0]


def test_a_changed_file_and_a_failed_one_are_computed_again(local_jobs):
    (local_jobs.photos / "broken.png").write_text("no picture")
    local_jobs.run()
    changed = sorted(local_jobs.means)[2]
    repaint(changed, 77)

    job = local_jobs.run()

    assert (job.counts.ok, job.counts.reused, job.counts.failed) == (5, 4, 1)
    good = [row for row in local_jobs.rows(job) if row["status"] == "ok"]
    assert means_of(good)[changed][:3] == [77] * 3


def test_a_file_that_changes_after_listing_is_not_reused(local_jobs):
    local_jobs.run()
    job_id = local_jobs.listed()
    repaint(changed := min(local_jobs.means), 77)

    job = local_jobs.finish(job_id)

    assert (job.counts.reused, means_of(local_jobs.rows(job))[changed][:3]) == (4, [77] * 3)


def test_a_file_that_changes_while_it_is_read_is_not_offered(local_jobs, monkeypatch):
    source, finish = min(local_jobs.means), ReusePlan.finish
    with monkeypatch.context() as patch:
        patch.setattr(ReusePlan, "finish", lambda *given: repaint(source, 77) or finish(*given))
        local_jobs.run(inputs=source)

    job = local_jobs.run(inputs=source)

    assert (job.counts.reused, means_of(local_jobs.rows(job))[source][:3]) == (0, [77] * 3)


def test_members_are_reused_until_their_archive_changes(local_jobs, tmp_path):
    def add(name):
        with zipfile.ZipFile(tmp_path / "all.zip", "a") as archive:
            archive.writestr(name, flat(1))

    add("a.png")
    assert [local_jobs.reused(inputs=tmp_path / "all.zip") for _ in range(2)] == [0, 1]
    add("b.png")
    assert local_jobs.reused(inputs=tmp_path / "all.zip") == 0


@pytest.mark.parametrize("server", ["web", "s3"])
def test_a_remote_file_is_reused_until_its_etag_changes(local_jobs, request, server):
    put = request.getfixturevalue(server).put
    url = put("a.png", flat(1))
    assert [local_jobs.reused(inputs=url) for _ in range(2)] == [0, 1]

    put("a.png", flat(2))
    job = local_jobs.run(inputs=url)

    assert (job.counts.reused, means_of(local_jobs.rows(job))[url][:3]) == (0, [2] * 3)


def test_a_video_is_reused_only_once_all_its_segments_are_done(local_jobs, tmp_path):
    write_video(video := tmp_path / "long.mp4", 700)
    cancelled = local_jobs.listed(inputs=video)
    for _ in ("the split", "a segment"):
        local_jobs.runner.run_next(job_id=cancelled)
    assert 0 < jobs.get(local_jobs.database, cancelled).counts.ok < 700
    jobs.end(local_jobs.database, cancelled, JobState.CANCELLED)

    first, second = local_jobs.run(inputs=video), local_jobs.run(inputs=video)

    assert (first.counts.reused, second.counts.reused) == (0, 700)
    assert local_jobs.rows(second) == local_jobs.rows(first)


def test_a_video_that_changes_between_segments_is_not_offered(local_jobs, tmp_path):
    write_video(video := tmp_path / "long.mp4", 700)
    job_id, status = local_jobs.listed(inputs=video), video.stat()
    local_jobs.runner.run_next(job_id=job_id)
    os.utime(video, ns=(0, 0))
    local_jobs.runner.run_next(job_id=job_id)
    os.utime(video, ns=(status.st_atime_ns, status.st_mtime_ns))
    local_jobs.finish(job_id)

    assert local_jobs.reused(inputs=video) == 0


def test_short_chunks_follow_each_other_in_one_task(local_jobs, monkeypatch):
    monkeypatch.setattr(runner, "SHORT_SECONDS", 600)
    job_id = local_jobs.listed()

    report = local_jobs.runner.run_next(job_id=job_id)

    assert (report.ok, jobs.get(local_jobs.database, job_id).state) == (5, "succeeded")


def test_what_a_cancelled_job_finished_is_reused(local_jobs):
    job_id = local_jobs.listed()
    local_jobs.runner.run_next(job_id=job_id)
    jobs.end(local_jobs.database, job_id, JobState.CANCELLED)

    assert local_jobs.reused() == 1


def test_pages_that_are_deleted_just_before_the_link_are_computed(
    local_jobs, tmp_path, monkeypatch
):
    pages = [np.full((8, 12, 3), level, np.uint8) for level in (1, 2, 3)]
    cv2.imwritemulti(str(tmp_path / "pages.tif"), pages)
    job = {"inputs": tmp_path / "pages.tif", "images": {"pages": "all"}}
    first, finish = local_jobs.run(**job), ReusePlan.finish

    def delete_the_first(*given):
        monkeypatch.setattr(ReusePlan, "finish", finish)
        deletion.delete_job(local_jobs.database, first.id)
        return finish(*given)

    monkeypatch.setattr(ReusePlan, "finish", delete_the_first)
    second = local_jobs.run(**job)

    assert second.counts.reused == 0
    assert [row["outputs"]["mean"][0] for row in local_jobs.rows(second)] == [1, 2, 3]
    assert local_jobs.reused(**job) == 3


def test_deleting_a_job_leaves_the_rows_that_others_share(local_jobs):
    first, second = local_jobs.run(), local_jobs.run()
    rows = local_jobs.rows(first)

    deletion.delete_job(local_jobs.database, first.id)

    assert local_jobs.rows(second) == rows
    third = local_jobs.run()
    deletion.delete_job(local_jobs.database, third.id)
    assert (third.counts.reused, local_jobs.reused()) == (5, 5)


@pytest.mark.parametrize("computed_elsewhere", [False, True])
def test_rows_kept_over_a_retry_are_not_mixed_with_reuse(local_jobs, tmp_path, computed_elsewhere):
    def write(level, second_side):
        pages = [np.full((side, side, 3), level, np.uint8) for side in (8, second_side)]
        cv2.imwritemulti(str(tmp_path / "pages.tif"), pages)

    job = {"inputs": tmp_path / "pages.tif", "images": {"pages": "all"}, "max_megapixels": 0.01}
    write(1, 200)
    first = local_jobs.run(**job)
    assert (first.counts.ok, first.counts.failed) == (1, 1)
    write(2, 8)
    if computed_elsewhere:
        local_jobs.run(**job)

    control.retry(local_jobs.database, first.id, here=True)

    assert local_jobs.finish(first.id).counts.ok == 2
    assert [row["outputs"]["mean"][0] for row in local_jobs.rows(local_jobs.run(**job))] == [2, 2]


def test_a_row_whose_artifact_is_missing_is_computed_again(local_jobs):
    image = skerry.Image("image")
    graph = skerry.Graph([image], {"blurred": ops.median_blur(image)})
    artifact = Path(local_jobs.rows(local_jobs.run(graph))[0]["outputs"]["blurred"]["artifact"])
    artifact.unlink()

    assert local_jobs.reused(graph) == 4
    assert artifact.exists()


def test_reuse_takes_far_fewer_statements_than_rows(local_jobs):
    for number in range(1000):
        (local_jobs.photos / f"more{number}.png").write_bytes(flat(1))
    local_jobs.run()
    job_id, statements = local_jobs.listed(), []
    with local_jobs.database.read() as connection:
        event.listen(connection.engine, "before_cursor_execute", lambda *_: statements.append(1))

    assert local_jobs.finish(job_id).counts.reused == 1005
    assert 0 < len(statements) < 500


def test_run_reports_reuse_and_an_edited_plugin_ends_it(tmp_path):
    write_images(tmp_path / "photos", 2)
    mean_graph().save(tmp_path / "graph.json")

    def closing_line(plugin):
        (tmp_path / "mine.py").write_text(plugin)
        env = os.environ | {"SKERRY_PLUGINS": str(tmp_path / "mine.py")}
        return command("run", tmp_path / "graph.json", tmp_path / "photos", env=env).stderr

    assert "2 ok, 0 failed" in closing_line("A = 1")
    assert "2 ok (2 reused), 0 failed" in closing_line("A = 1")
    assert "2 ok, 0 failed" in closing_line("A = 22")


def test_a_source_is_recorded_in_the_version_that_was_read_and_not_that_was_listed(local_jobs):
    job_id, path = local_jobs.listed(), local_jobs.photos / "00002.png"
    os.utime(path, ns=(5, 7))

    local_jobs.finish(job_id)

    origin = origins.of_source(local_jobs.database, job_id, str(path))
    assert origin.fingerprint.startswith(f"{path.stat().st_size}:7:")
