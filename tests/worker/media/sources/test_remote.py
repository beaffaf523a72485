# ruff: noqa: F811 - the fixtures are imported

import hashlib
import random
from pathlib import Path

import fsspec
import pytest

from skerry.access import urls as remote
from skerry.errors import JobError, MediaError, UnavailableError
from skerry.schema.settings import Settings
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.worker.media.listing.inputs import check_inputs
from skerry.worker.media.sources import fetching, opening
from tests.support.inputs import found, job, packed, read
from tests.support.s3 import s3  # noqa: F401
from tests.support.web import web  # noqa: F401

VIDEO = random.Random(0).randbytes(4500)
DIGEST = hashlib.sha256(b"mask").hexdigest()


@pytest.fixture(autouse=True)
def _small_blocks_and_no_pauses(monkeypatch):
    monkeypatch.setattr(fetching, "BLOCK", 1000)
    monkeypatch.setattr(remote, "FIRST_PAUSE", 0)


@pytest.fixture(params=["s3", "web"])
def server(request):
    return request.getfixturevalue(request.param)


def test_remote_folders_globs_archives_and_manifests_are_listed_and_read(server):
    photos = [server.put(f"set/{n} é.jpg", b"%d" % n) for n in range(7)]
    deep = server.put("set/deep/v.mp4", VIDEO)
    archive = server.put("set/z.zip", packed(".zip", {"m.jpg": VIDEO}))
    manifest = server.put("set/deep/list.txt", "../0 é.jpg\nv.mp4\n".encode())
    folder = archive.removesuffix("z.zip")

    assert found(folder) == [*photos, deep, f"{archive}!/m.jpg"]
    assert found(f"{folder}*.JPG") == photos
    assert found(f"{folder}**/*.mp4") == [deep]
    assert found(manifest) == [photos[0], deep]
    assert [read(photos[3]), read(deep), read(f"{archive}!/m.jpg")] == [b"3", VIDEO, VIDEO]
    assert read(server.put("empty.jpg", b"")) == b""


def test_a_file_replaced_in_mid_read_fails(server):
    with opening.open_source(server.put("v.mp4", VIDEO)) as file:
        server.put("v.mp4", VIDEO[::-1])
        with pytest.raises(MediaError):
            file.read()


def test_a_paged_prefix_survives_passing_failures(s3):
    urls = [s3.put(f"set/{n}.jpg", VIDEO) for n in range(8)]
    s3.put("set/", b"")
    s3.put("set2/other.jpg", b"")
    s3.failures["GET"] = 2

    assert found("s3://media/set") == urls
    assert any("continuation-token" in request for request in s3.requests)
    with opening.open_source(urls[0]) as file:
        s3.failures["GET"] = 2
        assert file.read() == VIDEO
    assert s3.failures == {"GET": 0}


def test_what_a_bucket_lacks_is_refused_by_name(s3):
    s3.put("a.jpg", b"1")
    check_inputs(job("s3://media", "s3://media/a.jpg", "s3://media/*.jpg"))

    for url in ("s3://media/b.jpg", "s3://media/no/", "s3://media/*.png", "s3://absent/a/*"):
        with pytest.raises(JobError) as raised:
            check_inputs(job(url))
        assert url in str(raised.value)
    with pytest.raises(MediaError, match=r"404|no such file"):
        read("s3://media/b.jpg")


def test_passing_faults_are_retried_on_opening_and_in_mid_read(web):
    web.faults = [503, "cut"]
    with opening.open_source(web.put("v.mp4", VIDEO)) as file:
        web.faults = [429, "cut"]
        file.seek(2500)
        assert file.read() == VIDEO[2500:]
    assert web.faults == []


@pytest.mark.parametrize(("status", "tries"), [(403, 1), (404, 1), (503, 5)])
def test_a_failure_names_its_status_and_no_secret(web, status, tries):
    url = web.put("a.jpg", b"1").replace("://", "://me:secret@") + "?sig=secret"
    web.faults = [status] * 9

    with pytest.raises(MediaError, match=rf"^the server answered {status} [\w ]+$"):
        read(url)
    assert len(web.requests) == tries


def test_a_query_string_is_no_glob_and_reaches_the_server_unchanged(web):
    url = web.put("p.zip", packed(".zip", {"m.jpg": b"1"})) + "?sig=a%2Fb*&n=[1]"

    assert found(url) == [f"{url}!/m.jpg"]
    assert read(f"{url}!/m.jpg") == b"1"
    assert set(web.requests) == {"/p.zip?sig=a%2Fb*&n=[1]"}


@pytest.mark.parametrize("name", ["p.zip", "a.jpg", "list.csv"])
def test_a_refused_input_is_named_and_logged_without_its_signature(web, name, caplog):
    caplog.set_level("INFO")
    with pytest.raises(JobError, match=rf"{name}\?\.\.\.: the server answered 404") as raised:
        check_inputs(job(f"{web.url}/{name}?sig=secret"))
    assert "secret" not in str(raised.value) + caplog.text


def test_a_remote_archive_is_read_rightly_after_an_outage(web):
    members = {f"{n}.jpg": random.Random(n).randbytes(90_000) for n in range(4)}
    url = web.put("p.tar.gz", packed(".tar.gz", members))
    assert read(f"{url}!/0.jpg") == members["0.jpg"]
    web.faults = [None, None, 403]
    with pytest.raises(MediaError, match="403"):
        read(f"{url}!/2.jpg")

    assert read(f"{url}!/2.jpg") == members["2.jpg"]


def test_a_server_without_ranges_still_gives_a_seekable_file(web):
    web.ranges = False
    with opening.open_source(web.put("v.mp4", VIDEO)) as file:
        file.seek(4000)
        assert file.read() == VIDEO[4000:]


def test_prefetch_keeps_the_order_and_a_failure_to_its_own_file(web, tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"local")
    sources = [web.put("0.jpg", b"0"), f"{web.url}/gone.jpg", f"{tmp_path}/a.jpg"] * 5
    results = []

    for source, opened in opening.prefetch(sources):
        try:
            with opened as file:
                results.append((source, file.read()))
        except MediaError:
            results.append((source, None))

    assert results == list(zip(sources, [b"0", None, b"local"] * 5, strict=True))


def test_prefetch_runs_only_a_few_files_ahead(web):
    fetched = opening.prefetch([web.put(f"{n}.mp4", VIDEO) for n in range(50)])
    with next(fetched)[1]:
        assert len(web.requests) <= 8
    fetched.close()


def test_an_artifact_reaches_a_bucket_despite_passing_failures(s3):
    s3.failures["PUT"] = 2

    url = ArtifactStore("s3://media/out/").put(b"mask", ".png")

    assert url == f"s3://media/out/{DIGEST[:2]}/{DIGEST}.png"
    assert s3.get(url) == b"mask"
    with pytest.raises(UnavailableError, match="s3://absent/"):
        ArtifactStore("s3://absent").put(b"mask", ".png")


def test_an_artifact_under_any_fsspec_url_leaves_no_draft(tmp_path):
    url = ArtifactStore(f"memory://{tmp_path.name}").put(b"mask", ".png")

    files = fsspec.filesystem("memory").cat(f"/{tmp_path.name}", recursive=True, on_error="omit")
    assert url.endswith(f"{DIGEST}.png")
    assert files == {f"/{tmp_path.name}/{DIGEST[:2]}/{DIGEST}.png": b"mask"}


def test_the_setting_chooses_where_artifacts_go(tmp_path, home, monkeypatch):
    assert Settings().artifact_root() == str(home / "artifacts")
    monkeypatch.setenv("SKERRY_ARTIFACTS", (tmp_path / "my out").as_uri())

    path = Path(ArtifactStore(Settings().artifact_root()).put(b"mask", ".png"))

    assert (path.parent.parent, path.read_bytes()) == (tmp_path / "my out", b"mask")
    with pytest.raises(UnavailableError, match="not a directory"):
        ArtifactStore(str(path)).put(b"mask", ".png")
