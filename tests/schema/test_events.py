import numpy as np
import pytest

from skerry.schema.detections import detections
from skerry.schema.events import events, read_event

ROLES = {"b": "boxes", "l": "labels", "t": "tracks", "gate": "events", "door": "events"}
FOUND = {"b": [[0, 0, 4, 4], [9, 9, 4, 4]], "l": ["cat", "dog"], "t": [0, 7]}


def test_a_detection_has_its_track_or_none_yet():
    assert [one["track"] for one in detections(FOUND, ROLES)] == [None, 7]


def test_a_row_has_the_events_of_all_outputs_with_the_labels_of_their_boxes():
    outputs = FOUND | {
        "gate": [{"name": "gate", "track": 7, "kind": "forward"}],
        "door": [{"name": "door", "track": 3, "label": "fox", "kind": "leave", "dwell": 2}],
    }

    assert events(outputs, ROLES, detections(outputs, ROLES)) == [
        {"name": "gate", "track": 7, "label": "dog", "kind": "forward", "dwell": None},
        {"name": "door", "track": 3, "label": "fox", "kind": "leave", "dwell": 2.0},
    ]


@pytest.mark.parametrize(
    "wrong", [{"kind": "in"}, {"track": "7"}, {"name": 1}, {"dwell": "2"}, {"dwell": float("nan")}]
)
def test_what_is_no_event_is_passed_over(wrong):
    outputs = {"gate": [{"name": "gate", "track": 7, "kind": "forward"} | wrong], "door": None}

    assert events(outputs, ROLES, []) == []


def test_an_event_holds_plain_numbers():
    given = {"name": "a", "track": np.int64(2), "kind": "leave", "dwell": np.float32(0.5)}

    assert [type(read_event(given)[key]) for key in ("track", "dwell")] == [int, float]
