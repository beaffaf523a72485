from typing import Any

from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops.video import streaming as ops


@kernel(ops.desync)
@kernel(ops.frame_index)
@kernel(ops.frame_time)
def pass_on(value: Any, **_: Any) -> Any:
    """`resolve_intrinsics` has done the work: it marked the branch, or wired in the stamp."""
    return value
