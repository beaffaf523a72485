"""The contender's side of a turn: a line of JSON asks for it, and a line of JSON times it."""

import json
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TextIO

Work = Callable[[str], Iterable[dict[str, Any]]]


def options() -> dict[str, Any]:
    return json.loads(sys.argv[1])


def serve(turn: Callable[[list[str], Path], float]) -> None:
    """`turn` writes its files' rows into a folder, and returns when it took up the first file."""
    print("{}", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        asked = time.time()
        began = turn(sorted(map(str, Path(request["files"]).iterdir())), Path(request["out"]))
        print(json.dumps({"asked": asked, "began": began, "ended": time.time()}), flush=True)


def lines(work: Work, path: str) -> str:
    return "".join(
        json.dumps({"source": path, "frame": frame, "outputs": outputs}) + "\n"
        for frame, outputs in enumerate(work(path))
    )


def write(work: Work, paths: Iterable[str], file: TextIO) -> float:
    began = time.time()
    for path in paths:
        file.write(lines(work, path))
    return began
