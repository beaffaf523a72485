"""Forms, `wait` and `metadata`, with no worker."""

import json

import pytest

from skerry.storage.jobs import deliveries, jobs
from skerry.storage.queue import control
from tests.support.api import open_api
from tests.support.photos import mean_graph, write_images

GRAPH = mean_graph().to_json()


@pytest.fixture
def api(tmp_path):
    with open_api(tmp_path, allowed_hosts=("127.0.0.1",)) as opened:
        write_images(opened.media / "photos", 1)
        yield opened


def post(api, wait=0, headers=None, **fields):
    photo = next((api.media / "photos").iterdir()).read_bytes()
    files = {"file": ("één.png", photo)}
    return api.http.post(f"/v1/jobs?wait={wait}", data=fields, files=files, headers=headers)


def test_when_time_runs_out_the_job_comes_without_rows_and_is_ready_to_claim(api):
    answer = post(api, 0.01, graph=GRAPH, priority="5", force="true", **{"metadata.user": "7"})

    job = answer.json()
    assert (answer.status_code, answer.headers["location"]) == (201, f"/v1/jobs/{job['id']}")
    assert (job["state"], job["listed"], job["counts"]["sources"]) == ("queued", True, 1)
    assert (job["priority"], job["metadata"], "results" in job) == (5, {"user": "7"}, False)
    assert jobs.spec_of(api.database, job["id"]).inputs[0].endswith("/één.png")


def test_a_form_that_is_sent_again_with_its_key_gives_the_first_job(api):
    job, key = json.dumps({"graph": json.loads(GRAPH)}), {"Idempotency-Key": "order-1"}
    first = post(api, headers=key, job=job).json()
    control.cancel(api.database, first["id"])

    again = post(api, 30, key, job=job).json()

    assert (again["id"], again["state"], again["results"]) == (first["id"], "cancelled", [])


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "graph: is missing"),
        ({"taks": "detect"}, "task"),
        ({"job": "{"}, 'field "job" is not JSON'),
        ({"job": "detect"}, "must be a JSON object"),
        ({"task": ["detect", "embed"]}, "twice"),
        ({"task": "detect", "file": "photo.jpg"}, "file=@photo.jpg"),
        ({"graph": GRAPH, "metadata": json.dumps({"a": "x" * 20_000})}, "16,384 bytes"),
        ({"graph": GRAPH, "wait": 61}, "wait"),
    ],
)
def test_a_wrong_form_is_refused_by_name_and_stores_nothing(api, fields, words):
    answer = post(api, **fields)

    assert (answer.status_code, words in answer.json()["detail"]) == (422, True), answer.text
    assert not list(api.resources.settings.home.glob("artifacts/uploads/??/*"))


def test_a_form_needs_a_token(api):
    assert post(api, headers={"Authorization": "Bearer wrong"}, graph=GRAPH).status_code == 401


def test_metadata_is_echoed_to_the_webhook_and_filters_lists(api):
    def submit(**metadata):
        job = {"graph": json.loads(GRAPH), "inputs": str(api.media / "photos")}
        job |= {"metadata": metadata, "webhook": "http://127.0.0.1/hook"}
        return api.http.post("/v1/jobs", json=job).raise_for_status().json()["id"]

    def listed(*conditions):
        return [
            job["id"] for job in api.http.get("/v1/jobs", params={"metadata": conditions}).json()
        ]

    first, second = submit(user=7, note="a=b é", tags=["x"]), submit(user="7", paid=True)
    control.cancel(api.database, first)

    assert listed("user=7") == [second, first]
    assert (listed("user=7", "paid=true"), listed("note=a=b é")) == ([second], [first])
    assert listed("user=70") == []
    assert api.http.get("/v1/jobs?metadata=user").status_code == 422
    told = json.loads(deliveries.claim(api.database).body)["data"]
    assert told["metadata"] == {"user": 7, "note": "a=b é", "tags": ["x"]}
    assert api.http.delete(f"/v1/jobs/{first}").status_code == 204
