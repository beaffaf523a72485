"""A schedule under real beat, Redis and workers."""

import cv2
import numpy as np

from tests.support.photos import mean_graph, means_of, write_images
from tests.support.processes import wait_until


def test_a_tick_fires_and_the_next_run_computes_only_what_is_new_or_changed(client, tmp_path):
    folder, schedules = tmp_path / "photos", client.schedules
    expected = write_images(folder, 6)
    client.datasets.add("growing", folder)
    schedules.add("growing", mean_graph(), dataset="growing", cron="@yearly", settle_seconds=0)

    def fire():
        """Let it tick every second until it has fired, and return the first run."""
        known = max((run.id for run in schedules.runs("growing")), default=0)
        options = {"dataset": "growing", "settle_seconds": 0, "replace": True}
        schedules.add("growing", mean_graph(), cron="* * * * * *", **options)
        wait_until(lambda: any(r.id > known for r in schedules.runs("growing")), "a tick")
        schedules.add("growing", mean_graph(), cron="@yearly", **options)
        runs = [schedules.wait(run) for run in schedules.runs("growing") if run.id > known]
        return next(run for run in reversed(runs) if run.job)

    first = fire()
    assert (first.trigger, first.state, first.counts.new) == ("cron", "succeeded", 6)
    assert client.job(first.job).schedule == "growing"

    for name in ("00000.png", "added1.png", "added2.png"):
        cv2.imwrite(str(folder / name), np.full((9, 9, 3), (7, 8, 9), np.uint8))
        expected[str(folder / name)] = [7, 8, 9, 0]
    second = fire()

    counts = {"new": 2, "changed": 1, "unchanged": 5, "deferred": 0, "reused": 5, "failed": 0}
    assert second.counts.model_dump() == counts | {"ok": 8}
    assert means_of(client.results(second.job)) == expected
    schedules.remove("growing")
    client.datasets.remove("growing")
