"""Jobs with tracks and events that are written out by the test, with no graph behind them."""

import skerry
from skerry import ops
from skerry.schema.job import JobSpec
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, planning
from tests.support import queue
from tests.support.shown import job_with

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


def counting_graph():
    """It is stored with a job for its line and its zone, and never run."""
    boxes, tracks = skerry.Array("boxes", of="rect"), skerry.Array("tracks", of="int")
    gate = ops.line_events(boxes, tracks, name="gate", line=((0.5, 1), (0.5, 0)))
    door = ops.zone_events(boxes, tracks, name="door", zone=((20, 190), (120, 190), (70, 230)))
    return skerry.Graph([boxes, tracks], {"gate": gate, "door": door})


def walk(database, path, frames=30, **job):
    """At 320 x 240 and 25 frames a second, track 7 walks right and crosses at frame 15."""
    rows = []
    for n in range(frames):
        happened = {15: [event("gate", "forward", 7)], 20: [event("door", "enter", 8, "dog")]}
        found = ("person", 0.9, 7), *([("dog", 0.8, 8)] if n == 21 else [])
        time, outputs = frame(n / 25, *found, events=happened.get(n, ()))
        outputs["boxes"][0] = [8 * n + 30, 100, 20, 40]
        rows.append(queue.NewResult(path, n, time, 320, 240, outputs=outputs))
    return job_with(database, rows, roles=EVENTS, graph=counting_graph(), **job)
