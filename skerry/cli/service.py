"""`up`, and the parts of the service that a fleet runs one by one."""

import logging
import threading
from typing import Annotated

import typer

from skerry.cli import options
from skerry.cli.plugins import use_plugins
from skerry.cli.terminal import on_stop_signals, say

DEFAULT_PORT = 8750

WorkerDevice = Annotated[str, typer.Option(help="cpu, opencl:N, cuda:N, intel-gpu:N or npu.")]
Devices = Annotated[
    list[str] | None,
    typer.Option(help="A device to start a worker for, beside the CPU. Repeatable."),
]


def up(
    port: options.Port = DEFAULT_PORT,
    host: options.Host = "127.0.0.1",
    device: Devices = None,
    cpus: options.Cpus = None,
    processes: options.Processes = None,
    plugin: options.Plugins = None,
) -> None:
    """Run the whole service on this machine, until Ctrl-C."""
    stop = _stop_on_signals()
    from skerry.device_names import Device, parse_device
    from skerry.scheduler.service import Service
    from skerry.settings import Settings
    from skerry.worker.cores import parse_cores, share_for, spell_cores

    _log_to_stderr(logging.WARNING)
    use_plugins(plugin)
    settings, cores = Settings.load(), spell_cores(parse_cores(cpus))
    workers = dict.fromkeys(map(parse_device, device or ()), 1)
    workers[Device("cpu")] = len(share_for("cpu", cpus, processes))
    service = Service(settings, stop)
    with service.running(host, port, cores, workers):
        if not stop.is_set():
            say(f"Skerry is up at {service.url}", style="bold green")
            counts = ", ".join(f"{count} for {name}" for name, count in sorted(workers.items()))
            say(f"  Workers  {counts}, on cores {cores}")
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
    from skerry.device_names import parse_device
    from skerry.settings import Settings
    from skerry.worker import tasks
    from skerry.worker.cores import share_for

    wanted = parse_device(device)
    use_plugins(plugin)
    raise typer.Exit(tasks.serve(Settings.load(), wanted, share_for(wanted.kind, cpus, processes)))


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
