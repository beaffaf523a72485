"""`run` and `submit`."""

import signal
import sys
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from skerry._internal.gc_freeze import frozen_objects
from skerry._internal.terminal import console, say
from skerry.cli import exporting, options, truth_options
from skerry.cli.job_spec import check_dataset_flags, describe_job, on_dataset, on_jobs
from skerry.cli.options import use_plugins
from skerry.cli.terminal import is_stdout, on_stop_signals
from skerry.errors import IncompleteExportError, SkerryError

if TYPE_CHECKING:
    from skerry.cli.readers import Reader
    from skerry.scheduler.local.pool import WorkerProcess
    from skerry.schema.evaluations import Scoring
    from skerry.schema.export_formats import Destination
    from skerry.schema.job import JobSpec
    from skerry.schema.records import Job
    from skerry.storage.reader import LocalReader


@options.with_job_changes
def run(
    job: options.JobOrGraph,
    inputs: options.Inputs = None,
    dataset: options.Dataset = None,
    day: options.Day = None,
    from_job: options.FromJob = None,
    label: options.Labels = None,
    min_score: options.MinScore = None,
    where: options.Where = None,
    *,
    changes: options.JobChanges,
    force: options.Force = False,
    out: options.Out = None,
    format: options.Format = None,
    truth: truth_options.ExportTruth = None,
    rename: truth_options.Rename = None,
    cpus: options.Cpus = None,
    processes: options.Processes = None,
    plugin: options.Plugins = None,
) -> None:
    """Run a task or a job here and now, with no service."""
    with frozen_objects():
        from skerry.scheduler.local.pool import standing_by
        from skerry.worker.interface.processes import limit_library_threads, shares_for

    limit_library_threads()  # Reading a graph loads NumPy, whose threads would rule out a fork.
    destination = exporting.destination_of(out, format)
    ids = exporting.truth_of(truth, rename, destination)
    spec = describe_job(job, inputs, changes, force=force)
    conditions = {"label": label, "min_score": min_score, "where": where}
    spec = on_jobs(spec, from_job, has_inputs=bool(inputs or dataset), **conditions)
    shares = shares_for(spec, cpus, processes)
    with standing_by(spec, len(shares)) as workers:
        spec = on_dataset(spec, dataset, day, inputs)
        if destination:
            exporting.protect_job(destination, spec, Path(job), plugin or ())
        if ids:
            exporting.check_truth(ids)
        _run(spec, destination, ids, plugin, shares, workers)


def _run(
    spec: "JobSpec",
    destination: "Destination | None",
    truth: "Scoring | None",
    plugin: list[str] | None,
    shares: Sequence[Sequence[int]],
    workers: Sequence["WorkerProcess"],
) -> None:
    with frozen_objects():
        from skerry.scheduler.jobs import submission
        from skerry.scheduler.local import driver
        from skerry.schema.devices import parse_device
        from skerry.schema.settings import Settings
        from skerry.storage.reader import LocalReader
        from skerry.worker.backends.devices import require_device

    require_device(parse_device(spec.device))
    use_plugins(plugin)
    settings = Settings.load()
    reader = LocalReader(settings)
    on_stop_signals(signal.default_int_handler)
    spec, _ = submission.complete(reader.database, spec, None)
    if destination:
        destination.format.check(submission.checked_roles(reader.database, spec))
    created = driver.start(settings, reader.database, spec)
    with closing(driver.drive(settings, reader.database, created, spec, shares, workers)) as states:
        try:
            see_through(
                states,
                reader,
                destination,
                f"Run it again to go on, or see: skerry results {created.id}",
                task=spec.task,
                truth=truth,
            )
        except typer.Exit:
            if (counts := reader.job(created.id).counts).ok:
                unset = "SKERRY_URL= " if settings.url else ""  # That service may lack this job.
                say(f"To see the results on the pictures: {unset}skerry view {created.id}", "dim")
                if "picture" in created.roles.values():
                    if not (destination and destination.format.requires == "picture"):
                        saved = f"{unset}skerry results {created.id} --out FOLDER --format media"
                        say(f"To save the new files: {saved}", "dim")
                elif spec.task and {"boxes", "labels"} & set(created.roles.values()):
                    kind = "videos" if counts.ok > counts.sources else "images"
                    drawn = f"{unset}skerry results {created.id} --out drawn --format {kind}"
                    say(f"To save those {kind}: {drawn}", "dim")
            raise


@options.with_job_changes
def submit(
    job: options.JobOrGraph,
    inputs: options.Inputs = None,
    dataset: options.Dataset = None,
    day: options.Day = None,
    from_job: options.FromJob = None,
    label: options.Labels = None,
    min_score: options.MinScore = None,
    where: options.Where = None,
    *,
    changes: options.JobChanges,
    force: options.Force = False,
    out: options.Out = None,
    format: options.Format = None,
    truth: truth_options.ExportTruth = None,
    rename: truth_options.Rename = None,
    priority: options.Priority = None,
    metadata: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Your own note on the job; repeatable."),
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Follow the job to its end. --out implies it.")
    ] = False,
    key: Annotated[
        str | None,
        typer.Option(help="An idempotency key: submitting again with it gives the first job."),
    ] = None,
    upload: Annotated[
        Literal["auto", "always", "never"],
        typer.Option(help="When to send local files. auto: if the service does not see them."),
    ] = "auto",
) -> None:
    """Queue a job on the service, and print its id."""
    from skerry.access.urls import is_remote
    from skerry.client import Client

    destination = exporting.destination_of(out, format)
    ids = exporting.truth_of(truth, rename, destination)
    spec = describe_job(job, inputs, changes, force=force)
    conditions = {"label": label, "min_score": min_score, "where": where}
    spec = on_jobs(spec, from_job, has_inputs=bool(inputs or dataset), **conditions)
    check_dataset_flags(dataset, day, inputs)
    if destination:
        read = on_dataset(spec, dataset, day, inputs, to_run=False)
        exporting.protect_job(destination, read, Path(job))
    if ids and not is_remote(ids.truth):
        exporting.check_truth(ids)
    client = Client()
    fields: dict[str, Any] = dict(spec) | ({} if priority is None else {"priority": priority})
    for entry in metadata or ():
        if "=" not in entry:
            raise typer.BadParameter("give KEY=VALUE, such as order=17", param_hint="--metadata")
        fields["metadata"] = fields["metadata"] | dict([entry.split("=", 1)])
    created = client.submit(fields, dataset=dataset, day=day, idempotency_key=key, upload=upload)
    if destination:
        try:
            exporting.check(client, created, destination)
        except SkerryError:
            if key is None:  # With a key, the job may be an earlier command's.
                with suppress(SkerryError):
                    client.cancel(created)
            raise
    print(created.id, file=sys.stderr if _is_stdout(destination) else sys.stdout, flush=True)
    if created.notice:
        say(f"The job is queued, but {created.notice}", "yellow")
    if wait or out:
        left = f"The job goes on: skerry status {created.id}"
        see_through(
            client.watch(created.id),
            client,
            destination,
            left,
            stderr=True,
            task=spec.task,
            truth=ids,
        )


def _is_stdout(destination: "Destination | None") -> bool:
    return bool(destination and destination.local and is_stdout(destination.local))


def see_through(
    states: Iterable["Job"],
    reader: "Reader | LocalReader",
    destination: "Destination | None",
    left: str,
    *,
    stderr: bool = False,
    task: str | None = None,
    truth: "Scoring | None" = None,
) -> None:
    """Show progress until the job ends, then its results, and exit with its status."""
    from skerry.analysis import progress
    from skerry.cli.tables import job_tables, total_tables

    try:
        job = progress.follow(states)
    except KeyboardInterrupt:
        say(f"Interrupted. {left}")
        raise
    stderr = stderr or _is_stdout(destination)
    if not (job.counts.ok or job.is_complete):
        destination = None  # The results of an earlier run may be there.
    lacking = None
    if destination:
        try:
            exporting.write(reader, job, destination, protected=True, truth=truth)
        except IncompleteExportError as error:
            lacking = error
        except (SkerryError, KeyboardInterrupt):
            say(f"The results are kept. To export them: skerry results {job.id} --out FILE")
            raise
    if task:
        from skerry.cli.tables import task_tables

        task_tables.show_findings(task, job, reader, stderr=stderr)
    else:
        job_tables.show_results(job, reader.results(job.id), limit=20, stderr=stderr)
    if job.counts.ok and (counted := {"events", "tracks"} & set(job.roles.values())):
        console(stderr=stderr).print()
        total_tables.show_totals(
            reader.totals(job.id), of_events="events" in counted, stderr=stderr
        )
    job_tables.show_outcome(job, destination.path if destination and not lacking else None)
    if lacking and job.state == "succeeded":
        raise lacking
    if lacking:
        say(str(lacking), "red")
    raise typer.Exit(1 if job.state != "succeeded" else 3 if job.counts.failed else 0)
