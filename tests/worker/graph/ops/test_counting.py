import random

import numpy as np
import pytest

import skerry
from skerry import ops
from tests.support.tracks import streamed

GATE = ((0, 100), (200, 100))  # Walked to the right, so the left hand is at the top.
ROOM = ((100, 0), (200, 0), (200, 200), (100, 200))
HIDDEN, UNOBSERVED = "hidden", "unobserved"


def events_of(op, centers, fps=10, **params):
    """Those of one box of 30 by 30, each as its frame, its kind and any dwell."""
    gaps = {HIDDEN: [], UNOBSERVED: None}
    frames = [gaps[c] if c in gaps else [((c[0] - 15, c[1] - 15, 30, 30), 1)] for c in centers]
    found = streamed(lambda *inputs: op(*inputs, name="here", **params), "int", frames, fps)
    return [
        (frame, event["kind"], *([event["dwell"]] if event["dwell"] is not None else []))
        for frame, events in enumerate(found)
        for event in events or ()
    ]


def at_gate(heights, x=50, **params):
    centers = [y if isinstance(y, str | tuple) else (x, y) for y in heights]
    return events_of(ops.line_events, centers, **{"line": GATE} | params)


def in_room(places, **params):
    centers = [x if isinstance(x, str | tuple) else (x, 50) for x in places]
    return events_of(ops.zone_events, centers, **{"zone": ROOM} | params)


def test_forward_is_from_the_left_hand_to_the_right():
    down_and_up = [60, 95, 105, 140, 105, 95, 60]

    assert at_gate(down_and_up) == [(2, "forward"), (5, "backward")]
    assert at_gate(down_and_up, line=GATE[::-1]) == [(2, "backward"), (5, "forward")]
    # Walking down the picture, the left hand is on the picture's right.
    assert at_gate([(90, 50), (10, 50)], line=((50, 0), (50, 99))) == [(1, "forward")]


@pytest.mark.parametrize(
    ("heights", "kinds"),
    [
        ([60, *[96, 104] * 50, 140], ["forward"]),
        ([60, *[104, 96] * 50], ["forward"]),
        ([60, *([104] * 40 + [96] * 40) * 3, 140], ["forward"]),
        ([60, *[96, 104] * 50, 60], []),
        ([96, 104] * 50, []),
        ([60, *[104] * 50, 60], ["forward", "backward"]),
        ([60, 100, 100, 60], []),
        ([60, 100, 100, 140], ["forward"]),
        ([97, 103, 140], ["forward"]),
        ([60, 103, *[HIDDEN] * 50], ["forward"]),
    ],
)
def test_a_box_that_lingers_on_the_line_counts_once(heights, kinds):
    assert [kind for _, kind in at_gate(heights)] == kinds


@pytest.mark.parametrize("gap", [HIDDEN, UNOBSERVED])
def test_an_object_that_crossed_unseen_counts_when_it_is_back(gap):
    assert at_gate([40, 60, *[gap] * 50, 140, 160]) == [(52, "forward")]


def test_passing_beside_the_end_is_no_crossing():
    assert at_gate([60, 95, 105, 140], x=201) == []
    assert at_gate([(250, 60), (250, 140), (50, 140), (50, 60)]) == [(3, "backward")]
    assert at_gate([(190, 60), (250, 140)]) == []


def test_the_bottom_of_a_box_may_be_what_crosses():
    assert at_gate([40, 90, 99], anchor="bottom") == [(1, "forward")]
    assert at_gate([40, 90, 99]) == []


def test_a_visit_has_its_dwell_at_any_rate():
    walk = range(2, 300, 4)  # 100 pixels at 40 a second.

    assert in_room(walk) == [(25, "enter"), (50, "leave", 2.5)]
    assert in_room(walk[::10], fps=1) == [(3, "enter"), (5, "leave", 2.5)]
    assert in_room([50, 250], fps=0.2) == [(1, "enter"), (1, "leave", 2.5)]


def test_jitter_on_an_edge_is_one_visit():
    assert in_room([50, *[96, 104] * 50, 96, 50]) == [(2, "enter"), (101, "leave", 9.9)]


def test_a_track_may_start_and_end_inside():
    assert in_room([150] * 11 + [HIDDEN] * 40) == [(0, "enter"), (10, "leave", 1.0)]
    assert in_room([150] * 11 + [HIDDEN] * 5) == [(0, "enter"), (10, "leave", 1.0)]
    assert in_room([150] * 11) == [(0, "enter")]


def test_a_short_or_unobserved_absence_is_no_leaving():
    assert in_room([150, *[HIDDEN] * 15, 150, *[UNOBSERVED] * 80, 150]) == [(0, "enter")]


def test_the_notch_of_a_zone_is_outside():
    notched = ((0, 0), (300, 0), (300, 200), (200, 200), (200, 50), (100, 50), (100, 200), (0, 200))

    assert in_room([(150, 250), (150, 100), (150, 250)], zone=notched) == []


def test_events_alternate_and_add_up_on_any_walk():
    rng = random.Random(2)
    for _ in range(15):
        steps = np.cumsum([rng.choice((-9, -2, 2, 9)) for _ in range(150)])
        middle = [HIDDEN if rng.random() < 0.2 else 100 + int(step) for step in steps]
        end = rng.choice((40, 160))

        crossings = [kind for _, kind in at_gate([40, *middle, end])]
        visits = [event[1] for event in in_room([40, *middle, end])]

        for kinds, pair in ((crossings, ["forward", "backward"]), (visits, ["enter", "leave"])):
            assert kinds == (pair * 99)[: len(kinds)]
            assert len(kinds) % 2 == (end == 160)


def test_fractions_are_of_the_image_and_events_have_labels():
    image = skerry.Image("image")
    inputs = [skerry.Array(of, of=of) for of in ("rect", "int", "string")]
    gate = ops.line_events(*inputs, name="gate", line=((0, 0.5), (1, 0.5)))
    run = skerry.compile(skerry.Graph([image, *inputs], {"gate": gate}))
    blank = np.zeros((100, 300), np.uint8)

    found = run.stream(
        [(blank, [(200, y, 9, 9), (9, y, 9, 9)], [7, 0], ["fox", "owl"]) for y in (30, 60)]
    )

    assert [outputs["gate"] for outputs in found] == [
        [],
        [{"name": "gate", "track": 7, "label": "fox", "kind": "forward", "dwell": None}],
    ]


def test_a_line_outside_the_image_is_refused():
    image, inputs = skerry.Image("image"), [skerry.Array(of, of=of) for of in ("rect", "int")]
    gate = ops.line_events(*inputs, name="gate", line=((0, 300), (768, 300)))
    run = skerry.compile(skerry.Graph([image, *inputs], {"gate": gate}))

    with pytest.raises(skerry.OpError, match="gate lies outside the image, which is 320 x 240"):
        list(run.stream([(np.zeros((240, 320), np.uint8), [], [])]))


def test_fractions_of_no_image_are_refused():
    with pytest.raises(skerry.OpError, match="fractions of an image, but the graph takes none"):
        at_gate([60], line=((0, 0.5), (1, 0.5)))


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ({"line": ((5, 5), (5, 5))}, "two different points"),
        ({"line": ((0, 0), (5, 5), (9, 9))}, "must be two points"),
        ({"line": ((0, 0.5), (768, 0.5))}, "mixes fractions and pixels"),
        ({"zone": ((0, 0), (50, 50))}, "3 to 1,000 corners"),
        ({"zone": ((0, 0), (5, 5), (9, 9))}, "no area"),
        ({"zone": ((0, 0), (9, 0), (0, 9), (9, 9))}, "edges that cross"),
    ],
)
def test_a_wrong_line_or_zone_is_refused(place, message):
    with pytest.raises(skerry.GraphError, match=message):
        (at_gate if "line" in place else in_room)([], **place)
