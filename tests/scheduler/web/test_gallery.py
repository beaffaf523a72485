"""The gallery's pictures keep their proportions, and its tiles follow a retry."""

from fractions import Fraction

import numpy as np
import pytest
from playwright.sync_api import expect
from pycocotools import mask as coco

import skerry
from tests.scheduler.web.test_page import names
from tests.support.photos import mean_graph, write_images
from tests.support.videos import write_video


@pytest.fixture
def run(service, tmp_path):
    client = skerry.Client(service.url, service.token)
    graph = mean_graph()
    return client, lambda path: client.wait(client.submit(graph, path))


def test_a_video_of_wide_pixels_is_shown_as_a_player_shows_it(page, visit, run, tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    job = run[1](write_video(tmp_path / "wide.mp4", frames=1, size=(48, 64), prepare=widen))

    visit(f"job={job.id}")

    box = page.locator(".tile .frame.ready").bounding_box()
    assert box["width"] / box["height"] == pytest.approx(96 / 64, abs=0.02)


def test_a_retry_leaves_each_source_once_with_its_new_row(page, visit, run, tmp_path):
    page.expects_refusals = True
    write_images(folder := tmp_path / "photos", 3)
    good = sorted(folder.iterdir())
    (broken := folder / f"0{good[0].suffix}").write_bytes(b"no picture")
    job = run[1](folder)
    visit(f"job={job.id}")
    expect(page.locator(".tile .failed")).to_have_count(1)

    broken.write_bytes(good[0].read_bytes())
    page.get_by_role("button", name="Retry").click()

    expect(page.locator(".tile .frame")).to_have_count(4)
    expect(names(page)).to_have_count(4)


def test_masks_and_key_points_are_drawn_where_they_lie(page, visit):
    whole = np.zeros((40, 60), np.uint8)
    whole[5:30, 10:20], whole[:, 30:33], whole[12:15, 12:15] = 1, 1, 0
    counts = coco.encode(np.asfortranarray(whole))["counts"].decode()
    mask = {"size": [40, 60], "counts": counts}
    found = {"box": [0, 0, 60, 40], "mask": mask, "keypoints": [[50, 10, 1], [50, 30, 0.1]]}
    visit("")

    alpha = page.evaluate(
        """async (found) => {
            const entry = document.querySelector("script[type=module]").src;
            const { shapes } = await import(new URL("results/shapes.js", entry));
            const canvas = shapes({ width: 60, height: 40 }, [found], 60, () => "red");
            return [...canvas.getContext("2d").getImageData(0, 0, 60, 40).data];
        }""",
        found,
    )

    drawn = np.reshape(alpha, (40, 60, 4))[..., 3] > 0
    assert (drawn[:, :40] == whole[:, :40]).all()
    assert (drawn[10, 50], drawn[30, 50]) == (True, False)
