"""The ops that graphs are made of. Calling one adds a node; nothing runs yet."""

# The stars give type checkers and editors each op's signature. At run time only ops are public.
# ruff: noqa: F403
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skerry.worker.graph.ops.elementwise.arithmetic import *
    from skerry.worker.graph.ops.elementwise.channels import *
    from skerry.worker.graph.ops.elementwise.logic import *
    from skerry.worker.graph.ops.images.color import *
    from skerry.worker.graph.ops.images.drawing import *
    from skerry.worker.graph.ops.images.filters import *
    from skerry.worker.graph.ops.images.geometry import *
    from skerry.worker.graph.ops.images.hiding import *
    from skerry.worker.graph.ops.images.morphology import *
    from skerry.worker.graph.ops.images.warps import *
    from skerry.worker.graph.ops.measures.features import *
    from skerry.worker.graph.ops.measures.statistics import *
    from skerry.worker.graph.ops.networks.boxes import *
    from skerry.worker.graph.ops.networks.detection import *
    from skerry.worker.graph.ops.networks.faces import *
    from skerry.worker.graph.ops.networks.inference import *
    from skerry.worker.graph.ops.networks.parsers import *
    from skerry.worker.graph.ops.networks.prompts import *
    from skerry.worker.graph.ops.networks.queries import *
    from skerry.worker.graph.ops.networks.regions import *
    from skerry.worker.graph.ops.networks.resampling import *
    from skerry.worker.graph.ops.networks.scores import *
    from skerry.worker.graph.ops.networks.tensors import *
    from skerry.worker.graph.ops.networks.text import *
    from skerry.worker.graph.ops.networks.ultralytics import *
    from skerry.worker.graph.ops.video.frames import *
    from skerry.worker.graph.ops.video.motion import *
    from skerry.worker.graph.ops.video.streaming import *
    from skerry.worker.graph.ops.video.tracking import *
else:
    from skerry._internal.validation import suggest as _suggest
    from skerry.worker.graph.ir.catalog import built_in_ops as _built_in_ops

    globals().update(_built_in_ops())
    __all__ = sorted(_built_in_ops())

    def __getattr__(name: str) -> object:
        raise AttributeError(f"there is no op {name!r}{_suggest(name, __all__)}")
