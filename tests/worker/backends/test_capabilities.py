"""Placement goes by what a backend states, whatever its name."""

import subprocess
import sys

import pytest

from skerry.backends import Capabilities, register_backend
from skerry.errors import PolicyError
from skerry.schema.devices import Device
from skerry.schema.job import Network
from skerry.worker import backends
from skerry.worker.backends.placement import backends_for_ops, check_job_options, runtimes_for


@pytest.fixture
def slide_rule(monkeypatch):
    monkeypatch.setattr(backends, "_BACKENDS", dict(backends._BACKENDS))
    stated = Capabilities(
        rank=35, ops_on=("npu",), networks_on=("cpu",), own_format=".slide", job_options=["oil"]
    )
    register_backend("slide_rule", lambda context: pytest.fail("it was loaded"), stated)


@pytest.mark.parametrize(
    ("kind", "for_ops", "for_networks"),
    [
        ("cpu", ("cpu",), ("openvino", "onnxruntime")),
        ("opencl", ("opencl", "cpu"), ("openvino", "onnxruntime")),
        ("cuda", ("cpu",), ("torch", "onnxruntime")),
        ("intel-gpu", ("openvino", "cpu"), ("openvino",)),
        ("npu", ("openvino", "cpu"), ("openvino",)),
    ],
)
def test_each_device_prefers_its_backends(kind, for_ops, for_networks):
    assert backends_for_ops(Device(kind)) == for_ops
    assert runtimes_for(Network("a.onnx"), Device(kind)) == for_networks
    assert runtimes_for(Network("a.PT2"), Device(kind)) == ("torch",)


def test_a_plugins_backend_is_placed_by_what_it_states(slide_rule):
    cpu = Device("cpu")

    assert backends_for_ops(Device("npu")) == ("openvino", "slide_rule", "cpu")
    assert runtimes_for(Network("a.onnx"), cpu) == ("openvino", "slide_rule", "onnxruntime")
    assert runtimes_for(Network("a.onnx"), cpu, pinned="slide_rule") == ("slide_rule",)
    assert runtimes_for(Network("a.slide"), Device("cuda")) == ("slide_rule",)


def test_a_job_may_set_only_the_options_that_the_backend_opens(slide_rule):
    check_job_options("net", Network("a.slide", backend="slide_rule", options={"oil": 1}))

    with pytest.raises(PolicyError, match=r"A job may set oil$"):
        check_job_options("net", Network("a.slide", backend="slide_rule", options={"log": "/x"}))


def test_the_backends_are_found_without_loading_a_library():
    script = """
import sys
from skerry.worker.backends import backend_names
print(*backend_names(), *{"cv2", "openvino", "onnxruntime", "torch"} & set(sys.modules))
"""

    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert done.stdout == "cpu opencl openvino torch onnxruntime\n", done.stderr
