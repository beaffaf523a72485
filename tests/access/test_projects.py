"""To another project, and to a lesser role, nothing of a project's exists."""

import base64
import hashlib
import hmac
import json
import re
from datetime import timedelta
from types import SimpleNamespace

import pytest
from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import aliased

from skerry.access.projects import Actor, acting
from skerry.scheduler.exports.delivering import deliver_due
from skerry.scheduler.schedules.firing import Firing
from skerry.storage.db import scoping
from skerry.storage.db.database import now
from skerry.storage.db.statements import run
from skerry.storage.projects import projects
from skerry.storage.tables import Base, ChunkRow, JobRow, ScheduleRow
from tests.support.models import channel_means
from tests.support.teams import Teams, photo

ROLES = ["metrics", "read", "submit", "admin"]
# The least role for each route that does not follow the rule: GET is `read`, all else `submit`.
ADMINS = {"/v1/gc", "/v1/audit", "/v1/workers/{name}/drain", "/v1/workers/{name}/resume"}
ADMINS |= {"/v1/tokens", "/v1/tokens/{name}", "/v1/projects", "/v1/projects/{name}"}
ADMINS |= {"/v1/session"}
SUBMITTERS = {"/v1/folders", "/v1/jobs/{job_id}/draft"}
OPEN = {"/healthz", "/readyz", "/v1/downloads/{link}"}
# Their names are no project's.
NOBODYS = ("/v1/tasks/", "/v1/workers/", "/v1/media/{name}", "/v1/tokens/", "/v1/projects/")


@pytest.fixture
def teams(database_url, monkeypatch):
    monkeypatch.setenv("SKERRY_DATABASE_URL", database_url)
    made = Teams()
    with made.owner:
        yield made
    made.database.close()


def stock(teams, http):
    """One of each thing that a project can own."""
    upload = teams.upload(http, 1, "customer.png")
    job, (row,) = teams.run(http, upload["source"], name="quarterly")
    dataset = {"name": "shelves", "inputs": [upload["source"]]}
    assert http.post("/v1/datasets", json=dataset).status_code == 201
    schedule = {"name": "nightly", "cron": "0 2 * * *", "dataset": "shelves"}
    added = http.post("/v1/schedules", json=schedule | {"job": {"graph": teams.graph}})
    assert added.status_code == 201, added.text
    its_run = http.post("/v1/schedules/nightly/runs").json()
    artifact = row["outputs"]["soft"]["artifact"].rpartition("/")[2]
    return SimpleNamespace(upload=upload, job=job, run=its_run, artifact=artifact)


def fire(teams):
    for actor in projects.with_schedules(teams.database):
        with acting(actor):
            Firing(teams.database, teams.settings.policy()).tick(now())


def requests(app, own):
    """Every operation in the document, aimed at what a project owns."""
    for template, item in app.openapi()["paths"].items():
        names = {"schedules": "nightly", "datasets": "shelves", "artifacts": own.artifact}
        kind = template.removeprefix("/v1/").partition("/")[0]
        values = {
            "job_id": own.job["id"],
            "run_id": own.run["id"],
            "name": names.get(kind, "detect"),
            "digest": own.job["graph"] if kind == "graphs" else own.upload["digest"],
        }
        query = {"source": own.upload["source"], "output": "soft", "text": "a dog"}
        path = re.sub(r"{(\w+)}", lambda m, known=values: str(known.get(m[1], 1)), template)
        for method, operation in item.items() if template not in OPEN else ():
            wanted = {p["name"] for p in operation.get("parameters", ()) if p["in"] == "query"}
            options = {"params": {key: query[key] for key in wanted & query.keys()}}
            if "requestBody" in operation:
                options["json"] = {"first": "2026-01-01"} if "backfill" in path else {}
            yield template, method.upper(), path, options


def test_another_projects_token_gets_nothing_from_any_route(teams):
    retail = teams.member("retail")
    own = stock(teams, retail)
    fire(teams)
    teams.work_off(nightly := retail.get("/v1/schedules/nightly").json()["last_run"]["job"])
    private = [own.job["id"], own.job["graph"], own.upload["digest"][7:], own.artifact, retail.name]
    private += [nightly, "quarterly", "customer.png", "nightly", "shelves", "retail"]
    every = list(requests(teams.app, own))
    audited = retail.get("/v1/audit").json()

    for stranger in (teams.member("farms"), teams.member("default", "submit")):
        for template, method, path, options in every:
            answer = stranger.request(method, path, **options)
            if "{" in template and not template.startswith(NOBODYS):
                assert answer.status_code == 404, (method, path, answer.text)
            assert answer.status_code < 500, (method, path, answer.text)
            told = [word for word in private if word in answer.text and word not in path]
            assert not told, (method, path, answer.text)

    assert retail.get("/v1/audit").json() == audited
    for _, method, path, options in every:  # Or a 404 above would prove nothing.
        if method == "GET" and not path.endswith("/1"):
            assert retail.get(path, **options).status_code in (200, 409, 422), path
    assert len(every) > 40


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_each_lesser_role_is_refused_by_every_route(teams):
    own = stock(teams, teams.member("retail"))
    members = {role: teams.member("retail", role) for role in ROLES}
    paths = teams.app.openapi()["paths"]

    for template, method, path, options in requests(teams.app, own):
        reads = (method == "GET" and template not in SUBMITTERS) or template.endswith("/search")
        usual = "read" if reads else "submit"
        least = "admin" if template in ADMINS else usual
        documented = paths[template][method.lower()]["x-role"]
        assert documented == ("metrics" if path == "/metrics" else least), template
        for role in ROLES[: ROLES.index(documented)]:
            assert members[role].request(method, path, **options).status_code == 403, (role, path)
        assert teams.client("wrong").request(method, path, **options).status_code == 401
    assert members["metrics"].get("/metrics").status_code == 200


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_the_page_has_only_its_own_files_beside_the_documented_routes(teams):
    from skerry.scheduler.api.routes import page

    assert {route.path for route in page.routes().routes} == {"/", "/web/{name:path}"}
    asked = {
        path
        for script in page.FOLDER.glob("*.js")
        for path in re.findall(r"v1/[a-z]+", script.read_text())
    }
    known = {"/".join(path.split("/")[1:3]) for path in teams.app.openapi()["paths"]}
    assert asked <= known
    shown = teams.member("retail", "read").get("/v1/service").json()
    assert (shown["project"], shown["role"], shown["read_only"]) == ("retail", "read", True)


def test_names_and_keys_are_each_projects_own(teams):
    members = [teams.member(project) for project in ("retail", "farms", "default")]
    stocks = [stock(teams, http) for http in members]

    def order(http, own, name):
        job = {"graph": teams.graph, "inputs": own.upload["source"], "name": name}
        return http.post("/v1/jobs", json=job, headers={"Idempotency-Key": "order-1"})

    firsts = [order(h, own, h.name).json()["id"] for h, own in zip(members, stocks, strict=True)]
    assert len(set(firsts)) == 3
    assert order(members[0], stocks[0], members[0].name).json()["id"] == firsts[0]
    assert firsts[1] in order(members[1], stocks[1], "another").json()["detail"]

    assert members[1].delete("/v1/schedules/nightly").status_code == 204
    fire(teams)
    fired = [http.get("/v1/jobs", params={"schedule": "nightly"}).json() for http in members]
    assert [[(job["project"], job["created_by"]) for job in found] for found in fired] == [
        [("retail", "schedule:nightly")],
        [],
        [("default", "schedule:nightly")],
    ]
    teams.work_off(fired[0][0]["id"])
    assert members[0].get("/v1/schedules/nightly").json()["last_run"]["state"] == "succeeded"
    assert members[2].get("/v1/schedules/nightly").json()["last_run"]["state"] == "running"


def test_a_digest_or_an_id_in_a_job_opens_nothing(teams, tmp_path):
    retail, farms = teams.member("retail"), teams.member("farms")
    own, mine = stock(teams, retail), teams.upload(farms, 2)["source"]
    channel_means(tmp_path / "net.onnx")
    model = retail.post("/v1/models", content=(tmp_path / "net.onnx").read_bytes()).json()["digest"]

    def refusal(**job):
        answer = farms.post("/v1/jobs", json={"graph": teams.graph, "inputs": [mine]} | job)
        assert answer.status_code in (404, 422), answer.text
        return answer.json()["detail"]

    assert "no such upload" in refusal(inputs=[own.upload["source"]])
    assert "there is no job" in refusal(inputs=[{"job": own.job["id"]}])
    assert "there is no dataset" in refusal(inputs=[], dataset="shelves")
    assert "there is no graph" in refusal(graph=own.job["graph"])
    assert "there is no model" in refusal(graph=None, task="classify", model=model)
    asked = {"media": [own.upload["digest"]], "models": [model]}
    assert farms.post("/v1/uploads/missing", json=asked).json() == asked
    assert retail.post("/v1/uploads/missing", json=asked).json() == {"media": [], "models": []}

    listing = farms.put("/v1/media/list.txt", content=f"{mine}\n{own.upload['source']}\n").json()
    _, rows = teams.run(farms, listing["source"])
    assert [row["source"] for row in rows if row["status"] == "ok"] == [mine]


def test_results_are_reused_only_within_a_project_and_metrics_count_only_its_own(teams):
    retail, farms = teams.member("retail"), teams.member("farms")

    def reused(http):
        return teams.run(http, teams.upload(http, 1)["source"])[0]["counts"]["reused"]

    def ended(http):
        line = 'skerry_jobs_ended_total{device="cpu",state="succeeded"} '
        return float(http.get("/metrics").text.partition(line)[2].split()[0])

    assert [reused(http) for http in (retail, farms, retail, teams.owner)] == [0, 0, 1, 0]
    watchers = [
        ("retail", "metrics"),
        ("farms", "read"),
        ("default", "read"),
        ("default", "metrics"),
    ]
    assert [ended(teams.member(*each)) for each in watchers] == [2, 1, 1, 4]


def test_gc_takes_only_its_own_projects_jobs_and_nothing_that_another_needs(teams, monkeypatch):
    retail, farms = teams.member("retail"), teams.member("farms")
    own = stock(teams, retail)
    teams.run(farms, teams.upload(farms, 2)["source"])
    monkeypatch.setattr("skerry.storage.gc.collection.MARGIN", timedelta(0))
    monkeypatch.setattr("skerry.storage.blobs.uploads.GRACE_SECONDS", 0)

    assert teams.owner.post("/v1/gc", params={"older_than": "0s"}).json()["jobs"] == 0
    found = farms.post("/v1/gc", params={"older_than": "0s"}).json()

    assert (found["jobs"], found["bytes"]) == (1, len(photo(2)))
    assert not list(teams.settings.home.glob("artifacts/uploads/projects/farms/*/*"))
    assert retail.get(f"/v1/artifacts/{own.artifact}").status_code == 200
    assert teams.run(retail, own.upload["source"], force=True)[0]["counts"]["ok"] == 1


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_link_opens_only_what_the_token_that_signed_it_does(teams):
    retail = teams.member("retail", "submit")
    job, _ = teams.run(retail, teams.upload(retail, 1)["source"])
    link = retail.get(f"/v1/jobs/{job['id']}/export-link").json()["url"]

    def signed_by(http):
        key = hashlib.sha256(http.headers["Authorization"].split()[1].encode()).hexdigest()
        body = link.rpartition("/")[2].partition(".")[0]
        assert json.loads(base64.urlsafe_b64decode(body + "=="))[1]["job"] == job["id"]
        mark = hmac.new(key.encode(), b"export-link " + body.encode(), "sha256").hexdigest()
        return teams.client("none").get(f"/v1/downloads/{body}.{mark}").status_code

    others = teams.member("farms"), teams.member("retail", "metrics")
    assert [signed_by(http) for http in (retail, *others)] == [200, 404, 401]


def test_an_export_never_replaces_another_projects(teams, tmp_path):
    place = tmp_path / "lake" / "found.jsonl"
    retail, farms = teams.member("retail"), teams.member("farms")
    for project in ("retail", "farms"):
        projects.change(teams.database, project, {"export_roots": [str(place.parent)]})

    def export(http, name):
        job_id = teams.start(http, teams.upload(http, 1, name)["source"], export={"to": str(place)})
        teams.work_off(job_id)
        deliver_due(teams.settings, teams.database)
        return http.get(f"/v1/jobs/{job_id}").json()

    first, refused = export(retail, "shelf.png"), export(farms, "field.png")
    assert (first["state"], refused["state"]) == ("succeeded", "failed")
    assert "another project exports to" in refused["error"]
    assert "retail" not in refused["error"]
    assert "shelf.png" in place.read_text()

    second = export(retail, "till.png")
    assert "till.png" in place.read_text()
    for job in (first, second):
        assert retail.delete(f"/v1/jobs/{job['id']}").is_success
    assert export(farms, "field.png")["state"] == "succeeded"


def test_every_form_of_statement_sees_one_project(teams):
    for project in ("retail", "farms"):
        stock(teams, teams.member(project))
    other = aliased(JobRow)
    count = select(func.count())
    queries = [
        count.select_from(JobRow),
        count.select_from(other),
        count.select_from(ChunkRow),
        count.select_from(ScheduleRow),
        count.select_from(JobRow).outerjoin(other, other.state == JobRow.state),
    ]

    def seen():
        with teams.database.read() as connection:
            written = run(connection, "SELECT count(*) FROM jobs j JOIN jobs ON jobs.ok = j.ok")
            return [written.scalar(), *map(connection.scalar, queries)]

    assert seen() == [4, 2, 2, 2, 2, 4]
    for project, expected in (("retail", 1), ("nobody", 0), ("default", 0), ("farms", 1)):
        with acting(Actor(project)):
            assert seen() == [expected] * 6
    with acting(Actor("retail")), teams.database.write() as connection:
        assert connection.execute(update(JobRow).values(name="x")).rowcount == 1
        assert connection.execute(delete(ChunkRow)).rowcount == 1
    assert seen() == [4, 2, 2, 1, 2, 4]
    with pytest.raises(RuntimeError, match="acting"), teams.database.for_requests().read():
        pass


def test_a_table_is_scoped_unless_it_goes_by_a_jobs_key_or_is_known_to_be_shared():
    of_the_service = {"workers", "beats", "hash_keys", "export_places"}
    behind_a_job = {"provenance", "source_entries", "result_sets", "result_rows", "result_terms"}
    behind_a_job |= {"blob_pieces", "blob_references", "vector_blocks", "value_sets"}

    unscoped = {
        name
        for name, table in Base.metadata.tables.items()
        if not (scoping.condition(name) or {"job_key", "set_id"} & set(table.c.keys()))
    }

    assert unscoped <= of_the_service | behind_a_job
