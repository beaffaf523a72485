"""Users' functions in jobs: what an edit computes anew, and their way to other processes."""

import importlib.util
import json
import subprocess
import sys
import threading
import types

import numpy as np
import pytest

import skerry
from skerry.errors import GraphError, UsageError
from skerry.scheduler.exports import formats
from skerry.schema.export_formats import FORMATS
from skerry.schema.records import ResultFilter
from skerry.worker.interface.functions import load_functions, pack_functions
from skerry.worker.plugins import loading, sources
from tests.support.in_process import LocalJobs
from tests.support.tasks import color_detector, write_colors

IMAGE = skerry.Image("image")
CELL = """
from __future__ import annotations
import functools, re
from dataclasses import dataclass
import numpy as np
import skerry

GAIN, TABLE, WORDS, NAME = 2, np.arange(3), {"a", "b", "c"}, re.compile("x+")

@dataclass
class Settings:
    floor: int = 10

@functools.cache
def helper(number):
    return number + Settings().floor if number else helper(1)

@skerry.function
def inner(value: float) -> float:
    return value * GAIN

@skerry.function
class Score:
    BIAS = 100

    def __init__(self):
        self.base = helper(0) + TABLE.sum() + len(WORDS) + len(NAME.pattern)

    def __call__(self, image: np.ndarray, *, more: int = 0) -> float:
        return inner(self.base) + Score.BIAS + more

def build():
    image = skerry.Image("image")
    return skerry.Graph([image], {"score": Score(image)})
"""


@pytest.fixture
def local_jobs(tmp_path):
    made = LocalJobs(tmp_path)
    yield made
    made.database.close()


@pytest.fixture
def cell(monkeypatch):
    """Runs code as a notebook does: in `__main__`, with no file."""
    monkeypatch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))

    def run(code):
        exec(code, vars(main))
        return main

    return run


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= 2,", "= 3,"),
        ("arange(3)", "arange(4)"),
        ('"c"}', '"c", "d"}'),
        ('"x+"', '"xy+"'),
        ("int = 10", "int = 11"),
        ("helper(1)", "helper(2)"),
        ("value * GAIN", "value + GAIN"),
        ("BIAS = 100", "BIAS = 101"),
        ("int = 0", "int = 1"),
        ("self.base = ", "self.base = 1 + "),
    ],
)
def test_an_edit_of_anything_that_it_uses_makes_another_graph(cell, old, new):
    first = cell(CELL).build().digest

    assert cell(f"\n\n{CELL}\nUNUSED = object()").build().digest == first
    assert cell(CELL.replace(old, new)).build().digest != first


def test_rows_are_reused_until_a_constant_changes_even_if_the_graph_is_not_rebuilt(
    cell, local_jobs
):
    graph = cell(CELL).build()
    local_jobs.run(graph)
    assert local_jobs.reused(graph) == 5

    cell("GAIN = 0")
    job = local_jobs.run(graph)

    assert job.counts.reused == 0
    assert local_jobs.rows(job)[0]["outputs"] == {"score": 100}


@pytest.mark.parametrize("use", ["LOCK", "globals()"])
def test_in_doubt_it_computes_anew(cell, use):
    main = cell(CELL.replace("value * GAIN", f"value * bool({use})"))
    main.LOCK = threading.Lock()

    assert main.build().digest != main.build().digest


def test_a_model_that_it_names_counts_by_its_content_but_its_log_does_not(tmp_path):
    weights, log = tmp_path / "weights.npy", tmp_path / "calls.txt"

    @skerry.function
    class Model:
        def __init__(self):
            self.weight = np.load(weights)

        def __call__(self, image: np.ndarray) -> float:
            log.write_text(str(self.weight))
            return self.weight

    graph, found = skerry.Graph([IMAGE], {"weight": Model(IMAGE)}), []
    for weight in (1, 2):
        np.save(weights, [weight])
        before = graph.digest
        found.append((before, skerry.compile(graph, threads=1)(np.zeros((2, 2)))["weight"]))
        assert graph.digest == before

    assert found[0][0] != found[1][0]
    assert [weight for _, weight in found] == [1, 2]


def test_a_worker_notices_that_a_model_has_changed_under_it(local_jobs, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_stamps", {})
    np.save(weights := tmp_path / "weights.npy", [1])

    @skerry.function
    def weight(image: np.ndarray, *, file: str) -> float:
        return np.load(file)

    local_jobs.run(skerry.Graph([IMAGE], {"weight": weight(IMAGE, file=weights)}))
    assert sources.edited() is None
    np.save(weights, [1, 2])

    assert sources.edited() == weights


CHILD = """
import json, sys
from pathlib import Path
import numpy as np
import skerry
from skerry.worker.graph.builder import ir_of
from skerry.worker.interface.functions import load_functions
load_functions(Path(sys.argv[1]))
graph = skerry.load_graph(sys.argv[2])
print(json.dumps(skerry.compile(graph, threads=1)(np.zeros((2, 2), np.uint8))))
"""
MORE = """
import limits_of_test
limits_of_test.LEAST = 7

@skerry.op("test.in_cell")
def in_cell(image: skerry.Image) -> skerry.Opaque:
    return skerry.Opaque(of="int")

@skerry.kernel(in_cell)
def in_cell_on_cpu(image):
    return GAIN

image = skerry.Image("image")
least = limits_of_test.least(image)
graph = skerry.Graph([image], {"score": Score(image), "op": in_cell(image), "least": least})
"""


def test_another_process_runs_what_a_notebook_has_defined_and_set(cell, tmp_path, monkeypatch):
    (tmp_path / "limits_of_test.py").write_text(
        "import skerry\nLEAST = 1\n@skerry.function\ndef least(image) -> int:\n    return LEAST"
    )
    monkeypatch.syspath_prepend(tmp_path)
    graph = cell(CELL + MORE).graph
    graph.save(saved := tmp_path / "graph.json")

    pack_functions(saved.read_text(), packed := tmp_path / "functions")
    child = subprocess.run([sys.executable, "-c", CHILD, packed, saved], capture_output=True)

    assert child.returncode == 0, child.stderr.decode()
    assert json.loads(child.stdout) == {"score": (11 + 3 + 3 + 2) * 2 + 100, "op": 2, "least": 7}
    assert packed.stat().st_mode & 0o777 == 0o600
    assert "GAIN" not in saved.read_text()


LAZY = """
import threading
import skerry
LOCK, loaded, model = threading.Lock(), False, None

@skerry.function
class Lazy:
    def __call__(self, image) -> int:
        global loaded, model
        with LOCK:
            if not loaded:
                loaded, model = True, range(5)
        return len(model)
"""


def test_a_module_keeps_its_state_to_itself_and_may_lie_off_the_search_path(tmp_path, monkeypatch):
    (file := tmp_path / "lazy.py").write_text(LAZY)
    spec = importlib.util.spec_from_file_location("lazy_of_test", file)
    monkeypatch.setitem(sys.modules, spec.name, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    graph = skerry.Graph([IMAGE], {"count": module.Lazy(IMAGE)})
    before = graph.digest
    skerry.compile(graph, threads=1)(np.zeros((2, 2)))
    graph.save(saved := tmp_path / "graph.json")

    pack_functions(saved.read_text(), packed := tmp_path / "functions")
    child = subprocess.run([sys.executable, "-c", CHILD, packed, saved], capture_output=True)

    assert child.stdout == b'{"count": 5}\n', child.stderr.decode()
    assert graph.digest == before


def test_what_cannot_travel_is_named(cell, tmp_path):
    main = cell(CELL.replace("value * GAIN", "value * bool(LOCK)"))
    main.LOCK = threading.Lock()

    with pytest.raises(GraphError, match=r'"Score" uses "LOCK".*__init__'):
        pack_functions(main.build().to_json(), tmp_path / "functions")


def test_a_failure_to_load_is_raised_when_a_graph_is_compiled(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "FAILURES", [])
    graph = skerry.Graph([IMAGE], {"size": skerry.ops.size(IMAGE)})
    assert not pack_functions(graph.to_json(), tmp_path / "functions")

    load_functions(tmp_path / "functions")

    with pytest.raises(UsageError, match="cannot load the graph's functions"):
        skerry.compile(graph)


@skerry.function
def is_lit(image: np.ndarray) -> bool:
    return image.any()


@skerry.function(roles=(None, "embedding"))
def views(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return image[:4, :4], image[0, 0] / 255


@pytest.mark.parametrize("decode", ["exact", "fast"])
def test_nulls_reach_rows_detections_and_exports(local_jobs, tmp_path, decode):
    with skerry.when(is_lit(skerry.ops.resize(IMAGE, size=(8, 8)))):
        found = skerry.tasks.detect(IMAGE, model=color_detector(tmp_path / "best.onnx"))
        corner, vector = views(skerry.ops.resize(IMAGE, size=(8, 8)))
    outputs = {"boxes": found.boxes, "labels": found.labels, "corner": corner, "vector": vector}

    graph, photos = skerry.Graph([IMAGE], outputs), write_colors(tmp_path / "colors")
    job = local_jobs.run(graph, inputs=photos, decode=decode)

    black, red, _ = local_jobs.rows(job)
    assert (black["outputs"], black["detections"]) == (dict.fromkeys(outputs), [])
    assert [each["label"] for each in red["detections"]] == ["red"]
    assert red["outputs"]["corner"]["artifact"].endswith(".png")
    assert red["outputs"]["vector"] == [0, 0, 1]
    for name in ("jsonl", "csv", "parquet", "coco", "yolo"):
        stores = local_jobs.database, local_jobs.runner.artifacts
        everything = formats.select(*stores, job, ResultFilter(), None)
        assert b"".join(formats.stream(everything, FORMATS[name]))


@pytest.mark.parametrize("read", ['os.environ["MY_GAIN"]', 'os.getenv(f"MY_{str(value)}")'])
def test_a_variable_that_it_reads_counts_and_others_do_not(cell, monkeypatch, read):
    main = cell(CELL.replace("value * GAIN", f"float({read})") + "import os")
    monkeypatch.setenv("MY_GAIN", "1")
    first = main.build().digest

    monkeypatch.setenv("UNREAD", "1")
    assert main.build().digest == first
    monkeypatch.setenv("MY_GAIN", "2")
    assert main.build().digest != first


def test_a_list_of_labels_that_a_parameter_names_counts_by_its_content(cell, tmp_path):
    main = cell(
        "import skerry\n@skerry.function\n"
        "def named(image, *, files: list[str]) -> dict:\n"
        "    return {'w': open(files[0]).read()}"
    )

    def digest(text):
        (path := tmp_path / "labels.txt").write_text(text)
        return skerry.Graph([IMAGE], {"name": main.named(IMAGE, files=[str(path)])}).digest

    assert digest("fox") == digest("fox") != digest("deer")


def test_a_log_that_a_parameter_names_does_not_count(tmp_path):
    @skerry.function
    def logged(image, *, log: str) -> int:
        with open(log, "a") as file:  # noqa: PTH123
            print("called", file=file)
        return 1

    graph = skerry.Graph([IMAGE], {"one": logged(IMAGE, log=str(log := tmp_path / "calls.txt"))})
    before = graph.digest
    skerry.compile(graph, threads=1)(np.zeros((2, 2)))

    assert (log.read_text(), graph.digest) == ("called\n", before)
