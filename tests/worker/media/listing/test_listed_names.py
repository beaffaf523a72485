"""Names that are easily taken for something else: a NAS's folders, brackets, keys and links."""
# ruff: noqa: F811 - the fixtures are imported

import pytest

from skerry.access import urls as remote
from skerry.worker.media.listing.inputs import check_inputs
from tests.support.inputs import found, job, packed, read, skipped
from tests.support.s3 import s3  # noqa: F401
from tests.support.web import web  # noqa: F401


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_PAUSE", 0)


@pytest.mark.parametrize("name", ["@eaDir", "#recycle", "@Recycle", "$Recycle.Bin", "#snapshot"])
def test_a_systems_own_folder_is_read_only_if_named(tmp_path, name):
    members = {"a.jpg": b"", f"{name}/a.jpg/thumb.jpg": b""}
    for member in members:
        (tmp_path / "set" / member).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "set" / member).touch()
    (tmp_path / "set.zip").write_bytes(packed(".zip", members))

    for root in (f"{tmp_path}/set", f"{tmp_path}/set.zip!"):
        for everything in ("/", "/**/*.jpg", "/*"):
            assert found((root + everything).removesuffix("!/")) == [f"{root}/a.jpg"]
        assert found(f"{root}/{name}") == [f"{root}/{name}/a.jpg/thumb.jpg"]
    assert "thumbnails" in skipped(tmp_path / "set")[f"{tmp_path}/set/{name}"]


def test_brackets_in_a_name_are_no_glob(tmp_path, s3):
    members = {"img1.png": b"plain", "img[1].png": b"brackets"}
    (tmp_path / "set").mkdir()
    for name, data in members.items():
        (tmp_path / "set" / name).write_bytes(data)
        s3.put(f"set/{name}", data)
    (tmp_path / "set.zip").write_bytes(packed(".zip", members))

    for root in (f"{tmp_path}/set", f"{tmp_path}/s*t", f"{tmp_path}/set.zip!", "s3://media/set"):
        assert [read(source) for source in found(f"{root}/img[1].png")] == [b"brackets"]
        assert [read(source) for source in found(f"{root}/img[0-9].png")] == [b"plain"]
    assert f"{tmp_path}/set/img[1].png" in skipped(tmp_path / "set", exclude="img[1].png")


def test_keys_with_empty_and_dot_parts_are_listed_and_read(s3):
    keys = ["/lead.jpg", "set//a.jpg", "set///b.jpg", "set/./c.jpg", "set/a.jpg", "set/x//./d.jpg"]
    urls = [s3.put(key, key.encode()) for key in keys]
    manifest = s3.put("set//list.txt", b"./a.jpg\n../a.jpg\n")

    assert sorted(found("s3://media")) == sorted(found("s3://media/**/*.jpg")) == sorted(urls)
    assert [read(url).decode() for url in urls] == keys
    assert found("s3://media/set//") == [urls[2], urls[1]]
    assert found("s3://media/set//*.jpg") == [urls[1]]
    assert found(manifest) == [urls[1], urls[4]]
    check_inputs(job(*urls))


def test_links_start_from_where_a_redirect_leads(web):
    photo = web.put("new/v2/a.jpg", b"1")
    web.put("new/v2/list.txt", b"a.jpg")
    web.redirects = {"/old/": "/new/v2/", "/latest.txt": "/new/v2/list.txt", "/new/v2": "/new/v2/"}

    for name in ("old/", "latest.txt", "new/v2"):
        assert found(f"{web.url}/{name}") == [photo]


@pytest.mark.parametrize("folder", ["set(1)", "set%281%29"])
def test_a_link_counts_however_it_is_escaped(monkeypatch, web, folder):
    links = [
        "/set%281%29/a%282%29.jpg",
        "a(2).jpg",
        f"{web.url}/set(1)/b.jpg",
        "/other/c.jpg",
        "..",
    ]
    page = "".join(f'<a href="{link}">x</a>' for link in links)
    monkeypatch.setattr("tests.support.web._Handler.do_GET", _serving(page.encode(), {}))

    assert found(f"{web.url}/{folder}/") == [
        f"{web.url}/{folder}/a%282%29.jpg",
        f"{web.url}/{folder}/b.jpg",
    ]


def _serving(data, headers):
    def answer(handler):
        handler.send_response(200)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(data)

    return answer


@pytest.mark.parametrize(
    ("parameter", "name"),
    [('filename="my set.zip"', "my%20set.zip"), ("filename*=UTF-8''d%2F%C3%A9.ZIP", "%C3%A9.ZIP")],
)
def test_a_download_is_an_archive_if_its_server_names_it_so(monkeypatch, web, parameter, name):
    headers = {"Content-Disposition": f"attachment; {parameter}"}
    answer = _serving(packed(".zip", {"a.jpg": b"1"}), headers)
    monkeypatch.setattr("tests.support.web._Handler.do_GET", answer)
    check_inputs(job(f"{web.url}/get?id=7"))

    [source] = found(f"{web.url}/get?id=7")

    assert source == f"{web.url}/get?id=7#{name}!/a.jpg"
    assert (read(source), found(source)) == (b"1", [source])


def test_a_download_is_named_by_its_redirect_too(web):
    photo = web.put("files/a.jpg", b"1")
    web.put("files/list.csv", b"path\na.jpg")
    web.redirects = {"/latest": "/files/list.csv", "/photo": "/files/a.jpg"}

    assert found(f"{web.url}/latest", f"{web.url}/photo") == [photo, f"{web.url}/photo"]


def test_a_range_needs_no_index(web):
    shards = [web.put(f"p-{n}.tar", packed(".tar", {"a.jpg": b""})) for n in ("09", "10")]

    assert found(f"{web.url}/p-{{09..10}}.tar?k=1") == [f"{url}?k=1!/a.jpg" for url in shards]


def test_a_folder_that_fails_once_is_not_taken_whole_for_a_glob(web):
    web.put("set/sub/a.png", b"")
    web.faults = [None, *[503] * remote.ATTEMPTS]

    assert found(f"{web.url}/set/*/*.jpg") == [f"{web.url}/set/sub/"]
