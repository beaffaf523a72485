"""Jobs whose video crashes its decoder, and manifests that name frames."""

import json
import os

import numpy as np
import pytest
from PIL import Image

from tests.support import decoder_crash_plugin
from tests.support.photos import mean_graph
from tests.support.processes import json_lines, skerry
from tests.support.videos import write_video


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(job, *arguments, **how):
        mean_graph().save("graph.json")
        (tmp_path / "job.json").write_text(json.dumps({"graph": "graph.json", **job}))
        skerry("run", "job.json", "--out", "out.jsonl", *arguments, status=3, **how)
        return json_lines((tmp_path / "out.jsonl").read_text())

    return run


def test_a_decoders_crash_costs_only_the_frames_up_to_the_next_keyframe(run, tmp_path):
    write_video(tmp_path / "clip.mp4", 200, options={"bf": "0"})
    crashing = os.environ | {"CRASH_ON_PACKETS": "0 155"}  # Planning decodes the first too.

    rows = run({"inputs": "clip.mp4"}, "--plugin", decoder_crash_plugin.__file__, env=crashing)

    read = [row["frame"] for row in rows if row["status"] == "ok"]
    assert read == [*range(10, 155), *range(160, 200)]
    (failure,) = (row["error"] for row in rows if row["status"] == "failed")
    assert "crashed (segmentation fault), in 2 tries: could not read frame 0 at" in failure


def test_only_the_frames_that_a_manifest_names_are_run(run, tmp_path):
    write_video(tmp_path / "clip.mp4", 200)
    pages = [Image.fromarray(np.full((8, 8), level, np.uint8)) for level in (10, 20, 30)]
    pages[0].save(tmp_path / "scan.tif", save_all=True, append_images=pages[1:])
    pages[0].save(tmp_path / "still.png")
    named = {"clip.mp4": (3, 171, 900), "scan.tif": (1, 5), "still.png": (7,)}
    lines = [f"{name},{frame}\n" for name, frames in named.items() for frame in frames]
    (tmp_path / "list.csv").write_text("path,frame\n" + "".join(lines))

    rows = run({"inputs": "list.csv", "video": {"every": 50}})

    read = [(row["source"].rpartition("/")[2], row["frame"]) for row in rows if not row["error"]]
    assert read == [("clip.mp4", 3), ("clip.mp4", 171), ("scan.tif", 1), ("still.png", 0)]
    video, scan = (row["error"] for row in rows if row["error"])
    assert "names frame 900, but the video ends with frame 199" in video
    assert "names frame 5, but the file has only 3" in scan
