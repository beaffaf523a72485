"""Following jobs live, through a real server on loopback."""

import json
import threading
from contextlib import ExitStack

import httpx
import pytest

from skerry.scheduler.api.app import create_server, listen
from skerry.schema.records import JobState
from skerry.storage.jobs import jobs
from tests.support.api import AUTHORIZED, open_api
from tests.support.queue import claim, commit, new_job


class Served:
    def __init__(self, api, stack):
        self.database, self._stack = api.database, stack
        self.server, listener = create_server(api.app), listen("127.0.0.1", 0)
        self.server.config.timeout_graceful_shutdown = None  # So a stream must end by itself.
        self.thread = threading.Thread(target=self.server.run, args=([listener],), daemon=True)
        self.thread.start()
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{listener.getsockname()[1]}",
            headers=AUTHORIZED,
            trust_env=False,
            timeout=60,
        )

    def follow(self, job_id):
        response = self._stack.enter_context(self.http.stream("GET", f"/v1/jobs/{job_id}/events"))
        assert response.headers["content-type"].startswith("text/event-stream")
        lines = (line.partition(": ") for line in response.iter_lines())
        values = (value for key, _, value in lines if key in ("event", "data"))
        return ((event, json.loads(next(values))) for event in values)

    def stop(self):
        self.server.should_exit = True
        self.thread.join(60)


@pytest.fixture
def served(tmp_path):
    with open_api(tmp_path) as api, ExitStack() as stack:
        started = Served(api, stack)
        yield started
        stack.close()
        started.http.close()
        started.stop()


def test_a_follower_sees_each_state_and_the_stream_ends_with_the_job(served):
    job_id = new_job(served.database, ["/a.jpg"])
    events = served.follow(job_id)

    seen = [next(events)]
    lease = claim(served.database)
    seen.append(next(events))
    commit(served.database, lease)
    seen += events

    assert [(event, job["state"], job["counts"]["ok"]) for event, job in seen] == [
        ("progress", "queued", 0),
        ("progress", "running", 0),
        ("end", "succeeded", 1),
    ]
    assert [event for event, _ in served.follow(job_id)] == ["end"]


def test_more_followers_than_threads_and_connections_are_all_served(served):
    job_id = new_job(served.database, ["/a.jpg"])
    followers = [served.follow(job_id) for _ in range(60)]  # There are 40 threads.
    assert {next(events)[0] for events in followers} == {"progress"}

    served.http.post(f"/v1/jobs/{job_id}/cancel").raise_for_status()

    assert {next(events)[1]["state"] for events in followers} == {JobState.CANCELLED}


def test_a_follower_learns_that_its_job_was_deleted(served):
    job_id = new_job(served.database, ["/a.jpg"])
    events = served.follow(job_id)
    next(events)

    with served.database.write() as connection:
        jobs.change(connection, job_id, state="cancelled", deleted=True)

    assert [event for event, _ in events] == ["deleted"]


def test_a_follower_does_not_hold_up_shutdown(served):
    events = served.follow(new_job(served.database, ["/a.jpg"]))
    next(events)

    served.stop()

    assert not served.thread.is_alive()
    assert list(events) == []
