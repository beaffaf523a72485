"""The links of a web folder's index page."""

from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

from skerry.worker.media.fetching import read_page


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)


def links_below(folder: str) -> list[str]:
    """What follows `folder` in each link that leads below it."""
    parser = _Links()
    parser.feed(read_page(folder))
    below = []
    for target in parser.targets:
        with suppress(ValueError):
            if (link := urljoin(folder, target)).startswith(folder):
                below.append(link.removeprefix(folder))
    return below
