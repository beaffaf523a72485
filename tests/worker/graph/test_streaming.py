"""Streams, with gates in place of sleeps: a kernel waits until the test lets it go."""

import itertools
import subprocess
import sys
import threading

import numpy as np
import pytest

import skerry
from skerry import Image, ops
from skerry.worker.media.items import Item
from tests.support.graphs import reloaded

HOOKS = {}


@skerry.op("test.hook")
def hook(image: Image, *, key: str) -> Image:
    return image


@skerry.kernel(hook)
def _hook(image, *, key):
    HOOKS[key](int(image.flat[0]))
    return image


def frame(number, side=2):
    return np.full((side, side), number, np.uint8)


def number_of(value):
    return None if value is None else int(value[0])


def compiled(image, **outputs):
    return skerry.compile(reloaded(skerry.Graph([image], outputs)), threads=1)


def two_islands():
    image = Image("image")
    with skerry.island("first"):
        first = hook(image, key="first")
    with skerry.island("second"):
        second = ops.mean(hook(first, key="second"))
    HOOKS.update(first=lambda _: None, second=lambda _: None)
    return compiled(image, number=second)


@pytest.fixture(autouse=True)
def _no_thread_is_left():
    before = set(threading.enumerate())  # Other modules' tests may have left theirs.
    yield
    started = set(threading.enumerate()) - before
    assert [t.name for t in started if t.name.startswith("skerry-")] == []


def test_frames_of_mixed_sizes_come_out_in_order():
    frames = [frame(number, side=1 + number % 3) for number in range(50)]

    assert [number_of(out["number"]) for out in two_islands().stream(frames)] == list(range(50))


def test_islands_work_on_different_frames_at_once():
    run, together = two_islands(), threading.Barrier(2, timeout=60)
    HOOKS["first"] = lambda number: number == 1 and together.wait()
    HOOKS["second"] = lambda number: number == 0 and together.wait()

    assert len(list(run.stream([frame(0), frame(1)]))) == 2


def test_an_endless_source_is_read_only_a_little_ahead_and_stops_cleanly():
    counter = itertools.count()
    stream = two_islands().stream(frame(number % 256) for number in counter)

    assert len(list(itertools.islice(stream, 100))) == 100
    stream.close()

    assert next(counter) <= 100 + 3 * 2 + 3  # Three queues of two, and a frame in each thread.


def failing_source():
    yield from map(frame, range(3))
    raise OSError("the camera is gone")


@pytest.mark.parametrize(
    ("frames", "error", "words"),
    [
        (failing_source, OSError, "camera is gone"),
        (lambda: [*map(frame, range(3)), "text"], skerry.GraphError, 'input "image"'),
        (lambda: map(frame, range(9)), skerry.OpError, r"\(test.hook\) failed: ZeroDivision"),
    ],
)
def test_an_error_arrives_after_the_frames_before_it(frames, error, words):
    run, seen = two_islands(), []
    HOOKS["first"] = lambda number: 1 / (number - 3)

    with pytest.raises(error, match=words):
        seen.extend(number_of(out["number"]) for out in run.stream(frames()))

    assert seen == [0, 1, 2]


def test_index_and_time_are_the_items_own_or_else_count_from_the_start():
    image = Image("image")
    run = compiled(image, index=ops.frame_index(image), time=ops.frame_time(image))

    assert list(run.stream([Item(frame(0), 7, 0.28)])) == [{"index": 7, "time": 0.28}]
    assert [out["index"] for out in run.stream([frame(0)] * 3)] == [0, 1, 2]
    assert run(frame(0)) == {"index": 0, "time": 0.0}


def test_other_inputs_come_as_values_or_in_tuples():
    image, gain = Image("image"), skerry.Scalar("gain")
    run = skerry.compile(skerry.Graph([gain, image], {"number": ops.mean(image * gain)}))

    fixed = run.stream([frame(1), frame(2)], {"gain": 10})
    varying = run.stream([(3, frame(1)), (4, frame(2))])

    assert [number_of(out["number"]) for out in (*fixed, *varying)] == [10, 20, 3, 8]


def test_an_item_may_be_part_of_a_tuple():
    image, gain = Image("image"), skerry.Scalar("gain")
    outputs = {"number": ops.mean(image * gain), "index": ops.frame_index(image)}

    [out] = skerry.compile(skerry.Graph([gain, image], outputs)).stream([(3, Item(frame(2), 7, 0))])

    assert (number_of(out["number"]), out["index"]) == (6, 7)


def test_a_source_may_refill_one_buffer():
    run, buffer, refilled = two_islands(), frame(0), threading.Event()
    HOOKS["first"] = lambda _: refilled.wait(60)

    def camera():
        yield buffer
        buffer[:] = 1
        refilled.set()
        yield buffer

    assert [number_of(out["number"]) for out in run.stream(camera())] == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((5,), "an iterable of frames"),
        (("clip.mp4",), "read_media"),
        ((np.zeros((8, 8, 3), np.uint8),), "a single image"),
        (([frame(0)], [1]), "values must be a dict"),
    ],
)
def test_what_is_no_source_of_frames_is_refused_at_once(arguments, words):
    with pytest.raises(skerry.GraphError, match=words):
        two_islands().stream(*arguments)


def test_a_program_may_end_while_its_stream_is_open():
    program = """
import itertools, numpy, skerry
image = skerry.Image("image")
run = skerry.compile(skerry.Graph([image], {"out": skerry.ops.median_blur(image, size=7)}))
stream = run.stream(itertools.repeat(numpy.zeros((600, 600, 3), "uint8")))
next(stream)
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)

    assert (ended.returncode, ended.stderr) == (0, b"")


def test_a_branch_that_starts_from_a_constant_skips_frames_too():
    late = ops.mean(ops.desync(skerry.constant(frame(3)), every=2))

    outputs = compiled(Image("image"), late=late).stream([frame(0)] * 3, live=False)

    assert [number_of(out["late"]) for out in outputs] == [3, None, 3]


def with_branch(**params):
    image = Image("image")
    late = hook(ops.desync(image, **params), key="slow")
    return compiled(image, main=ops.mean(image), slow=ops.mean(late), at=ops.frame_index(late))


def test_a_slow_branch_drops_frames_while_the_main_path_delivers_all():
    ran, busy, release, caught_up = [], *(threading.Event() for _ in range(3))

    def slow(number):
        ran.append(number)
        (busy if number == 0 else caught_up).set()
        assert release.wait(60)

    HOOKS["slow"] = slow
    stream = with_branch().stream(frame(number % 256) for number in itertools.count())
    outputs = [next(stream)]
    assert busy.wait(60)
    outputs += itertools.islice(stream, 29)  # The branch is stuck on frame 0 all this while.
    release.set()
    assert caught_up.wait(60)
    seen_by_the_branch = list(ran)
    news = next(stream)
    stream.close()

    assert [number_of(out["main"]) for out in outputs] == list(range(30))
    assert {out["slow"] for out in outputs} == {None}
    assert seen_by_the_branch == [0, 29]
    assert number_of(news["slow"]) == news["at"]


def test_a_branchs_error_reaches_the_caller():
    HOOKS["slow"] = lambda _: 1 / 0

    with pytest.raises(skerry.OpError, match="division by zero"):
        for _ in with_branch().stream(itertools.repeat(frame(1))):
            pass


@pytest.mark.parametrize(("every", "expected"), [(1, [0, 1, 2, 3]), (3, [0, None, None, 3])])
def test_a_stream_that_is_not_live_runs_the_branch_on_every_nth_frame(every, expected):
    HOOKS["slow"] = lambda _: None

    outputs = with_branch(every=every).stream(map(frame, range(4)), live=False)

    assert [number_of(out["slow"]) for out in outputs] == expected


@pytest.mark.parametrize(
    ("cross", "words"),
    [
        (lambda x: ops.desync(x) + x, 'joins the main path and the branch "desync"'),
        (lambda x: ops.desync(x) + ops.desync(x), "joins the branch .* and the branch"),
        (lambda x: ops.desync(ops.desync(x) + 1), "branches do not nest"),
        (lambda x: ops.desync(x, branch="b") + ops.desync(x, branch="b", every=2), "the same"),
    ],
)
def test_an_illegal_crossing_is_a_compile_error(cross, words):
    image = Image("image")

    with pytest.raises(skerry.GraphError, match=f'node ".*{words}'):
        compiled(image, out=cross(image))


def test_values_enter_one_branch_together_under_its_name():
    image = Image("image")
    joined = ops.desync(image, branch="b") + ops.desync(image * 2, branch="b")

    assert number_of(compiled(image, out=ops.mean(joined))(frame(5))["out"]) == 15


@pytest.mark.parametrize(
    "source",
    [list, tuple, lambda frames: (Item(f, n, n / 25) for n, f in enumerate(frames))],
    ids=["list", "tuple", "read_media"],
)
def test_frames_that_can_wait_keep_every_result_of_a_branch(source):
    HOOKS["slow"] = lambda _: None

    outputs = with_branch().stream(source([frame(number) for number in range(20)]))

    assert [number_of(each["slow"]) for each in outputs] == list(range(20))


def test_a_result_that_is_ready_only_after_a_camera_has_ended_is_delivered():
    delivered = threading.Event()
    HOOKS["slow"] = lambda _: delivered.wait(60)

    def camera():
        yield frame(7)
        delivered.wait(60)

    stream = with_branch().stream(camera())
    first = next(stream)
    delivered.set()

    assert first["slow"] is None
    assert [number_of(each["slow"]) for each in stream] == [7]
