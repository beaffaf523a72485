"""`cancel`, `retry`, `delete` and `gc`."""

import json
import signal
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from skerry._internal.terminal import say
from skerry.cli import exporting, options, readers
from skerry.cli.commands.run import see_through
from skerry.cli.options import use_plugins
from skerry.cli.terminal import on_stop_signals
from skerry.errors import SkerryError, UsageError

if TYPE_CHECKING:
    from skerry.schema.export_formats import Destination


def cancel(job_id: options.JobId) -> None:
    """Stop a job, and keep its finished rows."""
    job = readers.open_reader().cancel(job_id)
    say(f"Cancelled, with {job.counts.ok:,} items done. To go on: skerry retry {job.id}")


def retry(
    job_id: options.JobId,
    wait: Annotated[
        bool, typer.Option("--wait", help="Follow the job to its end. --out implies it.")
    ] = False,
    out: options.Out = None,
    format: options.Format = None,
    cpus: options.Cpus = None,
    processes: options.Processes = None,
    plugin: options.Plugins = None,
) -> None:
    """Run again the items of an ended job that failed or never ran."""
    destination = exporting.destination_of(out, format)
    reader = readers.open_reader()
    job = reader.job(job_id)
    if destination:
        exporting.check(reader, job, destination)
    if job.state == "succeeded" and not job.counts.failed:
        say("Every item has succeeded, so there is nothing to retry.")
        if destination:
            exporting.write(reader, job, destination)
            say(f"Wrote {out}")
        return
    if job.local:
        _retry_here(job_id, job.device, cpus, processes, plugin, destination)
        return
    if cpus or processes or plugin:
        raise UsageError("--cpus, --processes and --plugin are for jobs of `skerry run`")
    job = reader.retry(job_id)
    say(f"The job is {job.state}" + (f", but {job.notice}" if job.notice else "."))
    if wait or out:
        see_through(
            reader.watch(job_id), reader, destination, f"The job goes on: skerry status {job_id}"
        )


def _retry_here(
    job_id: str,
    device: str,
    cpus: str | None,
    processes: int | None,
    plugins: list[str] | None,
    destination: "Destination | None",
) -> None:
    from skerry.scheduler.local import driver
    from skerry.schema.devices import parse_device
    from skerry.schema.settings import Settings
    from skerry.storage.jobs import jobs
    from skerry.storage.queue import control
    from skerry.storage.reader import LocalReader
    from skerry.worker.backends.devices import require_device
    from skerry.worker.machine.cores import share_for

    require_device(wanted := parse_device(device))
    shares = share_for(wanted.kind, cpus, processes)
    use_plugins(plugins)
    settings = Settings.load()
    reader = LocalReader(settings)
    on_stop_signals(signal.default_int_handler)
    job = control.retry(reader.database, job_id, here=True)
    spec = jobs.spec_of(reader.database, job_id)
    with closing(driver.drive(settings, reader.database, job, spec, shares)) as states:
        see_through(states, reader, destination, f"To go on: skerry retry {job_id}")


def delete(
    job_ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Jobs that have ended.")],
) -> None:
    """Delete jobs and their rows. `gc` then frees their artifacts."""
    reader, status = readers.open_reader(), 0
    for job_id in dict.fromkeys(job_ids):
        try:
            reader.delete(job_id)
            say(f"Deleted {job_id}")
        except SkerryError as error:
            say(f"{error.code}: {error}", style="red")
            status = max(status, error.exit_status)
    raise typer.Exit(status)


def gc(
    older_than: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="First delete jobs that ended so long ago, such as 30d."),
    ] = None,
    cache_size: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Of this machine's caches, keep so much, such as 2GB."),
    ] = None,
    compact: Annotated[
        bool, typer.Option("--compact", help="Write the database anew, even if that holds up work.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and remove nothing.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Remove the artifacts, uploads and records that no job refers to, and prune the caches."""
    from rich.filesize import decimal

    pruned = _prune_caches(cache_size, dry_run)  # First, since it needs no room and makes some.
    found = readers.open_reader().gc(older_than, dry_run=dry_run, compact=compact)
    if as_json:
        cached = {"cache_entries": len(pruned), "cache_bytes": sum(pruned)}
        print(json.dumps(found.model_dump(mode="json") | cached, indent=2))
        return
    print(
        f"{'Would remove' if dry_run else 'Removed'}: jobs {found.jobs:,}, "
        f"artifacts {found.artifacts:,} and uploads {found.uploads:,} ({decimal(found.bytes)}), "
        f"provenance records {found.provenance:,}, graphs {found.graphs:,}, "
        f"stored files {found.files:,}, "
        f"cache entries {len(pruned):,} ({decimal(sum(pruned))})"
    )
    if dry_run:
        print("How far the database would shrink shows only in a real run.")
    else:
        freed = found.bytes + found.database_bytes + sum(pruned)
        print(f"Freed {decimal(freed)}, of which {decimal(found.database_bytes)} in the database.")
    if found.notice:
        say(found.notice, "yellow")
    say(f"Artifacts stored since {found.spared_since.astimezone():%Y-%m-%d %H:%M} are spared.")


def _prune_caches(size: str | None, dry_run: bool) -> list[int]:
    """Returns the size of each entry that went."""
    from pydantic import ByteSize, TypeAdapter

    from skerry._internal import caches
    from skerry.schema.settings import Settings

    settings = Settings.load()
    try:
        most = TypeAdapter(ByteSize).validate_python(size) if size else settings.cache_mb * 2**20
    except ValueError:
        most = None
    # A bare number could be meant as megabytes, and would empty the caches.
    if most is None or (most and size and not size[-1].isalpha()):
        raise UsageError("--cache-size must be a size such as 500MB or 2GB, or 0")
    converted = settings.model_folder() / "converted"
    gone = caches.prune(settings.home / "cache", most, converted, dry_run=dry_run)
    return [entry.bytes for entry in gone]
