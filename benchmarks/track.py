"""What does tracking add to a detection job, and does its memory grow with the video's length?

The difference between two jobs of a real detector would drown in their noise. So `detect` and
`track`, with two lines and a zone, both run a detector that costs next to nothing and finds 12
objects in every frame. What `track` takes longer is set against a real detector's time for a frame.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.long_video import peak_megabytes
from tests.support.tracks import moving_detector
from tests.support.videos import textured, write_video

RATE, OBJECTS = 10, 12
MOST_SHARE, MOST_GROWTH = 0.05, 1.1
PLACES = {
    "lines": {"first": [[20, 0], [20, 64]], "second": [[0.7, 0], [0.7, 1]]},
    "zones": {"middle": [[24, 0], [40, 0], [40, 64], [24, 64]]},
}


def passing(number: int, *_: int) -> np.ndarray:
    """The objects cross the image in 5 seconds, and then the next ones come."""
    return np.full((64, 64, 3), (0, 230, 25 + 4 * (number % (5 * RATE))), np.uint8)


def measure(job: dict, video: Path, frames: int) -> tuple[float, float, list[dict]]:
    """The command's seconds, its largest process's megabytes, and the first rows."""
    file, out = video.with_name("job.yaml"), video.with_name("rows.jsonl")
    file.write_text(json.dumps(job))
    more = ["--out", out] if frames < 100 else []
    started = time.perf_counter()
    peak = peak_megabytes(video, frames, video.with_name("home"), file, *more)
    seconds = time.perf_counter() - started
    return (
        seconds,
        peak,
        [json.loads(line) for line in out.read_text().splitlines()] if more else [],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="Of the long video.")
    parser.add_argument("--model", help="The real detector. By default, the task's own.")
    options = parser.parse_args()
    long = round(options.minutes * 60 * RATE)
    short = long // 10
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        detect = {"task": "detect", "model": str(moving_detector(folder / "m.onnx", OBJECTS, 4))}
        track = detect | {"task": "track", "options": PLACES}
        how = {"rate": RATE, "size": (64, 64), "gop": 50, "options": {"preset": "ultrafast"}}
        videos = {
            n: write_video(folder / f"{n}.mp4", n, draw=passing, **how) for n in (short, long)
        }
        street = write_video(folder / "street.mp4", 12, size=(768, 576), draw=textured)

        *_, rows = measure({"task": "detect", "model": options.model}, street, 12)
        detecting = np.median([row["metadata"]["run_ms"] for row in rows])
        print(f"A real detector takes {detecting:.1f} ms for a frame of 768 x 576", flush=True)
        seconds, peaks = {}, {}
        for job, frames in ((detect, short), (track, short), (track, long)):
            key = job["task"], frames
            seconds[key], peaks[key], _ = measure(job, videos[frames], frames)
            print(
                f"{job['task']:6} {frames / RATE / 60:4g} minutes {frames:7,} frames "
                f"{seconds[key]:6.1f} s {peaks[key]:5.0f} MB",
                flush=True,
            )
    added = 1000 * (seconds["track", short] - seconds["detect", short]) / short
    share, growth = added / detecting, peaks["track", long] / peaks["track", short]
    print(f"Tracking adds {added:.2f} ms a frame: {share:.2%}, of at most {MOST_SHARE:.0%}")
    print(f"Ten times the video takes {growth:.2f} times the memory, of at most {MOST_GROWTH}")
    sys.exit(bool(share > MOST_SHARE or growth > MOST_GROWTH))


if __name__ == "__main__":
    main()
