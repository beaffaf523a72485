"""Tells a worker process, between two items, whether to hand the rest of its chunk back."""

import math
import os
from contextlib import suppress
from pathlib import Path

from skerry.errors import UnavailableError
from skerry.storage.db.database import Database
from skerry.storage.queue import leases
from skerry.storage.queue.leases import Lease


class GivingWay:
    """It asks the database only after a hint, so a batch on its own costs that nothing."""

    def __init__(self, database: Database, name: str, pause_file: Path | None) -> None:
        """The parent process makes the `pause_file` while the worker is drained or stopping."""
        self._database, self._name = database, name
        self._pause_file = pause_file and str(pause_file)
        self._heard = -math.inf

    def hear(self, rank: str) -> None:
        """A job of this rank may be waiting. Any thread may call it."""
        self._heard = max(self._heard, int(rank))

    def is_paused(self) -> bool:
        return bool(self._pause_file and os.access(self._pause_file, os.F_OK))

    def is_outranked(self, lease: Lease) -> bool:
        if self._heard > lease.job.rank:
            self._heard = -math.inf
            with suppress(UnavailableError):
                return leases.is_outranked(self._database, self._name, lease)
        return False
