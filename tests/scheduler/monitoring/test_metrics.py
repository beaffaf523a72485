import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import func, insert, select, update

from skerry.storage.gc import deletion
from skerry.storage.jobs import counters
from skerry.storage.monitoring import health
from skerry.storage.queue import commits, control
from skerry.storage.results.result_rows import NewResult
from skerry.storage.tables import CounterRow, RunRow, ScheduleRow
from tests.support import queue
from tests.support.api import open_api

CPU = "skerry.cpu"


@pytest.fixture
def api(tmp_path, database_url):
    with open_api(tmp_path, database_url=database_url) as opened:
        yield opened


def scrape(api):
    """Each value, by the metric's name and then its labels' values in the labels' order."""
    families = text_string_to_metric_families(api.http.get("/metrics").raise_for_status().text)
    return {
        (sample.name.removeprefix("skerry_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_counters_outlive_a_retry_and_a_deletion(api):
    job = queue.new_job(api.database, queue.names(2), queue=CPU)
    for error in (None, "unreadable"):
        lease = queue.claim(api.database, queue=CPU)
        rows = [NewResult(lease.sources[0], 0, error=error)]
        timings = [{"name": "blur", "backend": "opencl", "seconds": 0.25}]
        commits.commit(api.database, lease, commits.Outcome(rows, queue.PROVENANCE, 1, 1, timings))

    control.retry(api.database, job)
    control.cancel(api.database, job)
    deletion.delete_job(api.database, job)
    counters.fold(api.database)

    counted = {key: n for key, n in scrape(api).items() if n}
    assert counted == {
        ("items_total", "cpu", "ok"): 1,
        ("items_total", "cpu", "failed"): 1,
        ("island_seconds_total", "opencl", "cpu"): 0.5,
        ("jobs_ended_total", "cpu", "succeeded"): 1,
        ("jobs_ended_total", "cpu", "cancelled"): 1,
    }


def test_two_beats_that_fold_during_commits_lose_no_count(api):
    for _ in range(20):
        queue.new_job(api.database, queue.names(1), queue=CPU)

    def work(_):
        while lease := queue.claim(api.database, queue=CPU):
            queue.commit(api.database, lease)
            counters.fold(api.database)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    counters.fold(api.database)

    assert scrape(api)["items_total", "cpu", "ok"] == 20
    with api.database.read() as connection:
        assert connection.scalar(select(func.count()).select_from(CounterRow)) == 2


def test_gauges_show_waiting_work_schedules_and_beat(api):
    queue.new_job(api.database, queue.names(3), queue="skerry.cuda")
    health.note_beat(api.database, "host")
    then, later = datetime.fromtimestamp(1000, UTC), datetime.fromtimestamp(2000, UTC)
    common = {"spec": {}, "graph_digest": queue.DIGEST, "confined": False, "created_at": then}
    run = {"schedule": "on", "trigger": "cron", "created_at": then}
    run |= {"first_day": then.date(), "day": then.date()}
    with api.database.write() as connection:
        for name in ("on", "paused"):
            connection.execute(insert(ScheduleRow).values(name=name, next_run=later, **common))
        connection.execute(update(ScheduleRow).filter_by(name="paused").values(paused_at=then))
        for state, end in (("succeeded", then), ("failed", later)):
            connection.execute(insert(RunRow).values(state=state, finished_at=end, **run))

    found = scrape(api)

    assert found["jobs", "queued"] == found["queue_chunks", "skerry.cuda", "pending"] == 1
    assert found["queue_age_seconds", "skerry.cuda"] > found["queue_age_seconds", CPU] == 0
    assert found["workers", "skerry.cuda"] == 0
    assert found["beat_last_seen_timestamp_seconds",] > 1.7e9
    assert {key: n for key, n in found.items() if re.match("schedule.*timestamp", key[0])} == {
        ("schedule_last_success_timestamp_seconds", "on"): 1000,
        ("schedule_last_success_timestamp_seconds", "paused"): 0,
        ("schedule_next_run_timestamp_seconds", "on"): 2000,
    }


def test_metrics_need_a_token_and_readiness_needs_only_the_database(tmp_path):
    with open_api(tmp_path) as api:
        del api.http.headers["Authorization"]
        assert api.http.get("/metrics").status_code == 401
        assert api.http.get("/readyz").status_code == 200

        api.database.close()
        (tmp_path / "home").rename(tmp_path / "unmounted")
        answer = api.http.get("/readyz")

        assert (answer.status_code, answer.json()["code"]) == (503, "unavailable")
        assert "skerry.db" not in answer.text
        assert api.http.get("/healthz").status_code == 200
