"""Reading a video does no work for frames that nobody samples."""

import av
import pytest
from numpy.testing import assert_array_equal

import skerry
from skerry.worker.media.video import timeline
from skerry.worker.media.video.decoding import Decoder
from skerry.worker.media.video.pixels import Converter
from tests.support.videos import number_in, write_video


def results_of(monkeypatch, owner, name, collect=lambda result: result):
    method, results = getattr(owner, name), []

    def watched(*arguments, **named):
        results.append(collect(method(*arguments, **named)))
        return results[-1]

    monkeypatch.setattr(owner, name, watched)
    return results


@pytest.mark.parametrize("frames", [False, True])
def test_only_sampled_frames_are_converted(tmp_path, monkeypatch, frames):
    path = write_video(tmp_path / "a.mp4", 36)
    converted = results_of(monkeypatch, Converter, "_reformat")

    items = list(skerry.read_media(path, every=7, frames=frames))

    assert len(items) == len(converted) == 6


def test_h264_frames_that_nothing_needs_are_not_decoded(tmp_path, monkeypatch):
    options = {"x264-params": "scenecut=0:b-adapt=0:bframes=3:b-pyramid=none"}
    path = write_video(tmp_path / "a.mp4", 33, gop=100, options=options)
    decoded = results_of(monkeypatch, Decoder, "_output", list)

    items = list(skerry.read_media(path, every=16))

    assert [item.index for item in items] == [0, 16, 32]
    assert sum(map(len, decoded)) == 9  # The keyframe and the eight P-frames.


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize("params", ["b-pyramid=normal:bframes=7", "open-gop=1", "interlaced=1"])
def test_sampled_frames_have_the_pixels_of_a_whole_decode(tmp_path, name, params):
    options = {"x264-params": f"scenecut=0:b-adapt=0:{params}"}
    path = write_video(tmp_path / name, 40, gop=17, options=options)
    with av.open(str(path)) as container:
        whole = [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]

    for every in (2, 3, 7):
        images = [item.image for item in skerry.read_media(path, every=every)]

        assert_array_equal(images, whole[::every])


def last_group(path, params):
    """The packets of a video from its last keyframe on, which shows frame 16."""
    fixed = "log-level=none:pools=none:scenecut=0:b-adapt=0:bframes=5:min-keyint=16"
    options = {"x265-params": f"{fixed}:{params}"}
    whole = write_video(path.with_name("whole.mkv"), 24, codec="libx265", gop=16, options=options)
    with av.open(str(whole)) as source, av.open(str(path), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux() if packet.size]
        for packet in packets[max(at for at, each in enumerate(packets) if each.is_keyframe) :]:
            packet.stream = stream
            target.mux(packet)
    return path


@pytest.mark.parametrize(
    ("params", "first", "is_tried"),
    [("open-gop=0", 16, False), ("open-gop=1", 16, True), ("open-gop=0:radl=2", 14, True)],
)
def test_one_group_is_tried_only_if_frames_precede_its_key(
    tmp_path, monkeypatch, params, first, is_tried
):
    path = last_group(tmp_path / "a.mkv", params)
    trials = results_of(monkeypatch, timeline, "_try_keys")

    items = list(skerry.read_media(path))

    assert [number_in(item.image) for item in items] == list(range(first, 24))
    assert bool(trials) == is_tried
