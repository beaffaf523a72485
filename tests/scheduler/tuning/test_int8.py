"""`precision: int8`, in `compile` and in jobs."""

import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sqlalchemy import false, true, update

import skerry
from skerry import ops
from skerry.errors import ModelError
from skerry.scheduler.jobs import planner, submission
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec
from skerry.schema.media_options import MediaOptions
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from skerry.storage.gc import references
from skerry.storage.jobs import jobs
from skerry.storage.queue import calibrations, leases, recovery
from skerry.storage.tables import BlobKind, JobRow
from skerry.worker.backends import Context
from skerry.worker.jobs.pipeline.job_calibration import Abandoned
from skerry.worker.jobs.pipeline.pipelines import Pipelines
from skerry.worker.jobs.reuse import computation_key
from skerry.worker.media.items import Item
from skerry.worker.media.reading import sample_items, spread
from tests.support.models import color_classifier, identity
from tests.support.videos import number_in, write_video

ON_SQLITE = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def flat(*color):
    return np.full((8, 8, 3), color, np.uint8)


def whole_picture():
    image = skerry.Image("image")
    return skerry.Graph([image], {"means": ops.infer("net", image)})


def int8(model, **options):
    return {"net": skerry.Network(model, precision="int8", **options)}


@pytest.fixture
def model(tmp_path):
    return color_classifier(tmp_path / "colors.onnx")


def test_a_network_is_calibrated_on_the_regions_that_it_is_fed(model):
    image, boxes = skerry.Image("image"), skerry.Array("boxes", of="rect")
    graph = skerry.Graph([image, boxes], {"means": ops.infer_list("net", image, boxes)})
    picture = np.hstack([flat(10, 20, 40), flat(250, 250, 250)])
    dark, bright = [(0, 0, 8, 8)], [(8, 0, 8, 8)]

    run = skerry.compile(graph, networks=int8(model), calibration=[(picture, dark)])

    assert_allclose(run(picture, dark)["means"], [[[10, 20, 40]]], atol=0.5)
    assert np.max(run(picture, bright)["means"]) < 45  # Nothing brighter than 40 was seen.
    with pytest.raises(ModelError, match=r'network "net".* got no input from a sample of 1'):
        skerry.compile(graph, networks=int8(model), calibration=[{"image": picture, "boxes": []}])


def test_a_quantized_model_needs_no_samples(model, home):
    skerry.compile(whole_picture(), networks=int8(model), calibration=[flat(0, 90, 200)])
    (quantized,) = home.glob("cache/int8/*/int8.xml")

    run = skerry.compile(whole_picture(), networks=int8(quantized))

    assert_allclose(run(flat(5, 50, 150))["means"], [[5, 50, 150]], atol=2)


@pytest.mark.parametrize(
    ("backend", "fix"), [("openvino", "needs samples"), ("onnxruntime", "only with a quantized")]
)
def test_a_float_model_never_passes_for_int8(model, backend, fix):
    with pytest.raises(ModelError, match=fix):
        skerry.compile(whole_picture(), networks=int8(model, backend=backend))


def test_a_model_that_int8_does_nothing_for_is_refused(tmp_path):
    networks = int8(identity(tmp_path / "same.onnx"))
    with pytest.raises(ModelError, match="none of its layers can compute in int8"):
        skerry.compile(whole_picture(), networks=networks, calibration=[flat(1, 2, 3)])


def test_calibrating_prints_nothing_and_leaves_the_home_folder_alone(model, tmp_path):
    code = f"""
import sys, numpy, skerry
image = skerry.Image("image")
graph = skerry.Graph([image], {{"means": skerry.ops.infer("net", image)}})
networks = {{"net": skerry.Network({model!r}, precision="int8")}}
skerry.compile(graph, networks=networks, calibration=[numpy.ones((8, 8, 3), "uint8")])
assert "Mock" in type(sys.modules["nncf.telemetry.wrapper"].telemetry).__name__
"""
    (user := tmp_path / "user").mkdir()
    kept = {name: os.environ.get(name, "") for name in ("PATH", "PYTHONPATH", "SKERRY_HOME")}

    done = subprocess.run(
        [sys.executable, "-c", code], env={**kept, "HOME": str(user)}, capture_output=True
    )

    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert list(user.iterdir()) == []


def test_a_sample_covers_the_sources_and_the_length_of_a_video(tmp_path):
    write_video(tmp_path / "clip.mp4", 40)

    items = sample_items(str(tmp_path / "clip.mp4"), MediaOptions(), 4)

    assert [number_in(item.image) // 10 for item in items] == [0, 1, 2, 3]
    assert all(sorted(spread(count)) == list(range(count)) for count in range(50))
    assert {number // 200 for number in list(spread(1000))[:8]} == {0, 1, 2, 3, 4}


@pytest.fixture
def site(tmp_path, model, database_url, monkeypatch):
    """A database, with ways to add photos and jobs and to start on a job as a new host does."""
    monkeypatch.setenv("SKERRY_DATABASE_URL", database_url)
    database = Database(Settings.load().database())
    whole_picture().save(tmp_path / "graph.json")
    hosts = (tmp_path / f"host{number}" for number in range(100))

    def photos(folder, *levels):
        (tmp_path / folder).mkdir(exist_ok=True)
        for level in levels:
            cv2.imwrite(str(tmp_path / folder / f"{level}.png"), flat(level, level, level))

    def submit(folder, schedule=None):
        spec = JobSpec(graph="graph.json", inputs=folder, networks=int8(model)).anchored(tmp_path)
        job = submission.submit(database, spec, queue="cpu")
        planner.plan(database, job.id, spec, 60)
        with database.write() as connection:
            connection.execute(update(JobRow).where(JobRow.id == job.id).values(schedule=schedule))
        return job.id

    def claim(job_id):
        return leases.claim(database, "worker", 60, job_id=job_id)

    def start(lease, **more):
        (cache := next(hosts)).mkdir()
        pipelines = Pipelines(database, Context(parse_device("cpu"), 1, cache), ())
        spec = lease.job.spec
        pipeline = pipelines.for_job(lease, spec, **more)
        return SimpleNamespace(
            brightest=pipeline(Item(flat(255, 255, 255)))["means"].max(),
            network=pipeline.networks["net"],
            recipe=computation_key(spec, pipeline),
            calibrated=(cache / "int8").exists(),
        )

    return SimpleNamespace(
        database=database, photos=photos, submit=submit, claim=claim, start=start
    )


def test_one_worker_calibrates_and_every_host_runs_its_model(site, tmp_path):
    site.photos("dark", 10, 20, 40)
    (tmp_path / "dark/broken.png").write_bytes(b"\x89PNG\r\n\x1a\nnot a picture")
    job_id = site.submit("dark")
    first, second = site.claim(job_id), site.claim(job_id)
    waited, notices = threading.Event(), set()

    def note_notice(*_):
        with site.database.read() as connection:
            notices.add(jobs.lock_active(connection, job_id).notice)

    with pytest.raises(Abandoned):  # It only waits, until it is stopped.
        site.start(second, stopped=lambda: waited.is_set() or waited.set())
    leader, follower = site.start(first, note=note_notice), site.start(second)

    assert (leader.calibrated, follower.calibrated) == (True, False)
    assert leader.brightest == follower.brightest == pytest.approx(40, abs=5)
    job = jobs.get(site.database, job_id)
    assert leader.network == follower.network == job.networks["net"].model_dump()
    assert leader.network["precision"] == "int8"
    assert leader.network["calibration"] != leader.network["digest"]
    assert any("calibrating" in notice for notice in notices if notice)


@ON_SQLITE
def test_a_calibration_serves_the_same_data_and_the_same_schedule_but_no_other(site):
    site.photos("dark", 10, 20, 30, 40)
    site.photos("bright", 150, 160, 170, 180)
    first = site.start(site.claim(site.submit("dark", "nightly")))
    site.photos("dark", 50)

    grown = site.start(site.claim(site.submit("dark")))
    next_run = site.start(site.claim(site.submit("bright", "nightly")))
    other = site.start(site.claim(site.submit("bright")))
    site.photos("dark", *range(60, 70))
    outgrown = site.start(site.claim(site.submit("dark")))

    assert [run.calibrated for run in (grown, next_run, other, outgrown)] == [0, 0, 1, 1]
    assert first.recipe == grown.recipe == next_run.recipe
    assert len({first.recipe, other.recipe, outgrown.recipe}) == 3


@ON_SQLITE
def test_a_file_that_killed_the_calibrating_worker_is_passed_over(site):
    site.photos("photos", 10, 20, 90)
    lease = site.claim(job_id := site.submit("photos"))
    brightest = recovery.item_key(2, -1)
    recovery.report_death(site.database, job_id, lease.chunk_id, lease.token, brightest, "crashed")

    assert site.start(site.claim(job_id)).brightest == pytest.approx(20, abs=3)


def test_gc_keeps_a_calibration_as_long_as_its_job(site):
    site.photos("photos", 10)
    site.start(site.claim(job_id := site.submit("photos")))
    (stored,) = calibrations.of_job(site.database, job_id)
    parts = set(stored.models["net"]["files"].values())

    assert parts <= set(references.held(site.database, BlobKind.FILE, false()))
    assert len(parts - set(references.held(site.database, BlobKind.FILE, true()))) == 2
