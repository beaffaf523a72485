"""Build graph.json, which names the five likeliest ImageNet classes of a photo.

The class names are ImageNet's, as microsoft/resnet-50 on Hugging Face lists them.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import skerry
from skerry import ops


def build(labels: Sequence[str]) -> skerry.Graph:
    image = skerry.Image("image")
    square = ops.resize(ops.center_crop(image, fraction=0.875), size=(224, 224))
    scores, classes = ops.top_k(ops.softmax(ops.infer("classifier", square)), k=5)
    outputs = {"classes": classes, "scores": scores, "labels": ops.lookup(classes, labels=labels)}
    return skerry.Graph(inputs=[image], outputs=outputs)


def imagenet_labels() -> list[str]:
    from huggingface_hub import hf_hub_download

    config = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())
    return [config["id2label"][str(index)] for index in range(1000)]


if __name__ == "__main__":
    build(imagenet_labels()).save(Path(__file__).with_name("graph.json"))
