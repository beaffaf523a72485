"""Daft's native runner, with a single-threaded instance of the work for each core.

The instances run on Daft's threads, since OpenCV and OpenVINO release the GIL. Its pool of
processes would load the model anew for each query, and its own image functions give other pixels.
"""

import os
import time
from pathlib import Path
from queue import SimpleQueue

import daft

from benchmarks.peers.contenders import turns, works

IDLE: SimpleQueue[turns.Work] = SimpleQueue()
STARTS: list[float] = []


def run_batch(paths: daft.Series) -> list[str]:
    STARTS.append(time.time())
    work = IDLE.get()
    try:
        return [turns.lines(work, path) for path in paths.to_pylist()]
    finally:
        IDLE.put(work)


def main() -> None:
    options = turns.options()
    # Given one file, it runs once and ends, as a script would.
    once = options.get("once")
    for _ in range(1 if once else len(os.sched_getaffinity(0))):
        IDLE.put(works.load(options, tuned=True))

    @daft.func.batch(return_dtype=str, batch_size=options["batch"], use_process=False)
    def rows(paths: daft.Series) -> list[str]:
        return run_batch(paths)

    def turn(paths: list[str], out: Path) -> float:
        STARTS.clear()
        table = daft.from_pydict({"path": paths})
        table.select(rows(table["path"]).alias("rows")).write_parquet(str(out))
        return min(STARTS)

    if once:
        turn([once["file"]], Path(once["out"]))
    else:
        turns.serve(turn)


if __name__ == "__main__":
    # Daft pickles a function of `__main__` with copies of its globals, but a module's by name.
    from benchmarks.peers.contenders import dataframe

    dataframe.main()
