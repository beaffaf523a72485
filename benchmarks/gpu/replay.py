"""A plugin that puts recorded detections in the place of a network's, whose weights are random."""

from collections import defaultdict
from pathlib import Path

import numpy as np

import skerry
from skerry import ops

SCALE = 720 / 576  # From the frames of PETS09.


@skerry.function(roles=("boxes", "scores"))
class Replay:
    def __init__(self, *, file: Path) -> None:
        self.frames = defaultdict(list)
        for frame, _, *box, score in np.loadtxt(file, delimiter=",")[:, :7]:
            self.frames[int(frame) - 1].append((tuple(round(n * SCALE) for n in box), score))
        self.count = max(self.frames) + 1

    def __call__(
        self, index: int, scores: list[float]
    ) -> tuple[list[tuple[int, int, int, int]], list[float]]:
        """It takes the network's `scores`, so that the network runs."""
        found = self.frames[index % self.count]
        return [box for box, _ in found], [score for _, score in found]


def tracking_graph(model: Path, threshold: float, detections: Path) -> skerry.Graph:
    """That of the `track` task with a line and a zone."""
    image = skerry.Image("image")
    found = skerry.tasks.detect(image, model=model, threshold=threshold)
    boxes, scores = Replay(file=detections)(ops.frame_index(image), found.scores)
    tracks = ops.track(boxes, scores)
    gate = ops.line_events(boxes, tracks, name="gate", line=((480, 0), (480, 720)))
    door = ops.zone_events(boxes, tracks, name="door", zone=((0, 0), (400, 0), (400, 720)))
    outputs = {"boxes": boxes, "scores": scores, "tracks": tracks, "gate": gate, "door": door}
    return skerry.Graph([image], outputs)
