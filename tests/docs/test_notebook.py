"""The tutorial's notebook runs in a real kernel."""

import json
import shutil

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.paths import ROOT
from tests.support.tasks import color_detector, write_colors


def executed(folder, parameters=""):
    """What each cell showed, by its last line."""
    notebook = nbformat.read(ROOT / "docs/tutorial.ipynb", as_version=4)
    (first,) = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    first.source += f"\n{parameters}"
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": folder}}).execute()
    return {
        cell.source.splitlines()[-1]: {
            kind: data for output in cell.outputs for kind, data in output.get("data", {}).items()
        }
        for cell in notebook.cells
        if cell.cell_type == "code"
    }


def exported_labels(folder):
    coco = json.loads((folder / "found.json").read_text())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    return [names[found["category_id"]] for found in coco["annotations"]]


@pytest.mark.external
def test_the_notebook_shows_plots_and_exports(tmp_path):
    write_colors(tmp_path / "photos")
    color_detector(tmp_path / "best.onnx")

    shown = executed(tmp_path, 'MODEL = "best.onnx"')

    assert "<td>red</td><td>2</td>" in shown["job"]["text/html"]
    assert shown["job.show()"]["text/html"].count("<img") == 3
    assert sum("image/png" in cell for cell in shown.values()) == 1
    assert "0.333333" in shown['table[["source", "brightness"]]']["text/plain"]  # Pure red.
    assert exported_labels(tmp_path) == ["red", "red"]


@pytest.mark.big
def test_the_notebook_finds_the_cat_with_the_default_model(tmp_path, monkeypatch):
    monkeypatch.delenv("SKERRY_MODEL_CACHE")
    shutil.copytree(ROOT / "examples/photos", tmp_path / "photos")

    executed(tmp_path)

    assert "cat" in exported_labels(tmp_path)
