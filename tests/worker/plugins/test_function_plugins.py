"""A script's function as a plugin, in real worker processes."""

import subprocess
import sys

from tests.support.photos import write_images
from tests.support.processes import json_lines, skerry

SCRIPT = """
import ctypes
import numpy as np
import skerry

@skerry.function
def blue(image: np.ndarray) -> int:
    if image[0, 0, 0] == 2:
        ctypes.string_at(0)
    return image[0, 0, 0]

if __name__ == "__main__":
    image = skerry.Image("image")
    skerry.Graph([image], {"blue": blue(image)}).save("graph.json")
"""


def test_a_function_that_crashes_the_interpreter_costs_one_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_images(tmp_path / "photos", 4)
    (tmp_path / "colors.py").write_text(SCRIPT)
    subprocess.run([sys.executable, "colors.py"], check=True)

    skerry("run", "graph.json", "photos", "--plugin", "colors.py", "--out", "out.jsonl", status=3)

    rows = json_lines((tmp_path / "out.jsonl").read_text())
    assert [row["outputs"] and row["outputs"]["blue"] for row in rows] == [0, 1, None, 3]
    assert "segmentation fault" in rows[2]["error"]
