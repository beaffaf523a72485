"""A schedule that runs without pause on changing files, so that retention deletes beside reuse."""

import shutil
from collections import deque

from skerry.scheduler.schedules.managing import Schedules
from skerry.schema.schedules import ScheduleSpec
from tests.system.chaos.workload import differences, lingering_graph

FILES, NEW_FILES, KEEP = 24, 6, 2


class Nightly:
    def __init__(self, fleet, folder, expected):
        """Its files are copies of the photos among the `expected` rows."""
        self._fleet, self._folder, self._schedules = fleet, folder, Schedules(fleet.database)
        self._photos = [r for r in expected if r["status"] == "ok" and r["source"].endswith("png")]
        self._rows, self._made, self._run = deque(), 0, None
        self.runs, self.rows, self.differences = 0, 0, []
        folder.mkdir()
        # No other job has this graph, so only the schedule's own jobs keep its results.
        lingering_graph(seconds=0.001).save(graph := folder.with_name("nightly.json"))
        job = {"graph": str(graph), "inputs": str(folder)}
        never = "0 0 29 2 *"
        self._schedules.save(
            ScheduleSpec.parse(name="nightly", job=job, cron=never, settle_seconds=0, keep=KEEP)
        )

    def is_idle(self):
        """Checks a run that has ended, while it is the newest and so must be whole."""
        if self._run and (run := self._schedules.run("nightly", self._run.id)).state.ended:
            self.differences += differences(self._fleet, run.job, self._rows)
            self._run, self.runs, self.rows = None, self.runs + 1, self.rows + len(self._rows)
        return self._run is None

    def tend(self):
        if not self.is_idle():
            return
        for _ in range(NEW_FILES if self._rows else FILES):
            photo = self._photos[self._made % len(self._photos)]
            copy = shutil.copy(photo["source"], self._folder / f"{self._made:06}.png")
            self._rows.append(photo | {"source": str(copy)})
            self._made += 1
        while len(self._rows) > FILES:
            (self._folder / self._rows.popleft()["source"]).unlink()
        self._run = self._schedules.run_now("nightly")

    def finish(self):
        """Wait until beat has deleted all that it should, and check what it has left."""
        self._fleet.wait(self.is_idle, "the last run")
        kept = {run.job for run in self._schedules.runs("nightly", KEEP)}
        self._fleet.wait(lambda: self._fleet.jobs_of("nightly") == kept, "retention")
        last = self._schedules.get("nightly").last_run
        self.differences += differences(self._fleet, last.job, self._rows)
