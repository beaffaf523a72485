"""The ops that graphs are made of. Calling one adds a node; nothing runs yet."""

# The stars give type checkers and editors each op's signature. At run time only ops are public.
# ruff: noqa: F403
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skerry.worker.graph.ops.arithmetic import *
    from skerry.worker.graph.ops.boxes import *
    from skerry.worker.graph.ops.channels import *
    from skerry.worker.graph.ops.color import *
    from skerry.worker.graph.ops.detection import *
    from skerry.worker.graph.ops.drawing import *
    from skerry.worker.graph.ops.features import *
    from skerry.worker.graph.ops.filters import *
    from skerry.worker.graph.ops.frames import *
    from skerry.worker.graph.ops.geometry import *
    from skerry.worker.graph.ops.inference import *
    from skerry.worker.graph.ops.logic import *
    from skerry.worker.graph.ops.morphology import *
    from skerry.worker.graph.ops.parsers import *
    from skerry.worker.graph.ops.scores import *
    from skerry.worker.graph.ops.statistics import *
    from skerry.worker.graph.ops.streaming import *
    from skerry.worker.graph.ops.tensors import *
    from skerry.worker.graph.ops.warps import *
else:
    from skerry._internal.validation import suggest as _suggest
    from skerry.worker.graph.ir.registry import built_in_ops as _built_in_ops

    globals().update(_built_in_ops())
    __all__ = sorted(_built_in_ops())

    def __getattr__(name: str) -> object:
        raise AttributeError(f"there is no op {name!r}{_suggest(name, __all__)}")
