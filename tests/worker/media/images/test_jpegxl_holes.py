"""The quickest lossless JPEG XL has no check of its own, so a hole decodes as other pixels."""

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skerry.errors import MediaError
from tests.support.images import decode, save

PHOTO = np.random.default_rng(0).normal(128, 12, (48, 300, 3)).astype(np.uint8)
ROWS, COLUMNS = np.indices((70, 300))
PATTERNS = [ROWS * 0 + 255, COLUMNS, (ROWS + COLUMNS) % 2 * 9 + 120, ROWS // 8 % 2 * 200]


def quickest(pixels, **settings):
    return imagecodecs.jpegxl_encode(pixels, effort=1, **settings or {"lossless": True})


@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
@pytest.mark.parametrize("size", [64, 512])
@pytest.mark.parametrize("pixels", [PHOTO, np.stack([PHOTO, ~PHOTO])], ids=["still", "animated"])
def test_a_hole_fails_the_file(pixels, filler, size):
    data = quickest(pixels)
    for at in (len(data) // 5, len(data) * 2 // 3, len(data) - size):
        with pytest.raises(MediaError):
            decode(data[:at] + filler * size + data[at + size :])


@pytest.mark.parametrize("pattern", PATTERNS, ids=["flat", "ramp", "board", "stripes"])
def test_runs_in_a_sound_file_are_no_hole(pattern):
    pixels = np.dstack([pattern.astype(np.uint8)] * 3)
    pixels[:16] = PHOTO[:16]
    filler = bytes(64) + b"\xff" * 64
    box = (8 + len(filler)).to_bytes(4) + b"free" + filler
    lossless = quickest(pixels, lossless=True, usecontainer=True)
    lossy = quickest(pixels, distance=1, usecontainer=True)
    recompressed = imagecodecs.jpegxl_encode_jpeg(save("JPEG", pixels), usecontainer=True)

    assert_array_equal(decode(lossless)[0], pixels[..., ::-1])
    for data in (lossless, lossy, recompressed):
        assert_array_equal(decode(data[:32] + box + data[32:]), decode(data))
