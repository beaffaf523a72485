"""Links to the web page, and opening them."""

import atexit
import html
import os
import sys
import tempfile
import webbrowser
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode, urlsplit


def page_link(url: str, *, token: str | None = None, job: str | None = None) -> str:
    """The token and the job go in the fragment, which a browser sends to no server."""
    parts = urlsplit(url)
    given = {key: value for key, value in {"token": token, "job": job}.items() if value}
    return parts._replace(
        netloc=parts.netloc.rpartition("@")[2],
        path=f"{parts.path.rstrip('/')}/",
        query="",
        fragment=urlencode(given, errors="replace"),
    ).geturl()


def open_browser(link: str) -> None:
    """Any user can read a browser's command line, so a link with a token goes by way of a file."""
    # With no display, Python would start a text browser in this very terminal.
    if sys.platform != "linux" or any(map(os.getenv, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        with suppress(webbrowser.Error, OSError):
            webbrowser.open(_redirect(link) if "token=" in urlsplit(link).fragment else link)


def _redirect(link: str) -> str:
    """The address of a page that leads to the link. Only this user can read it, until we exit."""
    # A browser that is confined, as Ubuntu's are, sees neither /tmp nor the home's hidden folders.
    home = Path.home()
    folder = home if (home / "snap").is_dir() else None
    descriptor, name = tempfile.mkstemp(".html", "skerry-view-", folder)
    atexit.register(Path(name).unlink, missing_ok=True)
    target = html.escape(link)
    with os.fdopen(descriptor, "w", encoding="utf-8") as page:
        page.write(
            '<!doctype html><meta charset="utf-8">'
            f'<meta http-equiv="refresh" content="0;url={target}">'
            f'<title>Skerry</title><a href="{target}">Open the results</a>'
        )
    return Path(name).as_uri()
