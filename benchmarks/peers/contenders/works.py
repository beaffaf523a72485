"""The examples' graphs, written by hand. Each gives a file's outputs, frame by frame."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.peers.contenders import networks, tasks
from benchmarks.peers.contenders.turns import Work

Rows = Iterator[dict[str, Any]]


def load(options: dict[str, Any], *, tuned: bool) -> Work:
    """A tuned work keeps to one thread and uses OpenVINO. The other leaves every default."""
    if tuned:
        cv2.setNumThreads(1)
    works = {work.__name__: work for work in (classify, faces, yunet, edges, gapi, network)}
    return works.get(options["work"], tasks.load)(options, tuned)


def _network(model: str, levels: networks.Levels, precision: str | None, cache: str):
    if precision is None:
        return networks.onnxruntime(model, levels)
    return networks.openvino(model, levels, precision, cache)


def _classifier(options: dict[str, Any], tuned: bool):
    precision = options["precision"] if tuned else None
    run = _network(options["classifier"], networks.IMAGENET, precision, options["cache"])
    nodes = json.loads(Path(options["labels"]).read_bytes())["nodes"]
    labels = next(node["params"]["labels"] for node in nodes if node["op"] == "lookup")

    def best(region: np.ndarray) -> dict[str, Any]:
        logits = run(cv2.resize(region, (224, 224)))[0][0]
        chances = np.exp(logits - logits.max())
        top = np.argpartition(chances, -5)[-5:]
        classes = top[np.argsort(-chances[top])].tolist()
        scores = (chances[classes] / chances.sum()).tolist()
        return {"classes": classes, "scores": scores, "labels": [labels[i] for i in classes]}

    return best


def classify(options: dict[str, Any], tuned: bool) -> Work:
    best = _classifier(options, tuned)

    def work(path: str) -> Rows:
        image = cv2.imread(path)
        height, width = image.shape[:2]
        side = round(min(width, height) * 0.875)
        top, left = (height - side) // 2, (width - side) // 2
        yield best(image[top : top + side, left : left + side])

    return work


def faces(options: dict[str, Any], tuned: bool) -> Work:
    best = _classifier(options, tuned)
    precision = "f32" if tuned else None  # As the example's job file leaves the detector.
    detect = _network(options["detector"], networks.ULTRAFACE, precision, options["cache"])

    def find(image: np.ndarray) -> list[list[int]]:
        scores, corners = detect(cv2.resize(image, (320, 240)))
        sure = scores[0, :, 1] >= 0.7
        boxes = np.floor(corners[0, sure].clip(0, 1) * (image.shape[1::-1] * 2) + 0.5).astype(int)
        boxes[:, 2:] -= boxes[:, :2]
        kept = cv2.dnn.NMSBoxes(boxes.tolist(), scores[0, sure, 1].tolist(), 0, 0.3)
        return [boxes[index].tolist() for index in kept]

    def work(path: str) -> Rows:
        video = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1] if tuned else [])
        while (image := video.read()[1]) is not None:
            boxes = find(image)
            found = [best(image[y : y + h, x : x + w]) for x, y, w, h in boxes]
            keys = ("classes", "scores", "labels")
            yield {"boxes": boxes} | {key: [face[key] for face in found] for key in keys}

    return work


def yunet(options: dict[str, Any], tuned: bool) -> Work:
    detector = cv2.FaceDetectorYN.create(options["model"], "", (640, 640), 0.7)

    def work(path: str) -> Rows:
        image = cv2.imread(path)
        detector.setInputSize(image.shape[1::-1])
        found = detector.detect(image)[1]
        found = np.zeros((0, 15)) if found is None else found
        boxes, scores = found[:, :4].tolist(), found[:, 14].tolist()
        yield {"boxes": boxes, "scores": scores, "labels": ["face"] * len(found)}

    return work


def edges(options: dict[str, Any], tuned: bool) -> Work:
    def work(path: str) -> Rows:
        gray = cv2.cvtColor(cv2.resize(cv2.imread(path), (320, 240)), cv2.COLOR_BGR2GRAY)
        yield {"edges": cv2.mean(cv2.Canny(cv2.GaussianBlur(gray, (5, 5), 0), 50, 150))}

    return work


def gapi(options: dict[str, Any], tuned: bool) -> Work:
    image = cv2.GMat()
    gray = cv2.gapi.BGR2Gray(cv2.gapi.resize(image, (320, 240)))
    mean = cv2.gapi.mean(cv2.gapi.Canny(cv2.gapi.gaussianBlur(gray, (5, 5), 0), 50, 150))
    graph = cv2.GComputation(cv2.GIn(image), cv2.GOut(mean))

    def work(path: str) -> Rows:
        yield {"edges": graph.apply(cv2.gin(cv2.imread(path)))}

    return work


def network(options: dict[str, Any], tuned: bool) -> Work:
    """A network with its input in place. It reads no file and gives no row."""
    model, shape = options.get("model", options["classifier"]), options.get("shape", (224, 224))
    loaded = networks.request(model, None, options["precision"], options["cache"], shape)
    loaded.infer([np.random.default_rng(0).normal(size=(1, 3, *shape)).astype(np.float32)])

    def work(path: str) -> Rows:
        loaded.infer(share_outputs=True)
        return iter(())

    return work
