"""Build graph.json, a load of two networks: UltraFace, and then ResNet-18 on each face.

ImageNet's classes say nothing about a face. They only give the contenders something to agree on.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import skerry
from skerry import ops


def build(labels: Sequence[str]) -> skerry.Graph:
    image = skerry.Image("image")
    small, placement = ops.stretch(image, size=(320, 240))
    scores, corners = ops.infer("detector", small, outputs=("scores", "boxes"))
    found = ops.decode_boxes(
        placement, corners, scores, units="fraction", background=0, threshold=0.7
    )
    boxes, _, _ = ops.nms(*found, overlap=0.3)
    chances = ops.softmax(ops.infer_list("classifier", image, boxes))
    scores, classes = ops.top_k(chances, k=5)
    names = ops.lookup(classes, labels=labels)
    outputs = {"boxes": boxes, "classes": classes, "scores": scores, "labels": names}
    return skerry.Graph(inputs=[image], outputs=outputs)


def imagenet_labels() -> list[str]:
    """The classify example's, since both use the same classifier."""
    graph = json.loads((Path(__file__).parents[3] / "examples/classify/graph.json").read_bytes())
    return next(node["params"]["labels"] for node in graph["nodes"] if node["op"] == "lookup")


if __name__ == "__main__":
    build(imagenet_labels()).save(Path(__file__).with_name("graph.json"))
