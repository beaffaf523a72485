"""A job runs on the chosen items of earlier jobs."""

import pytest

from skerry.errors import JobError
from skerry.schema.job import JobSpec
from tests.support.in_process import LocalJobs
from tests.support.videos import write_video


@pytest.fixture
def local_jobs(tmp_path):
    made = LocalJobs(tmp_path)
    yield made
    made.database.close()


@pytest.fixture
def first(local_jobs, tmp_path):
    """Five frames of a video, of which three are on the left, and a photo on the right."""
    write_video(tmp_path / "v.mp4", 40)
    photo = min(local_jobs.photos.iterdir())
    lines = [f"v.mp4,{n},{'left' if n % 2 else 'right'}" for n in (2, 3, 17, 30, 39)]
    (tmp_path / "m.csv").write_text("\n".join(["path,frame,side", *lines, f"{photo},0,right"]))
    return local_jobs.run(inputs=tmp_path / "m.csv")


def items(local_jobs, job):
    return [
        (row["source"], row["frame"], row["columns"], row["outputs"])
        for row in local_jobs.rows(job)
    ]


def test_only_the_chosen_frames_run_each_with_its_columns(local_jobs, first):
    second = local_jobs.run(inputs=[{"job": first.id, "where": {"side": "left"}}])

    assert [item[1] for item in items(local_jobs, second)] == [3, 17, 39]
    assert all(item in items(local_jobs, first) for item in items(local_jobs, second))


def test_selections_of_one_video_are_joined(local_jobs, first):
    both = [{"job": first.id, "where": {"side": side}} for side in ("left", "right")]

    assert items(local_jobs, local_jobs.run(inputs=both)) == items(local_jobs, first)


def test_an_empty_selection_succeeds(local_jobs, first):
    job = local_jobs.run(inputs={"job": first.id, "where": {"side": "top"}})

    assert (job.state, job.counts.sources) == ("succeeded", 0)


def test_a_selection_that_cannot_be_made_is_refused(local_jobs):
    done, waiting = local_jobs.run().id, local_jobs.listed()

    for wanted, problem in [
        ({"job": "absent"}, "there is no job"),
        ({"job": waiting}, "is still queued"),
        ({"job": done, "label": "face"}, "has the role labels"),
        ({"job": done, "where": {"side": "left"}}, "has no column"),
        ({"job": done, "lable": "face"}, "label"),
    ]:
        with pytest.raises(JobError, match=problem):
            local_jobs.listed(inputs=[wanted])


def test_a_job_file_keeps_ids_and_values_as_text(tmp_path):
    (path := tmp_path / "job.yaml").write_text(
        "task: classify\n"
        "inputs: [{job: 2345678923, label: face, min_score: 0.5, where: {camera: 007}}, more]\n"
        "export: {to: out, format: CSV, where: {camera: 010}}\n"
    )

    spec = JobSpec.load(path)

    (chained,) = spec.from_jobs
    assert (chained.job, chained.label, chained.min_score) == ("2345678923", ["face"], 0.5)
    assert (chained.where, spec.export.where) == ({"camera": ["007"]}, {"camera": ["010"]})
    assert (spec.inputs, spec.export.to) == ((str(tmp_path / "more"),), str(tmp_path / "out"))
    assert JobSpec.parse(spec.model_dump(mode="json", exclude_defaults=True)) == spec


def test_a_tasks_csv_runs_each_of_its_frames_once(local_jobs, tmp_path):
    write_video(tmp_path / "v.mp4", 40)
    (tmp_path / "m.csv").write_text(
        "source,frame,time,label,score,x,y,width,height,image_width,image_height,status,error,side\n"
        "v.mp4,3,0.1,cat,0.9,1,1,5,5,64,48,ok,,left\n"
        "v.mp4,3,0.1,dog,0.7,9,9,5,5,64,48,ok,,left\n"
        "v.mp4,17,0.7,cat,0.8,1,1,5,5,64,48,ok,,right\n"
    )

    rows = local_jobs.rows(local_jobs.run(inputs=tmp_path / "m.csv"))

    assert [(row["frame"], row["columns"]["side"]) for row in rows] == [(3, "left"), (17, "right")]
    assert "label" not in rows[0]["columns"]
