"""The streaming ops in a single run, which is a stream of one frame."""

from typing import Any

from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops import streaming


@kernel(streaming.desync)
def desync(value: Any) -> Any:
    return value


@kernel(streaming.frame_index)
def frame_index(value: Any) -> int:
    return 0


@kernel(streaming.frame_time)
def frame_time(value: Any) -> float:
    return 0.0
