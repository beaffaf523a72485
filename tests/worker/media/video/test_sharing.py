"""Videos without exact seeking are shared as far as it pays, and give the frames of one pass."""

import io
import json
import random

import av
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skerry.schema.media_options import MediaOptions
from skerry.worker.media.video import plan_segments, read_video, reading
from skerry.worker.media.video.decoding import Decoder
from skerry.worker.media.video.segments import share, whole
from skerry.worker.media.video.sharing import NETWORK_SECONDS, Costs
from skerry.worker.media.video.timeline import Timeline
from tests.support.videos import packet_spans, read_both_ways, textured, write_video

SLOW = Costs(frame_seconds=60)
FAST = {"deadline": "realtime", "cpu-used": "8"}
KINDS = {
    "h264.avi": {},
    "open.avi": {"options": {"x264-params": "scenecut=0:b-adapt=0:open-gop=1"}},
    "mpeg4.avi": {"codec": "mpeg4"},
    "div2.avi": {"codec": "msmpeg4v2"},
    "div3.avi": {"codec": "msmpeg4"},
    "mjpeg.avi": {"codec": "mjpeg"},
    "ffv1.avi": {"codec": "ffv1"},
    "huffyuv.avi": {"codec": "huffyuv", "pixels": "yuv422p"},
    "a.wmv": {"codec": "wmv2"},
    "mpeg1.mpg": {"codec": "mpeg1video", "options": {"sc_threshold": "1000000000"}},
    "mpeg2.mpg": {"codec": "mpeg2video"},
    "a.mxf": {"codec": "mpeg2video"},
    "a.ogv": {"codec": "libvpx", "options": FAST},
    "a.ivf": {"codec": "libvpx-vp9", "options": FAST},
    "a.y4m": {"codec": "rawvideo"},
    "a.h264": {},
    "a.hevc": {"codec": "libx265"},
}


def planned(data, **how):
    return plan_segments(io.BytesIO(data), MediaOptions(), target=1, costs=SLOW, **how)


@pytest.mark.parametrize("name", KINDS)
def test_segments_have_the_pixels_of_a_plain_decode(tmp_path, name):
    path = write_video(tmp_path / name, 32, size=(64, 48), draw=textured, **KINDS[name])
    with av.open(str(path)) as container:
        plain = [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]
    data = path.read_bytes()

    assert len(planned(data)) >= 3
    for every in (1, 3):
        items, error = read_both_ways(data, video={"every": every})
        assert error is None
        assert_array_equal([item.image for item in items], plain[::every])


@pytest.mark.parametrize("name", ["h264.avi", "mpeg4.avi", "div3.avi", "a.wmv"])
def test_segments_report_the_damage_of_one_pass(tmp_path, name):
    path = write_video(tmp_path / name, 32, size=(64, 48), draw=textured, **KINDS[name])
    data, chance, errors = path.read_bytes(), random.Random(name), []
    for start, size in chance.sample(packet_spans(data)[1:], 6):
        at, junk = start + size // 2, chance.choice([bytes(300), chance.randbytes(40)])
        errors.append(read_both_ways(data[:at] + junk + data[at + len(junk) :])[1])

    assert any(errors)


def test_a_segment_of_mpeg4_finds_damage_in_its_first_frames(tmp_path):
    how = {"codec": "mpeg4", "gop": 6, "size": (96, 64), "muxer": {"movflags": "faststart"}}
    data = write_video(tmp_path / "a.mp4", 24, draw=textured, **how).read_bytes()
    chance = random.Random(0)
    for start, size in packet_spans(data)[6::6] * 6:
        at, junk = start + chance.randrange(size // 4, size * 3 // 4), chance.randbytes(size // 8)
        assert read_both_ways(data[:at] + junk + data[at + len(junk) :])[1]


def test_a_late_segment_decodes_only_its_own_frames_and_never_plans_again(tmp_path, monkeypatch):
    data = write_video(tmp_path / "a.avi", 30, codec="ffv1").read_bytes()
    monkeypatch.setattr(reading, "_LONGEST", 0)
    segment = json.loads(json.dumps(planned(data)[-1]))
    output, decoded = Decoder._output, []
    monkeypatch.setattr(reading, "scan", None)
    monkeypatch.setattr(Decoder, "_output", lambda *a: decoded.extend(output(*a)) or decoded)

    items = list(read_video(io.BytesIO(data), MediaOptions(), segment=segment))

    assert [item.index for item in items] == [frame.pts for frame in decoded]
    assert items[0].index >= 20


@pytest.mark.parametrize("repeats", [True, False])
def test_joined_recordings_are_replayed_unless_each_keyframe_has_its_headers(tmp_path, repeats):
    data = b""
    for size in ((128, 96), (64, 48)):
        units = write_video(tmp_path / "a.h264", 20, size=size).read_bytes().split(b"\0\0\1")
        again = [n for n, unit in enumerate(units) if n > 2 and unit[0] & 0x1F in (7, 8)]
        data += b"\0\0\1".join(u for n, u in enumerate(units) if repeats or n not in again)

    items, error = read_both_ways(data)

    assert (len(items), error, "replayed" in planned(data)[-1]) == (40, None, not repeats)


def parts_of_an_hour(packet_bytes, costs, afresh=True):
    frames, keys = np.arange(90_000), np.arange(0, 90_000, 250)
    timeline = Timeline(
        *(frames, frames, frames, (1, 25), keys, keys, keys, frames[:0], False, False),
        afresh=afresh,
        pixels=768 * 576,
        packet_bytes=packet_bytes,
    )
    parts = list(share(whole(timeline, MediaOptions().video), 120, timeline, costs))
    own = [part.picks[part.replayed :, 0] for part in parts]
    assert_array_equal(np.concatenate(own), frames)
    assert np.ptp([*map(len, own)]) <= 250
    return len(parts)


def test_the_segments_are_as_many_as_the_work_makes_up_for():
    raw = 768 * 576 * 1.5

    assert parts_of_an_hour(raw, Costs()) == 1
    assert parts_of_an_hour(10_000, Costs(is_remote=True)) == 1
    assert 2 <= parts_of_an_hour(10_000, Costs()) <= 4
    assert 100 < parts_of_an_hour(10_000, Costs(NETWORK_SECONDS)) < 200
    assert parts_of_an_hour(10_000, SLOW) == 360
    assert parts_of_an_hour(10_000, Costs(), afresh=False) == 1
    assert parts_of_an_hour(10_000, Costs(NETWORK_SECONDS), afresh=False) == 5
