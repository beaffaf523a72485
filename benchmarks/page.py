"""Does every view of the web page open at once on a job of a million rows?

The rows are those of `benchmarks.results`. The API and Chromium are real. Run it as
`make bench-page`.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import Page

from benchmarks.results import CAUSE, TOKEN, api, fill, new_job, source_of
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from skerry.storage.queue import planning
from tests.support.browser import chromium
from tests.support.postgres import Postgres

TARGET_SECONDS, COUNT_SECONDS = 2.0, 10.0
HAS_CONTENT = "main:has(h1):not(:has(.loading))"
HAS_TOTAL = ".chips [role=status]:not(:empty):not(:has-text('at least'))"


def timed(name: str, steps: list[Callable[[], object]]) -> list[float]:
    """The seconds from the start to the end of each step."""
    started, times = time.perf_counter(), []
    for step in steps:
        step()
        times.append(time.perf_counter() - started)
    print(f"{name:28}", *(f"{each:7.2f}" for each in times))
    return times


def tour(page: Page, url: str, job: str, deep: str) -> tuple[float, float]:
    """The slowest view, and the slowest total. Each is opened in a freshly loaded page."""
    views, totals = [], []

    def show(name: str, address: dict[str, object], *awaited: str) -> list[float]:
        page.goto("about:blank")
        link = f"{url}/#{urlencode({'token': TOKEN, **address})}"

        def load() -> None:
            page.goto(link)
            page.wait_for_selector(awaited[0])

        times = timed(name, [load, *(lambda x=x: page.wait_for_selector(x) for x in awaited[1:])])
        views.append(times[0])
        return times

    def links(navigation: str) -> list[list[str]]:
        each = "(links) => links.map((a) => [a.firstChild.textContent, a.hash])"
        return page.locator(f"{navigation} a").evaluate_all(each)

    print(f"{'seconds until':28}{'shown':>8}{'total':>8}")
    show("Results", {"job": job}, ".tile")
    for name, address in [*links(".tabs")[1:], *links("#sections")]:
        show(name, dict(pair.split("=") for pair in address[1:].split("&") if pair), HAS_CONTENT)
    filters: dict[str, dict[str, object]] = {
        "common label": {"label": "person"},
        "low score": {"min_score": 0.1},
        "label and score": {"label": "person", "min_score": 0.8},
        "cause": {"cause": CAUSE},
    }
    for name, only in filters.items():
        totals.append(show(name, {"job": job, **only}, ".tile", HAS_TOTAL)[1])
    has_arrow = "[aria-label='Previous item'][aria-disabled=false]"
    show("a deep item, with arrows", {"job": job, "item": deep, "min_score": 0.9}, has_arrow)
    return max(views), max(totals)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for name in [name for name in os.environ if name.startswith("SKERRY_")]:
        del os.environ[name]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        media = scratch / "media"
        os.environ.update(
            SKERRY_HOME=str(scratch / "home"), SKERRY_MEDIA_ROOTS=str(media), SKERRY_TOKEN=TOKEN
        )
        if options.postgres:
            os.environ["SKERRY_DATABASE_URL"] = stack.enter_context(Postgres()).new_database()
        database = Database(Settings.load().database())
        stack.callback(database.close)
        job = new_job(database, media)
        fill(database, job, media, options.rows, shuffled=False)
        planning.add_sources(database, job, {}, {}, last=True, lease_seconds=3600)
        http, _ = stack.enter_context(api())
        page = stack.enter_context(chromium()).new_page()
        page.set_default_timeout(120_000)
        url = f"http://{http.base_url.netloc.decode()}"
        view, total = tour(page, url, job, source_of(media, int(options.rows * 0.95)))
    print(f"slowest view {view:.2f} s (target under {TARGET_SECONDS})")
    print(f"slowest total {total:.2f} s (target under {COUNT_SECONDS})")
    sys.exit(view >= TARGET_SECONDS or total >= COUNT_SECONDS)


if __name__ == "__main__":
    main()
