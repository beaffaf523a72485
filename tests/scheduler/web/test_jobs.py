"""What the page says of jobs and workers is true, and it says what is wrong."""

import json
import re
from datetime import timedelta

from playwright.sync_api import expect

from skerry.storage.db.database import now
from skerry.storage.jobs import jobs, workers
from skerry.storage.queue import control, leases
from tests.support.browser import button, check_view
from tests.support.photos import mean_graph, write_images
from tests.support.stored_jobs import failed, found


def row_of(page, job):
    return page.get_by_role("row").filter(has_text=job)


def amend(page, route, **changes):
    """Stand in for a state of the service that the other tests could not live with."""
    page.unroute(route)
    page.route(route, lambda asked: asked.fulfill(json=asked.fetch().json() | changes))


def test_cancel_stays_under_the_pointer_and_asks_about_that_job(page, visit, client, stored):
    aimed = stored([], "aimed at", waiting=["/a"])
    page.clock.install()
    visit()
    button(page, "Cancel aimed at").hover()
    page.evaluate("Date.now = ((stopped) => () => stopped)(Date.now())")
    newer = stored([], "newer", waiting=["/a"])
    for _ in range(2):  # The second is asked for once the first has been dealt with.
        with page.expect_response(lambda answer: "jobs?" in answer.url and newer in answer.text()):
            page.clock.run_for(1000)

    page.mouse.down()
    page.mouse.up()
    expect(page.get_by_role("alertdialog")).to_contain_text(f"“aimed at” ({aimed})")
    check_view(page, "question")
    page.keyboard.press("Escape")
    assert client.job(aimed).state == "queued"
    button(page, "Cancel aimed at").click()
    button(page, "Cancel the job").click()
    page.mouse.move(0, 0)

    expect(row_of(page, aimed)).to_contain_text("Cancelled")
    expect(row_of(page, newer)).to_contain_text("Queued")


def test_the_list_gives_true_times_totals_and_states(page, visit, reader, database, stored):
    retried = stored([found(f"/{n}") for n in range(20)], "Kept: retried", waiting=["/z"])
    control.cancel(database, retried)
    with database.write() as connection:
        end = now()
        jobs.change(connection, retried, started_at=end - timedelta(seconds=10), finished_at=end)
    control.retry(database, retried)
    control.cancel(database, retried)
    lost, called_good = (stored([failed("/a", "it is empty")], "kept: lost") for _ in range(2))
    with database.write() as connection:
        jobs.change(connection, called_good, state="succeeded", error=None)
    film = stored([found("/v", frame=n, time=n) for n in range(7)], "kept: film", waiting=["/w"])
    other = stored([found("/a")], "another")

    visit("", reader)
    page.get_by_label("Name").press_sequentially("EPT: ")

    expect(row_of(page, other)).to_have_count(0)
    expect(page.locator("tbody tr")).to_have_count(4)
    expect(row_of(page, retried)).to_contain_text("20 items in 10 s · 2/s20 of 21 files")
    expect(row_of(page, film)).to_contain_text("1 of 2 files · 7 frames")
    for job in (lost, called_good):
        expect(row_of(page, job).locator(".badge[data-state=failed]")).to_have_text("Failed")
    expect(button(page, re.compile("Cancel|Retry"))).to_have_count(0)
    check_view(page, "jobs")


def test_workers_lead_to_their_jobs_and_to_a_flower_that_can_be_reached(
    page, visit, reader, database, stored
):
    job = stored([], "at work", waiting=["/a"])
    leases.claim(database, f"{workers.alive(database)[0].name}/1", 600, job_id=job)
    page.clock.install()
    visit("view=workers", reader)
    expect(page.get_by_role("link", name="at work")).to_have_attribute("href", f"#job={job}")

    login = "as user skerry, with the password in /state/flower-password"
    flower = {"flower_url": "http://localhost:5555", "flower_login": login}
    for everywhere, host in [(False, "localhost"), (True, "127.0.0.1")]:
        amend(page, "**/v1/service", **flower, flower_on_every_address=everywhere)
        page.clock.run_for(3000)
        link = page.get_by_role("link", name="Open Flower")
        expect(link).to_have_attribute("href", f"http://{host}:5555/")
    expect(page.get_by_text(login)).to_be_visible()
    check_view(page, "workers")
    page.unroute_all(behavior="ignoreErrors")


def test_an_error_a_hang_and_a_stalled_beat_are_told_apart_and_pass(page, visit, reader, stored):
    page.expects_refusals = True
    page.clock.install()
    visit("", reader)
    expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
    notice, listing, held = page.locator("#outage"), "**/v1/jobs?*", []

    page.route(listing, lambda asked: asked.fulfill(status=500, json={"detail": "see its log."}))
    page.clock.run_for(3000)
    expect(notice).to_contain_text("error 500: see its log. Trying again")
    page.unroute(listing)
    job = stored([], waiting=["/a"])
    page.clock.run_for(2000)
    expect(row_of(page, job)).to_be_visible()
    expect(notice).to_be_empty()

    page.route(listing, lambda asked: held.append(asked))
    with page.expect_request(listing):
        page.clock.run_for(1000)
    page.clock.run_for(4000)
    expect(notice).to_contain_text("slow to answer")
    stalled = {"notice": workers.beat_notice(60)}
    held[0].fulfill(json=[each | stalled for each in held[0].fetch().json()])
    expect(row_of(page, job)).to_contain_text("beat, the scheduler")
    expect(row_of(page, job)).not_to_contain_text("worker")
    page.unroute_all(behavior="ignoreErrors")


def test_failures_are_all_there_by_cause_and_export_as_shown(page, visit, reader, stored):
    rows = [failed(f"/large/{n}", f"it is {n}x{n + 9} pixels") for n in range(30)]
    rows += [failed(f"/odd/{n}", f'node "n{n}" broke') for n in range(210)]
    job = stored([*rows, found("/good", ("cat", 0.5))])

    visit(f"job={job}&label=cat&tab=failures", reader)

    expect(page.locator("tbody tr").first).to_contain_text(re.compile("It is NxN pixels.*30Show"))
    expect(page.locator("tbody tr")).to_have_count(200)
    page.get_by_role("link", name="More causes").click()
    expect(page.locator("tbody tr")).to_have_count(11)
    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        button(page, re.compile("JSON Lines")).click()
    lines = download.value.path().read_text().splitlines()
    assert {json.loads(line)["source"] for line in lines} == {row.source for row in rows}


def test_a_schedules_history_says_that_a_job_is_deleted(
    page, visit, reader, client, tmp_path, request
):
    page.expects_refusals = True  # The days have no answer left to chart.
    write_images(photos := tmp_path / "photos", 1)
    client.schedules.add("pruned", mean_graph(), photos, cron="0 2 29 2 *", settle_seconds=0)
    request.addfinalizer(lambda: client.schedules.remove("pruned"))
    client.schedules.run_now("pruned")
    visit("schedule=pruned", reader)
    cell = page.locator("td[data-heading=Job]")

    client.delete(client.wait(cell.get_by_role("link").inner_text()))

    expect(cell).to_contain_text("deleted")
    expect(cell.get_by_role("link")).to_have_count(0)
