"""Jobs with tracks and events that are written out by the test, with no graph behind them."""

from skerry.schema.job import JobSpec
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, planning
from tests.support import queue

BOXES = {"boxes": "boxes", "labels": "labels", "scores": "scores"}
TRACKS = BOXES | {"tracks": "tracks"}
EVENTS = TRACKS | {"happened": "events"}


def event(name, kind, track=1, label="person", dwell=None):
    return {"name": name, "track": track, "label": label, "kind": kind, "dwell": dwell}


def frame(time, *found, events=()):
    """Each that is found is a label, a score and a track."""
    labels, scores, tracks = map(list, zip(*found, strict=True)) if found else ([], [], [])
    boxes = [[10 * n, 2, 8, 6] for n in range(len(found))]
    outputs = {"boxes": boxes, "labels": labels, "scores": scores, "tracks": tracks}
    return time, outputs | {"happened": list(events)}


def stored_job(database, videos, roles=EVENTS, columns=None, **spec):
    """`videos` has the frames of each source, and `columns` those of some sources."""
    job = jobs.create(database, JobSpec(graph=queue.DIGEST, **spec), "{}", queue="x", roles=roles)
    listed = {source: (columns or {}).get(source) for source in videos}
    planning.add_sources(database, job.id, listed, {}, last=True, lease_seconds=60)
    while lease := queue.claim(database, queue="x"):
        rows = [
            queue.NewResult(source, number, time, 64, 48, outputs=outputs)
            for source in lease.sources
            for number, (time, outputs) in enumerate(videos[source])
        ]
        commits.commit(database, lease, commits.Outcome(rows, queue.PROVENANCE, len(rows), 0.01))
    return jobs.get(database, job.id)
