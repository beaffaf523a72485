"""What a trivial `skerry.function` costs for each item, beside a built-in op that does the same.

Both go the way of a job's items, from a decoded image to a row's JSON. It fails above 50 µs more.
"""

import argparse
import sys
from collections.abc import Callable
from time import process_time
from typing import Any

import numpy as np

import skerry
from skerry.worker.graph.execution.compiled import Batcher
from skerry.worker.graph.execution.executor import Stamp
from skerry.worker.jobs.run import to_json

LIMIT_MICROSECONDS = 50
SIZES = {
    "64x64": [(64, 64)],
    "1920x1080": [(1080, 1920)],
    "changing sizes": [(300 + n, 500 - n) for n in range(50)],
}


@skerry.function
def size(image: np.ndarray) -> list[int]:
    return [image.shape[1], image.shape[0]]


def timer(step: Callable[[Any], Any], images: list[Any]) -> Callable[[], float]:
    """Gives the microseconds of CPU time that an item takes."""
    image = skerry.Image("image")
    batcher = Batcher(skerry.compile(skerry.Graph([image], {"size": step(image)})), "image")
    nowhere: Any = None

    def run() -> float:
        started = process_time()
        for each in images:
            (outputs,) = batcher.run([(Stamp(), {"image": each})])
            assert not isinstance(outputs, Exception), outputs
            assert to_json(outputs["size"], None, nowhere) == [each.shape[1], each.shape[0]]
        return (process_time() - started) / len(images) * 1e6

    return run


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    print(f"{'µs an item':16}{'built-in':>10}{'function':>10}{'more':>8}")
    worst = 0.0
    for name, shapes in SIZES.items():
        some = [np.zeros((*shape, 3), np.uint8) for shape in shapes]
        images = [some[n % len(some)] for n in range(options.items)]
        timers = timer(skerry.ops.size, images), timer(size, images)
        rounds = [[run() for run in timers] for _ in range(options.rounds)]
        built_in, own = np.median(rounds, axis=0)
        worst = max(worst, own - built_in)
        print(f"{name:16}{built_in:10.1f}{own:10.1f}{own - built_in:8.1f}")
    return int(worst >= LIMIT_MICROSECONDS)


if __name__ == "__main__":
    sys.exit(main())
