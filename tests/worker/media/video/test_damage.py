"""Damage in each codec and container is reported, and good files that look like it are read."""

import io
import random
import struct
from functools import cache

import av
import numpy as np
import pytest

from tests.support.videos import packet_spans, read_both_ways, textured, write_video

COUNT = 30
FAST = {"deadline": "realtime", "cpu-used": "8", "b": "800k"}
VP8, VP9 = {"codec": "libvpx", "options": FAST}, {"codec": "libvpx-vp9", "options": FAST}
HEVC = {"codec": "libx265", "options": {"preset": "ultrafast", "crf": "18"}}
H264 = {"options": {"crf": "14"}}
AV1 = {"codec": "libsvtav1", "options": {"preset": "12", "crf": "15"}}
KINDS = {
    "h264.mp4": H264,
    "h264.avi": H264,
    "h264.flv": H264,
    "hevc.mp4": HEVC,
    "hevc.mkv": HEVC,
    "hevc.ts": HEVC,
    "fragments.mp4": {**HEVC, "muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "vp8.webm": VP8,
    "vp8.ogg": VP8,
    "vp9.webm": VP9,
    "vp9.mp4": VP9,
    "vp9.ivf": VP9,
    "av1.mp4": AV1,
    "mjpeg.avi": {"codec": "mjpeg"},
    "mpeg2.mxf": {"codec": "mpeg2video"},
    "mpeg2.mpg": {"codec": "mpeg2video"},
    "prores.mov": {"codec": "prores", "pixels": "yuv422p10le"},
    "ffv1.avi": {"codec": "ffv1", "options": {"level": "3"}},
    "raw.y4m": {"codec": "rawvideo"},
    "wmv2.wmv": {"codec": "wmv2", "options": {"qmax": "4"}},
    "bare.h264": H264,
    "bare.hevc": HEVC,
}
UNSTAMPED = ("bare.h264", "bare.hevc", "mpeg2.mpg")


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """The bytes of a kind of video, and its frames."""
    folder = tmp_path_factory.mktemp("videos")

    @cache
    def make(name):
        data = write_video(folder / name, COUNT, draw=textured, **KINDS[name]).read_bytes()
        items, error = read_both_ways(data)
        assert (len(items), error) == (COUNT, None)
        return data, [item.image for item in items]

    return make


def overwritten(data, at, fill):
    return data[:at] + fill + data[at + len(fill) :]


def assert_fails_with_no_wrong_frame(data, good, placed=True):
    items, error = read_both_ways(data)

    assert error is not None
    for item in items:
        candidates = good[item.index : item.index + 1] if placed else good
        assert any(np.array_equal(item.image, image) for image in candidates), item.index
    return [item.index for item in items], str(error)


@pytest.mark.parametrize("name", KINDS)
def test_zeros_anywhere_give_a_failure_and_no_wrong_frame(video, name):
    (data, good), chance = video(name), random.Random(name)

    for length in (2048, 2048, 512):
        at = chance.randrange(len(data) // 5, len(data) * 4 // 5)
        damaged = overwritten(data, at, bytes(length))
        assert_fails_with_no_wrong_frame(damaged, good, name not in UNSTAMPED)


@pytest.mark.parametrize("name", ["hevc.mp4", "vp8.webm", "vp9.webm", "av1.mp4", "mjpeg.avi"])
@pytest.mark.parametrize("byte", [b"\0", b"\xff"])
@pytest.mark.parametrize("to_the_end", [False, True])
def test_a_blank_within_one_frame_costs_only_its_group(video, name, byte, to_the_end):
    data, good = video(name)
    start, size = packet_spans(data)[9 if "hevc" in name else 10]  # The second keyframe.
    end = start + size + 4 * name.endswith(".webm") if to_the_end else start + size * 3 // 4

    damaged = overwritten(data, end - 400, byte * 400)
    indices, error = assert_fails_with_no_wrong_frame(damaged, good)

    assert {*range(7), *range(20, COUNT)} <= set(indices)
    assert 10 not in indices
    assert "damaged" in error


@pytest.mark.parametrize("name", ["hevc.mkv", "vp8.ogg", "ffv1.avi", "av1.mp4"])
def test_a_few_wrong_bytes_are_found_where_the_format_can_tell(video, name):
    data, good = video(name)
    start, size = packet_spans(data)[10]

    damaged = overwritten(data, start + size // 2, b"wrong bytes")

    assert_fails_with_no_wrong_frame(damaged, good)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("number", [0, 10, 14])
def test_foreign_bytes_that_put_vp9_out_of_step_cost_the_rest_of_the_group(video, number, threads):
    data, good = video("vp9.mp4")
    start, size = packet_spans(data)[number]

    damaged = overwritten(data, start + size // 2, random.Random(0).randbytes(200))
    items, error = read_both_ways(damaged, threads)

    assert "damaged" in str(error)
    assert [item.index for item in items] == [*range(number), *range(number // 10 * 10 + 10, COUNT)]
    assert all(np.array_equal(item.image, good[item.index]) for item in items)


@pytest.mark.parametrize("name", ["vp9.webm", "h264.flv", "mjpeg.avi", "fragments.mp4"])
def test_a_second_hole_is_found_and_later_frames_keep_their_indices(video, name):
    data, good = video(name)
    spans = packet_spans(data)
    for first in (4, 14):
        start, stop = spans[first][0] - 40, spans[first + 1][0] + 40
        data = overwritten(data, start, bytes(stop - start))

    indices, _ = assert_fails_with_no_wrong_frame(data, good)

    assert set(range(20, COUNT)) <= set(indices)


@pytest.mark.parametrize(
    "name", ["vp8.ogg", "raw.y4m", "vp9.ivf", "wmv2.wmv", "mpeg2.mxf", "bare.hevc"]
)
def test_half_a_file_ends_early(video, name):
    data, good = video(name)

    indices, error = assert_fails_with_no_wrong_frame(data[: len(data) // 2], good)

    assert len(indices) >= 5
    assert "ends early" in error


@pytest.mark.parametrize("name", ["vp8.ogg", "vp9.ivf", "wmv2.wmv", "mpeg2.mxf", "h264.flv"])
def test_a_cut_between_two_parts_is_found_where_the_file_tells_its_length(video, name):
    data, good = video(name)

    _, error = assert_fails_with_no_wrong_frame(data[: packet_spans(data)[20][0]], good)

    assert "ends early" in error


def test_hevc_that_is_cut_between_transport_packets_ends_early(video):
    data, good = video("hevc.ts")

    _, error = assert_fails_with_no_wrong_frame(data[: packet_spans(data)[20][0] + 5 * 188], good)

    assert "ends early" in error


@pytest.mark.parametrize("name", KINDS)
def test_black_frames_are_no_damage(tmp_path, name):
    def black(number, width, height):
        return np.zeros((height, width, 3), np.uint8)

    path = write_video(tmp_path / name, 3, size=(640, 480), draw=black, **KINDS[name])

    items, error = read_both_ways(path.read_bytes())

    assert (len(items), error) == (3, None)


def test_noise_whose_vp8_modes_are_all_zeros_is_no_damage(tmp_path):
    def noise(number, width, height):
        image = np.random.default_rng(number).integers(0, 255, (height, width, 1), np.uint8)
        image[height * 3 // 4 :] = 0
        return image.repeat(3, axis=2)

    how = {"codec": "libvpx", "options": {"deadline": "realtime", "cpu-used": "16"}}
    data = write_video(tmp_path / "a.webm", 2, size=(1600, 900), draw=noise, **how).read_bytes()
    assert bytes(256) in data

    items, error = read_both_ways(data)

    assert (len(items), error) == (2, None)


@pytest.mark.parametrize("codec", ["rawvideo", "ffvhuff", "mjpeg"])
def test_masks_and_bands_of_zeros_are_no_damage(tmp_path, codec):
    planes = np.full((3, 360, 320), 128, np.uint8)
    planes[0, :240], planes[0, 50:90, 30:77] = 0, 255
    planes[1, 40:120] = 0
    planes[2, :240], planes[2, 200:240] = 0, np.random.default_rng(0).integers(16, 235, (40, 320))
    format = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    path = tmp_path / ("a.y4m" if codec == "rawvideo" else "a.avi")
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, width=320, height=240, pix_fmt=format)
        for frame in planes:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format)))
        container.mux(stream.encode())

    items, error = read_both_ways(path.read_bytes())

    assert (len(items), error) == (3, None)


def repacked(data, format, change):
    output = io.BytesIO()
    with av.open(io.BytesIO(data)) as source, av.open(output, "w", format) as target:
        stream = target.add_stream_from_template(source.streams.video[0], opaque=True)
        for old in (packet for packet in source.demux(video=0) if packet.size):
            new = av.Packet(change(bytes(old)))
            new.pts, new.dts, new.time_base = old.pts, old.dts, old.time_base
            new.is_keyframe, new.duration, new.stream = old.is_keyframe, old.duration, stream
            target.mux(new)
    return output.getvalue()


def with_unit(unit):
    return lambda packet: packet + struct.pack(">I", len(unit)) + unit


@pytest.mark.parametrize(
    ("name", "format", "pad"),
    [
        ("vp8.webm", "webm", lambda packet: packet + bytes(2048)),
        # A packet of several frames must end with its index.
        ("vp9.webm", "webm", lambda packet: packet + bytes(2048 * (packet[-1] >> 5 != 6))),
        ("mjpeg.avi", "avi", lambda packet: packet + bytes(2048)),
        ("hevc.ts", "mpegts", lambda packet: packet + bytes(2048)),
        ("av1.mp4", "mp4", lambda packet: packet + b"\x7a\x80\x10\x80" + bytes(2047)),
        ("hevc.mp4", "mp4", with_unit(b"\x4c\x01" + b"\xff" * 2048 + b"\x80")),
        ("h264.mp4", "mp4", with_unit(b"\x0c" + b"\xff" * 2048 + b"\x80")),
        ("h264.mp4", "mp4", with_unit(b"\x1e\x07" + bytes(2048) + b"\x80")),  # A camera's own.
    ],
)
def test_padding_is_no_damage(video, name, format, pad):
    data, good = video(name)

    items, error = read_both_ways(repacked(data, format, pad))

    assert error is None
    assert np.array_equal([item.image for item in items], good)


def test_av1_that_bends_a_harmless_rule_is_read(video):
    data, good = video("av1.mp4")
    light_level = b"\x2a\x07\x01\x03\xe8\x01\x90\x80\x55"  # With a byte too many.

    items, error = read_both_ways(repacked(data, "mp4", lambda packet: light_level + packet))

    assert error is None
    assert np.array_equal([item.image for item in items], good)


@pytest.mark.parametrize("name", ["bare.h264", "bare.hevc", "vp8.ogg", "wmv2.wmv", "mpeg2.mxf"])
def test_zeros_after_a_whole_file_are_no_damage(video, name):
    items, error = read_both_ways(video(name)[0] + bytes(4096))

    assert (len(items), error) == (COUNT, None)


def test_a_program_stream_may_hold_a_recorders_header_but_not_a_blank_sector(video):
    data, good = video("mpeg2.mpg")
    at = data.index(b"\0\0\1\xba", len(data) // 2)

    items, error = read_both_ways(data[:at] + b"IMKH".ljust(40, b"\2") + data[at:])

    assert (len(items), error) == (COUNT, None)
    assert_fails_with_no_wrong_frame(overwritten(data, at, bytes(2048)), good, placed=False)


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.mark.parametrize("file", [io.BytesIO, Pipe])
@pytest.mark.parametrize(
    ("format", "codec", "pixels", "sound"),
    [
        ("asf", "wmv2", "yuv420p", "wmav2"),
        ("avi", "mjpeg", "yuvj420p", "pcm_s16le"),
        ("webm", "libvpx", "yuv420p", "libopus"),
    ],
)
def test_faults_are_found_between_sound_and_in_live_recordings(file, format, codec, pixels, sound):
    with av.open(output := file(), "w", format) as container:
        pictures = container.add_stream(codec, 25, width=128, height=96, pix_fmt=pixels)
        pictures.codec_context.gop_size = 10
        audio = container.add_stream(sound, 48000, layout="mono", bit_rate=64000)
        for number in range(COUNT):
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 1920), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = 48000, number * 1920
            container.mux(pictures.encode(av.VideoFrame.from_ndarray(textured(number), "bgr24")))
            container.mux(audio.encode(silence))
        container.mux([*pictures.encode(), *audio.encode()])
    data = output.getvalue()
    items, error = read_both_ways(data)
    good = [item.image for item in items]

    assert (len(items), error) == (COUNT, None)
    assert_fails_with_no_wrong_frame(data[: len(data) // 2], good)
    for tenth in (3, 4, 6, 8):
        damaged = overwritten(data, len(data) * tenth // 10, bytes(4096))  # Past any sound.
        assert_fails_with_no_wrong_frame(damaged, good, placed=False)
