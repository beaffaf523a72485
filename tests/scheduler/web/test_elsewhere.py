"""The main views work on PostgreSQL, behind a proxy under a sub-path, and in Firefox."""

import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import expect

import skerry
from tests.scheduler.web.conftest import PATIENCE_MS
from tests.scheduler.web.test_page import names
from tests.support.browser import button
from tests.support.firefox import find_firefox, firefox
from tests.support.processes import Service

PREFIX = "/tools/skerry"
RIGHT, ESCAPE = "\ue014", "\ue00c"  # As WebDriver spells the keys.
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
            answer = http.request(self.command, self.path.removeprefix(PREFIX), headers=headers)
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


def tour(page, link, job):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(link)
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
    assert errors == []


def test_on_postgresql_behind_a_proxy_under_a_sub_path(browser, postgres, home, colors):
    env = {"SKERRY_DATABASE_URL": postgres.new_database()}
    with (
        Service(home, "--processes", "1", env=env) as service,
        proxy(service.url) as (url, strays),
        browser.new_context() as context,
    ):
        client = skerry.Client(service.url, service.token)
        job = client.wait(client.submit({**colors, "name": "colors"}))
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        token = re.search(r"#token=(\w+)", service.log.read_text())[1]

        tour(page, f"{url}#token={token}", job)

        page.goto(f"{url}#job={job.id}")
        page.get_by_text("Export", exact=True).click()
        with page.expect_download() as download:
            button(page, re.compile("JSON Lines")).click()
        assert len(download.value.path().read_text().splitlines()) == 5
    assert strays == []


@pytest.mark.big
def test_in_firefox(service, reader, job, tmp_path):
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
