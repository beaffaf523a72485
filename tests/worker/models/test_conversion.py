"""Converting costs a child process with PyTorch, so these tests share what they can."""

import json
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import skerry
from skerry import ops
from skerry.errors import JobError, ModelError
from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.jobs.submission import submit
from skerry.schema.job import JobSpec, Network
from skerry.storage.jobs import jobs
from skerry.storage.queue import leases, recovery
from skerry.worker.graph.builder import ir_of
from skerry.worker.interface.preview import Preview
from skerry.worker.jobs.pipeline.job_calibration import Abandoned
from skerry.worker.jobs.pipeline.job_models import JobModels
from skerry.worker.models import conversion, inventory, progress, resolving
from skerry.worker.models.conversion import process
from skerry.worker.models.conversion.agreement import disagreement
from skerry.worker.models.family import BATCH, Input, Wrapper
from tests.support import tiny_family as tiny
from tests.support.graphs import compile_network
from tests.support.in_process import LocalJobs
from tests.support.models import channel_means
from tests.support.tiny_family import save_tiny, tiny_family  # noqa: F401

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.usefixtures("tiny_family"), pytest.mark.filterwarnings("ignore")]

PIXELS = np.full((8, 8, 3), (1, 2, 3), np.uint8)


@pytest.fixture
def conversions(monkeypatch):
    """The child's work is done in this process, which has PyTorch loaded. Lists what it did."""
    from skerry.worker.models.conversion import child

    done = []

    def run_child(order, lock, doing):
        done.append(order[0])
        getattr(child, order[0])(lambda step: progress.report(f"{doing}: {step}"), *order[1:])

    monkeypatch.setattr(conversion, "run_child", run_child)
    return done


@pytest.fixture
def local_jobs(tmp_path):
    made = LocalJobs(tmp_path)
    yield made
    made.database.close()


def scores_graph():
    image = skerry.Image("image")
    return skerry.Graph([image], {"scores": ops.infer("net", image)})


def without_pytorch(monkeypatch):
    monkeypatch.setattr(conversion, "find_spec", lambda name: None)


def queued(local_jobs, network):
    scores_graph().save(graph := local_jobs.folder / "graph.json")
    spec = JobSpec(graph=graph, inputs=local_jobs.photos, networks={"net": network}, force=True)
    job_id = submit(local_jobs.database, spec, queue="cpu").id
    plan(local_jobs.database, job_id, jobs.spec_of(local_jobs.database, job_id), 60)
    return job_id


def test_a_job_converts_in_a_child_for_longer_than_its_timeout(hub, local_jobs, monkeypatch):
    folder = save_tiny(local_jobs.folder / "tiny")
    (folder / "modeling.py").write_text("raise SystemExit")
    (folder / "pytorch_model.bin").write_bytes(b"a pickle")
    commit = hub.publish("acme/tiny", folder)
    notices, announce = [], recovery.announce
    monkeypatch.setattr(recovery, "announce", lambda *a: (notices.append(a[2]), announce(*a)))
    network = {"model": "hf://acme/tiny", "part": "model"}

    job = local_jobs.run(scores_graph(), networks={"net": network}, item_timeout=2)

    assert job.counts.ok == 5
    assert job.networks["net"].model == f"hf://acme/tiny@{commit}"
    assert job.networks["net"].digest == resolving.source_digest(str(folder))
    assert notices[0].startswith("converting acme/tiny to ONNX, once: ")
    assert notices[-1] is None
    assert sorted(hub.downloads()) == ["config.json", "model.safetensors"]


def test_words_reach_the_model_in_their_order(tmp_path, conversions):
    folder = str(save_tiny(tmp_path / "tiny"))

    first = compile_network(folder, part="match", words=["red", "blue"])
    second = compile_network(folder, part="match", words=["green"])
    compile_network(folder, part="match", words=["green"])

    assert_allclose(first(PIXELS)["out"], [[3 * 2 * 2, 1 * 2 * 2]])
    assert_allclose(second(PIXELS)["out"], [[2 * 2 * 2]])
    assert conversions == ["convert", "convert", "encode", "encode"]


def test_those_who_ask_at_once_get_one_conversion(tmp_path, conversions):
    network = Network(save_tiny(tmp_path / "tiny"), part="model")

    with ThreadPoolExecutor(3) as pool:
        made = set(pool.map(resolving.make, [network] * 3))

    assert (len(made), conversions) == (1, ["convert"])


def test_new_weights_are_converted_and_a_moved_folder_is_not(tmp_path, conversions):
    folder = save_tiny(tmp_path / "tiny")
    compile_network(str(folder), part="model")
    compile_network(str(shutil.copytree(folder, tmp_path / "moved")), part="model")
    assert conversions == ["convert"]

    run = compile_network(str(save_tiny(folder, gain=5)), part="model")

    assert_allclose(run(PIXELS)["out"], [[5, 10, 15]])


def test_a_fetched_model_needs_no_hub_and_no_pytorch(hub, tmp_path, conversions, monkeypatch):
    commit = hub.publish("acme/tiny", save_tiny(tmp_path / "tiny"))
    inventory.fetch("hf://acme/tiny")
    without_pytorch(monkeypatch)
    hub.requests.clear()

    run = compile_network(f"hf://acme/tiny@{commit}", part="model")

    assert_allclose(run(PIXELS)["out"], [[2, 4, 6]])
    assert hub.requests == []
    (cached,) = inventory.cached_models()
    assert (cached.model, cached.revision, cached.converted) == (
        "hf://acme/tiny",
        commit,
        ["model"],
    )
    inventory.remove(cached)
    assert not list((tmp_path / "model-cache").rglob("model.*"))


@pytest.mark.parametrize("kind", ["hub", "folder", "published"])
def test_a_worker_with_no_hub_and_no_pytorch_gets_the_model_from_the_fleet(
    hub, local_jobs, conversions, monkeypatch, tmp_path, kind
):
    folder = save_tiny(tmp_path / "tiny")
    hub.publish("acme/tiny", folder)
    hub.publish("acme/onnx", {"net.onnx": Path(channel_means(tmp_path / "net.onnx"))})
    network = {
        "hub": Network("hf://acme/tiny", part="match", words=["red"]),
        "folder": Network(folder, part="model"),
        "published": Network("hf://acme/onnx/net.onnx"),
    }[kind]
    first, second = queued(local_jobs, network), queued(local_jobs, network)
    assert (conversions, set(hub.downloads()) - {"config.json"}) == ([], set())
    expected = local_jobs.rows(local_jobs.finish(first))

    shutil.rmtree(folder)
    hub.down = True
    without_pytorch(monkeypatch)
    monkeypatch.setenv("SKERRY_MODEL_CACHE", str(tmp_path / "another"))
    shutil.rmtree(local_jobs.runner.pipelines.context.cache / "files")
    rows = local_jobs.rows(local_jobs.finish(second))

    assert [row["outputs"] for row in rows] == [row["outputs"] for row in expected]
    assert all(row["outputs"] for row in rows)


def test_a_job_keeps_its_revision_when_the_hub_moves_on(hub, local_jobs, conversions, tmp_path):
    commit = hub.publish("acme/tiny", save_tiny(tmp_path / "tiny"))
    job_id = queued(local_jobs, Network("hf://acme/tiny", part="model"))
    hub.publish("acme/tiny", save_tiny(tmp_path / "newer", gain=5))
    shutil.rmtree(tmp_path / "model-cache")

    used = local_jobs.finish(job_id).networks["net"]

    assert used.model == f"hf://acme/tiny@{commit}"
    assert used.digest == resolving.source_digest(str(tmp_path / "tiny"))


def test_a_missing_extra_is_told_before_the_job_and_the_download(hub, local_jobs, monkeypatch):
    hub.publish("acme/tiny", save_tiny(local_jobs.folder / "tiny"))
    without_pytorch(monkeypatch)

    with pytest.raises(JobError, match=r"pip install 'skerry\[convert\]' --extra-index-url"):
        local_jobs.listed(scores_graph(), networks={"net": Network("hf://acme/tiny", part="model")})
    assert hub.downloads() == ["config.json"]


def test_a_pytorch_that_is_there_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "find_spec", lambda name: name == "torch" or None)

    with pytest.raises(ModelError, match=r"pip install 'skerry\[transformers\]'$"):
        resolving.pin(Network(save_tiny(tmp_path / "tiny"), part="model"), here=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"part": "modl"}, 'no part "modl" to convert; did you mean "model"'),
        ({"part": "model", "words": ["red"]}, "takes no `words`"),
    ],
)
def test_a_wrong_part_is_refused(tmp_path, options, message):
    with pytest.raises(ModelError, match=message):
        resolving.pin(Network(save_tiny(tmp_path / "tiny"), **options), here=False)


def frozen_batch(model, pixels):
    return tiny.colors(model, pixels) * int(pixels.shape[0])


@pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=pytest.mark.big)])
def test_an_export_answers_at_sizes_that_were_not_traced(tmp_path, dynamo):
    from skerry.worker.models.conversion.child import export

    wrapper = Wrapper(tiny.load, tiny.colors, {"x": Input((BATCH, 3, 8, 8))}, ["y"], dynamo)
    export(wrapper, save_tiny(tmp_path / "tiny"), tmp_path / "net.onnx", print)

    assert_allclose(compile_network(str(tmp_path / "net.onnx"))(PIXELS)["out"], [[2, 4, 6]])


def test_an_export_that_froze_a_size_is_refused_and_not_kept(tmp_path, conversions, monkeypatch):
    wrapper = Wrapper(tiny.load, frozen_batch, {"x": Input((BATCH, 3, 8, 8))}, ["y"])
    monkeypatch.setattr(tiny.Tiny, "wrappers", lambda self: {"model": wrapper})

    with pytest.raises(ModelError, match="does not answer as the original does: its y is off by"):
        resolving.make(Network(save_tiny(tmp_path / "tiny"), part="model"))
    assert not list((tmp_path / "model-cache/converted").iterdir())


def test_agreement_allows_queries_in_another_order_and_nothing_else():
    original = np.random.default_rng(0).normal(size=(2, 100, 4))
    masked = np.where(np.arange(4) == 0, -3e38, original)

    assert disagreement(original + 1e-5, original) is None
    assert disagreement(original[:, ::-1], original) is None
    assert disagreement(original[::-1], original)
    assert disagreement(masked + 0.1, masked)
    assert disagreement(original * np.nan, original)
    assert disagreement(original[:1], original)


@pytest.fixture
def child_that(tmp_path, monkeypatch):
    """Runs a script in the converter's place."""

    def run(script, listener=lambda *_: None):
        (python := tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
        python.chmod(0o755)
        monkeypatch.setattr(sys, "executable", str(python))
        with python.open() as lock, progress.listening(listener):
            process.run_child([], lock.fileno(), "converting it, once")

    return run


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("kill -9 $$", "converting it failed: it was killed, most likely for lack of memory"),
        ("""echo '{"error": "bad weights"}'; exit 1""", "failed: bad weights"),
        ("echo Traceback >&2; echo ImportError: x >&2; exit 1", "failed: ImportError: x$"),
    ],
)
def test_a_child_that_fails_gives_one_line(child_that, script, message):
    with pytest.raises(ModelError, match=message):
        child_that(script)


def test_ctrl_c_ends_the_child(child_that):
    steps = []

    def interrupt(text, own):
        if step := text.split()[3].removeprefix("starting"):
            steps.append(int(step))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        child_that(f"echo {json.dumps(json.dumps({'step': '$$'}))}; exec sleep 600", interrupt)
    with pytest.raises(ProcessLookupError):
        os.kill(steps[0], signal.SIGCONT)


def test_drawing_a_graph_downloads_and_converts_nothing(hub, tmp_path, conversions):
    hub.publish("acme/tiny", save_tiny(tmp_path / "tiny"))
    spec = JobSpec(graph="graph.json", networks={"net": Network("hf://acme/tiny", part="model")})

    assert Preview(ir_of(scores_graph()), spec).unfetched == ["net"]
    assert (conversions, hub.downloads()) == ([], ["config.json"])


def test_a_conversion_stops_when_its_job_does(local_jobs, tmp_path):
    job_id = queued(local_jobs, Network(save_tiny(tmp_path / "tiny"), part="model"))
    lease = leases.claim(local_jobs.database, "worker", 60, job_id=job_id)
    models = JobModels(local_jobs.database, tmp_path, lease, lambda *_: None, lambda: stopped.pop())
    stopped = [True, False]

    with pytest.raises(Abandoned):
        models.obtain({"net": Network(tmp_path / "tiny", part="model")})
    assert not list((tmp_path / "model-cache/converted").iterdir())
