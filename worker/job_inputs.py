"""How a job feeds its graph: the media fills one input, and the job's `values` the others."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skerry.errors import GraphError, JobError
from skerry.spec import JobSpec, file_of
from skerry.validation import quote, suggest
from skerry.worker.graph.frames import VideoFrame
from skerry.worker.graph.ir import IR
from skerry.worker.graph.values import Image, Tensor, Value


@dataclass(frozen=True)
class JobInputs:
    media: str  # The input that the media feeds.
    shapes: dict[str, Value]  # As far as they are known without reading a file.
    values: dict[str, Any]
    files: dict[str, str]


def plan_inputs(graph: IR, spec: JobSpec) -> JobInputs:
    shapes, values, files = {}, {}, {}
    for name, given in spec.values.items():
        if name not in graph.inputs:
            raise JobError(f"values: there is no input {quote(name)}{suggest(name, graph.inputs)}")
        kind = graph.inputs[name]
        if isinstance(kind, Tensor | VideoFrame) and (file := file_of(given)):
            if not Path(file).is_file():
                raise JobError(f"values.{name}: there is no file {file}")
            files[name] = file
            continue
        try:
            values[name] = kind.read(given)
        except ValueError as error:
            fix = ". Give it as lists, or as {file: PATH}" if isinstance(kind, Tensor) else ""
            raise JobError(f"values.{name} {error}{fix}") from None
        shapes[name] = kind.describe(values[name])
    unfed = [name for name in graph.inputs if name not in spec.values]
    if len(unfed) != 1:
        names = ", ".join(f"{quote(name)} ({graph.inputs[name]})" for name in unfed[:10])
        raise JobError(
            "the media feeds one input of the graph, and `values` must give each of the others. "
            f"Without a value: {names or 'none'}"
        )
    shapes[unfed[0]] = _media_shape(unfed[0], graph.inputs[unfed[0]])
    return JobInputs(unfed[0], shapes, values, files)


def _media_shape(name: str, declared: Value) -> Value:
    """The input as the media will fill it: a colour picture of any size."""
    picture = Image(channels=3, dtype="uint8")
    if isinstance(declared, VideoFrame):
        return declared
    if not (
        isinstance(declared, Tensor)
        and declared.dtype in ("", picture.dtype)
        and (not declared.ranked or declared.shape == picture.shape)
    ):
        raise GraphError(
            f"input {quote(name)} is declared as {declared}, but a job feeds it 8-bit BGR images"
        )
    return picture if isinstance(declared, Image) else Tensor(shape=picture.shape, dtype="uint8")
