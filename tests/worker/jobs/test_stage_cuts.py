"""Wherever a graph is cut, a job gives what one stream over the whole graph does."""

import json

import numpy as np
import pytest

import skerry
from skerry import ops, tasks
from skerry.worker.graph.execution.compiled import Batcher
from skerry.worker.jobs.run import to_json
from tests.support.in_process import LocalJobs
from tests.support.staged import change, checked_against, next_one, read_number, running_sum
from tests.support.tasks import color_detector
from tests.support.videos import picture, write_video


@skerry.function
def is_odd(number: int) -> bool:
    return bool(number % 2)


@skerry.function
def spots(number: int) -> list[tuple[int, int, int, int]]:
    return [(number + 9 * n, 2, 20, 30) for n in range(number % 3)]


@skerry.function(stateful=True)
class Nulls:
    count = 0

    def __call__(self, value: int | None) -> int:
        self.count += value is None
        return self.count


def nulls_cross(image, _):
    with skerry.when(is_odd(number := read_number(image))):
        odd = read_number(ops.flip(image, direction="vertical"))
    return {"sum": running_sum(odd), "nulls": Nulls(odd), "next": next_one(odd), "n": number}


def a_condition_crosses(image, _):
    with skerry.when(is_odd(number := read_number(image))):
        total = running_sum(number)
    return {"both": checked_against(image, total)}


def a_branch_crosses(image, _):
    late = read_number(ops.desync(image, every=3))
    return {"sum": running_sum(late), "nulls": Nulls(late), "of": ops.frame_index(late)}


def loops_on_both_sides(image, _):
    def means(boxes):
        crop, region, *_ = ops.each_region(image, boxes)
        return ops.gather(region, ops.mean(crop))[-1]

    number = read_number(image)
    return {"before": means(spots(number)), "after": means(spots(running_sum(number)))}


def pixels_between_two_states(image, _):
    with skerry.when(is_odd(running_sum(ops.frame_index(image)))):
        number = read_number(image)
    return {"sum": running_sum(number), "mean": ops.mean(image), "step": change(image)}


def state_without_pixels_or_values(image, _):
    return {"sum": running_sum(ops.frame_index(image)), "time": ops.frame_time(image)}


def a_network_before_state(image, model):
    found = tasks.detect(image, model=model, threshold=0.1)
    return {"boxes": found["boxes"], "tracks": ops.track(found["boxes"], found["scores"])}


def a_network_after_state(image, model):
    with skerry.when(is_odd(running_sum(read_number(image)))):
        return {"scores": tasks.detect(image, model=model, threshold=0.1)["scores"]}


@pytest.fixture
def local_jobs(tmp_path):
    made = LocalJobs(tmp_path)
    yield made
    made.database.close()


def assert_as_streamed(local_jobs, folder, build, **job):
    image = skerry.Image("image")
    graph = skerry.Graph([image], build(image, color_detector(folder / "model.onnx")))
    clip = write_video(folder / "clip.mp4", 14, draw=picture)
    streamed = skerry.compile(graph).stream(skerry.read_media(clip))

    rows = local_jobs.rows(local_jobs.run(graph, inputs=clip, **job))

    expected = json.loads(json.dumps([to_json(each, None, None) for each in streamed]))
    assert [row["error"] or row["outputs"] for row in rows] == expected


@pytest.mark.parametrize(
    "build",
    [
        *(nulls_cross, a_condition_crosses, a_branch_crosses, loops_on_both_sides),
        *(pixels_between_two_states, state_without_pixels_or_values),
        *(a_network_before_state, a_network_after_state),
    ],
)
def test_a_job_gives_what_a_stream_does(local_jobs, tmp_path, build):
    assert_as_streamed(local_jobs, tmp_path, build)


@pytest.mark.parametrize("build", [a_network_before_state, a_network_after_state])
def test_so_it_does_under_fast_decoding(local_jobs, tmp_path, build):
    assert_as_streamed(local_jobs, tmp_path, build, decode="fast")


@pytest.mark.parametrize("build", [nulls_cross, a_condition_crosses, pixels_between_two_states])
def test_so_it_does_where_batches_are_filled_across_chunks(
    local_jobs, tmp_path, monkeypatch, build
):
    monkeypatch.setattr(Batcher, "batches", property(lambda _: True, lambda *_: None), False)
    monkeypatch.setattr(Batcher, "size", 4)

    assert_as_streamed(local_jobs, tmp_path, build)


def test_a_value_that_cannot_be_stored_fails_with_its_name_and_the_fix(local_jobs, tmp_path):
    @skerry.function
    def huge(image):
        return np.zeros(4_000_000, np.uint8)

    @skerry.function(stateful=True)
    class Length:
        def __call__(self, value) -> int:
            return len(value)

    image = skerry.Image("image")
    graph = skerry.Graph([image], {"length": Length(huge(image).named("big"))})

    (row,) = local_jobs.rows(local_jobs.run(graph, inputs=write_video(tmp_path / "clip.mp4", 1)))

    assert '"big" is over 4 MB for a frame' in row["error"]
    assert "Annotate an image as np.ndarray" in row["error"]
