"""Foreign bytes within a frame are found where its codes no longer end with its data."""

import io
import random
import struct
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.videos import packet_spans, read_both_ways, textured, write_video
from tests.worker.media.video.test_damage import VP8, overwritten, repacked


def hevc(params, **more):
    options = {"preset": "ultrafast", "crf": "18", "x265-params": f"log-level=none:{params}"}
    return {"codec": "libx265", "options": options, **more}


KINDS = {
    "hevc.mp4": hevc("pools=none"),
    "wavefronts.mp4": hevc("pools=1:wpp=1:ctu=16"),
    "slices.mp4": hevc("pools=1:slices=2:ctu=16"),
    "deep.mp4": hevc("pools=none", pixels="yuv420p10le"),
    "vp8.ivf": {**VP8, "size": (130, 98)},
}


def written(folder, name):
    return write_video(folder / name, 8, gop=4, draw=textured, **KINDS[name]).read_bytes()


def assert_finds_foreign_bytes(data, count, numbers):
    good, error = read_both_ways(data)
    assert (len(good), error) == (count, None)

    for number in numbers:
        start, size = packet_spans(data)[number]
        foreign = random.Random(number).randbytes(size // 8)
        items, error = read_both_ways(overwritten(data, start + size * 2 // 3, foreign))

        assert "damaged" in str(error)
        assert 0 < len(items) < count
        assert all(np.array_equal(item.image, good[item.index].image) for item in items)


@pytest.mark.parametrize("name", KINDS)
def test_foreign_bytes_give_a_failure_and_no_wrong_frame(tmp_path, name):
    assert_finds_foreign_bytes(written(tmp_path, name), 8, (1, 4))


@pytest.mark.skipif(sys.platform != "linux", reason="it needs the libvpx of OpenCV's Linux wheel")
def test_foreign_bytes_are_found_in_ten_bit_vp9():
    """PyAV cannot encode it. The file holds three keyframes of noise, from `vpxenc --profile=2`."""
    assert_finds_foreign_bytes(Path(__file__).with_name("ten_bits.ivf").read_bytes(), 3, (0, 2))


@pytest.mark.parametrize("spare", [b"\0\0\3" * 40, b"\0" * 90, b"a recorder's own notes" * 4])
def test_what_an_encoder_puts_after_every_slice_is_no_damage(tmp_path, spare):
    def padded(packet):
        file, units = io.BytesIO(packet), []
        while length := int.from_bytes(file.read(4)):
            unit = file.read(length)
            units.append(unit + spare * (unit[0] >> 1 < 32))
        return b"".join(struct.pack(">I", len(unit)) + unit for unit in units)

    items, error = read_both_ways(repacked(written(tmp_path, "hevc.mp4"), "mp4", padded))

    assert (len(items), error) == (8, None)
