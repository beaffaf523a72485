"""Annotated video of a job that tracks and counts, and the routes by which a page plays it."""

import io

import av
import numpy as np
import pytest

from skerry.scheduler.render.scenes import Scenes
from skerry.schema.colors import color_of
from tests.support.counted import event, walk
from tests.support.new_versions import heard, write_clip

GREY = 100


@pytest.fixture(scope="module")
def walked(api):
    def grey(number, width, height):
        return np.full((height, width, 3), GREY, np.uint8)

    path = write_clip(api.media / "Walk.mkv", size=(320, 240), draw=grey, sound="flac")
    return walk(api.database, path), str(path)


def test_a_video_shows_trails_lines_and_zones_and_keeps_its_sound(api, walked, tmp_path):
    answer = api.http.get(f"/v1/jobs/{walked[0]}/export", params={"format": "video"})

    (tmp_path / "out.mp4").write_bytes(answer.raise_for_status().content)
    with av.open(io.BytesIO(answer.content)) as file:
        frames = [each.to_ndarray(format="rgb24").astype(int) for each in file.decode(video=0)]

    def is_marked(number, x, y):
        return abs(frames[number][y, x] - GREY).max() > 15

    assert [is_marked(n, 100, 120) for n in (2, 25)] == [False, True]  # Where it walked.
    assert abs(frames[25][118:123, 100] - color_of(7)).sum(axis=1).min() < 150
    assert [is_marked(2, x, 80) for x in (150, 160, 170)] == [False, True, False]
    assert [is_marked(2, x, 120) for x in (152, 168)] == [False, True]  # The arrow.
    assert [is_marked(2, x, 205) for x in (70, 130)] == [True, False]
    counts = [each[:14, 165:] for each in frames]
    assert abs(counts[14] - counts[13]).max() < 40 < abs(counts[15] - counts[14]).max()
    samples, start = heard(tmp_path / "out.mp4")
    assert samples.shape[1] / 48_000 == pytest.approx(1.2, abs=0.06)
    assert abs(start) < 0.05
    assert samples.std() > 0.3


def test_running_counts_take_in_the_events_of_frames_that_are_not_shown():
    kinds = [("gate", "forward"), ("door", "enter"), ("door", "enter"), ("door", "leave")]
    happened = [event(*each) | {"frame": n, "time": n} for n, each in enumerate(kinds)]
    happened.insert(1, event("gate", "backward", label="dog") | {"frame": 0, "time": 0})
    scenes = Scenes([], iter(happened), ["person"])

    first, last = (scenes.at({"frame": n, "time": n}, [], []) for n in (0, 3))

    assert (first.counts, first.lit) == ({"gate": "1 forward, 0 backward"}, {"gate"})
    assert (last.counts["door"], last.lit) == ("1 inside, 2 entered", {"door"})


def test_a_clip_starts_at_a_frame_or_a_time_with_the_counts_so_far(api, walked):
    job, source = walked

    def get(route, **params):
        return api.http.get(f"/v1/jobs/{job}/{route}", params=params)

    clip = get("clip", source=source, time=0.66, limit=2).json()
    events = get("clip/events", source=source, limit=1).json()

    assert [row["frame"] for row in clip["rows"]] == [16, 17]
    assert (clip["more"], clip["start"], clip["end"]) == (True, 0, 29 / 25)
    assert clip["before"] == [{"name": "gate", "kind": "forward", "count": 1}]
    assert clip["places"][0] == {
        "name": "gate",
        "points": [[160, 240], [160, 0]],
        "anchor": "center",
    }
    firsts = [get("clip", source=source, time=t).json()["rows"][0]["frame"] for t in (-5, 1e300)]
    assert firsts == [0, 29]
    assert events == {
        "events": [event("gate", "forward", 7) | {"frame": 15, "time": 0.6}],
        "next_frame": 20,
    }
    assert get("videos", name="walk").json()["videos"] == [{"source": source, "items": 30}]
    assert get("videos", name="%").json() == {"videos": [], "more": False}
    assert get("clip", source="/other.mp4").status_code == 404
