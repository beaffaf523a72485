"""A video's rows and events from any point on, read from each database."""

import pytest

from skerry.errors import UsageError
from skerry.storage.results import clips
from tests.support.counted import event, frame, stored_job


def test_every_time_finds_the_frame_that_shows_then_and_the_counts_before_it(database):
    times = [0.0, 0.1, 0.1 + 0.2, 5.0, 5.04]
    frames = [frame(time, events=[event("gate", "forward")] * n) for n, time in enumerate(times)]
    job = stored_job(database, {"/Cam 1.mp4": frames, "/pages.tif": [frame(None)] * 2})

    for time, number in [(-1, 0), (0.1, 1), (0.3, 1), (0.1 + 0.2, 2), (4.9, 2), (5.02, 3), (9, 4)]:
        clip = clips.clip(database, job.id, "/Cam 1.mp4", 0, time, 100)
        assert [row["time"] for row in clip["rows"]] == times[number:]
        assert sum(each["count"] for each in clip["before"]) == sum(range(number))

    assert len(list(clips.events(database, job.id, "/Cam 1.mp4"))) == 10
    listed = [clips.videos(database, job.id, part).videos for part in ("", "cam", "_")]
    assert [[each.source for each in found] for found in listed] == [["/Cam 1.mp4"]] * 2 + [[]]
    with pytest.raises(UsageError, match="is no video"):
        clips.clip(database, job.id, "/pages.tif", 0, None, 1)
