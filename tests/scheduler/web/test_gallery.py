"""The gallery's pictures keep their proportions, and its tiles follow a retry."""

from fractions import Fraction

import pytest
from playwright.sync_api import expect

import skerry
from tests.scheduler.web.test_page import names, visit
from tests.support.photos import mean_graph, write_images
from tests.support.videos import write_video


@pytest.fixture
def run(service, tmp_path):
    client = skerry.Client(service.url, service.token)
    graph = mean_graph()
    return client, lambda path: client.wait(client.submit(graph, path))


def test_a_video_of_wide_pixels_is_shown_as_a_player_shows_it(page, service, run, tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    job = run[1](write_video(tmp_path / "wide.mp4", frames=1, size=(48, 64), prepare=widen))

    visit(page, service, f"job={job.id}")

    box = page.locator(".tile .frame.ready").bounding_box()
    assert box["width"] / box["height"] == pytest.approx(96 / 64, abs=0.02)


def test_a_retry_leaves_each_source_once_with_its_new_row(page, service, run, tmp_path):
    page.expects_refusals = True
    write_images(folder := tmp_path / "photos", 3)
    good = sorted(folder.iterdir())
    (broken := folder / f"0{good[0].suffix}").write_bytes(b"no picture")
    job = run[1](folder)
    visit(page, service, f"job={job.id}")
    expect(page.locator(".tile .failed")).to_have_count(1)

    broken.write_bytes(good[0].read_bytes())
    page.get_by_role("button", name="Retry").click()

    expect(page.locator(".tile .frame")).to_have_count(4)
    expect(names(page)).to_have_count(4)
