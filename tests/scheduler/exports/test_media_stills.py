import io
import os
import zipfile

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageSequence

import skerry
from skerry.errors import IncompleteExportError, JobError, MediaError, UsageError
from skerry.scheduler.exports.delivering import deliver_due
from skerry.scheduler.exports.mirror import Mirror
from skerry.schema.media_options import MediaOptions
from skerry.schema.settings import Settings
from skerry.storage.jobs import jobs
from skerry.storage.queue import control
from skerry.worker.media.images import decode_images
from skerry.worker.media.images.detect import format_of
from skerry.worker.media.writing.stills import rewrite
from tests.support.in_process import LocalJobs
from tests.support.new_versions import export, lacks, names_in, negative, write_clip
from tests.support.videos import number_in, picture, quadrants_of

pillow_heif.register_heif_opener()
GPS = ExifTags.IFD.GPSInfo


@pytest.fixture
def local_jobs(tmp_path):
    made = LocalJobs(tmp_path)
    yield made
    made.database.close()


def saved(format, pages=1, **how):
    first, *others = (Image.fromarray(picture(n)[..., ::-1]) for n in range(pages))
    more = {"save_all": True, "append_images": others} if others else {}
    first.save(file := io.BytesIO(), format, **more, **how)
    return file.getvalue()


def rewritten(data, change=np.invert, hides=False, keep_metadata=False, **images):
    options = MediaOptions(images=images)
    pages = [lambda page=page: change(page) for page in decode_images(data, options)]
    return rewrite(data, pages, options, hides=hides, keep_metadata=keep_metadata)


def pages_of(data, **images):
    return list(decode_images(data, MediaOptions(images=images)))


def personal():
    exif = Image.Exif()
    exif.update({274: 6, 272: "Anna's camera", GPS: {1: "N", 2: (48.0, 51.0, 30.0)}})
    return exif.tobytes()


@pytest.mark.parametrize(
    ("format", "pages"),
    [
        *((format, 1) for format in ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "PPM", "JXL")),
        *((format, 3) for format in ("TIFF", "GIF", "PNG", "WEBP", "AVIF", "HEIF")),
    ],
)
def test_each_page_comes_back_in_its_format(format, pages):
    jxl = format == "JXL" and imagecodecs.jpegxl_encode(picture(0)[..., ::-1].copy())
    source = jxl or saved(format, pages)

    new = rewritten(source)

    assert format_of(new) == format_of(source)
    assert [number_in(~page) for page in pages_of(new)] == list(range(pages))
    assert_allclose(quadrants_of(pages_of(new)[0]), quadrants_of(~picture(0)), atol=8)


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP"])
def test_an_animation_keeps_its_timing(format):
    image = Image.open(io.BytesIO(rewritten(saved(format, 3, duration=[50, 400, 120], loop=2))))

    durations = [(each.load(), each.info["duration"])[1] for each in ImageSequence.Iterator(image)]
    assert (durations, image.info["loop"]) == ([50, 400, 120], 2)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_a_photo_is_upright_and_tells_nothing_unless_asked(format):
    source = saved(format, exif=personal(), xmp=b"<x:xmpmeta>Anna</x:xmpmeta>")

    plain, tagged = rewritten(source), rewritten(source, keep_metadata=True)

    assert b"Anna" not in plain
    assert not Image.open(io.BytesIO(plain)).getexif().get_ifd(GPS)
    image = Image.open(io.BytesIO(tagged))
    assert (image.getexif()[272], image.getexif().get_ifd(GPS)[1]) == ("Anna's camera", "N")
    for new in (plain, tagged):
        assert_allclose(quadrants_of(pages_of(new)[0]), quadrants_of(~pages_of(source)[0]), atol=8)


def test_no_thumbnail_preview_or_motion_is_kept_even_with_the_metadata(tmp_path):
    thumbnail = saved("JPEG", quality=20)
    exif = b"Exif\0\0II*\0\x08\0\0\0" + b"\0\0\x0e\0\0\0" + b"\x02\0"  # Only a second directory.
    for tag, value in ((0x201, 44), (0x202, len(thumbnail))):
        exif += tag.to_bytes(2, "little") + b"\x04\0\x01\0\0\0" + value.to_bytes(4, "little")
    motion = write_clip(tmp_path / "a.mp4", range(2), sound=None).read_bytes()
    source = saved("MPO", 2, exif=exif + bytes(4) + thumbnail) + motion

    new = rewritten(source, keep_metadata=True)

    assert source.count(b"\xff\xd8\xff") > 2
    assert (new.count(b"\xff\xd8\xff"), b"ftyp" in new, b"MPF" in new) == (1, False, False)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
def test_transparency_stays_but_shows_nothing_that_was_hidden_or_unseen(format):
    rgba = np.random.default_rng(0).integers(0, 200, (16, 24, 4), np.uint8)
    rgba[:, :4, 3] = 0
    Image.fromarray(rgba).save(source := io.BytesIO(), format, lossless=True, exact=True)

    def fill(image):
        image[:, 16:] = 0
        return image

    (new,) = pages_of(rewritten(source.getvalue(), fill, hides=True), alpha=True)

    assert_allclose(new[:, :16, 3], rgba[:, :16, 3], atol=1)
    assert (new[:, 16:] == (0, 0, 0, 255)).all()
    assert len(np.unique(new[:, :4].reshape(-1, 4), axis=0)) < 8  # Of 64 colours under alpha 0.
    solid = rgba[:, :16, 3] > 128
    assert_allclose(new[:, :16, 2::-1][solid], rgba[:, :16, :3][solid], atol=2)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_grey_of_16_bits_stays_so(format):
    gray = np.arange(0, 60_000, 100, np.uint16).reshape(20, 30)
    Image.fromarray(gray).save(source := io.BytesIO(), format)

    new = rewritten(source.getvalue(), depth=16)

    assert_array_equal(np.asarray(Image.open(io.BytesIO(new))), ~gray)


def test_pages_that_were_not_processed_keep_a_file_from_being_written():
    with pytest.raises(MediaError, match="did not process its pages after page 1"):
        rewritten(saved("TIFF", 2), pages="first")


@pytest.mark.parametrize(
    ("inputs", "paths"),
    [
        (["/d/in"], {"/d/in/day/a.jpg": "day/a.jpg"}),
        (["/d/in/**/*.jpg"], {"/d/in/day/a.jpg": "day/a.jpg"}),
        (["/d/in/a.jpg"], {"/d/in/a.jpg": "a.jpg"}),
        (["/d/a", "/d/b"], {"/d/a/1.jpg": "a/1.jpg", "/d/b/1.jpg": "b/1.jpg"}),
        (["/lists/m.csv"], {"/d/a/1.jpg": "a/1.jpg", "/d/2.jpg": "2.jpg"}),
        (["/d/s.zip"], {"/d/s.zip!/x/a.jpg": "x/a.jpg", "/d/s.zip!/../../a.jpg": "_/_/a.jpg"}),
        (["/d"], {"/d/s.zip!/./a.jpg": "s.zip/a.jpg", "/d/s.zip!/a.jpg": "s.zip/a-2.jpg"}),
        (["/d"], {"/d/errors.csv": "errors-2.csv"}),
        (["s3://b/in/"], {"s3://b/in/day/a.jpg": "day/a.jpg"}),
        ([], {"http://h/a.jpg?v=1": "a.jpg", "http://h/a.jpg?v=2": "a-2.jpg"}),
        ([], {"http://h/a": "a-2", "http://h/a/b%20c.jpg": "a/b c.jpg"}),
        (
            [f"upload://{'0' * 64}/d/in/inputs.skerry-listing"],
            {f"upload://{'1' * 64}/d/in/day/a.jpg": "day/a.jpg"},
        ),
    ],
)
def test_paths_mirror_the_inputs_and_never_meet(inputs, paths):
    mirror = Mirror(paths, inputs)

    assert {source: mirror.take(source) for source in paths} == paths


def test_a_folder_is_mirrored_without_what_could_not_be_processed(local_jobs, tmp_path):
    (folder := tmp_path / "in/day 1").mkdir(parents=True)
    good = ["A.JPG", "a.jpg", "12:30.jpg", os.fsdecode(b"caf\xe9.jpg")]
    for name in good:
        (folder / name).write_bytes(saved("JPEG"))
    with zipfile.ZipFile(folder / "set.zip", "w") as archive:
        archive.writestr("x/pages.tif", saved("TIFF", 2))
    (folder / "cut.jpg").write_bytes(saved("JPEG")[:900])
    (folder / "cut.gif").write_bytes(saved("GIF", 3)[:-60])
    (folder / "changed.png").write_bytes(saved("PNG"))
    write_clip(folder / "short.mp4", range(2), sound=None)
    inputs = [tmp_path / "in", folder / "set.zip"]
    job = local_jobs.run(**negative(), inputs=inputs, video={"start": 5})
    (folder / "changed.png").write_bytes(saved("PNG", 2))

    with pytest.raises(IncompleteExportError, match="is written, but not whole"):
        export(local_jobs, job, out := tmp_path / "out")

    written = [f"day 1/{name}" for name in (*good, "set.zip/x/pages.tif")]
    assert names_in(out) == sorted([*written, "errors.csv"])
    assert {name for name, *_ in lacks(out)} == {"changed.png", "cut.gif", "cut.jpg", "short.mp4"}
    for name in written:
        assert number_in(~next(skerry.read_media(out / name)).image) == 0


def test_files_that_a_cancelled_job_never_read_are_listed(local_jobs, tmp_path):
    control.cancel(local_jobs.database, job_id := local_jobs.listed(**negative()))

    with pytest.raises(IncompleteExportError):
        export(local_jobs, jobs.get(local_jobs.database, job_id), out := tmp_path / "out.zip")

    listed = zipfile.ZipFile(out).read("errors.csv").decode()
    assert zipfile.ZipFile(out).namelist() == ["errors.csv"]
    assert listed.count("it was not processed: the job is cancelled") == 5


def test_no_export_lands_on_or_among_the_sources(local_jobs, tmp_path):
    job = local_jobs.run(**negative())
    (tmp_path / "link").symlink_to(local_jobs.photos)

    for out in (local_jobs.photos, tmp_path / "link", tmp_path / "link/new", tmp_path):
        with pytest.raises(UsageError, match="cannot write"):
            export(local_jobs, job, out)


def test_a_job_needs_a_picture_which_must_be_an_image(local_jobs, tmp_path):
    with pytest.raises(UsageError, match=r"roles: \{NAME: picture\}"):
        export(local_jobs, job := local_jobs.run(), tmp_path / "out")
    with pytest.raises(JobError, match="picture must be an image"):
        local_jobs.listed(roles=dict.fromkeys(local_jobs.rows(job)[0]["outputs"], "picture"))


def test_a_jobs_own_export_fails_it_if_not_whole_and_spares_linked_sources(local_jobs, tmp_path):
    def delivered(inputs):
        to = {"to": str(tmp_path / "out"), "format": "media"}
        job_id = local_jobs.listed(**negative(), inputs=inputs, export=to)
        while local_jobs.runner.run_next(job_id=job_id):
            pass
        deliver_due(Settings.load(), local_jobs.database, job_id)
        return jobs.get(local_jobs.database, job_id)

    (local_jobs.photos / "cut.jpg").write_bytes(saved("JPEG")[:900])
    first, before = delivered(local_jobs.photos), names_in(tmp_path / "out")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/a.png").symlink_to(max((tmp_path / "out").glob("*.png")))
    second = delivered(tmp_path / "links")

    assert (first.state, second.state) == ("failed", "failed")
    assert "cut.jpg" in first.exported.error
    assert "one of the job's inputs" in second.exported.error
    assert names_in(tmp_path / "out") == before
    assert len(before) == 7  # Five photos, the list of errors and the marker.
