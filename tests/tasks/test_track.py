import csv

import numpy as np
import pytest

import skerry
from skerry.cli.job_spec import describe_job
from skerry.cli.options import JobChanges
from skerry.errors import JobError
from skerry.tasks.jobs import with_checked_options
from tests.support.tasks import colored
from tests.support.tracks import moving_detector
from tests.support.videos import write_video

GATE = [[32.0, 64.0], [32.0, 0.0]]  # Walked up the picture, so forward is to the right.
DOOR = [[20.0, 0.0], [44.0, 0.0], [44.0, 64.0], [20.0, 64.0]]


@pytest.fixture
def walker(folder):
    return str(moving_detector(folder / "walker.onnx"))


def walking(number, *_):
    """It goes 2 pixels a frame from x = 9, and is doubtful for 2.4 s in the middle."""
    return np.full((64, 64, 3), (0, 50 if 6 <= number < 18 else 230, 36 + 8 * number), np.uint8)


def test_doubtful_boxes_keep_a_track_going_but_are_not_among_the_results(walker):
    image = skerry.Image("image")
    found = skerry.tasks.track(image, model=walker, lines={"gate": GATE}, zones={"door": DOOR})
    run = skerry.compile(skerry.Graph([image], found))

    frames = list(run.stream(map(walking, range(24)), fps=5))

    assert [each["tracks"] for each in frames] == [[1]] * 6 + [[]] * 12 + [[1]] * 6
    assert [
        (number, event["name"], event["kind"], event["label"], event["dwell"])
        for number, each in enumerate(frames)
        for event in each["events"]
    ] == [
        (6, "door", "enter", "fox", None),
        (12, "gate", "forward", "fox", None),
        (18, "door", "leave", "fox", 2.4),
    ]


def test_a_job_has_tracks_and_events_in_its_rows_and_exports(walker, folder):
    write_video(folder / "fox.mp4", 24, rate=5, size=(64, 64), draw=walking, options={"qp": "0"})
    options = {"lines": "gate:0.5,1,0.5,0", "zones": {"door": DOOR}}

    job = skerry.run("track", ["fox.mp4"], model=walker, options=options)

    rows = list(job.results())
    assert [one["track"] for row in rows for one in row["detections"]] == [1] * 12
    kinds = [event["kind"] for row in rows for event in row["events"]]
    assert kinds == ["enter", "forward", "leave"]
    job.export("fox.csv")
    with (folder / "fox.csv").open(encoding="utf-8-sig") as file:
        events = [
            (r["track"], r["label"], r["events"]) for r in csv.DictReader(file) if r["events"]
        ]
    assert events[:2] == [("1", "fox", "door enter"), ("1", "fox", "gate forward")]
    assert events[2][2].startswith("door leave 2.")
    job.export("fox.txt", format="mot")
    assert np.loadtxt("fox.txt", delimiter=",")[:, 0].tolist() == [*range(1, 7), *range(19, 25)]


def test_classes_that_are_alike_share_a_track(folder):
    model = moving_detector(folder / "two.onnx", names=("van", "car"))
    frames = [colored(128, 230, 0), colored(128, 0, 230)] * 2

    def tracks(**options):
        image = skerry.Image("image")
        found = skerry.tasks.track(image, model=model, **options)
        run = skerry.compile(skerry.Graph([image], found))
        return [(*each["labels"], *each["tracks"]) for each in run.stream(frames, fps=5)]

    assert tracks() == [("van", 1), ("car", 2)] * 2
    assert tracks(alike="car,van") == [("van", 1), ("car", 1)] * 2


def options_of(*sets):
    return with_checked_options(describe_job("track", [], JobChanges(sets=list(sets)))).options


@pytest.mark.parametrize(
    "text",
    [
        "lines=gate:32,64,32,0",
        "lines=gate=32,64 32,0",
        "lines=gate: (32, 64), (32, 0);",
        "lines={gate: [[32, 64], [32, 0]]}",
        'lines={"gate":[[32,64],[32,0]]}',
        "lines.gate=32,64,32,0",
        "lines.gate=[[32,64],[32,0]]",
    ],
)
def test_a_line_may_be_set_in_any_usual_form(text):
    assert options_of(text) == {"lines": {"gate": GATE}}


def test_lines_may_be_set_one_by_one_or_have_no_name():
    sets = "lines=a:0,0,9,9;b:0,0,9,9", "lines.gate=32,64,32,0", "lines.a="

    assert options_of(*sets) == {"lines": {"b": [[0, 0], [9, 9]], "gate": GATE}}
    assert options_of("lines=[[32,64],[32,0]]") == {"lines": {"line": GATE}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lines=gate", "lines.line: must be points, each an x and a y, as in --set lines=gate:"),
        ("lines=gate:1,2,3", "lines.gate: must be points"),
        ("lines=gate:5,5,5,5", "lines.gate: must be two different points"),
        ("lines=gate:0,nan,5,5", "lines.gate.0.1: .*finite"),
        ("lines=a:0,0,9,9;a:0,0,8,8", 'names two lines "a"'),
        ("zones=door:10,10,200,150", "zones.door: must have 3 to 1,000 corners"),
        ("line=0,0,9,9", 'did you mean "lines"'),
    ],
)
def test_a_wrong_line_or_zone_is_named(text, message):
    with pytest.raises(JobError, match=message):
        options_of(text)


@pytest.mark.parametrize("options", [{}, {"tile": 64}, {"within": [(0, 0, 64, 64)]}])
def test_a_photo_is_a_source_of_one_frame_whose_outputs_have_their_roles(folder, callers, options):
    image = skerry.Image("image")
    found = skerry.tasks.track(image, model="best.onnx", zones="all:0,0,1,0,1,1,0,1", **options)
    skerry.Graph([image], found).save("graph.json")

    job = callers.guest.post("/v1/jobs", json={"graph": "graph.json", "inputs": "photos"}).json()

    black, red, yellow = callers.finish(job["id"])
    assert (black["events"], [one["track"] for one in red["detections"]]) == ([], [1])
    assert (
        [(one["label"], one["track"]) for one in yellow["detections"]]
        == [(event["label"], event["track"]) for event in yellow["events"]]
        == [("red", 1), ("green", 2)]
    )


def test_no_line_zone_or_threshold_runs_the_network_again(walker, folder, callers):
    write_video(folder / "fox.mp4", 6, rate=5, size=(64, 64), draw=walking)

    def detects(**options):
        job = {"task": "track", "model": walker, "inputs": "fox.mp4", "options": options}
        job_id = callers.guest.post("/v1/jobs", json=job).json()["id"]
        assert [row["status"] for row in callers.finish(job_id)] == ["ok"] * 6
        timings = callers.guest.get(f"/v1/jobs/{job_id}").json()["timings"]
        return any(each["name"] == "detector" for each in timings)

    assert detects()
    assert not detects(lines={"gate": GATE}, zones={"door": DOOR}, threshold=0.6, alike="fox")
