"""Times jobs on a GPU, each beside the network alone and the usual script.

The networks have random weights. It needs an NVIDIA GPU, `skerry[torch,transformers]`, torchvision
and scikit-image. Run it as `python -m benchmarks.gpu`.
"""

import argparse
import math
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.gpu import data
from benchmarks.gpu.commands import Run, in_networks, run

CHECKED = 128
TOLERANCE = 0.01  # Of a score at f16, against transformers' at f32.


class Benchmark:
    def __init__(self, scratch: Path, options: argparse.Namespace) -> None:
        self.scratch, self.options, self.tiny = scratch, options, options.tiny
        self.cores, self.threshold = sorted(os.sched_getaffinity(0)), 0.0
        (scratch / "home/cache").mkdir(parents=True, exist_ok=True)
        for name in [name for name in os.environ if name.startswith("SKERRY_")]:
            del os.environ[name]
        os.environ.update(SKERRY_HOME=f"{scratch}/home", SKERRY_MODEL_CACHE=f"{scratch}/models")

    def apart(self, name: str, *arguments: object):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(in_networks, name, *arguments).result()

    def prepare(self) -> None:
        """Make the data and the models, and run each model for its first time."""
        photos, count = self.scratch / "photos", self.options.images
        data.write_photos(self.scratch / "few", data.PART, 0)
        with ThreadPoolExecutor() as threads, multiprocessing.get_context("spawn").Pool() as pool:
            jobs = [threads.submit(step) for step in (self._resnet, self._detr, self._long_video)]
            pool.map(partial(data.write_photos, photos, count), range(0, data.DISTINCT, data.PART))
            os.sync()  # Writing them out must not slow anyone's turn.
            for job in jobs:
                job.result()

    def _resnet(self) -> None:
        few = sorted((self.scratch / "few/0000").iterdir())
        self.apart("save_resnet", self.scratch / "resnet", few[:32], self.tiny)
        print(f"ResNet-50's first command, which converts it: {self.classify('few').whole:.0f} s")

    def _detr(self) -> None:
        size = (320, 180) if self.tiny else (1280, 720)
        data.write_video(self.scratch / "720p.mp4", size, self.options.frames)
        self.threshold = self.apart(
            "save_detr", self.scratch / "detr", self.scratch / "720p.mp4", self.tiny
        )
        data.write_video(self.scratch / "short.mp4", size, data.GROUP)
        print(f"DETR's first command, which converts it: {self.detect('short.mp4').whole:.0f} s")

    def _long_video(self) -> None:
        size = (320, 180) if self.tiny else (1920, 1080)
        data.write_video(self.scratch / "1080p.mp4", size, 2 * self.options.frames)

    def read_photos(self) -> None:
        with ThreadPoolExecutor(len(self.cores)) as threads:
            list(threads.map(data.read_folder, (self.scratch / "photos").iterdir()))

    def _run(self, cores: int | None, *arguments: object) -> Run:
        device = "cpu" if self.tiny else "cuda"
        how = "--device", device, "--precision", "auto"
        return run(self.scratch, self.cores[:cores], *arguments, *how)

    def classify(self, source: str, *more: object, cores: int | None = None) -> Run:
        model = self.scratch / "resnet"
        return self._run(cores, "classify", self.scratch / source, "--model", model, *more)

    def detect(self, source: str, *more: object) -> Run:
        how = "--model", self.scratch / "detr", "--set", f"threshold={self.threshold}"
        return self._run(None, "detect", self.scratch / source, *how, *more)

    def track(self, *more: object) -> Run:
        from benchmarks.gpu import replay

        graph = replay.tracking_graph(
            self.scratch / "detr", self.threshold, self.options.detections
        )
        graph.save(file := self.scratch / "track.json")
        return self._run(None, file, self.scratch / "720p.mp4", "--plugin", replay.__name__, *more)

    def yardsticks(self) -> dict[str, float]:
        return self.apart("yardsticks", self.scratch, self.threshold, self.cores, self.tiny)

    def largest_difference(self, done: Run) -> float:
        photos = sorted((self.scratch / "photos/0000").iterdir())[:CHECKED]
        expected = self.apart("own_scores", self.scratch / "resnet", photos)
        differences = [
            np.subtract(
                found["scores"], own[[int(n.removeprefix("LABEL_")) for n in found["labels"]]]
            )
            for found, own in zip(done.outputs(len(photos)), expected, strict=True)
        ]
        print(
            f"The best score of a photo is from {expected.max(1).min():.2f} to {expected.max():.2f}"
        )
        return float(np.abs(differences).max())


def measure(benchmark: Benchmark) -> bool:
    """Prints the table, and returns whether every target is met."""
    benchmark.read_photos()
    runs = {}
    for name, work in {
        "photos": partial(benchmark.classify, "photos"),
        "photos on 4": partial(benchmark.classify, "photos", cores=4),
        "detect": partial(benchmark.detect, "720p.mp4"),
        "track": benchmark.track,
        "video": partial(benchmark.classify, "1080p.mp4", cores=4),
        "video, fast": partial(benchmark.classify, "1080p.mp4", "--decode", "fast", cores=4),
    }.items():
        runs[name] = work()
        print(f"{name}: {runs[name]}")
    photos, on_four, detect, track, video, fast = (done.steady for done in runs.values())
    own, whole = benchmark.yardsticks(), runs["photos"].count / runs["photos"].whole
    resnet, detr = ((own[name], own[f"{name} rewritten"]) for name in ("ResNet", "DETR"))
    loader, loader_on_four = (own.get(name, math.nan) for name in ("loader", "loader on 4"))
    loop = own["DETR loop"]
    # The work; the rates of Skerry, the network and the script; the target's base, and the target.
    rows = [
        (
            f"ResNet-50, JPEGs, {len(benchmark.cores)} cores",
            photos,
            resnet,
            loader,
            resnet[0],
            0.65,
        ),
        ("The same, 4 cores", on_four, resnet, loader_on_four, resnet[0], 0.45),
        ("The whole command, to its steady rate", whole, resnet, loader, photos, 0.65),
        ("detect, 720p, to the network", detect, detr, loop, detr[0], 0.7),
        ("The same, to the script", detect, detr, loop, loop, 12),
        ("track, to detect", track, detr, loop, detect, 0.9),
        ("ResNet-50, 1080p, 4 cores", video, resnet, own["video loop"], 1, 1500),
        ("The same, with decode: fast", fast, resnet, own["video loop"], 1, 1500),
    ]
    titles = ("Skerry", "Network", "Rewritten", "Script", "Result", "Target")
    print(f"{'Items a second':40}", *(f"{title:>9}" for title in titles))
    for name, ours, network, script, base, target in rows:
        figures = (f"{rate:9,.0f}" for rate in (ours, *network, script))
        missed = " missed" * (ours / base < target)
        print(f"{name:40}", *figures, f"{ours / base:9,.2f} {target:9,}{missed}")
    difference = benchmark.largest_difference(runs["photos"])
    print(f"Scores differ from transformers' at f32 by up to {difference:.2g} (limit {TOLERANCE})")
    return difference <= TOLERANCE and all(row[1] / row[4] >= row[5] for row in rows)


def parse_options(arguments: list[str] | None = None) -> argparse.Namespace:
    truth = Path(os.environ.get("SKERRY_TEST_TRUTH", "truth"), "mot/PETS09-S2L1/det.txt")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=150_000, help="at least 40,000")
    parser.add_argument(
        "--frames", type=int, default=12_000, help="of 720p; 1080p has twice as many"
    )
    parser.add_argument("--detections", type=Path, default=truth, help="a det.txt of MOTChallenge")
    parser.add_argument("--tiny", action="store_true", help="only try the script, on the CPU")
    options = parser.parse_args(arguments)
    if not options.detections.is_file():
        parser.error(f"--detections: there is no file {options.detections}")
    options.detections = options.detections.absolute()
    if options.tiny:
        options.images, options.frames = data.PART, 5 * data.GROUP
    return options


def main() -> None:
    options = parse_options()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(Path(folder), options)
        benchmark.prepare()
        if not measure(benchmark) and not options.tiny:
            sys.exit("A target was missed")


if __name__ == "__main__":
    main()
