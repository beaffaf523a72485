"""Tokens and limits that are set through the API never exceed their maker's."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.teams import Teams


@pytest.fixture
def teams(tmp_path, monkeypatch):
    (tmp_path / "media" / "retail").mkdir(parents=True)
    monkeypatch.setenv("SKERRY_MEDIA_ROOTS", str(tmp_path / "media"))
    monkeypatch.setenv("SKERRY_ALLOWED_HOSTS", "*.example.com")
    made = Teams()
    yield made
    made.database.close()


def names(http):
    return {token["name"] for token in http.get("/v1/tokens").json()}


def test_an_admin_makes_and_revokes_tokens_of_their_own_project_only(teams):
    retail, farms, operator = (teams.member(name) for name in ("retail", "farms", "default"))

    made = retail.post("/v1/tokens", json={"name": "till", "role": "read"}).json()

    till = teams.client(made["secret"])
    assert [till.get("/v1/service").json()[key] for key in ("project", "role")] == [
        "retail",
        "read",
    ]
    assert names(retail) == {retail.name, "retail.till"}
    assert farms.post("/v1/tokens", json={"name": "till"}).status_code == 201
    for other in (farms, operator):
        assert other.post("/v1/tokens", json={"name": "x", "project": "retail"}).status_code == 403
        assert other.delete("/v1/tokens/retail.till").status_code == 404
    assert "local" in names(teams.owner) - names(operator)
    assert operator.delete("/v1/tokens/local").status_code == 404
    assert retail.delete("/v1/tokens/retail.till").status_code == 204
    assert till.get("/v1/service").status_code == 401
    done = [(each["action"], each["actor"]) for each in retail.get("/v1/audit").json()[:2]]
    assert done == [("revoke", retail.name), ("create", retail.name)]


def test_a_name_cannot_clash_with_a_token_of_another_project(teams):
    teams.member("retail.north").post("/v1/tokens", json={"name": "till"}).raise_for_status()
    retail = teams.member("retail")

    taken, free = (retail.post("/v1/tokens", json={"name": n}) for n in ("north.till", "north.x"))

    assert (taken.status_code, taken.json()) == (422, free.json())


def test_a_token_expires_no_later_than_its_maker(teams):
    end = datetime.now(UTC).replace(microsecond=0) + timedelta(days=2)
    admin = teams.member("retail", expires_at=end)
    asked = {"never": None, "later": end + timedelta(1), "sooner": end - timedelta(1)}

    for name, moment in asked.items():
        admin.post("/v1/tokens", json={"name": name, "expires_at": moment and moment.isoformat()})

    ends = [datetime.fromisoformat(each["expires_at"]) for each in admin.get("/v1/tokens").json()]
    assert ends == [end, end, end, asked["sooner"]]


def test_only_the_owner_sets_limits_and_only_within_the_services(teams, tmp_path):
    own = str(tmp_path / "media" / "retail")
    (tmp_path / "media" / "up").symlink_to(tmp_path)

    def change(http, **limits):
        return http.patch("/v1/projects/retail", json=limits)

    assert change(teams.owner, roots=[own], hosts=["a.example.com"]).json()["roots"] == [own]
    assert change(teams.owner, max_priority=3).json()["hosts"] == ["a.example.com"]
    assert change(teams.owner, hosts=None).json()["hosts"] is None
    wider = [{"roots": ["/"]}, {"roots": [f"{tmp_path}/media/up"]}, {"hosts": ["*"]}]
    for limits in (*wider, {"export_roots": [own]}):
        assert change(teams.owner, **limits).status_code == 403, limits
    for project in ("retail", "default"):
        admin = teams.member(project)
        assert change(admin, roots=None).status_code == 403
        assert [each["name"] for each in admin.get("/v1/projects").json()] == [project]
    assert [each["roots"] for each in teams.owner.get("/v1/projects").json()] == [None, [own]]
