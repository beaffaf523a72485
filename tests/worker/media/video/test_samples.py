"""The sample videos, against the values that they were built from."""

import io
import json

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.video import read_video
from tests.support.paths import MORE_SAMPLES, SAMPLES
from tests.support.videos import number_in, quadrants_of, read_both_ways

EXPECTED = json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8"))
GOOD = [name for name, entry in EXPECTED.items() if entry["expect"] == "video"]


def read(name, frames=False, **options):
    file = io.BytesIO((SAMPLES / name).read_bytes())
    return list(read_video(file, MediaOptions.model_validate(options), frames=frames))


def as_bgr(item):
    if item.frame is None:
        return item.image
    if item.frame.format == "BGR":
        return item.frame.planes[0]
    return cv2.cvtColorTwoPlane(*item.frame.planes, cv2.COLOR_YUV2BGR_NV12)


@pytest.mark.parametrize("frames", [False, True])
@pytest.mark.parametrize("name", GOOD)
def test_a_sample_gives_the_frames_it_was_built_from(name, frames, capfd):
    entry = EXPECTED[name]
    sizes = entry.get("sizes", [[entry["width"], entry["height"]]] * entry["frame_count"])

    items = read(name, frames)

    assert [item.index for item in items] == list(range(entry["frame_count"]))
    assert [number_in(as_bgr(item)) for item in items] == entry["values"]
    assert [list(item.size) for item in items] == sizes
    assert_allclose([i.time for i in items], entry["timestamps"], atol=entry["timestamp_tolerance"])
    for item in items:
        assert_allclose(quadrants_of(as_bgr(item)), entry["quadrants_bgr"], atol=entry["tolerance"])
        if frames:
            assert item.image is None
            assert item.frame.format == ("BGR" if entry["width"] % 2 else "NV12")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", [*GOOD, "videos/cut_short.mp4"])
def test_segments_and_samplings_give_the_pixels_of_a_whole_read(name):
    data = (SAMPLES / name).read_bytes()
    everything, _ = read_both_ways(data)

    for video in ({"every": 7}, {"fps": 3}, {"keyframes": True}, {"start": 0.5, "end": 0.9}):
        items, _ = read_both_ways(data, video=video)

        assert items
        assert all(np.array_equal(item.image, everything[item.index].image) for item in items)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cut_short.mp4", r"ends early, after frame \d+ at [\d.]+ s"),
        ("no_index.mp4", "no whole index"),
        ("sound_only.mp4", "no video, only sound"),
    ],
)
def test_a_bad_sample_says_what_is_wrong(name, message):
    with pytest.raises(MediaError, match=message):
        read(f"videos/{name}")


@pytest.mark.parametrize("name", ["videos/ten_bit.mp4", "videos/PORTRAIT.MOV"])
@pytest.mark.parametrize("depth", [8, 16])
def test_frames_come_with_the_channels_and_depth_asked_for(name, depth):
    colours, scale = np.array(EXPECTED[name]["quadrants_bgr"]), 257 if depth == 16 else 1

    gray = read(name, images={"depth": depth, "gray": True})[0].image
    bgra = read(name, images={"depth": depth, "alpha": True})[0].image

    assert gray.dtype == bgra.dtype == f"uint{depth}"
    assert_allclose(quadrants_of(gray) / scale, colours @ [0.114, 0.587, 0.299], atol=6)
    assert_allclose(quadrants_of(bgra)[:, :3] / scale, colours, atol=6)
    assert (bgra[..., 3] == 255 * scale).all()


def test_ten_bits_are_not_rounded_to_eight():
    assert (read("videos/ten_bit.mp4", images={"depth": 16})[0].image % 257).any()


def test_a_frame_over_the_limit_is_refused_also_in_the_middle():
    with pytest.raises(MediaError, match=r"128x96 is over the limit of 0\.01 megapixels"):
        read("videos/plain.mp4", max_megapixels=0.01)
    with pytest.raises(MediaError, match="192x128 is over the limit"):
        read("videos/size_change.ts", max_megapixels=0.013)


@pytest.mark.parametrize("name", ["hdr_hlg.mov", "anamorphic.mp4", "bare.h264", "recorder.dav"])
def test_videos_from_phones_and_recorders_give_their_scene(name):
    folder = MORE_SAMPLES
    entry = json.loads((folder / "expected.json").read_text(encoding="utf-8"))[name]

    items, error = read_both_ways((folder / name).read_bytes())

    assert error is None
    assert [list(item.size) for item in items] == [entry["size"]] * entry["frames"]
    assert (np.diff([item.time for item in items]) > 0).all()
    for item in items:
        height, width = item.image.shape[:2]
        centres = item.image[height // 4 :: height // 2, width // 4 :: width // 2, ::-1]
        assert_allclose(centres.reshape(4, 3), entry["patch_rgb"], atol=entry["tolerance"])
