"""The wheel, freshly installed at both ends of what it allows, does real work.

`make test-installs` runs this. It needs the package index, so `make test` leaves it out.
"""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import av
import httpx
import pytest
import skimage.data

from tests.support import processes, warm
from tests.support.processes import Service, json_lines, skerry
from tests.support.wheel import ROOT, build_wheel, run

NEWEST_PYTHON, OLDEST_PYTHON = "3.14", "3.11"
EXTRAS = "gcs,int8,pandas,parquet,postgres,s3"
UV = Path(sys.executable).with_name("uv")
CLASSIFY = ROOT / "examples" / "classify" / "job.yaml"
EDGES = ROOT / "examples" / "edges" / "graph.json"
SAMPLES = ROOT / "tests/data/media"


def find_python(version):
    """One that is installed, else conda-forge's, else one that uv fetches."""
    found = subprocess.run([UV, "python", "find", version], capture_output=True, text=True)
    if found.returncode == 0:
        return found.stdout.strip()
    if not shutil.which("micromamba"):
        return version
    prefix = Path(sys.prefix) / f"python{version}"
    if not (prefix / "bin" / "python").exists():
        run("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", f"python={version}")
    return prefix / "bin" / "python"


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((NEWEST_PYTHON, "highest"), marks=pytest.mark.xdist_group("newest")),
        pytest.param((OLDEST_PYTHON, "lowest-direct"), marks=pytest.mark.xdist_group("lowest")),
    ],
    ids="-".join,
)
def installed(request, tmp_path_factory):
    version, resolution = request.param
    folder = tmp_path_factory.mktemp("install")
    python = folder / "bin" / "python"
    run(UV, "venv", "--python", find_python(version), folder)
    # Only what is named here counts as direct, so the wheel's requirements are named too.
    extras = [f"--extra={extra}" for extra in EXTRAS.split(",")]
    wanted = ["-r", ROOT / "pyproject.toml", *extras, build_wheel(tmp_path_factory)]
    run(UV, "pip", "install", "--python", python, "--resolution", resolution, *wanted)
    yield python
    shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def python(installed, tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "SKERRY", [installed.with_name("skerry")])
    monkeypatch.setattr(warm, "command", lambda env: None)  # It would run the checkout.
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    return installed


@pytest.fixture
def media(tmp_path):
    """The example photos, and a video that shows a cup of coffee and then a cat."""
    folder = shutil.copytree(ROOT / "examples" / "photos", tmp_path / "media")
    with av.open(folder / "clip.mp4", "w") as video:
        stream = video.add_stream("libx264", rate=2, width=448, height=300)
        for photo in (skimage.data.coffee(), skimage.data.chelsea()):
            for _ in range(2):
                video.mux(stream.encode(av.VideoFrame.from_ndarray(photo, format="rgb24")))
        video.mux(stream.encode())
    return folder


def assert_classified(rows):
    best = {(Path(row["source"]).name, row["frame"]): row["outputs"]["labels"][0] for row in rows}
    assert len(best) == 9
    assert best["coffee.png", 0] == best["clip.mp4", 0] == "espresso"
    assert best["chelsea.png", 0] == best["clip.mp4", 3] == "Egyptian cat"


def test_every_module_imports(python):
    code = """
import importlib, pkgutil, sys, skerry
assert skerry.__file__.startswith(sys.prefix), skerry.__file__
names = [found.name for found in pkgutil.walk_packages(skerry.__path__, "skerry.")]
for name in names:
    if ".torch" not in name and not name.endswith((".__main__", ".migrations.env")):
        importlib.import_module(name)
print(len(names))
"""
    assert int(run(python, "-c", code)) > 300


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_a_model_classifies_photos_and_a_video(media, backend):
    skerry("run", CLASSIFY, media, "--backend", backend, "--out", "rows.jsonl")

    assert_classified(json_lines(Path("rows.jsonl").read_text()))


def test_each_sample_file_is_read_or_fails_as_it_should():
    expected = json.loads((SAMPLES / "expected.json").read_text())

    skerry("run", EDGES, SAMPLES / "images", SAMPLES / "videos", "--out", "rows.jsonl", status=3)

    statuses = {name: [] for name in expected}
    for row in json_lines(Path("rows.jsonl").read_text()):
        statuses[os.path.relpath(row["source"], SAMPLES)].append(row["status"])
    found = {name: "failed" in seen or len(seen) for name, seen in statuses.items()}
    assert {name: repr(count) for name, count in found.items()} == {
        name: repr(
            case["expect"] == "fail"
            or case.get("frame_count", len(case.get("pages_bgr", [1])) * (case["expect"] != "skip"))
        )
        for name, case in expected.items()
    }


def test_the_service_runs_uploads_schedules_and_exports(python, media, home):
    with Service(home, "--flower-port", "0", flower=True) as service:
        job = skerry("submit", CLASSIFY, media, "--upload", "always", "--wait").stdout.strip()
        rows = json_lines(skerry("results", job, "--json").stdout)
        skerry("results", job, "--out", "rows.csv")
        skerry("results", job, "--out", "rows.parquet")
        skerry("results", job, "--out", "drawn", "--format", "images")
        skerry("schedule", "add", "n", EDGES, media, "--cron", "0 2 * * *", "--settle-seconds", 0)
        skerry("schedule", "run-now", "n", "--wait")
        frame = run(python, "-c", f"import skerry; print(skerry.Client().to_pandas({job!r}).shape)")
        document = httpx.get(f"{service.url}/openapi.json", trust_env=False)
        skerry("doctor")

    assert_classified(rows)
    with Path("rows.csv").open(encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) == 9
    assert len(list(Path("drawn").glob("*.jpg"))) == 9
    assert frame.startswith("(9, ")
    assert "/v1/jobs" in document.json()["paths"]


def test_a_job_runs_on_postgresql(media, postgres, monkeypatch):
    monkeypatch.setenv("SKERRY_DATABASE_URL", postgres.new_database())

    skerry("run", CLASSIFY, media, "--out", "rows.jsonl")

    assert_classified(json_lines(Path("rows.jsonl").read_text()))
