"""Runs the ops that track and count on boxes that a test makes up."""

import numpy as np

import skerry
from skerry import ops
from tests.support.truth import truth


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
