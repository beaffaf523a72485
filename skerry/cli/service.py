"""`up`, and the parts of the service that a fleet runs one by one."""

import logging
import threading
from typing import Annotated

import typer

from skerry.cli import options
from skerry.cli.plugins import use_plugins
from skerry.cli.terminal import on_stop_signals, say

DEFAULT_PORT = 8750

WorkerDevice = Annotated[str, typer.Option(help="The device to work on.")]


def up(
    port: options.Port = DEFAULT_PORT,
    host: options.Host = "127.0.0.1",
    cpus: options.Cpus = None,
    processes: options.Processes = None,
    plugin: options.Plugins = None,
) -> None:
    """Run the whole service on this machine, until Ctrl-C."""
    stop = _stop_on_signals()
    from skerry.scheduler.service import Service
    from skerry.settings import Settings
    from skerry.worker.cores import parse_cores, share_cores, spell_cores

    _log_to_stderr(logging.WARNING)
    use_plugins(plugin)
    settings, cores = Settings.load(), parse_cores(cpus)
    count = len(share_cores(cores, processes))
    service = Service(settings, stop)
    with service.running(host, port, ["--cpus", spell_cores(cores), "--processes", str(count)]):
        if not stop.is_set():
            say(f"Skerry is up at {service.url}", style="bold green")
            say(f"  Workers  {count} on cores {spell_cores(cores)}")
            say(f"  State    {settings.home}")
            say("Queue a job with `skerry submit JOB --wait`. Stop with Ctrl-C.")
        service.supervise()
        say("Stopping...")


def worker(
    device: WorkerDevice = "cpu",
    cpus: options.Cpus = None,
    processes: options.Processes = None,
    plugin: options.Plugins = None,
) -> None:
    """Run the jobs of one device, in processes pinned to their own cores."""
    from skerry.settings import Settings
    from skerry.worker import tasks
    from skerry.worker.cores import parse_cores, share_cores
    from skerry.worker.devices import check_device

    check_device(device)
    use_plugins(plugin)
    raise typer.Exit(
        tasks.serve(Settings.load(), device, share_cores(parse_cores(cpus), processes))
    )


def api(port: options.Port = DEFAULT_PORT, host: options.Host = "127.0.0.1") -> None:
    """Serve the HTTP API."""
    from skerry.scheduler.api.app import serve
    from skerry.settings import Settings

    _log_to_stderr(logging.INFO)
    serve(Settings.load(), host, port)


def beat() -> None:
    """Plan jobs, recover lost work and keep the queues supplied. Two may run."""
    stop = _stop_on_signals()
    from skerry.scheduler.beat import Beat
    from skerry.settings import Settings

    _log_to_stderr(logging.INFO)
    Beat(Settings.load()).run(stop)


def _stop_on_signals() -> threading.Event:
    stop = threading.Event()
    # From a thread, as the handler may interrupt code that holds the event's lock.
    on_stop_signals(lambda *_: threading.Thread(target=stop.set).start())
    return stop


def _log_to_stderr(level: int) -> None:
    logging.basicConfig(level=level, format="%(asctime)s %(levelname)s %(message)s")
