"""When retention takes a file to be gone. In doubt it is not, since its result would go too."""

import shutil

import pytest

from skerry.worker.interface.inputs import absence_test
from tests.support.s3 import s3  # noqa: F401
from tests.support.web import web  # noqa: F401


@pytest.mark.parametrize("inputs", ["cams", "cams/{camera}/{date}/", "cams/*/*/*.jpg"])
def test_a_volume_below_the_input_may_be_unmounted_too(tmp_path, inputs):
    names = ("gate/2027-05-01/a.jpg", "gate/2027-05-02/a.jpg", "yard/2027-05-01/a.jpg")
    photos = [tmp_path / "cams" / name for name in names]
    for photo in photos:
        photo.parent.mkdir(parents=True)
        photo.touch()

    def gone():
        return [absence_test([f"{tmp_path}/{inputs}"])(str(photo)) for photo in photos]

    assert gone() == [False, False, False]
    shutil.rmtree(photos[0].parent)
    shutil.rmtree(photos[2].parent)  # All that is left of `yard` looks like a mount point.
    assert gone() == [True, False, False]
    photos[1].unlink()
    assert gone() == [True, True, False]


def test_a_web_file_is_gone_only_if_its_server_says_so(web):  # noqa: F811
    there, is_gone = web.put("a.jpg", b"photo"), absence_test([web.url])

    assert not is_gone(there)
    assert is_gone(f"{web.url}/b.jpg")
    assert not is_gone(f"{web.url}/b.jpg?signature=hidden")
    for status in (403, 503):
        web.faults[:] = [status] * 10
        assert not is_gone(f"{web.url}/b.jpg")


def test_an_object_is_gone_once_it_is_deleted_and_not_during_an_outage(s3):  # noqa: F811
    url, is_gone = s3.put("cams/a.jpg", b"photo"), absence_test(["s3://media/cams/"])
    assert not is_gone(url)

    s3.client.delete_object(Bucket=s3.bucket, Key="cams/a.jpg")
    assert is_gone(url)

    s3.failures.update(HEAD=1000, GET=1000)
    assert not is_gone(url)
