"""An item that cannot become the graph's input fails its own row, and not the job."""

import cv2
import numpy as np

import skerry as library
from skerry import ops
from tests.support.processes import json_lines, skerry


def test_a_tensor_among_the_images_of_a_graph_for_frames_fails_alone(tmp_path):
    (folder := tmp_path / "inputs").mkdir()
    np.save(folder / "a.npy", np.zeros((4, 4, 3), np.float32))
    cv2.imwrite(str(folder / "b.png"), np.full((4, 4, 3), 7, np.uint8))
    frame = library.VideoFrame("frame")
    library.Graph([frame], {"mean": ops.mean(ops.frame_bgr(frame))}).save(tmp_path / "graph.json")
    inputs, out = (folder / "a.npy", folder / "b.png"), tmp_path / "out.jsonl"

    skerry("run", tmp_path / "graph.json", *inputs, "--out", out, status=3)

    tensor, image = sorted(json_lines(out.read_text()), key=lambda row: row["source"])
    assert "a BGR frame has one plane" in tensor["error"]
    assert image["outputs"] == {"mean": [7, 7, 7, 0]}
