"""Pages of detections are put together by the database, in its own dialect."""

from skerry.schema.job import JobSpec
from skerry.schema.records import ResultFilter
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, planning
from skerry.storage.results import detection_pages
from tests.support import queue

ROLES = {"labels": "labels"}
CAT = {"labels": ["cat"]}


def test_each_database_gives_pages_of_exact_cells_within_their_bytes(database, monkeypatch):
    monkeypatch.setattr(detection_pages, "PAGE_BYTES", 1)
    names = ['/a "b", é\\.mp4', "/c.png"]
    job = jobs.create(database, JobSpec(graph=queue.DIGEST), "{}", queue="cpu", roles=ROLES)
    listed = {names[0]: {"site": "north"}, names[1]: None}
    planning.add_sources(database, job.id, listed, {}, last=True, lease_seconds=60)
    while lease := queue.claim(database):
        times = {names[0]: 0.1 + 0.2, names[1]: None}
        rows = [queue.NewResult(name, 0, times[name], outputs=CAT) for name in lease.sources]
        commits.commit(database, lease, commits.Outcome(rows, queue.PROVENANCE, len(rows), 0.01))

    pages = [page["items"] for page in detection_pages.stream(database, job.id, ResultFilter())]

    assert [(page["source"], page["time"], page["columns"]) for page in pages] == [
        (names[:1], [0.1 + 0.2], [{"site": "north"}]),
        (names[1:], [None], [None]),
        ([], [], []),
    ]
