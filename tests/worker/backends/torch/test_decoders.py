"""What the card decodes is what the CPU does, and the same files fail with the same words."""

import io
import random
import shutil
import signal

import av
import numpy as np
import pytest
import simplejpeg
from PIL import Image, ImageCms

from skerry import ops
from skerry.errors import MediaError
from skerry.schema.devices import parse_device
from skerry.schema.media_options import MediaOptions
from skerry.worker.backends import Context, load_backend
from skerry.worker.graph.ir.data import Encoded
from skerry.worker.media.items import Offer
from skerry.worker.media.video import plan_segments, read_video
from tests.support.exported import DEVICES
from tests.support.pretrained import scene
from tests.support.samples import SAMPLES
from tests.support.videos import packet_spans, textured, write_video
from tests.worker.backends.torch.test_jobs import rows_of

pytestmark = pytest.mark.parametrize("device", DEVICES)
SIZE = (192, 160)  # NVDEC takes no HEVC under 144 pixels.
X265 = "log-level=none:pools=none:frame-threads=1"


@pytest.fixture
def backend(card):
    yield load_backend("torch", Context(parse_device(card), 1, None))
    signal.setitimer(signal.ITIMER_REAL, 0)


def jpeg(image, **how):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", **how)
    return file.getvalue()


def is_sound(data):
    try:
        simplejpeg.decode_jpeg(data, strict=True)
    except ValueError:
        return False
    return True


def damaged(data, chance):
    at, length = chance.randrange(2, len(data) - 3), chance.choice([1, 2, 9, 200])
    filling = chance.choice([b"", bytes(length), chance.randbytes(length)])
    rest = chance.choice([data[at + length :], data[at + length :], b"\xff\xd9"])
    return data[:at] + filling + rest


def test_the_check_passes_whole_jpegs_and_none_whose_data_libjpeg_finds_wanting(backend):
    kinds = [{"subsampling": 0}, {"subsampling": 1, "optimize": True}, {"quality": 100}]
    kinds += [{"restart_marker_blocks": 3}, {"restart_marker_rows": 1, "quality": 20}]
    whole = [jpeg(scene(81, 47), **how) for how in kinds]
    whole += [jpeg(np.full((200, 300, 3), 90, np.uint8)), whole[0] + b"\xff\xd8 and more"]
    chance = random.Random(0)
    broken = [damaged(data, chance) for data in whole[:5] for _ in range(30)]
    cut = [data[:-lost] + b"\xff\xd9" for data in whole[:6] for lost in (3, 4, 40)]

    with backend.accelerator.jpegs.working():
        passed = [backend._jpegs.are_whole(files) for files in (whole, cut, broken)]

    assert all(passed[0])
    assert not any(passed[1])
    # The host reads the header. Of the rest, what passes has only had values changed.
    scans = [data.index(b"\xff\xda") for data in whole[:5] for _ in range(30)]
    originals = [data for data in whole[:5] for _ in range(30)]
    for data, original, scan, is_whole in zip(broken, originals, scans, passed[2], strict=True):
        assert not is_whole or data[:scan] != original[:scan] or is_sound(data)
    assert sum(passed[2]) < 50


def test_jpegs_keep_their_orientation_colours_and_failures(backend, card, models, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    photo, exif = scene(83, 61), Image.Exif()
    for exif[0x112] in range(1, 9):
        data = jpeg(photo, exif=exif, subsampling=exif[0x112] % 3)
        (folder / f"turned {exif[0x112]}.jpg").write_bytes(data)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    (folder / "turned srgb.jpg").write_bytes(jpeg(photo, icc_profile=profile))
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0xA005] = {1: "R03"}
    (folder / "adobe rgb.jpg").write_bytes(jpeg(photo, exif=exif))
    plain, chance = jpeg(scene(90, 70)), random.Random(1)
    for number in range(25):
        (folder / f"damaged {number}.jpg").write_bytes(damaged(plain, chance))
    for sample in (SAMPLES / "images").glob("[a-z]*.jpg"):
        shutil.copy(sample, folder)

    def build(image):
        return {"fed": ops.infer("net", ops.crop(image, rect=(3, 5, 16, 12)))}

    job = {"networks": {"net": {"model": models / "echo.pt2", "precision": "f32"}}}
    got = rows_of(build, folder, card, **job)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(backend), "decodes_jpeg", lambda _: False)
        expected = rows_of(build, folder, card, force=True, **job)

    facts = ("source", "width", "height", "frame", "error")
    for row, wanted in zip(got, expected, strict=True):
        assert [row[fact] for fact in facts] == [wanted[fact] for fact in facts]
        if row["outputs"] and "damaged" not in row["source"]:
            assert np.abs(np.subtract(row["outputs"]["fed"], wanted["outputs"]["fed"])).max() <= 3
    rows = {row["source"].rpartition("/")[2]: row for row in got}
    used = {name for name, row in rows.items() if row["metadata"]["decoder"] == "nvjpeg"}
    assert "ends early" in rows["cut_then_closed.jpg"]["error"]
    assert used.isdisjoint({"cmyk.jpg", "progressive.jpg", "png_inside.jpg", "adobe rgb.jpg"})
    assert sum(name.startswith("turned") for name in used) == 9


def read(data, offer, **video):
    """Each frame's number, time and pixels; the errors; and how many frames the card gave."""
    options, frames, errors, held = MediaOptions(video=video), [], [], 0
    try:
        segments = plan_segments(io.BytesIO(data), options, target=15)
    except MediaError as error:
        return [], [str(error)], 0
    for segment in segments:
        try:
            for item in read_video(io.BytesIO(data), options, segment=segment, offer=offer):
                held += (is_held := isinstance(item.image, Encoded))
                frames.append(
                    (item.index, item.time, item.image.on_host() if is_held else item.image)
                )
                assert frames[-1][2].shape == item.image.shape
        except MediaError as error:
            errors.append(str(error))
    return frames, errors, held


def share_on_card(backend, data, trusted=False, sound=None, **video):
    """Having checked that the card changes nothing. Pixels count where they are those of `sound`.

    Of damage that no decoder finds, each makes its own.
    """
    frames, errors, held = read(data, Offer(backend.video_decoder, trusted), **video)
    wanted, faults, _ = read(data, None, **video)
    assert ([frame[:2] for frame in frames], errors) == ([frame[:2] for frame in wanted], faults)
    originals = {index: pixels for index, _, pixels in read(sound, None)[0]} if sound else {}
    for got, (index, _, expected) in zip(frames, wanted, strict=True):
        if np.array_equal(expected, originals.get(index, expected)):
            np.testing.assert_array_equal(got[2], expected, strict=True)
    return held / max(len(frames), 1)


def clip(path, frames=24, **how):
    how = {"size": SIZE, "gop": 8, "options": {"preset": "veryfast"}} | how
    return write_video(path, frames, draw=textured, **how).read_bytes()


def hevc(more=""):
    return {"codec": "libx265", "options": {"preset": "ultrafast", "x265-params": X265 + more}}


def tagged(**tags):
    return lambda stream: [setattr(stream.codec_context, *pair) for pair in tags.items()]


def test_the_sample_videos_give_the_cpus_frames_and_faults(backend):
    shares = {
        path.name: share_on_card(backend, path.read_bytes())
        for path in (SAMPLES / "videos").iterdir()
    }

    assert all(shares[name] == 1 for name in ("PORTRAIT.MOV", "open_gop.mp4", "trimmed.mp4")), str(
        shares
    )
    assert shares["ten_bit.mp4"] == shares["odd_size.webm"] == 0


@pytest.mark.parametrize(
    ("name", "how", "share"),
    [
        ("a.mkv", {"prepare": tagged(colorspace=9, color_range=2)}, 1),
        ("a.ts", {"prepare": tagged(colorspace=1), "size": (190, 154)}, 1),
        ("a.mp4", {"prepare": lambda stream: stream.set_display_rotation(90, hflip=True)}, 1),
        ("a.mp4", hevc(), 1),
        ("a.mp4", hevc(":hash=1"), 0),
        ("a.mp4", {"prepare": tagged(color_trc=18, color_primaries=9)}, 0),
        ("a.mp4", {"pixels": "yuv444p"}, 0),
    ],
    ids=["full range", "cropped", "mirrored", "hevc", "checksums", "hdr", "4:4:4"],
)
def test_each_kind_of_video_is_taken_or_left_whole(backend, tmp_path, name, how, share):
    data = clip(tmp_path / name, 12, **how)

    assert share_on_card(backend, data, trusted=True) == share
    assert share_on_card(backend, data) == (0 if "codec" in how else share)


@pytest.mark.parametrize("video", [{"every": 5}, {"keyframes": True}, {"start": 0.3, "end": 0.7}])
def test_sampling_takes_the_same_frames(backend, tmp_path, video):
    assert share_on_card(backend, clip(tmp_path / "a.mp4"), **video) == 1


def test_hevc_with_a_picture_missing_goes_to_the_cpu_from_there(backend, tmp_path):
    clip(tmp_path / "a.mp4", 12, **hevc(":bframes=0"))
    with av.open(tmp_path / "a.mp4") as whole, av.open(tmp_path / "b.mp4", "w") as holed:
        stream = holed.add_stream_from_template(whole.streams.video[0])
        for number, packet in enumerate(whole.demux()):
            packet.stream = stream
            if packet.size and number != 3:
                holed.mux(packet)
    data = (tmp_path / "b.mp4").read_bytes()

    assert "damaged" in read(data, None)[1][0]
    assert share_on_card(backend, data, trusted=True) > 0


def spoiled(data, card, filling):
    """The clip, with other bytes in one packet at a time."""
    for number, (start, size) in enumerate(packet_spans(data)[:: 1 if card == "cuda" else 5]):
        at, length = start + size * 2 // 3, size // 8
        yield data[:at] + filling(random.Random(number), length) + data[at + length :]


def test_damage_that_the_card_misses_gives_the_cpus_frames_and_fault(backend, card, tmp_path):
    data, faults = clip(tmp_path / "a.mp4", muxer={"movflags": "faststart"}), 0

    for filling in (random.Random.randbytes, lambda _, length: bytes(length)):
        for broken in spoiled(data, card, filling):
            assert share_on_card(backend, broken, sound=data) > 0
            faults += len(read(broken, None)[1])

    assert faults > 4


@pytest.mark.parametrize("how", [{}, hevc()], ids=["h264", "hevc"])
def test_holes_and_cuts_are_found_even_with_a_trusted_card(backend, card, tmp_path, how):
    data = clip(tmp_path / "a.mp4", muxer={"movflags": "faststart"}, **how)

    for broken in (*spoiled(data, card, lambda _, n: bytes(n)), data[: len(data) * 2 // 3]):
        assert share_on_card(backend, broken, trusted=True, sound=data) > 0


def test_a_job_keeps_frames_on_the_card(backend, card, models, tmp_path):
    (tmp_path / "clips").mkdir()
    clip(tmp_path / "clips/a.mp4", 20, prepare=lambda stream: stream.set_display_rotation(-90))
    clip(tmp_path / "clips/b.mp4", 3, pixels="yuv444p")

    def build(image):
        return {"fed": ops.infer("net", ops.resample(image, size=(16, 12))[0])}

    networks = {"net": {"model": models / "echo.pt2", "precision": "f32"}}
    rows = rows_of(build, tmp_path / "clips", card, networks=networks)

    assert [row["metadata"]["decoder"] for row in rows] == ["nvdec"] * 20 + ["cpu"] * 3
    frames = [f for n in "ab" for f in read((tmp_path / f"clips/{n}.mp4").read_bytes(), None)[0]]
    for row, (index, time, image) in zip(rows, frames, strict=True):
        assert (row["frame"], row["time"], row["height"]) == (index, time, len(image))
        small = np.array(Image.fromarray(image).resize((16, 12), Image.Resampling.BILINEAR))
        assert row["outputs"]["fed"] == [small.transpose(2, 0, 1).tolist()]
