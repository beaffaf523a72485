import json
from datetime import date

import pytest
from typer.testing import CliRunner

from skerry.cli import app
from skerry.errors import ConflictError, JobError, NotFoundError
from skerry.storage.jobs import jobs
from tests.support.photos import mean_graph, write_images
from tests.support.web import web  # noqa: F401


@pytest.fixture(autouse=True)
def _allow_loopback(home, monkeypatch):
    monkeypatch.setenv("SKERRY_ALLOWED_HOSTS", "127.0.0.1")


@pytest.fixture
def cams(client, tmp_path):
    for day in ("2026-03-01", "2026-03-02"):
        write_images(tmp_path / "shared" / day, 1)
    client.datasets.add("cams", tmp_path / "shared/{date}", exclude="*.tmp")
    return tmp_path / "shared"


def test_the_api_runs_a_day_of_a_dataset(http, resources, cams):
    job = {"graph": json.loads(mean_graph().to_json()), "dataset": "cams", "exclude": "x*"}

    answer = http.post("/v1/jobs", json=job | {"day": "2026-03-02"})

    assert answer.status_code == 201
    spec = jobs.spec_of(resources.database, answer.json()["id"])
    assert (spec.inputs, spec.exclude) == ((f"{cams}/2026-03-02",), ("x*", "*.tmp"))
    assert http.post("/v1/jobs", json=job).json()["field"] == "day"


def test_the_clients_dataset_replaces_the_jobs_inputs_and_counts_for_its_key(
    client, resources, cams
):
    job = {"graph": mean_graph(), "inputs": ["elsewhere"]}

    def submit(day):
        return client.submit(job, dataset="cams", day=day, idempotency_key="once").id

    first = submit(date(2026, 3, 1))

    assert jobs.spec_of(resources.database, first).inputs == (f"{cams}/2026-03-01",)
    assert submit("2026-03-01") == first
    with pytest.raises(ConflictError):
        submit("2026-03-02")


@pytest.mark.parametrize(
    ("keys", "error", "reason"),
    [
        ({"dataset": "cam"}, NotFoundError, "cams"),
        ({"dataset": "cams", "inputs": "a.jpg"}, JobError, "either"),
        ({"day": "2026-03-01", "inputs": "a.jpg"}, JobError, "goes with"),
        ({"dataset": "cams", "day": "yesterday"}, JobError, "such as 2026"),
    ],
)
def test_what_is_unclear_is_refused(client, cams, keys, error, reason):
    with pytest.raises(error, match=reason):
        client.submit(mean_graph(), **keys)


def test_the_command_submits_a_dataset_whose_secret_it_is_not_shown(
    client,
    resources,
    url,
    cams,
    web,  # noqa: F811
    monkeypatch,
):
    monkeypatch.setenv("SKERRY_URL", url)
    signed = web.put("a.png", (cams / "2026-03-01/00000.png").read_bytes()) + "?sig=sesame"
    client.datasets.add("signed", signed)
    mean_graph().save(cams / "graph.json")

    said = CliRunner().invoke(app, ["submit", str(cams / "graph.json"), "--dataset", "signed"])

    assert jobs.spec_of(resources.database, said.stdout.split()[0]).inputs == (signed,)
