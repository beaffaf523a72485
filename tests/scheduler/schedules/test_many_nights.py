"""A seeded simulation: five cameras, and all that goes wrong in their nights."""

import random
import signal
import subprocess
import sys
from collections import Counter

import duckdb
import pytest
from sqlalchemy import update

from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.jobs.submission import submit
from skerry.schema.job import JobSpec
from skerry.schema.schedules import ScheduleChanges
from skerry.storage.jobs import exports
from skerry.storage.queue import leases
from skerry.storage.results import result_rows
from skerry.storage.tables import ChunkRow, ExportPlaceRow, JobRow
from tests.support.nights import Service, line, swapping_model, tick_of
from tests.support.paths import ROOT
from tests.support.s3 import s3  # noqa: F401

CAMERAS = ("north", "south", "east", "west", "gate")
SHORT = {
    "silent": {2},
    "corrupt": {3},
    "unmounted": {5},
    "outage": {7},
    "upgraded": {9, 10},
    "kills": {4: "work", 8: "deliver"},
}
LONG = {
    "silent": {*range(12, 22), 77},
    "corrupt": {26, 101},
    "unmounted": {*range(33, 42), 90},  # For longer than the lookback.
    "outage": {50, 51, 108},
    "upgraded": set(range(60, 72)),  # And so is this.
    "kills": dict(zip(range(3, 120, 8), Service.STEPS * 4, strict=False)),
}


class World:
    """The files as they should be, and what that means for each day."""

    def __init__(self, nights, seed):
        self.nights, self.random = nights, random.Random(seed)
        self.files = {}  # The channel and the path, by day and name.
        self.touched = set()  # The days that have changed, or failed, since their last run.

    def write(self, number, name, channel):
        self.files[number, name] = channel, self.nights.photo(number, name, channel)
        self.touched.add(number)

    def record(self, number, faults):
        for camera in CAMERAS[number in faults["silent"] :]:
            for index in range(self.random.randint(1, 2)):
                channel = None if number in faults["corrupt"] else self.random.randrange(3)
                self.write(number, f"{camera}/{index}", channel)

    def meddle(self, number, how):
        """With one of the five days before. The first stays whole, and introduces the cameras."""
        recent = [key for key, (c, _) in self.files.items() if max(number - 6, 1) < key[0] < number]
        for key in [key for key in recent if self.files[key][0] is None]:
            self.write(*key, self.random.randrange(3))
        if not recent:
            return
        old, name = self.random.choice(recent)
        if how == "late":
            self.write(old, f"{self.random.choice(CAMERAS)}/late{number}", self.random.randrange(3))
        elif how == "corrected":
            self.write(old, name, (self.files[old, name][0] + 1) % 3)
        elif how == "deleted":
            self.files.pop((old, name))[1].unlink()
            self.touched.add(old)

    def state_of(self, number):
        its = {name: channel for (n, name), (channel, _) in self.files.items() if n == number}
        if set(its.values()) == {None}:
            return "failed"
        return "succeeded" if {name.split("/")[0] for name in its} == {*CAMERAS} else "warning"

    def truth(self):
        return Counter(f"{n} {name} {channel}" for (n, name), (channel, _) in self.files.items())


def kill(nights, moment, step, transaction):
    command = [sys.executable, "-m", "tests.support.doomed_service", moment, step, transaction]
    ended = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == -signal.SIGKILL, ended.stderr
    with nights.database.write() as connection:  # Its leases run out.
        connection.execute(
            update(ChunkRow).where(ChunkRow.lease_expires > 0).values(lease_expires=0)
        )
        connection.execute(update(JobRow).values(listing_expires=0))
        connection.execute(update(ExportPlaceRow).values(expires=0))
    leases.release_expired(nights.database)


def delivered(store, folder):
    for page in store.client.get_paginator("list_objects_v2").paginate(Bucket=store.bucket):
        for key in (each["Key"] for each in page["Contents"]):
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(store.get(key))
    query = f"SELECT day, source, unnest(labels), camera FROM '{folder}/found/*/*.parquet'"
    rows = duckdb.sql(query).fetchall()
    assert all(f"/{camera}/" in source for _, source, _, camera in rows)
    return Counter(line(*row[:3]) for row in rows)


def fresh_run(nights):
    spec = JobSpec.parse(nights.job | {"inputs": nights.cams, "force": True})
    job = submit(nights.database, spec, queue=None).id
    plan(nights.database, job, spec, 60)
    while nights.runner.run_next(job_id=job):
        pass
    rows = result_rows.stream(nights.database, job)
    return Counter(
        line(row["source"].split("/")[-2], row["source"], *row["outputs"]["labels"]) for row in rows
    )


@pytest.mark.parametrize(
    ("count", "faults"),
    [
        pytest.param(12, SHORT, id="short"),
        pytest.param(120, LONG, id="long", marks=pytest.mark.big),
    ],
)
def test_every_fault_raises_its_event_and_leaves_no_trace(nights, s3, monkeypatch, count, faults):  # noqa: F811
    monkeypatch.setattr(exports, "PAUSES", ())  # An outage outlasts them.
    export = {"to": f"s3://{s3.bucket}/found/day={{date}}/", "format": "parquet"}
    expect = {"each": "camera", "min_files": 1, "max_failure_rate": 0.05}
    nights.add(job={"export": export, "expect": expect})
    world, away, seen = World(nights, seed=count), nights.folder / "away", Counter()
    better = {"networks": {"net": {"model": swapping_model(nights.folder / "better.onnx")}}}

    for number in range(1, count + 1):
        world.record(number, faults)
        world.meddle(number, ("late", "corrected", "deleted", None)[number % 4])
        if number == min(faults["upgraded"]):
            nights.schedules.revise("cams", ScheduleChanges.of(better))
        if number == max(faults["upgraded"]) + 1:
            assert nights.current() - world.truth(), "the other model gave the same answers"
            nights.schedules.rollback("cams")
            assert not {"failed", "empty"} & {event.split()[0] for event in nights.settle()}
        if is_unmounted := number in faults["unmounted"]:
            nights.cams.rename(away)
        s3.failures["PUT"] = 10**6 * (is_out := number in faults["outage"])
        if step := faults["kills"].get(number):
            kill(nights, tick_of(number), step, world.random.randint(1, 3))

        events = [(state, int(day)) for state, day in map(str.split, nights.night(number))]

        if is_unmounted:
            away.rename(nights.cams)
        assert [day for _, day in events].count(number) == 1, (number, events)
        for state, day in events:
            assert day in world.touched, f"night {number} ran day {day}, which had not changed"
            expected = "failed" if is_unmounted or is_out else world.state_of(day)
            assert state == expected, (number, day, nights.messages)
        assert all(m["data"]["reason"] for m in nights.messages if m["type"] != "run.succeeded")
        world.touched -= {day for state, day in events if state != "failed"}
        seen.update(state for state, _ in events)

    assert seen.keys() == {"succeeded", "warning", "failed"}
    assert nights.current() == delivered(s3, nights.folder / "lake") == fresh_run(nights)
    assert nights.current() == world.truth()
