import shutil

import jsonschema_rs
import pytest

import skerry
from skerry.schema.job import JobSpec
from skerry.storage.jobs import jobs
from skerry.storage.schedules import schedules
from skerry.tasks.registry import task_names
from tests.client.conftest import client, resources, url  # noqa: F401
from tests.support.tasks import color_detector


def detect(callers, **job):
    return callers.guest.post("/v1/jobs", json={"task": "detect", "inputs": "photos", **job})


def labels_of(callers, job_id):
    return [row["outputs"]["labels"] for row in callers.finish(job_id)]


def test_the_stored_job_has_what_was_asked_beside_what_it_became(folder, callers):
    job = detect(callers, model="best.onnx", options={"threshold": "0.7", "only": "red,no"}).json()

    stored = jobs.spec_of(callers.database, job["id"])

    assert (stored.name, stored.task, stored.model) == ("detect", "detect", f"{folder}/best.onnx")
    assert stored.options == {"threshold": 0.7, "only": ["red", "no"]}
    assert (stored.graph, stored.networks["detector"].model) == (job["graph"], stored.model)
    assert labels_of(callers, job["id"]) == [[], ["red"], ["red"]]


def test_a_job_file_keeps_labels_as_they_are_written(folder):
    (folder / "job.yaml").write_text("task: detect\noptions: {only: [no, 007], labels: a.txt}")

    options = JobSpec.load(folder / "job.yaml").options

    assert options == {"only": ["no", "007"], "labels": f"{folder}/a.txt"}


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"task": "detcet"}, 'did you mean \\"detect\\"'),
        ({"graph": "graph.json"}, "either a `task` or a `graph`"),
        ({"task": None, "graph": "graph.json", "model": "best.onnx"}, "go with a `task`"),
        ({"task": None}, "graph: is missing"),
        ({"model": "best.onnx", "options": {"only": "gren"}}, "green"),
        ({"model": "best.pt"}, "yolo export"),
        ({"model": f"sha256:{'0' * 64}"}, "there is no model"),
        ({"model": "../best.onnx"}, "outside SKERRY_MEDIA_ROOTS"),
        ({"model": "../"}, "outside SKERRY_MEDIA_ROOTS"),
        ({"model": "linked"}, "holds no model"),
        ({"networks": {"detector": "../best.onnx"}}, "outside SKERRY_MEDIA_ROOTS"),
        ({"model": "best.onnx", "options": {"labels": "../a.txt"}}, "outside SKERRY_MEDIA_ROOTS"),
        ({"model": "best.onnx", "options": {"labels": "../b.txt"}}, "outside SKERRY_MEDIA_ROOTS"),
        ({"model": "acme/net"}, "SKERRY_ALLOWED_HOSTS"),
    ],
)
def test_a_wrong_job_is_refused_before_it_is_made(folder, callers, hub, job, message):
    shutil.copy(folder / "best.onnx", folder.parent)
    (folder.parent / "a.txt").write_text("a\nb\nc")
    (folder / "linked").mkdir()
    (folder / "linked/model.onnx").symlink_to(folder.parent / "best.onnx")
    (folder / "linked/config.json").symlink_to(folder.parent / "a.txt")

    answer = detect(callers, **job)

    assert 400 <= answer.status_code < 500
    assert message in answer.text
    assert (callers.owner.get("/v1/jobs").json(), hub.requests) == ([], [])


def test_a_model_that_was_uploaded_is_read_by_its_digest(folder, callers):
    sent = callers.guest.post("/v1/models", content=(folder / "best.onnx").read_bytes())

    job = detect(callers, model=sent.json()["digest"]).json()

    assert labels_of(callers, job["id"]) == [[], ["red"], ["red", "green"]]


@pytest.fixture
def moving_hub(folder, hub, monkeypatch):
    """Each call publishes a new revision of acme/net."""
    monkeypatch.setenv("SKERRY_ALLOWED_HOSTS", "hf://acme")

    def publish(*names):
        color_detector(folder / "next.onnx", names)
        return hub.publish("acme/net", {"model.onnx": folder / "next.onnx"})

    return publish


def test_neither_a_retry_nor_a_repeated_key_changes_model_when_the_hub_does(moving_hub, callers):
    commit, body = moving_hub("a", "b", "c"), {"task": "detect", "model": "acme/net"}
    request = {"json": body | {"inputs": "photos"}, "headers": {"Idempotency-Key": "once"}}
    job = callers.guest.post("/v1/jobs", **request).json()["id"]
    callers.guest.post(f"/v1/jobs/{job}/cancel")
    moving_hub("x", "y", "z")

    again = callers.guest.post("/v1/jobs", **request).json()["id"]
    callers.guest.post(f"/v1/jobs/{job}/retry").raise_for_status()

    assert again == job
    assert commit in jobs.spec_of(callers.database, job).networks["detector"].model
    assert labels_of(callers, job)[1] == ["a"]


def test_a_schedule_keeps_the_model_that_it_was_added_with(moving_hub, callers, monkeypatch):
    commit = moving_hub("a", "b", "c")
    job = {"task": "detect", "model": "acme/net", "options": {"only": "a"}, "inputs": "photos"}
    schedule = {"name": "night", "cron": "0 2 * * *", "job": job}
    callers.guest.post("/v1/schedules", json=schedule).raise_for_status()

    with callers.database.read() as connection:
        stored = schedules.find(connection, "night").spec["job"]

    assert (stored["task"], stored["model"]) == ("detect", "hf://acme/net")
    assert stored["options"] == {"only": ["a"]}
    assert stored["networks"]["detector"]["model"] == f"hf://acme/net@{commit}/model.onnx"

    newer = moving_hub("c", "b", "a")
    monkeypatch.setattr("skerry.worker.models.hub.listings.FRESH_SECONDS", 0)
    change = {"job": {"options": {"threshold": 0.7}}}
    updated = callers.guest.patch("/v1/schedules/night", json=change).raise_for_status().json()
    assert updated["models"]["detector"] == f"hf://acme/net@{commit}/model.onnx"
    assert updated["options"] == {"only": ["a"], "threshold": 0.7}
    change = {"job": {"model": "acme/net"}}
    updated = callers.guest.patch("/v1/schedules/night", json=change).raise_for_status().json()
    assert newer in updated["models"]["detector"]


def test_the_client_sends_a_model_and_labels_that_only_it_sees(tmp_path, client, callers):  # noqa: F811
    model = color_detector(tmp_path / "mine.onnx", names=None)
    (tmp_path / "names.txt").write_text("ruby\njade\nlapis\n")
    options = {"labels": tmp_path / "names.txt"}

    sent = client.submit("detect", "photos", model=model, options=options, quiet=True)
    seen = client.submit("detect", "photos", model="best.onnx", options=options)

    assert jobs.spec_of(callers.database, sent.id).networks["detector"].model.startswith("sha256:")
    assert labels_of(callers, sent.id)[1] == labels_of(callers, seen.id)[1] == ["ruby"]


def test_a_submitter_is_told_what_is_assumed(client, folder, caplog):  # noqa: F811
    color_detector(folder / "bare.onnx", names=None)

    client.submit("detect", "photos", model="bare.onnx")

    here = [each.message for each in caplog.records if each.threadName == "MainThread"]
    assert sum("does not say how to feed it" in message for message in here) == 1


def test_a_job_made_over_http_carries_what_is_assumed(callers, folder):
    model = color_detector(folder / "bare.onnx", names=None)
    body = {"task": "detect", "model": str(model), "inputs": [str(folder / "photos")]}
    confirmed = {"detector": {"color": "rgb", "scale": 1, "mean": 0, "std": 1}}

    job = callers.guest.post("/v1/jobs", json=body).json()
    other = callers.guest.post("/v1/jobs", json=body | {"networks": confirmed}).json()

    [warning] = callers.guest.get(f"/v1/jobs/{job['id']}").json()["warnings"]
    assert warning.startswith(f"detector: {model} does not say how to feed it")
    assert job["warnings"] == [warning]
    assert other["warnings"] == []


def test_the_client_sends_the_model_of_a_block(tmp_path, client, callers):  # noqa: F811
    image = skerry.Image("image")
    found = skerry.tasks.detect(image, model=color_detector(tmp_path / "mine.onnx"))

    job = client.submit(skerry.Graph([image], found), "photos", quiet=True)

    assert labels_of(callers, job.id)[1] == ["red"]


def test_each_task_describes_its_options_as_json_schema(callers):
    described = {task["name"]: task for task in callers.guest.get("/v1/tasks").json()}
    accepts = jsonschema_rs.validator_for(described["detect"]["options"]).is_valid

    assert tuple(described) == task_names()
    assert accepts({"threshold": 0.7, "only": ["person", "car"]})
    assert not accepts({"threshold": 7})
    assert not accepts({"conf": 0.7})
    assert callers.guest.get("/v1/tasks/detect").json() == described["detect"]
    assert callers.guest.get("/v1/tasks/nothing").status_code == 404
