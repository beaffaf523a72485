"""Scene cuts, at which encoders put frames that are marked as keyframes and may not be any."""

import av
import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.videos import read_both_ways, write_video

# H.264 counts frames from each IDR in 4 bits here, so at 16 and 48 the count is back at 0.
CUTS = [0, 7, 16, 23, 31, 40, 48, 57]
COUNT = 64
PLAIN = "bframes=0:ref=1:keyint=infinite:min-keyint=500:scenecut=90"
KINDS = {
    "plain.mp4": PLAIN,
    "plain.mkv": PLAIN,
    "plain.ts": PLAIN,
    "plain.avi": PLAIN,
    "plain.h264": PLAIN,
    "open.mp4": "open-gop=1:keyint=16:min-keyint=1",
    "open-without-b.mp4": "open-gop=1:bframes=0:ref=1:keyint=16:min-keyint=1",
    "refresh.mp4": "intra-refresh=1:bframes=0:ref=1:keyint=6:min-keyint=1:scenecut=90",
}


def scenes(number, width, height):
    seed = np.searchsorted(CUTS, number, "right")
    coarse = np.random.default_rng(seed).integers(0, 255, (16, 40, 3), np.uint8)
    return np.ascontiguousarray(cv2.resize(coarse, (200, height))[:, number : number + width])


def write_scenes(path, params):
    options = {"preset": "veryfast", "x264-params": params}
    return write_video(path, COUNT, options=options, draw=scenes)


@pytest.mark.parametrize("name", KINDS)
def test_a_sound_video_gives_the_frames_of_one_straight_pass(tmp_path, name):
    path = write_scenes(tmp_path / name, KINDS[name])
    with av.open(str(path)) as file:
        straight = [frame.to_ndarray(format="bgr24") for frame in file.decode(video=0)]

    items, error = read_both_ways(path.read_bytes())

    assert ([item.index for item in items], error) == (list(range(COUNT)), None)
    for item, image in zip(items, straight, strict=True):
        assert cv2.PSNR(item.image, image) > 35


def test_keyframes_are_those_that_decode_alone(tmp_path):
    data = write_scenes(tmp_path / "a.mp4", PLAIN).read_bytes()
    every, _ = read_both_ways(data)

    items, error = read_both_ways(data, video={"keyframes": True})

    assert error is None
    assert {0, 7, 23} <= {item.index for item in items} <= set(CUTS)
    for item in items:
        assert_array_equal(item.image, every[item.index].image)
