"""What is asked of OpenVINO for each device. The CPU stands in for the hardware."""

import openvino
import pytest
from numpy.testing import assert_array_equal

import skerry
from skerry import ops
from skerry.errors import UnavailableError
from skerry.schema.devices import parse_device
from skerry.worker.backends import Context
from skerry.worker.compile import Loader
from skerry.worker.graph.builder import ir_of
from skerry.worker.graph.execution.compiled import CompiledGraph
from tests.support import models
from tests.support.graphs import noise
from tests.support.lowering import plan_for

IMAGE = noise(4, 6, 3)


class Machine:
    available_devices = ("CPU", "GPU.0", "GPU.1", "NPU")

    def __init__(self):
        self.asked = []

    def get_property(self, device, name):
        if name == "INFERENCE_PRECISION_HINT":
            return openvino.Type.f16
        return ["FP16"] if device == "NPU" else ["FP32", "FP16"]

    def compile_model(self, model, device, config):
        self.asked.append((device, config))
        return openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr("skerry.worker.backends.openvino.device.core", lambda: machine)
    return machine


def load(device, path, **options):
    image = skerry.Image("image")
    graph = ir_of(skerry.Graph([image], {"out": ops.infer("net", ops.flip(image)) + 1}))
    network = skerry.Network(models.identity(path), backend="openvino", **options)
    loader = Loader(Context(parse_device(device), 1, None))
    return CompiledGraph(graph, loader.target(graph, {"net": network})), loader.models["net"].engine


def test_a_gpu_is_asked_for_by_its_own_name_and_without_the_cpus_options(machine, path):
    run, engine = load("intel-gpu:1", path)

    assert_array_equal(run(IMAGE)["out"][0], IMAGE[:, ::-1].transpose(2, 0, 1) + 1.0)
    assert machine.asked == [("GPU.1", {"INFERENCE_PRECISION_HINT": "f32"})] * 2
    assert engine.device == "intel-gpu:1"


def test_another_runtimes_device_means_the_cpu(machine, path):
    run, engine = load("cuda:0", path)
    run(IMAGE)

    assert ([name for name, _ in machine.asked], engine.device) == (["CPU"], "cpu")


def test_a_precision_that_the_device_lacks_is_refused(machine, path):
    with pytest.raises(skerry.ModelError, match=r"cannot compute in f32 on npu.*Use f16 or auto"):
        load("npu", path, precision="f32")


def test_a_device_without_f32_only_moves_bytes(machine, path):
    run, engine = load("npu", path, precision="auto")

    placed = {node.op: node.backend for node in plan_for(run, image=IMAGE).nodes}
    assert placed == {"flip": "openvino", "infer": "openvino", "add": "cpu"}
    assert engine.precision == "f16"


def test_a_missing_device_is_not_replaced_by_the_cpu(machine, path):
    with pytest.raises(UnavailableError, match="finds no intel-gpu:2"):
        load("intel-gpu:2", path)
