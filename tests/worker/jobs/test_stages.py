import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import count
from operator import itemgetter

import cv2
import numpy as np
import pytest
from PIL import Image
from sqlalchemy import func, select

import skerry
from skerry import ops
from skerry.schema.devices import parse_device
from skerry.schema.settings import Settings
from skerry.storage.gc import deletion
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, control, leases, recovery
from skerry.storage.results import stage_values
from skerry.storage.results.result_rows import NewResult, Provenance
from skerry.storage.tables import ChunkRow, ValueLinkRow, ValuePageRow, ValueSetRow
from skerry.worker.jobs import commit, runner
from skerry.worker.jobs.stages import reading, routes
from tests.support import staged
from tests.support.in_process import LocalJobs
from tests.support.staged import Calls, counted, counting_graph
from tests.support.videos import packet_spans, picture, textured, write_video
from tests.system.chaos.workload import tracking_graph

FRAMES = list(range(250))  # Three segments.


class Site(LocalJobs):
    def outputs(self, job):
        return [row["outputs"] for row in self.rows(job)]

    def chunks(self, job_id):
        query = select(ChunkRow).filter_by(job_id=job_id).order_by(ChunkRow.id)
        with self.database.read() as connection:
            return [((c.segment or {}).get("stage"), c.state) for c in connection.execute(query)]

    def report_death(self, job_id, what="0:100"):
        with self.database.read() as connection:
            chunk = connection.execute(select(ChunkRow).filter_by(state="running")).one()
        recovery.report_death(self.database, job_id, chunk.id, chunk.token, what, "crashed")

    def stored(self):
        tables = (ValueSetRow, ValueLinkRow, ValuePageRow)
        with self.database.read() as connection:
            return [connection.scalar(select(func.count()).select_from(t)) for t in tables]

    def first_set(self):
        with self.database.read() as connection:
            return connection.execute(select(ValueSetRow).order_by(ValueSetRow.id)).first()

    def step(self, job_id, times=1):
        for _ in range(times):
            assert self.runner.run_next(job_id=job_id)


@pytest.fixture(scope="module")
def _video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "long.mp4", len(FRAMES), size=(64, 48))


@pytest.fixture
def video(_video, tmp_path):
    return shutil.copy(_video, tmp_path / "long.mp4")


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(Calls, "seen", [])
    monkeypatch.setattr(Calls, "hooks", {})
    monkeypatch.setattr(runner, "SHORT_SECONDS", 0)  # One chunk at each step.
    monkeypatch.setattr(stage_values, "PAGE_BYTES", 2000)
    monkeypatch.setattr(routes, "TRACKING_SECONDS", 0)
    made = Site(tmp_path)
    yield made
    made.database.close()


@pytest.fixture
def on_both(database_url, monkeypatch, request):
    monkeypatch.setenv("SKERRY_DATABASE_URL", database_url)
    return request.getfixturevalue("site")


def once(step, number, action):
    Calls.hooks[step, number] = lambda: (Calls.hooks.clear(), action())


def fail():
    raise ValueError("no luck")


def test_segments_in_any_order_give_the_rows_of_one_pass(on_both, video):
    site = on_both
    job_id = site.listed(counting_graph(), inputs=video)
    site.step(job_id)
    first = leases.claim(site.database, "slow", 60, job_id=job_id)
    site.step(job_id, 2)

    assert site.runner.run_next(job_id=job_id) is None
    assert site.chunks(job_id)[1:] == [
        ("ordered", "waiting"),
        *(("pure", "running"), ("pure", "done"), ("pure", "done")),
    ]
    early = jobs.get(site.database, job_id)
    assert (early.counts.ok, early.counts.sources_done, round(early.progress, 1)) == (0, 0, 0.6)

    leases.give_back(site.database, first)
    assert site.outputs(site.finish(job_id)) == counted(FRAMES)
    assert Calls.of("read") == FRAMES[120:] + FRAMES[:120]


def with_segments_taken(site, monkeypatch, graph, video, last, worker="slow"):
    """The job, after its first segment has run, and leases on the last ones."""
    monkeypatch.setattr(routes, "TRACKING_SECONDS", 60)
    monkeypatch.setattr(reading, "PATIENCE_SECONDS", 0)
    job_id = site.listed(graph, inputs=video)
    site.step(job_id)
    taken = [leases.claim(site.database, worker, 60, job_id=job_id) for _ in range(3)]
    for lease in taken[:-last]:
        leases.give_back(site.database, lease)
    site.step(job_id)
    return job_id, taken[-last:]


@pytest.mark.parametrize(("render_by", "longest_plan"), [(None, 4000), (2, 0)])
def test_the_ordered_stage_follows_the_segments_that_others_run(
    on_both, video, monkeypatch, render_by, longest_plan
):
    monkeypatch.setattr("skerry.worker.media.video.reading._LONGEST", longest_plan)
    site, graph = on_both, counting_graph(render_by=render_by)
    job_id, taken = with_segments_taken(site, monkeypatch, graph, video, 2)

    def another_worker_ends_the_pure_stage():
        with closing(other.database):
            for lease in reversed(taken):
                leases.give_back(site.database, lease)
                assert other.run_next(job_id=job_id)
        assert ("render", "pending") not in site.chunks(job_id)

    other = runner.Runner(Settings.load(), "other", parse_device("cpu"), 1)
    once("sum", 119, another_worker_ends_the_pure_stage)
    outputs = site.outputs(site.finish(job_id))

    plain = itemgetter("number", "total", "next")
    assert [*map(plain, outputs)] == [*map(plain, counted(FRAMES))]
    assert Calls.of("read") == FRAMES[:120] + FRAMES[240:] + FRAMES[120:240]
    assert Calls.of("sum") == FRAMES


def test_a_follower_whose_next_segment_has_no_worker_waits_for_the_stages_end(
    on_both, video, monkeypatch
):
    site = on_both
    job_id, (last,) = with_segments_taken(site, monkeypatch, counting_graph(), video, 1)

    site.step(job_id, 2)

    assert (Calls.of("read"), Calls.of("sum")) == (FRAMES[:240], FRAMES[:120])
    assert ("ordered", "waiting") in site.chunks(job_id)
    leases.give_back(site.database, last)
    assert site.outputs(site.finish(job_id)) == counted(FRAMES)


def test_a_follower_waits_no_longer_than_its_lead_for_a_slow_worker(site, video, monkeypatch):
    job_id, _ = with_segments_taken(site, monkeypatch, counting_graph(), video, 2)
    monkeypatch.setattr(reading, "monotonic", count(step=60 * 100).__next__)

    site.step(job_id)

    assert Calls.of("sum") == FRAMES[:120]
    assert ("ordered", "waiting") in site.chunks(job_id)


def test_a_lone_worker_that_has_claimed_ahead_starts_no_follower(site, video, monkeypatch):
    job_id, _ = with_segments_taken(site, monkeypatch, counting_graph(), video, 2, site.runner.name)

    assert ("ordered", "waiting") in site.chunks(job_id)


def test_a_follower_learns_of_a_fault_that_is_met_after_it_began(site, video, monkeypatch):
    job_id, taken = with_segments_taken(site, monkeypatch, counting_graph(), video, 2)

    def the_other_segments_fail():
        fault = NewResult(str(video), -1, 4.8, error="damaged")
        outcome = commits.Outcome([fault], Provenance("graph", None, "cpu", "", {}, {}), 1, 0)
        for lease in taken:
            commits.commit(site.database, lease, replace(outcome, as_values=True))

    once("sum", 119, the_other_segments_fail)
    rows = site.rows(site.finish(job_id))

    assert [row["outputs"] for row in rows if row["outputs"]] == counted(FRAMES[:120])
    assert [row["error"] for row in rows if row["error"]] == ["damaged"]


def test_a_video_that_is_erased_under_a_follower_counts_as_one_source(site, video, monkeypatch):
    job_id, taken = with_segments_taken(site, monkeypatch, counting_graph(render_by=2), video, 2)
    with site.database.write() as connection:
        stage_values.erase(connection, [taken[0].job.key])
    for lease in taken:
        leases.give_back(site.database, lease)

    job = site.finish(job_id)

    assert (job.counts.sources_done, job.counts.ok, job.counts.failed) == (1, 0, 1)


def test_a_stage_that_is_short_beside_a_segment_does_not_start_early(site, video, monkeypatch):
    monkeypatch.setattr(routes, "TRACKING_SECONDS", 1e-9)
    job_id = site.listed(counting_graph(), inputs=video)
    site.step(job_id)
    leases.claim(site.database, "slow", 60, job_id=job_id)

    site.step(job_id)

    assert ("ordered", "waiting") in site.chunks(job_id)
    assert not Calls.of("sum")


def test_four_runners_at_once_give_the_rows_ids_and_events_of_one(site, tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "TRACKING_SECONDS", 60)
    video = write_video(tmp_path / "four.mp4", 400, draw=lambda n, *size: picture(n % 256, *size))
    graph = tracking_graph(rendered=False)
    alone = site.rows(site.run(graph, inputs=video))
    job_id = site.listed(graph, inputs=video, force=True)
    site.step(job_id)
    assert site.chunks(job_id).count(("pure", "pending")) == 4

    runners = [runner.Runner(Settings.load(), f"w{n}", parse_device("cpu"), 1) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda each: each.run_next(job_id=job_id), runners))
    for each in runners:
        each.database.close()

    compared = itemgetter("frame", "time", "outputs", "detections", "events")
    assert [*map(compared, site.rows(site.finish(job_id)))] == [*map(compared, alone)]
    kinds = {event["kind"] for row in alone for event in row["events"]}
    assert kinds == {"forward", "backward", "enter", "leave"}


def test_each_stage_is_reused_until_something_before_it_changes(on_both, video):
    site = on_both

    def calls(**graph):
        Calls.seen.clear()
        job = site.run(counting_graph(**graph), inputs=video)
        by = graph["render_by"]
        assert site.outputs(job) == [
            row | {"both": [row["number"] * by, row["total"]]}
            for row in counted(FRAMES, graph.get("start", 0))
        ]
        return [len(Calls.of(step)) for step in ("read", "sum", "render")]

    assert calls(render_by=1) == [250, 250, 250]
    assert calls(render_by=1) == [0, 0, 0]
    assert calls(render_by=2) == [0, 0, 250]
    assert calls(render_by=2, start=7) == [0, 250, 250]


def test_values_are_not_reused_by_force_for_another_file_or_at_another_sampling(site, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", 12)
    site.run(counting_graph(), inputs=clip)

    assert site.outputs(site.run(counting_graph(1), inputs=clip)) == counted(FRAMES[:12], 1)
    assert len(Calls.of("read")) == 12
    site.run(counting_graph(2), inputs=clip, force=True)
    assert len(Calls.of("read")) == 24
    sampled = site.run(counting_graph(), inputs=clip, video={"every": 4, "start": 0.1})
    assert site.outputs(sampled) == counted([4, 8])
    write_video(clip, 5, draw=lambda number, *size: picture(number + 50, *size))
    assert site.outputs(site.run(counting_graph(3), inputs=clip)) == counted(FRAMES[50:55], 3)


def test_a_column_that_only_the_ordered_stage_reads_runs_no_pure_node_again(site, tmp_path):
    write_video(tmp_path / "clip.mp4", 9)
    image, extra = skerry.Image("image"), skerry.Opaque("extra", of="int")
    outputs = {"number": staged.read_number(image), "total": staged.running_sum(extra)}
    graph, values = skerry.Graph([image, extra], outputs), {"extra": {"column": "extra"}}

    for amount in (1, 5):
        (tmp_path / "list.csv").write_text(f"path,extra\nclip.mp4,{amount}\n")
        job = site.run(graph, inputs=tmp_path / "list.csv", values=values)
        assert site.outputs(job)[-1] == {"number": 8, "total": 9 * amount}
    assert len(Calls.of("read")) == 9


def test_only_the_frames_that_a_manifest_names_are_run(site, video, tmp_path):
    (tmp_path / "list.csv").write_text("path,frame\nlong.mp4,200\nlong.mp4,3\nlong.mp4,130\n")

    job = site.run(counting_graph(), inputs=tmp_path / "list.csv")

    assert site.outputs(job) == counted([3, 130, 200])


def test_photos_start_afresh_and_need_no_more_chunks_while_pages_are_frames(site, tmp_path):
    (folder := tmp_path / "stills").mkdir()
    for number in (3, 4):
        cv2.imwrite(str(folder / f"{number}.png"), picture(number))
    job = site.run(counting_graph(), inputs=folder)

    assert site.outputs(job) == counted([3]) + counted([4])
    assert {stage for stage, _ in site.chunks(job.id)} == {None}
    assert site.stored() == [0, 0, 0]

    first, *rest = (Image.fromarray(picture(number, 32, 24)) for number in range(70))
    first.save(tmp_path / "pages.tiff", save_all=True, append_images=rest)
    paged = site.run(counting_graph(), inputs=tmp_path / "pages.tiff")
    assert site.outputs(paged) == counted(FRAMES[:70])


def test_a_node_that_keeps_pixels_decodes_the_source_itself(site, video):
    image = skerry.Image("image")
    graph = skerry.Graph([image], {"step": staged.change(image)})

    job = site.run(graph, inputs=video, video={"every": 2})

    assert site.outputs(job) == [{"step": 0}] + [{"step": 2}] * 124
    assert [stage for stage, _ in site.chunks(job.id)] == [None, "ordered"]


def test_motion_gates_a_detector_which_still_runs_by_segment(site, tmp_path):
    def scene(number, width, height):
        return picture(255 if 140 <= number < 143 else 0, width, height)

    image = skerry.Image("image")
    moving = ops.count_nonzero(ops.subtract_background(image, shadows=False)) > 50
    with skerry.when(moving):
        number = staged.read_number(image)
    clip = write_video(tmp_path / "clip.mp4", 160, size=(64, 48), draw=scene, options={"qp": "0"})

    job = site.run(skerry.Graph([image], {"number": number}), inputs=clip)

    found = {row["frame"]: row["outputs"]["number"] for row in site.rows(job)}
    assert {n: v for n, v in found.items() if v is not None} == {0: 0, 140: 255, 141: 255, 142: 255}
    assert len(Calls.of("read")) == 4
    assert [stage for stage, _ in site.chunks(job.id)] == [None, "render", "render", "ordered"]


@pytest.mark.parametrize("step", ["read", "sum", "render"])
def test_after_a_death_only_the_missing_rows_are_written(site, video, monkeypatch, step):
    monkeypatch.setattr(commit, "MOST_VALUES", 60)
    once(step, 100, sys.exit)
    job_id = site.listed(counting_graph(render_by=1 if step == "render" else None), inputs=video)
    with pytest.raises(SystemExit):
        site.finish(job_id)
    site.report_death(job_id)
    assert (jobs.get(site.database, job_id).counts.ok > 0) == (step != "read")
    Calls.seen.clear()

    outputs = site.outputs(site.finish(job_id))

    assert [row | {"both": 0} for row in outputs] == [row | {"both": 0} for row in counted(FRAMES)]
    assert (Calls.of(step)[0] == 0) == (step == "sum")  # Only state is replayed.


def test_a_frame_that_kills_the_ordered_stage_twice_fails_alone(site, tmp_path):
    job_id = site.listed(counting_graph(), inputs=write_video(tmp_path / "clip.mp4", 9))
    Calls.hooks["sum", 4] = sys.exit
    for _ in range(2):
        with pytest.raises(SystemExit):
            site.finish(job_id)
        site.report_death(job_id, "0:4")

    rows = site.rows(site.finish(job_id))

    assert rows[4]["error"].endswith("the process crashed, in 2 tries")
    assert rows[8]["outputs"]["total"] == sum(range(9)) - 4


def test_only_deaths_in_a_stage_that_has_never_worked_stop_the_job(site, video):
    def die(times):
        for frame in range(times):
            leases.claim(site.database, "doomed", 60, job_id=job_id)
            site.report_death(job_id, f"0:{frame}")
        return jobs.get(site.database, job_id).state

    job_id = site.listed(counting_graph(), inputs=video)
    site.step(job_id, 2)
    assert die(15) == "running"
    site.step(job_id, 2)
    assert die(11) == "running"
    assert die(1) == "failed"


def test_an_ordered_chunk_that_gives_way_keeps_back_what_it_has_not_looked_ahead_for(
    site, video, tmp_path
):
    site.runner.giving_way._pause_file = pause = tmp_path / "paused"
    once("sum", 100, pause.touch)
    job_id = site.listed(counting_graph(), inputs=video)
    site.step(job_id, 5)

    assert jobs.get(site.database, job_id).counts.ok == 100
    pause.unlink()
    assert site.outputs(site.finish(job_id)) == counted(FRAMES)


def test_a_cancelled_job_goes_on_with_the_values_that_it_has(site, video):
    job_id = site.listed(counting_graph(), inputs=video)
    site.step(job_id, 3)
    before = control.cancel(site.database, job_id).progress

    assert control.retry(site.database, job_id, here=True).progress == pytest.approx(before)
    assert site.outputs(site.finish(job_id)) == counted(FRAMES)
    assert Calls.of("read") == FRAMES


@pytest.mark.parametrize("step", ["read", "sum"])
def test_a_failed_frame_is_not_observed_and_a_retry_corrects_the_later_rows(on_both, video, step):
    site = on_both
    once(step, 10, fail)
    job = site.run(counting_graph(), inputs=video)

    rows = site.rows(job)
    assert (job.counts.failed, "no luck" in rows[10]["error"]) == (1, True)
    assert rows[9]["outputs"]["next"] is None
    assert rows[11]["outputs"]["total"] == sum(range(12)) - 10

    control.retry(site.database, job.id, here=True)
    assert site.outputs(site.finish(job.id)) == counted(FRAMES)
    assert site.stored()[:2] == [1, 1]
    assert len(Calls.of("read")) == (251 if step == "read" else 250)


@pytest.mark.parametrize("render_by", [None, 1])
def test_state_goes_on_after_a_damaged_stretch(site, tmp_path, render_by):
    data = bytearray(write_video(tmp_path / "clip.mp4", 40, draw=textured).read_bytes())
    start, size = packet_spans(bytes(data))[14]
    data[start : start + size] = bytes(size)
    (tmp_path / "clip.mp4").write_bytes(data)
    image = skerry.Image("image")
    plain = skerry.Graph([image], {"number": staged.read_number(image)})
    fault, *readable = site.rows(site.run(plain, inputs=tmp_path / "clip.mp4"))

    job = site.run(counting_graph(render_by=render_by), inputs=tmp_path / "clip.mp4")

    failed, *rows = site.rows(job)
    assert [failed[key] for key in ("frame", "time", "error")] == [
        -1,
        fault["time"],
        fault["error"],
    ]
    expected = counted([row["frame"] for row in readable])
    assert [row["outputs"]["total"] for row in rows] == [row["total"] for row in expected]
    assert 20 < len(rows) < 40

    Calls.seen.clear()
    stored = site.stored()
    control.retry(site.database, job.id, here=True)
    assert site.outputs(site.finish(job.id)) == [row["outputs"] for row in (failed, *rows)]
    assert site.stored() == stored
    moved = site.run(counting_graph(5), inputs=tmp_path / "clip.mp4")
    assert site.outputs(moved)[-1]["total"] == expected[-1]["total"] + 5
    assert (moved.counts.failed, Calls.of("read")) == (1, [])


def test_a_mended_video_keeps_no_value_and_is_left_alone_by_the_next_retry(site, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", 9)
    (tmp_path / "broken.mp4").write_text("no video")
    once("read", 4, fail)
    job = site.run(counting_graph(), inputs=[clip, tmp_path / "broken.mp4"])
    write_video(clip, 5, draw=lambda number, *size: picture(number + 50, *size))

    for sums in (FRAMES[50:55], []):
        Calls.seen.clear()
        control.retry(site.database, job.id, here=True)
        assert [*filter(None, site.outputs(site.finish(job.id)))] == counted(FRAMES[50:55])
        assert Calls.of("sum") == sums


def test_progress_moves_within_a_segment_and_counts_no_frame_twice(on_both, tmp_path, monkeypatch):
    site, seen = on_both, []
    monkeypatch.setattr(commit, "CHECKPOINT_SECONDS", -1)
    job_id = site.listed(counting_graph(), inputs=write_video(tmp_path / "clip.mp4", 20))
    site.step(job_id)
    once("read", 10, sys.exit)
    with pytest.raises(SystemExit):
        site.step(job_id)
    site.report_death(job_id, "0:10")
    stored = len(list(stage_values.records(site.database, site.first_set())))
    seen.append(jobs.get(site.database, job_id).progress)
    site.step(job_id)
    seen.append(jobs.get(site.database, job_id).progress)

    assert 0 < stored < 20
    assert seen == pytest.approx([stored / 21, 20 / 21], abs=1e-3)
    assert site.outputs(site.finish(job_id)) == counted(FRAMES[:20])


def test_values_never_meet_the_pixels_of_a_file_that_has_changed(site, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", 9)
    job_id = site.listed(counting_graph(render_by=1), inputs=clip)
    site.step(job_id, 3)
    write_video(clip, 9, draw=textured)

    (row,) = site.rows(site.finish(job_id))

    assert row["error"].endswith("it changed during the job")


def test_values_last_as_long_as_a_job_has_them_or_their_rows(on_both, video, monkeypatch):
    site = on_both
    monkeypatch.setattr(stage_values, "PAGES_AT_ONCE", 2)
    first, reusing = (site.run(counting_graph(), inputs=video) for _ in range(2))

    deletion.delete_job(site.database, first.id)
    moved = site.run(counting_graph(1), inputs=video)
    assert (site.outputs(moved), len(Calls.of("read"))) == (counted(FRAMES, 1), 250)

    for job in (reusing, moved):
        deletion.delete_job(site.database, job.id)
    assert site.stored() == [0, 0, 0]


def test_a_stateful_function_gets_plain_data_as_it_was_made(site, tmp_path):
    @skerry.function
    def measure(image: np.ndarray) -> dict:
        return {1: (2, 3.5), "nan": float("nan"), "row": np.float32([[0.1, 2]]), "tuple": b"x"}

    @skerry.function(stateful=True)
    class Describe:
        def __init__(self, *, prefix: str):
            self.prefix, self.count = prefix, 0

        def __call__(self, measured: dict, *, stamp: skerry.Stamp) -> str:
            self.count += 1
            return f"{self.prefix}{self.count} {tuple(stamp)} {measured}"

    image = skerry.Image("image")
    graph = skerry.Graph([image], {"text": Describe(prefix="#")(measure(image))})

    job = site.run(graph, inputs=write_video(tmp_path / "clip.mp4", 3))

    assert site.outputs(job)[2]["text"] == f"#3 (2, 0.08, (128, 96)) {measure(None)}"
