"""Run computer-vision graphs over datasets of images and videos, and lose nothing.

The names exported here are public. Every module below this package is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skerry._internal.version import __version__ as __version__
from skerry.errors import (
    AccessError,
    ConflictError,
    DiskFullError,
    ForbiddenError,
    GraphError,
    IncompleteExportError,
    JobError,
    MediaError,
    ModelError,
    NotFoundError,
    OpError,
    PolicyError,
    SkerryError,
    TooLargeError,
    UnavailableError,
    UsageError,
)

if TYPE_CHECKING:
    from skerry import ops, tasks
    from skerry.analysis.diff.findings import Diff
    from skerry.client import Client
    from skerry.client.job import Job
    from skerry.client.search import Hits
    from skerry.local.running import run
    from skerry.local.store import load_job
    from skerry.schema.detections import Detection
    from skerry.schema.evaluations import Comparison, Evaluation
    from skerry.schema.events import Event
    from skerry.schema.job import Network
    from skerry.schema.projects import AuditEntry, Erased, Project, StoredUpload
    from skerry.schema.records import (
        Answer,
        Collected,
        JobState,
        Queue,
        Result,
        SkippedFile,
        Summary,
        Worker,
    )
    from skerry.schema.schedules import Dataset, Revision, Run, RunState, Schedule, ScheduleDay
    from skerry.schema.totals import Total
    from skerry.worker.compile import compile
    from skerry.worker.graph.builder import Graph, load_graph
    from skerry.worker.graph.ir.conditions import when
    from skerry.worker.graph.ir.frames import Frame, VideoFrame
    from skerry.worker.graph.ir.registry import constant, island, op, require
    from skerry.worker.graph.ir.traits import Ahead
    from skerry.worker.graph.ir.values import Array, Image, Opaque, Scalar, Tensor
    from skerry.worker.graph.kernels import Stamp, kernel
    from skerry.worker.media.reading import read_media
    from skerry.worker.plugins.functions import function

__all__ = [
    "AccessError",
    "Ahead",
    "Answer",
    "Array",
    "AuditEntry",
    "Client",
    "Collected",
    "Comparison",
    "ConflictError",
    "Dataset",
    "Detection",
    "Diff",
    "DiskFullError",
    "Erased",
    "Evaluation",
    "Event",
    "ForbiddenError",
    "Frame",
    "Graph",
    "GraphError",
    "Hits",
    "Image",
    "IncompleteExportError",
    "Job",
    "JobError",
    "JobState",
    "MediaError",
    "ModelError",
    "Network",
    "NotFoundError",
    "OpError",
    "Opaque",
    "PolicyError",
    "Project",
    "Queue",
    "Result",
    "Revision",
    "Run",
    "RunState",
    "Scalar",
    "Schedule",
    "ScheduleDay",
    "SkerryError",
    "SkippedFile",
    "Stamp",
    "StoredUpload",
    "Summary",
    "Tensor",
    "TooLargeError",
    "Total",
    "UnavailableError",
    "UsageError",
    "VideoFrame",
    "Worker",
    "compile",
    "constant",
    "function",
    "island",
    "kernel",
    "load_graph",
    "load_job",
    "op",
    "ops",
    "read_media",
    "require",
    "run",
    "tasks",
    "when",
]

# Each name loads on first use, so that `import skerry` and `skerry --help` stay instant.
# lazy_loader could do this, but only from a stub of relative imports that it parses at each start.
_HOMES = {
    "skerry.analysis.diff.findings": ("Diff",),
    "skerry.schema.detections": ("Detection",),
    "skerry.schema.events": ("Event",),
    "skerry.schema.evaluations": ("Comparison", "Evaluation"),
    "skerry.schema.records": (
        "Collected",
        "JobState",
        "Queue",
        "Result",
        "SkippedFile",
        "Answer",
        "Summary",
        "Worker",
    ),
    "skerry.schema.projects": ("AuditEntry", "Erased", "Project", "StoredUpload"),
    "skerry.schema.schedules": (
        "Dataset",
        "Revision",
        "Run",
        "RunState",
        "Schedule",
        "ScheduleDay",
    ),
    "skerry.schema.totals": ("Total",),
    "skerry.client": ("Client",),
    "skerry.client.job": ("Job",),
    "skerry.client.search": ("Hits",),
    "skerry.local.running": ("run",),
    "skerry.local.store": ("load_job",),
    "skerry.schema.job": ("Network",),
    "skerry.worker.compile": ("compile",),
    "skerry.worker.graph.builder": ("Graph", "load_graph"),
    "skerry.worker.graph.ir.conditions": ("when",),
    "skerry.worker.graph.ir.frames": ("Frame", "VideoFrame"),
    "skerry.worker.graph.ir.traits": ("Ahead",),
    "skerry.worker.graph.kernels": ("Stamp", "kernel"),
    "skerry.worker.graph.ir.registry": ("constant", "island", "op", "require"),
    "skerry.worker.graph.ir.values": ("Array", "Image", "Opaque", "Scalar", "Tensor"),
    "skerry.worker.media.reading": ("read_media",),
    "skerry.worker.plugins.functions": ("function",),
}

if not TYPE_CHECKING:  # A type checker must still see a misspelt name as an error.

    def __getattr__(name: str) -> Any:
        if name in ("ops", "tasks"):
            return import_module(f"skerry.{name}")
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'skerry' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
