"""`graph check`, `graph show` and `graph convert`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skerry._internal.terminal import say
from skerry.cli import options
from skerry.cli.job_spec import describe_job, graph_of
from skerry.cli.options import use_plugins
from skerry.cli.terminal import is_stdout
from skerry.errors import GraphError, UsageError, cause

if TYPE_CHECKING:
    from skerry.schema.job import JobSpec
    from skerry.worker.graph.ir.graph import IR
    from skerry.worker.graph.ir.values import Value
    from skerry.worker.interface.preview import Preview

app = typer.Typer(no_args_is_help=True, help="Check, draw or convert a graph.")


class Format(StrEnum):
    text = "text"
    dot = "dot"
    svg = "svg"


_EXTENSIONS = {".txt": Format.text, ".dot": Format.dot, ".gv": Format.dot, ".svg": Format.svg}

Size = Annotated[
    str | None, typer.Option(metavar="WxH", help="The size of the input images, such as 640x480.")
]
Shapes = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        metavar="NAME=SHAPE:DTYPE",
        help="One input's shape, height first, or its type, or both: mask=480x640x1:uint8.",
    ),
]
Out = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", parser=options.out_path, help="Write to this file, not to standard output."
    ),
]


@app.command()
def check(
    job: options.JobOrGraph,
    size: Size = None,
    shape: Shapes = None,
    model: options.Model = None,
    sets: options.Sets = None,
    net: options.Nets = None,
    device: options.Device = None,
    plugin: options.Plugins = None,
) -> None:
    """Check a graph, and print the shape of each node and output."""
    from skerry.worker.graph.viz.text import shapes_as_text

    changes = options.JobChanges(model, sets, net, device=device)
    with _previewing(*_described(job, changes), size, shape, plugin) as (preview, inputs):
        described = preview.shapes(inputs)
        preview.plan(inputs)  # This finds an op that has no kernel.
        _write(shapes_as_text(described), None)


@app.command()
def show(
    job: options.JobOrGraph,
    size: Size = None,
    shape: Shapes = None,
    model: options.Model = None,
    sets: options.Sets = None,
    net: options.Nets = None,
    format: Annotated[
        Format | None, typer.Option(help="By default, what the extension of --out says, or text.")
    ] = None,
    out: Out = None,
    device: options.Device = None,
    decode: options.Decode = None,
    plugin: options.Plugins = None,
) -> None:
    """Draw a graph as it would run: nodes, shapes, islands and the compiler's journal."""
    from skerry.worker.graph.viz import dot, svg, text

    format = format or (_EXTENSIONS.get(out.suffix.lower()) if out else Format.text)
    if format is None and out and is_stdout(out):
        format = Format.text
    if format is None:
        raise UsageError(f"{out} does not end in one of {', '.join(_EXTENSIONS)}. Give --format")
    draw = {Format.text: text.as_text, Format.dot: dot.as_dot, Format.svg: svg.as_svg}[format]
    spec, graph = _described(
        job, options.JobChanges(model, sets, net, device=device, decode=decode)
    )
    _protect(out, job, spec)
    with _previewing(spec, graph, size, shape, plugin) as (preview, inputs):
        _write(draw(preview.plan(inputs)), out)


@app.command()
def convert(
    job: options.JobOrGraph,
    to: Annotated[
        Path | None,
        typer.Argument(metavar="[OUT]", parser=options.out_path, help="The same as --out."),
    ] = None,
    out: Out = None,
    model: options.Model = None,
    sets: options.Sets = None,
) -> None:
    """Write a graph, such as a task's or a G-API blob, as Skerry's JSON."""
    from skerry.worker.graph.serde import json_format

    if to and out:
        raise UsageError("name the file to write once: as OUT, or with --out")
    spec, graph = _described(job, options.JobChanges(model, sets))
    graph = replace(graph, networks=spec.networks) if spec.task else graph
    _protect(to or out, job, spec, writes_graph=True)
    _write(json_format.dumps(graph), to or out)


def _protect(out: Path | None, job: str, spec: "JobSpec", *, writes_graph: bool = False) -> None:
    if out:
        from skerry.access.overwrites import refuse_among
        from skerry.schema.own_files import refuse_own_files
        from skerry.worker.interface.local_files import protect_file

        protect_file(out, spec)
        refuse_among(out, [(Path(job), "the job file")])
        refuse_own_files(out, writes_graph=writes_graph)


def _described(job: str, changes: options.JobChanges) -> tuple["JobSpec", "IR"]:
    """The job with its task resolved and every tag bound that can be, and its graph."""
    from skerry.tasks.jobs import resolved
    from skerry.worker.graph.builder import with_bindings

    spec = resolved(describe_job(job, changes=changes))
    graph = graph_of(spec)
    return with_bindings(spec, graph), graph


@contextmanager
def _previewing(
    spec: "JobSpec",
    graph: "IR",
    size: str | None,
    shapes: list[str] | None,
    plugins: list[str] | None,
) -> Iterator[tuple["Preview", dict[str, "Value"]]]:
    from skerry._internal.validation import quote
    from skerry.cli.shapes import describe_inputs
    from skerry.worker.interface.preview import Preview
    from skerry.worker.jobs.pipeline.job_inputs import plan_inputs

    use_plugins(plugins)
    fed = plan_inputs(graph, spec).shapes if spec.values else {}
    inputs = describe_inputs({**graph.inputs, **fed}, size, shapes or ())
    preview = Preview(graph, spec)
    try:
        yield preview, inputs
    except GraphError as error:
        taken = ", ".join(f"{quote(name)} as {kind}" for name, kind in list(inputs.items())[:5])
        hint = f"\nThis took {taken}. --size and --shape change that." if taken else ""
        raise GraphError(f"{error}{hint}") from None
    for tag in preview.unbound:
        say(f"The results of the network {quote(tag)} are unknown without --net {tag}=MODEL.")
    for tag in preview.unfetched:
        say(f"The results of the network {quote(tag)} are unknown until `skerry models fetch`.")


def _write(text: str, out: Path | None) -> None:
    from skerry._internal.files import replacing

    if out is None:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
        return
    try:
        with replacing(out) as file:
            file.write(text.encode())
    except BrokenPipeError:  # A reader such as `head` has had enough.
        pass
    except OSError as error:
        raise UsageError(f"cannot write {out}: {cause(error)}") from None
