"""The jobs that run during the faults, and the check of what they leave."""

import copy
import hashlib
import json
from collections import Counter
from pathlib import Path

from sqlalchemy import select, text

import skerry
from skerry import ops
from skerry.access.projects import Actor, acting
from skerry.storage.results import result_rows
from skerry.storage.tables import Base, JobRow
from tests.support.photos import write_images
from tests.support.videos import write_video
from tests.system.chaos.slow_plugin import dawdle, linger, walkers

_OF_JOBS = ("result_", "source_", "job_", "commits", "chunks", "value_")


def lingering_graph(**params):
    image = skerry.Image("image")
    late = linger(image, **params)
    return skerry.Graph([image], {"mean": ops.mean(late), "small": ops.resize(late, size=(8, 6))})


def tracking_graph(*, seconds=0.0, rendered=True):
    """With an image for an output the render stage writes the rows, and else the ordered one."""
    image = skerry.Image("image")
    late = linger(image, seconds=seconds / 3)
    boxes, scores = walkers(late)
    tracks = dawdle(ops.track(boxes, scores), seconds=seconds / (3 if rendered else 1))
    outputs = {
        "boxes": boxes,
        "tracks": tracks,
        "gate": ops.line_events(boxes, tracks, name="gate", line=((0.5, 0), (0.5, 1))),
        "door": ops.zone_events(boxes, tracks, name="door", zone=((0.3, 0), (0.7, 0), (0.5, 1))),
    }
    small = {"small": ops.resize(late, size=(8, 6))} if rendered else {}
    return skerry.Graph([image], outputs | small)


def tracking_jobs(fleet, folder, items, seconds):
    """Each form of the tracking graph, with the rows that it must give."""
    rendered = undisturbed_rows(fleet, folder, items, tracking_graph())
    kinds = Counter(event["kind"] for row in rendered for event in row["events"])
    assert kinds.keys() == {"forward", "backward", "enter", "leave"}, kinds
    ordered = copy.deepcopy(rendered)
    for row in ordered:
        (row["outputs"] or {}).pop("small", None)
    return [
        (tracking_graph(seconds=seconds, rendered=False), ordered),
        (tracking_graph(seconds=seconds), rendered),
    ]


def write_media(folder):
    """Returns the source and frame of each row that a job over the folder must have."""
    items = [(photo, 0) for photo in write_images(folder, 60)]
    for number in (20, 21, 50):
        broken = folder / f"{number:05}-broken.png"
        broken.write_bytes((folder / "00000.png").read_bytes()[:40])
        items.append((str(broken), -1))
    # With one keyframe a video cannot be split, and it runs long enough to save rows on the way.
    for name, frames, gop in (("00010-whole.mp4", 170, 1000), ("00030-split.mp4", 250, 10)):
        video = write_video(folder / name, frames, gop=gop)
        items += [(str(video), frame) for frame in range(frames)]
    return sorted(items)


def rows_of(fleet, job_id):
    """All but the metadata, which says who made a row and how fast."""
    return [row | {"metadata": None} for row in result_rows.stream(fleet.database, job_id)]


def undisturbed_rows(fleet, folder, items, graph=None):
    job_id = fleet.submit(graph or lingering_graph(), folder)
    fleet.finish(job_id)
    rows = rows_of(fleet, job_id)
    assert [(row["source"], row["frame"]) for row in rows] == items, fleet.job(job_id)
    assert all((row["status"] == "ok") == (row["frame"] >= 0) for row in rows)
    for path in _artifacts(rows):
        path.unlink()  # So that later jobs must write their own.
    return rows


def differences(fleet, job_id, expected):
    """Every way in which an ended job is not like the undisturbed one."""
    job, rows = fleet.job(job_id), rows_of(fleet, job_id)
    found = [] if job.state == "succeeded" else [f"it is {job.state}: {job.error}"]
    times, wanted = Counter(map(_item, rows)), {_item(row): row for row in expected}
    found += [f"{item} has {times[item]} rows" for item in wanted if times[item] != 1]
    found += [f"unexpected row {row}" for row in rows if row != wanted.get(_item(row))]
    sources, ok = len({row["source"] for row in expected}), Counter(r["status"] for r in expected)
    counts = {"sources": sources, "sources_done": sources, "ok": ok["ok"], "failed": ok["failed"]}
    if (reported := job.counts.model_dump(include=set(counts))) != counts:
        found.append(f"it counts {reported}, not {counts}")
    for path in _artifacts(rows):
        if not path.exists() or hashlib.sha256(path.read_bytes()).hexdigest() != path.stem:
            found.append(f"the artifact {path} is missing or damaged")
    return [f"job {job_id}: {difference}" for difference in found]


def misdeliveries(fleet, job_id, file, expected):
    """How a job's export is not like the undisturbed rows. It removes the file."""
    exported = fleet.job(job_id).exported
    if exported.state != "delivered":
        return [f"job {job_id}: its export is {exported}"]
    rows = [json.loads(line) | {"metadata": None} for line in file.read_text().splitlines()]
    file.unlink()
    found = [f"the draft {draft} is left" for draft in file.parent.iterdir()]
    wanted = [row | {"job": job_id, "day": None, "model": None} for row in expected]
    found += [] if rows == json.loads(json.dumps(wanted)) else [f"{file} holds other rows"]
    return [f"job {job_id}: {difference}" for difference in found]


def leaks(fleet, job_id, own, projects):
    """Only its own project must see a job."""
    seen_by = []
    for project in projects:
        with acting(Actor(project)), fleet.database.read() as connection:
            if connection.scalar(select(JobRow.id).filter_by(id=job_id)):
                seen_by.append(project)
    return [] if seen_by == [own] else [f"job {job_id} of {own} is seen by {seen_by}"]


def leftovers(fleet):
    """Once every job is deleted, the tables that should be empty and are not."""
    names = [name for name in Base.metadata.tables if name.startswith(_OF_JOBS)]
    with fleet.database.read() as connection:
        counts = {n: connection.scalar(text(f"SELECT count(*) FROM {n}")) for n in names}
    return [f"{count} rows of {name} belong to no job" for name, count in counts.items() if count]


def _item(row):
    return row["source"], row["frame"]


def _artifacts(rows):
    images = ((row["outputs"] or {}).get("small") for row in rows)
    return {Path(image["artifact"]) for image in images if image}
