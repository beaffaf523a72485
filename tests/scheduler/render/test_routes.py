import shutil
import subprocess
import sys
import zipfile

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from skerry.access.policy import AccessPolicy
from skerry.storage.results.result_rows import NewResult
from skerry.worker.graph.ir import values
from skerry.worker.jobs.run import to_json
from tests.support.samples import EXPECTED, SAMPLES, quadrants, samples
from tests.support.shown import decoded, job_with
from tests.support.videos import QUADRANTS, number_in, picture, write_video
from tests.support.web import web  # noqa: F401


def get(api, job, source, route="picture", **query):
    return api.http.get(f"/v1/jobs/{job}/{route}", params={"source": str(source), **query})


def shown(api, job, source, route="picture", **query):
    return decoded(get(api, job, source, route, **query).raise_for_status().content)


def photo(api, path, number=0, **job):
    cv2.imwrite(str(path), picture(number))
    return job_with(api.database, [NewResult(path, 0, None, 128, 96)], **job)


def problem(answer):
    return answer.status_code, answer.json()["code"]


@pytest.mark.parametrize("name", samples("image", "images/"))
def test_a_photo_is_shown_upright_whole_and_as_a_thumbnail(api, name):
    expected, path = EXPECTED[name], shutil.copy(SAMPLES / name, api.media)
    job = job_with(api.database, [NewResult(path, 0, None, expected["width"], expected["height"])])

    whole, small = shown(api, job, path, size=5000), shown(api, job, path, size=32)

    assert whole.shape == (expected["height"], expected["width"], 3)
    assert max(small.shape) == 32
    for image in (whole, small):
        assert_allclose(quadrants(image), expected["quadrants_bgr"], atol=expected["tolerance"] + 8)


def test_each_sampled_frame_shows_its_number_and_the_others_are_not_served(api):
    path, numbers = write_video(api.media / "clip.mp4", 90), [60, 3, 87, 84, 0]
    rows = [NewResult(path, number, number / 25, 128, 96) for number in range(0, 90, 3)]
    job = job_with(api.database, rows, video={"every": 3})

    assert [number_in(shown(api, job, path, frame=n, size=64)) for n in numbers] == numbers
    assert problem(get(api, job, path, frame=1)) == (404, "not_found")


def test_pages_are_found_inside_an_archive(api, tmp_path):
    first, *rest = (Image.fromarray(picture(number)) for number in (5, 6, 7))
    first.save(tmp_path / "book.tif", save_all=True, append_images=rest)
    with zipfile.ZipFile(api.media / "books.zip", "w") as archive:
        archive.write(tmp_path / "book.tif", "book.tif")
    source = f"{api.media}/books.zip!/book.tif"
    rows = [NewResult(source, page, None, 128, 96) for page in range(3)]
    job = job_with(api.database, rows, images={"pages": "all"})

    assert [number_in(shown(api, job, source, frame=page)) for page in (1, 2, 0)] == [6, 7, 5]


def test_an_upload_is_shown(api):
    data = cv2.imencode(".png", picture(9))[1].tobytes()
    headers = {"Content-Type": "application/octet-stream"}
    source = api.http.put("/v1/media/a.png", content=data, headers=headers).json()["source"]
    job = job_with(api.database, [NewResult(source, 0, None, 128, 96)])

    assert number_in(shown(api, job, source)) == 9


def test_a_url_is_fetched_with_its_secret_which_no_answer_tells(api, web):  # noqa: F811
    url = web.put("a.png", cv2.imencode(".png", picture(3))[1].tobytes()) + "?token=sesame"
    job = job_with(api.database, [NewResult(url, 0, None, 128, 96)])

    [source] = [row["source"] for row in api.http.get(f"/v1/jobs/{job}/results").json()["results"]]
    assert number_in(shown(api, job, source)) == 3
    assert web.requests[-1] == "/a.png?token=sesame"
    web.put("a.png", cv2.imencode(".png", picture(4))[1].tobytes())
    changed = get(api, job, source, size=50)
    web.files.clear()
    gone = get(api, job, source, size=50)
    assert (problem(changed), problem(gone)) == ((409, "conflict"), (404, "not_found"))
    assert "sesame" not in changed.text + gone.text


@pytest.mark.parametrize(("name", "dtype"), [("heat.png", "uint16"), ("heat.npy", "float32")])
def test_a_narrow_range_of_deep_samples_is_made_visible(api, name, dtype):
    path, heat = api.media / name, np.repeat([7000, 7100, 7400], 16).astype(dtype)
    save = np.save if name.endswith("npy") else cv2.imwrite
    save(str(path), np.tile(heat, (16, 1)))
    job = job_with(api.database, [NewResult(path, 0, None, 48, 16)], images={"depth": 16})

    assert_allclose(shown(api, job, path)[8, 8::16, 0], [0, 64, 255], atol=2)


def test_a_changed_or_missing_file_is_refused_even_after_it_was_shown(api):
    job = photo(api, path := api.media / "changing.png")
    answer = get(api, job, path)
    assert answer.headers["Cache-Control"] == "private, max-age=3600"
    assert_allclose(quadrants(decoded(answer.content)), QUADRANTS, atol=4)

    cv2.imwrite(str(path), picture(85))
    assert problem(get(api, job, path)) == (409, "conflict")
    path.unlink()
    assert problem(get(api, job, path)) == (404, "not_found")


def test_only_the_jobs_own_files_within_both_reaches_are_served(api, tmp_path):
    everywhere = AccessPolicy(roots=("/",), hidden=(), hosts=())
    narrow = AccessPolicy(roots=(str(api.media / "other"),), hidden=(), hosts=())
    inside, outside, link = api.media / "in.png", tmp_path / "out.png", api.media / "link.png"
    link.symlink_to(outside)

    for path, policy in [(outside, None), (outside, everywhere), (link, None), (inside, narrow)]:
        assert problem(get(api, photo(api, path, policy=policy), path)) == (403, "out_of_reach")
    job = photo(api, api.media / "own.png", policy=everywhere)
    assert get(api, job, api.media / "own.png").status_code == 200
    assert problem(get(api, job, inside)) == (404, "not_found")


def mask_of(api, array, kind=None, **query):
    outputs = {"m": to_json(array, kind, api.resources.artifacts)}
    job = job_with(api.database, [NewResult("/a.png", 0, outputs=outputs)])
    return get(api, job, "/a.png", "mask", output="m", **query)


@pytest.mark.parametrize("side", [2, 60], ids=["inline", "artifact"])
@pytest.mark.parametrize(
    ("cells", "alphas", "colors"),
    [
        (np.array([[False, True, True]]), [0, 128, 128], 1),
        (np.array([[0, 255, 255]], np.uint8), [0, 128, 128], 1),
        (np.array([[0, 1, 2]]), [0, 128, 128], 2),
        (np.array([[np.nan, 0.5, 1]], np.float32), [0, 64, 128], 1),
        (np.array([[[[-20.5, 0, 20]]]], np.float32), [0, 64, 128], 1),
        (np.eye(3, dtype=np.float32)[:, None], [0, 128, 128], 2),
    ],
    ids=["booleans", "bytes", "classes", "probabilities", "logits", "planes"],
)
def test_a_mask_is_clear_where_it_is_zero_and_coloured_elsewhere(api, cells, alphas, colors, side):
    image = decoded(mask_of(api, cells.repeat(side * 2, -2).repeat(side, -1)).content)

    assert image.shape == (side * 2, side * 3, 4)
    assert image[0, ::side, 3].tolist() == alphas
    assert len(np.unique(image[0, side:, :3], axis=0)) == colors


def test_a_mask_stored_as_an_image_shrinks_without_mixing_its_classes(api):
    classes = np.tile(np.array([1, 3], np.uint8).repeat(501), (300, 1))[..., None]

    image = decoded(mask_of(api, classes, values.Image(), size=101).content)

    assert image.shape == (30, 101, 4)
    assert len(np.unique(image.reshape(-1, 4), axis=0)) == 2


@pytest.mark.parametrize("value", [3, [1, 2], [[1], [1, 2]], [["cat"]], {"a": 1}, [[]]])
def test_an_output_that_is_no_mask_is_refused_by_name(api, value):
    answer = mask_of(api, value)

    assert problem(answer) == (422, "invalid_request")
    assert answer.json()["field"] == "output"


def test_the_api_loads_no_decoder():
    code = "import sys, skerry.scheduler.api.app; print({'cv2', 'av'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
