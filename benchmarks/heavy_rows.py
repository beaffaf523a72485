"""With 2,000 boxes in each row, does memory follow the request, and does the API stay awake?

The jobs, the commands and the API are the real ones. Half of the rows are of photos, and half of
one video. Run it as `make bench-heavy`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import httpx
import numpy as np
import psutil
from onnx import helper

import skerry
from benchmarks.results import SKERRY, api, peak_megabytes, scratch_home
from skerry import ops
from tests.support.models import save_model
from tests.support.videos import write_video

TARGET_MEGABYTES, TARGET_SECONDS = 400, 0.3
BOXES, SIDE = 2000, 640
BRIGHT = 30  # The two models differ on so many photos, in every box.
DRAWN = 20  # Drawing is slow, and holds one row at a time.
SUFFIXES = {"jsonl": ".jsonl", "csv": ".csv", "parquet": ".parquet", "coco": ".json"}
SUFFIXES |= {"yolo": ".zip", "images": ".zip", "video": ".mp4", "videos": ".zip"}


def write_model(path: Path, gain: float) -> None:
    """A YOLO that finds a grid of boxes, whose scores fall with the image's brightness."""
    chance, place = np.random.default_rng(0), np.arange(BOXES)
    centres = [place % 50 * 12 + 20 + chance.random(BOXES), place // 50 * 14 + 30]
    found = np.float32(
        [[*centres, *chance.uniform(8, 10, (2, BOXES)), chance.uniform(0.6, 1, BOXES)]]
    )
    nodes = [
        helper.make_node("ReduceMean", ["image"], ["mean"], keepdims=0),
        helper.make_node("Mul", ["mean", "gain"], ["loss"]),
        helper.make_node("Sub", ["found", "loss"], ["output"]),
    ]
    constants = {"found": found, "gain": np.float32([0, 0, 0, 0, gain / 255]).reshape(1, 5, 1)}
    ports = {"image": ("float32", (1, 3, SIDE, SIDE))}, {"output": ("float32", found.shape)}
    save_model(path, nodes, *ports, constants)


def write_job(media: Path, rows: int) -> None:
    (inputs := media / "inputs").mkdir(parents=True)
    for number in range(rows // 2):
        photo = np.full((SIDE, SIDE, 3), 255 * (number < BRIGHT), np.uint8)
        cv2.imwrite(str(inputs / f"{number:05}.jpg"), photo)
    black = np.zeros((SIDE, SIDE, 3), np.uint8)
    write_video(inputs / "video.mp4", rows - rows // 2, size=(SIDE, SIDE), draw=lambda *_: black)
    image = skerry.Image("image")
    boxed, placement = ops.letterbox(image, size=(SIDE, SIDE))
    output = ops.infer("net", boxed)
    boxes, scores, classes = ops.decode_yolo(placement, output, strides=())
    outputs = {"boxes": boxes, "scores": scores, "labels": ops.lookup(classes, labels=["bird"])}
    skerry.Graph([image], outputs).save(media / "graph.json")
    for name, gain in (("a", 0.0), ("b", 0.2)):
        write_model(media / f"{name}.onnx", gain)
        job = {"graph": "graph.json", "inputs": "inputs", "networks": {"net": f"{name}.onnx"}}
        (media / f"{name}.yaml").write_text(json.dumps(job))


def command(*arguments: object, url: str = "") -> float:
    """The peak of the largest of its processes."""
    peak, env = 0.0, os.environ | {"SKERRY_URL": url}
    with tempfile.TemporaryFile("w+") as log:
        line = [*SKERRY, *map(str, arguments)]
        with psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=log, env=env) as process:
            while process.poll() is None:
                with suppress(OSError, psutil.Error):
                    family = process, *process.children(recursive=True)
                    peak = max(peak, *(peak_megabytes(each.pid) for each in family))
                time.sleep(0.1)
        log.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(line)}: {log.read()}")
    return peak


def page_requests(http: httpx.Client, job: str, source: Path) -> float:
    """What a browser asks for, six at a time, and the largest page that anyone may."""
    asked = [("results", {"limit": limit}) for limit in (60, 1000, 1000)]
    asked += [("results", {"label": "bird", "min_score": 0.9, "limit": 1000}), ("summary", {})]
    asked += [(route, {"source": str(source)}) for route in ("item", "picture")] + [("plan", {})]
    with ThreadPoolExecutor(6) as pool:
        for answer in pool.map(lambda one: http.get(f"{job}/{one[0]}", params=one[1]), asked):
            answer.raise_for_status()
    return 0


def steps(a: str, b: str, scratch: Path) -> dict[str, list[object]]:
    lines: dict[str, list[object]] = {
        "table": ["results", a, "--limit", 5],
        "json": ["results", a, "--json"],
        "diff": ["diff", a, b, "--min-agreement", 0],
    }
    for name, suffix in SUFFIXES.items():
        lines[name] = ["results", a, "--format", name, "--out", scratch / f"out{suffix}"]
        if name in ("images", "video", "videos"):
            lines[name] += ["--limit", DRAWN]
        if name.startswith("video"):
            lines[name] += ["--source", scratch / "media" / "inputs" / "video.mp4"]
    return lines


def watched(url: str, work: Callable[[], float]) -> tuple[float, float]:
    """What the work returns, and the longest that /healthz took meanwhile."""
    slowest = 0.0
    with ThreadPoolExecutor(1) as pool, httpx.Client(trust_env=False, timeout=60) as http:
        done = pool.submit(work)
        while not done.done():
            slowest = max(slowest, http.get(f"{url}/healthz").elapsed.total_seconds())
            time.sleep(0.05)
        return done.result(), slowest


def measure(scratch: Path, rows: int, only: list[str], *, direct: bool) -> tuple[float, float]:
    write_job(media := scratch / "media", rows)
    peaks, waits, started = [], [0.0], time.perf_counter()

    def report(name: str, *megabytes: float, wait: float | None = None) -> None:
        nonlocal started
        peaks.extend(megabytes)
        waits.append(wait or 0)
        cells = "".join(f"{each:8.0f}" if each else f"{'':8}" for each in megabytes)
        seconds, started = time.perf_counter() - started, time.perf_counter()
        print(f"{name:12}{cells:24}{f'{wait:.3f}' if wait else '':>9}{seconds:9.0f}")
        for out in scratch.glob("out.*"):
            out.unlink()

    print(f"{'peak MB':12}{'direct':>8}{'client':>8}{'API':>8}{'/healthz':>9}{'seconds':>9}")
    runs = {"run": "a", "reuse": "a"} | ({"other run": "b"} if "diff" in only else {})
    for name, job in runs.items():
        report(name, command("run", media / f"{job}.yaml"))
    with api() as (http, pid):
        url = str(http.base_url).removesuffix("/v1/jobs/")
        listed = http.get(f"{url}/v1/jobs").json()
        assert listed[-2]["counts"]["reused"] == rows, listed[-2]["counts"]
        a, b = listed[-1]["id"], listed[0]["id"]
        (row,) = http.get(f"{a}/results", params={"limit": 1}).json()["results"]
        assert len(row["detections"]) == BOXES
        _, wait = watched(url, partial(page_requests, http, a, media / "inputs" / "00000.jpg"))
        report("page", 0, 0, peak_megabytes(pid), wait=wait)
        for name, line in steps(a, b, scratch).items():
            if name in only:
                alone = command(*line) if direct else 0
                for out in scratch.glob("out.*"):
                    out.unlink()
                client, wait = watched(url, partial(command, *line, url=url))
                report(name, alone, client, peak_megabytes(pid), wait=wait)
        client, wait = watched(url, partial(command, "delete", a, url=url))
        report("delete", 0, client, peak_megabytes(pid), wait=wait)
    return max(peaks), max(waits)


def main() -> None:
    names = list(steps("", "", Path()))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    parser.add_argument("--only", nargs="*", choices=names, default=names)
    parser.add_argument("--direct", action="store_true", help="also run commands with no service")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with scratch_home(postgres=options.postgres) as scratch:
        largest, slowest = measure(scratch, options.rows, options.only, direct=options.direct)
    print(f"largest process {largest:.0f} MB (target under {TARGET_MEGABYTES})")
    print(f"slowest /healthz {slowest:.3f} s (target under {TARGET_SECONDS})")
    sys.exit(largest >= TARGET_MEGABYTES or slowest >= TARGET_SECONDS)


if __name__ == "__main__":
    main()
