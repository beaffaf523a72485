"""From a folder to an answer, in the page alone."""

import re

import numpy as np
import pytest
import yaml
from playwright.sync_api import expect

from tests.support.browser import button, check_view
from tests.support.tasks import color_detector, write_colors
from tests.support.videos import write_video

DROP = """(element, [name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name, { type: "image/png" }));
  element.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@pytest.fixture
def model(tmp_path):
    return color_detector(tmp_path / "net.onnx")


def job_file(page):
    return yaml.safe_load(page.get_by_label("Job file").inner_text())


def shown_job(page, client):
    page.wait_for_url(re.compile("#job="))
    return client.wait(re.search(r"job=(\w+)", page.url)[1])


def test_a_folder_is_browsed_to_tried_and_run(page, visit, client, tmp_path, model):
    page.expects_refusals = True
    folder = write_colors(tmp_path / "<b>it's")
    visit()
    page.get_by_role("link", name="New job").first.click()
    button(page, "Run").click()
    expect(page.get_by_text("Choose some inputs first.")).to_be_visible()

    button(page, str(tmp_path.parent)).click()
    page.get_by_label("Part of a name").fill(tmp_path.name)
    button(page, tmp_path.name).click()
    button(page, f"Add {folder.name}").click()
    page.get_by_label("Model").fill(model)
    page.get_by_label("Only").fill("blue")
    button(page, "Try on a few").click()
    expect(page.get_by_role("alert").filter(has_text="blue")).to_be_visible()
    page.get_by_label("Only").fill("green, red")
    page.get_by_label("Threshold").fill("0.7")
    button(page, "Try on a few").click()

    tiles = page.get_by_role("region", name="Trial").locator(".tile")
    expect(tiles).to_contain_text(["Nothing found", "red 1.00", "red 1.00"])
    expect(tiles.locator(".frame.ready")).to_have_count(3)
    expect(page.get_by_label("Command")).to_contain_text("--set threshold=0.7")
    options = {"threshold": 0.7, "only": "green, red"}
    keys = {"task": "detect", "model": model, "options": options, "inputs": [str(folder)]}
    assert job_file(page) == keys
    check_view(page, "new-job")
    button(page, "Run").dblclick()
    job = shown_job(page, client)
    assert (job.name, job.counts.ok, job.counts.reused) == ("detect", 3, 3)
    assert [each.name for each in client.jobs(limit=2)] == ["detect", "detect (trial)"]


def test_files_are_sent_by_dropping_or_choosing_them(page, visit, client, tmp_path, model):
    folder = write_colors(tmp_path / "colors")
    visit("view=new")

    page.locator(".inputs").evaluate(DROP, ["ré d#1.png", list((folder / "red.png").read_bytes())])
    expect(button(page, re.compile("Remove ré"))).to_be_visible()
    page.locator("input[type=file]").set_input_files([folder / "black.png", folder / "yellow.png"])
    button(page, "Remove yellow.png").click()
    page.get_by_label("Model").fill(model)
    button(page, "Run").click()

    rows = client.results(shown_job(page, client).id)
    assert sorted(row["outputs"]["labels"] for row in rows) == [[], ["red"]]


def test_enter_starts_nothing_a_typed_path_counts_and_a_bad_trial_looks_bad(
    page, visit, client, tmp_path, model
):
    (broken := tmp_path / "broken.jpg").write_text("no image")
    visit("view=new")
    page.get_by_label("Or a path").fill(str(broken))
    page.get_by_label("Name of the job").fill("hasty")
    page.get_by_label("Model").fill(model)

    page.keyboard.press("Enter")
    button(page, "Try on a few").click()

    expect(page.get_by_role("region", name="Trial").locator(".badge")).to_have_text("Failed")
    assert [each.name for each in client.jobs() if "hasty" in each.name] == ["hasty (trial)"]


def test_a_job_is_scheduled(page, visit, client, tmp_path, model, request):
    visit("view=new")
    page.get_by_label("Or a path").fill(f"{tmp_path}/{{date}}/")
    page.keyboard.press("Enter")
    page.get_by_label("Model").fill(model)
    page.get_by_label("When").select_option("daily")
    page.get_by_label("Name of the schedule").fill("from-the-page")
    page.get_by_label("At", exact=True).fill("03:15")
    page.get_by_label("Time zone").fill("Europe/Oslo")
    expect(page.get_by_label("Command")).to_contain_text("--cron '15 3 * * *' --tz Europe/Oslo")
    page.get_by_label("Deliver to").fill(f"{tmp_path}/out/{{date}}.csv")

    button(page, "Add schedule").click()

    expect(page.get_by_role("heading", name="from-the-page")).to_be_visible()
    request.addfinalizer(lambda: client.schedules.remove("from-the-page"))
    added = client.schedules.get("from-the-page")
    assert (added.cron, added.tz, added.task) == ("15 3 * * *", "Europe/Oslo", "detect")
    assert added.export == f"{tmp_path}/out/{{date}}.csv"


def test_lines_and_zones_are_drawn_and_changed_later(page, visit, client, tmp_path, model):
    red = np.full((96, 128, 3), (0, 0, 255), np.uint8)
    write_video(clip := tmp_path / "clip.mp4", frames=30, draw=lambda *_: red)
    visit("view=new")
    page.get_by_role("radio", name=re.compile("^Track")).check()
    page.get_by_label("Or a path").fill(str(clip))
    page.keyboard.press("Enter")
    page.get_by_label("Model").fill(model)
    button(page, "Show the first frame").click()
    frame = page.get_by_alt_text("The first frame of clip.mp4")
    frame.evaluate("element => element.scrollIntoView({block: 'center'})")
    box = frame.bounding_box()

    def at(x, y):
        return {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}

    page.mouse.move(**at(0.1, 0.8)), page.mouse.down()
    page.mouse.move(**at(0.9, 0.8), steps=3), page.mouse.up()
    fingers = page.context.new_cdp_session(page)
    for kind, points in [("Start", [at(0.9, 0.8)]), ("Move", [at(0.9, 0.6)]), ("End", [])]:
        fingers.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    page.get_by_label("Name of the line").fill("<gate>")
    button(page, "Add a zone").press("Enter")
    for key in ("Shift+ArrowUp", "Enter", "Tab", "Delete"):
        page.keyboard.press(key)

    expect(page.get_by_label("Job file")).to_contain_text("[0.5, 0.275]\n    - [0.7, 0.7]")
    drawn = job_file(page)["options"]
    np.testing.assert_allclose(drawn["lines"]["<gate>"], [[0.1, 0.8], [0.9, 0.6]], atol=0.01)
    assert drawn["zones"] == {"zone 1": [[0.3, 0.25], [0.5, 0.275], [0.7, 0.7], [0.3, 0.7]]}
    check_view(page, "draw")
    button(page, "Run").click()
    first = shown_job(page, client)
    assert not any(row["events"] for row in client.results(first.id))

    page.get_by_role("link", name="Lines and zones").click()
    corner = button(page, re.compile("zone 1, point 1"))
    for key in ["Shift+ArrowLeft"] * 6 + ["Shift+ArrowUp"] * 5:  # Around the red box, at top left.
        corner.press(key)
    check_view(page, "count-again")
    button(page, "Count again").click()
    page.wait_for_url(lambda url: first.id not in url)
    rows = client.results(shown_job(page, client).id)
    events = [(event["name"], event["kind"]) for row in rows for event in row["events"]]
    assert events == [("zone 1", "enter")]


def test_a_read_only_token_is_offered_no_form(page, visit, reader):
    visit("view=new", reader)

    expect(page.get_by_text("This token cannot start jobs")).to_be_visible()
    expect(page.get_by_role("link", name=re.compile("New job|Projects"))).to_have_count(0)
    visit("view=projects", reader)
    expect(page.get_by_text("This token cannot see projects")).to_be_visible()
