"""Opens the page's views on jobs of photos, of tracked videos and of embeddings.

The rows are made up. The API and Chromium are real. Run it as `make bench-page`.
"""

import argparse
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from playwright.sync_api import Page

from benchmarks import search
from benchmarks.page.videos import tracked_job
from benchmarks.results import CAUSE, TOKEN, api, fill, new_job, scratch_home, source_of
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from skerry.storage.queue import planning
from tests.support.browser import chromium

TARGET_SECONDS, COMPLETE_SECONDS = 2.0, 10.0
HAS_CONTENT = "main:has(h1):not(:has(.loading))"
HAS_TOTAL = ".chips [role=status]:not(:empty):not(:has-text('at least'))"
HAS_SUMS = "td[data-heading=Count]"


@dataclass
class Tour:
    page: Page
    url: str
    times: list[list[float]] = field(default_factory=list)

    def show(self, name: str, address: dict[str, object], *awaited: str) -> None:
        """Times a freshly loaded page until each selector matches, one after the other."""
        self.page.goto("about:blank")
        started, times = time.perf_counter(), []
        self.page.goto(f"{self.url}/#{urlencode({'token': TOKEN, **address})}")
        for selector in awaited:
            self.page.wait_for_selector(selector)
            times.append(time.perf_counter() - started)
        print(f"{name:38}", *(f"{each:7.2f}" for each in times))
        self.times.append(times)

    def links(self, navigation: str) -> dict[str, dict[str, object]]:
        each = "(links) => links.map((a) => [a.firstChild.textContent, a.hash])"
        found = self.page.locator(f"{navigation} a").evaluate_all(each)
        return {name: dict(parse_qsl(address[1:])) for name, address in found}


def photos(tour: Tour, database: Database, media: Path, rows: int) -> None:
    job = new_job(database, media)
    fill(database, job, media, rows, shuffled=False)
    planning.add_sources(database, job, {}, {}, last=True, lease_seconds=3600)
    tour.show("Results", {"job": job}, ".tile")
    for name, address in [*tour.links(".tabs").items(), *tour.links("#sections").items()][1:]:
        tour.show(name, address, HAS_CONTENT)
    filters: dict[str, dict[str, object]] = {
        "common label": {"label": "person"},
        "low score": {"min_score": 0.1},
        "label and score": {"label": "person", "min_score": 0.8},
        "cause": {"cause": CAUSE},
    }
    for name, only in filters.items():
        tour.show(name, {"job": job, **only}, ".tile", HAS_TOTAL)
    deep = {"job": job, "item": source_of(media, int(rows * 0.95)), "min_score": 0.9}
    tour.show("a deep item, with arrows", deep, "[aria-label='Previous item'][aria-disabled=false]")


def videos(tour: Tour, database: Database, media: Path, rows: int) -> None:
    job, first, seconds = tracked_job(database, media, rows)
    late = {"job": job, "tab": "video", "video": first, "t": 0.95 * seconds}
    tour.show("Video, near its end", late, ".events button", ".screen .box")
    tour.show("Results", {"job": job}, ".tile")
    tour.show("Lines and zones", {"job": job, "tab": "lines"}, HAS_CONTENT)
    counts = {"job": job, "tab": "counts"}
    tour.show("Counts of events", counts, HAS_SUMS, ".chart")
    tour.show("The same, by video", counts | {"by": "source"}, HAS_SUMS, ".chart")
    boxes = counts | {"of": "detections"}
    tour.show("Counts of tracked boxes", boxes, HAS_SUMS, "td[data-heading=Tracks]")


def embeddings(tour: Tour, database: Database, _: Path, rows: int) -> None:
    job = search.fill(database, search.made_up(rows))
    tour.show("Results", {"job": job}, ".tile")
    tour.show("Duplicates, until asked", {"job": job, "tab": "duplicates"}, "form")
    for number, name in enumerate(("The first search, which fills a cache", "A later search")):
        like = {"job": job, "tab": "search", "like": search.source_of(number)}
        tour.show(name, like, "form", ".tile", "text=Export these as CSV")


def main() -> None:
    kinds = {kind.__name__: kind for kind in (photos, videos, embeddings)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_home(postgres=options.postgres))
        media = scratch / "media"
        media.mkdir()
        database = Database(Settings.load().database())
        stack.callback(database.close)
        http, _ = stack.enter_context(api())
        page = stack.enter_context(chromium()).new_page()
        page.set_default_timeout(120_000)
        tour = Tour(page, f"http://{http.base_url.netloc.decode()}")
        for name in options.only:
            page.goto("about:blank")
            print(f"{name:38}{'shown':>8}{'complete':>9}")
            kinds[name](tour, database, media, options.rows)
    shown, complete = (max(times[place] for times in tour.times) for place in (0, -1))
    print(f"slowest to show {shown:.2f} s (target under {TARGET_SECONDS})")
    print(f"slowest to be complete {complete:.2f} s (target under {COMPLETE_SECONDS})")
    sys.exit(shown >= TARGET_SECONDS or complete >= COMPLETE_SECONDS)


if __name__ == "__main__":
    main()
