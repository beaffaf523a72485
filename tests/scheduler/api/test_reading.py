"""Listing jobs, fetching artifacts, and seeing workers and queues."""

import hashlib
import json
from datetime import UTC, datetime, timedelta

import cv2
import pytest
from typer.testing import CliRunner

import skerry
from skerry import cli, ops
from skerry.schema.records import JobState
from skerry.storage.jobs import jobs
from tests.support.api import open_api
from tests.support.photos import write_images
from tests.support.queue import claim, job_with_artifact, names, new_job

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.fixture
def api(tmp_path):
    with open_api(tmp_path) as opened:
        yield opened


def job_at(database, moment, **columns):
    job_id = new_job(database, ["/a.jpg"])
    with database.write() as connection:
        jobs.change(connection, job_id, created_at=moment, **columns)
    return job_id


def three_jobs(database):
    hour = timedelta(hours=1)
    job_at(database, NOON - hour, name="a", state="failed", schedule="nightly")
    job_at(database, NOON, name="b", state="succeeded", device="cuda")
    job_at(database, NOON + hour, name="c")


def test_filters_and_pages_select_the_same_jobs_on_each_database(tmp_path, database_url):
    expected = {
        "": "cba",
        "state=failed&state=queued": "ca",
        "name=b": "b",
        "name=%00": "",
        "device=cpu": "ca",
        "schedule=nightly": "a",
        "since=2026-03-01T12:00:00": "cb",
        "until=2026-03-01T14:00:00%2B02:00": "a",
        "since=2026-03-01&device=cpu&limit=1": "c",
    }
    with open_api(tmp_path, database_url=database_url) as api:
        three_jobs(api.database)
        found = {query: api.http.get(f"/v1/jobs?{query}").json() for query in expected}

        tied = [job_at(api.database, NOON, name="tied") for _ in range(5)]
        paged, params = [], {"name": "tied", "limit": 2}
        while page := api.http.get("/v1/jobs", params=params).json():
            paged += [job["id"] for job in page]
            params["before"] = paged[-1]
            new_job(api.database, ["/a.jpg"], name="tied")  # It must not shift the pages.

    assert {query: "".join(job["name"] for job in found[query]) for query in found} == expected
    assert sorted(paged) == sorted(tied)


def test_the_commands_filter_jobs_and_show_queues_without_a_service(api):
    three_jobs(api.database)
    since = ["--since", "2026-03-01T11:30Z"]

    listed = CliRunner().invoke(cli.app, ["jobs", "--json", "--device", "cpu", *since])
    shown = CliRunner().invoke(cli.app, ["workers"])

    assert [job["name"] for job in json.loads(listed.stdout)] == ["c"]
    assert "0 running, 1 waiting" in shown.stdout


def test_a_queue_counts_only_the_unfinished_work_of_the_service(api):
    job_at(api.database, datetime.now(UTC) - timedelta(hours=1), queue="cuda")
    new_job(api.database, names(1))
    claim(api.database)
    new_job(api.database, names(1), queue=None)
    jobs.end(api.database, new_job(api.database, names(1)), JobState.CANCELLED)

    cpu, cuda = api.http.get("/v1/queues").json()

    keys = ("name", "waiting_jobs", "running_jobs", "waiting_chunks", "running_chunks", "workers")
    assert [cpu[key] for key in keys] == ["cpu", 0, 1, 0, 1, 0]
    assert [cuda[key] for key in keys] == ["cuda", 1, 0, 1, 0, 0]
    assert (cpu["oldest_wait_seconds"], cpu["messages"]) == (None, None)
    assert 3599 < cuda["oldest_wait_seconds"] < 7200


@pytest.mark.parametrize("remote", [False, True])
def test_an_artifact_comes_whole_with_its_media_type(tmp_path, remote):
    data = bytes(range(256)) * 5000
    name = hashlib.sha256(data).hexdigest()
    with open_api(tmp_path, artifacts=f"memory://{tmp_path.name}" if remote else None) as api:
        job_with_artifact(api.database, api.resources.artifacts.put(data, ".png"))

        response = api.http.get(f"/v1/artifacts/{name}.png")
        absent = api.http.get(f"/v1/artifacts/{name}.npy")

    assert response.content == data
    assert response.headers["content-type"] == "image/png"
    assert response.headers["x-content-type-options"] == "nosniff"
    assert "immutable" in response.headers["cache-control"]
    assert absent.status_code == 404


def test_nothing_but_an_artifact_can_be_fetched(api, tmp_path):
    store = tmp_path / "home/artifacts"
    (store / "aa").mkdir(parents=True)
    (tmp_path / "outside").mkdir()
    for path in (store / "aa/aa.png", tmp_path / "outside" / f"{'b' * 64}.png"):
        path.write_text("private")
    (store / "aa" / f"{'a' * 64}.png").symlink_to(path)
    (store / "aa" / f"{'a' * 64}.npy").mkdir()
    (store / "bb").symlink_to(tmp_path / "outside")
    for letter in "ab":
        job_with_artifact(api.database, f"{letter * 64}.png")
    wanted = ["aa.png", "..%2Fskerry.db", f"{'a' * 64}.png", f"{'a' * 64}.npy", path.name, "%00"]

    assert {api.http.get(f"/v1/artifacts/{name}").status_code for name in wanted} == {404}


def test_the_client_fetches_an_output_and_sees_the_worker_that_made_it(service, tmp_path):
    write_images(tmp_path / "photos", 1)
    image = skerry.Image("image")
    graph = skerry.Graph([image], {"small": ops.resize(image, size=(8, 6))})

    with skerry.Client() as client:
        job = client.wait(client.submit(graph, tmp_path / "photos", name=tmp_path.name).id)
        (row,) = client.results(job.id)
        (tmp_path / "small.png").write_bytes(client.artifact(row["outputs"]["small"]))
        listed = client.jobs(5000, state="succeeded", name=tmp_path.name, since=job.created_at)
        (worker,) = client.workers()
        queue = next(queue for queue in client.queues() if queue.name == "skerry.cpu")

    assert cv2.imread(str(tmp_path / "small.png")).shape == (6, 8, 3)
    assert [found.id for found in listed] == [job.id]
    assert (worker.device, queue.workers) == ("cpu", 1)
    assert queue.messages is not None
