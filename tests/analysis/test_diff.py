"""Which changes between two jobs are found, which pass as noise, and what the command says."""

import json
from contextlib import closing
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from skerry.analysis.diff.findings import Rules
from skerry.analysis.diff.jobs import compare_jobs
from skerry.analysis.diff.outputs import compare_outputs
from skerry.cli import app
from skerry.errors import UsageError
from skerry.schema.records import JobState
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from tests.support import queue

ROLES = {"boxes": "boxes", "labels": "labels", "scores": "scores", "vector": "embedding"}
CAT, DOG = ("cat", 0.9, [0, 0, 100, 100]), ("dog", 0.8, [300, 0, 100, 100])


def row(*found, source="/a.jpg", frame=0, error=None, **outputs):
    detections = [dict(zip(("label", "score", "box"), one, strict=True)) for one in found]
    keys = {"labels": "label", "scores": "score", "boxes": "box"}
    lists = {name: [one[key] for one in detections] for name, key in keys.items()}
    if found and found[0][2] is None:
        del lists["boxes"]
    return {
        "source": source,
        "frame": frame,
        "status": "failed" if error else "ok",
        "error": error,
        "outputs": None if error else lists | outputs,
    }


def artifact(location):
    return {"artifact": location, "shape": [9, 9], "dtype": "uint8"}


def kinds(a, b, **rules):
    return [change.kind for change in compare_outputs(a, b, Rules.parse(**rules), (ROLES, ROLES))]


def compare(a, b, limit=None, **rules):
    counts = SimpleNamespace(ok=1)
    jobs = (
        SimpleNamespace(id=i, state=JobState.SUCCEEDED, counts=counts, roles=ROLES) for i in "ab"
    )
    return compare_jobs(*jobs, {"a": a, "b": b}.get, Rules.parse(**rules), limit)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (row(CAT, DOG), row(DOG, ("cat", 0.89, [1, 0, 100, 101])), []),
        (row(CAT), row(("dog", 0.5, CAT[2])), ["label"]),
        (row(CAT), row(("cat", 0.7, CAT[2])), ["score"]),
        (row(CAT), row(("cat", 0.9, [50, 0, 100, 100])), ["moved"]),
        (row(CAT), row(("dog", 0.9, [50, 0, 100, 100])), ["removed", "added"]),
        (row(CAT), row(CAT, CAT), ["added"]),
        (row(CAT), row(), ["removed"]),
        (row(CAT, ("dog", 0.8, CAT[2])), row(("dog", 0.8, CAT[2]), CAT), []),
        (row(("cat", 0.9, None)), row(("dog", 0.9, None)), ["label"]),
        (row(CAT, DOG, eyes=[[9.0], [309.0]]), row(DOG, CAT, eyes=[[309.0], [9.0]]), []),
        (row(CAT, DOG, eyes=[[9.0], [309.0]]), row(DOG, CAT, eyes=[[309.0], [50.0]]), ["value"]),
        (row(CAT, eyes=[[9.0]]), row(DOG, CAT, eyes=[[309.0], [9.0]]), ["added"]),
        (row(vector=[[3.0, 4.0]]), row(vector=[[6.0, 8.1]]), []),
        (row(vector=[3.0, 4.0]), row(vector=[4.0, 3.0]), ["embedding"]),
        (row(vector=[0.0, 0.0]), row(vector=[4.0, 3.0]), ["embedding"]),
        (row(vector=[3.0, 4.0]), row(vector=[3.0, 4.0, 0.0]), ["value"]),
        (row(x=artifact("/old/ab.png")), row(x=artifact("s3://new/ab.png")), []),
        (row(x=artifact("/old/ab.png")), row(x=artifact("/old/cd.png")), ["artifact"]),
        (row(x={"mean": 200.0}), row(x={"mean": 201.0}), []),
        (row(x=200), row(x=201), ["value"]),
        (row(x=[0.5]), row(x=[None]), ["value"]),
    ],
)
def test_a_change_is_named_and_noise_is_not(a, b, expected):
    assert kinds(a, b) == expected


def test_the_rules_set_what_counts():
    a, b = row(CAT, x=1), row(("cat", 0.88, [10, 0, 100, 100]), x=2)  # The IoU is 9/11.

    assert kinds(a, b) == ["value"]
    assert kinds(a, b, iou=0.82, outputs="boxes") == ["moved"]
    assert kinds(a, b, iou=0.81, outputs="boxes") == []
    assert kinds(a, b, iou=0.82, tolerance=0.01, outputs="scores") == ["score"]


@pytest.mark.parametrize(
    ("roles", "a", "b", "expected"),
    [
        ({"l": "labels"}, {"l": ["cat", "dog"]}, {"l": ["cat", "fox"]}, []),
        ({"l": "labels", "m": "labels"}, {"l": "cat"}, {"m": "dog"}, ["label"]),
        ({"i": "labels", "l": "labels"}, {"i": 1, "l": "cat"}, {"i": 7, "l": "cat"}, []),
        ({"l": "labels", "m": "labels"}, {"l": "a", "m": "b"}, {"l": "a", "m": "c"}, ["value"]),
        ({"l": "labels", "m": "labels"}, {"l": "a", "m": "b"}, {"l": "c", "m": "b"}, ["label"]),
        ({"s": "scores"}, {"s": [0.9, 0.1]}, {"s": [0.1, 0.9]}, ["value"]),
    ],
)
def test_a_classifier_is_compared_by_its_best_label_and_no_head_is_missed(roles, a, b, expected):
    changes = compare_outputs({"outputs": a}, {"outputs": b}, Rules(), (roles, roles))

    assert [change.kind for change in changes] == expected


def test_rows_are_matched_by_source_and_frame_and_summed_up():
    cat, dog = ("cat", 0.9, None), ("dog", 0.9, None)
    a = [row(cat, source=name) for name in ("/1", "/2", "/3", "/4", "/5")]
    b = [row(cat, source="/1"), row(dog, source="/2"), row(dog, source="/3")]
    b += [row(source="/4", frame=-1, error="cut"), row(cat, source="/5", frame=2)]
    broken = row(source="/6", frame=-1, error="empty")

    diff = compare([*a, broken], [*b, broken])

    assert [(d.source, d.frame, d.changes[0].kind) for d in diff.differences] == [
        ("/2", 0, "label"),
        ("/3", 0, "label"),
        ("/4", 0, "status"),
        ("/5", 0, "only_a"),
        ("/5", 2, "only_b"),
    ]
    assert (diff.items, diff.different, diff.failed_in_both, diff.agreement) == (6, 5, 1, 1 / 6)
    assert [dict(change) for change in diff.label_changes] == [{"a": "cat", "b": "dog", "count": 2}]


def test_the_frames_before_a_cut_are_still_compared():
    frames = [row(CAT, frame=number) for number in range(3)]

    diff = compare(frames, [row(frame=-1, error="cut"), *frames[:2]])

    assert [(d.frame, d.changes[0].kind) for d in diff.differences] == [
        (-1, "only_b"),
        (2, "only_a"),
    ]


def test_neither_job_is_read_far_ahead_of_the_other():
    read = {1: 0, 2: 0}

    def rows(side):
        for number in range(200):
            read[side] += 1
            assert abs(read[1] - read[2]) <= 2
            yield row(frame=number, x=side)

    diff = compare(rows(1), rows(2), limit=3)

    assert (diff.different, len(diff.differences)) == (200, 3)


@pytest.mark.parametrize(
    ("b", "rules", "words"),
    [
        ([row(source="/b.jpg")], {}, "no result in common: a has /a.jpg, frame 0; b has /b.jpg"),
        ([row() | {"outputs": {"y": 1}}], {}, "no output in common"),
        ([row()], {"outputs": "boxs"}, 'output "boxs".*"boxes"'),
        ([row(), row(source="/0.jpg")], {}, "retried"),
        ([row()], {"iou": 0}, "iou"),
        ([row()], {"tolerance": float("nan")}, "tolerance"),
    ],
)
def test_jobs_that_cannot_be_compared_are_refused(b, rules, words):
    with pytest.raises(UsageError, match=words):
        compare([row()], b, **rules)


def test_the_command_reports_and_gates(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, ["diff", *map(str, arguments)])

    def finished(count, **outputs):
        job = queue.new_job(database, queue.names(count))
        while lease := queue.claim(database):
            queue.commit(database, lease, **outputs)
        return job

    with closing(Database(Settings().database())) as database:
        a, b, c = finished(4, x=1.0), finished(3, x=1.01, extra=0), finished(4, x=2.0)
        waiting = queue.new_job(database, queue.names(1))

    assert run(a, a).exit_code == 0
    assert run(a, b, "--min-agreement", 0.75).exit_code == 0
    short = run(a, b)
    assert short.exit_code == 4
    assert "00003.jpg only in A" in " ".join(short.stdout.split())
    assert "3 of 4 items (75%)" in short.stdout
    report = json.loads(run(a, c, "--json", "--limit", 1, "--out", tmp_path / "d.jsonl").stdout)
    assert (report["kinds"], len(report["differences"])) == ({"value": 4}, 1)
    assert len((tmp_path / "d.jsonl").read_text().splitlines()) == 4
    assert '"extra"' in json.loads(run(a, b, "--json").stdout)["notes"][0]
    assert "still queued" in str(run(a, waiting).exception)
