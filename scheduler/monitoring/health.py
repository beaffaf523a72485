"""Beat's signs of life, and its care of the counters."""

import socket
import time

from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from skerry.storage.jobs import counters
from skerry.storage.monitoring import health
from skerry.worker.process.liveness import LivenessFile

REPORT_SECONDS = 3.0


class BeatHealth:
    def __init__(self, settings: Settings, database: Database) -> None:
        self.database, self.liveness, self._due = (
            database,
            LivenessFile(settings.heartbeat_file),
            0.0,
        )

    def report(self) -> None:
        """Call at the end of each tick that went well."""
        if time.monotonic() >= self._due:
            health.note_beat(self.database, socket.gethostname())
            counters.fold(self.database)
            self.liveness.touch()
            self._due = time.monotonic() + REPORT_SECONDS
