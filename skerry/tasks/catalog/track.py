"""`track`: `detect`, with a number for each object, and events at lines and zones."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from skerry.errors import JobError
from skerry.schema.places import PATIENCE, Anchor, Patience
from skerry.tasks.catalog.detect import (
    FIXED,
    OPEN_VOCABULARY,
    DetectOptions,
    class_names,
    classes_named,
    find_objects,
)
from skerry.tasks.models import Models, named
from skerry.tasks.options import Names
from skerry.tasks.place_options import Lines, Zones, with_single_places
from skerry.tasks.task import ModelName, Networks, Outputs, Task
from skerry.worker.graph.ops.networks.boxes import filter_boxes
from skerry.worker.graph.ops.video import tracking

# Boxes down to this score, or to half the model's usual one, may continue a track.
_DOUBTFUL = 0.1


class TrackOptions(DetectOptions):
    lines: Lines | None = Field(
        None,
        description="Count what crosses these, each two points in pixels or fractions: "
        "gate:0,300,768,300",
    )
    zones: Zones | None = Field(
        None,
        description="Count and time what enters these, each three corners or more: "
        "door:10,10,200,10,200,150",
    )
    alike: Names | None = Field(
        None, description="Classes that the model confuses, which may share a track: car,truck."
    )
    anchor: Anchor = Field(
        "center", description="The point of a box that crosses or enters: center, or bottom."
    )
    patience: Patience = Field(
        PATIENCE, description="For how many seconds an object may be hidden and keep its number."
    )

    @classmethod
    def parse(cls, given: Mapping[str, Any], task: str) -> Self:
        try:
            merged = with_single_places(given)
        except ValueError as error:
            raise JobError(f"{task}: an option {error}") from None
        return super().parse(merged, task)


def track(
    image: Any,
    *,
    model: ModelName | None = None,
    within: Any = None,
    networks: Networks | None = None,
    **options: Any,
) -> Outputs:
    """Follow objects through a video, and count them at lines and zones.

    Args:
        image: A placeholder.
        model: A hub repository, a folder of that kind, or an ONNX or OpenVINO file. A `Network`
            sets its precision or backend too.
        within: Boxes, such as another block's. The detector then runs on each, and gives one flat
            list, whose `parent` indexes those boxes.
        networks: As in a job file, by the tags that `skerry tasks` shows.
        **options: Those of `detect`, and `lines`, `zones`, `alike`, `anchor` and `patience`.

    Returns:
        What `detect` gives, and `tracks`: the number of each box's object, or 0 while it has none
        yet. With lines or zones, also `events`.

    Raises:
        JobError: An option or a label is unknown, or its value is wrong.
        ModelError: The model is missing, of no known family, or for another task.

    Example:
        >>> cars = skerry.tasks.track(image, only=["car"], lines={"gate": [(0, 0.5), (1, 0.5)]})
        >>> skerry.Graph([image], cars)
    """
    return TASK.apply(image, model, within, networks, options)


def _build(image: Any, models: Models, options: TrackOptions, within: Any) -> dict[str, Any]:
    model = models.open(options.default_model)
    task, usual = model.serving("detect", "segment"), model.family.threshold
    threshold = usual if options.threshold is None else options.threshold
    # The detector's own threshold stays put, so that another `threshold` runs no network again.
    wide = options.model_copy(update={"threshold": min(_DOUBTFUL, usual / 2, threshold)})
    found = find_objects(image, model, task, wide, within, numbered=True)
    names = class_names(model, options)
    boxes, labels = found["boxes"], named(found["labels"], names)
    alike = {n for name in options.alike or () for n in classes_named(name, names, model, "alike")}
    tracks = tracking.track(
        boxes,
        found["scores"],
        labels,
        threshold=threshold,
        patience=options.patience,
        alike=tuple(names[n] if names else n for n in sorted(alike)),
    )
    # The counters see the doubtful boxes too: an object that is half hidden has not left.
    events = [
        tracking.line_events(boxes, tracks, labels, name=name, line=line, anchor=options.anchor)
        for name, line in sorted((options.lines or {}).items())
    ] + [
        tracking.zone_events(
            boxes,
            tracks,
            labels,
            name=name,
            zone=zone,
            anchor=options.anchor,
            patience=options.patience,
        )
        for name, zone in sorted((options.zones or {}).items())
    ]
    found["tracks"] = tracks
    outputs = list(dict.fromkeys(["boxes", "scores", "labels", *found]))
    sure = filter_boxes(*(found[name] for name in outputs), threshold=threshold)
    kept: dict[str, Any] = dict(zip(outputs, sure, strict=True))
    kept["labels"] = named(kept["labels"], names)
    return kept | ({"events": tracking.join_events(*events)} if events else {})


TASK = Task(
    block=track,
    build=_build,
    options=TrackOptions,
    models=(FIXED, OPEN_VOCABULARY),
    outputs=("boxes", "labels", "scores", "tracks"),
    examples=(
        "street.mp4 --fps 5 --set only=person --set lines=gate:0,300,768,300",
        "clips/ --set zones=door:0.1,0.1,0.4,0.1,0.4,0.9,0.1,0.9 --out annotated --format videos",
        "street.mp4 --model best.onnx --out tracks.txt --format mot",
    ),
)
