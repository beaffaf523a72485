"""Small files are read ahead only where that changes nothing."""

import os

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skerry.access.policy import AccessPolicy, confined
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.preloading import LARGEST, preload
from tests.support.graphs import noise
from tests.support.images import save


def write(path, picture=None):
    path.parent.mkdir(exist_ok=True)
    cv2.imwrite(str(path), noise(24, 40, 3) if picture is None else picture)
    return str(path)


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp"])
def test_a_file_is_decoded_as_it_was_when_it_was_read(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}")
    os.utime(path, ns=(1, 42))
    expected, size = cv2.imread(path), os.path.getsize(path)  # noqa: PTH202

    prepared, fingerprint = preload([path], MediaOptions())[path]
    write(tmp_path / f"a.{suffix}", np.zeros((8, 8, 3), np.uint8))

    assert_array_equal(prepared.decode().image, expected, strict=True)
    assert fingerprint.startswith(f"{size}:42:")


def test_all_but_small_plain_pictures_are_left_to_the_careful_reader(tmp_path):
    good = write(tmp_path / "good.jpg")
    write(tmp_path / "large.bmp", noise(LARGEST // 300 + 1, 100, 3))
    (tmp_path / "link.jpg").symlink_to(good)
    (tmp_path / "named.zip").hardlink_to(good)
    (tmp_path / "headless.jpg").write_bytes(b"\xff\xd8\xff\xe0")
    (tmp_path / "text.jpg").write_text("no picture")
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "folder.jpg").mkdir()
    os.mkfifo(tmp_path / "pipe.jpg")
    paths = [*map(str, tmp_path.iterdir()), f"{tmp_path}/gone.jpg", f"{tmp_path}/gone/a.jpg"]

    assert list(preload(paths, MediaOptions())) == [good]


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF", "GIF", "AVIF", "HEIF", "JXL"])
def test_a_file_of_several_pages_is_left_unless_only_the_first_is_wanted(tmp_path, kind):
    page = noise(24, 40, 3)
    (tmp_path / "one").write_bytes(save(kind, page))
    (tmp_path / "two").write_bytes(save(kind, page, ~page))
    paths = [str(tmp_path / "one"), str(tmp_path / "two")]

    assert list(preload(paths, MediaOptions())) == paths[:1]
    assert list(preload(paths, MediaOptions(images={"pages": "first"}))) == paths


def test_nothing_out_of_reach_is_read(tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    opened = [write(root / "a.jpg"), write(outside / "its-own-root.jpg")]
    closed = [write(root / "hidden.jpg"), write(root / "state/b.jpg"), write(outside / "c.jpg")]
    (root / "door").symlink_to(outside)
    policy = AccessPolicy(
        roots=(str(root), opened[1]), hidden=(closed[0], str(root / "state")), hosts=()
    )

    with confined(policy):
        loaded = preload([*opened, *closed, f"{root}/door/c.jpg"], MediaOptions())

    assert list(loaded) == opened
