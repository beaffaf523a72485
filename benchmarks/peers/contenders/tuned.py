"""A pinned, single-threaded process on each core. Each takes the next file from a shared count."""

import multiprocessing
import os
from collections.abc import Iterator
from multiprocessing.connection import Connection
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path
from typing import Any

from benchmarks.peers.contenders import turns, works


def _share(paths: list[str], taken: Synchronized) -> Iterator[str]:
    while True:
        with taken.get_lock():
            index = taken.value
            taken.value += 1
        if index >= len(paths):
            return
        yield paths[index]


def _run(core: int, options: dict[str, Any], taken: Synchronized, pipe: Connection) -> None:
    os.sched_setaffinity(0, [core])
    work = works.load(options, tuned=True)
    pipe.send(None)
    while True:
        paths, out = pipe.recv()
        with (out / f"{core}.jsonl").open("w") as file:
            began = turns.write(work, _share(paths, taken), file)
        pipe.send(began)


def main() -> None:
    context = multiprocessing.get_context("spawn")
    taken, pipes = context.Value("q"), []
    for core in os.sched_getaffinity(0):
        ours, theirs = context.Pipe()
        arguments = (core, turns.options(), taken, theirs)
        context.Process(target=_run, args=arguments, daemon=True).start()
        theirs.close()  # So that a child's death ends the wait for its answer.
        pipes.append(ours)
        ours.recv()  # One by one, as they share a cache of compiled models.

    def turn(paths: list[str], out: Path) -> float:
        taken.value = 0
        for pipe in pipes:
            pipe.send((paths, out))
        return min(pipe.recv() for pipe in pipes)

    turns.serve(turn)


if __name__ == "__main__":
    main()
