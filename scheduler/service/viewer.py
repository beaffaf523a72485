"""`skerry view`: the API and its page on the local database, to look and not to change."""

import atexit
import html
import os
import secrets
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from skerry.access.policy import AccessPolicy
from skerry.scheduler.api.app import create_app, create_server, listen
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.local.interruptions import end_interrupted
from skerry.schema.settings import Settings
from skerry.storage.jobs import jobs

_HOST = "127.0.0.1"


@contextmanager
def serving(settings: Settings, job_id: str | None, port: int) -> Iterator[str]:
    """Serve from a thread. Yields the link to the job or, with none, to the latest."""
    token = secrets.token_hex(32)
    # It runs as the user, like the `skerry run` whose images it shows.
    anywhere = AccessPolicy(roots=("/",), hidden=(), hosts=("*",))
    resources = replace(Resources.open(settings), policy=anywhere, viewer_token=token)
    with closing(resources.database) as database, listen(_HOST, port) as listener:
        end_interrupted(settings, database)
        found = jobs.latest(database, 1) if job_id is None else [jobs.get(database, job_id)]
        url = f"http://{_HOST}:{listener.getsockname()[1]}"
        server = create_server(create_app(resources))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield page_link(url, token=token, job=found[0].id if found else None)
        finally:
            server.should_exit = True
            thread.join()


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
