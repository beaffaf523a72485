"""What a user asks for: a job and its networks. One model serves files, Python and HTTP."""

import hashlib
import json
import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeAlias, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from skerry._internal.text_files import known_encoding
from skerry._internal.validation import Strict, explain
from skerry.access.policy import exists, refusal
from skerry.errors import JobError, UsageError
from skerry.schema.date_templates import checked_day
from skerry.schema.detections import Role
from skerry.schema.devices import parse_device
from skerry.schema.expectations import Expectations
from skerry.schema.job_file import AS_TEXT, read_job_file
from skerry.schema.media_options import MediaOptions
from skerry.schema.selections import ExportSpec, JobInput

Precision = Literal["f32", "bf16", "f16", "int8", "auto"]
Lowering = Literal["none", "exact", "all"]
Decoding = Literal["exact", "fast"]
Color = Literal["bgr", "rgb", "gray"]
Layout = Literal["nchw", "nhwc", "chw", "hwc", "nhw", "hw"]

TASKS_MODEL = "task://"  # In a network that only says how to run the model that its task takes.

_LABEL_SUFFIXES = (".txt", ".names", ".labels", ".json", ".yaml", ".yml", ".csv")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[^/]+)?", re.ASCII)
_HUB_PAGE = re.compile(
    r"https://(?:huggingface|hf)\.co/([\w.-]+/[\w.-]+)"
    r"(?:/(?:tree|blob|resolve)/([^/?]+)(/[^?]+)?)?/?(?:\?.*)?"
)
_MODEL_SUFFIXES = (
    *(".onnx", ".ort", ".xml", ".tflite", ".pb", ".pdmodel", ".pt2"),
    *(".pt", ".pth", ".ckpt", ".bin", ".safetensors"),
)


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


def _one_or_more(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _plain(value: Any) -> Any:
    """NumPy's arrays and Python's tuples, as JSON will carry them."""
    if isinstance(value, list | tuple):
        return [_plain(element) for element in value]
    if isinstance(value, dict):
        return {key: _plain(element) for key, element in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("must be finite")
    return _plain(value.tolist()) if hasattr(value, "tolist") else _path_as_text(value)


def _not_zero(numbers: tuple[float, ...]) -> tuple[float, ...]:
    if 0 in numbers:
        raise ValueError("must not be zero")
    return numbers


def _device(text: str) -> str:
    try:
        parse_device(text)
    except UsageError as error:
        raise ValueError(str(error)) from None
    return text.strip().lower()


def _web_url(text: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(text)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return text
    raise ValueError("must be an http:// or https:// URL")


def _fit_for_metadata(entries: dict[str, Any]) -> dict[str, Any]:
    if len(entries) > 64 or len(json.dumps(entries, ensure_ascii=False).encode()) > 16_384:
        raise ValueError("may have 64 keys, and 16,384 bytes as JSON")
    if any("=" in key for key in entries):
        raise ValueError("a key must not contain =")
    return entries


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Text = Annotated[str, Field(min_length=1), AfterValidator(_no_nul)]
Location = Annotated[Text, BeforeValidator(_path_as_text)]
_Fraction = Annotated[str, Field(pattern=r"^[-+0-9.eE ]+/[-+0-9.eE ]+$")]
Number = Annotated[
    float, BeforeValidator(_number_or_fraction, json_schema_input_type=float | _Fraction)
]
_Channels = Annotated[tuple[Number, ...], Field(min_length=1, max_length=4, fail_fast=True)]
PerChannel = Annotated[
    _Channels, BeforeValidator(_listed, json_schema_input_type=_Channels | Number)
]
# A list of any length fails fast, since a finding for each entry could take gigabytes.
_ONE_TEXT_OR_MORE = BeforeValidator(_listed, json_schema_input_type=list[Text] | Text)
Names = Annotated[tuple[Text, ...], Field(fail_fast=True), _ONE_TEXT_OR_MORE]
_ONE_INPUT_OR_MORE = BeforeValidator(
    _listed, json_schema_input_type=list[Text | JobInput] | Text | JobInput
)


def anchor(location: str, folder: Path) -> str:
    """Make a path absolute, starting from `folder`. A URL or a digest stays as it is."""
    if "://" in location or location.startswith("sha256:"):
        return location
    path = Path()
    for part in (folder.absolute() / os.path.expanduser(location)).parts:  # noqa: PTH111
        # Links keep their names, except that `..` must lead where the system would take it.
        path = _followed(path).parent if part == ".." else path / part
    return str(path)


def anchor_model(model: str, folder: Path) -> str:
    """As `anchor`, but a bare `owner/repo` that is no path, or a link to its page, is the hub's."""
    if page := _HUB_PAGE.fullmatch(model):
        repo, revision, file = page.groups()
        revision = "" if revision in (None, "main") else f"@{revision}"
        return f"hf://{repo}{revision}{file or ''}"
    path = anchor(model, folder)
    is_name = _HUB_NAME.fullmatch(model) and not model.lower().endswith(_MODEL_SUFFIXES)
    return f"hf://{model}" if is_name and not exists(path) else path


def _followed(path: Path) -> Path:
    """A link that is wholly off limits counts as none, so that no refusal tells its target."""
    if not os.path.islink(path) or (refusal(str(path)) and refusal(str(path.parent))):  # noqa: PTH114
        return path
    return Path(os.path.realpath(path))


T = TypeVar("T")
PerInput: TypeAlias = dict[Text, T] | T
AnyColor = Annotated[Color, BeforeValidator(_lower)]
AnyLayout = Annotated[Layout, BeforeValidator(_lower)]
Divisors = Annotated[PerChannel, AfterValidator(_not_zero)]
Side = Annotated[int, Field(ge=1, le=32_767)]
Option = bool | int | float | str
Provider = Text | dict[Text, dict[Text, Option]]
Data = Annotated[JsonValue, BeforeValidator(_plain)]


class Preprocessing(NamedTuple):
    """A network's options for one of its inputs."""

    color: str = "bgr"
    scale: tuple[float, ...] = (1.0,)
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    layout: str | None = None
    size: tuple[int, int] | None = None


class Network(Strict):
    """A model, and how to feed it. A pixel becomes `(x * scale - mean) / std`.

    `color`, `scale`, `mean`, `std`, `layout` and `size` hold for every image input, or map the
    names of inputs to their own values.
    """

    model: Location = Field(
        description="A file, or hf://owner/repo/file. With `part`, a folder or hf://owner/repo."
    )
    part: Text | None = Field(None, description="Which network of a repository to convert and run.")
    words: Annotated[Names, Field(min_length=1, max_length=10_000)] | None = Field(
        None, description="The labels that a zero-shot model's `part` is to look for."
    )
    backend: Annotated[Text, BeforeValidator(_lower)] | None = Field(
        None, description="By default, the fastest that can run the model on the device."
    )
    precision: Annotated[Precision, BeforeValidator(_lower)] = Field(
        "f32", description="What the model computes in."
    )
    inputs: Names | None = Field(None, description="The model's inputs, in the node's order.")
    outputs: Names | None = Field(None, description="The model's outputs, in the node's order.")
    constants: dict[Text, Data] = Field({}, description="Numbers for inputs that no node feeds.")
    color: PerInput[AnyColor] = Field("bgr", description="What the model expects.")
    scale: PerInput[PerChannel] = Field((1.0,), description="One number, or one for each channel.")
    mean: PerInput[PerChannel] = Field((0.0,), description="Subtracted after scaling.")
    std: PerInput[Divisors] = Field((1.0,), description="The divisor, applied last.")
    layout: PerInput[AnyLayout] | None = Field(
        None, description="By default, from the model's shape."
    )
    size: PerInput[tuple[Side, Side]] | None = Field(
        None, description="The (width, height) to resize to, where the model takes any."
    )
    options: dict[Text, Option] = Field({}, description="Passed on to the backend.")
    providers: Annotated[
        tuple[Provider, ...],
        Field(fail_fast=True),
        BeforeValidator(_one_or_more, json_schema_input_type=list[Provider] | Provider),
    ] = Field((), description="ONNX Runtime's execution providers, with their options.")

    def __init__(self, model: str | os.PathLike[str] | None = None, **options: Any) -> None:
        """Describe a network. Its model is not read until a graph is compiled.

        Args:
            model: A file, or `hf://owner/repo/file`.
            **options: The other fields, which are the keys of a network in a job file.

        Raises:
            JobError: An option is unknown, or its value is not valid.

        Example:
            >>> skerry.Network("yolo.onnx", color="rgb", scale=1 / 255)
        """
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

    @model_validator(mode="after")
    def _options_need_their_backend(self) -> Self:
        if self.providers and self.backend not in (None, "onnxruntime"):
            raise ValueError("`providers` belong to the onnxruntime backend")
        if self.words and not self.part:
            raise ValueError("`words` belong to a repository's network, so name its `part` too")
        if self.options and not (self.backend or self.providers):
            raise ValueError("`options` are a backend's own, so name the `backend` too")
        return self

    def for_input(self, name: str) -> Preprocessing:
        """Settle the options that may differ from input to input.

        Args:
            name: One of the model's inputs.

        Returns:
            Its own values, else those for every input, else the defaults.
        """
        chosen = {}
        for option in Preprocessing._fields:
            value = getattr(self, option)
            if not isinstance(value, dict) or name in value:
                chosen[option] = value[name] if isinstance(value, dict) else value
        return Preprocessing(**chosen)

    def named_inputs(self) -> list[str]:
        """List the model's inputs that an option mentions.

        Returns:
            Their names, which may repeat.
        """
        options = [getattr(self, option) for option in (*Preprocessing._fields, "constants")]
        named = [name for option in options if isinstance(option, dict) for name in option]
        return [*named, *(self.inputs or ())]


def _or_a_path(schema: dict[str, Any]) -> None:
    """Say in the schema of `networks` what `Network._path_alone` accepts."""
    path = {"type": "string", "minLength": 1}
    schema["additionalProperties"] = {"anyOf": [schema["additionalProperties"], path]}


class JobSpec(MediaOptions):
    """A task or a graph, the sources to run it on, and the networks for its tags."""

    name: Annotated[Text, Field(max_length=200)] | None = Field(
        None, description="By default the file's name, or its folder's for job.yaml."
    )
    task: Annotated[Text, BeforeValidator(_lower)] | None = Field(
        None, description="A ready task, such as detect, in place of `graph`."
    )
    model: Location | None = Field(
        None, description="In place of the task's default: a hub repository, a folder or a file."
    )
    options: Annotated[dict[Text, Data], AS_TEXT] = Field({}, description="The task's options.")
    graph: Location | dict[str, Any] | None = Field(
        None, description="A path, a digest or the graph itself."
    )
    resolved: bool = Field(
        False, description="Set by Skerry once it has made `graph` and `networks` from `task`."
    )
    warnings: tuple[Text, ...] = Field(
        (), max_length=32, description="Set by Skerry with `resolved`: what the job warns of."
    )
    inputs: Annotated[tuple[Location, ...], Field(fail_fast=True), _ONE_INPUT_OR_MORE] = Field(
        (), description="Files, folders, globs, archives, URLs, manifests, and {job: ID}."
    )
    from_jobs: tuple[JobInput, ...] = Field(
        (), max_length=400, description="Those of `inputs` that are {job: ID}, kept apart."
    )
    day: Annotated[date, BeforeValidator(checked_day)] | None = Field(
        None, description="The day that its rows belong to. A schedule sets it."
    )
    include: Names = Field((), description="In folders and archives, only what these match.")
    exclude: Names = Field((), description="Nothing that one of these matches.")
    path_column: Text | None = Field(None, description="A manifest's column that names the file.")
    encoding: Annotated[Text, AfterValidator(known_encoding)] | None = Field(
        None, description="Of the job's text manifests, such as cp1251. By default it is detected."
    )
    device: Annotated[str, AfterValidator(_device)] = Field(
        "cpu", description="cpu, opencl, cuda, intel-gpu or npu."
    )
    islands: dict[Text, Annotated[Text, BeforeValidator(_lower)]] = Field(
        {}, description="The backend for each named island that is pinned."
    )
    lower: Annotated[Lowering, BeforeValidator(_lower)] = Field(
        "exact", description="Which ops may be compiled into OpenVINO."
    )
    decode: Annotated[Decoding, BeforeValidator(_lower)] = Field(
        "exact",
        description="fast decodes a JPEG no larger than the graph needs, and on a GPU leaves it "
        "to the card to find damage in video.",
    )
    networks: dict[Text, Network] = Field(
        {}, description="The model for each tag in the graph.", json_schema_extra=_or_a_path
    )
    values: dict[Text, Data] = Field(
        {}, description="Data for the graph's other inputs. An image or tensor may be {file: PATH}."
    )
    roles: dict[Text, Role | None] = Field(
        {}, description="What each named output is, in place of what its op says. Null clears."
    )
    priority: int = Field(0, ge=-1000, le=1000, description="Higher goes first.")
    max_failure_rate: float = Field(
        0.9, ge=0, le=1, description="Stop once a larger share of at least 200 items has failed."
    )
    item_timeout: float = Field(
        600, ge=0.1, le=1e6, description="Seconds for decoding one item, and again for running it."
    )
    metadata: Annotated[dict[Text, Data], AfterValidator(_fit_for_metadata)] = Field(
        {}, description="The caller's own. Webhooks echo it, and lists can filter on it."
    )
    force: bool = Field(False, description="Compute every item, and reuse no earlier result.")
    webhook: Annotated[Text, Field(max_length=2000), AfterValidator(_web_url)] | None = Field(
        None, description="A URL that the service calls when the job ends.", repr=False
    )
    export: Annotated[
        ExportSpec | None,
        BeforeValidator(_path_as_text, json_schema_input_type=ExportSpec | Text | None),
        AS_TEXT,
    ] = Field(None, description="Where to write the rows when it ends, as `to` and `format`.")
    expect: Expectations | None = Field(
        None, description="What a schedule's run of it must be like, or end as `warning`."
    )

    @model_validator(mode="before")
    @classmethod
    def _jobs_apart_from_files(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        given = data.get("inputs")
        inputs = given if isinstance(given, list | tuple) else [given]
        chained = [each for each in inputs if _is_job(each)]
        if not chained or not isinstance(earlier := data.get("from_jobs", ()), list | tuple):
            return data
        files = [each for each in inputs if not _is_job(each)]
        return data | {"inputs": files, "from_jobs": [*earlier, *chained]}

    @model_validator(mode="before")
    @classmethod
    def _a_task_has_its_own_models(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("task") and isinstance(data.get("networks"), dict):
            networks = {
                tag: {"model": TASKS_MODEL, **network} if isinstance(network, dict) else network
                for tag, network in data["networks"].items()
            }
            return data | {"networks": networks}
        return data

    @model_validator(mode="after")
    def _has_a_task_or_a_graph(self) -> Self:
        if self.task is None and self.graph is None:
            raise ValueError("graph: is missing. Give it, or a `task` such as detect")
        if self.task is None and (self.model or self.options):
            raise ValueError(
                "`model` and `options` go with a `task`. For a graph, did you mean "
                "`networks: {NAME: {model: ...}}`?"
            )
        if self.resolved and not (self.task and self.graph):
            raise ValueError("`resolved` is Skerry's own key. Leave it out")
        if self.warnings and not self.resolved:
            raise ValueError("`warnings` is Skerry's own key. Leave it out")
        if self.task and self.graph and not self.resolved:
            raise ValueError("give either a `task` or a `graph`")
        return self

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
        data = read_job_file(path, cls)
        return cls.parse({"name": _name_for(path), **data}, str(path)).anchored(path.parent)

    def fingerprint(self) -> str:
        """Equal for equal jobs."""
        fields = json.dumps(self.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
        return hashlib.sha256(fields.encode()).hexdigest()

    def anchored(self, folder: Path) -> Self:
        """The same job with every relative path made absolute, starting from `folder`."""
        labels = label_file(self.options.get("labels"))
        return self.model_copy(
            update={
                "graph": anchor(self.graph, folder) if isinstance(self.graph, str) else self.graph,
                "model": self.model and anchor_model(self.model, folder),
                "options": self.options | ({"labels": anchor(labels, folder)} if labels else {}),
                "inputs": tuple(anchor(location, folder) for location in self.inputs),
                "export": self.export
                and self.export.model_copy(update={"to": anchor(self.export.to, folder)}),
                "values": {
                    name: {"file": anchor(file, folder)} if (file := file_of(value)) else value
                    for name, value in self.values.items()
                },
                "networks": {
                    tag: network.model_copy(update={"model": anchor_model(network.model, folder)})
                    for tag, network in self.networks.items()
                },
            }
        )


def _is_job(value: Any) -> bool:
    return isinstance(value, JobInput) or (isinstance(value, Mapping) and "job" in value)


def label_file(value: Any) -> str | None:
    """The path in a task's option `labels`, if that names a file and not the labels themselves."""
    if not isinstance(value, str) or "\0" in value:
        return None
    is_path = value.lower().endswith(_LABEL_SUFFIXES) or value.startswith(("/", "./", "../", "~/"))
    return value if is_path else None


def file_of(value: Any) -> str | None:
    """The path in a value that is given as `{file: PATH}`."""
    is_file = isinstance(value, dict) and list(value) == ["file"] and isinstance(value["file"], str)
    return value["file"] if is_file and "\0" not in value["file"] else None


def _name_for(path: Path) -> str:
    """`classify/job.yaml` is known by its folder, and `nightly.yaml` by its own name."""
    name = path.absolute().parent.name if path.stem in ("job", "graph") else path.stem
    return name.encode(errors="replace").decode()[:200] or "job"
