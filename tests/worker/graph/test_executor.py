"""A batch on a backend that only states that it batches."""

import numpy as np
import pytest

import skerry
from skerry import ops
from skerry.errors import GraphError, UnavailableError
from skerry.schema.devices import Device
from skerry.worker.backends import Context, load_backend
from skerry.worker.graph.backend import Backend, BatchProgram, Capabilities, Target
from skerry.worker.graph.builder import ir_of
from skerry.worker.graph.execution.compiled import Batcher, CompiledGraph
from skerry.worker.graph.execution.executor import Stamp

BAD, FATAL = 13, 66


class Flipping(Backend, BatchProgram):
    name, size, decodes = "flipping", 8, False
    capabilities = Capabilities(batches=True, any_size=True)

    def __init__(self):
        self.batches = []

    def refusal(self, node, graph):
        return None

    def compile(self, island, graph):
        return self

    def many(self, rows):
        self.batches.append(firsts := [int(image[0, 0]) for (image,) in rows])
        if FATAL in firsts:
            raise UnavailableError("the device is gone")
        if BAD in firsts:
            raise ValueError("unlucky")
        return [[255 - image] for (image,) in rows]


@pytest.fixture
def backend():
    return Flipping()


@pytest.fixture
def batcher(backend):
    image = skerry.Image("image")
    graph = ir_of(skerry.Graph([image], {"out": ops.bitwise_not(image)}))
    cpu = load_backend("cpu", Context(Device("cpu"), 1, None))
    target = Target({"cpu": cpu, backend.name: backend}, (backend.name,), {})
    return Batcher(CompiledGraph(graph, target), "image")


def items(*numbers):
    return [(Stamp(), {"image": np.full((2, n), n, np.uint8)}) for n in numbers]


def test_images_of_any_size_run_as_one_batch(batcher, backend):
    assert batcher.size == 1

    results = batcher.run(items(1, 2, 3))

    assert [result["out"][0].tolist() for result in results] == [[254], [253] * 2, [252] * 3]
    assert (backend.batches, batcher.size) == ([[1, 2, 3]], 8)


def test_each_member_fails_by_itself(batcher, backend):
    first, bad, *rest, no_image = batcher.run([*items(1, BAD, 3, 4), (Stamp(), {"image": "cat"})])

    assert [result["out"][0, 0] for result in (first, *rest)] == [254, 252, 251]
    assert (str(bad), type(no_image)) == ("unlucky", GraphError)
    assert backend.batches == [[1, BAD, 3, 4], [1, BAD], [1], [BAD], [3, 4]]


def test_a_fault_of_the_machine_is_no_members_result(batcher):
    with pytest.raises(UnavailableError, match="gone"):
        batcher.run(items(1, FATAL))
