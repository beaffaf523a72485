"""A tiny detector in the form of an Ultralytics export, and images whose answers are plain."""

import cv2
import numpy as np
import onnx
from onnx import helper

from tests.support.models import save_model

NAMES = ("red", "green", "no")  # YAML would read the last as a boolean.
BOXES = {"red": [4, 4, 16, 16], "green": [24, 24, 16, 16], "no": [44, 44, 16, 16]}


def color_detector(path, names=NAMES, batch=1):
    """Class c has a fixed box, and scores the mean of channel c, in RGB."""
    boxes, cells = np.zeros((batch, 4, 84), np.float32), np.eye(3, 84, dtype=np.float32)[None]
    boxes[..., :3] = np.transpose([(x + w / 2, y + h / 2, w, h) for x, y, w, h in BOXES.values()])
    nodes = [
        helper.make_node("ReduceMean", ["images"], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("Unsqueeze", ["means", "last"], ["column"]),
        helper.make_node("Mul", ["column", "cells"], ["scores"]),
        helper.make_node("Concat", ["boxes", "scores"], ["output0"], axis=1),
    ]
    ports = {"images": ("float32", (batch, 3, 64, 64))}, {"output0": ("float32", (batch, 7, 84))}
    model = onnx.load(
        save_model(path, nodes, *ports, {"boxes": boxes, "cells": cells, "last": [2]})
    )
    if names:
        said = {"task": "detect", "stride": "32", "imgsz": "[64, 64]"}
        helper.set_model_props(model, said | {"names": str(dict(enumerate(names)))})
    onnx.save(model, path)
    return str(path)


def colored(red=0, green=0, blue=0):
    return np.full((64, 64, 3), (blue, green, red), np.uint8)


def write_colors(folder):
    folder.mkdir()
    for name, color in {"black": (), "red": (255,), "yellow": (255, 153)}.items():
        cv2.imwrite(str(folder / f"{name}.png"), colored(*color))
    return folder
