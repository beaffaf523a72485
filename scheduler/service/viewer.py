"""`skerry view`: the API and its page on the local database, to look and not to change."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from skerry._internal.browser import page_link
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
