import io
import os
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skerry
from skerry.errors import IncompleteExportError
from skerry.storage.jobs import jobs
from skerry.storage.queue import control
from skerry.worker.jobs import runner
from skerry.worker.media.writing.sound import add_sound
from tests.support.in_process import LocalJobs
from tests.support.new_versions import export, heard, lacks, names_in, negative, write_clip
from tests.support.videos import number_in, packet_spans, picture, quadrants_of, textured

UNEVEN = [0, 1, 2, 5, 6, 20, 21, 22, 23, 24, 30, 31, 33, 34]
CLIPS = {
    "long.mp4": {"ticks": range(250)},
    "uneven.mp4": {"ticks": UNEVEN},
    "uneven.mkv": {"ticks": UNEVEN, "sound": "flac"},
    "odd.mov": {"size": (127, 95), "sound": "pcm_s16le"},
    "a.avi": {"codec": "mpeg4", "sound": "mp2"},
    "a.webm": {"codec": "libvpx-vp9", "sound": "libopus"},
    "a.ogv": {"codec": "libvpx", "sound": "libopus"},
    "a.ts": {},
    "a.m2ts": {"sound": "ac3"},
    "a.flv": {},
    "a.mpg": {"codec": "mpeg2video", "sound": "mp2"},
    "a.wmv": {"codec": "wmv2", "sound": "mp2"},
    "a.h264": {"sound": None},
    "silent 12:30.mp4": {"sound": None, "ticks": [0]},
}


@pytest.fixture
def local_jobs(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "SHORT_SECONDS", 0)
    (tmp_path / "in").mkdir()
    made = LocalJobs(tmp_path)
    yield made
    made.database.close()


def run(local_jobs, **job):
    return local_jobs.run(**negative(), inputs=local_jobs.folder / "in", **job)


def shown(path):
    """The number that each frame's source had, and its time. It is right only in a negative."""
    return [(number_in(~item.image), round(item.time, 3)) for item in skerry.read_media(path)]


def test_videos_keep_their_container_frames_times_and_sound(local_jobs, tmp_path):
    for name, how in CLIPS.items():
        write_clip(tmp_path / "in" / name, **how)

    job = run(local_jobs)
    out = export(local_jobs, job, tmp_path / "out")

    assert names_in(out) == sorted(CLIPS)
    for name, how in CLIPS.items():
        old, new, ticks = tmp_path / "in" / name, out / name, how.get("ticks", range(30))
        assert shown(new) == [(n, tick / 25) for n, tick in enumerate(ticks)], name
        first = next(skerry.read_media(new)).image
        assert_allclose(quadrants_of(first), quadrants_of(~picture(0)), atol=8, err_msg=name)
        assert first.shape[1::-1] == how.get("size", (128, 96))
        with av.open(str(old)) as before, av.open(str(new)) as after:
            assert after.format.name == before.format.name
            assert (after.duration or 0) == pytest.approx(before.duration or 0, abs=45_000), name
        if how.get("sound", True):
            slack = 0.041 if name in ("a.avi", "a.wmv") else 0.002  # FFmpeg guesses their times.
            assert_array_equal(heard(new)[0], heard(old)[0], err_msg=name)
            assert heard(new)[1] == pytest.approx(heard(old)[1], abs=slack), name
    rows = [row for row in local_jobs.rows(job) if row["source"].endswith("long.mp4")]
    pieces = {row["outputs"]["out"]["artifact"] for row in rows}
    assert [Path(piece).suffix for piece in pieces] == [".mp4"] * 3  # One for each segment.


def test_a_video_is_upright_as_wide_and_without_its_tags_unless_asked(local_jobs, tmp_path):
    def prepare(stream):
        stream.set_display_rotation(90)
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        stream.metadata["handler_name"] = "Anna's phone"

    tags = {"location": "+48.8584+002.2945/", "title": "Anna"}
    source = write_clip(tmp_path / "in/a.mp4", prepare=prepare, tags=tags)

    job = run(local_jobs)
    new = export(local_jobs, job, tmp_path / "out") / "a.mp4"
    tagged = export(local_jobs, job, tmp_path / "tagged", "media-with-metadata") / "a.mp4"

    seen = next(skerry.read_media(source)).image
    with av.open(str(new)) as file, av.open(str(tagged)) as other:
        stored = next(file.decode(video=0))
        assert (stored.rotation, file.streams.video[0].sample_aspect_ratio) == (0, Fraction(3, 4))
        assert_allclose(
            quadrants_of(stored.to_ndarray(format="bgr24")), quadrants_of(~seen), atol=8
        )
        assert "location" not in file.metadata
        assert other.metadata["location"] == tags["location"]
    assert b"Anna" not in new.read_bytes()


def with_secrets(plain, path):
    """A copy with cover art, a track of positions, a chapter and named tracks."""
    cover = cv2.imencode(".jpg", picture(0))[1].tobytes() + b"SECRET cover"
    tick, extras = Fraction(1, 25), {}
    with av.open(str(plain)) as old, av.open(str(path), "w") as new:
        copies = [new.add_stream_from_template(stream) for stream in old.streams]
        for stream in copies:
            stream.metadata.update(title="SECRET track", handler_name="SECRET track")
        if path.suffix == ".mkv":
            new.add_attachment("cover.jpg", "image/jpeg", cover)
        else:
            art, positions = new.add_stream("mjpeg"), new.add_data_stream("bin_data")
            art.width, art.height, art.pix_fmt = 128, 96, "yuvj420p"
            art.disposition, positions.time_base = av.stream.Disposition.attached_pic, tick
            extras = {cover: art, b"SECRET position": positions}
        chapter = {"id": 1, "start": 0, "end": 5, "time_base": tick}
        new.set_chapters([chapter | {"metadata": {"title": "SECRET chapter"}}])
        for content, stream in extras.items():
            packet = av.Packet(content)
            packet.stream, packet.time_base, packet.pts, packet.dts = stream, tick, 0, 0
            new.mux(packet)
        for packet in old.demux():
            if packet.size:
                packet.stream = copies[packet.stream.index]
                new.mux(packet)
    return path


def test_no_cover_position_track_or_chapter_is_kept_even_with_the_metadata(local_jobs, tmp_path):
    plain = write_clip(tmp_path / "plain.mp4", range(10))
    sources = [with_secrets(plain, tmp_path / "in" / name) for name in ("a.mp4", "a.mkv")]
    assert all(b"SECRET cover" in source.read_bytes() for source in sources)
    assert b"SECRET position" in sources[0].read_bytes()
    job = run(local_jobs)

    for format in ("media", "media-with-metadata"):
        out = export(local_jobs, job, tmp_path / format, format)

        for new in (out / source.name for source in sources):
            assert b"SECRET" not in new.read_bytes()
            with av.open(str(new)) as file:
                assert [stream.type for stream in file.streams] == ["video", "audio"]


def test_a_strongly_compressed_video_stays_small(local_jobs, tmp_path):
    scene = cv2.resize(np.random.default_rng(0).integers(0, 255, (24, 64, 3), np.uint8), (640, 192))
    source = write_clip(
        tmp_path / "in/a.mp4",
        range(100),
        sound=None,
        size=(256, 192),
        draw=lambda n, width, _: np.ascontiguousarray(scene[:, n : n + width]),
        options={"crf": "42", "g": "250"},
    )

    new = export(local_jobs, run(local_jobs), tmp_path / "out") / "a.mp4"

    assert new.stat().st_size < 3 * source.stat().st_size
    for old, made in zip(skerry.read_media(source), skerry.read_media(new), strict=True):
        assert cv2.PSNR(~old.image, made.image) > 25


@pytest.mark.parametrize(
    ("video", "numbers"),
    [({"every": 10}, [0, 10, 20]), ({"start": 0.4, "end": 0.8}, range(10, 20))],
)
def test_frames_that_were_not_sampled_are_left_out(local_jobs, tmp_path, video, numbers):
    write_clip(tmp_path / "in/a.mp4")
    job = run(local_jobs, video=video)

    with pytest.raises(IncompleteExportError, match=f"{30 - len(numbers)} of its 30 frames"):
        export(local_jobs, job, out := tmp_path / "out")

    assert shown(out / "a.mp4") == [(n, (n - numbers[0]) / 25) for n in numbers]
    seconds = (numbers[-1] + 1 - numbers[0]) / 25
    assert heard(out / "a.mp4")[0].size / 48_000 == pytest.approx(seconds, abs=0.05)


def test_a_damaged_video_lacks_its_lost_frames_and_says_so(local_jobs, tmp_path):
    path = write_clip(tmp_path / "in/a.mp4", draw=textured, sound=None)
    data = bytearray(path.read_bytes())
    start, size = packet_spans(data)[14]
    data[start : start + size] = bytes(size)
    path.write_bytes(data)
    job = run(local_jobs)

    with pytest.raises(IncompleteExportError, match="damaged"):
        export(local_jobs, job, out := tmp_path / "out")

    read = [row["frame"] for row in local_jobs.rows(job) if row["status"] == "ok"]
    assert 10 < len(read) < 30
    assert shown(out / "a.mp4") == [(n, n / 25) for n in read]


def test_a_cancelled_job_gives_only_what_it_processed(local_jobs, tmp_path):
    write_clip(tmp_path / "in/a.mp4", range(250))
    job_id = local_jobs.listed(**negative(), inputs=tmp_path / "in")
    while not jobs.get(local_jobs.database, job_id).counts.ok:
        local_jobs.runner.run_next(job_id=job_id)
    control.cancel(local_jobs.database, job_id)
    job = jobs.get(local_jobs.database, job_id)

    with pytest.raises(IncompleteExportError):
        export(local_jobs, job, out := tmp_path / "out")

    assert [n for n, _ in shown(out / "a.mp4")] == [row["frame"] for row in local_jobs.rows(job)]
    assert f"{250 - job.counts.ok} of its 250 frames" in lacks(out)[0][2]


@skerry.function(roles="picture")
def moody_negative(image: np.ndarray) -> skerry.Image:
    if "MOODY" in os.environ and number_in(image) in (3, 4, 8):
        raise ValueError("not now")
    return ~image


def test_frames_that_failed_are_left_out_until_a_retry_brings_them(
    local_jobs, tmp_path, monkeypatch
):
    write_clip(tmp_path / "in/a.mp4", range(12))
    image = skerry.Image("image")
    monkeypatch.setenv("MOODY", "1")
    job = local_jobs.run(
        skerry.Graph([image], {"out": moody_negative(image)}), inputs=tmp_path / "in"
    )
    with pytest.raises(IncompleteExportError, match="not now"):
        export(local_jobs, job, first := tmp_path / "first")

    monkeypatch.delenv("MOODY")
    control.retry(local_jobs.database, job.id, here=True)
    second = export(local_jobs, local_jobs.finish(job.id), tmp_path / "second")

    assert [n for n, _ in shown(first / "a.mp4")] == [0, 1, 2, 5, 6, 7, 9, 10, 11]
    assert shown(second / "a.mp4") == [(n, n / 25) for n in range(12)]


def test_annotated_images_show_the_pictures_of_frames(local_jobs, tmp_path):
    write_clip(tmp_path / "in/a.mp4", range(4))

    out = export(local_jobs, run(local_jobs), tmp_path / "out", "images")

    assert sorted(number_in(~cv2.imread(str(path))) for path in out.glob("*.jpg")) == [0, 1, 2, 3]


@pytest.mark.parametrize(("name", "sound"), [("a.mp4", "aac"), ("a.mkv", "pcm_s16le")])
def test_sound_is_added_from_where_a_video_starts(tmp_path, name, sound):
    source = write_clip(tmp_path / name, range(75), sound=sound).read_bytes()
    silent = write_clip(tmp_path / "silent.mp4", range(10), sound=None)

    add_sound(silent, io.BytesIO(source), out := tmp_path / "out.mp4", 2.0, 250)

    samples = heard(out)[0][0]
    assert samples.size / 48_000 == pytest.approx(0.4, abs=0.07)
    pitch = np.abs(np.fft.rfft(samples, 48_000)).argmax()
    assert 700 <= pitch <= 780  # The tone rises from 300 Hz by 200 a second.
    with av.open(str(out)) as file:
        assert (file.streams.audio[0].name, file.streams.video[0].frames) == ("aac", 10)
