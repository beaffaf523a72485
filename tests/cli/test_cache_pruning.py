import gc
import json
import os

import pytest
from filelock import FileLock

from skerry import Graph, Image, ops
from skerry._internal import caches
from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.jobs.submission import submit
from skerry.schema.job import JobSpec
from tests.support.in_process import LocalJobs
from tests.support.models import channel_means
from tests.support.processes import skerry


@pytest.fixture
def cache(home):
    """Entries of 1,000 bytes, in the order in which they were made."""
    files = ["files/a/model.onnx", "openvino/b.blob", "int8/c/model.xml", "files/d/model.onnx"]
    for age, name in enumerate(files):
        (path := home / "cache" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(1000))
        os.utime(home / "cache" / "/".join(name.split("/")[:2]), (age, age))
    return home / "cache"


def left(cache):
    return sorted(entry.path.stem for entry in caches.entries(cache))


def test_the_least_recently_used_go_first(cache):
    caches.use(cache / "files" / "a")

    report = json.loads(skerry("gc", "--cache-size", "2kB", "--json").stdout)

    assert (report["cache_entries"], report["cache_bytes"]) == (2, 2000)
    assert left(cache) == ["a", "d"]


def test_the_setting_is_the_default_and_a_dry_run_only_counts(cache, monkeypatch):
    assert "cache entries 0 " in skerry("gc").stdout
    monkeypatch.setenv("SKERRY_CACHE_MB", "0")

    assert "cache entries 4 (4.0 kB)" in skerry("gc", "--dry-run").stdout
    assert left(cache) == ["a", "b", "c", "d"]


@pytest.mark.parametrize("size", ["500", "lots", "-1GB"])
def test_a_doubtful_size_removes_nothing(cache, size):
    assert "such as 500MB" in skerry("gc", f"--cache-size={size}", status=2).stderr
    assert len(left(cache)) == 4


def test_what_is_in_use_stays_until_it_is_let_go(cache):
    with caches.holding() as hold:
        caches.use(cache / "int8" / "c")

    with FileLock(cache / "openvino.lock"):
        caches.prune(cache, 0)
    assert left(cache) == ["b", "c"]

    del hold
    caches.prune(cache, 0)
    assert left(cache) == []


def test_a_draft_stays_unless_it_was_left_long_ago(cache):
    for name in (".new.part", ".old.part"):
        (cache / "int8" / name).mkdir()
    os.utime(cache / "int8" / ".old.part", (0, 0))

    caches.prune(cache, 0)

    assert left(cache) == [".new"]


def test_converted_models_are_pruned_and_downloads_are_not(tmp_path, monkeypatch):
    monkeypatch.setenv("SKERRY_MODEL_CACHE", str(models := tmp_path / "models"))
    for kind in ("converted", "downloads"):
        (models / kind / "a").mkdir(parents=True)
        (models / kind / "a" / "weights").write_bytes(bytes(1000))

    skerry("gc", "--cache-size", "0")

    assert list(models.glob("*/a")) == [models / "downloads" / "a"]


def test_a_worker_holds_the_copy_of_the_model_that_it_runs(home, tmp_path):
    local, image = LocalJobs(tmp_path), Image("image")
    Graph([image], {"means": ops.infer("net", image)}).save(tmp_path / "graph.json")
    job = {"graph": tmp_path / "graph.json", "inputs": local.photos}
    spec = JobSpec.parse(job | {"networks": {"net": channel_means(tmp_path / "model.onnx")}})
    plan(local.database, submit(local.database, spec, queue="cpu").id, spec, 60)
    assert local.runner.run_next(queue="cpu").committed

    skerry("gc", "--cache-size", "0")
    assert len(list(home.glob("cache/files/*/model.onnx"))) == 1

    del local
    gc.unfreeze()
    gc.collect()
    skerry("gc", "--cache-size", "0")
    assert not list(home.glob("cache/files/*"))
