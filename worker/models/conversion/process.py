"""Runs `child.py` in a process of its own, so that no worker keeps PyTorch or its memory."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from skerry.errors import ModelError
from skerry.worker.models import progress

# The files of a conversion's folder, and of that of some words. MODEL gets a suffix.
MODEL, ABOUT, TOKENS, VECTORS = "model", "about.json", "tokens.npz", "words.npy"

_REPORT_SECONDS = 0.25
_ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "USE_HUB_KERNELS": "0",
    "ORT_DISABLE_TELEMETRY": "1",
    "CUDA_VISIBLE_DEVICES": "",
}


def run_child(order: Sequence[str], lock: int, doing: str) -> None:
    """Report its steps until it ends. It holds the lock too, and ends when this process does."""
    command = [sys.executable, "-P", "-m", f"{__package__}.child", *order]
    environment = os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(_import_path())}
    said, started = {"step": "starting"}, time.monotonic()
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=environment,
            pass_fds=[lock],
            start_new_session=True,  # Ctrl-C is for this process to handle.
        ) as child,
    ):
        assert child.stdout
        try:
            while True:
                progress.report(f"{doing}: {said['step']} ({time.monotonic() - started:.0f} s)")
                if select.select([child.stdout], [], [], _REPORT_SECONDS)[0]:
                    if not (line := child.stdout.readline()):
                        break
                    said |= json.loads(line)
            status = child.wait()
        finally:
            child.kill()
        if status:
            log.seek(0)
            last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
            problem = said.get("error") or _death(status) or last_words
            raise ModelError(f"{doing.removesuffix(', once')} failed: {problem}")


def _import_path() -> list[str]:
    """This process's, less the working folder, which may be a repository's with its code."""
    here = Path.cwd()
    has_skerry = Path(__file__).parents[__name__.count(".")] == here
    return [str(Path(p).absolute()) for p in sys.path if has_skerry or Path(p).absolute() != here]


def _death(status: int) -> str:
    if status == -signal.SIGKILL:
        return "it was killed, most likely for lack of memory"
    return f"it crashed ({signal.strsignal(-status)})" if status < 0 else ""
