"""Which of a file's images are its pages."""

import io
import struct

import av
import numpy as np
import pytest
import tifffile

import skerry
from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images import prepare_item
from tests.support.images import assert_shows, decode, save, scene, tagged_jxl, tiff
from tests.support.samples import SAMPLES

LEVELS = [40, 120, 200]
PAGES = [np.full((64, 96, 3), level, np.uint8) for level in LEVELS]


def levels(data, **images):
    found = [round(page.mean() / 10) * 10 for page in decode(data, **images)]
    if len(found) > 1:
        assert prepare_item(data, MediaOptions(), None, None) is None
    return found


def directories(*images):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for image, settings in images:
            writer.write(image, metadata=None, **settings)
    return file.getvalue()


def box(kind, *parts):
    return (8 + sum(map(len, parts))).to_bytes(4) + kind + b"".join(parts)


def collection(kind, references=b"", groups=b"", tone_map=False):
    """A file of three coded images, numbered from 1, and perhaps a tone-mapped fourth."""
    files = [save(kind, page) for page in PAGES]
    coded = [file[file.index(b"mdat") + 4 :] for file in files]

    def taken(name):
        at = files[0].index(name) - 4
        return files[0][at : at + int.from_bytes(files[0][at : at + 4])]

    codec, setup = (b"av01", b"av1C") if kind == "AVIF" else (b"hvc1", b"hvcC")
    types = [codec] * 3 + [b"tmap"] * tone_map
    entries = (box(b"infe", struct.pack(">B3xH2x4sx", 2, n, t)) for n, t in enumerate(types, 1))
    uses = (struct.pack(">HBBB", n, 2, 0x81, 2) for n in range(1, len(types) + 1))
    start = len(taken(b"ftyp")) + 8
    places = (
        struct.pack(">HHHII", n + 1, 0, 1, start + sum(map(len, coded[:n])), len(coded[n]))
        for n in range(3)
    )
    properties = box(b"ipco", taken(setup), taken(b"ispe"))
    meta = [
        taken(b"hdlr"),
        box(b"pitm", bytes(4), b"\0\1"),
        box(b"iloc", bytes(4), b"\x44\0\0\3", *places),
        box(b"iinf", bytes(4), len(types).to_bytes(2), *entries),
        box(b"iprp", properties, box(b"ipma", bytes(4), len(types).to_bytes(4), *uses)),
        references and box(b"iref", bytes(4), references),
        groups and box(b"grpl", groups),
    ]
    return taken(b"ftyp") + box(b"mdat", *coded) + box(b"meta", bytes(4), *meta)


def test_every_page_is_read_by_default():
    path = SAMPLES / "images/pages.tif"
    assert [item.index for item in skerry.read_media(path)] == [0, 1, 2]
    assert [item.index for item in skerry.read_media(path, pages="first")] == [0]


@pytest.mark.parametrize("kind", ["AVIF", "HEIF"])
@pytest.mark.parametrize(
    ("relations", "wanted"),
    [
        ({}, LEVELS),
        ({"references": box(b"thmb", struct.pack(">3H", 2, 1, 1))}, [40, 200]),
        ({"references": box(b"dimg", struct.pack(">4H", 4, 2, 1, 3)), "tone_map": True}, [40, 120]),
        ({"groups": box(b"altr", struct.pack(">5I", 0, 9, 2, 1, 2))}, [40, 200]),
    ],
    ids=["collection", "thumbnail", "gain map", "alternative"],
)
def test_a_collection_gives_each_image_but_not_what_belongs_to_one(kind, relations, wanted):
    assert levels(collection(kind, **relations)) == wanted


def test_a_heif_sequence_gives_each_frame():
    with av.open(file := io.BytesIO(), "w", format="mp4", options={"brand": "msf1"}) as movie:
        track = movie.add_stream("libx265", 5, {"x265-params": "log-level=none"})
        track.codec_context.width, track.codec_context.height = 96, 64
        for frame in (*(av.VideoFrame.from_ndarray(page, "rgb24") for page in PAGES), None):
            movie.mux(track.encode(frame))
    assert levels(file.getvalue()) == LEVELS


@pytest.mark.parametrize(("kind", "wanted"), [(0x020002, [40, 120]), (0x010001, [40])])
def test_an_mpos_second_view_is_a_page_and_its_preview_is_not(kind, wanted):
    data = bytearray(save("MPO", *PAGES[:2]))
    second = data.index(b"MPF\0") + 70  # Past a directory of three tags, and the first entry.
    data[second : second + 4] = struct.pack("<I", kind)
    assert levels(bytes(data)) == wanted
    assert levels(bytes(data), pages="first") == [40]


def test_pnm_images_may_follow_one_another():
    assert levels(b"".join(save("PPM", page) for page in PAGES)) == LEVELS


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"subfiletype": 1}),
        ({"tile": (16, 16)}, {"tile": (16, 16), "subfiletype": 1}),
        ({"tile": (16, 16), "software": "IndicaLabsImageWriter"}, {"tile": (16, 16)}),
        ({"description": "Aperio Image Library"}, {}),
    ],
    ids=["thumbnail", "pyramid", "scanner's pyramid", "slide"],
)
def test_a_smaller_copy_in_a_tiff_is_no_page(first, second):
    data = directories((PAGES[0], first), (PAGES[1][::2, ::2], second), (PAGES[2], first))
    assert levels(data) == [40, 200]


@pytest.mark.parametrize("layout", [{}, {"tile": (16, 16)}], ids=["strips", "tiles"])
@pytest.mark.parametrize("by", [2, 3, 4])
def test_a_smaller_page_that_nothing_marks_as_a_copy_is_a_page(layout, by):
    assert levels(directories((PAGES[0], layout), (PAGES[1][::by, ::by], layout))) == [40, 120]


@pytest.mark.parametrize(
    "settings", [{"imagej": True, "truncate": True}, {"truncate": True}, {"volumetric": True}]
)
def test_a_stack_behind_one_directory_gives_each_image(settings):
    data = tiff(np.stack(PAGES)[..., 0], photometric="minisblack", **settings)
    assert levels(data) == LEVELS
    with pytest.raises(MediaError, match="ends early"):
        decode(data[:-100])


def test_a_jpeg_xl_comes_upright():
    rgb = scene([[200, 0, 0], [0, 200, 0], [0, 0, 200], [9, 9, 9]])
    assert_shows(decode(tagged_jxl(np.rot90(rgb), codes=(1, 13), orientation=6))[0], rgb, 0)
