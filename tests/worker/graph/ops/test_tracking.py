import math
import random

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import skerry
from skerry import ops
from skerry._internal.assignment import best_pairs
from skerry.worker.backends.cpu.video.tracking import Track
from tests.support.tracks import mot_sequence, tracked


def numbers_of(paths, fps, seconds=5, **params):
    """Each path gives its object's box at a time, or None. Returns the numbers that each had."""
    frames = [
        [(n, box) for n, path in enumerate(paths) if (box := path(frame / fps))]
        for frame in range(seconds * fps)
    ]
    found = tracked([[(box, 0.9) for _, box in frame] for frame in frames], fps, **params)
    numbers = [set() for _ in paths]
    for frame, tracks in zip(frames, found, strict=True):
        for (n, _), track in zip(frame, tracks, strict=True):
            numbers[n] |= {track} - {0}
    return numbers


SCENES = {
    "fast": [lambda t: (150 * t, 50, 20, 20)],
    "bouncing": [lambda t: (50, 200 - abs(200 - 100 * t), 24, 24)],
    "stopping": [lambda t: (100 * min(t, 1.5) + 100 * max(0, t - 3), 50, 20, 20)],
    "circling": [lambda t: (100 * math.cos(t), 100 * math.sin(t), 20, 20)],
    "approaching": [lambda t: (300 - 10 * 2**t, 100 + 10 * 2**t, 20 * 2**t, 15 * 2**t)],
    "hidden": [lambda t: None if 1.4 < t < 2.6 else (80 * t, 50, 20, 20)],
    "meeting": [lambda t: (100 * t, 50, 20, 40), lambda t: (400 - 100 * t, 54, 20, 40)],
    "abreast": [lambda t: (100 * t, 50, 20, 20), lambda t: (100 * t, 80, 20, 20)],
    "one after the other": [
        lambda t: (100 * t, 50, 20, 20) if t < 2 else None,
        lambda t: (100 * (t - 2), 50, 20, 20) if t >= 2 else None,
    ],
}


@pytest.mark.parametrize("scene", SCENES)
def test_each_object_keeps_one_number_at_any_rate(scene):
    for fps in (25, 5, 2):
        assert numbers_of(SCENES[scene], fps) == [{n + 1} for n in range(len(SCENES[scene]))], fps


@pytest.mark.parametrize("fps", [30, 2])
def test_patience_is_in_seconds(fps):
    def waiting(t):
        return None if 1 <= t < 4 else (50, 50, 20, 40)

    assert numbers_of([waiting], fps) == [{1, 2}]
    assert numbers_of([waiting], fps, patience=3.5) == [{1}]


BOX, FAR = (50, 50, 20, 40), (300, 200, 20, 40)


def test_a_frame_that_was_not_observed_ends_no_track():
    assert tracked([[(BOX, 0.9)], *[None] * 100, [(BOX, 0.9)]], 5)[-2:] == [None, [1]]


def test_a_new_object_needs_a_second_look_unless_frames_are_few():
    frames = [[(BOX, 0.9)], [(FAR, 0.9), (BOX, 0.9)], [(BOX, 0.9), (FAR, 0.9)]]

    assert tracked(frames, 25) == [[1], [0, 1], [1, 2]]
    assert tracked(frames, 5) == [[1], [2, 1], [1, 2]]


def test_a_doubtful_box_continues_a_track_but_starts_none():
    frames = [[(BOX, 0.9), (FAR, 0.2)], *[[(BOX, 0.2), (FAR, 0.2)]] * 20]

    assert tracked(frames, 5) == [[1, 0]] * 21


def test_an_empty_box_or_one_without_a_score_has_no_track():
    assert tracked([[((5, 5, 0, 9), 0.9), (BOX, math.nan), (FAR, 0.9)]], 25) == [[0, 0, 1]]


def test_a_crowd_keeps_its_numbers_in_any_order():
    places, rng = [(40 * (n % 20), 60 * (n // 20)) for n in range(300)], random.Random(1)
    orders = [range(300), *(rng.sample(range(300), 300) for _ in range(3))]
    frames = [
        [((places[n][0] + 3 * step, places[n][1], 20, 40), 0.9) for n in order]
        for step, order in enumerate(orders)
    ]

    assert tracked(frames, 25) == [[n + 1 for n in order] for order in orders]


@pytest.mark.parametrize("given", ["by name", "with the boxes"])
def test_classes_never_share_a_track(given):
    inputs = [skerry.Array(of, of=of) for of in ("rect", "float", "int")]
    boxes, scores, classes = ops.filter_boxes(*inputs)
    labels = [ops.lookup(classes, labels=("cat", "dog"))] if given == "by name" else []
    tracks = ops.track(ops.grow_boxes(boxes, by=0.1), scores, *labels)
    run = skerry.compile(skerry.Graph(inputs, {"tracks": tracks}))

    found = run.stream([([BOX], [0.9], [each]) for each in (0, 1, 1, 0)], fps=5)

    assert [outputs["tracks"] for outputs in found] == [[1], [2], [2], [1]]


def test_plain_frames_come_at_25_a_second_unless_a_rate_is_given():
    boxes, scores = skerry.Array("boxes", of="rect"), skerry.Array("scores", of="float")
    outputs = {"time": ops.frame_time(boxes), "tracks": ops.track(boxes, scores)}
    run, frames = skerry.compile(skerry.Graph([boxes, scores], outputs)), [([], [])] * 3

    assert [each["time"] for each in run.stream(frames)] == [0, 0.04, 0.08]
    assert [each["time"] for each in run.stream(frames, fps=2)] == [0, 0.5, 1]
    with pytest.raises(skerry.GraphError, match="fps must be a number above 0, got 0"):
        run.stream(frames, fps=0)


def test_pages_that_have_no_times_pass_as_a_film():
    track = Track(threshold=0.5, patience=2, alike=())

    found = [track([(12 * n, 0, 20, 20)], [0.9], stamp=skerry.Stamp(n)) for n in range(30)]
    for n in range(30, 90):
        track([], [], stamp=skerry.Stamp(n))

    assert found == [[1]] * 30
    assert track([(12 * 29, 0, 20, 20)], [0.9], stamp=skerry.Stamp(90)) == [0]


def test_the_pairing_is_as_good_as_scipys():
    rng = np.random.default_rng(0)
    for _ in range(300):
        shape = rng.integers(1, 9, 2)
        table = rng.integers(1, 9, shape) * (rng.random(shape) < rng.random())

        pairs = best_pairs(
            {r: {c: g for c, g in enumerate(row) if g} for r, row in enumerate(table.tolist())}
        )

        assert len(set(pairs.values())) == len(pairs)
        best = table[linear_sum_assignment(table, maximize=True)].sum()
        assert sum(table[pair] for pair in pairs.items()) == best


@pytest.mark.big
@pytest.mark.parametrize(
    ("name", "fps", "of_bytetrack"),
    [("TUD-Campus", 25, 46.8), ("TUD-Stadtmitte", 25, 52.8), ("PETS09-S2L1", 7, 34.4)],
)
def test_hota_is_at_least_bytetracks(name, fps, of_bytetrack):
    trackeval = pytest.importorskip("trackeval", reason="pip install --no-deps trackeval")
    detected, true = mot_sequence(name, "det"), mot_sequence(name, "gt")
    detected = [np.column_stack([f[:, :2], f[:, 2:6].round(), f[:, 6]]) for f in detected]
    found = tracked([[(row[2:6], row[6]) for row in frame] for frame in detected], fps)
    overlaps = trackeval.datasets.MotChallenge2DBox._calculate_box_ious
    true = [frame[frame[:, 6] != 0] for frame in true]  # The benchmark leaves these out.
    people = np.unique(np.vstack(true)[:, 1])
    data = {
        "gt_ids": [np.searchsorted(people, frame[:, 1]) for frame in true],
        "tracker_ids": [np.array([n - 1 for n in tracks if n], int) for tracks in found],
        "similarity_scores": [
            overlaps(truth[:, 2:6], boxes[np.flatnonzero(tracks), 2:6])
            for truth, boxes, tracks in zip(true, detected, found, strict=True)
        ],
    }
    for side in ("gt", "tracker"):
        ids = np.concatenate(data[f"{side}_ids"])
        data |= {f"num_{side}_ids": ids.max() + 1, f"num_{side}_dets": len(ids)}

    hota = 100 * trackeval.metrics.HOTA().eval_sequence(data)["HOTA"].mean()

    print(f"{name}: HOTA {hota:.1f}")
    assert hota >= of_bytetrack
