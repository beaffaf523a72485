"""Workers pinned to devices."""

import json
import os

import cv2
import numpy as np
import pytest

import skerry
from skerry import ops
from tests.support import models
from tests.support.graphs import noise
from tests.support.photos import mean_graph, write_images
from tests.support.processes import Background, wait_until
from tests.support.processes import skerry as command


@pytest.fixture
def without_opencl(tmp_path):
    (tmp_path / "no-vendors").mkdir()
    return os.environ | {"OCL_ICD_VENDORS": str(tmp_path / "no-vendors")}


def test_devices_lists_every_kind_and_says_why_one_is_missing(without_opencl):
    offers = json.loads(command("devices", "--json", env=without_opencl).stdout)

    by_kind = {offer["device"].partition(":")[0]: offer for offer in offers}
    assert list(by_kind) == ["cpu", "opencl", "cuda", "intel-gpu", "npu"]
    assert (by_kind["cpu"]["available"], by_kind["opencl"]["available"]) == (True, False)
    assert "OpenCL" in by_kind["opencl"]["detail"]


@pytest.mark.parametrize("device", ["opencl:0", "cuda:99", "intel-gpu:99"])
def test_a_worker_refuses_to_start_without_its_device(device, without_opencl):
    done = command("worker", "--device", device, env=without_opencl, status=1)

    assert f"there is no {device}" in done.stderr


def test_run_never_falls_back_to_the_cpu(without_opencl):
    done = command(
        "run", "examples/edges/job.yaml", "--device", "opencl", env=without_opencl, status=1
    )

    assert "there is no opencl:0" in done.stderr


def across_four_backends():
    image = skerry.Image("image")
    with skerry.island("prepare"):
        prepared = ops.gaussian_blur(ops.resize(image, size=(8, 8), interpolation="nearest"))
    with skerry.island("second"):
        means = ops.infer("means", prepared)
    scores, classes = ops.top_k(ops.reshape(ops.infer("mix", prepared), shape=(-1,)), k=3)
    return skerry.Graph([image], {"means": means, "scores": scores, "classes": classes})


def test_each_worker_gets_only_its_own_jobs_and_four_backends_match_the_cpu(service, tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(6):
        cv2.imwrite(str(tmp_path / f"photos/{number}.png"), noise(20 + number, 30, 3))
    across_four_backends().save(tmp_path / "graph.json")
    models.channel_means(tmp_path / "means.onnx")
    models.mix_channels(tmp_path / "mix.onnx", np.float32([[0.001, 0.002, 0.003]]))
    job = {
        "graph": tmp_path / "graph.json",
        "inputs": tmp_path / "photos",
        "networks": {"means": tmp_path / "means.onnx", "mix": tmp_path / "mix.onnx"},
    }
    pins = {"prepare": "opencl", "second": "onnxruntime"}

    with skerry.Client() as client:
        waiting = client.submit({**job, "device": "opencl", "islands": pins})
        on_cpu = client.wait(client.submit(job).id)
        assert (client.job(waiting.id).state, on_cpu.state) == ("queued", "succeeded")
        assert "no opencl worker is alive" in waiting.notice
        assert "no opencl worker is alive" in command("status", waiting.id).stdout
        with Background(tmp_path / "worker.log", "worker", "--device", "opencl:0") as worker:
            wait_until(lambda: client.job(waiting.id).notice is None, "the worker to register")
            both = [client.submit({**job, "device": "opencl", "islands": pins}), client.submit(job)]
            spread, *_ = [client.wait(each.id) for each in (waiting, *both)]
            worker.process.terminate()
            assert worker.process.wait(60) == 0
        rows = [list(client.results(each.id)) for each in (*both, spread, on_cpu)]

    made_by = [{row["metadata"]["worker"].partition("-")[0] for row in each} for each in rows]
    assert made_by == [{"opencl:0"}, {"cpu"}, {"opencl:0"}, {"cpu"}]
    backends = {timing.name: timing.backend for timing in spread.timings if timing.seconds > 0}
    assert backends.items() >= (pins | {"mix": "openvino"}).items()
    assert "cpu" in backends.values()
    assert "prepare" in command("status", spread.id).stdout
    assert len(rows[2]) == 6
    for ours, expected in zip(rows[2], rows[3], strict=True):
        # OpenCL's blur may be one level off, which the models pass on.
        np.testing.assert_allclose(ours["outputs"]["means"], expected["outputs"]["means"], atol=1)
        np.testing.assert_allclose(
            ours["outputs"]["scores"], expected["outputs"]["scores"], atol=0.007
        )


def test_submit_says_when_no_worker_could_take_the_job(service, tmp_path):
    write_images(tmp_path / "photos", 1)
    mean_graph().save(tmp_path / "graph.json")

    done = command("submit", "graph.json", "photos", "--device", "npu", cwd=tmp_path)

    assert "no npu worker is alive" in done.stderr


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ({"islands": {"prepar": "cpu"}}, 'did you mean "prepare"'),
        ({"islands": {"prepare": "opencl"}}, "needs `device: opencl`"),
        ({"islands": {"prepare": "openvin"}}, 'did you mean "openvino"'),
        ({"device": "opencl:1"}, "so say opencl"),
        ({"device": "gpu"}, "say cuda for NVIDIA"),
    ],
)
def test_a_wrong_pin_or_device_is_refused_at_submission(service, tmp_path, job, words):
    across_four_backends().save(tmp_path / "graph.json")

    with skerry.Client() as client, pytest.raises(skerry.JobError, match=words):
        client.submit({"graph": tmp_path / "graph.json", "inputs": tmp_path, **job})
