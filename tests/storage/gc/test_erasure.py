import pytest
from sqlalchemy import func, select

import skerry
from skerry.scheduler.jobs.planner import plan
from skerry.storage.jobs import jobs
from skerry.storage.queue import leases
from skerry.storage.tables import ResultRow, ResultTermRow
from tests.support.teams import Teams, photo


@pytest.fixture
def teams(database_url, monkeypatch):
    monkeypatch.setenv("SKERRY_DATABASE_URL", database_url)
    made = Teams()
    with made.owner:
        yield made
    made.database.close()


def contents(teams):
    return [p.read_bytes() for p in (teams.settings.home / "artifacts").rglob("*") if p.is_file()]


def test_an_upload_goes_with_its_rows_in_every_job_and_leaves_the_rest(teams):
    retail = teams.member("retail", "submit")
    gone, kept = teams.upload(retail, 1, "ann.png"), teams.upload(retail, 2, "bob.png")
    both, rows = teams.run(retail, gone["source"], kept["source"])
    again, _ = teams.run(retail, gone["source"])
    renamed, _ = teams.run(retail, gone["source"].replace("ann", "copy"))
    made = {row["source"]: row["outputs"]["soft"]["artifact"].rpartition("/")[2] for row in rows}
    picture = f"/v1/jobs/{both['id']}/picture?size=32&source={gone['source']}"
    artifact = retail.get(f"/v1/artifacts/{made[gone['source']]}").content
    assert (retail.get(picture).status_code, again["counts"]["reused"]) == (200, 1)
    assert {artifact, photo(1)} <= set(contents(teams))

    erased = retail.delete(f"/v1/media/{gone['digest']}").json()

    ids = sorted(job["id"] for job in (both, again, renamed))
    assert erased == {"digest": gone["digest"], "jobs": ids, "rows": 3, "artifacts": 1}
    assert not {artifact, photo(1)} & set(contents(teams))
    assert retail.get(picture).status_code == 404
    assert [row["source"] for row in teams.rows(retail, both["id"])] == [kept["source"]]
    assert retail.get(f"/v1/artifacts/{made[kept['source']]}").status_code == 200
    counts = [job["counts"] for job in retail.get("/v1/jobs").json()]
    assert [(each["ok"], each["reused"]) for each in counts] == [(0, 0), (0, 0), (1, 0)]
    with teams.database.read() as connection:
        for table in (ResultRow, ResultTermRow):
            assert connection.scalar(select(func.count()).select_from(table)) == 1
    assert teams.submit(retail, gone["source"]).status_code == 422
    assert retail.delete(f"/v1/media/{gone['digest']}").status_code == 404
    assert [retail.delete(f"/v1/jobs/{job}").status_code for job in ids] == [204] * 3


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_no_file_of_the_database_keeps_an_erased_rows_outputs(teams):
    retail, file = teams.member("retail"), teams.database.file
    upload = teams.upload(retail, 1)
    _, (row,) = teams.run(retail, upload["source"])

    def is_on_disk():
        stored = b"".join(path.read_bytes() for path in file.parent.glob(f"{file.name}*"))
        return row["outputs"]["soft"]["artifact"].encode() in stored

    assert is_on_disk()
    retail.delete(f"/v1/media/{upload['digest']}")
    assert not is_on_disk()


def test_another_project_keeps_its_own_copy_and_results(teams):
    retail, farms = teams.member("retail"), teams.member("farms")
    upload = teams.upload(retail, 1)
    teams.run(retail, upload["source"])
    job, rows = teams.run(farms, teams.upload(farms, 1)["source"])

    assert retail.delete(f"/v1/media/{upload['digest']}").json()["rows"] == 1

    assert teams.rows(farms, job["id"]) == rows
    artifact = "/v1/artifacts/" + rows[0]["outputs"]["soft"]["artifact"].rpartition("/")[2]
    assert [http.get(artifact).status_code for http in (retail, farms)] == [404, 200]
    assert contents(teams).count(photo(1)) == 1


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_the_client_lists_erases_and_audits(teams, monkeypatch):
    retail = teams.member("retail")
    upload = teams.upload(retail, 1)
    teams.run(retail, upload["source"])
    client = skerry.Client("http://127.0.0.1:9")
    monkeypatch.setattr("skerry.client.connection.Connection._http", retail)
    monkeypatch.setattr("skerry.client.projects.LONG", retail.timeout)

    assert [each.digest for each in client.project.uploads()] == [upload["digest"]]
    assert client.project.erase(upload["source"]).rows == 1
    assert client.project.limits().uploaded_bytes == 0
    (entry,) = client.project.audit(action="erase")
    assert (entry.actor, entry.subject) == (retail.name, upload["digest"])


def test_a_worker_that_has_read_the_upload_cannot_store_its_rows(teams):
    retail = teams.member("retail")
    gone, kept = teams.upload(retail, 1), teams.upload(retail, 2)
    job = teams.start(retail, gone["source"], kept["source"])
    plan(teams.database, job, jobs.spec_of(teams.database, job), 60)
    held = [leases.claim(teams.database, "slow", 60, job_id=job) for _ in range(2)]

    retail.delete(f"/v1/media/{gone['digest']}")

    still_held = {lease.sources[0]: leases.renew(teams.database, lease, 60) for lease in held}
    assert still_held == {gone["source"]: False, kept["source"]: True}
