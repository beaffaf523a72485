"""Search and duplicates as users meet them, with real files and tiny models."""

import csv
import json
import shutil

import pytest

import skerry
from skerry.cli import app
from skerry.errors import ModelError, UsageError
from tests.support.in_process import LocalJobs
from tests.support.models import channel_means
from tests.support.nights import Nights, day
from tests.support.pretrained import (
    ENCODER,
    publish,
    save,
    transformers,  # noqa: F401 - a fixture
    write_vocabulary,
)
from tests.support.tasks import write_colors
from tests.support.vectors import run_embed


@pytest.fixture
def local_jobs(tmp_path):
    made = LocalJobs(tmp_path)
    yield made
    made.database.close()


@pytest.fixture
def command(capfd):
    def run(*arguments):
        capfd.readouterr()
        app(list(map(str, arguments)), standalone_mode=False)
        out = capfd.readouterr().out
        return list(map(json.loads, out.splitlines())) if "--json" in arguments else out

    return run


def stems(items):
    return [item["source"].rpartition("/")[2].partition(".")[0] for item in items]


@pytest.fixture
def colors(local_jobs, tmp_path):
    folder = write_colors(tmp_path / "colors")
    shutil.copy(folder / "red.png", folder / "red again.png")
    return run_embed(local_jobs, channel_means(tmp_path / "means.onnx"), inputs=folder)


def test_an_image_finds_its_likes_which_can_be_exported(
    colors, either_way, models_here, command, tmp_path
):
    query = shutil.copy(tmp_path / "colors/yellow.png", tmp_path / "query.png")

    hits = command("search", colors.id, "--like", query, "--json")
    command("search", colors.id, "--like", query, "--limit", 2, "--out", tmp_path / "hits.csv")
    (group,) = command("duplicates", colors.id, "--threshold", 0.999, "--json")

    assert (stems(hits)[0], hits[0]["score"]) == ("yellow", pytest.approx(1, abs=1e-4))
    assert "yellow.png" in command("search", colors.id, "--like", query).replace("\n", "")
    with (tmp_path / "hits.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["source"], float(row["score"])) for row in csv.DictReader(file)]
    assert rows == [(hit["source"], hit["score"]) for hit in hits[:2]]
    assert stems(group["items"]) == ["red", "red again"]
    assert [item["equal"] for item in group["items"]] == [False, True]
    assert "equal" in command("duplicates", colors.id)
    with pytest.raises(ModelError, match=r"means\.onnx, the model of job \w+, has no text side"):
        command("search", colors.id, "a dog")
    with pytest.raises(UsageError, match="like: "):
        command("search", colors.id, "--like", tmp_path / "means.onnx")


def test_a_source_may_be_given_from_the_current_folder(colors, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "colors")

    hits = skerry.load_job(colors.id).search(like="red.png", frame=0, source="yellow.png")

    assert stems(hits) == ["yellow"]


def test_a_child_process_embeds_the_image_unless_the_model_has_changed(colors, tmp_path):
    job, model = skerry.load_job(colors.id), tmp_path / "means.onnx"
    data = model.read_bytes()
    model.write_bytes(data.replace(b"ReduceMean", b"ReduceProd"))
    with pytest.raises(ModelError, match="has changed since"):
        job.search(like=tmp_path / "colors/yellow.png")
    model.write_bytes(data)

    hits = job.search(like=(tmp_path / "colors/yellow.png").read_bytes(), limit=1)
    hits.export(tmp_path / "hits.parquet")

    assert stems(hits) == ["yellow"]
    assert pytest.importorskip("pyarrow.parquet").read_table(tmp_path / "hits.parquet")[
        "score"
    ].to_pylist() == [hits[0]["score"]]


@pytest.mark.parametrize("form", ["safetensors", "onnx"])
def test_words_go_through_the_text_side_of_the_jobs_model(
    transformers,  # noqa: F811
    local_jobs,
    models_here,
    tmp_path,
    form,
):
    import torch

    (folder := tmp_path / "clip").mkdir()
    vision = {**ENCODER, "image_size": 32, "patch_size": 8}
    sides = {"text_config": write_vocabulary(folder), "vision_config": vision}
    model = transformers.CLIPModel(transformers.CLIPConfig(**sides, projection_dim=16))
    save(folder, model, transformers.CLIPImageProcessorPil(size=32, crop_size=32))
    tokenizer = transformers.CLIPTokenizer.from_pretrained(folder)
    inputs = tokenizer(["a fox"], padding="max_length", max_length=32, return_tensors="pt")
    inputs = {**inputs, "pixel_values": torch.zeros(1, 3, 32, 32)}
    with torch.no_grad():
        words = model(**inputs).text_embeds[0].numpy()
    if form == "onnx":
        publish(folder, model, inputs, ["image_embeds", "text_embeds"])
    job = skerry.load_job(run_embed(local_jobs, folder).id)

    found = {hit["source"]: hit["score"] for hit in job.search("A  Fox")}

    expected = {row["source"]: words @ row["outputs"]["embedding"] for row in job.results()}
    assert found == pytest.approx(expected, abs=1e-4)
    with pytest.raises(ModelError, match="Use fewer words"):
        job.search("a " * 40)


def test_a_schedule_is_searched_in_its_current_days(either_way, command, tmp_path):
    nights = Nights(tmp_path)
    nights.job = {"task": "embed", "model": str(channel_means(tmp_path / "means.onnx"))}
    nights.add()
    for number, channel in ((1, 2), (2, 0), (3, 2)):
        nights.photo(number, f"north/{number}", channel)
        nights.night(number)
    first = next(nights.cams.rglob("1.png"))

    def search(*more):
        hits = command(
            "search", "--schedule", "cams", "--like", first, "--frame", 0, *more, "--json"
        )
        return [(stem, hit["day"]) for stem, hit in zip(stems(hits), hits, strict=True)]

    assert search() == [(str(n), str(day(n))) for n in (3, 1, 2)]
    assert search("--to", day(2), "--where", "camera=north", "--limit", 1) == [("1", str(day(1)))]
    nights.database.close()
