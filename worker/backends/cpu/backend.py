"""The CPU backend: it interprets an island, or runs it in strips and pooled buffers."""

import cv2

from skerry.worker.backends import Context
from skerry.worker.graph.backend import CPU, Program
from skerry.worker.graph.execution.interpreter import Interpreter
from skerry.worker.graph.execution.planned.island import PlannedIsland, Pool
from skerry.worker.graph.execution.planned.strips import Crew
from skerry.worker.graph.ir.catalog import import_all
from skerry.worker.graph.ir.graph import IR, Island

import_all("skerry.worker.backends.cpu")  # Its kernels.


class CpuBackend(Interpreter):
    name = CPU

    def __init__(self, threads: int) -> None:
        self._pool, self._crew = Pool(), Crew(threads)

    def compile(self, island: Island, graph: IR) -> Program:
        if not island.strips and not island.pooled:
            return super().compile(island, graph)
        steps = {node: self.step(node, graph) for node in island.nodes}
        return PlannedIsland(island, graph, steps, self._pool, self._crew)


def create(context: Context) -> CpuBackend:
    cv2.setNumThreads(context.threads)  # By itself OpenCV ignores a cgroup's CPU quota.
    return CpuBackend(context.threads)
