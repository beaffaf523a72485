import io
import random
import tarfile

import pytest

from skerry.errors import MediaError
from skerry.worker.media.sources import archives, opening
from tests.support.inputs import found, packed, read, skipped

kinds = pytest.mark.parametrize("suffix", [".zip", ".tar", ".tar.gz", ".tar.bz2", ".tar.xz"])


@pytest.fixture
def write(tmp_path):
    def write(suffix, members):
        path = tmp_path / f"set{suffix}"
        path.write_bytes(packed(suffix, members))
        return path

    return write


def noise(count, size=20_000):
    return {f"{n}.jpg": random.Random(n).randbytes(size) for n in range(count)}


@kinds
def test_members_are_listed_read_and_accepted_back(write, suffix):
    members = {"./b/1.jpg": b"1", "50%25 é!/#?.PNG": b"2", "__MACOSX/._1.jpg": b"", "in.zip": b""}
    path = write(suffix, members)

    sources = found(path.parent)

    assert sources == [f"{path}!/b/1.jpg", f"{path}!/50%2525 é!/#?.PNG"]
    assert [read(source) for source in reversed(sources)] == [b"2", b"1"]
    assert found(*sources) == sources
    assert skipped(path)[f"{path}!/in.zip"] == "it is an archive in an archive"
    assert found(f"{path}!/b") == found(f"{path}!/*/*.jpg") == sources[:1]
    assert found(path.parent, include="*.jpg") == sources[:1]


@pytest.mark.parametrize("suffix", [".zip", ".tar"])
def test_a_member_name_that_is_not_utf8_is_escaped(write, suffix):
    path = write(suffix, {"cafX.jpg" if suffix == ".zip" else "caf\udce9.jpg": b"1"})
    path.write_bytes(path.read_bytes().replace(b"cafX", b"caf\xe9"))

    assert found(path) == [f"{path}!/caf%E9.jpg"]
    assert read(f"{path}!/caf%E9.jpg") == b"1"


@pytest.mark.parametrize("suffix", [".zip", ".tar"])
@pytest.mark.parametrize("name", ["../out.jpg", "/out.jpg", "a/../../out.jpg"])
def test_a_member_cannot_lead_out_of_its_archive(write, suffix, name):
    path = write(suffix, {name: b"1"})

    assert found(path) == []
    with pytest.raises(MediaError, match="leads out"):
        read(f"{path}!/{name}")


def test_a_link_in_an_archive_is_not_followed(tmp_path):
    (tmp_path / "other.jpg").write_bytes(b"1")
    link = tarfile.TarInfo("a.jpg")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "other.jpg")
    with tarfile.open(tmp_path / "set.tar", "w") as archive:
        archive.addfile(link)

    assert found(tmp_path / "set.tar") == []
    with pytest.raises(MediaError, match="link"):
        read(f"{tmp_path}/set.tar!/a.jpg")


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
def test_a_member_cannot_expand_without_bound(write, suffix, monkeypatch):
    monkeypatch.setattr(archives, "ANY_RATIO_UP_TO", 1 << 20)
    path = write(suffix, {"blank.bmp": bytes(3 << 20), **noise(1, 2 << 20)})

    with pytest.raises(MediaError, match="over 200 times"):
        read(f"{path}!/blank.bmp")
    assert len(read(f"{path}!/0.jpg")) == 2 << 20


def test_listing_a_tar_cannot_unpack_without_bound(write, monkeypatch):
    monkeypatch.setattr(archives, "ANY_RATIO_UP_TO", 1 << 10)
    path = write(".tar.bz2", {"blank.bin": bytes(3 << 20), "a.jpg": b"1"})

    assert found(path) == [str(path)]
    with pytest.raises(MediaError, match="over 2000 times"):
        read(str(path))


@kinds
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cut_archive_leaves_a_source_that_fails(write, suffix, kept):
    path = write(suffix, noise(6))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])

    assert found(path)[-1] == str(path)
    with pytest.raises(MediaError, match="damaged"):
        read(str(path))


def test_a_tar_cut_between_members_keeps_them_and_fails(write):
    path = write(".tar", noise(3, 512))
    path.write_bytes(path.read_bytes()[:2048])

    assert found(path) == [f"{path}!/0.jpg", f"{path}!/1.jpg", str(path)]


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
def test_consecutive_members_cost_one_pass_over_the_archive(write, suffix, monkeypatch):
    members = noise(40)
    path = write(suffix, members)
    sizes = []

    class Counting(io.BytesIO):
        def read(self, size=-1):
            sizes.append(len(data := super().read(size)))
            return data

    monkeypatch.setattr(opening, "open_file", lambda _: Counting(path.read_bytes()))

    assert {name: read(f"{path}!/{name}") for name in members} == members
    assert sum(sizes) < 1.2 * path.stat().st_size


def test_a_large_member_can_be_read_by_two_at_once(write, monkeypatch):
    monkeypatch.setattr(archives, "IN_MEMORY", 4)
    source = f"{write('.tar.gz', {'v.mp4': b'0123456789'})}!/v.mp4"

    with opening.open_source(source) as one, opening.open_source(source) as other:
        one.seek(-3, io.SEEK_END)
        assert (other.read(2), one.read(), other.read(2)) == (b"01", b"789", b"23")


def test_a_replaced_archive_is_read_afresh(write):
    path = write(".zip", {"a.jpg": b"old"})
    assert read(f"{path}!/a.jpg") == b"old"

    write(".zip", {"a.jpg": b"the new one"})

    assert read(f"{path}!/a.jpg") == b"the new one"


@kinds
def test_a_changed_byte_in_an_archive_raises_nothing_but_media_errors(tmp_path, suffix):
    whole = packed(suffix, noise(2, 40))
    chance, failures = random.Random(0), 0
    for number in range(100):
        data = bytearray(whole)
        data[chance.randrange(min(len(data), 1600))] ^= chance.randrange(1, 256)
        (path := tmp_path / f"{number}{suffix}").write_bytes(data)
        for source in found(path):
            try:
                read(source)
            except MediaError:
                failures += 1

    assert failures > 20
