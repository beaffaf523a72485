import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.browser import button, check_view
from tests.support.scored import coco

BOX, CORNER = (30, 100, 60, 50), (5, 5, 40, 40)  # The job finds the first on every picture.
GREEN = "<i>green</i>"


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    images = {
        "<img src=x onerror=alert(1)>.png": [(GREEN, BOX)],
        "blue.png": [(GREEN, BOX), ("blue", CORNER)],
        "bright red.png": [("red", BOX)],
        "dark red.png": [("red", BOX)],
        "empty.jpg": [("red", BOX)],
    }
    path = tmp_path_factory.mktemp("truth") / "colors.json"
    return coco(path, images, ("blue", GREEN, "red"), (120, 200))


@pytest.fixture(scope="module")
def swapped(client, colors):
    """It takes blue for red, and red for blue."""
    networks = {"net": colors["networks"]["net"] | {"color": "rgb"}}
    return client.wait(client.submit({**colors, "name": "swapped", "networks": networks}).id)


def test_a_cell_or_a_class_leads_to_its_items_with_their_errors_drawn(page, visit, job, truth):
    page.expects_refusals = True
    visit(f"job={job.id}&tab=evaluation")
    page.get_by_label("Truth").fill("nonsense")
    page.keyboard.press("Enter")
    expect(page.locator(".scored [role=alert]")).to_contain_text('"nonsense" is no file')

    page.locator("input[type=file]").set_input_files(truth)
    cards = page.locator(".cards > li")
    expect(page.locator(".headline")).to_contain_text("AP0.389")  # Of 0, 51/101 and 67/101.
    expect(cards).to_contain_text(["blue.png", "empty.jpg"])
    expect(cards.first.locator(".frame.ready")).to_be_visible()
    check_view(page, "evaluation")

    page.get_by_role("link", name=f"{GREEN} taken for blue: 1").press("Enter")
    expect(page.get_by_role("heading", name=f"Items with {GREEN} taken for blue")).to_be_focused()
    expect(cards).to_have_count(1)
    expect(cards.locator(".mark:not([data-dimmed])")).to_have_text([GREEN, "blue 0.80"])
    expect(cards.locator(".frame.ready")).to_be_visible()
    frame = cards.locator(".frame").bounding_box()
    missed = cards.locator(".mark.misses[data-dimmed]").bounding_box()
    drawn = [
        (missed["x"] - frame["x"]),
        missed["y"] - frame["y"],
        missed["width"],
        missed["height"],
    ]
    assert [n * 120 / frame["width"] for n in drawn] == pytest.approx(CORNER, abs=1)

    page.get_by_role("region", name="Classes").get_by_role("link", name="red").click()
    expect(cards).to_contain_text(["empty.jpg", "Right: red", "Right: red"])
    page.go_back()
    expect(cards).to_have_count(1)


def test_a_reader_sees_two_jobs_side_by_side(page, visit, client, reader, job, swapped, truth):
    page.expects_refusals = True
    upload = client._connection.request("PUT", "/v1/media/t.json", content=truth.read_bytes())
    visit(urlencode({"job": job.id, "tab": "compare"}), reader)
    page.get_by_label("with B").select_option(swapped.id)
    button(page, "Compare").click()

    cards = page.locator(".cards > li")
    expect(page.get_by_role("heading", name="The jobs agree on 1 of 4 items")).to_be_visible()
    expect(cards.first.locator(".tag")).to_have_text([re.compile("blue"), re.compile("red")])
    expect(button(page, "Upload…")).to_have_count(0)
    check_view(page, "compare")

    page.get_by_label("Truth").fill(upload["source"])
    button(page, "Compare").click()
    expect(page.get_by_role("heading", name="A is better: AP 0.389 against 0.168")).to_be_visible()
    expect(cards).to_contain_text(["B makes 1 more error", "B makes 1 more error"])
    expect(cards.first.locator(".frame.ready")).to_have_count(2)
    check_view(page, "compare-truth")
