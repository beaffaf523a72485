"""HDR, wide primaries and alpha in video. The expected light is worked out from the standards."""

import io

import av
import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from skerry.schema.media_options import MediaOptions
from skerry.worker.media.video import read_video
from tests.support.videos import quadrants_of

SRGB = np.array([[200, 40, 40], [40, 160, 60], [60, 90, 190], [128, 128, 128]])
LIGHT = ((SRGB / 255 + 0.055) / 1.055) ** 2.4
TO_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])
TO_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])


def pq(light):
    power = (light * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(light):
    shown = light * 203 / 1000
    scene = shown * (shown @ [0.2627, 0.678, 0.0593])[:, None] ** (-0.2 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


def gamma(light):
    return 1.055 * light ** (1 / 2.4) - 0.055


# The stored levels, and the codes of the primaries, the curve and the matrix.
KINDS = {
    "pq": (pq(LIGHT @ TO_2020.T), 9, 16, 9),
    "hlg": (hlg(LIGHT @ TO_2020.T), 9, 18, 9),
    "pq with no other tag": (pq(LIGHT @ TO_2020.T), 2, 16, 2),
    "bt2020": (gamma(LIGHT @ TO_2020.T), 9, 14, 9),
    "p3": (gamma(LIGHT @ TO_P3.T), 12, 1, 9),
    "bt709": (SRGB / 255, 1, 1, 9),
    "bt601": (SRGB / 255, 6, 6, 9),
}


def encoded(levels, primaries, transfer, matrix, degrees=0):
    luma = levels @ [0.2627, 0.678, 0.0593]
    blue, red = (levels[:, 2] - luma) / 1.8814, (levels[:, 0] - luma) / 1.4746
    frame = av.VideoFrame(64, 48, "yuv444p10le")
    samples = (64 + 876 * luma, 512 + 896 * blue, 512 + 896 * red)
    for plane, four in zip(frame.planes, samples, strict=True):
        plane.update(np.rint(four).astype("<u2").reshape(2, 2).repeat(24, 0).repeat(32, 1))
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"}, width=64, height=48)
        tags = stream.codec_context
        tags.pix_fmt, tags.colorspace = "yuv444p10le", matrix
        tags.color_primaries, tags.color_trc = primaries, transfer
        stream.set_display_rotation(degrees)
        container.mux([*stream.encode(frame), *stream.encode()])
    return file


def first(file, frames=False, **images):
    return next(read_video(file, MediaOptions.model_validate({"images": images}), frames=frames))


def rgb_of(item):
    if item.frame is not None:
        return quadrants_of(cv2.cvtColorTwoPlane(*item.frame.planes, cv2.COLOR_YUV2RGB_NV12))
    return quadrants_of(item.image)[:, 2::-1] / (257 if item.image.dtype == np.uint16 else 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("how", [{}, {"depth": 16}, {"alpha": True}, {"frames": True}], ids=str)
def test_video_comes_in_srgb(kind, how):
    assert_allclose(rgb_of(first(encoded(*KINDS[kind]), **how)), SRGB, atol=5)


@pytest.mark.parametrize("frames", [False, True])
def test_stored_colour_is_left_alone(frames):
    item = first(encoded(*KINDS["pq"]), frames, color="stored")

    assert_allclose(rgb_of(item), KINDS["pq"][0] * 255, atol=3)


@pytest.mark.parametrize("frames", [False, True])
def test_hdr_from_a_phone_held_upright_is_turned_once(frames):
    item = first(encoded(*KINDS["hlg"], degrees=90), frames)

    assert item.size == (48, 64)
    assert_allclose(rgb_of(item), SRGB[[1, 3, 0, 2]], atol=5)


def test_transparent_video_is_shown_on_white():
    logo, file = np.zeros((48, 64, 4), np.uint8), io.BytesIO()
    logo[:24, :32, 3], logo[24:, 32:, 3] = 255, 51
    with av.open(file, "w", "mov") as container:
        stream = container.add_stream("qtrle", 25, width=64, height=48, pix_fmt="argb")
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(logo, "bgra")), *stream.encode()])

    for frames in (False, True):
        assert_allclose(rgb_of(first(file, frames))[:, 0], [0, 255, 255, 204], atol=2)
    assert not first(file, background="none").image.any()
    assert np.array_equal(first(file, alpha=True).image, logo)
