"""An operator's libraries of custom layers, built here with the system's compiler."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from onnx import helper

import skerry
from tests.support import models
from tests.support.graphs import compile_network

needs_compiler = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("g++"), reason="it needs g++, on Linux"
)

# Maps the made-up op Flip to OpenVINO's own Negative.
OPENVINO_EXTENSION = """
#include <openvino/core/extension.hpp>
#include <openvino/frontend/extension/conversion.hpp>
#include <openvino/op/negative.hpp>
static ov::OutputVector flip(const ov::frontend::NodeContext& node) {
    return {std::make_shared<ov::op::v0::Negative>(node.get_input(0))};
}
OPENVINO_CREATE_EXTENSIONS(std::vector<ov::Extension::Ptr>(
    {std::make_shared<ov::frontend::ConversionExtension>("Flip", flip)}));
"""

# ONNX Runtime's wheel has no headers, so this one only shows that it is asked for its ops.
ONNXRUNTIME_LIBRARY = """
#include <cstdio>
extern "C" void* RegisterCustomOps(void*, void*) { std::puts("registered"); return nullptr; }
"""


def build(folder, source, *flags):
    (folder / "layer.cpp").write_text(source)
    command = ["g++", "-std=c++17", "-shared", "-fPIC", "layer.cpp", "-o", "layer.so", *flags]
    subprocess.run(command, cwd=folder, check=True)
    return str(folder / "layer.so")


def run_in_own_process(model, backend, **env):
    script = f"""if True:
        import numpy, skerry
        from tests.support.graphs import compile_network
        run = compile_network({model!r}, skerry.Tensor("x"), backend={backend!r})
        print(run(numpy.float32([1, -2]))["out"].tolist(), flush=True)
    """
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@needs_compiler
def test_an_extension_teaches_openvino_a_layer(tmp_path, path):
    package = Path(find_spec("openvino").origin).parent
    core = next((package / "libs").glob("libopenvino.so*"))
    flags = [f"-I{package}/include", str(core), "-DIMPLEMENT_OPENVINO_EXTENSION_API"]
    library = build(tmp_path, OPENVINO_EXTENSION, *flags)
    port = ("float32", (2,))
    model = models.save_model(path, [helper.make_node("Flip", "x", "y")], {"x": port}, {"y": port})
    with pytest.raises(skerry.ModelError, match="Flip"):
        compile_network(model, backend="openvino")

    printed = run_in_own_process(model, "openvino", SKERRY_OPENVINO_EXTENSIONS=library)

    assert printed == "[-1.0, 2.0]\n"


@needs_compiler
def test_onnx_runtime_asks_a_library_for_its_ops(tmp_path, path):
    library = build(tmp_path, ONNXRUNTIME_LIBRARY)

    model = models.identity(path, (2,))
    printed = run_in_own_process(model, "onnxruntime", SKERRY_ONNXRUNTIME_LIBRARIES=library)

    assert "registered" in printed


def test_a_missing_library_is_named(backend, path, monkeypatch):
    monkeypatch.setenv("SKERRY_OPENVINO_EXTENSIONS", "/nowhere/layer.so")
    monkeypatch.setenv("SKERRY_ONNXRUNTIME_LIBRARIES", "/nowhere/layer.so")

    with pytest.raises(skerry.ModelError, match=r"/nowhere/layer\.so"):
        compile_network(models.identity(path), backend=backend)
