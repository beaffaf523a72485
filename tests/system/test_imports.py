import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

import skerry
from tests.support.models import channel_means

HEAVY = {"cv2", "openvino", "onnxruntime", "celery", "sqlalchemy"}

BUILD = """
from skerry import ops
image = skerry.Image("image")
scores = ops.softmax(ops.infer("net", ops.resize(image, size=(8, 8))))
skerry.Graph([image], {"scores": scores}).save("graph.json")
skerry.load_graph("graph.json").digest
"""
COMPILE = """
image = skerry.Image("image")
skerry.compile(skerry.Graph([image], {"mean": skerry.ops.mean(image)}))
"""


@pytest.mark.parametrize(
    ("code", "needed"),
    [
        pytest.param("", set(), id="import"),
        pytest.param(BUILD, set(), id="build and save"),
        pytest.param("skerry.Client, skerry.Network('net.onnx')", set(), id="client"),
        pytest.param(COMPILE, {"cv2"}, id="compile without a network"),
    ],
)
def test_a_heavy_library_is_loaded_only_when_it_is_needed(tmp_path, code, needed):
    script = f"import sys, skerry\n{code}\nprint(*sys.modules)"

    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert HEAVY.intersection(done.stdout.split()) == needed


def imported_by(*arguments, cwd):
    """Each module, as often as the command and its children imported it."""
    done = subprocess.run(
        [sys.executable, "-m", "skerry", *arguments],
        cwd=cwd,
        env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1", "SKERRY_HOME": str(cwd / "home")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return [line.rpartition("|")[2].strip() for line in done.stderr.splitlines() if "|" in line]


def test_help_loads_no_heavy_library(tmp_path):
    assert (HEAVY | {"numpy", "pydantic", "httpx"}).isdisjoint(imported_by("--help", cwd=tmp_path))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.parametrize("has_network", [False, True])
def test_a_run_on_a_photo_loads_what_it_needs_once_and_nothing_else(
    tmp_path, has_network, monkeypatch
):
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    image = skerry.Image("image")
    output = skerry.ops.infer("net", image) if has_network else skerry.ops.mean(image)
    skerry.Graph([image], {"output": output}).save(tmp_path / "graph.json")
    flags = ["--net", f"net={channel_means(tmp_path / 'm.onnx')}"] if has_network else []
    cv2.imwrite(str(tmp_path / "photo.jpg"), np.zeros((8, 8, 3), np.uint8))

    (tmp_path / "sitecustomize.py").write_text("import sqlite3")  # As some libraries do.
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    # That flag has the graph read, and so NumPy loaded, before the workers are forked.
    modules = imported_by("run", "graph.json", "photo.jpg", *flags, cwd=tmp_path)

    once = (
        "sqlalchemy.engine.base",
        "pydantic.main",
        "numpy.lib._iotools",
        "skerry.storage.jobs.jobs",
    )
    assert [modules.count(name) for name in once] == [1, 1, 1, 1]
    needless = {"av", "PIL", "imagecodecs", "fsspec", "httpx", "celery", "fastapi", "openvino"}
    assert needless.isdisjoint(modules)


def test_openvinos_converter_loads_only_when_it_is_asked_for():
    script = """
import sys, skerry.worker.backends.openvino.backend
assert not [name for name in sys.modules if "ovc" in name or name == "openvino_telemetry"]
from openvino import convert_model
print(convert_model.__name__)
"""

    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert done.stdout == "convert_model\n", done.stderr
