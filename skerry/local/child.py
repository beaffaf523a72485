"""The process that drives the job of `skerry.run`, as the command `skerry run` would.

Being new, it can fork its workers whatever the caller has imported, and all that a run sets or
starts ends with it. It sends the caller each state of the job, or the error that refused it.
"""

import signal
import sys
from collections.abc import Generator
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from skerry._internal.gc_freeze import frozen_objects
from skerry.errors import SkerryError, explaining_disks
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec
from skerry.schema.records import Job


class Request(NamedTuple):
    spec: JobSpec
    cpus: str | None
    processes: int | None
    functions: Path | None  # The code of the graph's own ops. It must not outlast the run.


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A caller that was killed is noticed by the next send, which interrupts the job as Ctrl-C does.
    with (
        suppress(KeyboardInterrupt, ConnectionError, EOFError),
        Connection(int(sys.argv[1])) as caller,
    ):
        request: Request = caller.recv()
        try:
            with explaining_disks(), closing(_states(request)) as states:
                for job in states:
                    if job.state.ended:
                        _finish_undisturbed()
                    caller.send(job)
        except SkerryError as error:
            _finish_undisturbed()
            caller.send(error)
        finally:
            if request.functions:
                request.functions.unlink(missing_ok=True)


def _finish_undisturbed() -> None:
    """The caller stops this process on its last answer, while it still closes what it opened."""
    signal.signal(signal.SIGTERM, lambda *_: None)


def _states(request: Request) -> Generator[Job, None, None]:
    with frozen_objects():
        from skerry.scheduler.local.pool import standing_by
        from skerry.worker.interface.processes import shares_for

    shares = shares_for(request.spec, request.cpus, request.processes)
    with standing_by(request.spec, len(shares)) as workers:
        with frozen_objects():  # Not all of these would survive the fork.
            from skerry.scheduler.jobs import submission
            from skerry.scheduler.local import driver
            from skerry.schema.settings import Settings
            from skerry.storage.db.database import Database
            from skerry.worker.backends.devices import require_device
            from skerry.worker.interface.functions import load_functions
            from skerry.worker.plugins.loading import load_plugins

        settings = Settings.load()
        require_device(parse_device(request.spec.device))
        if request.functions:
            load_functions(request.functions)
        load_plugins(settings.plugins)
        with closing(Database(settings.database())) as database:
            spec, _ = submission.complete(database, request.spec, None)
            job = driver.start(settings, database, spec)
            yield from driver.drive(
                settings, database, job, spec, shares, workers, request.functions
            )


if __name__ == "__main__":
    main()
