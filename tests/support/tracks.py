"""Runs the ops that track and count on boxes that a test makes up."""

import numpy as np
import onnx
from onnx import helper

import skerry
from skerry import ops
from tests.support.models import save_model
from tests.support.truth import truth


def moving_detector(path, count=1, side=12, names=("fox",)):
    """Finds boxes, one above another, in an image of 64 by 64.

    Its red is their x, its green the score of the first class, and its blue that of any second.
    """
    rows = 4 + len(names)
    weights, fixed = np.zeros((3, rows, 84), np.float32), np.zeros((1, rows, 84), np.float32)
    weights[0, 0, :count], weights[1, 4, :count], weights[2, 5:, :count] = 64, 1, 1
    fixed[0, 1, :count], fixed[0, 2:4] = (np.arange(count) + 0.5) * 64 / count, side
    nodes = [
        helper.make_node("ReduceMean", ["images"], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("MatMul", ["means", "weights"], ["flat"]),
        helper.make_node("Reshape", ["flat", "shape"], ["moving"]),
        helper.make_node("Add", ["moving", "fixed"], ["output0"]),
    ]
    ports = {"images": ("float32", (1, 3, 64, 64))}, {"output0": ("float32", (1, rows, 84))}
    constants = {"weights": weights.reshape(3, -1), "fixed": fixed, "shape": [1, rows, 84]}
    model = onnx.load(save_model(path, nodes, *ports, constants))
    said = {
        "task": "detect",
        "stride": "32",
        "imgsz": "[64, 64]",
        "names": str(dict(enumerate(names))),
    }
    helper.set_model_props(model, said)
    onnx.save(model, path)
    return path


def streamed(build, of, frames, fps):
    """A frame is a list of (box, number), or None where it was not observed."""
    seen = skerry.Opaque("seen", of="bool")
    boxes, numbers = skerry.Array("boxes", of="rect"), skerry.Array("numbers", of=of)
    with skerry.when(seen):
        result = build(boxes, numbers)
    run = skerry.compile(skerry.Graph([seen, boxes, numbers], {"result": result}))
    items = [
        (
            frame is not None,
            [tuple(round(side) for side in box) for box, _ in frame or ()],
            [number for _, number in frame or ()],
        )
        for frame in frames
    ]
    return [outputs["result"] for outputs in run.stream(items, fps=fps)]


def tracked(frames, fps, **params):
    return streamed(lambda *inputs: ops.track(*inputs, **params), "float", frames, fps)


def mot_sequence(name, part):
    """The lines of a MOTChallenge file, frame by frame."""
    lines = np.loadtxt(truth("mot") / name / f"{part}.txt", delimiter=",")
    return [lines[lines[:, 0] == frame + 1] for frame in range(int(lines[:, 0].max()))]
