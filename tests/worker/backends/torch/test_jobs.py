"""Whole jobs, run in batches by a real runner in this process."""

import json
import shutil
import signal
from importlib import import_module

import cv2
import numpy as np
import pytest

import skerry
from skerry import ops
from skerry.errors import UsageError
from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.jobs.submission import submit
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.storage.jobs import jobs
from skerry.storage.results import result_rows
from skerry.worker.jobs.read_ahead import Decoders
from skerry.worker.jobs.runner import Runner
from tests.support.exported import DEVICES, Residual, needs_gpu, torch
from tests.support.processes import Service

# Only after the skip above, where PyTorch is missing.
devices = import_module("skerry.worker.backends.torch.device")
IslandProgram = import_module("skerry.worker.backends.torch.program").IslandProgram

each_device = pytest.mark.parametrize("device", DEVICES)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(devices, "GPU_BATCH", 8)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.fixture
def batches(monkeypatch):
    """The shapes of the pictures in each batch that reaches the device."""
    seen, run = [], IslandProgram._run

    def noting(self, rows):
        seen.append([row[0].shape for row in rows])
        return run(self, rows)

    monkeypatch.setattr(IslandProgram, "_run", noting)
    return seen


def finished_job(build, folder, device, **fields):
    image = skerry.Image("image")
    graph = json.loads(skerry.Graph([image], build(image)).to_json())
    spec = JobSpec.parse({"graph": graph, "inputs": [folder], "device": device, **fields})
    runner = Runner(Settings.load(), "test", parse_device(device), 2)
    runner._decoders = Decoders(2)  # As beside a GPU.
    job = submit(runner.database, spec, queue=None)
    plan(runner.database, job.id, spec, 60)
    while runner.run_next(job_id=job.id):
        pass
    job = jobs.get(runner.database, job.id)
    assert job.state == "succeeded", job.error
    return job, list(result_rows.stream(runner.database, job.id))


def rows_of(*arguments, **fields):
    return sorted(finished_job(*arguments, **fields)[1], key=lambda r: (r["source"], r["frame"]))


def run_job(build, folder, device, **fields):
    job, rows = finished_job(build, folder, device, **fields)
    assert len(rows) == len(list(folder.iterdir()))
    return job, {row["source"].rpartition("/")[2]: row for row in rows}


def write_images(folder, count):
    folder.mkdir()
    random, photos = np.random.default_rng(0), {}
    for number in range(count):
        coarse = random.integers(0, 256, (4, 4, 3), np.uint8)
        photos[f"{number:03}.bmp"] = cv2.resize(coarse, (40 + number, 90 - number))
        cv2.imwrite(str(folder / f"{number:03}.bmp"), photos[f"{number:03}.bmp"])
    return photos


def classify(image):
    scores, classes = ops.top_k(ops.softmax(ops.infer("net", ops.center_crop(image))), k=2)
    return {"scores": scores, "labels": ops.lookup(classes, labels=list("abcdefghij"))}


def logits(image):
    tensor = torch.from_numpy(cv2.resize(image, (32, 32))).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        return Residual()(tensor)[0]


def assert_classified(row, photo):
    side = min(photo.shape[:2])
    top, left = ((length - side) // 2 for length in photo.shape[:2])
    scores, classes = logits(photo[top : top + side, left : left + side]).softmax(0).topk(2)
    assert row["outputs"]["labels"] == ["abcdefghij"[index] for index in classes]
    assert row["outputs"]["scores"] == pytest.approx(scores.tolist(), abs=1e-5)


def classifier(models):
    return {"net": {"model": models / "residual.pt2", "scale": 1 / 255}}


@each_device
def test_batches_fill_across_sizes_and_chunks_and_a_bad_file_fails_alone(
    models, tmp_path, device, batches
):
    photos = write_images(tmp_path / "photos", 43)
    (tmp_path / "photos/020 cut.bmp").write_bytes((tmp_path / "photos/020.bmp").read_bytes()[:99])

    job, rows = run_job(classify, tmp_path / "photos", device, networks=classifier(models))

    for name, photo in photos.items():
        assert_classified(rows[name], photo)
    assert (rows["020 cut.bmp"]["frame"], job.counts.failed) == (-1, 1)
    assert [timing.backend for timing in job.timings] == [None, "torch"]
    # Until a chunk has been timed, each holds one file. So this batch is from eight chunks.
    assert 8 in map(len, batches[:5])
    assert all(len(set(batch)) == len(batch) for batch in batches)


@each_device
def test_an_item_that_fails_on_the_device_or_by_a_rule_spares_its_batch(models, tmp_path, device):
    photos = write_images(tmp_path / "photos", 20)
    cv2.imwrite(str(tmp_path / "photos/009 small.bmp"), np.zeros((20, 20, 3), np.uint8))

    def build(image):
        part = ops.crop(image, rect=(0, 0, 32, 36))
        # Too few labels for a network's classes would fail the whole job, so these are pixels.
        pixels = ops.convert(ops.resize(part, size=(16, 12)), dtype="float32")
        _, brightest = ops.top_k(ops.reshape(pixels, shape=(576,)), k=1)
        fed = ops.infer("net", part)
        return {"fed": fed, "at": ops.lookup(brightest, labels=list(map(str, range(limit))))}

    def brightest(photo):
        return int(cv2.resize(photo[:36, :32], (16, 12)).argmax())

    limit = sorted(map(brightest, photos.values()))[-3]  # Three photos get no label.
    _, rows = run_job(build, tmp_path / "photos", device, networks={"net": models / "echo.pt2"})

    assert "must lie inside the image, which is 20 x 20" in rows["009 small.bmp"]["error"]
    for name, photo in photos.items():
        if brightest(photo) < limit:
            assert rows[name]["outputs"]["at"] == [str(brightest(photo))]
        else:
            assert (
                f"(lookup): there is no label for index {brightest(photo)}" in rows[name]["error"]
            )


@each_device
def test_running_out_of_memory_halves_the_batch(models, tmp_path, device, batches, monkeypatch):
    photos, run = write_images(tmp_path / "photos", 30), IslandProgram._run

    def with_little_memory(self, rows):
        if len(rows) > 3:
            if device == "cuda":
                torch.empty(2**45, device="cuda")
            raise torch.OutOfMemoryError
        return run(self, rows)

    monkeypatch.setattr(IslandProgram, "_run", with_little_memory)
    _, rows = run_job(classify, tmp_path / "photos", device, networks=classifier(models))

    assert max(map(len, batches)) in (2, 3)
    for name, photo in photos.items():
        assert_classified(rows[name], photo)


@each_device
def test_a_model_of_any_size_gets_the_pictures_of_each_size_together(tmp_path, device, batches):
    class Means(torch.nn.Module):
        def forward(self, image):
            return image.mean((2, 3))

    free = (dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO),)
    program = torch.export.export(Means(), (torch.zeros(2, 3, 9, 8),), dynamic_shapes=free)
    torch.export.save(program, tmp_path / "means.pt2")
    (tmp_path / "photos").mkdir()
    for number in range(40):
        photo = np.full((20 + number % 2, 30, 3), number, np.uint8)
        cv2.imwrite(str(tmp_path / f"photos/{number:02}.bmp"), photo)

    def build(image):
        return {"means": ops.infer("net", image)}

    _, rows = run_job(build, tmp_path / "photos", device, networks={"net": tmp_path / "means.pt2"})

    means = [row["outputs"]["means"][0] for row in rows.values()]
    np.testing.assert_allclose(means, [[number] * 3 for number in range(40)], rtol=1e-5)
    assert [(20, 30, 3)] * 4 in batches
    assert sum(len(set(batch)) > 1 for batch in batches) == 1


@each_device
def test_detect_then_classify_is_one_island(models, tmp_path, device):
    (tmp_path / "photos").mkdir()
    photos = {}
    for number in range(12):
        photo = photos[f"{number:02}.bmp"] = np.full((80, 120 + 40 * (number % 2), 3), 60, np.uint8)
        cell = photo.shape[1] // 4
        photo[20:40, cell : 2 * cell] = (20 * number, 0, 250 * (number % 3 > 0))
        cv2.imwrite(str(tmp_path / f"photos/{number:02}.bmp"), photo)

    def build(image):
        small, placement = ops.stretch(image, size=(32, 32))
        scores, corners = ops.infer("finder", small, outputs=("scores", "boxes"))
        boxes, _, _ = ops.nms(*ops.decode_boxes(placement, corners, scores, units="fraction"))
        _, classes = ops.best_class(ops.infer_list("net", image, boxes))
        return {"boxes": boxes, "labels": ops.lookup(classes, labels=list("abcdefghij"))}

    networks = {**classifier(models), "finder": models / "cells.pt2"}
    job, rows = run_job(build, tmp_path / "photos", device, networks=networks)

    assert [timing.backend for timing in job.timings] == [None, "torch"]
    for number, (name, photo) in enumerate(photos.items()):
        x, width = (round(photo.shape[1] * share) for share in (0.15, 0.45))
        label = "abcdefghij"[logits(photo[12:48, x : x + width]).argmax()]
        found = {"boxes": [[x, 12, width, 36]], "labels": [label]}
        assert rows[name]["outputs"] == (found if number % 3 else {"boxes": [], "labels": []})


def test_a_pt2_file_is_never_uploaded(service, models, tmp_path):
    write_images(tmp_path / "photos", 1)
    image = skerry.Image("image")
    graph, networks = skerry.Graph([image], classify(image)), {"net": models / "residual.pt2"}

    with skerry.Client() as client, pytest.raises(UsageError, match=r"\.pt2 .*can carry code"):
        client.submit(graph, tmp_path / "photos", networks=networks, upload="always")


@needs_gpu
@pytest.mark.skipif(not shutil.which("redis-server"), reason="it needs Redis")
def test_a_celery_worker_on_the_gpu_runs_a_queued_job(models, tmp_path, home, monkeypatch):
    monkeypatch.setenv("SKERRY_CODE_ROOTS", str(models))
    photos = write_images(tmp_path / "photos", 40)
    image = skerry.Image("image")
    graph = skerry.Graph([image], classify(image))

    with Service(home, "--device", "cuda:0", "--processes", "1"), skerry.Client() as client:
        job = client.submit(graph, tmp_path / "photos", networks=classifier(models), device="cuda")
        assert client.wait(job, timeout=150).counts.ok == 40
        rows = list(client.results(job))

    for row, photo in zip(rows, photos.values(), strict=True):
        assert_classified(row, photo)
        assert row["metadata"]["worker"].startswith("cuda:0-")
        assert row["metadata"]["networks"]["net"]["device"] == "cuda:0"
