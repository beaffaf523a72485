"""Every request here goes to a server that the test starts. Other names are only compared."""

import json
import logging

import pytest

from skerry.access.policy import confined
from skerry.errors import JobError, ModelError, PolicyError, UsageError
from skerry.scheduler.jobs.submission import retry
from skerry.schema.settings import Settings
from skerry.storage.jobs import jobs
from skerry.worker.models.files import locate
from tests.support.inputs import packed
from tests.support.photos import classify_graph
from tests.support.web import serving, web  # noqa: F401


@pytest.fixture
def closed(site, web):  # noqa: F811
    """A second server, on a port that is not allowed."""
    site.allow(web.url.removeprefix("http://"))
    with serving() as other:
        other.put("a.png", site.photo.read_bytes())
        yield other
    assert other.requests == []


@pytest.mark.parametrize(
    ("rule", "allowed", "refused"),
    [
        ("a.example", "https://A.example:8443/x", "https://a.example@b.example/x"),
        ("a.example", "http://me:pw@a.example/x", "https://b.example\\@a.example/x"),
        ("a.example:443", "https://a.example/x", "http://a.example/x"),
        ("*.a.example", "https://c.b.a.example/x", "https://ba.example/x"),
        ("[::1]:81", "http://[::1]:81/x", "http://[::1]:82/x"),
        ("s3://photos", "s3a://photos/x", "s3://photos-2/x"),
        ("s3://photos", "s3://photos", "s3://photos/../other/x"),
        ("hf://acme", "hf://acme/net/a.onnx", "hf://other/net/a.onnx"),
        ("*", "gs://any/x", "ftp://a.example/x"),
    ],
)
def test_a_rule_allows_what_it_names_and_no_more(rule, allowed, refused):
    policy = Settings(allowed_hosts=rule).policy()
    assert policy.refusal(allowed) is None
    assert policy.refusal(refused)
    assert "SKERRY_ALLOWED_HOSTS" in Settings().policy().refusal(allowed)


def test_a_malformed_rule_is_named(monkeypatch):
    monkeypatch.setenv("SKERRY_ALLOWED_HOSTS", "https://a.example/photos")
    with pytest.raises(UsageError, match=r"SKERRY_ALLOWED_HOSTS.*HOST:PORT"):
        Settings.load()


def test_a_host_that_is_not_allowed_is_never_asked(site, closed):
    url = f"{closed.url}/a.png"
    with pytest.raises(PolicyError, match=r"^inputs: .*SKERRY_ALLOWED_HOSTS"):
        site.submit(url)
    rows = site.run(site.manifest(url, f"{closed.url}/", f"{closed.url}/a.zip"))
    assert ["SKERRY_ALLOWED_HOSTS" in row["error"] for row in rows.values()] == [True] * 3


@pytest.mark.parametrize("name", ["a.png", "folder/", "a.zip"])
def test_each_redirect_is_checked_before_it_is_followed(site, web, closed, name):  # noqa: F811
    web.redirects = {f"/{name}": f"{web.url}/hop", "/hop": f"{closed.url}/a.png"}
    with pytest.raises(JobError, match="SKERRY_ALLOWED_HOSTS"):
        site.submit(f"{web.url}/{name}")
    rows = site.run(site.manifest(site.photo, f"{web.url}/{name}"))
    assert "SKERRY_ALLOWED_HOSTS" in rows[f"{web.url}/{name}"]["error"]


def test_a_file_that_begins_to_redirect_is_not_asked_for_its_version(site, web, closed):  # noqa: F811
    url = f"{web.url}/a.png"
    web.redirects["/a.png"] = web.put("real.png", site.photo.read_bytes())
    manifest = site.manifest(url)
    assert site.run(manifest)[url]["status"] == "ok"
    web.redirects["/a.png"] = f"{closed.url}/a.png"
    assert "SKERRY_ALLOWED_HOSTS" in site.run(manifest)[url]["error"]


def test_the_hub_is_held_to_the_allowed_owners_and_hosts(site, hub, closed):
    hub.publish("acme/net", {"a.onnx": b"weights"})
    with pytest.raises(PolicyError, match=r"^networks.net.model: .*hf://acme is not in"):
        site.submit(built=classify_graph(), networks={"net": "hf://acme/net/a.onnx"})
    site.allow("hf://acme")
    hub.redirects["a.onnx"] = f"{closed.url}/a.png"
    with confined(site.policy), pytest.raises(ModelError, match="SKERRY_ALLOWED_HOSTS"):
        locate("hf://acme/net/a.onnx")


def test_secrets_reach_the_server_and_no_row_or_log(site, web, caplog):  # noqa: F811
    caplog.set_level(logging.INFO)
    site.allow("127.0.0.1")
    photo = site.photo.read_bytes()
    web.put("a.png", photo)
    web.put("a.zip", packed(".zip", {"in.png": photo, "notes.txt": b"x"}))
    base = web.url.replace("://", "://me:hunter2@")
    queries = ["id=1&X-Amz-Signature=hunter2", "id=2&password=hunter2", "key=hunter2", "key=b"]
    urls = [f"{base}/a.png?{query}" for query in queries]
    manifest = site.manifest(*urls, f"{base}/a.zip?sig=hunter2", f"{base}/late.png?token=hunter2")
    job_id = site.listed(manifest)
    rows, skipped = site.finish(job_id), site.skipped(job_id)
    assert sorted(row["status"] for row in rows.values()) == ["failed", *["ok"] * 5]
    assert len(skipped) == 1
    assert any("/a.png?id=1&X-Amz-Signature=hidden-" in source for source in rows)
    assert {f"/a.png?{query}" for query in queries} <= set(web.requests)
    job = jobs.get(site.database, job_id).model_dump_json()
    assert "hunter2" not in json.dumps([rows, skipped, job, caplog.text])

    web.put("late.png", photo)
    retry(site.database, job_id)
    assert [row["status"] for row in site.finish(job_id).values()] == ["ok"] * 6
    site.finish(again := site.listed(manifest))
    assert jobs.get(site.database, again).counts.reused == 6


@pytest.mark.parametrize("field", ["graph", "inputs", "networks"])
def test_a_refused_url_is_named_without_its_secrets(site, web, field):  # noqa: F811
    url = web.url.replace("://", "://me:hunter2@") + "/a.png?sig=hunter2"
    site.policy = None
    built = classify_graph() if field == "networks" else None
    with pytest.raises(JobError, match=f"^{field}") as raised:
        site.submit(built=built, **{field: {"net": url} if built else url})
    assert "hunter2" not in str(raised.value)
