"""Models with the ports and metadata of Ultralytics' exports, and seeded outputs.

Their scores depend on the input's pixels, so that a wrong colour order, scale or padding shows.
"""

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

NAMES = {0: "cat", 1: "traffic light", 2: "no"}
WIDTH, HEIGHT = 96, 64
CELLS = 12 * 8 + 6 * 4 + 3 * 2
_OBJECTS = 24


def photo():
    """Taller than the models' input, so that it is padded at both sides."""
    noise = np.random.RandomState(0).randint(0, 128, (9, 7, 3)) + np.array([0, 40, 120])
    return cv2.resize(noise.astype(np.uint8), (150, 131), interpolation=cv2.INTER_NEAREST)


def _rows(task, end_to_end):
    """A row for each cell, and where its scores are. Objects come in overlapping threes."""
    random = np.random.RandomState(1)
    boxes = random.uniform((20, 5, 12, 10), (76, 59, 40, 30), (CELLS, 4))
    angles = random.uniform(-0.7, 2.3, (CELLS, 1))
    scores = random.uniform(0, 0.1, (CELLS, 3))
    for n in range(_OBJECTS):
        boxes[n] = boxes[n - n % 3] + random.normal(0, 1.3, 4)
        angles[n] = angles[n - n % 3] + random.normal(0, 0.2)
        scores[n, n // 4 % 3] = random.uniform(0.2, 0.99)
    extras = {
        "detect": np.empty((CELLS, 0)),
        "segment": random.normal(0.3, 1, (CELLS, 4)),
        "pose": random.uniform(0, (WIDTH, HEIGHT, 1), (CELLS, 2, 3)).reshape(CELLS, 6),
        "obb": angles,
    }[task]
    if not end_to_end:
        return np.hstack([boxes, scores, extras]), slice(4, 7)
    if task != "obb":
        boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    rows = np.column_stack([boxes, scores.max(axis=1), scores.argmax(axis=1) + 1e-6, extras])
    rows = rows[::3]
    return rows[np.argsort(-rows[:, 4])], slice(4, 5)


def export(path, task, *, end_to_end=False, dynamic=False, metadata=True, **said):
    size = (HEIGHT, HEIGHT) if task == "classify" else (HEIGHT, WIDTH)
    data = {"shares": np.array([[1.1], [0.2], [0.4]])}
    nodes = [
        helper.make_node("ReduceMean", ["images"], ["columns"], axes=[3], keepdims=0),
        helper.make_node("Mul", ["columns", "shares"], ["weighted"]),
    ]
    if task == "classify":
        nodes.append(helper.make_node("ReduceMean", ["weighted"], ["parts"], axes=[2], keepdims=0))
        nodes.append(helper.make_node("Softmax", ["parts"], ["output0"]))
        outputs = {"output0": (1, 3)}
    else:
        rows, columns = _rows(task, end_to_end)
        scores = np.zeros_like(rows)
        scores[:, columns], rows[:, columns] = rows[:, columns] * 3, 0
        data["rows"], data["scores"] = (
            a[None] if end_to_end else a.T[None] for a in (rows, scores)
        )
        nodes += [
            helper.make_node("ReduceMean", ["weighted"], ["light"], axes=[1, 2]),
            helper.make_node("Mul", ["scores", "light"], ["lit"]),
            helper.make_node("Add", ["rows", "lit"], ["output0"]),
        ]
        outputs = {"output0": data["rows"].shape}
    if task == "segment":
        y, x = np.mgrid[: HEIGHT // 4, : WIDTH // 4]
        data["maps"] = np.array([[np.sin(x / 2), np.cos(y / 2), np.sin((x + y) / 3), x * 0 + 1]])
        nodes.append(helper.make_node("Mul", ["maps", "light"], ["output1"]))
        outputs["output1"] = data["maps"].shape
    shape = (1, 3, *size)
    if dynamic:
        shape, outputs["output0"] = ("batch", 3, "height", "width"), ("batch", 7, "anchors")
    graph = helper.make_graph(
        nodes,
        "export",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in outputs.items()],
        [numpy_helper.from_array(a.astype(np.float32), name) for name, a in data.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    usual = {"task": task, "names": NAMES, "stride": 32, "imgsz": list(size), "batch": 1}
    usual |= {"end2end": end_to_end, "args": {"dynamic": dynamic}, "channels": 3}
    usual |= {"kpt_shape": [2, 3]} if task == "pose" else {}
    if metadata:
        helper.set_model_props(model, {key: str(value) for key, value in (usual | said).items()})
    onnx.save(model, path)
    return path


CASES = {
    **{task: {"task": task} for task in ("detect", "segment", "pose", "obb", "classify")},
    **{
        f"{task}_end_to_end": {"task": task, "end_to_end": True}
        for task in ("detect", "segment", "pose", "obb")
    },
    "dynamic": {"task": "detect", "dynamic": True, "imgsz": [256, 256]},
}
