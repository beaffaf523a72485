"""Small photos and jobs whose results are known from how they were made."""

import cv2
import numpy as np

import skerry
from skerry import ops


def write_images(folder, count, size=(12, 8)):
    """Flat images. Returns each one's path and the mean that it must have."""
    folder.mkdir(parents=True, exist_ok=True)
    means = {}
    for number in range(count):
        color = [number % 256, number // 256, 200]
        path = folder / f"{number:05}.png"
        cv2.imwrite(str(path), np.full((size[1], size[0], 3), color, np.uint8))
        means[str(path)] = [*color, 0]
    return means


def mean_graph():
    image = skerry.Image("image")
    return skerry.Graph([image], {"mean": ops.mean(image)})


def slow_mean_graph():
    """The same means, at some tens of milliseconds a picture, to leave time for a fault."""
    image = skerry.Image("image")
    blurred = ops.gaussian_blur(ops.resize(image, size=(1000, 1000)), size=61)
    return skerry.Graph([image], {"mean": ops.mean(blurred)})


def classify_graph():
    image = skerry.Image("image")
    scores, classes = ops.top_k(ops.infer("net", image).named("classify"), k=3)
    return skerry.Graph([image], {"classes": classes, "scores": scores})


def means_of(rows):
    """Each row's mean by its source. Fails if a source has two rows."""
    rows = list(rows)
    means = {row["source"]: [round(x) for x in row["outputs"]["mean"]] for row in rows}
    assert len(means) == len(rows)
    return means
