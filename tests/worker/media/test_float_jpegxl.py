import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skerry.worker.media.reading import read_media


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_depth_map_keeps_its_values(tmp_path, dtype):
    metres = np.array([[-3.5, 0.25, 1500], [0, 1, 42]], dtype)
    (tmp_path / "depth.jxl").write_bytes(imagecodecs.jpegxl_encode(metres, lossless=True))

    [item] = read_media(str(tmp_path / "depth.jxl"))

    assert_array_equal(item.image, metres.astype("float32"), strict=True)
