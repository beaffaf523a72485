"""Celery beat, in a thread of the test."""

import threading
from contextlib import closing

from celery.signals import beat_init

from skerry.errors import UnavailableError
from skerry.scheduler.service.beat import Beat
from skerry.schema.settings import Settings
from skerry.storage.schedules import schedules
from tests.support.processes import wait_until
from tests.support.queue import new_job
from tests.support.schedules import history, new_schedule


def test_beat_fires_through_outages_then_stops_and_leaves_no_file(tmp_path, monkeypatch, caplog):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    beat = Beat(Settings(broker_url=f"redis+socket://{tmp_path}/no.sock"))
    new_job(beat.database, ["/a.jpg"])  # Gives beat a reason to call Redis.
    new_schedule(beat.database, "2020-01-01", cron="@yearly", inputs=tmp_path / "work")
    look, stop, started = schedules.needing_attention, threading.Event(), threading.Event()

    def fail_once(*_):
        monkeypatch.setattr(schedules, "needing_attention", look)
        raise UnavailableError("the database is away")

    def note_start(**_):
        started.set()

    monkeypatch.setattr(schedules, "needing_attention", fail_once)
    beat_init.connect(note_start)
    thread = threading.Thread(target=beat.run, args=[stop])
    with closing(beat.database):
        thread.start()
        try:
            wait_until(lambda: "cannot use Redis" in caplog.text, "a call to Redis")
            wait_until(lambda: history(beat.database)[-1].state == "empty", "the run's end")
            assert thread.is_alive()
        finally:
            stop.set()
            thread.join()

    assert started.is_set()
    assert "the database is away" in caplog.text
    assert list((tmp_path / "work").iterdir()) == []
