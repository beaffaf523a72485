"""The ready tasks with their default models, each beside its network alone.

They run at bf16 where the CPU has it, since a quicker network shows more of Skerry's own cost.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks.peers.agreement import Same, same_best_box, same_direction
from benchmarks.peers.contenders import usual
from benchmarks.peers.figures import Row, Target
from benchmarks.peers.referee import Entry, Referee
from skerry.schema.job import Network
from skerry.tasks.registry import find_task
from skerry.worker.models.resolving import make

ALONE, NEAR = "network alone", 0.92
_PARTS = {"detect": ("model", usual.DETR), "embed": ("image", usual.SIGLIP)}


def _converted(task: str) -> Path:
    """The file that Skerry runs, so that no contender has a better export."""
    return make(Network(find_task(task).models[0].model, part=_PARTS[task][0])).model


def fetch(rows: Iterable[str]) -> None:
    for task in {"embed" if row == "embed" else "detect" for row in {*rows} & {*ROWS} - {"faces"}}:
        _converted(task)
        usual.download(_PARTS[task][1])


def _precisions(referee: Referee) -> tuple[str, str]:
    """Skerry's, and the peers'."""
    return ("auto", "bf16") if referee.bf16 else ("f32", "f32")


def _alone(referee: Referee, model: Path, shape: tuple[int, int], precision: str) -> Entry:
    player = referee.peer("tuned", work="network", model=model, shape=shape, precision=precision)
    return Entry(player, None, kind="small")


def _race(
    referee: Referee,
    title: str,
    task: str,
    kind: str,
    shape: tuple[int, int] | None,
    **keys: Any,
) -> Row:
    """With the `shape` that the network gets, on average, the network also runs alone."""
    ours, precision = _precisions(referee)
    model = _converted("embed" if task == "embed" else "detect")
    same: Same = same_direction if task == "embed" else same_best_box
    how = {"work": task, "model": model, "precision": precision}
    if task != "embed":
        how["config"] = usual.download(usual.DETR) / "config.json"
    found = {"detect": ("scores",), "track": ("tracks",)}.get(task, ())
    entries = {"Skerry": Entry(referee.task(task, ours, **keys), same, must_find=found)}
    row = Row(f"{title} at {precision}", "images/s" if kind == "small" else "frames/s")
    if shape:
        entries[ALONE] = _alone(referee, model, shape, precision)
        row.targets.append(Target("Skerry", ALONE, NEAR))
    entries["Daft"] = Entry(referee.peer("daft", batch=1, **how), same, inexact=True)
    row.targets.append(Target("Skerry", "Daft", 1))
    script = referee.peer("usual", work=task)
    entries["usual script, f32"] = Entry(script, same, inexact=True, step=1)
    return referee.race(row, entries, kind, warm_on=None if kind == "small" else "one frame")


def detect(referee: Referee) -> Row:
    return _race(referee, "`detect` on 500x375 JPEGs", "detect", "small", (800, 1067))


def detect_video(referee: Referee) -> Row:
    return _race(referee, "`detect` on 720p video", "detect", "short clips", (750, 1333))


def track(referee: Referee) -> Row:
    line = {"lines": {"gate": [[0.5, 0], [0.5, 1]]}}
    return _race(referee, "`track` on 720p video", "track", "short clips", None, options=line)


def embed(referee: Referee) -> Row:
    return _race(referee, "`embed` on 500x375 JPEGs", "embed", "small", (224, 224))


def faces(referee: Referee) -> Row:
    """At f32, as the video row has its face detector."""
    model = referee.models["yunet"]
    ours = referee.task("faces", "f32", model=str(model))
    script = referee.peer("script", work="yunet", model=model)
    entries = {
        "Skerry": Entry(ours, same_best_box, must_find=("scores",)),
        ALONE: _alone(referee, model, (640, 640), "f32"),
        "OpenCV's `FaceDetectorYN`": Entry(script, same_best_box, inexact=True, step=1),
    }
    row = Row("`faces` on 500x375 JPEGs at f32", "images/s", [Target("Skerry", ALONE, NEAR)])
    return referee.race(row, entries, "small")


ROWS = {row.__name__.replace("_", "-"): row for row in (detect, detect_video, embed, faces, track)}
