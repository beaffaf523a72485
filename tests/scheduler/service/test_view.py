"""The link of `skerry up`, `skerry view`, and what they tell the page."""

import html
import re
import signal
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit
from urllib.request import url2pathname

import httpx
import pytest
from typer.testing import CliRunner

import skerry
from skerry.cli import app
from skerry.errors import NotFoundError
from skerry.scheduler.api.tokens import link_token, local_token
from skerry.scheduler.service import viewer
from skerry.schema.settings import Settings
from skerry.storage import tokens
from skerry.storage.db.database import Database
from tests.support import processes
from tests.support.api import open_api
from tests.support.photos import write_images
from tests.support.queue import new_job


def fragment(link):
    return dict(parse_qsl(urlsplit(link).fragment))


@contextmanager
def following(link):
    headers = {"Authorization": f"Bearer {fragment(link)['token']}"}
    url = link.partition("#")[0]
    with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as http:
        yield http


@pytest.fixture
def database():
    with closing(Database(Settings().database())) as opened:
        yield opened


def test_up_prints_a_link_that_signs_in_without_the_lasting_token(service):
    pattern = r"is up at \S+\n +Page +(\S+)\n"
    found = processes.wait_until(lambda: re.search(pattern, service.log.read_text()), "the link")

    assert found[1].startswith(f"{service.url}/#token=")
    assert service.token not in service.log.read_text()
    with following(found[1]) as http:
        assert http.get("/v1/service").json() == {
            "version": skerry.__version__,
            "read_only": False,
            "local": False,
            "owner": True,
            "token_kind": "link",
            "notice": None,
            "flower_url": None,
            "flower_on_every_address": False,
            "flower_login": None,
            "project": "default",
            "role": "admin",
        }


def test_a_links_token_ends_with_its_run_or_when_the_next_starts(database):
    killed = link_token(Settings())
    first = killed.__enter__()
    assert tokens.find(database, first)

    with link_token(Settings()) as second:
        assert not tokens.find(database, first)
        assert tokens.find(database, second)

    assert not tokens.find(database, second)


def test_a_link_outlives_the_start_of_another_state_folder_on_its_database(database, tmp_path):
    other = Settings(home=tmp_path / "other", database_url=Settings().database())

    with link_token(Settings()) as ours, link_token(other):
        assert tokens.find(database, ours)


def test_the_service_tells_a_read_only_token_so_and_hides_flowers_password(tmp_path):
    with open_api(tmp_path, flower_url="https://me:hunter2@flower.example/") as api:
        secret = tokens.create(api.database, "wall", role="read")
        about = api.http.get("/v1/service", headers={"Authorization": f"Bearer {secret}"}).json()

    assert about["read_only"]
    assert "flower.example" in about["flower_url"]
    assert "hunter2" not in about["flower_url"]


def test_the_viewer_takes_only_its_own_token_and_changes_nothing(database):
    lasting = local_token(Settings(), database)
    job = new_job(database, ["/a.jpg"])

    with viewer.serving(Settings(), None, 0) as link, following(link) as http:
        paths = http.get("/openapi.json").json()["paths"]
        statuses = {
            http.request(method, re.sub(r"\{.*?\}", job, path)).status_code
            for path, methods in paths.items()
            for method in methods.keys() - {"get", "head"}
            if not path.endswith("/search")  # It posts an image, and only reads.
        }
        other = http.get("/v1/jobs", headers={"Authorization": f"Bearer {lasting}"})
        about = http.get("/v1/service").json()

    assert statuses == {403}
    assert other.status_code == 401
    assert about["local"]
    assert about["read_only"]
    assert urlsplit(link).hostname == "127.0.0.1"
    assert [token.name for token in tokens.listed(database)] == ["local"]


def test_the_viewer_refuses_an_unknown_job():
    with pytest.raises(NotFoundError, match="nosuch"), viewer.serving(Settings(), "nosuch", 0):
        pass


def test_view_opens_a_browser_on_the_latest_run_and_ends_with_ctrl_c(database, tmp_path):
    new_job(database, ["/older.jpg"])
    write_images(tmp_path / "photos", 1)
    ran = processes.skerry("run", "examples/edges/graph.json", tmp_path / "photos")
    job = re.search(r"skerry view (\w+)\n$", ran.stderr)[1]
    opened, browser = tmp_path / "opened", tmp_path / "browser"
    browser.write_text(
        f"#!{sys.executable}\nimport sys\nopen({str(opened)!r}, 'w').write(sys.argv[1])"
    )
    browser.chmod(0o700)
    env = {"BROWSER": str(browser), "SKERRY_MEDIA_ROOTS": str(tmp_path / "elsewhere")}

    with processes.Background(tmp_path / "log", "view", env=env) as view:
        given = processes.wait_until(lambda: opened.exists() and opened.read_text(), "the browser")
        assert "token" not in given
        page = Path(url2pathname(urlsplit(given).path))
        assert page.stat().st_mode & 0o077 == 0
        link = html.unescape(re.search(r'content="0;url=(.*?)"', page.read_text())[1])
        with following(link) as http:
            rows = http.get(f"/v1/jobs/{job}/results").json()["results"]
            picture = http.get(f"/v1/jobs/{job}/picture", params={"source": rows[0]["source"]})
        view.process.send_signal(signal.SIGINT)

        assert view.process.wait(60) == 0
    assert not page.exists()
    assert fragment(link)["job"] == job
    assert link in view.log.read_text().splitlines()
    assert [row["status"] for row in rows] == ["ok"]
    assert picture.headers["content-type"] == "image/jpeg"


def test_view_with_a_url_links_to_that_service_without_its_token(service, tmp_path, monkeypatch):
    monkeypatch.setenv("SKERRY_URL", service.url)
    monkeypatch.setattr("skerry.cli.commands.service.on_stop_signals", lambda _: None)
    write_images(tmp_path / "photos", 1)
    job = skerry.Client().submit("examples/edges/graph.json", tmp_path / "photos")

    done = CliRunner().invoke(app, ["view", "--no-browser"])

    assert done.stdout == f"{service.url}/#job={job.id}\n"
