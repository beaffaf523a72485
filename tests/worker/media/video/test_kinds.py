"""Generated videos: each container and codec, whole, sampled, cut and damaged."""

import io
import json
import socket
import struct
from contextlib import suppress

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.video import plan_segments, read_video
from tests.support.videos import (
    QUADRANTS,
    number_in,
    packet_spans,
    picture,
    quadrants_of,
    read_both_ways,
    write_video,
)

COUNT = 70
INDEX_FIRST = {"muxer": {"movflags": "faststart"}}
OPEN = {"options": {"x264-params": "open-gop=1:scenecut=0:b-adapt=0"}}
KINDS = {
    "h264.mp4": INDEX_FIRST,
    "fragments.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "hevc.mov": {"codec": "libx265", **INDEX_FIRST},
    "av1.mp4": {"codec": "libsvtav1", **INDEX_FIRST},
    "open.mkv": OPEN,
    "live.mkv": {"muxer": {"live": "1"}},
    "vp8.webm": {"codec": "libvpx"},
    "vp9.webm": {"codec": "libvpx-vp9"},
    "h264.avi": {},
    "mpeg4.avi": {"codec": "mpeg4"},
    "mjpeg.avi": {"codec": "mjpeg"},
    "open.ts": OPEN,
    "hevc.ts": {"codec": "libx265"},
    "mpeg2.ts": {"codec": "mpeg2video"},
    "interlaced.m2ts": {"options": {"x264-params": "interlaced=1:scenecut=0"}},
    "mpeg2.mpg": {"codec": "mpeg2video"},
    "mpeg2.vob": {"codec": "mpeg2video"},
    "h264.flv": {},
    "refresh.mp4": {"options": {"x264-params": "intra-refresh=1:scenecut=0"}, **INDEX_FIRST},
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    return {n: write_video(folder / n, COUNT, **how).read_bytes() for n, how in KINDS.items()}


def assert_true_frames(items):
    assert [number_in(item.image) for item in items] == [item.index for item in items]
    assert_allclose([item.time for item in items], [item.index / 25 for item in items], atol=0.002)
    for item in items:
        assert_allclose(quadrants_of(item.image), QUADRANTS, atol=8)


@pytest.mark.parametrize("name", KINDS)
def test_every_frame_comes_once(videos, name):
    items, error = read_both_ways(videos[name], threads=2)

    assert error is None
    assert [item.index for item in items] == list(range(COUNT))
    assert_true_frames(items)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize(
    ("video", "indices"),
    [
        ({"every": 23, "start": 0.1}, [23, 46, 69]),
        ({"fps": 2}, [0, 13, 25, 38, 50, 63]),
        ({"start": 2.2, "end": 2.32}, [55, 56, 57]),
        ({"start": 9}, []),
    ],
)
def test_sampling_takes_the_frames_that_it_names(videos, name, video, indices):
    items, error = read_both_ways(videos[name], video=video)

    assert ([item.index for item in items], error) == (indices, None)
    assert_true_frames(items)


@pytest.mark.parametrize("name", ["h264.mp4", "open.mkv", "open.ts", "h264.avi", "h264.flv"])
def test_keyframes_are_taken_alone(videos, name):
    items, _ = read_both_ways(videos[name], video={"keyframes": True})

    assert [item.index for item in items] == list(range(0, COUNT, 10))
    assert_true_frames(items)


def test_fps_at_the_rate_of_the_video_takes_every_frame_despite_rounded_stamps(tmp_path):
    data = write_video(tmp_path / "a.mkv", rate=30).read_bytes()

    assert len(read_both_ways(data, video={"fps": 30})[0]) == 36


@pytest.mark.parametrize("name", KINDS)
def test_a_cut_file_gives_its_whole_frames_and_then_says_where_it_ended(videos, name):
    spans = packet_spans(videos[name])
    for start, size in spans[len(spans) * 2 // 3 :][:4]:
        items, error = read_both_ways(videos[name][: start + size // 2 + 1])

        assert 10 < len(items) < COUNT
        assert [item.index for item in items] == list(range(len(items)))
        assert_true_frames(items)
        assert f"ends early, after frame {len(items) - 1} at" in str(error)
        assert error.time == items[-1].time


@pytest.mark.parametrize("name", ["h264.mp4", "hevc.mov", "open.mkv", "vp9.webm", "av1.mp4"])
@pytest.mark.parametrize("threads", [1, 2])
def test_reading_goes_on_after_damage_and_reports_the_earliest(videos, name, threads):
    data, spans = bytearray(videos[name]), packet_spans(videos[name])
    for start, size in (spans[13], spans[44]):
        start += 4 * (not name.endswith((".mp4", ".mov")))  # Past Matroska's block header.
        data[start : start + size] = b"\xff" * size

    items, error = read_both_ways(bytes(data), threads=threads)

    indices = [item.index for item in items]
    lost = min(set(range(COUNT)) - set(indices))
    assert {*range(10), *range(21, 37), *range(51, COUNT)} <= set(indices)
    assert f"damaged: could not read frame {lost} at" in str(error)
    assert_true_frames(items)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_turned_and_mirrored_video_is_upright(tmp_path, name, degrees, mirror):
    path = write_video(
        tmp_path / name, 2, prepare=lambda s: s.set_display_rotation(degrees, hflip=mirror)
    )
    upright = np.rot90(picture(0), degrees // 90)[:, :: -1 if mirror else 1]

    items, _ = read_both_ways(path.read_bytes())

    assert items[0].image.shape == upright.shape
    assert_allclose(quadrants_of(items[0].image), quadrants_of(upright), atol=6)


@pytest.mark.parametrize("name", ["open.ts", "mpeg2.ts", "mpeg2.vob"])
def test_time_runs_on_where_recordings_are_joined(videos, name):
    items, error = read_both_ways(videos[name] * 2)

    assert error is None
    assert [number_in(item.image) for item in items] == [*range(COUNT)] * 2
    assert_allclose([item.time for item in items], np.arange(2 * COUNT) / 25, atol=0.002)


def test_a_late_segment_is_small_and_reads_little_of_the_file(tmp_path):
    class Counting(io.BytesIO):
        taken = 0

        def read(self, count):
            self.taken += count
            return super().read(count)

    data = write_video(tmp_path / "a.mov", 1500, codec="mjpeg").read_bytes()
    segments = plan_segments(io.BytesIO(data), MediaOptions())
    file = Counting(data)

    items = list(read_video(file, MediaOptions(), segment=segments[10]))

    assert [segment["frames"] for segment in segments] == [120] * 12 + [60]
    assert [number_in(item.image) for item in items] == [n % 256 for n in range(1200, 1320)]
    assert len(json.dumps(segments[10])) < 500
    assert file.taken < len(data) / 3


@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile '{}'\n",
        '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><BaseURL>{}</BaseURL></MPD>',
        "<html><video src='{}'></video></html>",
    ],
)
def test_a_playlist_opens_neither_a_file_nor_a_url(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    private = write_video(tmp_path / "private.ts")
    with socket.create_server(("127.0.0.1", 0)) as server:
        for target in (private, private.name, f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"):
            playlist = tmp_path / "list.m3u8"
            playlist.write_text(text.format(target))

            with playlist.open("rb") as file, pytest.raises(MediaError, match="not an image or"):
                next(read_video(file, MediaOptions()))

        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    "name", ["open.mkv", "live.mkv", "vp9.webm", "mjpeg.avi", "h264.flv", "open.ts", "mpeg2.ts"]
)
def test_frames_that_vanish_with_a_part_of_the_container_are_reported(videos, name):
    data, spans = bytearray(videos[name]), packet_spans(videos[name])
    start, stop = spans[33][0] - 8, spans[36][0]
    data[start:stop] = bytes(stop - start)

    items, error = read_both_ways(bytes(data))
    _, sampled_error = read_both_ways(bytes(data), video={"every": 50})

    assert_true_frames(items[:30])
    assert 1.1 < error.time < 1.45
    assert "data is missing" in str(sampled_error)


@pytest.mark.parametrize("name", ["h264.mp4", "fragments.mp4", "vp9.webm", "h264.avi", "h264.flv"])
def test_a_download_whose_tail_is_still_zeros_fails(videos, name):
    start, _ = packet_spans(videos[name])[45]

    items, error = read_both_ways(videos[name][:start].ljust(len(videos[name]), b"\0"))

    assert 40 <= len(items) <= 45
    assert error is not None


def test_cover_art_is_no_video(tmp_path):
    with av.open(str(tmp_path / "song.m4a"), "w", format="mp4") as container:
        cover = container.add_stream("mjpeg", width=128, height=96, pix_fmt="yuvj420p")
        cover.disposition = av.stream.Disposition.attached_pic
        sound = container.add_stream("aac", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        container.mux(cover.encode(av.VideoFrame.from_ndarray(picture(0), "bgr24")))
        container.mux([*sound.encode(silence), *sound.encode()])

    with (tmp_path / "song.m4a").open("rb") as file, pytest.raises(MediaError, match="only sound"):
        plan_segments(file, MediaOptions())


def test_a_segment_too_long_to_write_down_is_planned_again(videos, monkeypatch):
    monkeypatch.setattr("skerry.worker.media.video.reading._LONGEST", 0)

    items, error = read_both_ways(videos["open.mkv"])

    assert (len(items), error) == (COUNT, None)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wmv", "wmv2"),
        ("a.ogg", "libvpx"),
        ("a.mxf", "mpeg2video"),
        ("a.ivf", "libvpx-vp9"),
        ("a.y4m", "rawvideo"),
    ],
)
def test_the_rarer_containers_are_read(tmp_path, name, codec):
    items, error = read_both_ways(write_video(tmp_path / name, codec=codec).read_bytes())

    assert (len(items), error) == (36, None)
    assert_true_frames(items)


@pytest.mark.parametrize("name", ["h264.mp4", "open.mkv", "open.ts"])
def test_a_failing_connection_is_not_taken_for_the_end_of_the_video(videos, name):
    class Failing(io.BytesIO):
        left = 0

        def read(self, count):
            self.left -= 1
            if self.left < 0:
                raise ConnectionResetError
            return super().read(min(count, 2048))

    for reads in range(0, 60, 3):
        file = Failing(videos[name])
        file.left = reads
        with suppress(ConnectionResetError):
            assert len(list(read_video(file, MediaOptions()))) == COUNT
            assert file.left >= 0


@pytest.mark.filterwarnings("error")
def test_a_title_that_is_not_utf8_is_no_fault(tmp_path):
    path = write_video(tmp_path / "a.mkv", 3, prepare=lambda s: s.metadata.update(title="CAFEX"))

    items, error = read_both_ways(path.read_bytes().replace(b"CAFEX", b"CAF\xe9X"))

    assert (len(items), error) == (3, None)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.h264", "libx264"), ("a.h265", "libx265"), ("a.m2v", "mpeg2video")]
)
@pytest.mark.parametrize("rate", [10, 30])
def test_a_bare_stream_has_the_rate_that_its_headers_name(tmp_path, name, codec, rate):
    data = write_video(tmp_path / name, codec=codec, rate=rate).read_bytes()

    items, error = read_both_ways(data)

    assert ([number_in(item.image) for item in items], error) == (list(range(36)), None)
    assert_allclose([item.time for item in items], np.arange(36) / rate, atol=0.002)


def test_a_bare_stream_may_start_in_the_middle_of_a_group(tmp_path):
    data = write_video(tmp_path / "a.h264").read_bytes()

    items, error = read_both_ways(data[packet_spans(data)[4][0] :])

    assert ([number_in(item.image) for item in items], error) == (list(range(10, 36)), None)


def as_recorded(stream, rate=25):
    """In a recorder's DHAV frames, which carry a date in seconds and a clock in milliseconds."""
    parts = []
    with av.open(io.BytesIO(stream)) as container:
        codec = {"h264": 2, "hevc": 12}[container.format.name]
        for number, packet in enumerate(p for p in container.demux() if p.size):
            about = bytes([0x80, 0, 16, 12, 0x81, 0, codec, rate])
            kind, length = 0xFD if packet.is_keyframe else 0xFC, packet.size + 40
            date, clock = 0x68C8C000 + number // rate, (65000 + number * 1000 // rate) % 65536
            head = struct.pack("<4sB3xIIIHBx", b"DHAV", kind, number, length, date, clock, 8)
            parts.append(head + about + bytes(packet) + struct.pack("<4sI", b"dhav", length))
    return parts


@pytest.mark.parametrize(("name", "codec"), [("a.h264", "libx264"), ("a.h265", "libx265")])
def test_a_recorders_file_is_read_and_its_faults_are_found(tmp_path, name, codec):
    parts = as_recorded(write_video(tmp_path / name, codec=codec, options={"bf": "0"}).read_bytes())
    with_hole = [*parts[:14], bytes(len(parts[14])), *parts[15:]]

    items, error = read_both_ways(b"".join(parts))
    kept, hole = read_both_ways(b"".join(with_hole))
    _, cut = read_both_ways(b"".join(parts)[:-20])

    assert (len(items), error) == (36, None)
    assert_true_frames(items + kept)
    assert kept[-1].index == 35
    assert "damaged: could not read frame 13" in str(hole)
    assert "ends early" in str(cut)
