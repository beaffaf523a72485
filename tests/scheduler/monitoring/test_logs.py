import json
import logging
import sys

import pytest

from skerry.scheduler.monitoring.flower_events import Sieve
from skerry.scheduler.service import supervisor
from skerry.storage.monitoring.logs import Formatter
from skerry.worker.jobs.reports import Report
from tests.support.processes import skerry, wait_until


def formatted(text, *, as_json):
    """The text as a message's argument, a field and an exception, all in one record."""
    try:
        raise ValueError(text)
    except ValueError:
        fields = {"msg": "saw %s", "args": (text,), "error": text, "exc_info": sys.exc_info()}
    record = logging.makeLogRecord({**fields, "job": "j1", "chunk": 7, "levelname": "INFO"})
    return Formatter("worker", as_json=as_json, secrets=["chosen-c0ffee"]).format(record)


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "redis://:c0ffee@host:6379/0",
        "postgresql://me@host/db?password=c0ffee",
        "https://host/a.jpg?X-Amz-Signature=c0ffee&b=1",
        "GET /a.jpg?X-Amz-Signature=c0ffee",
        "{'Authorization': 'Bearer c0ffee'}",
        "skerry_" + "c0ffee00" * 8,
        "it is chosen-c0ffee",
    ],
)
def test_no_secret_reaches_a_log(text, as_json):
    assert "c0ffee" not in formatted(text, as_json=as_json)


def test_a_users_text_cannot_forge_a_line():
    text = "a\n2030 INFO forged\r\x1b[2J\u2028b\udcff"

    first, *rest = formatted(text, as_json=False).splitlines()
    [line] = formatted(text, as_json=True).splitlines()

    assert " job=j1 chunk=7 " in first
    assert first.isprintable()
    assert all(line.startswith("  | ") and line.isprintable() for line in rest)
    assert json.loads(line)["message"] == f"saw {text}"


def test_a_part_that_cannot_start_says_why_in_json(monkeypatch):
    monkeypatch.setenv("SKERRY_LOG_FORMAT", "JSON")

    line = json.loads(skerry("beat", status=1).stderr)

    assert (line["part"], line["level"]) == ("beat", "critical")
    assert "SKERRY_BROKER_URL" in line["message"]


def test_a_full_log_is_moved_aside_while_its_part_writes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "LOG_BYTES", 5)
    script = f"echo earlier; until [ -e '{tmp_path}/go' ]; do sleep 0.02; done; echo later"
    part = supervisor.Part("part", ["sh", "-c", script], {"PATH": "/usr/bin:/bin"}, tmp_path)
    wait_until(part.output, "the first line")

    part.trim_log()
    (tmp_path / "go").touch()
    part.process.wait()

    assert (tmp_path / "part.log.1").read_text() == "earlier\n"
    assert part.log.read_text() == "later\n"


def test_a_report_stays_short_and_holds_no_signature():
    errors = [f"https://host/{'a' * 900}.jpg?sig=c0ffee: gone"] * 500

    told = repr(Report("job", "graph", 1, True, 0, 500, errors=errors).summary())

    assert len(told) < 1000
    assert "c0ffee" not in told


def test_flower_says_how_a_process_died():
    traceback = 'Traceback:\n"""\nWorkerLostError: signal 9 (SIGKILL)\n"""\n'
    event = {"type": "task-failed", "uuid": "u", "exception": "ExceptionWithTraceback()"}

    [shown] = Sieve().sift({**event, "traceback": traceback})

    assert shown["exception"] == "WorkerLostError: signal 9 (SIGKILL)"


@pytest.mark.parametrize("claimed_after", [0, 1, 2])  # Parent and child send their events apart.
def test_flower_shows_what_a_task_claimed_and_not_what_woke_it(claimed_after):
    events = [
        {"type": "task-received", "kwargs": "woken"},
        {"type": "task-started"},
        {"type": "task-failed", "exception": "redis://:c0ffee@host"},
    ]
    events.insert(claimed_after, {"type": "task-claimed", "claim": "claimed"})
    sieve = Sieve()

    shown = [out for event in events for out in sieve.sift({**event, "uuid": "u"})]

    assert shown == [
        {"type": "task-received", "uuid": "u", "kwargs": "claimed"},
        {"type": "task-started", "uuid": "u"},
        {"type": "task-failed", "uuid": "u", "exception": "redis://host"},
    ]
