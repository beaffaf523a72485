"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def out_path(text: str) -> Path:
    """`-` is standard output. It takes the text, since a Path makes `./-` into `-`."""
    return Path("/dev/stdout" if text == "-" else text)


JobOrGraph = Annotated[Path, Argument(metavar="JOB_OR_GRAPH", help="A job file, or a saved graph.")]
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
    Path | None,
    Option(
        metavar="FILE",
        parser=out_path,
        help="Export to this .jsonl, .csv, .parquet or .mp4 file, or to - for standard output.",
    ),
]
Format = Annotated[
    str | None,
    Option(
        help="For --out, where its name does not tell: coco (.json), yolo, images or videos "
        "(a folder or .zip), jsonl, csv, parquet or video."
    ),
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
