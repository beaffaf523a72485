"""How an export reaches its reader, whole or not at all."""

import io
import json
import re
import threading
import zipfile

import pandas
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

import skerry
from skerry._internal import zip_streams
from skerry.cli import app
from skerry.errors import UnavailableError, UsageError
from skerry.scheduler.api.app import create_app, create_server, listen
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.exports import links
from skerry.schema.export_formats import Destination
from skerry.storage import tokens
from skerry.storage.export import json_lines
from skerry.storage.results.result_rows import NewResult
from tests.support.api import TOKEN
from tests.support.photos import mean_graph, write_images

ROWS = [NewResult(f"/{n}.jpg", 0, width=8, height=8, outputs={"b": [[0, 0, 4, 4]]}) for n in (1, 2)]


@pytest.fixture(scope="module")
def url(api):
    server, listener = create_server(api.app), listen("127.0.0.1", 0)
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    server.should_exit = True
    thread.join()


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, line.split())


@pytest.mark.parametrize(("name", "format"), [("out.csv", None), ("new", "yolo")])
@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_an_interrupted_export_leaves_things_as_they_were(tmp_path, name, format, fault):
    def members():
        yield "labels/a.txt", b"0"
        raise fault

    (tmp_path / "out.csv").write_text("old")

    with pytest.raises((KeyboardInterrupt, UsageError)):
        Destination.checked(tmp_path / name, format).save(zip_streams.zipped(members()))

    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


@pytest.mark.parametrize(
    ("name", "format", "message"),
    [
        ("full", "yolo", "not empty"),
        ("full/a.txt", "yolo", "it is a file"),
        ("out.zip", None, "needs --format yolo or images"),
        ("out.json", None, "--format coco"),
        ("out.csv", "parquet", "should end in .parquet"),
        ("out", "yollo", "yolo"),
        ("full/a.txt/out.csv", None, "not a folder that is writable"),
    ],
)
def test_a_destination_that_cannot_work_is_refused(tmp_path, name, format, message):
    (tmp_path / "full").mkdir()
    (tmp_path / "full/a.txt").touch()

    with pytest.raises(UsageError, match=message):
        Destination.checked(tmp_path / name, format)


def test_an_archive_may_have_more_members_than_the_first_zip_format_counts():
    members = ((f"é{number}", b"%d" % number) for number in range(2**16))

    archive = zipfile.ZipFile(io.BytesIO(b"".join(zip_streams.zipped(members))))

    assert (len(archive.namelist()), archive.read("é65535")) == (65536, b"65535")


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    with pytest.raises(UnavailableError, match="outside"):
        Destination.checked(tmp_path / "out", "yolo").save(zip_streams.zipped([("../a", b"")]))

    assert list(tmp_path.iterdir()) == []


def test_a_stream_that_fails_midway_does_not_look_complete(api, url, job_of, tmp_path, monkeypatch):
    def pieces(_):
        yield b"{}\n" * 100_000
        raise UnavailableError("the database is gone")

    monkeypatch.setattr(json_lines, "pieces", pieces)
    job, path = job_of(ROWS), tmp_path / "out.jsonl"
    path.write_text("old")

    with (
        skerry.Client(url, TOKEN) as client,
        pytest.raises(UnavailableError, match="midway: the database is gone"),
    ):
        client.export(job, path)

    assert path.read_text() == "old"


def test_the_command_writes_the_same_with_and_without_a_service(
    api, url, job_of, command, tmp_path, monkeypatch
):
    job = job_of(ROWS, {"b": "boxes"})
    monkeypatch.setenv("SKERRY_HOME", str(api.resources.settings.home))
    command(f"results {job} --out direct --format yolo --limit 1")
    monkeypatch.setenv("SKERRY_URL", url)
    monkeypatch.setenv("SKERRY_TOKEN", TOKEN)
    command(f"results {job} --out served --format yolo --limit 1")

    direct, served = (
        {path.name: path.read_bytes() for path in (tmp_path / name).rglob("*.*")}
        for name in ("direct", "served")
    )

    assert direct == served
    assert [data for name, data in direct.items() if name.endswith(".txt")] == [
        b"0 0.250000 0.250000 0.500000 0.500000\n"
    ]


def test_retry_writes_a_job_that_has_nothing_to_retry(api, job_of, command, monkeypatch):
    monkeypatch.setenv("SKERRY_HOME", str(api.resources.settings.home))

    command(f"retry {job_of(ROWS)} --out out.csv")

    assert list(pandas.read_csv("out.csv")["source"]) == ["/1.jpg", "/2.jpg"]


def test_run_refuses_coco_for_a_graph_with_no_boxes_before_it_makes_a_job(command, tmp_path):
    write_images(tmp_path / "photos", 1)
    (tmp_path / "graph.json").write_text(mean_graph().to_json())

    refused = command("run graph.json photos --out out.json --format coco")

    assert "role boxes" in str(refused.exception)
    assert json.loads(command("jobs --json").stdout) == []


def test_any_job_name_makes_a_safe_file_name(api, job_of):
    job = job_of(ROWS, name='../é"; x=<b>')

    header = api.http.get(f"/v1/jobs/{job}/export?format=csv").headers["Content-Disposition"]

    assert re.fullmatch(
        r"attachment; filename=\"\w[\w-]*\.csv\"; filename\*=UTF-8''[\w%.-]+", header
    )


def test_a_link_serves_one_export_on_any_replica_until_its_token_is_revoked(api, job_of, export):
    job, secret = job_of(ROWS), tokens.create(api.database, "reader", role="read")
    route, reader = f"/v1/jobs/{job}/export-link?format=csv", {"Authorization": f"Bearer {secret}"}
    link = api.http.get(f"{route}&limit=1", headers=reader).json()["url"]
    wider = api.http.get(route, headers=reader).json()["url"]
    resources = Resources.open(api.resources.settings)
    replica = TestClient(create_app(resources))

    assert replica.get(link).content == export(job, "csv", limit=1)
    assert replica.get(f"{wider.partition('.')[0]}.{link.partition('.')[2]}").status_code == 401
    tokens.revoke(api.database, "reader")
    assert replica.get(link).status_code == 401
    resources.database.close()


def test_a_link_expires(api, job_of, monkeypatch):
    monkeypatch.setattr(links, "SECONDS", -1)
    link = api.http.get(f"/v1/jobs/{job_of(ROWS)}/export-link").json()["url"]

    assert "has expired" in api.http.get(link).json()["detail"]
