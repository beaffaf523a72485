# ruff: noqa: F811 - the fixtures are imported

import pytest

from skerry.access import urls
from skerry.scheduler.jobs.planner import plan
from skerry.storage.jobs import jobs
from skerry.storage.queue import control
from tests.support.inputs import packed
from tests.support.web import web  # noqa: F401


@pytest.mark.parametrize("hidden", ["a/", "a.zip"])
def test_a_retry_lists_what_an_outage_hid(local_jobs, web, monkeypatch, hidden):
    def listed_and_run(faults):
        web.faults = list(faults)
        plan(local_jobs.database, job.id, jobs.spec_of(local_jobs.database, job.id), 60)
        assert not web.faults
        return local_jobs.finish(job.id)

    monkeypatch.setattr(urls, "FIRST_PAUSE", 0)
    monkeypatch.setattr("tests.support.in_process.plan", lambda *_: None)
    photo = next(local_jobs.photos.iterdir()).read_bytes()
    if hidden == "a/":
        inside = [web.put(f"set/a/{n}.png", photo) for n in range(2)]
    else:
        url = web.put("set/a.zip", packed(".zip", {"0.png": photo, "1.png": photo}))
        inside = [f"{url}!/{n}.png" for n in range(2)]
    beside = [web.put(f"set/{name}.png", photo) for name in "bc"]
    job = jobs.get(local_jobs.database, local_jobs.listed(inputs=f"{web.url}/set/"))

    for _ in range(2):  # A retry that meets the outage again must still say so.
        job = listed_and_run([None, *[503] * urls.ATTEMPTS])
        [failed] = [row for row in local_jobs.rows(job) if row["error"]]
        assert (failed["source"], failed["columns"]) == (f"{web.url}/set/{hidden}", {})
        assert "skerry retry" in failed["error"]
        control.retry(local_jobs.database, job.id, here=True)
    job = listed_and_run([])

    assert [row["source"] for row in local_jobs.rows(job)] == inside + beside
    assert (job.counts.sources, job.counts.ok, job.counts.failed) == (4, 4, 0)
