"""The commands with no service, and the routes' answers to bad input."""

import json
import re

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from skerry.cli import app
from skerry.client import Client
from skerry.errors import ConflictError, UsageError
from skerry.scheduler.api.app import create_app
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.api.tokens import ensure_a_token
from skerry.schema.settings import Settings
from tests.support.photos import mean_graph


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work/cams").mkdir(parents=True)
    (tmp_path / "work/mean.json").write_text(mean_graph().to_json())
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


def command(line, *more):
    return CliRunner().invoke(app, [*line.split(), *more], catch_exceptions=False).stdout


def test_a_schedule_is_added_backfilled_replaced_and_removed_with_no_service(folder):
    command("dataset add cams cams/{date:%Y/%m/%d}")
    added = command("schedule add night mean.json --dataset cams --cron @daily --tz asia/tokyo")
    command("schedule backfill night 2024-02-28 2024-03-01")
    command("schedule add night mean.json --dataset cams --replace --cron", "0 3 * * *")
    command("schedule pause night")

    assert re.search(rf"00:00:00 JST +(\d+)-(\d+)-(\d+) +{folder}/cams/\1/\2/\3", added)
    shown = json.loads(command("schedule show night --json"))
    assert (shown["cron"], shown["paused"]) == ("0 3 * * *", True)
    assert [run["day"] for run in shown["runs"]] == ["2024-03-01", "2024-02-29", "2024-02-28"]
    assert (shown["tz"], {run["state"] for run in shown["runs"]}) == ("Asia/Tokyo", {"waiting"})
    assert "held until the schedule is resumed" in command("schedule show night")
    assert "paused" in command("schedule list")
    with pytest.raises(ConflictError, match="schedule remove night"):
        command("dataset remove cams")
    with pytest.raises(UsageError, match="say --day"):
        command("run mean.json --dataset cams")
    with pytest.raises(UsageError, match=f"nothing matches {folder}/cams/2024/02/29"):
        command("run mean.json --dataset cams --day 2024-02-29")
    command("schedule remove night")
    command("dataset remove cams")
    assert json.loads(command("dataset list --json")) == []


def test_a_faulty_input_is_not_also_reported_as_no_input():
    with pytest.raises(UsageError, match=r"^inputs.0: .* is no template; write [^;]*$"):
        command("dataset add cams cams/{day}")


def test_a_plain_job_with_a_date_is_pointed_to_datasets():
    with pytest.raises(UsageError, match="Only a dataset or a schedule fills in"):
        command("run mean.json cams/{date}")


def test_the_client_explains_a_wrong_argument_before_it_sends_anything():
    with Client("http://127.0.0.1:0", "token") as client:
        with pytest.raises(UsageError, match="either inputs or a dataset"):
            client.schedules.add("n", "mean.json", "cams", dataset="other", cron="@daily")
        with pytest.raises(UsageError, match="one run, got list"):
            client.schedules.wait([])
        with pytest.raises(UsageError, match="as text, got int"):
            client.job(7)


def test_the_api_refuses_a_bad_schedule_and_names_the_fault(folder):
    resources = Resources.open(Settings.load())
    ensure_a_token(resources.settings, resources.database)
    token = resources.settings.token_file.read_text().strip()
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    http = TestClient(create_app(resources), headers=headers)
    outside = folder.parent / "outside.json"
    outside.write_text(mean_graph().to_json())

    def post(inputs="cams/{date}", graph="mean.json", **fields):
        body = {"name": "n", "cron": "@daily", "job": {"graph": graph, "inputs": inputs}}
        return http.post("/v1/schedules", content=json.dumps(body | fields))

    for answer, status, words in [
        (post(cron="0 0 30 2 *"), 422, "cron"),
        (post(cron="0 0 */31 2 MON#5"), 422, "never fires"),
        (post(cron="0 0 * * 1#2,3/2-\0"), 422, "cron"),
        (post(cron="\ud800"), 422, "cron"),
        (post(tz="Berlin"), 422, "Europe/Berlin"),
        (post(tz="../../UTC"), 422, "tz"),
        (post(name="a\0"), 422, "name"),
        (post(days_ago=10**30), 422, "days_ago"),
        (post("cams/{Date}"), 422, "no template"),
        (post("cams/${date}"), 422, "no template"),
        (post("cams/{{date}}"), 422, "no template"),
        (post("cams/{date:%H}"), 422, "%Y"),
        (post("cmas/{date}"), 422, "cmas"),
        (post([]), 422, "inputs"),
        (post(dataset="none"), 404, "no dataset"),
        (post("../{date}"), 403, "SKERRY_MEDIA_ROOTS"),
        (post(graph=str(outside)), 403, "SKERRY_MEDIA_ROOTS"),
        (post(), 201, "upcoming"),
        (post(), 409, "already"),
        (http.post("/v1/schedules/n/backfill", json={"first": "0001-01-01"}), 422, "first"),
        (http.get("/v1/schedules/a%00"), 404, "no schedule"),
    ]:
        assert (answer.status_code, words in answer.text) == (status, True), answer.text
