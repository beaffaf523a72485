"""The arguments and options that several commands share, and how `--help` shows them."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option
from typer.core import TyperGroup


def out_path(text: str) -> Path:
    """`-` is standard output. It takes the text, since a Path makes `./-` into `-`."""
    return Path("/dev/stdout" if text == "-" else text)


JobOrGraph = Annotated[
    str,
    Argument(metavar="TASK_OR_JOB", help="A task such as detect, a job file, or a saved graph."),
]
Model = Annotated[
    str | None,
    Option(help="For a task: a hub repository, a folder like one, or an ONNX or OpenVINO file."),
]
Sets = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="An option of the task; see `skerry tasks NAME`."),
]
Inputs = Annotated[
    list[str] | None,
    Argument(metavar="[INPUT]...", help="Files, folders or globs, in place of the job file's."),
]
Dataset = Annotated[str | None, Option(metavar="NAME", help="A dataset, in place of inputs.")]
Day = Annotated[str | None, Option(metavar="YYYY-MM-DD", help="The day for a dataset's {date}.")]
Nets = Annotated[
    list[str] | None, Option("--net", metavar="TAG=MODEL", help="The model for a network's tag.")
]
Backend = Annotated[str | None, Option(help="For every network: openvino, onnxruntime or torch.")]
Precision = Annotated[str | None, Option(help="For every network: f32, bf16, f16, int8 or auto.")]
Device = Annotated[str | None, Option(help="cpu, opencl, cuda, intel-gpu or npu.")]
Decode = Annotated[
    str | None, Option(help="exact, or fast: decode a JPEG no larger than the graph needs.")
]
Every = Annotated[int | None, Option(min=1, metavar="N", help="Take every n-th frame of a video.")]
Fps = Annotated[float | None, Option(help="Take so many frames a second of a video.")]
Priority = Annotated[int | None, Option(help="From -1000 to 1000. Higher goes first.")]
Force = Annotated[bool, Option("--force", help="Compute every item; reuse nothing.")]
Out = Annotated[
    str | None,
    Option(
        metavar="FILE",
        parser=lambda text: str(out_path(text)) if text == "-" else text,
        help="Export to this .jsonl, .csv, .parquet or .mp4 file, here or in a bucket, or to - "
        "for standard output.",
    ),
]
Format = Annotated[
    str | None,
    Option(
        help="For --out, where its name does not tell: coco (.json), mot (.txt), yolo, mot-files, "
        "images, videos, media or media-with-metadata (a folder or .zip), jsonl, csv, parquet or "
        "video."
    ),
]
FromJob = Annotated[
    list[str] | None,
    Option(metavar="ID", help="Run on the items of this job, in place of inputs; repeatable."),
]
Labels = Annotated[
    list[str] | None, Option(help="Only items with this label; repeat it for any of several.")
]
MinScore = Annotated[
    float | None, Option(help="Only items with a detection that scores this or more.")
]
Where = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=VALUE", help="Only items whose column has this value; repeatable."),
]
JobId = Annotated[str, Argument(metavar="ID", help="The job's id, as `skerry jobs` lists it.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Cpus = Annotated[
    str | None, Option(metavar="LIST", help="The cores to use, such as 0-3,8. By default, all.")
]
Processes = Annotated[
    int | None, Option(min=1, help="How many processes share the cores. By default, one each.")
]
Plugins = Annotated[
    list[str] | None,
    Option(
        "--plugin", metavar="MODULE", help="A module or .py file with your own ops or backends."
    ),
]
Host = Annotated[str, Option(help="The address to listen on.")]
Port = Annotated[int, Option(min=0, max=65535, help="The port of the API; 0 picks a free one.")]


_Command = Callable[..., None]


class JobChanges(NamedTuple):
    """The options that change a job file's keys. See `with_job_changes`."""

    model: Model = None
    sets: Sets = None
    net: Nets = None
    backend: Backend = None
    precision: Precision = None
    device: Device = None
    decode: Decode = None
    every: Every = None
    fps: Fps = None


def with_group(keyword: str, group: type[Any]) -> Callable[[_Command], _Command]:
    """Give a command the options of a named tuple, in the place of its `keyword`."""

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def spread(**given: Any) -> None:
            together = group(*(given.pop(name) for name in group._fields))
            command(**given, **{keyword: together})

        own = inspect.signature(command)
        spelt_out = inspect.signature(group).parameters.values()
        parameters = list(own.parameters.values())
        place = list(own.parameters).index(keyword)
        parameters[place : place + 1] = [each.replace(kind=each.KEYWORD_ONLY) for each in spelt_out]
        vars(spread)["__signature__"] = own.replace(parameters=parameters)  # Typer reads this.
        spread.__annotations__ = {each.name: each.annotation for each in parameters}
        return spread

    return decorate


with_job_changes = with_group("changes", JobChanges)


def use_plugins(plugins: list[str] | None) -> None:
    """Load the plugins now, so that a mistake shows at once, and pass them on to the children."""
    from skerry.schema.settings import Settings
    from skerry.worker.plugins.loading import load_plugins

    named = [*Settings.load().plugins, *(plugins or ())]
    load_plugins(named)
    os.environ["SKERRY_PLUGINS"] = ",".join(dict.fromkeys(named))


class PlainHelp(TyperGroup):
    """`--help` in the words of a command line. Typer would show Python's types, such as <bool>."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _name_values(self, ctx)
        return super().parse_args(ctx, args)


def _name_values(command: Any, context: Any) -> None:
    for param in command.get_params(context):
        if param.param_type_name == "argument":
            param.display_type_rich = lambda ctx: None
        elif param.is_flag:
            param.metavar = ""
        elif param.metavar is None and "|" not in _shown(param, context):  # Choices speak plainly.
            param.metavar = param.opts[0].lstrip("-").upper().replace("-", "_")
    for each in getattr(command, "commands", {}).values():
        _name_values(each, context)


def _shown(param: Any, context: Any) -> str:
    return " ".join(param.get_help_record(context)[:1])
