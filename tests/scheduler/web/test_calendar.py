"""A schedule's days as a calendar."""

from playwright.sync_api import expect
from sqlalchemy import update

from skerry.storage.tables import RunRow
from tests.support.browser import check_view
from tests.support.photos import mean_graph, write_images
from tests.support.processes import wait_until


def test_each_day_shows_how_it_stands_and_why(
    page, visit, client, database, reader, tmp_path, request
):
    for day, count in {"02": 2, "03": 1, "05": 3}.items():
        write_images(tmp_path / f"cams/2026-03-{day}", count)
    (tmp_path / "cams/2026-03-04").mkdir()
    for name in "ab":
        (tmp_path / f"cams/2026-03-04/{name}.jpg").write_text("not a photo")
    keys = {"export": f"{tmp_path}/out/{{date}}.csv", "expect": {"min_files": 2}}
    settings = {"cron": "0 2 29 2 *", "settle_seconds": 0, "overlap": "allow"}
    client.schedules.add("month", mean_graph(), f"{tmp_path}/cams/{{date}}", **settings, **keys)
    request.addfinalizer(lambda: client.schedules.remove("month"))
    last = client.schedules.backfill("month", "2026-03-02", "2026-03-05")[-1]
    wait_until(lambda: all(run.state.ended for run in client.schedules.runs("month")), "the runs")
    with database.write() as connection:  # Only a tick looks back.
        connection.execute(update(RunRow).filter_by(id=last.id).values(trigger="lookback"))

    visit("schedule=month", reader)

    days = page.get_by_role("region", name="Days")
    expect(days.locator(".week .word")).to_have_text(["Delivered", "Warning", "Failed", "Late"])
    expect(days.get_by_role("status").locator("li")).to_contain_text(
        ["3 files came or changed late", "Every item failed"]
    )
    first, monday = (days.locator("ul.week li").nth(n).bounding_box() for n in (0, 1))
    assert first["x"] > monday["x"]  # March 2026 starts on a Sunday.
    check_view(page, "calendar")
    days.get_by_label("2026-03-02: delivered").click()
    expect(days.get_by_role("status")).to_contain_text(
        f"Delivered to {tmp_path}/out/2026-03-02.csv"
    )
    days.get_by_role("link", name="Later").click()
    expect(days.get_by_role("heading")).to_have_text("April 2026")
    expect(days.locator(".week a")).to_have_count(0)
