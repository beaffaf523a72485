"""The ready tasks by hand: on OpenVINO if tuned, and else with transformers' pipelines."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.peers.contenders import networks, usual
from benchmarks.peers.contenders.turns import Work

THRESHOLD = 0.5
Step = Callable[[np.ndarray], dict[str, Any]]  # From BGR pixels to an item's outputs.


def load(options: dict[str, Any], tuned: bool) -> Work:
    if options["work"] == "embed":
        step = _siglip(options) if tuned else _usual_siglip()
    else:
        step = _detr(options) if tuned else _usual_detr()

    def work(path: str) -> Iterator[dict[str, Any]]:
        found = map(step, _images(path, tuned))
        return _tracked(found) if options["work"] == "track" else found

    return work


def _images(path: str, tuned: bool) -> Iterator[np.ndarray]:
    if path.endswith(".jpg"):
        yield cv2.imread(path)
        return
    video = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1] if tuned else [])
    while (image := video.read()[1]) is not None:
        yield image


def _pillow(pixels: np.ndarray) -> Any:
    from PIL import Image

    return Image.fromarray(pixels)


def _detr(options: dict[str, Any]) -> Step:
    run = networks.openvino(
        options["model"], networks.IMAGENET, options["precision"], options["cache"]
    )
    names = json.loads(Path(options["config"]).read_bytes())["id2label"]

    def step(image: np.ndarray) -> dict[str, Any]:
        size = np.array(image.shape[1::-1])
        fitted = (size * min(800 / size.min(), 1333 / size.max())).round().astype(int)
        logits, boxes = (each[0] for each in run(np.asarray(_pillow(image).resize(fitted, 2))))
        chances = np.exp(logits - logits.max(1, keepdims=True))
        chances = (chances / chances.sum(1, keepdims=True))[:, :-1]
        sure = chances.max(1) >= THRESHOLD
        centres, sides = boxes[sure, :2] * size, boxes[sure, 2:] * size
        return {
            "boxes": np.hstack([centres - sides / 2, sides]).round().tolist(),
            "scores": chances[sure].max(1).tolist(),
            "labels": [names[str(number)] for number in chances[sure].argmax(1)],
        }

    return step


def _usual_detr() -> Step:
    detect = usual.detr_pipeline()

    def step(image: np.ndarray) -> dict[str, Any]:
        found = detect(_pillow(image[..., ::-1]), threshold=THRESHOLD)
        corners = (each["box"].values() for each in found)
        return {
            "boxes": [[left, top, right - left, low - top] for left, top, right, low in corners],
            "scores": [each["score"] for each in found],
            "labels": [each["label"] for each in found],
        }

    return step


def _embedding(vector: Any) -> dict[str, Any]:
    return {"embedding": (vector / np.linalg.norm(vector)).ravel().tolist()}


def _siglip(options: dict[str, Any]) -> Step:
    levels, shape = networks.Levels([127.5] * 3, [127.5] * 3), (224, 224)
    run = networks.openvino(options["model"], levels, options["precision"], options["cache"], shape)
    return lambda image: _embedding(run(np.asarray(_pillow(image).resize(shape, 3)))[0])


def _usual_siglip() -> Step:
    embed = usual.siglip_pipeline()
    return lambda image: _embedding(np.array(embed(_pillow(image[..., ::-1]))))


def _tracked(frames: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    import motpy

    tracker = motpy.MultiObjectTracker(dt=1 / 25)
    for found in frames:
        corners = (np.array([x, y, x + w, y + h]) for x, y, w, h in found["boxes"])
        tracks = tracker.step(list(map(motpy.Detection, corners, found["scores"])))
        yield found | {"tracks": [track.id for track in tracks]}
