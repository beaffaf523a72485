"""A device that runs out of memory, or is lost."""

import json
import os
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest

import skerry
from skerry import ops
from skerry.worker.graph.backend import DeviceLostError
from skerry.worker.graph.execution.compiled import Batcher
from skerry.worker.graph.execution.executor import Stamp
from tests.support.exported import export, needs_gpu, nn, torch

ACCELERATOR = "skerry.worker.backends.torch.device.Accelerator"
PHOTO = np.zeros((12, 16, 3), np.uint8)


def graph():
    image = skerry.Image("image")
    return skerry.Graph([image], {"out": ops.infer("net", image)})


def failing(words):
    def fail(*_):
        raise RuntimeError(words)

    return fail


def test_a_lost_device_is_blamed_on_no_item_and_on_no_model(models, monkeypatch):
    run = skerry.compile(graph(), networks={"net": models / "echo.pt2"})
    lost = failing("CUDA error: unspecified launch failure")
    run._target.models["net"].engine.function = lost
    for name in ("wait", "wait_for_all"):
        monkeypatch.setattr(f"{ACCELERATOR}.{name}", lost)

    with pytest.raises(DeviceLostError, match="launch failure"):
        Batcher(run, "image").run([(Stamp(), {"image": PHOTO})] * 3)
    with pytest.raises(DeviceLostError, match="launch failure"):
        skerry.compile(graph(), networks={"net": models / "echo.pt2"})


def test_another_librarys_lack_of_memory_splits_the_batch_too(models):
    run = skerry.compile(graph(), networks={"net": models / "echo.pt2"})
    engine, sizes = run._target.models["net"].engine, []
    function, short = engine.function, failing("Failed to allocate memory for requested buffer")
    engine.function = lambda x: sizes.append(len(x)) or (short if len(x) > 2 else function)(x)

    found = Batcher(run, "image").run([(Stamp(), {"image": PHOTO + n}) for n in range(8)])

    assert [outputs["out"].max() for outputs in found] == list(range(8))
    assert sizes == [8, 4, 2, 2, 2, 2]


def test_a_damaged_cache_is_made_again(models, home):
    networks = {"net": models / "echo.pt2"}
    skerry.compile(graph(), networks=networks)
    (kept,) = (home / "cache/torch").iterdir()
    whole = kept.stat().st_size
    os.truncate(kept, whole // 2)

    assert skerry.compile(graph(), networks=networks)(PHOTO + 7)["out"].max() == 7
    assert kept.stat().st_size > whole // 2


class Greedy(nn.Module):
    """It needs 37 MB for each image."""

    def forward(self, image):
        return image.repeat(1, 1, 128, 128).amax((1, 2, 3))


@needs_gpu
def test_a_card_that_really_fills_up_gets_smaller_batches(tmp_path):
    model = export(Greedy(), tmp_path / "m.pt2", (3, 12, 16))
    batcher = Batcher(skerry.compile(graph(), "cuda", {"net": model}), "image")
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 2**30
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        for _ in range(2):
            found = batcher.run([(Stamp(), {"image": PHOTO + n}) for n in range(256)])
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)

    assert [outputs["out"].item() for outputs in found] == list(range(256))
    assert batcher.size <= 16


class Lookup(nn.Module):
    """A bright image indexes beyond its table, which breaks a card's context."""

    def forward(self, image):
        return torch.arange(200.0)[image.amax((1, 2, 3)).long()]


@needs_gpu
def test_a_broken_context_costs_one_process_and_the_item_that_broke_it(tmp_path):
    export(Lookup(), tmp_path / "m.pt2", (3, 12, 16))
    graph().save(tmp_path / "graph.json")
    (tmp_path / "photos").mkdir()
    levels = [*range(20), 255, *range(20, 30)]
    for number, level in enumerate(levels):
        cv2.imwrite(str(tmp_path / f"photos/{number:02}.png"), PHOTO + level)
    job = [tmp_path / "graph.json", tmp_path / "photos", "--net", f"net={tmp_path / 'm.pt2'}"]
    how = ["--device", "cuda", "--processes", "1", "--out", tmp_path / "rows.jsonl"]

    done = subprocess.run([sys.executable, "-m", "skerry", "run", *job, *how], capture_output=True)

    assert done.returncode != -signal.SIGABRT
    lines = (tmp_path / "rows.jsonl").read_text().splitlines()
    rows = sorted(map(json.loads, lines), key=lambda row: row["source"])
    assert "crash" in rows.pop(20)["error"]
    assert [row["outputs"]["out"] for row in rows] == [[level] for level in range(30)]
