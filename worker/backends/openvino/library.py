"""OpenVINO itself: its one core, its op set, and its messages."""

import functools
import re
from typing import Any

from skerry.errors import cause
from skerry.worker.backends.telemetry import import_silenced

ov = import_silenced("openvino")
opset = ov.opset13

Flow = Any  # A value inside a model that is being built: a node of OpenVINO's, or its output.


@functools.cache
def core() -> Any:
    return ov.Core()


@functools.cache
def add_extension(library: str) -> None:
    core().add_extension(library)


def gist(error: Exception) -> str:
    """OpenVINO's message without its trail of source files."""
    return cause(
        RuntimeError(re.sub(r"(Exception from|Check '.*' failed at) src/\S+", "", str(error)))
    )
