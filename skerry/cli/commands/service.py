"""`up`, `view`, and the parts of the service that a fleet runs one by one."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from skerry._internal.gc_freeze import expect_many_objects, frozen_objects
from skerry._internal.terminal import say
from skerry.cli import options
from skerry.cli.options import use_plugins
from skerry.cli.terminal import on_stop_signals
from skerry.errors import AccessError, SkerryError

if TYPE_CHECKING:
    from skerry.schema.settings import Settings

DEFAULT_PORT = 8750
FLOWER_PORT = 5555

WorkerDevice = Annotated[str, typer.Option(help="cpu, opencl:N, cuda:N, intel-gpu:N or npu.")]
Devices = Annotated[
    list[str] | None,
    typer.Option(help="A device to start a worker for, beside the CPU. Repeatable."),
]
FreePort = Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 picks a free one.")]
UpFlowerPort = Annotated[
    int | None,
    typer.Option(min=0, max=65535, help=f"Flower's port. By default {FLOWER_PORT}, or a free one."),
]


def up(
    port: options.Port = DEFAULT_PORT,
    host: options.Host = "127.0.0.1",
    device: Devices = None,
    cpus: options.Cpus = None,
    processes: options.Processes = None,
    plugin: options.Plugins = None,
    flower: Annotated[bool, typer.Option(help="Whether to serve Flower.")] = True,
    flower_port: UpFlowerPort = None,
) -> None:
    """Run the whole service on this machine, until Ctrl-C."""
    stop = _stop_on_signals()
    from skerry.scheduler.monitoring.flower import login_hint
    from skerry.scheduler.service.up import Service
    from skerry.schema.devices import Device, parse_device
    from skerry.worker.machine.cores import memory_notice, parse_cores, share_for, spell_cores

    use_plugins(plugin)
    settings, cores = _log_as("up"), spell_cores(parse_cores(cpus))
    workers = {d: len(share_for(d.kind, cpus, None)) for d in map(parse_device, device or ())}
    shares = share_for("cpu", cpus, processes)
    workers[Device("cpu")] = len(shares)
    service = Service(settings, stop)
    usual = [FLOWER_PORT, 0] if port else [0]
    flower_ports = usual if flower_port is None else [flower_port]
    with service.running(host, port, cores, workers, flower_ports if flower else []):
        if not stop.is_set():
            say(f"Skerry is up at {service.url}", style="bold green")
            say(f"  Page     {service.link}")
            counts = ", ".join(f"{count} for {name}" for name, count in sorted(workers.items()))
            say(f"  Workers  {counts}, on cores {cores}")
            if notice := memory_notice("cpu", shares, processes):
                say(f"           {notice}")
            if service.flower_url:
                say(f"  Flower   {service.flower_url}, {login_hint(settings)}")
            policy = settings.policy()
            say(f"  Reach    {', '.join((*policy.roots, *policy.hosts)) or 'only uploads'}")
            if policy.roots and not settings.media_roots:
                say("           Set SKERRY_MEDIA_ROOTS to open folders to tokens that you create.")
            say(f"  State    {settings.home}")
            say("Queue a job with `skerry submit JOB --wait`. Stop with Ctrl-C.")
        service.supervise()
        say("Stopping...")


def view(
    job_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="The job to show. By default, the latest.")
    ] = None,
    port: FreePort = 0,
    browser: Annotated[bool, typer.Option(help="Whether to open a browser.")] = True,
) -> None:
    """Look at results in a web page, with no service, until Ctrl-C."""
    stop = _stop_on_signals()
    from skerry._internal.browser import open_browser
    from skerry.scheduler.service import viewer
    from skerry.schema.settings import Settings

    settings = Settings.load()
    if settings.url:
        link = _service_page(settings.url, job_id)
        say("The service at SKERRY_URL has its own page, which asks for your token.")
        print(link, flush=True)
        if browser:
            open_browser(link)
        return
    with viewer.serving(settings, job_id, port) as link:
        say("Results are at this link, which works until you press Ctrl-C:")
        print(link, flush=True)
        if browser:  # A browser that was not running may hold the call until it closes.
            threading.Thread(target=open_browser, args=(link,), daemon=True).start()
        stop.wait()


def _service_page(url: str, job_id: str | None) -> str:
    """With no token, since SKERRY_TOKEN lasts and a link stays in the browser's history."""
    from skerry._internal.browser import page_link
    from skerry.client import Client

    with Client() as client, suppress(AccessError):
        found = client.jobs(1) if job_id is None else [client.job(job_id)]
        job_id = found[0].id if found else None
    return page_link(url, job=job_id)


def worker(
    device: WorkerDevice = "cpu",
    cpus: options.Cpus = None,
    processes: options.Processes = None,
    plugin: options.Plugins = None,
) -> None:
    """Run the jobs of one device, in processes pinned to their own cores."""
    from skerry.schema.devices import parse_device
    from skerry.worker.machine.cores import memory_notice, share_for

    with frozen_objects():
        from skerry.worker.process import celery_app

    wanted = parse_device(device)
    use_plugins(plugin)
    with _part("worker") as settings:
        shares = share_for(wanted.kind, cpus, processes)
        if notice := memory_notice(wanted.kind, shares, processes):
            celery_app.log.warning("%s", notice)
        raise typer.Exit(celery_app.serve(settings, wanted, shares))


def api(port: options.Port = DEFAULT_PORT, host: options.Host = "127.0.0.1") -> None:
    """Serve the HTTP API."""
    with frozen_objects():
        from skerry.scheduler.api.app import serve

    expect_many_objects()
    with _part("api") as settings:
        serve(settings, host, port)


def beat() -> None:
    """Plan jobs, recover lost work and keep the queues supplied. Two may run."""
    stop = _stop_on_signals()
    with frozen_objects():
        from skerry.scheduler.service.beat import Beat

    with _part("beat") as settings:
        Beat(settings).run(stop)


def flower(port: FreePort = FLOWER_PORT, host: options.Host = "127.0.0.1") -> None:
    """Serve Flower, which shows workers, queues and tasks, behind a password."""
    from skerry.scheduler.api.app import listen
    from skerry.scheduler.monitoring.flower import serve

    with _part("flower") as settings:
        serve(settings, listen(host, port))


def _stop_on_signals() -> threading.Event:
    stop = threading.Event()
    # From a thread, as the handler may interrupt code that holds the event's lock.
    on_stop_signals(lambda *_: threading.Thread(target=stop.set).start())
    return stop


@contextmanager
def _part(name: str) -> Iterator["Settings"]:
    settings = _log_as(name)
    try:
        yield settings
    except SkerryError as error:
        if settings.log_format != "json":
            raise
        # A collector of JSON would drop the one line that tells why the part ended.
        logging.getLogger(__name__).critical("%s: %s", error.code, error)
        raise typer.Exit(error.exit_status) from None


def _log_as(name: str) -> "Settings":
    from skerry.schema.settings import Settings
    from skerry.storage.monitoring import logs

    settings = Settings.load()
    logs.configure(settings, name)
    return settings
