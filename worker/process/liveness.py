"""The file that a healthy worker or beat keeps young, for a container's probe to look at."""

import logging
from pathlib import Path

from skerry.errors import cause

log = logging.getLogger(__name__)


class LivenessFile:
    def __init__(self, path: Path | None) -> None:
        self.path, self._complained = path, False

    def touch(self) -> None:
        if self.path is None:
            return
        try:
            self.path.touch()
        except OSError as error:
            if not self._complained:
                log.error("cannot touch SKERRY_HEARTBEAT_FILE (%s): %s", self.path, cause(error))
            self._complained = True
