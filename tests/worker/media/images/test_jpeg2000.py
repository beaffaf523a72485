"""JPEG 2000 is refused by its name."""

import numpy as np
import pytest

import skerry
from skerry.errors import MediaError
from skerry.worker.media.images import is_image
from skerry.worker.media.listing.found import why_not_media
from tests.support.images import save

BLACK = np.zeros((32, 32, 3), np.uint8)


@pytest.mark.parametrize("suffix", ["jp2", "j2k"])
def test_jpeg_2000_is_refused_by_its_name(tmp_path, suffix):
    path = tmp_path / f"scan.{suffix}"
    path.write_bytes(save("JPEG2000", BLACK, no_jp2=suffix == "j2k"))
    with pytest.raises(MediaError, match=r"JPEG 2000.*convert it to PNG or TIFF"):
        list(skerry.read_media(path))
    assert "JPEG 2000" in why_not_media(path.name)


def test_motion_jpeg_2000_is_left_to_the_video_reader():
    assert not is_image(save("JPEG2000", BLACK).replace(b"ftypjp2 ", b"ftypmjp2"))
