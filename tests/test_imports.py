import subprocess
import sys

import pytest

HEAVY = {"cv2", "openvino", "onnxruntime", "celery", "sqlalchemy"}

BUILD = """
from skerry import ops
image = skerry.Image("image")
scores = ops.softmax(ops.infer("net", ops.resize(image, size=(8, 8))))
skerry.Graph([image], {"scores": scores}).save("graph.json")
skerry.load_graph("graph.json").digest
"""
COMPILE = """
image = skerry.Image("image")
skerry.compile(skerry.Graph([image], {"mean": skerry.ops.mean(image)}))
"""


@pytest.mark.parametrize(
    ("code", "needed"),
    [
        pytest.param("", set(), id="import"),
        pytest.param(BUILD, set(), id="build and save"),
        pytest.param("skerry.Client, skerry.Network('net.onnx')", set(), id="client"),
        pytest.param(COMPILE, {"cv2"}, id="compile without a network"),
    ],
)
def test_a_heavy_library_is_loaded_only_when_it_is_needed(tmp_path, code, needed):
    script = f"import sys, skerry\n{code}\nprint(*sys.modules)"

    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert HEAVY.intersection(done.stdout.split()) == needed
