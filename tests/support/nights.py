"""Cameras' folders, and a service that lives through their nights in the test's own process."""

import json
import os
from collections import Counter
from datetime import date, timedelta

import cv2
import numpy as np
from onnx import helper
from sqlalchemy import func, select, text

import skerry
from skerry import ops
from skerry.scheduler.exports.delivering import deliver_due
from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.schedules.firing import Firing
from skerry.scheduler.schedules.lookback import Lookback
from skerry.scheduler.schedules.managing import Schedules
from skerry.scheduler.schedules.ticks import day_of
from skerry.schema.devices import parse_device
from skerry.schema.schedules import ScheduleSpec
from skerry.schema.settings import Settings
from skerry.storage.queue import planning
from skerry.storage.schedules import schedules
from skerry.storage.tables import DeliveryRow, JobRow
from skerry.worker.jobs.runner import Runner
from tests.support.models import channel_means, save_model
from tests.support.schedules import history, utc

FIRST = date(2031, 3, 1)
HOOK = "http://127.0.0.1:9/hook"  # Its messages are read from the outbox, and never sent.


def day(number):
    return FIRST + timedelta(days=number - 1)


def number_of(when):
    return (date.fromisoformat(str(when)) - FIRST).days + 1


def tick_of(number):
    return utc(f"{day(number + 1)} 02:00")


def write_photo(path, channel, *, settled=True):
    """`brightest_channel` labels it with the channel. With none, the file is corrupt."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if channel is None:
        path.write_bytes(b"no image")
    else:
        cv2.imwrite(str(path), np.full((8, 8, 3), np.eye(3)[channel] * 200, np.uint8))
    if settled:
        os.utime(path, (1e9, 1e9))
    return path


def brightest_channel(folder):
    """A job, but for its inputs."""
    image = skerry.Image("image")
    scores, labels = ops.top_k(ops.infer("net", image), k=1)
    skerry.Graph([image], {"labels": labels, "scores": scores}).save(folder / "graph.json")
    channel_means(folder / "model.onnx")
    network = {"model": str(folder / "model.onnx"), "backend": "onnxruntime"}
    return {"graph": str(folder / "graph.json"), "networks": {"net": network}, "webhook": HOOK}


def swapping_model(path):
    """One that takes the first channel for the last, and the last for the first."""
    nodes = [
        helper.make_node("ReduceMean", ["image"], ["all"], axes=[2, 3], keepdims=0),
        helper.make_node("Constant", [], ["order"], value_ints=[2, 1, 0]),
        helper.make_node("Gather", ["all", "order"], ["means"], axis=1),
    ]
    save_model(path, nodes, {"image": ("float32", (1, 3, 8, 8))}, {"means": ("float32", (1, 3))})
    return path


class Service:
    """Beat's steps and a worker's, one after the other, on a clock that the test sets."""

    STEPS = ("fire", "list", "work", "deliver")

    def __init__(self):
        self.settings, self.moment = Settings.load(), tick_of(0)
        self.runner = Runner(self.settings, "worker", parse_device("cpu"), 1)
        self.database = self.runner.database
        self.firing = Firing(self.database, self.settings.policy())
        self.lookback = Lookback(self.database, self.settings.policy())

    def fire(self):
        self.firing.tick(self.moment)
        self.lookback.apply()
        self.firing.tick(self.moment)

    def list(self):
        while claimed := planning.claim_unlisted(self.database, 60):
            plan(self.database, *claimed, 60)

    def work(self):
        while self.runner.run_next(queue="skerry.cpu"):
            pass

    def deliver(self):
        deliver_due(self.settings, self.database)

    def step(self):
        for step in self.STEPS:
            getattr(self, step)()


class Nights(Service):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.cams, self.job = folder, folder / "cams", brightest_channel(folder)
        self.cams.mkdir()
        self.schedules, self._heard = Schedules(self.database), set()

    def photo(self, number, name="north/a", channel=0, **options):
        camera, stem = name.split("/")
        return write_photo(self.cams / camera / f"{day(number)}/{stem}.png", channel, **options)

    def add(self, name="cams", job=None, *, replace=False, **settings):
        own = {"inputs": f"{self.cams}/{{camera}}/{{date}}/"}
        if "after" in settings:
            own = {}
        elif not replace:
            settings = {"cron": "0 2 * * *"} | settings
        spec = ScheduleSpec.parse(name=name, job=self.job | own | (job or {}), **settings)
        saved = self.schedules.save(spec, replace=replace)
        if spec.cron and not replace:
            start = {"next_run": tick_of(1), "next_day": day_of(spec, tick_of(1))}
            with self.database.write() as connection:
                schedules.change(connection, name, ticked_at=tick_of(0), **start)
        return saved

    def settle(self):
        """Returns the events since the last call, as `state day`, in their order."""
        self.step()
        before = None
        while before != (before := self.jobs()):
            self.step()
        return [f"{m['data']['state']} {number_of(m['data']['day'])}" for m in self.news()]

    def night(self, number):
        self.moment = tick_of(number)
        return self.settle()

    def news(self):
        query = select(DeliveryRow.id, DeliveryRow.body).order_by(DeliveryRow.created_at)
        with self.database.read() as connection:
            new = {key: body for key, body in connection.execute(query) if key not in self._heard}
        self._heard |= new.keys()
        self.messages = [m for m in map(json.loads, new.values()) if m["type"].startswith("run.")]
        return self.messages

    def reason(self, name="cams"):
        return history(self.database, name)[-1].reason

    def jobs(self):
        with self.database.read() as connection:
            return connection.scalar(select(func.count()).select_from(JobRow))

    def current(self, name="cams"):
        """How often `current_detections` has each `day camera/stem label`."""
        query = text("SELECT day, source, label FROM current_detections WHERE schedule = :name")
        with self.database.read() as connection:
            rows = connection.execute(query, {"name": name}).all()
        return Counter(line(*row) for row in rows)


def line(when, source, label):
    *_, camera, _, file = source.split("/")
    return f"{number_of(when)} {camera}/{file.removesuffix('.png')} {label}"
