"""`skerry.run` from this process, and from scripts that have no guard."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time

import cv2
import numpy as np
import psutil
import pytest

import skerry
from tests.support.tasks import BOXES, color_detector, colored, write_colors

IMAGE = skerry.Image("image")
MEAN = skerry.Graph([IMAGE], {"mean": skerry.ops.mean(IMAGE)})


def held():
    me = psutil.Process()
    return me.num_fds(), threading.active_count(), {c.pid for c in me.children()}, dict(os.environ)


def test_a_task_runs_is_reused_and_leaves_nothing_behind(tmp_path):
    photos, model = write_colors(tmp_path / "photos"), color_detector(tmp_path / "colors.onnx")
    (photos / "broken.png").write_text("no image")
    states = []

    first = skerry.run("detect", photos, model=model, processes=1, progress=states.append)
    before = held()
    second = skerry.run("detect", photos, model=model, processes=1)
    found = second.detections()

    assert held() == before
    assert second.to_arrow(label="green")["labels"].to_pylist() == [["red", "green"]]
    assert (first.state, first.counts.ok, first.counts.failed) == ("succeeded", 3, 1)
    assert (states[-1], second.counts.reused) == (first, 3)
    assert found[["source", "label", "x", "y", "width", "height"]].values.tolist() == [
        [str(photos / "red.png"), "red", *BOXES["red"]],
        [str(photos / "yellow.png"), "red", *BOXES["red"]],
        [str(photos / "yellow.png"), "green", *BOXES["green"]],
    ]


def test_a_refused_job_raises_with_its_cause_and_is_not_stored(tmp_path, home):
    with pytest.raises(skerry.JobError, match="nowhere"):
        skerry.run(MEAN, tmp_path / "nowhere")

    assert not list(home.glob("runs/*"))


def test_a_model_that_no_worker_can_load_raises(tmp_path):
    graph = skerry.Graph([IMAGE], {"out": skerry.ops.infer("net", IMAGE)})
    (model := tmp_path / "broken.onnx").write_bytes(b"no model")

    with pytest.raises(skerry.JobError, match=r"broken\.onnx"):
        skerry.run(graph, write_colors(tmp_path / "photos"), networks={"net": model}, processes=1)


SLOW = """
    import os, time, numpy as np, skerry

    @skerry.function
    def level(image: np.ndarray) -> int:
        level = int(image[0, 0, 0])
        with open("computed", "a") as log:
            print(level, file=log)
        while level == 5 and os.path.exists("hold"):
            time.sleep(0.02)
        return level

    image = skerry.Image("image")
    job = skerry.run(skerry.Graph([image], {"level": level(image)}), "photos", processes=1)
    print(job.id, job.to_pandas().level.tolist())
"""


def script(folder, code):
    (folder / "script.py").write_text(textwrap.dedent(code))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "script.py"], cwd=folder, **pipes)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill"])
def test_a_stopped_script_ends_its_workers_and_then_computes_only_the_rest(tmp_path, stop):
    (tmp_path / "photos").mkdir()
    for level in range(8):
        cv2.imwrite(str(tmp_path / f"photos/{level}.png"), colored(blue=level))
    (tmp_path / "hold").touch()
    log = tmp_path / "computed"

    with script(tmp_path, SLOW) as first:
        while not (log.exists() and "5" in log.read_text()):
            assert first.poll() is None, first.stderr.read()
            time.sleep(0.05)
        (stopped,) = [path.stem for path in (tmp_path / "home/runs").iterdir()]
        while not skerry.load_job(stopped).counts.ok:
            time.sleep(0.05)
        family = psutil.Process(first.pid).children(recursive=True)
        first.send_signal(stop)
        first.communicate(timeout=60)  # Its pipes close with the last of the family.
    kept = {row["outputs"]["level"] for row in skerry.load_job(stopped).results()}
    log.unlink()
    (tmp_path / "hold").unlink()
    with script(tmp_path, SLOW) as second:
        out, errors = second.communicate(timeout=120)

    assert len(family) >= 2
    assert out == f"{stopped} {list(range(8))}\n", errors
    assert sorted(map(int, log.read_text().split())) == sorted(set(range(8)) - kept)


def test_a_short_script_detects_only_in_sharp_photos_and_counts_by_camera(tmp_path):
    sharp = colored(red=255)
    sharp[::2, ::2, 0] = 255
    for camera, images in {"north": [sharp, sharp, colored(red=255)], "south": [sharp]}.items():
        (tmp_path / "cams" / camera).mkdir(parents=True)
        for number, image in enumerate(images):
            cv2.imwrite(str(tmp_path / f"cams/{camera}/{number}.png"), image)
    color_detector(tmp_path / "best.onnx")
    code = """
        import cv2, numpy as np, skerry

        @skerry.function
        def is_sharp(image: np.ndarray) -> bool:
            return cv2.Laplacian(image, cv2.CV_64F).var() >= 100

        image = skerry.Image("image")
        with skerry.when(is_sharp(image)):
            found = skerry.tasks.detect(image, model="best.onnx")
        graph = skerry.Graph([image], {"boxes": found.boxes, "labels": found.labels})
        job = skerry.run(graph, "cams/{camera}/")
        print(job.id, job.detections().groupby("camera").size().to_dict())
    """

    with script(tmp_path, code) as process:
        out, errors = process.communicate(timeout=120)

    job_id, _, counts = out.strip().partition(" ")
    assert counts == "{'north': 2, 'south': 1}", errors
    # The detector would have found its red box in the blurred photo too.
    boxes = skerry.load_job(job_id).to_pandas().boxes
    assert np.flatnonzero(boxes.isna()).tolist() == [2]


def test_a_function_that_crashes_on_one_file_costs_one_row_and_an_edit_computes_anew(tmp_path):
    write_colors(tmp_path / "photos")
    code = """
        import ctypes, numpy as np, skerry

        @skerry.function
        def green(image: np.ndarray) -> int:
            if not image.any():
                ctypes.string_at(0)
            return int(image[0, 0, 1]) + OFFSET

        image = skerry.Image("image")
        for OFFSET, files in ((0, "photos"), (1, "photos/red.png")):
            job = skerry.run(skerry.Graph([image], {"green": green(image)}), files, processes=1)
            print([row["outputs"] and row["outputs"]["green"] for row in job.results()])
    """

    with script(tmp_path, code) as process:
        out, errors = process.communicate(timeout=240)

    assert out == "[None, 0, 153]\n[1]\n", errors
    assert "2 ok, 1 failed" in errors
