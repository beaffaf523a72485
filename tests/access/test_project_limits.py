"""Tokens, limits and the audit trail, as the operator handles them on the command line."""

import json
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from skerry import load_job
from skerry.access.projects import Actor, acting
from skerry.cli import app
from skerry.errors import ConflictError, NotFoundError, UsageError
from skerry.scheduler.schedules.firing import Firing
from skerry.storage.db.database import now
from tests.support.teams import Teams, photo


def skerry(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout.strip()


@pytest.fixture
def teams():
    made = Teams()
    with made.owner:
        yield made
    made.database.close()


def test_a_token_gets_a_project_of_its_own_unless_it_only_looks():
    skerry("token", "create", "shop")
    skerry("token", "create", "till", "--project", "shop", "--role", "admin", "--expires", "30d")
    skerry("token", "create", "wall", "--read-only")
    skerry("token", "create", "prometheus", "--role", "metrics")
    skerry("token", "revoke", "shop")
    skerry("token", "create", "shop")

    found = json.loads(skerry("token", "list", "--json"))

    assert [(t["name"], t["project"], t["role"], bool(t["expires_at"])) for t in found] == [
        ("till", "shop", "admin", True),
        ("wall", "default", "read", False),
        ("prometheus", "default", "metrics", False),
        ("shop", "shop", "submit", False),
    ]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ("token create retail", ConflictError, "say --project retail"),
        ("token create default", ConflictError, "say --project default"),
        ("token create a --project Retail", ConflictError, "only in case"),
        ("token create a --project ../b", UsageError, "a project's name"),
        ("token create a --role root", UsageError, "metrics, read, submit, admin"),
        ("token create a --role admin --read-only", UsageError, "only one"),
        ("token create a --expires 2001-01-01", UsageError, "not in the future"),
        ("token create a --expires soon", UsageError, "such as 90d"),
        ("project set retail --hosts http://a/b", UsageError, "--hosts"),
        ("project set retail --unset colour", UsageError, "max-priority"),
        ("audit --project retial", NotFoundError, "retail"),
        ("uploads delete photo.jpg", UsageError, "sha256:DIGEST"),
    ],
)
def test_a_wrong_command_names_the_fix_and_makes_no_token(arguments, error, words):
    skerry("project", "set", "retail")

    with pytest.raises(error, match=words):
        skerry(*arguments.split())
    assert json.loads(skerry("token", "list", "--json")) == []


def test_a_token_stops_when_it_expires(teams, monkeypatch):
    http = teams.member("retail", expires_at=now() + timedelta(days=1))
    assert http.get("/v1/jobs").status_code == 200

    monkeypatch.setattr("skerry.storage.tokens.now", lambda: now() + timedelta(days=2))

    answer = http.get("/v1/jobs")
    assert (answer.status_code, "expired at" in answer.json()["detail"]) == (401, True)


def test_a_project_has_the_services_roots_and_hosts_until_it_gets_its_own(tmp_path, monkeypatch):
    common, own = tmp_path / "common", tmp_path / "retail"
    for folder in (common, own):
        folder.mkdir()
        (folder / "a.png").write_bytes(photo(1))
    monkeypatch.setenv("SKERRY_MEDIA_ROOTS", str(common))
    teams = Teams()
    retail, farms = teams.member("retail"), teams.member("farms")

    def statuses(http):
        hook = {"webhook": "http://127.0.0.1:9/hook"}
        jobs = [(common, {}), (own, {}), (teams.upload(http, 1)["source"], hook)]
        return [teams.submit(http, where, **more).status_code for where, more in jobs]

    assert statuses(retail) == [201, 403, 403]
    skerry("project", "set", "retail", "--roots", own, "--hosts", "127.0.0.1:9")
    assert (statuses(retail), statuses(farms)) == ([403, 201, 201], [201, 403, 403])
    job, (row,) = teams.run(retail, own)
    with retail:
        shown = retail.get(f"/v1/jobs/{job['id']}/picture", params={"source": row["source"]})
    assert shown.status_code == 200
    skerry("project", "set", "retail", "--unset", "roots")
    assert statuses(retail) == [201, 403, 201]


def test_new_limits_hold_for_a_schedule_even_when_it_is_rolled_back(teams, tmp_path):
    retail, old, new = teams.member("retail"), tmp_path / "old", tmp_path / "new"
    old.mkdir()
    (old / "a.png").write_bytes(photo(1))
    skerry("project", "set", "retail", "--roots", old)
    for priority in (8, 9):
        job = {"graph": teams.graph, "inputs": [str(old)], "priority": priority}
        schedule = {"name": "nightly", "cron": "0 2 * * *", "job": job}
        retail.post("/v1/schedules?replace=true", json=schedule).raise_for_status()

    skerry("project", "set", "retail", "--roots", new, "--max-priority", 3)

    retail.post("/v1/schedules/nightly/rollback", json={}).raise_for_status()
    retail.post("/v1/schedules/nightly/runs")
    with acting(Actor("retail")):
        Firing(teams.database, teams.settings.policy()).tick(now())
    teams.work_off(retail.get("/v1/jobs").json()[0]["id"])
    (job,) = retail.get("/v1/jobs").json()
    assert (job["priority"], job["state"], "outside" in job["error"]) == (3, "failed", True)


def test_priority_and_room_are_limited(teams):
    retail, size = teams.member("retail"), len(photo(1))
    skerry("project", "set", "retail", "--max-priority", 10, "--upload-room-mb", 2.5 * size / 2**20)
    first = teams.upload(retail, 1)
    teams.upload(retail, 2)
    teams.upload(retail, 2, "again.png")

    asked = [teams.submit(retail, first["source"], priority=p).status_code for p in (10, 11)]
    assert asked == [201, 403]
    full = retail.put("/v1/media/third.png", content=photo(3))
    assert (full.status_code, "room for uploads" in full.json()["detail"]) == (413, True)
    assert retail.get("/v1/project").json()["uploaded_bytes"] == 2 * size
    skerry("uploads", "delete", first["source"], "--project", "retail")
    teams.upload(retail, 3)
    assert len(json.loads(skerry("uploads", "list", "--project", "retail", "--json"))) == 2


def test_the_audit_trail_names_who_did_what_and_outlasts_the_job(teams):
    ann, bob = teams.member("retail", "submit"), teams.member("retail")
    source = teams.upload(ann, 1)["source"]
    job = teams.start(ann, source)
    assert bob.get(f"/v1/jobs/{job}").json()["created_by"] == ann.name
    assert json.loads(skerry("jobs", "--json")) == []  # Local commands are in `default`.
    with pytest.raises(NotFoundError):
        load_job(job)
    assert bob.delete(f"/v1/jobs/{job}").status_code == 409
    for step in ("cancel", "cancel", "retry", "cancel"):
        bob.post(f"/v1/jobs/{job}/{step}")
    ann.delete(f"/v1/jobs/{job}")
    ann.post("/v1/datasets", json={"name": "shelves", "inputs": [source]})
    bob.delete("/v1/datasets/shelves")

    found = json.loads(skerry("audit", "--project", "retail", "--json"))

    assert found == bob.get("/v1/audit").json()
    assert [(e["actor"], e["action"], e["kind"], e["subject"]) for e in found[6::-1]] == [
        (ann.name, "submit", "job", job),
        (bob.name, "cancel", "job", job),
        (bob.name, "retry", "job", job),
        (bob.name, "cancel", "job", job),
        (ann.name, "delete", "job", job),
        (ann.name, "add", "dataset", "shelves"),
        (bob.name, "remove", "dataset", "shelves"),
    ]
    assert {e["actor"].partition(":")[0] for e in found[7:]} == {"user"}
    assert job in skerry("audit", "--actor", ann.name, "--action", "delete", "--since", "1h")
