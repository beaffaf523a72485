"""What a web server says of a URL: the links of a folder's index page, and a download's name."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from email.message import Message
from html.parser import HTMLParser
from urllib.parse import quote, unquote, urljoin, urlsplit

from skerry.worker.media.sources.fetching import fetch_page, locate
from skerry.worker.media.sources.names import has_files, name_of, url_source


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.base = ""
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        target = (dict(attrs).get("href") or "").strip()
        if tag == "a" and target:
            self.targets.append(target)
        elif tag == "base":
            self.base = self.base or target


def links_in(folder: str) -> Iterator[tuple[str, str]]:
    """The name and URL of each file and folder that the page links to, one level below itself.

    As in a browser, links start from where the page came from after its redirects.
    """
    address, page = fetch_page(folder)
    parser = _Links()
    parser.feed(page)
    with suppress(ValueError):
        address = urljoin(address, parser.base)
    here = urljoin(address, ".")
    place = _place(here)
    if place == _place(folder):
        here = folder  # Sources keep the user's spelling.
    for target in parser.targets:
        with suppress(ValueError):
            link = urlsplit(urljoin(address, target))
            above, _, written = link.path.removesuffix("/").rpartition("/")
            is_below = (link.hostname, link.port, unquote(f"{above}/")) == place[1:]
            if written and is_below and not (link.query or link.fragment):
                yield unquote(written), url_source(here + written + "/" * link.path.endswith("/"))


def _place(url: str) -> tuple[str, str | None, int | None, str]:
    """Equal for `(1)` and `%281%29`, since servers differ in what they escape."""
    parts = urlsplit(url_source(url))
    return parts.scheme, parts.hostname, parts.port, unquote(parts.path)


def as_served(url: str) -> str:
    """For a URL whose own name tells nothing, such as `/download?id=7`. Raises MediaError.

    It gains `#NAME` if the server calls it an archive or a manifest, and is replaced by the
    folder's URL if it is redirected to one.
    """
    address, disposition = locate(url)
    header = Message()
    header["Content-Disposition"] = disposition or ""
    name = posixpath.basename((header.get_filename() or name_of(address)).replace("\\", "/"))
    if has_files(name):
        return f"{url}#{quote(name, safe='', errors='replace')}"
    is_folder = address.endswith("/") and unquote(address).endswith(f"/{name_of(url)}/")
    return url_source(address) if is_folder and "?" not in address else url
