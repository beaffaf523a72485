"""`skerry.run`: one job, here and now."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Unpack

from skerry._internal.terminal import say
from skerry.analysis.progress import followed
from skerry.client.job import Job
from skerry.client.job_keys import Inputs, JobKeys, Location, describe
from skerry.errors import JobError, SkerryError, UnavailableError
from skerry.local.child import Request
from skerry.local.store import LocalStore
from skerry.schema import records
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.worker.graph.builder import Graph, load_graph
from skerry.worker.interface.functions import pack_functions

_STOP_SECONDS = 10


def run(
    job: Location | Graph | Mapping[str, Any],
    inputs: Inputs | None = None,
    *,
    progress: bool | Callable[[Job], object] | None = None,
    cpus: str | None = None,
    processes: int | None = None,
    plugins: Sequence[Location] = (),
    **keys: Unpack[JobKeys],
) -> Job:
    """Run a job on this machine, with no service, and wait for its end.

    It is `skerry run`: unchanged files are not computed again, and after Ctrl-C or a kill the same
    call goes on where it stopped. A file that fails costs its row, and raises nothing.

    Args:
        job: A task's name, a job file, a dict with its keys, or a graph: itself or its file.
        inputs: Files, folders, globs, manifests or URLs, or a DataFrame or Arrow table with a
            column of them. They stand in place of the job's.
        progress: As for `Client.wait`. False also keeps quiet about items that failed.
        cpus: The cores to use, such as "0-3". By default, all.
        processes: How many workers to start. By default, one for each core.
        plugins: Modules or files to load, besides those of SKERRY_PLUGINS.
        **keys: A job file's keys, such as `model` or `options`, in place of the job's.

    Returns:
        The job as it ended.

    Raises:
        JobError: A key, an input or a network is wrong, or the job failed before it had a row.
        GraphError: The graph is malformed.
        ModelError: A model cannot be had, or does not suit the task.

    Example:
        >>> job = skerry.run("detect", "photos/", options={"threshold": 0.7})
        >>> job.detections()
    """
    spec = describe(job, {"inputs": inputs, **keys})
    store = LocalStore(settings := Settings.load())
    named = [*settings.plugins, *(os.fspath(plugin) for plugin in plugins)]
    with (
        _functions_of(spec) as functions,
        closing(_states(Request(spec, cpus, processes, functions), named)) as states,
    ):
        ended = followed((Job._of(state, store) for state in states), progress)
    counts = ended.counts
    if ended.state == "failed" and not (counts.ok or counts.failed):
        raise JobError(f"job {ended.id} failed: {ended.error}")
    if progress is not False and (ended.error or counts.failed):
        outcome = f"{counts.ok:,} ok, {counts.failed:,} failed"
        why = ended.error or 'job.results(status="failed") has the causes'
        say(f"Job {ended.id} {ended.state}: {outcome}; {why}", "yellow")
    return ended


@contextmanager
def _functions_of(spec: JobSpec) -> Iterator[Path | None]:
    """A private file with the code that this process has for the graph's ops, if it has any."""
    descriptor, name = tempfile.mkstemp(prefix="skerry-functions-")
    os.close(descriptor)
    path, graph = Path(name), spec.graph
    try:
        if isinstance(graph, str) and not graph.startswith("sha256:"):
            graph = json.loads(load_graph(graph).to_json())
        yield path if isinstance(graph, dict) and pack_functions(json.dumps(graph), path) else None
    finally:
        path.unlink(missing_ok=True)


def _states(request: Request, plugins: Sequence[str]) -> Generator[records.Job, None, None]:
    """Closing it early interrupts the job."""
    ours, theirs = Pipe()
    with ours:
        with theirs:
            child = _start(theirs.fileno(), plugins)
        try:
            with suppress(EOFError, ConnectionError):
                ours.send(request)
                while not isinstance(answer := ours.recv(), SkerryError):
                    yield answer
                    if answer.state.ended:
                        return
                raise answer
            raise UnavailableError(
                f"the process that drove the job ended with status {child.wait()}. Its rows are "
                "kept, and the same call goes on"
            )
        finally:
            _stop(child)


def _start(descriptor: int, plugins: Sequence[str]) -> "subprocess.Popen[bytes]":
    """In a session of its own, so that Ctrl-C reaches it once, and through the caller."""
    inherited = {
        "PYTHONPATH": os.pathsep.join(os.path.abspath(folder) for folder in sys.path),  # noqa: PTH100
        "SKERRY_PLUGINS": ",".join(dict.fromkeys(plugins)),
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "skerry.local.child", str(descriptor)],
        stdin=subprocess.DEVNULL,
        env=os.environ | inherited,
        pass_fds=[descriptor],
        start_new_session=True,
    )


def _stop(child: "subprocess.Popen[bytes]") -> None:
    child.terminate()
    try:
        with suppress(subprocess.TimeoutExpired):
            child.wait(_STOP_SECONDS)
    finally:
        child.kill()
        child.wait()
