"""The search box, "more like this", and groups of duplicates."""

import json
import re
import shutil

import cv2
import pytest
from playwright.sync_api import expect

from tests.support.browser import button, check_view
from tests.support.models import channel_means
from tests.support.pretrained import scene
from tests.support.shown import job_with
from tests.support.tasks import colored
from tests.support.vectors import embedded, unit_vectors

ROLES = {"embedding": "embedding"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("embedded")
    for name, color in {"<b>red": (255,), "orange": (255, 120), "blue": (0, 0, 255)}.items():
        cv2.imwrite(str(made / f"{name}.png"), colored(*color))
    shutil.copy(made / "blue.png", made / "blue again.png")
    return made


@pytest.fixture(scope="module")
def embedding(client, folder):
    model = str(channel_means(folder.parent / "means.onnx"))
    return client.wait(client.submit("embed", folder, model=model)).id


def names(page):
    return page.locator(".finding .tile .name")


def test_an_item_an_image_and_words_are_searched_for(page, visit, reader, embedding, folder):
    page.expects_refusals = True
    visit(f"job={embedding}", reader)
    page.locator(".tile", has_text="orange").click()
    page.get_by_role("link", name="More like this").click()

    expect(names(page)).to_have_text(
        ["orange.png", "<b>red.png", re.compile("blue"), re.compile("blue")]
    )
    expect(page.locator(".finding .frame.ready")).to_have_count(4)
    check_view(page, "search")
    names(page).first.click()
    page.keyboard.press("ArrowRight")
    expect(page.locator("dialog h2")).to_have_text("<b>red.png")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="More like this: blue again.png").click()
    expect(names(page).first).to_contain_text("blue")
    page.go_back()
    expect(names(page).first).to_have_text("orange.png")

    page.locator("input[type=file]").set_input_files(folder / "<b>red.png")
    expect(page.get_by_text("The best 4 hits like <b>red.png")).to_be_visible()
    with page.expect_download() as download:
        button(page, "Export these as CSV").click()
    assert "<b>red.png" in download.value.path().read_text().splitlines()[1]

    page.get_by_role("searchbox").fill("<i>a dog")
    page.keyboard.press("Enter")
    expect(page.get_by_text("has no text side")).to_be_visible()
    expect(names(page)).to_have_count(0)


def test_groups_come_in_pages_and_leaks_lead_to_the_other_job(
    page, visit, reader, database, tmp_path
):
    def job(name, *copies):
        rows = []
        for number, vector in enumerate(unit_vectors(21, 64)):
            for copy, size in copies:
                cv2.imwrite(path := str(tmp_path / f"{number:02}-{copy}.jpg"), scene(*size, number))
                rows.append(embedded(path, vector, size=size))
        return job_with(database, rows, roles=ROLES, name=name)

    own, other = job("own", ("a", (40, 30)), ("b", (80, 60))), job("<u>other", ("c", (120, 90)))
    visit(f"job={own}&tab=duplicates", reader)

    expect(page.get_by_text("21 copies in 21 groups")).to_be_visible()
    first = page.locator(".group").first
    expect(first.locator(".tile")).to_contain_text([re.compile("00-b.jpg.*Best copy"), "00-a.jpg"])
    expect(first.locator(".frame.ready")).to_have_count(2)
    with page.expect_download() as download:
        button(page, "Export all as JSON Lines").click()
    assert len([*map(json.loads, download.value.path().read_text().splitlines())]) == 21
    page.get_by_role("link", name="Next groups").click()
    expect(names(page)).to_have_text(["20-b.jpg", "20-a.jpg"])
    check_view(page, "duplicates")

    page.get_by_label("Compare this job with").select_option(label=f"<u>other ({other})")
    button(page, "Find duplicates").click()
    expect(first.locator(".name")).to_have_text(["00-c.jpg", "00-b.jpg", "00-a.jpg"])
    expect(first.locator(".frame.ready")).to_have_count(3)
    first.locator(".tile").first.click()
    expect(page.locator("dialog h2")).to_have_text("00-c.jpg")
    assert f"job={other}" in page.url


def test_a_first_search_shows_the_best_so_far_until_all_is_read(page, visit, database, reader):
    vectors = unit_vectors(2500)
    rows = [embedded(f"/{at:04}.jpg", vector) for at, vector in enumerate(vectors)]
    job, held = job_with(database, rows, roles=ROLES), []

    def best(count):
        return [f"{at:04}.jpg" for at in (-vectors[:count] @ vectors[-1]).argsort()[:24]]

    def in_small_steps(route):
        held.append(route)
        if len(held) == 1:
            route.continue_(url=re.sub(r"read=\d+", "read=1000", route.request.url))

    page.expects_refusals = True  # The files do not exist.
    page.route(re.compile(r"/search\?"), in_small_steps)
    visit(f"job={job}&tab=search&like=/2499.jpg", reader)
    expect(page.get_by_text("with 1,500 items still to search")).to_be_visible()
    expect(names(page)).to_have_text(best(1000))
    expect(button(page, "Export these as CSV")).to_be_hidden()
    check_view(page, "search-so-far")

    while len(held) < 2:
        page.wait_for_timeout(20)
    names(page).first.click()
    with page.expect_response(re.compile(r"/search\?")):
        held[1].continue_()
    page.keyboard.press("ArrowRight")
    expect(page.locator("dialog h2")).to_have_text(best(1000)[1])
    page.keyboard.press("Escape")
    expect(page.get_by_text("The best 24 hits like 2499.jpg")).to_be_visible()
    expect(names(page)).to_have_text(best(2500))
