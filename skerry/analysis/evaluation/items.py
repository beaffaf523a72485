"""The records that pass from the readers, through matching, to the metrics."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from skerry.errors import ConflictError, UsageError
from skerry.schema.records import Job
from skerry.schema.uploads import own_name

UNLABELLED = "object"  # As exports call it.
Size = tuple[int, int]
Box = tuple[float, float, float, float]
NO_BOX: Box = (0, 0, 0, 0)


@dataclass(slots=True)
class Thing:
    """An object or an image's class, be it true or found."""

    label: str
    box: Box = NO_BOX
    score: float | None = None
    shape: Any = None  # COCO's run lengths, or its list of polygons.
    area: float | None = None
    crowd: bool = False
    track: int | None = None

    @property
    def rank(self) -> float:
        return 1.0 if self.score is None else self.score


@dataclass(slots=True)
class Item:
    """As much of a row as scoring needs."""

    source: str
    frame: int = 0
    size: Size | None = None
    found: list[Thing] = field(default_factory=list)
    error: str | None = None
    columns: Mapping[str, Any] | None = None

    @property
    def name(self) -> str:
        return with_frame(own_name(self.source), self.frame)


@dataclass
class Findings:
    """What a job, or a file of predictions, says of its items."""

    name: str
    items: list[Item]
    has: set[str]  # Of boxes, masks and tracks.
    complete: bool = True  # If not, what has no row may be something that it never got to.
    thresholds: tuple[float, ...] = ()  # Those of its graph.

    def labels(self) -> set[str]:
        return {thing.label for item in self.items for thing in item.found}


@dataclass(slots=True)
class Case:
    """An item with its truth. `found` is in the truth's pixels, and `shown` leads back."""

    key: tuple[str, int]  # The same for every job.
    item: Item
    truth: list[Thing]
    found: list[Thing]
    size: Size | None = None
    shown: Callable[[Box], Box] | None = None
    ignored: Iterable[Thing] = ()  # None need be found. A finding on a `crowd` does not count.


@dataclass
class Pairing:
    """The cases, and what is left over on either side."""

    cases: list[Case]
    classes: list[str]
    has: set[str]  # As in `Findings`. Empty for the classes of whole images.
    items_left: list[str] = field(default_factory=list)
    truth_left: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    numbered: bool = False  # Whether a class's place is its number in a model, as with YOLO.


def with_frame(name: str, frame: int) -> str:
    return f"{name}, frame {frame}" if frame > 0 else name


def scorable(job: Job) -> set[str]:
    """What it has, as in `Findings`. Raises unless it can be scored."""
    if not job.state.ended:
        raise ConflictError(
            f"job {job.id} is still {job.state}. Wait for it to end, or: skerry cancel {job.id}"
        )
    if not job.counts.ok:
        raise UsageError(f"job {job.id} has no results to score. See: skerry status {job.id}")
    roles = {"masks" if role == "polygons" else str(role) for role in job.roles.values()}
    if not roles & {"boxes", "labels"}:
        raise UsageError(
            f"no output of job {job.id} has the role boxes or labels, so there is nothing to "
            "score. Name one in the job file, as in `roles: {NAME: labels}`"
        )
    return roles & {"boxes", "masks", "tracks"} if "boxes" in roles else set()


def of_job(job: Job, rows: Iterable[Mapping[str, Any]], graph: Mapping[str, Any]) -> Findings:
    """`graph` is the JSON of the job's."""
    has = scorable(job)
    given = (node.get("params", {}).get("threshold") for node in graph.get("nodes", ()))
    thresholds = tuple(each for each in given if isinstance(each, int | float))
    items = [of_row(row, boxes=bool(has)) for row in rows]
    return Findings(job.id, items, has, job.is_complete, thresholds)


def of_row(row: Mapping[str, Any], *, boxes: bool) -> Item:
    found = []
    for one in row["detections"]:
        if boxes and not one["box"]:
            continue
        corners = one.get("polygon")
        shape = one.get("mask") or (corners and [[n for corner in corners for n in corner]])
        x, y, width, height = one["box"] or NO_BOX
        label, box = one["label"] or UNLABELLED, (x, y, width, height)
        found.append(Thing(label, box, one["score"], shape, track=one.get("track") or None))
    size = (row["width"], row["height"]) if row["width"] and row["height"] else None
    error = (row["error"] or "it failed") if row["status"] == "failed" else None
    return Item(row["source"], row["frame"], size, found, error, row["columns"] or None)
