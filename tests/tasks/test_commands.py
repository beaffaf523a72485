import json

import pytest
from typer.testing import CliRunner

import skerry
from skerry.cli import app
from skerry.cli.job_spec import describe_job
from skerry.cli.options import JobChanges
from skerry.scheduler.tuning.job_editing import edit_job_file
from skerry.schema.job import JobSpec
from skerry.tasks.registry import task_names
from tests.support import processes
from tests.support.videos import write_video

pytestmark = pytest.mark.usefixtures("folder")


def command(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False).stdout


def lines_of(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def test_one_line_runs_a_task_and_says_what_was_found(folder):
    (folder / "photos/broken.jpg").write_text("no image")
    arguments = ("--model", "best.onnx", "--set", "threshold=0.5", "--out", "found.csv")

    done = processes.skerry("run", "detect", "photos/", *arguments, status=3, cwd=folder)

    *files, failure, total = lines_of(done.stdout)
    assert files == ["black.png nothing", "red.png red", "yellow.png red, green"]
    assert failure.startswith("failed: ")
    assert total == "Found 3 objects in 3 images: red (2), green (1)."
    assert "skerry view" in done.stderr
    assert "green" in (folder / "found.csv").read_text()


def test_a_video_is_summed_up_in_one_line(folder):
    write_video(folder / "clip.mp4", 6)
    arguments = ("--model", "best.onnx", "--set", "threshold=0.01", "--set", "only=red")

    done = processes.skerry("run", "detect", "clip.mp4", *arguments, "--every", "2", cwd=folder)

    assert lines_of(done.stdout) == [
        "clip.mp4 3 frames: red",
        "Found 3 objects in 3 frames of 1 file: red (3).",
    ]


def test_a_file_of_a_tasks_name_wins_and_a_folder_does_not(folder):
    (folder / "detect").write_text("task: embed")
    (folder / "classify").mkdir()

    assert (describe_job("detect").task, describe_job("classify").task) == ("embed", "classify")
    with pytest.raises(skerry.JobError, match='no task or file "face"; did you mean "faces"'):
        describe_job("face")


def test_flags_outrank_the_job_file(folder):
    text = "task: detect\noptions: {threshold: 0.5, tile: 640}\nnetworks: {detector: best.onnx}"
    (folder / "job.yaml").write_text(text)
    changes = JobChanges("acme/net", ['only=["a, b", c]', "tile="], precision="auto")

    spec = describe_job("job.yaml", changes=changes)

    assert spec.options == {"threshold": "0.5", "tile": None, "only": ["a, b", "c"]}
    assert (spec.model, spec.networks["detector"].precision) == ("hf://acme/net", "auto")
    assert "best" not in spec.networks["detector"].model


@pytest.mark.parametrize(("name", "takes_set"), [("run", True), ("jobs", False)])
def test_an_option_written_as_a_flag_is_pointed_to_set(name, takes_set):
    said = CliRunner().invoke(app, [name, "--threshold", "0.7"]).output

    assert "No such option" in said
    assert ("threshold=VALUE" in said) == takes_set


def test_a_graph_refuses_the_flags_of_a_task(folder):
    (folder / "job.yaml").write_text("graph: graph.json")

    with pytest.raises(skerry.UsageError, match="--net TAG=MODEL"):
        describe_job("job.yaml", changes=JobChanges(model="best.onnx"))


def test_a_task_is_drawn_and_saved_as_any_graph(folder):
    shown = command("graph", "show", "detect", "--model", "best.onnx", "--set", "only=red")
    command("graph", "convert", "detect", "--model", "best.onnx", "--out", "saved.json")

    assert "filter_boxes" in shown
    assert skerry.load_graph("saved.json").networks["detector"].model == f"{folder}/best.onnx"


def test_tuning_can_write_into_a_job_that_lists_no_networks(folder):
    (job := folder / "job.yaml").write_text("task: detect  # Mine.\ninputs: photos\n")
    keys = ("networks", "detector")

    edit_job_file(job, {(*keys, "precision"): "bf16", (*keys, "backend"): "openvino"})

    network = JobSpec.load(job).networks["detector"]
    assert (network.precision, network.backend) == ("bf16", "openvino")
    assert job.read_text().startswith("task: detect  # Mine.\n")


def test_the_command_lists_what_the_api_does(callers):
    assert json.loads(command("tasks", "--json")) == callers.guest.get("/v1/tasks").json()


@pytest.mark.parametrize("name", task_names())
def test_each_task_shows_its_options_tags_and_licences(name):
    described, shown = json.loads(command("tasks", name, "--json")), command("tasks", name)
    networks = [each[key] for each in described["networks"] for key in ("tag", "license")]

    assert [w for w in (*described["options"]["properties"], *networks) if w not in shown] == []
    assert name in command("tasks")
