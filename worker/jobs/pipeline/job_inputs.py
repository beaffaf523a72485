"""How a job feeds its graph: the media fills one input, and the job's `values` the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from skerry._internal.files import is_file
from skerry._internal.validation import quote, suggest
from skerry.access.policy import confined
from skerry.errors import GraphError, JobError, SkerryError, cause
from skerry.schema.detections import Role
from skerry.schema.job import JobSpec, file_of
from skerry.schema.media_options import ImageOptions
from skerry.schema.uploads import is_upload
from skerry.schema.value_columns import value_columns
from skerry.worker.graph.compiler import kinds_of
from skerry.worker.graph.ir.frames import Frame, VideoFrame
from skerry.worker.graph.ir.graph import IR
from skerry.worker.graph.ir.values import Image, Tensor, Value
from skerry.worker.graph.passes.roles import roles_of
from skerry.worker.graph.passes.simplify import drop_unused
from skerry.worker.jobs.pipeline.column_values import check_kind, read_cell


@dataclass(frozen=True)
class JobInputs:
    media: str  # The input that the media feeds.
    shapes: dict[str, Value]  # As far as they are known without reading a file.
    values: dict[str, Any]
    files: dict[str, str]
    columns: dict[str, tuple[Value, str]]  # The kind and the column of those that differ by source.

    def own_values(self, columns: Mapping[str, Any] | None) -> dict[str, Any]:
        """From the columns of one item. Raises JobError."""
        return {name: read_cell(name, *how, columns or {}) for name, how in self.columns.items()}


def plan_inputs(graph: IR, spec: JobSpec) -> JobInputs:
    shapes, values, files, columns = {}, {}, {}, {}
    headings = value_columns(spec.values)
    for name, given in spec.values.items():
        if name not in graph.inputs:
            raise JobError(f"values: there is no input {quote(name)}{suggest(name, graph.inputs)}")
        kind = graph.inputs[name]
        if name in headings:
            check_kind(name, kind)
            columns[name] = kind, headings[name]
            continue
        if isinstance(kind, Tensor | VideoFrame) and (file := file_of(given)):
            if not (is_upload(file) or is_file(file)):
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
    shapes[unfed[0]] = _media_shape(unfed[0], graph.inputs[unfed[0]], spec.images)
    return JobInputs(unfed[0], shapes, values, files, columns)


def read_values(graph: IR, inputs: JobInputs) -> dict[str, Any]:
    """The values that are given as files."""
    return {name: read_value(name, graph.inputs[name], file) for name, file in inputs.files.items()}


def takes_frames(media: Value, spec: JobSpec) -> bool:
    """Whether a video's frames go into the graph as they are decoded, unconverted."""
    return isinstance(media, VideoFrame) and not spec.images.gray


@confined(None)  # The file was checked at submission, and this is its copy in the state folder.
def read_value(name: str, kind: Value, file: str) -> Any:
    from skerry.worker.media.reading import read_media  # Checking a job needs no decoder.

    try:
        gray = isinstance(kind, Image) and str(kind.channels) == "1"
        deep = isinstance(kind, Tensor) and kind.dtype == "uint16"
        data = next(read_media(file, gray=gray, depth=16 if deep else 8)).image
        return kind.read(Frame("BGR", [data]) if isinstance(kind, VideoFrame) else data)
    except (ValueError, SkerryError) as error:
        raise JobError(f"values.{name}: {file}: {cause(error)}") from None


def plan_roles(graph: IR, spec: JobSpec) -> dict[str, Role]:
    """The roles of the outputs of a job whose inputs have been checked. It reads no file."""
    media = next(name for name in graph.inputs if name not in spec.values)
    kinds = kinds_of(graph, {media: _media_shape(media, graph.inputs[media], spec.images)})
    return roles_of(drop_unused(graph), media, kinds, spec.roles)


def _media_shape(name: str, declared: Value, pixels: ImageOptions) -> Value:
    """The input as the media will fill it: with images of any size, or with .npy files."""
    image = Image(channels=pixels.channels, dtype=pixels.dtype)
    if isinstance(declared, VideoFrame):
        if pixels.alpha or pixels.depth != 8:
            raise JobError(f"images: input {quote(name)} takes frames, of 8 bits and with no alpha")
        return declared
    if not isinstance(declared, Tensor):
        raise GraphError(f"input {quote(name)} is {declared}, which no file can feed")
    if not isinstance(declared, Image) or declared.dtype not in ("", "uint8", "uint16"):
        return declared
    if declared.planar or (declared.dtype or image.dtype, declared.channels) != (
        image.dtype,
        image.channels,
    ):
        raise GraphError(
            f"input {quote(name)} is declared as {declared}, but the job feeds it {image}. "
            "The job's `images` options set the depth and the channels"
        )
    return image.changed(width=declared.width, height=declared.height)
