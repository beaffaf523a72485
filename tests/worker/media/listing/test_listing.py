import os
import sys
from importlib import import_module

import pytest

from skerry.errors import JobError, MediaError
from skerry.worker.media.listing.found import Found
from skerry.worker.media.listing.inputs import check_inputs, list_inputs
from tests.support.inputs import found, job, packed, read, skipped

NAMES = [".cache/x.jpg", "B.JPG", "a.png", "notes.txt", "sub/c.jpg", "sub/thumbs/d.jpg", "v.mp4"]
MEDIA = ["B.JPG", "a.png", "sub/c.jpg", "sub/thumbs/d.jpg", "v.mp4"]


@pytest.fixture
def root(tmp_path):
    for name in NAMES:
        path = tmp_path / "set [1]" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    return tmp_path / "set [1]"


def under(root, names):
    return [f"{root}/{name}" for name in names]


def test_a_folder_gives_its_media_in_order_and_says_what_it_skipped(root):
    assert found(root) == under(root, MEDIA)
    assert list(skipped(root)) == under(root, [".cache", "notes.txt"])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"include": "*.jpg"}, ["B.JPG", "sub/c.jpg", "sub/thumbs/d.jpg"]),
        ({"include": "sub/*.JPG"}, ["sub/c.jpg"]),
        ({"include": "sub", "exclude": "thumbs/"}, ["sub/c.jpg"]),
        ({"exclude": ["*.jpg", "!c.jpg"]}, ["a.png", "sub/c.jpg", "v.mp4"]),
        ({"exclude": "/thumbs"}, MEDIA),
    ],
)
def test_patterns_match_as_in_a_gitignore(root, options, expected):
    assert found(root, **options) == under(root, expected)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.jpg", ["B.JPG"]),
        ("**/*.jpg", ["B.JPG", "sub/c.jpg", "sub/thumbs/d.jpg"]),
        ("s?b", ["sub/c.jpg", "sub/thumbs/d.jpg"]),
        ("*/thumbs/*", ["sub/thumbs/d.jpg"]),
        (".cache/*", [".cache/x.jpg"]),
        ("**", MEDIA),
    ],
)
def test_a_glob_ends_despite_a_link_loop(root, pattern, expected):
    if "**" in pattern:
        (root / "sub/up").symlink_to(root)

    assert sorted(set(found(root / pattern))) == under(root, expected)


def test_a_link_loop_is_skipped(root):
    (root / "sub/up").symlink_to(root)

    assert found(root) == under(root, MEDIA)
    assert "links back" in skipped(root)[f"{root}/sub/up"]


def test_every_spelling_of_a_file_gives_one_name(root, tmp_path):
    (tmp_path / "link").symlink_to(root)
    path = root / "a.png"

    names = found(path, path.as_uri(), f"{root}/sub/..//a.png", tmp_path / "link/a.png")

    assert names == [str(path)] * 4


@pytest.mark.parametrize("name", [b"caf\xe9.jpg", b"a.zip!/b.jpg", "写真 100%.jpg".encode()])
def test_an_odd_name_can_be_stored_opened_and_given_back(tmp_path, name):
    path = tmp_path / os.fsdecode(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"content")

    [source] = found(tmp_path)

    assert read(source.encode().decode()) == b"content"
    assert found(source) == [source]


def test_an_unreadable_folder_is_a_source_that_fails(root, monkeypatch):
    def scandir(path, real=os.scandir):  # Permissions would not stop root.
        if str(path).endswith("thumbs"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)

    assert f"{root}/sub/thumbs" in found(root)
    with pytest.raises(MediaError, match=r"^permission denied$"):
        read(f"{root}/sub/thumbs")


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")

    with pytest.raises(MediaError, match="not a regular file"):
        read(str(tmp_path / "pipe.jpg"))


def test_a_manifests_entries_start_from_its_folder_and_keep_their_columns(root):
    (root / "p.zip").write_bytes(packed(".zip", {"m.jpg": b"m"}))
    manifest = root / "sub/list.CSV"
    manifest.write_text("path,k\nthumbs\\d.jpg,a\n../a.png,b\ngone.jpg,c\n../p.zip!/m.jpg,d\n")

    assert list(list_inputs(job(manifest))) == [
        Found(f"{root}/sub/thumbs/d.jpg", {"k": "a"}),
        Found(f"{root}/a.png", {"k": "b"}),
        Found(f"{root}/sub/gone.jpg", {"k": "c"}),
        Found(f"{root}/p.zip!/m.jpg", {"k": "d"}),
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone", "nothing matches"), ("*.gif", "nothing matches"), ("*.txt", "no media in")],
)
def test_an_input_without_media_is_refused_by_name(root, name, message):
    with pytest.raises(JobError) as raised:
        check_inputs(job(root, root / name))

    assert f"{message} {root / name}" in str(raised.value)


def test_a_manifest_without_a_path_column_is_refused(tmp_path):
    (tmp_path / "list.csv").write_text("colour,size\nred,1\n")

    with pytest.raises(JobError, match=r"list\.csv"):
        check_inputs(job(tmp_path / "list.csv"))


def test_an_unknown_scheme_is_refused_without_its_password():
    with pytest.raises(JobError, match=r"cannot read htp://127\.0\.0\.1/a\.jpg: .* https://"):
        check_inputs(job("htp://me:secret@127.0.0.1/a.jpg"))


def test_a_missing_extra_is_named_with_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    # fsspec remembers a class that an earlier test loaded, and that would call the real store.
    monkeypatch.setattr(import_module("fsspec.registry"), "registry", {})

    with pytest.raises(JobError, match=r"pip install 'skerry\[gcs\]'"):
        check_inputs(job("gs://bucket/photos/"))
