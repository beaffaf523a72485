"""Is `skerry run detect` as fast as transformers' pipeline on the same cores, and as right?

Both run DETR on photos of COCO, from the folder `coco/` under SKERRY_TEST_TRUTH. Skerry's time is
the whole command's, from its start to its export. The pipeline's is its whole process's too. Each
also runs on a few photos, and the difference gives the rate without starting and loading.
"""

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.peers.contenders.usual import detr_pipeline

THRESHOLD = 0.05
FEW = 4
TARGETS = {"f32": 1, "auto": 2}  # Times the pipeline's rate. That of `auto` is for a CPU with bf16.

Found = dict[str, list[dict]]  # The detections of each photo, by its file's name.


def as_results(coco: Path, found: Found) -> list[dict]:
    truth = json.loads((coco / "instances.json").read_text())
    images = {each["file_name"]: each["id"] for each in truth["images"]}
    classes = {each["name"]: each["id"] for each in truth["categories"]}
    return [
        {"image_id": images[name], "category_id": classes[label], "bbox": box, "score": score}
        for name, detections in found.items()
        for label, box, score in ((d["label"], list(d["box"]), d["score"]) for d in detections)
        if label in classes
    ]


def average_precision(coco: Path, found: Found) -> float:
    """COCO's AP on the photos in `found`, in points."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(coco / "instances.json")
        scorer = COCOeval(truth, truth.loadRes(as_results(coco, found)), "bbox")
        scorer.params.imgIds = [n for n, each in truth.imgs.items() if each["file_name"] in found]
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return 100 * scorer.stats[0]


def share_found(coco: Path, found: Found) -> float:
    """Of the pipeline's recorded boxes that score 0.7, those found to within 2 pixels an edge."""

    def place(result: dict) -> np.ndarray:
        x, y, width, height = result["bbox"]
        return np.array([result["image_id"], result["category_id"], x, y, x + width, y + height])

    ours = np.array([place(each) for each in as_results(coco, found)])
    sure = [place(r) for r in json.loads((coco / "detr.json").read_text()) if r["score"] >= 0.7]
    return np.mean([(np.abs(ours - each) <= (0, 0, 2, 2, 2, 2)).all(1).any() for each in sure])


def pipeline(out: str, photos: list[str]) -> None:
    """The peer, in a process of its own."""
    detect = detr_pipeline()
    with Path(out).open("w") as file:
        for photo in photos:
            detections = detect(photo, threshold=THRESHOLD)
            for each in detections:
                left, top, right, bottom = each["box"].values()
                each["box"] = [left, top, right - left, bottom - top]
            print(json.dumps({"source": photo, "detections": detections}), file=file)


def run(contender: str, photos: list[Path], scratch: Path) -> tuple[float, Found]:
    out = scratch / "found.jsonl"
    out.unlink(missing_ok=True)
    if contender == "pipeline":
        command = ["benchmarks.detect", "--pipeline", out, *photos]
    else:
        job = {"task": "detect", "options": {"threshold": THRESHOLD}, "images": {"color": "stored"}}
        (scratch / "job.yaml").write_text(json.dumps({**job, "inputs": list(map(str, photos))}))
        command = ["skerry", "run", scratch / "job.yaml", "--force", "--out", out]
        command += ["--precision", contender]
    environment = os.environ | {"SKERRY_HOME": str(scratch / "home")}
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", *command], env=environment, capture_output=True, text=True
    )
    seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(f"{contender} failed:\n{done.stderr}")
    rows = map(json.loads, out.read_text().splitlines())
    return seconds, {Path(row["source"]).name: row["detections"] for row in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=24, help=f"More than {FEW}.")
    parser.add_argument("--pipeline", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.pipeline:
        return pipeline(options.pipeline[0], options.pipeline[1:])
    if "SKERRY_TEST_TRUTH" not in os.environ:
        sys.exit("Set SKERRY_TEST_TRUTH to the folder that holds coco/.")
    coco = Path(os.environ["SKERRY_TEST_TRUTH"], "coco").absolute()
    photos = sorted((coco / "images").iterdir())[: options.photos]
    if len(photos) <= FEW:
        parser.error(f"--photos must be more than {FEW}")
    print(f"{len(photos)} photos on {len(os.sched_getaffinity(0))} cores")
    print(f"{'':9}{'whole':>9}{'ratio':>7}{'a photo':>10}{'ratio':>7}{'target':>8}{'AP':>7}")
    peer = None
    with tempfile.TemporaryDirectory() as folder:
        for contender in ("pipeline", *TARGETS):
            run(contender, photos[:1], Path(folder))  # Downloads, converts and fills the caches.
            few, _ = run(contender, photos[:FEW], Path(folder))
            whole, found = run(contender, photos, Path(folder))
            each = (whole - few) / (len(photos) - FEW)
            peer = peer or (whole, each)
            print(
                f"{contender:9}{whole:7.1f} s{peer[0] / whole:7.2f}{each:8.2f} s"
                f"{peer[1] / each:7.2f}{TARGETS.get(contender, ''):>8}"
                f"{average_precision(coco, found):7.1f}",
                flush=True,
            )
    return None


if __name__ == "__main__":
    main()
