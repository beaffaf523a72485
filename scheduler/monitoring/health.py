"""Beat's signs of life, and its care of the counters."""

import socket
import time

from skerry.settings import Settings
from skerry.storage import tallies, vitals
from skerry.storage.database import Database
from skerry.worker.pulse import Pulse

REPORT_SECONDS = 3.0


class Vitals:
    def __init__(self, settings: Settings, database: Database) -> None:
        self.database, self.pulse, self._due = database, Pulse(settings.heartbeat_file), 0.0

    def report(self) -> None:
        """Call at the end of each tick that went well."""
        if time.monotonic() >= self._due:
            vitals.note_beat(self.database, socket.gethostname())
            tallies.fold(self.database)
            self.pulse.touch()
            self._due = time.monotonic() + REPORT_SECONDS
