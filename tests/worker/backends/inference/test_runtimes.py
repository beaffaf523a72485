"""How the runtimes are chosen and set up."""

import os
import shutil
import subprocess
import sys

import cv2
import numpy as np
import onnxruntime
import openvino
import pytest
from numpy.testing import assert_allclose

import skerry
from skerry import ModelError
from skerry.worker.graph.execution.compiled import plan_of
from tests.support import models
from tests.support.graphs import compile_network, noise
from tests.support.paths import ROOT

WEIGHTS = np.random.default_rng(1).uniform(0.1, 1, (16, 3))
IMAGE = noise(8, 8, 3)
MIXED = np.einsum("oc,hwc->ohw", WEIGHTS, IMAGE)[None]


@pytest.fixture
def model(path):
    return models.mix_channels(path, WEIGHTS)


@pytest.fixture
def loaded(monkeypatch):
    """Each compiled model or session that a runtime makes."""
    made = []

    def spy(owner, name):
        real = getattr(owner, name)

        def record(*args, **kwargs):
            made.append(real(*args, **kwargs))
            return made[-1]

        monkeypatch.setattr(owner, name, record)

    spy(openvino.Core, "compile_model")
    spy(onnxruntime, "InferenceSession")
    return made


@pytest.fixture
def without_openvino(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    monkeypatch.delitem(sys.modules, "skerry.worker.backends.openvino.backend", raising=False)


def backends_of(run):
    return [island.backend for island in plan_of(run, {}).islands]


def test_openvino_is_the_default(model):
    assert backends_of(compile_network(model)) == ["openvino"]


def test_onnx_runtime_takes_over_where_openvino_is_absent(model, without_openvino):
    run = compile_network(model)

    assert backends_of(run) == ["onnxruntime"]
    assert_allclose(run(IMAGE)["out"], MIXED, rtol=1e-5)


def test_asking_for_an_absent_runtime_says_what_to_install(model, without_openvino):
    with pytest.raises(skerry.SkerryError, match="pip install openvino"):
        compile_network(model, backend="openvino")


@pytest.fixture
def xml(model, tmp_path):
    path = tmp_path / "net.xml"
    openvino.save_model(openvino.Core().read_model(model), path, compress_to_fp16=False)
    return path


def test_an_ir_model_runs_on_openvino(xml):
    assert_allclose(compile_network(xml)(IMAGE)["out"], MIXED, rtol=1e-5)


def test_an_ir_model_is_refused_by_onnx_runtime(xml):
    with pytest.raises(ModelError, match=r"net\.xml\. On onnxruntime"):
        compile_network(xml, backend="onnxruntime")


def test_an_ir_model_without_its_weights_is_refused(xml):
    xml.with_suffix(".bin").unlink()

    with pytest.raises(ModelError, match=r"cannot read .*net\.bin"):
        compile_network(xml)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-5), ("auto", 2e-2)])
def test_each_precision_stays_near_the_true_answer(backend, model, precision, tolerance):
    run = compile_network(model, backend=backend, precision=precision)

    assert_allclose(run(IMAGE)["out"], MIXED, rtol=tolerance)


def test_bf16_is_used_where_the_cpu_has_it_and_refused_elsewhere(model, loaded):
    if "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        assert_allclose(compile_network(model, precision="bf16")(IMAGE)["out"], MIXED, rtol=2e-2)
        assert loaded[0].get_property("INFERENCE_PRECISION_HINT") == openvino.Type.bf16
    else:
        with pytest.raises(ModelError, match=r"cannot compute in bf16.*Use f32 or auto"):
            compile_network(model, precision="bf16")


def test_onnx_runtime_refuses_bf16(model):
    with pytest.raises(ModelError, match="does not compute in bf16"):
        compile_network(model, backend="onnxruntime", precision="bf16")


@pytest.mark.parametrize("shape", [(1, 3, 8, 8), (1, 3, "h", "w")], ids=["fixed", "dynamic"])
def test_a_new_size_never_reloads_the_network(backend, path, loaded, monkeypatch, shape):
    monkeypatch.setattr("skerry.worker.graph.execution.compiled.MAX_PLANS", 2)
    run = compile_network(models.channel_means(path, shape), backend=backend)

    for width in 5, 6, 7, 8, 5:
        assert_allclose(run(np.full((9, width, 3), 4, np.uint8))["out"], [[4] * 3], rtol=1e-5)

    assert len(loaded) == 1


def test_a_second_compilation_comes_from_the_disk_cache(model, loaded):
    for _ in range(2):
        assert_allclose(compile_network(model, scale=2)(IMAGE)["out"], MIXED * 2, rtol=1e-5)

    assert [each.get_property("LOADED_FROM_CACHE") for each in loaded] == [False, True]


def test_the_cache_tells_weights_and_preprocessing_apart(model, path):
    compile_network(model, scale=2)(IMAGE)

    rescaled = compile_network(model, scale=3)(IMAGE)["out"]
    retrained = compile_network(models.mix_channels(path, -WEIGHTS), scale=2)(IMAGE)["out"]

    assert_allclose(rescaled, MIXED * 3, rtol=1e-5)
    assert_allclose(retrained, MIXED * -2, rtol=1e-5)


@pytest.mark.parametrize("kept", [0, 0.1, 0.5, 0.99])
def test_a_truncated_cache_file_is_compiled_afresh(model, home, loaded, kept):
    compile_network(model)(IMAGE)
    [blob] = (home / "cache" / "openvino").glob("*.blob")
    content = blob.read_bytes()
    blob.unlink()  # OpenVINO makes the file read-only, and may still have it mapped.
    blob.write_bytes(content[: int(len(content) * kept)])

    assert_allclose(compile_network(model)(IMAGE)["out"], MIXED, rtol=1e-5)
    assert not loaded[1].get_property("LOADED_FROM_CACHE")


def test_a_network_runs_where_no_cache_can_be_made(model, home):
    home.touch()

    assert_allclose(compile_network(model)(IMAGE)["out"], MIXED, rtol=1e-5)


@pytest.mark.parametrize("threads", [1, 2])
def test_each_library_gets_the_thread_count(backend, model, loaded, threads):
    if threads > len(os.sched_getaffinity(0)):
        pytest.skip("OpenVINO takes no more threads than there are cores")

    compile_network(model, backend=backend, threads=threads)(IMAGE)

    if backend == "openvino":
        assert loaded[0].get_property("INFERENCE_NUM_THREADS") == threads
    else:
        assert loaded[0].get_session_options().intra_op_num_threads == threads
    assert cv2.getNumThreads() == threads


def test_zero_threads_are_refused(model):
    with pytest.raises(skerry.JobError, match="threads must be at least 1"):
        compile_network(model, threads=0)


RUN_ONCE = """
import sys, numpy
from tests.support.graphs import compile_network
print(compile_network(sys.argv[1], backend=sys.argv[2])(numpy.ones((8, 8, 3), "uint8"))["out"])
"""


def test_a_run_leaves_no_telemetry_files(backend, path, tmp_path, home):
    # Without a network, a fault here cannot send anything.
    offline = [shutil.which("unshare"), "-n"]
    if not offline[0] or subprocess.run([*offline, "true"], capture_output=True).returncode:
        pytest.skip("`unshare -n` does not work here")
    user = tmp_path / "user"
    user.mkdir()

    done = subprocess.run(
        [*offline, sys.executable, "-c", RUN_ONCE, models.channel_means(path), backend],
        env={"HOME": str(user), "SKERRY_HOME": str(home)},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )

    assert done.stdout == "[[1. 1. 1.]]\n", done.stderr
    assert list(user.rglob("*")) == []
