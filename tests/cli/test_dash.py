"""`-` in the place of an output file."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from skerry.cli import app
from tests.support.photos import mean_graph, write_images


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mean_graph().save("mean.json")


@pytest.mark.parametrize("out", ["-", "--out -"])
def test_a_graph_goes_to_standard_output(out, capfd):
    assert CliRunner().invoke(app, f"graph convert mean.json {out}").exit_code == 0

    assert json.loads(capfd.readouterr().out) == json.loads(Path("mean.json").read_text())
    assert not Path("-").exists()


@pytest.mark.parametrize(
    ("out", "path", "format"),
    [
        ("-", "/dev/stdout", "jsonl"),
        ("- --format csv", "/dev/stdout", "csv"),
        ("./- --format csv", "-", "csv"),
    ],
)
def test_an_export_goes_there_unless_a_file_is_meant(out, path, format, tmp_path, monkeypatch):
    write_images(tmp_path / "photos", 1)
    ran = []
    monkeypatch.setattr("skerry.cli.commands.run.on_stop_signals", lambda _: None)
    monkeypatch.setattr("skerry.cli.commands.run._run", lambda _, where, *__: ran.append(where))

    CliRunner().invoke(app, f"run mean.json photos --processes 1 --out {out}")

    assert [(str(each.path), each.format.name) for each in ran] == [(path, format)]


def test_a_drawing_on_standard_output_is_text(capfd):
    plain = CliRunner().invoke(app, "graph show mean.json").stdout

    assert CliRunner().invoke(app, "graph show mean.json --out -").exit_code == 0
    assert capfd.readouterr().out == plain != ""
