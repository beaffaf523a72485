import subprocess
import sys

import numpy as np
import pytest

import skerry
from skerry import ops, tasks
from tests.support.graphs import reloaded
from tests.support.models import channel_means
from tests.support.tasks import BOXES, color_detector, colored

pytestmark = pytest.mark.usefixtures("folder")

IMAGE = skerry.Image("image")


def run(outputs, pixels):
    return skerry.compile(reloaded(skerry.Graph([IMAGE], outputs)), threads=1)(pixels)


def test_a_block_runs_with_nothing_else_said():
    found = run(tasks.detect(IMAGE, model="best.onnx"), colored(255, 153))

    assert list(found) == ["boxes", "labels", "scores"]
    assert found["labels"] == ["red", "green"]
    assert found["scores"] == pytest.approx([1, 0.6], abs=1e-4)
    assert np.array(found["boxes"]).tolist() == [BOXES["red"], BOXES["green"]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"threshold": 0.7}, ["red"]),
        ({"threshold": "0.3"}, ["red", "green", "no"]),
        ({"only": ["green"]}, ["green"]),
        ({"only": " GREEN, no,"}, ["green", "no"]),
        ({"only": [1]}, ["green"]),
        ({"labels": "a,b,c", "only": "b"}, ["b"]),
    ],
)
def test_options_choose_what_is_kept(options, expected):
    found = run(tasks.detect(IMAGE, model="best.onnx", **options), colored(255, 153, 102))

    assert found["labels"] == expected


def test_a_file_without_metadata_takes_its_labels_from_a_file(folder):
    color_detector(folder / "bare.onnx", names=None)
    (folder / "data.yaml").write_text("names: [ruby, jade, lapis]")

    unnamed = run(tasks.detect(IMAGE, model="bare.onnx"), colored(green=255))
    named = run(tasks.detect(IMAGE, model="bare.onnx", labels="data.yaml"), colored(green=255))

    assert (unnamed["labels"], named["labels"]) == ([1], ["jade"])


def test_a_block_runs_within_the_boxes_of_another(folder):
    pixels = colored(255, 153)
    pixels[24:40, 24:40] = (255, 0, 0)
    found = tasks.detect(IMAGE, model="best.onnx")
    model = channel_means(folder / "means.onnx")
    kinds = tasks.classify(IMAGE, model=model, labels=["r", "g", "b"], top=1, within=found.boxes)

    result = run({"kinds": kinds.labels, "parent": kinds.parent}, pixels)

    assert result == {"kinds": ["r", "b"], "parent": [0, 1]}


def test_the_users_settings_outrank_the_models_own_even_where_they_are_skerrys_defaults():
    found = tasks.detect(IMAGE, model=skerry.Network("best.onnx", color="bgr"))

    assert run(found, colored(red=255))["labels"] == ["no"]


def test_two_models_of_one_task_get_a_tag_each_and_leave_the_users_tag_alone(folder):
    color_detector(folder / "other.onnx")
    first, again, other = (
        tasks.detect(IMAGE, model=f"{n}.onnx") for n in ("best", "best", "other")
    )
    own = ops.infer("detector", IMAGE)

    graph = skerry.Graph([IMAGE], {"a": first.boxes, "b": again.boxes, "c": other.boxes, "d": own})

    assert {tag: network.model for tag, network in graph.networks.items()} == {
        "detector_2": str(folder / "best.onnx"),
        "detector_3": str(folder / "other.onnx"),
    }


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("detect", {"treshold": 0.5}, 'no option "treshold"; did you mean "threshold"'),
        ("detect", {"conf": 0.5}, 'did you mean "threshold"'),
        ("detect", {"precision": "auto"}, "say --precision"),
        ("detect", {"threshold": 70}, "threshold: must be less than or equal to 1"),
        ("detect", {"only": "gren"}, 'no class "gren"; did you mean "green"'),
        ("detect", {"only": ","}, "only: .*at least 1"),
        ("detect", {"labels": "fox,deer"}, "3 fixed classes.*leave the model out"),
        ("detect", {"labels": "missing.txt"}, "cannot read the labels in missing.txt"),
        ("detect", {"networks": {"detecter": "best.onnx"}}, 'did you mean "detector"'),
        ("detect", {"networks": {"detector": "b.onnx"}}, "name two models"),
        ("classify", {}, "a model for detect, not for classify. Run `skerry run detect`"),
        ("faces", {}, "a model for detect, not for faces"),
        ("embed", {"top": 1}, 'no option "top", nor any other'),
    ],
)
def test_a_mistake_gets_a_message_that_names_the_fix(task, options, message):
    with pytest.raises((skerry.JobError, skerry.ModelError), match=message):
        getattr(tasks, task)(IMAGE, model="best.onnx", **options)


def test_an_output_that_a_model_lacks_is_named():
    with pytest.raises(AttributeError, match='no output "masks", only boxes, labels, scores'):
        _ = tasks.detect(IMAGE, model="best.onnx").masks


def test_building_a_task_loads_no_runtime():
    code = """
import sys, skerry
skerry.tasks.detect(skerry.Image("image"), model="best.onnx")
print(*{"cv2", "openvino", "onnxruntime", "torch", "transformers", "sqlalchemy"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
