import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.schema.detections import detections

ROLES = {"b": "boxes", "l": "labels", "s": "scores"}
BOX, OTHER = [1, 2, 3, 4], [5, 6, 7, 8]


def found(outputs, roles):
    return [tuple(each.values()) for each in detections(outputs, roles)]


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        (
            {"b": [BOX, OTHER], "l": [3, -1], "s": [0.5, None]},
            [("3", 0.5, BOX), (None, None, OTHER)],
        ),
        ({"b": [BOX], "l": [["cat", "dog"]], "s": [[0.2, 0.7]]}, [("dog", 0.7, BOX)]),
        ({"b": [[0, 0, 0, 0], BOX], "l": ["gone", "cat"], "s": [1, 1]}, [("cat", 1.0, BOX)]),
        ({"b": [BOX, OTHER], "l": ["cat"], "s": [1, 0]}, [(None, 1.0, BOX), (None, 0.0, OTHER)]),
        ({"b": BOX, "l": "cat", "s": 0.5}, [("cat", 0.5, BOX)]),
        ({"b": [], "l": [], "s": []}, []),
    ],
)
def test_each_box_gets_its_own_best_label(outputs, expected):
    assert found(outputs, ROLES) == expected


def test_a_classification_is_one_detection_and_names_beat_numbers():
    outputs = {"classes": [7, 2], "names": ["cat", "dog"], "scores": [0.6, 0.3]}
    roles = {"classes": "labels", "names": "labels", "scores": "scores"}

    assert found(outputs, roles) == [("cat", 0.6, None)]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.just("artifact"), inner),
)


@given(st.dictionaries(st.sampled_from("bls"), JSON), st.sampled_from(["bls", "ls"]))
def test_outputs_of_any_form_give_sound_detections(outputs, names):
    for label, score, box in found(outputs, {name: ROLES[name] for name in names}):
        assert isinstance(label, str | None)
        assert isinstance(score, float | None)
        assert box is None or len(box) == 4
