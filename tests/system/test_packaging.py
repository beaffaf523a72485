"""What a user installs: a wheel, built from an sdist, used far from the checkout."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support.wheel import ROOT, build_wheel, run


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory)


def test_the_wheel_is_one_package_with_every_module_and_migration(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    linked = {
        f"skerry/{path.relative_to(ROOT)}"
        for folder in ("worker", "scheduler", "storage")
        for path in (ROOT / folder).rglob("*.py")
    }

    assert {name.partition("/")[0] for name in names} == {"skerry"}
    assert linked <= names
    assert "skerry/storage/migrations/versions/v0001_first_tables.py" in names
    assert "skerry/py.typed" in names


def test_the_wheel_holds_every_file_of_the_web_page(wheel):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name.partition("/scheduler/web/")[2] for name in archive.namelist()} - {""}

    folder = ROOT / "scheduler" / "web"
    assert {"index.html", "core/dom.js"} <= packed
    assert packed == {str(path.relative_to(folder)) for path in folder.rglob("*.*")}


def test_the_installed_command_runs_beside_a_users_own_worker_and_scheduler(wheel, tmp_path):
    site, project = tmp_path / "site", tmp_path / "project"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    shutil.copytree(ROOT / "examples" / "edges", project)
    for name in ("worker", "scheduler", "storage"):
        (project / f"{name}.py").write_text(f"raise SystemExit('imported my own {name}.py')")
    halves = np.zeros((240, 320, 3), np.uint8)
    halves[:, 160:] = 255
    cv2.imwrite(str(project / "halves.png"), halves)
    # The user's folder comes first, as it does for their own scripts. No Redis is on this PATH.
    env = {**os.environ, "PYTHONPATH": f"{project}{os.pathsep}{site}", "PATH": str(site / "bin")}
    where = "import skerry.worker.jobs.runner as module; print(module.__file__)"

    imported = run(sys.executable, "-c", where, cwd=project, env=env)
    run("skerry", "run", "job.yaml", "halves.png", "--out", "rows.jsonl", cwd=project, env=env)

    assert Path(imported.strip()).is_relative_to(site)
    row = json.loads((project / "rows.jsonl").read_text())
    assert row["outputs"]["edges"] == pytest.approx([255 / 320, 0, 0, 0])  # One column is edge.
