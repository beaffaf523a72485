"""Headless Chromium, and the checks that every view of the web page must pass."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

# Left alone, Chromium calls its maker's hosts at every start.
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
]
_FAULTS = """async () => (await axe.run({ resultTypes: ["violations"], preload: false })).violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .flatMap(({ id, nodes }) => nodes.map((node) => [id, node.html, node.failureSummary]))"""


def find_chromium():
    return shutil.which("chromium") or shutil.which("google-chrome")


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


def button(page, name):
    return page.get_by_role("button", name=name, exact=isinstance(name, str))


@contextmanager
def _looks(page):
    """Gives a function that sets the window's width and colours, which are put back afterwards."""
    size = page.viewport_size

    def look(width, scheme):
        page.set_viewport_size({**size, "width": width})
        page.emulate_media(color_scheme=scheme)

    yield look
    look(size["width"], "light")


def check_view(page, name):
    """What is shown has no serious fault of accessibility, light or dark, and fits 320 pixels."""
    screenshots(page, name)
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    with _looks(page) as look:
        for width, scheme in [(1200, "light"), (320, "dark")]:
            look(width, scheme)
            faults = page.evaluate(_FAULTS)
            assert not faults, f"{name}, {scheme}: {faults}"
            assert page.evaluate("document.documentElement.scrollWidth") <= width, name


def screenshots(page, name):
    """Photograph the page wide and narrow, light and dark, into SKERRY_TEST_SCREENSHOTS if set."""
    if not (folder := os.environ.get("SKERRY_TEST_SCREENSHOTS")):
        return
    with _looks(page) as look:
        for width in (1200, 320):
            for scheme in ("light", "dark"):
                look(width, scheme)
                page.screenshot(path=Path(folder, f"{name}-{width}-{scheme}.png"))
