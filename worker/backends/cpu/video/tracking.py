from collections.abc import Sequence

from skerry.schema.events import Event
from skerry.schema.places import PATIENCE, Anchor, Point
from skerry.worker.backends.cpu.rects import Rect
from skerry.worker.backends.cpu.tracking.counting import in_step, time_of
from skerry.worker.backends.cpu.tracking.lines import LineCounter
from skerry.worker.backends.cpu.tracking.tracker import Tracker
from skerry.worker.backends.cpu.tracking.zones import ZoneCounter
from skerry.worker.graph.kernels import Stamp, kernel
from skerry.worker.graph.ops.video import tracking as ops


@kernel(ops.track)
class Track:
    def __init__(self, *, threshold: float, patience: float, alike: Sequence[int | str]) -> None:
        self._tracker, self._alike = Tracker(threshold=threshold, patience=patience), alike

    def __call__(
        self,
        boxes: list[Rect],
        scores: list[float],
        labels: list[int | str] | None = None,
        *,
        stamp: Stamp,
    ) -> list[int]:
        classes = [None if n in self._alike else n for n in in_step(boxes, scores, labels)]
        return self._tracker.update(boxes, scores, classes, time_of(stamp))


@kernel(ops.line_events)
class LineEvents(LineCounter):
    def __init__(self, *, name: str, line: Sequence[Point], anchor: Anchor) -> None:
        super().__init__(name, line, anchor, ops.frames_held(PATIENCE).seconds)


@kernel(ops.zone_events)
class ZoneEvents(ZoneCounter):
    def __init__(
        self, *, name: str, zone: Sequence[Point], anchor: Anchor, patience: float
    ) -> None:
        super().__init__(name, zone, anchor, ops.frames_held(patience).seconds, patience)


@kernel(ops.join_events)
def join_events(*events: list[Event]) -> list[Event]:
    return [event for each in events for event in each]
