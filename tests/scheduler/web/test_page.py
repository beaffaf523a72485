"""The web page, in headless Chromium, against a running service."""

import json
import re
import shutil
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from skerry.storage import tokens
from tests.support.browser import button, check_view
from tests.support.photos import mean_graph, write_images

TAG = "<img src=x onerror=alert(1)>.png"


def names(page):
    return page.locator(".tile .name")


def test_a_job_is_followed_from_submission_to_its_gallery_and_filtered(page, visit, client, colors):
    visit()
    expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
    assert "token" not in page.url

    submitted = client.submit({**colors, "name": "followed"})
    row = page.get_by_role("row").filter(has_text=submitted.id)
    expect(row).to_contain_text("Succeeded")
    row.get_by_role("link", name="followed").click()
    expect(names(page)).to_have_text(
        [TAG, "blue.png", "bright red.png", "dark red.png", "empty.jpg"]
    )

    button(page, "red 2").click()
    expect(names(page)).to_have_text(["bright red.png", "dark red.png"])
    page.get_by_title("0.50 to 0.55").click()
    expect(names(page)).to_have_text(["bright red.png"])
    page.reload()
    expect(page.locator(".tag")).to_have_text(["red 0.90"])

    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        button(page, re.compile("JSON Lines")).click()
    (line,) = download.value.path().read_text().splitlines()
    assert Path(json.loads(line)["source"]).name == "bright red.png"

    button(page, "Failed").click()
    expect(page.get_by_text("No item matches")).to_be_visible()
    button(page, "Clear filters").click()
    expect(names(page)).to_have_count(5)


def test_boxes_and_masks_lie_on_the_picture_and_names_like_tags_stay_text(page, visit, job):
    visit(f"job={job.id}")
    tile = page.locator(".tile").first
    expect(tile.locator(".name")).to_have_text(TAG)
    expect(page.get_by_role("heading", level=1)).to_have_text("<b>colors</b>")
    expect(button(page, "<i>green</i> 1")).to_be_visible()
    tile.click()

    for stage in (tile, page.get_by_role("dialog")):
        expect(stage.locator(".tag")).to_have_text("<i>green</i> 0.80")
        mask = stage.locator(".mask").bounding_box()
        picture = stage.locator(".frame > img").bounding_box()
        x, y, width, height = (picture[key] for key in ("x", "y", "width", "height"))
        box = {"x": x + width / 4, "y": y + height / 2, "width": width / 2, "height": height / 4}
        assert width / height == pytest.approx(120 / 200, abs=0.01)
        assert stage.locator(".box").bounding_box() == pytest.approx(box, abs=1)
        assert mask == picture
    expect(page.get_by_role("dialog").get_by_role("heading", level=2)).to_have_text(TAG)
    assert page.locator("b, i, [onerror]").count() == 0

    page.keyboard.press("o")
    expect(page.get_by_role("dialog").locator(".box")).to_be_hidden()
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("dialog").get_by_role("heading", level=2)).to_have_text("blue.png")
    page.keyboard.press("Escape")
    expect(page.locator(".tile").nth(1)).to_be_focused()


def test_the_keyboard_steps_through_the_sampled_frames_of_a_video(page, visit, client, colors):
    clip = Path(colors["graph"]).with_name("clip.mp4")
    job = client.submit({**colors, "video": {"fps": 5}}, clip)  # Every fifth of 20 frames.
    visit(f"job={job.id}")
    expect(page.locator(".badge")).to_have_text("Succeeded")
    page.locator(".tile").first.press("Enter")
    place = page.locator(".film output")
    expect(place).to_have_text("frame 0 · 0:00.00")

    page.keyboard.type("..")
    expect(place).to_have_text("frame 10 · 0:00.40")
    page.keyboard.press(",")
    expect(place).to_have_text("frame 5 · 0:00.20")
    page.get_by_role("slider", name="Frame").press("End")
    expect(place).to_have_text("frame 15 · 0:00.60")
    page.keyboard.press("ArrowLeft")
    expect(place).to_have_text("frame 10 · 0:00.40")


def test_every_view_shows_its_facts_to_a_reader_and_is_accessible(page, visit, reader, job):
    visit(f"job={job.id}", reader)
    tour = [
        ("Failures", "empty.jpg"),
        ("Show items", "Could not be read"),
        ("Skipped", "notes.txt"),
        ("Graph", "onnxruntime"),
        ("Workers", "Queues"),
        ("Jobs", job.id),
    ]
    for link, fact in tour:
        page.get_by_role("link", name=re.compile(f"^{link}")).click()
        expect(page.get_by_role("main")).to_contain_text(fact)
        check_view(page, link)


def test_updates_keep_the_focus_and_stop_in_a_hidden_tab(page, visit, client, colors):
    waiting = client.submit(mean_graph(), colors["inputs"], device="npu", name="idle")
    page.clock.install()
    visit()
    button(page, "Cancel idle").press("Enter")
    button(page, "Cancel the job").press("Enter")
    expect(button(page, "Retry idle")).to_be_focused()
    assert client.job(waiting).state == "cancelled"

    # A headless tab is never hidden, so the page is only told that it is.
    page.evaluate("""() => {
        Object.defineProperty(document, "hidden", { value: true, configurable: true });
        const ask = window.fetch;
        window.asked = 0;
        window.fetch = (...request) => (window.asked++, ask(...request));
    }""")
    client.retry(waiting)
    page.clock.fast_forward(30_000)
    assert page.evaluate("window.asked") == 0
    page.evaluate("delete document.hidden, document.dispatchEvent(new Event('visibilitychange'))")
    expect(button(page, "Cancel idle")).to_be_focused()


def test_a_schedule_is_paused_and_run_and_its_history_leads_to_the_job(
    page, visit, client, tmp_path, request
):
    write_images(tmp_path / "photos", 2)
    client.schedules.add(
        "paged", mean_graph(), tmp_path / "photos", cron="0 2 29 2 *", settle_seconds=0
    )
    request.addfinalizer(lambda: client.schedules.remove("paged"))
    visit("view=schedules")

    button(page, "Pause: paged").click()
    expect(button(page, "Resume: paged")).to_be_visible()
    assert client.schedules.get("paged").paused
    page.get_by_role("link", name="paged").click()
    expect(page.get_by_text("No runs yet")).to_be_visible()
    button(page, "Resume: paged").click()
    expect(button(page, "Pause: paged")).to_be_visible()
    button(page, "Run now: paged").click()
    expect(page.locator("td[data-heading=New]")).to_have_text("2")
    page.locator("td[data-heading=Job] a").click()
    expect(names(page)).to_have_count(2)


def test_a_read_only_token_gets_no_controls_and_a_revoked_one_signs_out(page, database, job):
    page.expects_refusals = True
    secret = tokens.create(database, "onlooker", role="read")
    page.goto(f"/#job={job.id}")
    page.get_by_label("Token").fill(secret)
    page.keyboard.press("Enter")

    expect(names(page)).to_have_count(5)
    expect(button(page, re.compile("Retry"))).to_have_count(0)
    tokens.revoke(database, "onlooker")
    page.evaluate("location.hash = ''")
    expect(page.get_by_role("alert").first).to_contain_text("revoked")
    assert page.evaluate("localStorage.length") == 0


def test_a_lost_picture_an_outage_and_a_deleted_job_are_explained(page, visit, client, tmp_path):
    page.expects_refusals = True
    write_images(tmp_path / "photos", 1)
    job = client.wait(client.submit(mean_graph(), tmp_path / "photos").id)
    shutil.rmtree(tmp_path / "photos")
    page.clock.install()
    visit(f"job={job.id}")
    expect(page.locator(".tile")).to_contain_text("No picture")

    page.context.set_offline(True)
    page.clock.fast_forward(5000)
    expect(page.get_by_text("The service does not answer")).to_be_visible()
    expect(names(page)).to_have_count(1)
    client.delete(job)
    page.context.set_offline(False)
    page.clock.fast_forward(5000)
    expect(page.get_by_text("There is no such job")).to_be_visible()
    expect(page.get_by_text("The service does not answer")).to_be_hidden()


def test_the_page_needs_no_token_and_may_load_nothing_from_elsewhere(service):
    with httpx.Client(base_url=service.url, trust_env=False) as http:
        index = http.get("/")
        again = http.get("/", headers={"If-None-Match": index.headers["ETag"]})
        unknown = http.get("/web/page.py")

    rules = [rule.split() for rule in index.headers["Content-Security-Policy"].split(";")]
    assert ["default-src", "'none'"] in rules
    allowed = {source for _, *sources in rules for source in sources}
    assert allowed == {"'none'", "'self'", "'script'", "blob:", "data:"}
    assert (index.status_code, again.status_code, unknown.status_code) == (200, 304, 404)
