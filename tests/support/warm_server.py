"""Imports Skerry once, and forks a process for each command that `warm_client.py` brings.

The fork is a real process with the client's arguments, folder, variables and standard streams, and
it ends as any interpreter does. The server ends when its standard input closes.
"""

import marshal
import os
import runpy
import select
import signal
import socket
import sys
import threading
from importlib import import_module, invalidate_caches

from skerry._internal.gc_freeze import frozen_objects

# What most commands load. None of it may start a thread or a runtime, or open a database.
PRELOADED = (
    "skerry.cli",
    "skerry.client",
    "skerry.ops",
    "skerry.scheduler.exports.formats",
    "skerry.scheduler.jobs.submission",
    "skerry.scheduler.local.driver",
    "skerry.worker.jobs.runner",
)


def preload():
    from skerry.worker.interface import processes
    from skerry.worker.machine.cores import limit_library_threads

    limit_library_threads()
    for name in PRELOADED:
        import_module(name)
    # These are loaded but unused, so `skerry run` may fork as it does for a user.
    processes._UNSAFE_TO_FORK -= {"cv2", "skerry.storage.db.database"}


def accept(listener):
    """Returns a client's connection, in a new process."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Leaves no zombies.
    with listener:
        while listener in select.select([listener, sys.stdin], [], [])[0]:
            client, _ = listener.accept()
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return client
            client.close()
    os._exit(0)


def watch(client, pid):
    """Tell the client how the command ended. If the client is killed, so is the command."""

    def follow_client():
        client.recv(1)
        os.kill(pid, signal.SIGKILL)

    threading.Thread(target=follow_client, daemon=True).start()
    try:
        # The process stays a zombie, so that its id is not given out again before we end.
        ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        status = ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
        client.sendall(marshal.dumps(status))
    finally:
        os._exit(0)


def become_command(client):
    streams = socket.recv_fds(client, 1, 3)[1]
    with client.makefile("rb") as file:
        arguments, folder, variables = marshal.load(file)
    if pid := os.fork():
        for stream in streams:
            os.close(stream)
        watch(client, pid)
    client.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv[1:] = arguments
    sys.path.insert(0, folder)  # As `python -m` does.
    invalidate_caches()


if __name__ == "__main__":
    with frozen_objects():
        preload()
    print("ready", flush=True)
    become_command(accept(socket.socket(fileno=int(sys.argv[1]))))
    runpy.run_module("skerry", run_name="__main__", alter_sys=True)
