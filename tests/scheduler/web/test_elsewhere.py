"""The main views work on PostgreSQL, behind a proxy under a sub-path, and in Firefox."""

import re
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

import skerry
from skerry.storage.db.database import Database
from tests.scheduler.web.conftest import PATIENCE_MS
from tests.scheduler.web.test_page import names
from tests.support.browser import button
from tests.support.counted import walk
from tests.support.firefox import find_firefox, firefox
from tests.support.processes import Service, wait_until
from tests.support.scored import coco
from tests.support.shown import job_with
from tests.support.tasks import color_detector, write_colors
from tests.support.vectors import embedded
from tests.support.videos import write_video

PREFIX = "/tools/skerry"
RIGHT, ESCAPE, ENTER = "\ue014", "\ue00c", "\ue007"  # As WebDriver spells the keys.
FACTS = {
    "Failures": "empty.jpg",
    "Skipped": "notes.txt",
    "Graph": "Where the time went",
    "Schedules": "No schedules yet",
    "Workers": "Queues",
}


@contextmanager
def proxy(upstream):
    """As nginx's `location /tools/skerry/ { proxy_pass UPSTREAM/; }`. Also gives what missed it."""
    strays = []

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(f"{PREFIX}/"):
                strays.append(self.path)
                return self.send_error(404)
            headers = {k: v for k, v in self.headers.items() if k.lower() != "host"}
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.removeprefix(PREFIX)
            answer = http.request(self.command, path, headers=headers, content=body)
            self.send_response_only(answer.status_code)
            for name, value in answer.headers.items():
                if name != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            return self.wfile.write(answer.content)

        do_GET = do_POST = do_DELETE = forward

    with (
        httpx.Client(base_url=upstream, trust_env=False, timeout=90) as http,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{PREFIX}/", strays
        finally:
            server.shutdown()


def sights(database, folder):
    """What New job, Video, Search and Evaluate need. The truth is right about one red picture."""
    photos = write_colors(folder / "photos")
    write_video(clip := folder / "walk.mp4", 30, size=(320, 240))
    vectors = {"black": [0, 1], "red": [1, 0], "yellow": [0.8, 0.6]}
    rows = [embedded(photos / f"{name}.png", each, size=(64, 64)) for name, each in vectors.items()]
    embedding = job_with(database, rows, roles={"embedding": "embedding"})
    boxes = {"bright red.png": [("red", (30, 100, 60, 50))]}
    return SimpleNamespace(
        photos=str(photos),
        model=color_detector(folder / "net.onnx"),
        video=f"#job={walk(database, clip)}&tab=video",
        search=f"#job={embedding}&tab=search&like={photos / 'red.png'}",
        truth=str(coco(folder / "truth.json", boxes, ("red",), (120, 200))),
    )


def tour(page, url, token, job, seen):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(f"{url}#token={token}")
    page.get_by_label("Name").fill("COLOR")
    page.get_by_role("row").filter(has_text=job.id).get_by_role("link").click()
    expect(names(page)).to_have_count(5)
    expect(page.locator(".tile .frame.ready")).to_have_count(4)
    page.get_by_title("0.50 to 0.55").click()
    button(page, "red 1").click()
    expect(names(page)).to_have_text(["bright red.png"])
    button(page, "Clear filters").click()
    expect(names(page)).to_have_count(5)
    page.locator(".tile").first.click()
    expect(page.get_by_role("dialog").locator(".ready .box")).to_be_visible()
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("dialog").get_by_role("heading", level=2)).to_have_text("blue.png")
    button(page, "Close").click()
    page.wait_for_function("() => !location.hash.includes('item')")
    for name, fact in FACTS.items():
        page.get_by_role("link", name=re.compile(f"^{name}")).click()
        expect(page.get_by_role("main")).to_contain_text(fact)

    page.get_by_role("link", name="New job").click()
    page.get_by_label("Or a path").fill(seen.photos)
    page.keyboard.press("Enter")
    page.get_by_label("Model").fill(seen.model)
    expect(page.get_by_label("Command")).to_contain_text(seen.model)
    button(page, "Try on a few").click()
    expect(page.locator(".tile .frame.ready")).to_have_count(3)

    page.goto(url + seen.video)
    button(page, re.compile("person #7 forward at gate")).click()
    expect(page.locator(".controls")).to_contain_text("frame 15")
    expect(page.locator(".player dd").first).to_have_text("1 forward, 0 backward")
    expect(page).to_have_url(re.compile("&t=0.6"))

    page.goto(url + seen.search)
    expect(names(page)).to_have_text(["red.png", "yellow.png", "black.png"])

    page.goto(f"{url}#job={job.id}&tab=evaluation")
    page.get_by_label("Truth").fill(seen.truth)
    page.keyboard.press("Enter")
    expect(page.locator(".headline")).to_contain_text("AP1.000")
    assert errors == []


def test_on_postgresql_behind_a_proxy_under_a_sub_path(browser, postgres, home, colors, tmp_path):
    env = {"SKERRY_DATABASE_URL": postgres.new_database()}
    with (
        Service(home, "--processes", "1", env=env) as service,
        proxy(service.url) as (url, strays),
        closing(Database(env["SKERRY_DATABASE_URL"])) as database,
        browser.new_context() as context,
    ):
        client = skerry.Client(service.url, service.token)
        job = client.wait(client.submit({**colors, "name": "colors"}))
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        token = re.search(r"#token=(\w+)", service.log.read_text())[1]

        tour(page, url, token, job, sights(database, tmp_path))

        page.goto(f"{url}#job={job.id}")
        page.get_by_text("Export", exact=True).click()
        with page.expect_download() as download:
            button(page, re.compile("JSON Lines")).click()
        assert len(download.value.path().read_text().splitlines()) == 5
    assert strays == []


@pytest.mark.big
def test_in_firefox(service, database, reader, job, tmp_path):
    if find_firefox() is None:
        pytest.skip("Firefox is not on PATH; on Debian, `make test-big` installs it")
    with firefox(tmp_path, PATIENCE_MS) as browser:
        browser.ask("Navigate", url=f"{service.url}/#token={reader}")
        browser.type("//input[@aria-label='Name']", "COLOR")
        browser.click(f"//a[@href='#job={job.id}']")
        browser.find("(//*[@class='frame ready'])[4]")
        browser.click("//button[starts-with(@title, '0.50 to')]")
        browser.find("//button[normalize-space()='red 1']")
        browser.click("//ul[count(li)=3]//a[@class='tile']")
        browser.find("//dialog[@open]//*[@class='frame ready']//*[@class='box']")
        browser.type("//dialog//aside", RIGHT)
        browser.find("//dialog//h2[.='blue.png']")
        browser.type("//dialog//aside", ESCAPE)
        browser.find("//dialog[not(@open)]")
        for name, fact in FACTS.items():
            browser.click(f"//nav/a[starts-with(., '{name}')]")
            browser.find(f"//main[contains(., '{fact}')]")

        seen = sights(database, tmp_path)
        browser.ask("Navigate", url=f"{service.url}/{seen.video}")
        browser.click("//button[contains(., 'forward at gate')]")
        browser.find("//*[contains(@class, 'controls')][contains(., 'frame 15')]")
        browser.find("//dd[.='1 forward, 0 backward']")
        # The player writes its time into the address, which could undo a navigation under way.
        wait_until(lambda: "&t=0.6" in browser.ask("GetCurrentURL")["value"], "the player's time")
        browser.ask("Navigate", url=f"{service.url}/{seen.search}")
        browser.find("(//a[contains(@class, 'tile')])[2][contains(., 'yellow.png')]")
        browser.ask("Navigate", url=f"{service.url}/#job={job.id}&tab=evaluation")
        browser.type("//input[@name='truth']", seen.truth + ENTER)
        browser.find("//*[contains(@class, 'headline')][contains(., 'AP1.000')]")

        browser.ask("Navigate", url=f"{service.url}/#token={service.token}&view=new")
        browser.type("//*[@class='typed']//input", seen.photos + ENTER)
        browser.type("//label[starts-with(., 'Model')]/..//input", seen.model)
        browser.click("//button[.='Try on a few']")
        browser.find("(//*[@aria-label='Trial']//*[@class='frame ready'])[3]")
