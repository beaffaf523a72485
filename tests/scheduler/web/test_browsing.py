"""A reader filters a job's items, steps through them, exports them and finds the way back."""

import re
from pathlib import Path

import av
import pytest
from playwright.sync_api import expect

from tests.scheduler.web.test_page import names
from tests.support.browser import button, check_view
from tests.support.stored_jobs import found


@pytest.fixture
def many(stored):
    """Each of 120 items has a cat. In every second it is clear, and there is a dog too."""
    seen = [[("cat", 0.2)], [("cat", 0.876), ("dog", 0.95)]]
    rows = [found(f"/{n:03}", *seen[n % 2], long=[n] * 200) for n in range(120)]
    return stored(rows, "many")


def title(page):
    return page.get_by_role("dialog").get_by_role("heading", level=2)


def test_totals_and_label_counts_follow_the_filter(page, visit, reader, many):
    visit(f"job={many}", reader)
    expect(page.locator(".labels button")).to_have_text(["cat 120", "dog 60"])
    button(page, "cat 120").click()
    expect(page.get_by_text("48 of 120 items")).to_be_visible()

    page.get_by_title("0.50 to 0.55").click()

    expect(page.get_by_text("48 of 60 items")).to_be_visible()
    expect(page.locator(".labels button")).to_have_text(["cat 60", "dog 60"])
    shown = page.locator(".tile").first.inner_text().split()[-1]
    visit(f"job={many}&label=cat&min_score={shown}", reader)
    expect(page.get_by_text(f"score ≥ {shown}")).to_be_visible()
    expect(page.get_by_text("48 of 60 items")).to_be_visible()


def test_a_shared_item_has_arrows_that_work_with_an_output_expanded(page, visit, reader, many):
    visit(f"job={many}&label=dog&item=/115&frame=0", reader)
    expect(button(page, "Next item")).to_have_attribute("aria-disabled", "false")
    page.get_by_text("200 values").click()

    page.keyboard.press("ArrowRight")
    expect(page.get_by_text("200 values: [117")).to_be_visible()
    page.keyboard.press("ArrowRight")
    expect(title(page)).to_have_text("119")
    expect(button(page, "Next item")).to_have_attribute("aria-disabled", "true")
    for _ in range(3):
        page.keyboard.press("ArrowLeft")
    expect(title(page)).to_have_text("113")


def test_next_goes_on_from_where_the_slider_was_left(page, visit, reader, stored):
    job = stored([found("/v.mp4", frame=n, time=n / 25) for n in range(0, 500, 5)])
    visit(f"job={job}", reader)
    page.locator(".tile").first.click()

    page.get_by_role("slider", name="Frame").fill("398")
    expect(page.locator(".film output")).to_contain_text("frame 400")
    button(page, "Next item").click()

    expect(page.locator(".film output")).to_contain_text("frame 405")


def test_back_returns_to_the_same_place_in_one_step(page, visit, reader, stored, many):
    for _ in range(6):
        stored([], "many more")
    page.set_viewport_size({"width": 1200, "height": 400})
    visit("name=many", reader)

    def scroll_to(target):
        target.scroll_into_view_if_needed()
        top = page.evaluate("scrollY")
        assert top > 0
        return lambda: page.wait_for_function("(top) => Math.abs(scrollY - top) < 2", arg=top)

    in_the_list = scroll_to(link := page.get_by_role("link", name="many", exact=True))
    link.click()
    page.get_by_role("link", name="Failures").click()
    page.get_by_role("link", name="Results").click()
    button(page, "Show more").click()
    expect(names(page)).to_have_count(96)
    in_the_gallery = scroll_to(tile := page.locator(".tile").nth(70))
    for leave in (lambda: page.keyboard.press("Escape"), page.go_back):
        tile.click()
        expect(title(page)).to_have_text("070")
        leave()
        page.wait_for_url(lambda url: "item" not in url)
        in_the_gallery()
    page.go_back()
    expect(page.get_by_label("Name")).to_have_value("many")
    in_the_list()
    page.go_forward()
    expect(names(page)).to_have_count(96)
    in_the_gallery()


def test_an_error_is_seen_above_an_open_item(page, visit, reader, stored):
    page.expects_refusals = True
    gone = {"artifact": f"{'0' * 64}.npy", "shape": [2], "dtype": "uint8"}
    visit(f"job={stored([found('/a', large=gone)])}&item=/a", reader)

    button(page, "Download").click()

    alert = page.get_by_role("dialog").get_by_role("alert")
    expect(alert).to_contain_text("artifact")
    alert.click(trial=True)  # Nothing covers it.


def test_video_is_exported_from_any_tab_or_the_reason_is_given(
    page, visit, reader, client, colors, stored
):
    page.expects_refusals = True
    clip = Path(colors["graph"]).with_name("clip.mp4")
    real = client.wait(client.submit({**colors, "video": {"fps": 5}}, clip))
    running = stored([found("/v.mp4", time=0)], waiting=["/w.mp4"])

    def export(job):
        visit(f"job={job}&tab=skipped", reader)
        expect(page.locator("code", has_text=job)).to_be_visible()
        page.get_by_text("Export", exact=True).click()
        button(page, re.compile("^Video")).click()

    export(running)
    expect(page.get_by_role("alert")).to_contain_text("has not ended")
    with page.expect_download() as download:
        export(real.id)
    with av.open(download.value.path()) as video:
        assert len(list(video.decode(video=0))) == 4


def test_names_are_whole_and_the_graph_fits_in_a_narrow_window(page, visit, reader, stored, job):
    long = "a-very-long-name-from-the-north-camera-2026-01-02T03-04-05"
    page.set_viewport_size({"width": 320, "height": 700})
    cut_off = """() => [...document.querySelectorAll("main *")]
        .filter((each) => !each.closest("thead") && each.clientWidth)
        .filter((each) => each.scrollWidth > each.clientWidth + 1 && !each.querySelector(".labels"))
        .map((each) => each.className)"""

    visit(f"job={stored([found(f'/{long}.jpg', (long, 0.5))], long)}", reader)
    expect(page.locator(".labels button")).to_have_count(1)
    page.locator(".tile").click()
    expect(page.get_by_text("Detections")).to_be_visible()
    assert page.evaluate(cut_off) == []
    check_view(page, "long-names")

    visit(f"job={job.id}&tab=graph", reader)
    page.locator(".drawing img").evaluate("(image) => image.decode()")
    assert page.evaluate(cut_off) == []
