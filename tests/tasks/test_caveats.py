"""What a task tells its user of a model that it runs all the same."""

import pytest
import yaml

import skerry
from tests.support.models import channel_means
from tests.support.tasks import color_detector, colored


def test_assumed_numbers_are_told_until_the_user_confirms_them(tmp_path, caplog):
    image, model = skerry.Image("image"), channel_means(tmp_path / "bare.onnx")

    skerry.tasks.classify(image, model=model)
    [message] = caplog.messages
    assumed = yaml.safe_load(message[message.index("{") : message.index("}") + 1])
    skerry.tasks.classify(image, model=model, networks={"classifier": assumed})

    assert assumed == {
        "color": "rgb",
        "scale": pytest.approx(1 / 255, 1e-5),
        "mean": [0.485, 0.456, 0.406],
        "std": [0.229, 0.224, 0.225],
    }
    assert message.startswith("classifier: ")
    assert caplog.messages == [message]


@pytest.mark.parametrize("batch", [1, 4])
def test_an_export_with_a_fixed_batch_runs_and_tells_its_cost(tmp_path, caplog, batch):
    image = skerry.Image("image")
    found = skerry.tasks.detect(image, model=color_detector(tmp_path / "best.onnx", batch=batch))

    assert skerry.compile(skerry.Graph([image], found))(colored(green=255))["labels"] == ["green"]
    assert ["batch=1" in message for message in caplog.messages] == [True] * (batch > 1)


def test_multi_label_is_refused_for_fixed_classes(tmp_path):
    model = channel_means(tmp_path / "bare.onnx")

    with pytest.raises(skerry.JobError, match="multi_label is for words of your own"):
        skerry.tasks.classify(skerry.Image("image"), model=model, multi_label=True)
