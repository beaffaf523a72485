"""Does a worker's memory grow with the length of a video?

Runs examples/edges on every frame of generated videos, and prints the largest process's peak.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import psutil

GRAPH = Path(__file__).resolve().parent.parent / "examples/edges/graph.json"
RATE = 25


def write_video(path: Path, minutes: float) -> int:
    frames = round(minutes * 60 * RATE)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, options={"preset": "ultrafast", "g": "50"})
        stream.width, stream.height = 160, 120
        for number in range(frames):
            planes = np.full((180, 160), 128, np.uint8)
            planes[:120, number % 160] = 235
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())
    return frames


def peak_megabytes(video: Path, frames: int, home: Path, job: Path = GRAPH, *more: object) -> float:
    env = {name: value for name, value in os.environ.items() if not name.startswith("SKERRY_")}
    command = [sys.executable, "-m", "skerry", "run", "--force", job, video, *more]
    peak = 0
    with tempfile.TemporaryFile("w+") as log:
        run = psutil.Popen(
            command, env=env | {"SKERRY_HOME": home}, stdout=log, stderr=subprocess.STDOUT
        )
        while run.poll() is None:
            with suppress(psutil.Error, OSError, TypeError):  # A process may end at any moment.
                for process in (run, *run.children()):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak = max(peak, int(re.search(r"VmHWM:\s*(\d+)", status)[1]))
            time.sleep(0.1)
        log.seek(0)
        if f"{frames:,} ok, 0 failed" not in (said := log.read()):
            sys.exit(said)
    shutil.rmtree(home)
    return peak * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, nargs="+", default=[3, 30])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for suffix in (".mp4", ".avi"):  # So cheap an AVI gets few segments.
            for minutes in options.minutes:
                video = Path(scratch, f"video{suffix}")
                frames = write_video(video, minutes)
                peak = peak_megabytes(video, frames, Path(scratch, "home"))
                print(
                    f"{suffix} {minutes:4g} minutes {frames:7,} frames {peak:5.0f} MB", flush=True
                )


if __name__ == "__main__":
    main()
