"""Is a heavy filter chain on a 4K picture quicker on an OpenCL device, transfers included?

Run it as `python benchmarks/opencl.py`.
"""

import statistics
import time

import cv2
import numpy as np

import skerry
from skerry import ops
from skerry.schema.devices import parse_device
from skerry.worker.backends.devices import require_device
from skerry.worker.graph.execution.compiled import latest_plan
from skerry.worker.machine.cores import usable_threads


def chain() -> skerry.Graph:
    image = skerry.Image("image")
    smooth = ops.gaussian_blur(ops.median_blur(image, size=5), size=15)
    closed = ops.erode(ops.dilate(smooth, size=9), size=9)
    edges = ops.canny(ops.convert_color(closed, to="gray"), low=5, high=15)
    return skerry.Graph([image], {"edges": edges})


def main() -> None:
    print(require_device(parse_device("opencl")))
    coarse = np.random.default_rng(0).integers(0, 256, (54, 96, 3), np.uint8)
    picture, expected = cv2.resize(coarse, (3840, 2160), interpolation=cv2.INTER_CUBIC), None
    for device, threads in (("cpu", 1), ("cpu", usable_threads()), ("opencl", 1)):
        run, times = skerry.compile(chain(), device, threads=threads), []
        for _ in range(14):
            started = time.perf_counter()
            edges = run(picture)["edges"]
            times.append(time.perf_counter() - started)
        expected = edges if expected is None else expected
        backends = "+".join(island.backend for island in latest_plan(run).islands)
        print(
            f"{backends}, {threads} threads: {statistics.median(times[3:]) * 1000:.1f} ms; "
            f"{(edges != expected).mean():.3%} of the pixels differ from the first run's"
        )


if __name__ == "__main__":
    main()
