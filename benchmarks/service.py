"""How near does the whole service come to the network alone?

Classifies generated JPEGs through HTTP, Redis, Celery and SQLite, in turns with a bare OpenVINO
loop on the same cores and precision. Run `make examples` first, or just `make bench`.
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1")

import cv2
import numpy as np
import psutil

import skerry

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
TARGET_RATIO, TARGET_MEGABYTES = 0.8, 600


def write_jpegs(folder: Path, count: int) -> None:
    """Random crops of real photos, each of its own size around 500x375."""
    folder.mkdir()
    photos = [cv2.imread(str(path)) for path in sorted((EXAMPLES / "photos").iterdir())]
    random = np.random.default_rng(0)
    for number in range(count):
        photo = photos[number % len(photos)]
        top, left = (random.integers(side // 4) for side in photo.shape[:2])
        size = (int(random.integers(470, 531)), int(random.integers(350, 401)))
        picture = cv2.resize(photo[top:, left:], size, interpolation=cv2.INTER_CUBIC)
        cv2.imwrite(str(folder / f"{number:06}.jpg"), picture, [cv2.IMWRITE_JPEG_QUALITY, 90])


def _infer_alone(core: int, precision: str, count: int, start, rates) -> None:
    os.sched_setaffinity(0, [core])
    import openvino as ov

    config = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": "1"}
    model = ov.Core().compile_model(EXAMPLES / "classify/resnet18.onnx", "CPU", config)
    request = model.create_infer_request()
    request.infer([np.random.default_rng(0).normal(size=(1, 3, 224, 224)).astype(np.float32)])
    start.wait()
    started = time.perf_counter()
    for _ in range(count):
        request.infer(share_outputs=True)
    rates.put(count / (time.perf_counter() - started))


def network_rate(cores: list[int], precision: str, count: int) -> float:
    """One process on each core, with its input in place: no decoding, no preprocessing."""
    context = multiprocessing.get_context("spawn")
    start, rates = context.Barrier(len(cores)), context.Queue()
    processes = [
        context.Process(
            target=_infer_alone, args=(core, precision, count // len(cores), start, rates)
        )
        for core in cores
    ]
    for process in processes:
        process.start()
    total = sum(rates.get() for _ in processes)
    for process in processes:
        process.join()
    return total


@contextmanager
def service() -> Iterator[psutil.Process]:
    command = [sys.executable, "-m", "skerry", "up", "--port", "0", "--no-flower"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as up:
        try:
            if "is up" not in (line := up.stderr.readline()):
                sys.exit(line + up.stderr.read())
            yield psutil.Process(up.pid)
        finally:
            up.terminate()
            up.communicate()


def service_rate(client: skerry.Client, photos: Path, count: int) -> tuple[float, str]:
    """From before the submission until the client sees the end, so nothing is left out."""
    started = time.perf_counter()
    job = client.wait(client.submit(EXAMPLES / "classify/job.yaml", photos, force=True).id)
    seconds = time.perf_counter() - started
    if job.counts.ok != count:
        sys.exit(f"only {job.counts.ok} of {count} items succeeded: {job.error}")
    return count / seconds, job.networks["classifier"].precision


def peak_megabytes(process: psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in [name for name in os.environ if name.startswith("SKERRY_")]:
            del os.environ[name]
        os.environ["SKERRY_HOME"] = f"{scratch}/home"
        os.environ["SKERRY_MEDIA_ROOTS"] = f"{scratch},{Path(__file__).parents[1]}"
        photos = Path(scratch, "photos")
        write_jpegs(photos, options.images)
        print(f"{options.images} JPEGs, ResNet-18, {len(cores)} cores; images per second")
        with service() as up, skerry.Client() as client:
            for number in range(options.rounds):
                ours, precision = service_rate(client, photos, options.images)
                alone = network_rate(cores, precision, options.images)
                ratios.append(ours / alone)
                note = "" if number else " (cold)"
                print(
                    f"{precision}  service {ours:.1f}  network {alone:.1f}  {ratios[-1]:.2f}{note}"
                )
            peak = max(map(peak_megabytes, up.children(recursive=True)))
    ratio = statistics.median(ratios)
    print(f"median ratio {ratio:.2f} (target {TARGET_RATIO})")
    print(f"largest process {peak:.0f} MB (target under {TARGET_MEGABYTES})")
    sys.exit(ratio < TARGET_RATIO or peak >= TARGET_MEGABYTES)


if __name__ == "__main__":
    main()
