"""What a user asks for: a job and its networks. One model serves files, Python and HTTP."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from skerry.errors import JobError
from skerry.job_file import read_job_file
from skerry.validation import Strict, explain

Precision = Literal["f32", "bf16", "f16", "int8", "auto"]
Device = Literal["cpu"]
Color = Literal["bgr", "rgb"]
Layout = Literal["nchw", "nhwc", "chw", "hwc", "nhw", "hw"]


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    return text


def _number_or_fraction(value: Any) -> Any:
    """YAML has no arithmetic, yet `scale: 1/255` is what people write."""
    if isinstance(value, str) and value.count("/") == 1:
        above, below = value.split("/")
        try:
            return float(above) / float(below)
        except (ValueError, ZeroDivisionError):
            pass
    return value


def _listed(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    return value if isinstance(value, list | tuple | dict) else [value]


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Text = Annotated[str, Field(min_length=1), AfterValidator(_no_nul)]
Location = Annotated[Text, BeforeValidator(_path_as_text)]
Number = Annotated[float, BeforeValidator(_number_or_fraction)]
PerChannel = Annotated[
    tuple[Number, ...], Field(min_length=1, max_length=4), BeforeValidator(_listed)
]
Names = Annotated[tuple[Text, ...], BeforeValidator(_listed)]


def anchor(location: str, folder: Path) -> str:
    """Make a path absolute, starting from `folder`. A URL or a digest stays as it is."""
    if "://" in location or location.startswith("sha256:"):
        return location
    path = Path()
    for part in (folder.absolute() / os.path.expanduser(location)).parts:  # noqa: PTH111
        # Links keep their names, except that `..` must lead where the system would take it.
        above = Path(os.path.realpath(path)) if part == ".." and os.path.islink(path) else path  # noqa: PTH114
        path = above.parent if part == ".." else path / part
    return str(path)


class Network(Strict):
    """A model, and how to feed it. A pixel becomes `(x * scale - mean) / std`."""

    model: Location = Field(description="An ONNX file, or any file that OpenVINO reads.")
    backend: Annotated[Text, BeforeValidator(_lower)] | None = Field(
        None, description="By default, the fastest that can run the model on the device."
    )
    precision: Annotated[Precision, BeforeValidator(_lower)] = "f32"
    inputs: Names | None = Field(None, description="The model's inputs, in the node's order.")
    outputs: Names | None = Field(None, description="The model's outputs, in the node's order.")
    color: Annotated[Color, BeforeValidator(_lower)] = "bgr"
    scale: PerChannel = (1.0,)
    mean: PerChannel = (0.0,)
    std: PerChannel = (1.0,)
    layout: Annotated[Layout, BeforeValidator(_lower)] | None = None

    def __init__(self, model: str | os.PathLike[str] | None = None, **options: Any) -> None:
        if model is not None:
            options["model"] = model
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise JobError(f"network: {explain(error)}") from None

    # Pydantic would otherwise route nested validation through __init__, and lose the field path.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, data: Any) -> Any:
        return {"model": data} if isinstance(data, str | os.PathLike) else data

    @field_validator("std")
    @classmethod
    def _not_zero(cls, std: tuple[float, ...]) -> tuple[float, ...]:
        if 0 in std:
            raise ValueError("must not be zero")
        return std


class JobSpec(Strict):
    """A graph, the sources to run it on, and the networks for its tags."""

    name: Annotated[Text, Field(max_length=200)] | None = None
    graph: Location | dict[str, Any] = Field(description="A path, a digest or the graph itself.")
    inputs: Annotated[tuple[Location, ...], BeforeValidator(_listed)] = Field(
        (), description="Files, folders and globs."
    )
    device: Annotated[Device, BeforeValidator(_lower)] = "cpu"
    networks: dict[Text, Network] = Field({}, description="The model for each tag in the graph.")
    force: bool = Field(False, description="Compute every item, and reuse no earlier result.")

    @classmethod
    def parse(cls, data: Any, where: str = "job") -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise JobError(f"{where}: {explain(error)}") from None

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a job file, in YAML or JSON. Its relative paths start from its folder.

        A graph's file counts as a job that has only that graph.
        """
        data = read_job_file(path)
        return cls.parse({"name": _name_for(path), **data}, str(path)).anchored(path.parent)

    def anchored(self, folder: Path) -> Self:
        """The same job with every relative path made absolute, starting from `folder`."""
        return self.model_copy(
            update={
                "graph": anchor(self.graph, folder) if isinstance(self.graph, str) else self.graph,
                "inputs": tuple(anchor(location, folder) for location in self.inputs),
                "networks": {
                    tag: network.model_copy(update={"model": anchor(network.model, folder)})
                    for tag, network in self.networks.items()
                },
            }
        )


def _name_for(path: Path) -> str:
    """`classify/job.yaml` is known by its folder, and `nightly.yaml` by its own name."""
    name = path.absolute().parent.name if path.stem in ("job", "graph") else path.stem
    return name.encode(errors="replace").decode()[:200] or "job"
