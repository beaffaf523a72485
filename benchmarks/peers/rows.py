"""Each kind of work, with its contenders and its targets.

Contenders whose ratio has a close target stand side by side, so that they meet the same drift.
"""

import operator
import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing

from benchmarks.peers import agreement, data, players, tasks
from benchmarks.peers.agreement import same_edges, same_faces, same_label, same_scores
from benchmarks.peers.figures import Row, Target, in_turn
from benchmarks.peers.players import ContenderError, Peer
from benchmarks.peers.referee import Entry, Referee
from benchmarks.service import EXAMPLES

SCRIPT = "plain script"


def _precisions(referee: Referee) -> dict[str, str]:
    """What the peers are given, and what Skerry is."""
    return {"f32": "f32", "bf16": "auto"} if referee.bf16 else {"f32": "f32"}


def classify(referee: Referee) -> Row:
    row, entries = Row("Classify 500x375 JPEGs", "images/s"), {}
    for precision, ours in _precisions(referee).items():
        check = (same_scores, False) if precision == "f32" else (same_label, True)
        options = {"work": "classify", "precision": precision}
        alone = referee.peer("tuned", work="network", precision=precision)
        entries |= {
            f"hand-tuned {precision}": Entry(referee.peer("tuned", **options), *check),
            f"network alone {precision}": Entry(alone, None),
            f"Skerry {precision}": Entry(referee.job("classify", ours), *check),
            f"Daft {precision}": Entry(referee.peer("daft", batch=1, **options), *check),
        }
        row.targets += [
            Target(f"Skerry {precision}", f"network alone {precision}", 0.92),
            Target(f"Skerry {precision}", f"Daft {precision}", 1),
        ]
    entries[SCRIPT] = Entry(referee.peer("script", work="classify"), same_scores)
    return referee.race(row, entries, "small")


def large(referee: Referee) -> Row:
    precision, ours = list(_precisions(referee).items())[-1]
    options = {"work": "classify", "precision": precision}
    check = (same_label, True) if referee.bf16 else (same_scores, False)
    fast = referee.job("classify", ours, decode="fast")
    entries = {
        "hand-tuned": Entry(referee.peer("tuned", **options), *check),
        "Skerry": Entry(referee.job("classify", ours), *check),
        "Daft": Entry(referee.peer("daft", batch=1, **options), *check),
        "Skerry `decode: fast`": Entry(fast, same_label, inexact=True),
    }
    targets = [Target("Skerry", "Daft", 1.54), Target("Skerry `decode: fast`", "Daft", 1.92)]
    row = Row(f"Classify 12 MP JPEGs at {precision}", "images/s", targets)
    return referee.race(row, entries, "12mp")


def video(referee: Referee) -> Row:
    row, entries = Row("720p video, faces then a classifier", "frames/s"), {}
    for precision, ours in _precisions(referee).items():
        check = (same_faces, False) if precision == "f32" else (agreement.same_face_labels, True)
        tuned = referee.peer("tuned", work="faces", precision=precision)
        entries[f"hand-tuned {precision}"] = Entry(tuned, *check, must_find=("boxes",))
        entries[f"Skerry {precision}"] = Entry(referee.job("faces", ours), *check)
        row.targets.append(Target(f"Skerry {precision}", f"hand-tuned {precision}", 0.97))
    entries[SCRIPT] = Entry(referee.peer("script", work="faces"), same_faces, step=1)
    return referee.race(row, entries, "clips")


def edges(referee: Referee) -> Row:
    contenders = {
        "hand-tuned": referee.peer("tuned", work="edges"),
        "Daft": referee.peer("daft", work="edges", batch=32),
        "Skerry": referee.job("edges"),
        "G-API": referee.peer("gapi", "script", work="gapi"),
    }
    targets = [Target("Skerry", "Daft", 1)]
    entries = {name: Entry(player, same_edges) for name, player in contenders.items()}
    return referee.race(Row("`examples/edges`", "images/s", targets), entries, "small")


def gradient(referee: Referee) -> Row:
    """It runs in memory, with no job, so short turns have no fixed cost."""
    pictures = referee.files("4k", 3)
    options = {"pictures": pictures, "seconds": 2 * referee.scale}
    ours = players.command(sys.executable, "chains", options | {"chain": "skerry"})
    contenders = {
        "`cv2`, reused buffers": referee.peer("tuned", "chains", chain="opencv", **options),
        "Skerry": Peer(ours, referee.scratch),
        "G-API": referee.peer("gapi", "chains", chain="gapi", **options),
    }
    row = Row("Gradient chain on 4K images", "images/s")
    row.targets.append(Target("Skerry", "`cv2`, reused buffers", 2.49))
    row.figures = {name: [] for name in contenders}
    with ExitStack() as stack:
        for player in contenders.values():
            stack.callback(player.close)
        reference = next(iter(contenders.values())).turn(pictures).answers
        for round_ in range(referee.rounds):
            for name in in_turn(list(contenders), round_):
                turn = contenders[name].turn(pictures)
                agreement.require(name, turn.answers, reference, operator.eq)
                row.figures[name].append(turn.items / (turn.ended - turn.began))
                row.agreement[name] = f"all {len(reference)}"
    return row


def rerun(referee: Referee) -> Row:
    count = max(100, round(10_000 * referee.scale))
    changes = count // 100
    target = Target("again", "first run", 0.05, under=True)
    row = Row(f"Classify {count:,} files again, 1% changed", "seconds", [target])
    files, job = referee.files("small", count), referee.job("classify", "auto")
    print(f"{row.title}: the first run", file=sys.stderr)
    first = job.turn(files)
    row.figures = {"first run": [first.ended - first.asked] * referee.rounds, "again": []}
    expected, paths = dict(first.answers), sorted(files.iterdir())
    for round_ in range(referee.rounds):
        # A changed file takes the picture of the next, whose outputs the first run has given.
        for index in range(round_ % 99, changes * 100, 100):
            paths[index].unlink()  # It is a link to the kept data.
            picture = data.file(referee.cache / "data", "small", index + 1)
            paths[index].write_bytes(picture.read_bytes())
            expected[paths[index].name, 0] = first.answers[paths[index + 1].name, 0]
        again = job.turn(files, force=False)
        agreement.require("the rerun", again.answers, expected, same_scores)
        if again.reused != count - changes:
            raise ContenderError(f"the rerun reused {again.reused} rows, not {count - changes}")
        row.figures["again"].append(again.ended - again.asked)
    row.agreement = {"first run": "the reference", "again": f"all {count}"}
    return row


def start(referee: Referee) -> Row:
    """The fixed costs: of a command, and of a job on a service that is running."""
    run, usage, bare = "`skerry run`", "`skerry --help`", "a bare script"
    targets = [Target(run, "Daft", 1.2, under=True, or_within=(0.3, bare))]
    commands = ["Daft", run, bare, usage]
    row = Row("One photo, warm caches", "seconds", targets, {name: [] for name in commands})
    files, job = referee.files("small", 1), EXAMPLES / "classify/job.yaml"
    photo = next(files.iterdir())
    with closing(referee.peer("tuned", work="classify")) as tuned:
        reference = tuned.turn(files).answers
    # A home of its own, since the frozen service may hold its database's lock.
    environment = os.environ | {"SKERRY_HOME": str(referee.folder())}
    for round_ in range(-1, 3 * referee.rounds):
        for name in in_turn(commands, round_):
            out = referee.folder()
            once, rows = {"file": photo, "out": out}, out / "rows.jsonl"
            command = {
                "Daft": referee.command("daft", work="classify", batch=1, once=once),
                bare: referee.command("tuned", "once", work="classify", once=once),
                run: players.skerry_command(
                    "run", job, photo, "--precision", "f32", "--force", "--out", rows
                ),
                usage: players.skerry_command("--help"),
            }[name]
            began = time.perf_counter()
            done = subprocess.run(command, cwd=players.ROOT, env=environment, capture_output=True)
            seconds = time.perf_counter() - began
            if done.returncode:
                raise ContenderError(f"{name}: {done.stderr.decode()}")
            if name != usage:
                agreement.require(name, players.read_answers(out), reference, same_scores)
                row.agreement[name] = "all 1"
            if round_ >= 0:
                row.figures[name].append(seconds)
    service = referee.job("classify")
    turns = [service.turn(files) for _ in range(4 + 3 * referee.rounds)][4:]
    row.figures["a job on the service"] = [turn.ended - turn.asked for turn in turns]
    return row


ROWS = {row.__name__: row for row in (classify, large, video, edges, gradient, start, rerun)}
ROWS |= tasks.ROWS
MODELS = {"video": "ultraface", "faces": "yunet"}
ENVIRONMENTS = {
    "classify": ("script", "tuned", "daft"),
    "large": ("tuned", "daft"),
    "video": ("script", "tuned"),
    "edges": ("tuned", "daft", "gapi"),
    "gradient": ("tuned", "gapi"),
    "start": ("tuned", "daft"),
    "rerun": (),
    **dict.fromkeys(("detect", "detect-video", "embed", "track"), ("tuned", "daft", "usual")),
    "faces": ("tuned", "script"),
}
