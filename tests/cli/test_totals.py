"""`skerry totals`, `job.totals()` and the client: from the database, and through the API."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest
from typer.testing import CliRunner

import skerry
from skerry.cli import app
from skerry.scheduler.service.viewer import serving
from skerry.schema.settings import Settings
from tests.support.counted import event, frame, stored_job
from tests.support.nights import Nights


@pytest.fixture(params=["database", "service"])
def nights(request, tmp_path, monkeypatch):
    made = Nights(tmp_path)
    if request.param == "database":
        yield made
    else:
        with serving(Settings.load(), None, 0) as link:
            parts = urlsplit(link)
            monkeypatch.setenv("SKERRY_URL", f"http://{parts.netloc}")
            monkeypatch.setenv("SKERRY_TOKEN", parse_qs(parts.fragment)["token"][0])
            yield made
    made.database.close()


def totals(*arguments):
    return CliRunner().invoke(app, ["totals", *arguments], catch_exceptions=False)


def test_a_job_and_a_schedule_are_counted_by_camera_period_and_day(nights):
    stay = event("[red]door", "leave", dwell=2.5)
    videos = {
        "/north/a.mp4": [frame(10.0, events=[event("gate", "forward")] * 2)],
        "/south/a.mp4": [frame(1000.0, events=[stay])],
    }
    columns = {source: {"camera": source.split("/")[1]} for source in videos}
    job = stored_job(nights.database, videos, columns=columns)
    latest = json.loads(totals("--json").stdout)
    nights.add()
    nights.photo(1), nights.photo(1, "south/a"), nights.photo(2, "south/a", 1)
    nights.photo(2, "south/broken", None)
    nights.night(1), nights.night(2)

    table = totals(job.id, "--per", "15m", "--by", "camera").stdout
    (south,) = json.loads(totals(job.id, "--where", "camera=south", "--json").stdout)
    days = totals("--schedule", "cams", "--by", "camera", "--by", "day", "--json")
    first = totals("--schedule", "cams", "--to", "2031-03-01", "--json")

    assert [" ".join(line.split()) for line in table.splitlines()[2:]] == [
        "north 0:00:00-0:15:00 gate forward person 2",
        "south 0:15:00-0:30:00 [red]door leave person 1 2.5 s 2.5 s",
    ]
    assert [each["count"] for each in latest] == [1, 2]
    assert (south["name"], south["count"], south["dwell_total"]) == ("[red]door", 1, 2.5)
    assert skerry.load_job(job.id).totals(where={"camera": "south"}) == [south]
    assert [tuple(each.values()) for each in json.loads(days.stdout)] == [
        ("north", "2031-03-01", "0", 1),
        ("south", "2031-03-01", "0", 1),
        ("south", "2031-03-02", "1", 1),
    ]
    assert "1 item of the job of 2031-03-02 failed" in days.stderr
    assert json.loads(first.stdout) == [{"day": "2031-03-01", "label": "0", "count": 2}]
    with pytest.raises(skerry.UsageError, match='no column "site"'):
        totals(job.id, "--by", "site")
