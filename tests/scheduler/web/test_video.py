"""Playing a video with its results, charts of counts, and a new version beside its source."""

import re

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browser import button, check_view
from tests.support.counted import walk
from tests.support.new_versions import negative
from tests.support.processes import wait_until
from tests.support.videos import number_in, write_video


@pytest.fixture(scope="module")
def walked(database, tmp_path_factory):
    """In a codec and a container that no browser plays."""
    path = tmp_path_factory.mktemp("walk") / "<b>walk.avi"
    write_video(path, 30, codec="msmpeg4", size=(320, 240))
    return walk(database, path)


def pixels(element):
    return cv2.imdecode(np.frombuffer(element.screenshot(), np.uint8), cv2.IMREAD_COLOR)


def test_a_video_plays_with_its_counts_and_an_event_leads_to_its_frame(page, visit, reader, walked):
    visit(f"job={walked}&tab=video", reader)
    place, counts = page.locator(".controls"), page.locator(".player dd")
    expect(counts).to_have_text(["0 forward, 0 backward", "0 inside, 0 entered"])
    expect(page.locator(".chooser option")).to_have_text("<b>walk.avi")

    button(page, "Play").click()
    expect(place).to_contain_text("frame 29")
    expect(button(page, "Play")).to_be_visible()
    expect(counts).to_have_text(["1 forward, 0 backward", "1 inside, 1 entered"])

    button(page, re.compile("person #7 forward at gate")).click()
    expect(place).to_contain_text("frame 15")
    expect(counts).to_have_text(["1 forward, 0 backward", "0 inside, 0 entered"])
    expect(page.locator(".tag")).to_have_text("person #7")
    frame, box = (page.locator(each).bounding_box() for each in (".frame", ".box"))
    assert (box["x"] - frame["x"]) / frame["width"] == pytest.approx(150 / 320, abs=0.01)
    drawn = page.locator(".scene").evaluate(
        """(canvas) => [[160, 60], [100, 120], [70, 205], [220, 120]]
            .map((place) => place.map((length) => length * canvas.width / 320))
            .map(([x, y]) => canvas.getContext("2d").getImageData(x, y, 1, 1).data[3] > 0)"""
    )
    assert drawn == [True, True, True, False]  # The line, the trail, the zone, and the way ahead.
    check_view(page, "video")

    page.get_by_label("Time").press(",")
    expect(page).to_have_url(re.compile("t=0.56"))
    page.reload()
    expect(place).to_contain_text("frame 14")
    expect(counts.first).to_have_text("0 forward, 0 backward")
    page.get_by_label("Overlay").uncheck()
    assert number_in(pixels(page.locator(".frame"))) == 14


def test_counts_are_charted_over_time_and_a_period_leads_to_the_video(page, visit, reader, walked):
    visit(f"job={walked}&tab=counts", reader)
    expect(page.locator(".chart h3")).to_have_text(["door", "gate"])
    expect(page.locator(".legend").last.locator("li")).to_have_text(["forward 1", "backward 0"])
    check_view(page, "counts")

    held = []
    page.route(re.compile("totals.*per="), lambda route: held.append(route), times=1)
    with page.expect_request(re.compile("totals.*per=")):
        page.get_by_label("Count").select_option("Detections")
    expect(page.locator("td[data-heading=Count]")).to_have_text(["30", "1"])
    expect(page.get_by_text("Counting over time")).to_be_visible()
    held.pop().continue_()
    expect(page.locator(".legend li")).to_have_text(["person 30", "dog 1"])
    expect(page.locator("td[data-heading=Tracks]")).to_have_text(["1", "1"])
    page.get_by_text("As a table").click()
    expect(page.locator("td[data-heading=Person]")).to_have_text(["25", "5"])
    full, fifth = (bar.bounding_box() for bar in page.locator(".column > :first-child").all())
    assert full["height"] / fifth["height"] == pytest.approx(5, rel=0.05)
    page.get_by_role("link", name="0:01 to 0:02").click()
    expect(page.locator(".controls")).to_contain_text("frame 25")


def test_a_schedule_is_charted_by_day_and_camera(page, visit, client, colors, tmp_path, request):
    for name in ("north/2020-03-01/a", "south/2020-03-01/a", "south/2020-03-03/a"):
        (tmp_path / name).parent.mkdir(parents=True)
        cv2.imwrite(f"{tmp_path / name}.png", np.full((20, 20, 3), (0, 0, 200), np.uint8))
    job = colors | {"inputs": [f"{tmp_path}/{{camera}}/{{date}}/"]}
    client.schedules.add("charted", job, cron="0 2 29 2 *", settle_seconds=0)
    request.addfinalizer(lambda: client.schedules.remove("charted"))
    client.schedules.backfill("charted", "2020-03-01", "2020-03-03")
    wait_until(
        lambda: sum(bool(day.job) for day in client.schedules.days("charted")) == 2, "two answers"
    )

    visit("schedule=charted")

    titles = ["2020-03-01: red 2", "2020-03-02: No answer", "2020-03-03: red 1"]
    expect(page.locator(".chart .column")).to_have_count(3)
    assert [each.get_attribute("title") for each in page.locator(".chart .column").all()] == titles
    page.get_by_label("Split by").select_option("camera")
    expect(page.locator(".chart h3")).to_have_text(["north · Detections", "south · Detections"])
    expect(page.locator(".legend")).to_have_text(["red 1", "red 2"])
    check_view(page, "days")


def test_a_new_version_is_shown_and_compared_with_its_source(page, visit, client, tmp_path):
    cv2.imwrite(str(tmp_path / "dark.png"), np.full((60, 90, 3), 40, np.uint8))
    write_video(tmp_path / "video.mp4", 4)
    made = negative()
    job = client.wait(client.submit(made["graph"], tmp_path, roles=made["roles"]))

    def shades(element):
        image = pixels(element)
        return [image[len(image) // 4, image.shape[1] * n // 8].mean() > 128 for n in (1, 3, 7)]

    visit(f"job={job.id}&tab=video&t=0.08")
    expect(page.locator(".controls")).to_contain_text("frame 2")
    assert number_in(pixels(page.locator(".frame"))) == 255 - 2
    shown = page.locator(".frame img").get_attribute("src")
    page.get_by_label("Before").check()
    expect(page.locator(".frame img")).not_to_have_attribute("src", shown)
    assert number_in(pixels(page.locator(".frame"))) == 2

    page.get_by_role("link", name="Results").click()
    assert shades(page.locator(".tile .frame.ready").first) == [True] * 3
    page.locator(".tile").first.click()
    edge = page.get_by_label("How much of the source shows")
    expect(edge).to_be_attached()
    assert shades(page.locator("dialog .frame")) == [False, False, True]
    check_view(page, "compare")
    edge.fill("26")
    edge.press("ArrowLeft")
    expect(edge).to_have_value("25")
    assert shades(page.locator("dialog .frame")) == [False, True, True]


def test_a_persons_limbs_join_the_points_that_are_seen_and_a_polygon_has_its_edges(page, visit):
    points = [[0, 0, 0]] * 17
    points[5], points[7], points[9] = [10, 10, 1], [30, 10, 1], [30, 30, 0.1]  # The left arm.
    person = {"label": "person", "box": [0, 0, 40, 40], "keypoints": points}
    word = {"label": "EXIT", "box": [40, 0, 20, 40], "polygon": [[40, 0], [60, 40], [40, 40]]}
    visit("")

    drawn = page.evaluate(
        """async (found) => {
            const entry = document.querySelector("script[type=module]").src;
            const { shapes } = await import(new URL("results/shapes.js", entry));
            const pen = shapes({ width: 60, height: 40 }, found, 60, () => "red").getContext("2d");
            const places = [[20, 10], [30, 20], [50, 20], [56, 10]];
            return places.map(([x, y]) => pen.getImageData(x, y, 1, 1).data[3] > 0);
        }""",
        [person, word],
    )

    assert drawn == [True, False, True, False]
