"""A signed URL reaches its server and no row, and leaves the database once nothing needs it."""

import hashlib
from datetime import timedelta
from pathlib import Path

import pytest
from sqlalchemy import select, update

from skerry.scheduler.service.beat import Beat
from skerry.scheduler.service.webhooks import Sender
from skerry.storage.db.database import now
from skerry.storage.jobs import deliveries, jobs
from skerry.storage.queue import planning
from skerry.storage.tables import JobRow, JobSourceRow, SourceEntryRow
from tests.support.web import web  # noqa: F401


@pytest.fixture
def photo(start, web):  # noqa: F811
    return web.put("a.png", Path("photos/00000.png").read_bytes())


@pytest.fixture
def service(start, database_url):
    return start(allowed_hosts="127.0.0.1", database_url=database_url)


def stored(service):
    """The jobs and their sources, as text."""
    with service.database.read() as connection:
        tables = (JobRow, JobSourceRow, SourceEntryRow)
        return str([connection.execute(select(table)).all() for table in tables])


def wait(service, monkeypatch, **span):
    """Clean up as beat would, so long from now."""
    from skerry.storage.jobs import url_secrets

    url_secrets.key(service.database)  # Made now, and not in the future.
    with monkeypatch.context() as patch:
        patch.setattr(url_secrets, "now", lambda: now() + timedelta(**span))
        while url_secrets.forget_expired(service.database, service.settings.keep_url_secrets_hours):
            pass


def picture(service, job_id, row):
    return service.owner.get(f"/v1/jobs/{job_id}/picture", params={"source": row["source"]})


def test_no_row_or_export_has_a_query_value_that_is_not_known_to_be_harmless(start, photo, web):  # noqa: F811
    service = start(allowed_hosts="127.0.0.1")
    queries = ["hdnts=exp=1~hmac=sesame", "md5=sesame", "w=64&verify=sesame", "sesame"]
    lines = [f"{photo}?{query},{photo}?sv=2024-11-04&sig=sesame,fox" for query in queries]
    Path("list.csv").write_text("\n".join(["path,thumbnail,animal", *lines]))

    job_id, rows = service.run(service.owner, "list.csv")

    assert [(row["status"], row["columns"]["animal"]) for row in rows] == [("ok", "fox")] * 4
    assert {f"/a.png?{query}" for query in queries} <= set(web.requests)
    assert rows[0]["columns"]["thumbnail"].startswith(f"{photo}?sv=2024-11-04&sig=hidden-")
    for format in ("jsonl", "csv"):
        export = service.owner.get(f"/v1/jobs/{job_id}/export", params={"format": format})
        assert "w=64&verify=hidden-" in export.text
        assert "sesame" not in export.text


def test_a_stand_in_is_stable_in_a_fleet_and_cannot_be_guessed_outside(start, photo, tmp_path):
    def name(**settings):
        service = start(allowed_hosts="127.0.0.1", **settings)
        return service.run(service.owner, f"{photo}?token=1234")[1][0]["source"]

    first = name(database_url=f"sqlite:///{tmp_path}/one.db")
    other_machine = name(home=tmp_path / "home-2")
    other_fleet = name(home=tmp_path / "home-3", database_url=f"sqlite:///{tmp_path}/two.db")

    assert first == other_machine != other_fleet
    assert hashlib.sha256(b"1234").hexdigest()[:16] not in first


def test_a_complete_job_keeps_only_what_its_pictures_need_and_for_a_day(
    service,
    photo,
    web,  # noqa: F811
    monkeypatch,
):
    job_id, [row] = service.run(service.owner, f"{photo}?md5=sesame")
    assert jobs.spec_of(service.database, job_id).inputs == (row["source"],)
    assert "sesame" not in row["source"]

    wait(service, monkeypatch, hours=23)
    assert picture(service, job_id, row).status_code == 200
    wait(service, monkeypatch, hours=25)

    assert "sesame" not in stored(service)
    web.requests.clear()
    assert "whole URL" in picture(service, job_id, row).json()["detail"]
    assert web.requests == []
    assert service.finish(job_id) == [row]


def test_what_a_retry_needs_stays_until_it_has_succeeded(service, photo, web, monkeypatch):  # noqa: F811
    Path("list.txt").write_text(f"{photo}?md5=done\n{web.url}/late.png?md5=sesame\n")
    job_id, _ = service.run(service.owner, "list.txt")

    wait(service, monkeypatch, days=6)
    assert "md5=done" not in stored(service)
    web.files["/late.png"] = web.files["/a.png"]
    service.owner.post(f"/v1/jobs/{job_id}/retry")
    wait(service, monkeypatch, days=30)  # An unfinished job is left alone.

    assert [row["status"] for row in service.finish(job_id)] == ["ok", "ok"]
    assert web.requests[-1] == "/late.png?md5=sesame"
    wait(service, monkeypatch, days=2)
    assert "sesame" not in stored(service)


def test_a_job_that_ended_early_can_be_retried_for_a_week(service, photo, web, monkeypatch):  # noqa: F811
    sooner, later = (service.submit(service.owner, f"{photo}?md5=sesame").json() for _ in "ab")
    for job in (sooner, later):
        service.owner.post(f"/v1/jobs/{job['id']}/cancel")

    wait(service, monkeypatch, days=6)
    service.owner.post(f"/v1/jobs/{sooner['id']}/retry")
    assert [row["status"] for row in service.finish(sooner["id"])] == ["ok"]
    wait(service, monkeypatch, days=8)

    assert "sesame" not in stored(service)
    web.requests.clear()
    service.owner.post(f"/v1/jobs/{later['id']}/retry")
    rows = service.finish(later["id"])
    assert "whole URL" in str([rows, jobs.get(service.database, later["id"]).error])
    assert web.requests == []


def test_a_webhook_stays_until_its_message_is_sent(service, web, monkeypatch):  # noqa: F811
    service.run(service.owner, "photos", webhook=f"{web.url}/hooks/sesame")

    wait(service, monkeypatch, days=2)
    attempt = deliveries.claim(service.database)
    deliveries.settle(service.database, attempt, None)
    wait(service, monkeypatch, days=2)

    assert attempt.url == f"{web.url}/hooks/sesame"
    assert "sesame" not in stored(service)


def test_a_job_with_failures_keeps_its_webhook_only_for_a_retry(service, web, monkeypatch):  # noqa: F811
    Path("photos/cut.png").write_bytes(b"\x89PNG")
    job_id, _ = service.run(service.owner, "photos", webhook=f"{web.url}/hooks/sesame")
    deliveries.settle(service.database, deliveries.claim(service.database), None)

    wait(service, monkeypatch, days=6)
    assert "sesame" in stored(service)
    wait(service, monkeypatch, days=8)
    assert "sesame" not in stored(service)

    service.owner.post(f"/v1/jobs/{job_id}/retry")
    service.finish(job_id)
    Sender(service.settings, service.database).send(deliveries.claim(service.database))
    last = deliveries.of_job(service.database, job_id)[-1]
    assert (last.state, "kept only for a while" in last.error) == ("failed", True)


def test_a_job_from_before_the_key_keeps_its_names_and_gets_its_day(start, photo, monkeypatch):
    service, url = start(allowed_hosts="127.0.0.1"), f"{photo}?token=sesame"
    job_id, old = (
        service.submit(service.owner, url).json()["id"],
        f"{photo}?token=hidden-{'0' * 16}",
    )
    planning.add_sources(
        service.database, job_id, {old: None}, {}, addresses={old: url}, last=False, lease_seconds=1
    )

    assert [row["source"] for row in service.finish(job_id)] == [old]

    with service.database.write() as connection:
        connection.execute(update(JobRow).values(finished_at=now() - timedelta(days=99)))
    wait(service, monkeypatch, hours=23)
    assert "sesame" in stored(service)
    wait(service, monkeypatch, hours=25)
    assert "sesame" not in stored(service)


def test_beat_removes_them_from_the_database_file(start, photo, tmp_path):
    broker = f"redis+socket://{tmp_path}/no.sock"
    service = start(allowed_hosts="127.0.0.1", keep_url_secrets_hours=0, broker_url=broker)
    service.run(service.owner, f"{photo}?token={'sesame' * 3000}")  # It fills pages of its own.
    beat = Beat(service.settings)

    beat.tick()

    beat.database.close()
    service.database.close()
    files = list(service.settings.home.glob("skerry.db*"))
    assert b"token=hidden-" in b"".join(file.read_bytes() for file in files)
    assert [file for file in files if b"sesame" in file.read_bytes()] == []
