"""Does beat's and a worker's steps, and is killed in the middle of one.

The arguments are the clock's time, the step, and which of its transactions never commits.
"""

import os
import signal
import sys
from datetime import datetime
from itertools import count

from sqlalchemy import Engine, event

from tests.support.nights import Service


def main(moment, doomed_step, transaction):
    service, commits = Service(), count(1)
    service.moment = datetime.fromisoformat(moment)

    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    for step in Service.STEPS:
        if step == doomed_step:
            event.listen(Engine, "commit", lambda _: next(commits) == int(transaction) and die())
        getattr(service, step)()
        if step == doomed_step:
            die()


if __name__ == "__main__":
    main(*sys.argv[1:])
