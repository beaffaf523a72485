"""Start a service, detect the objects in the example photos through it, draw them, and stop it.

`make demo` fetches the photos, and then runs this.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SKERRY = [sys.executable, "-m", "skerry"]
PHOTOS, DRAWN = "examples/photos", "build/demo"


@contextmanager
def service() -> Iterator[None]:
    print("$ skerry up --port 0", flush=True)
    with subprocess.Popen(
        [*SKERRY, "up", "--port", "0", "--no-flower"], stderr=subprocess.PIPE, text=True
    ) as up:
        try:
            said = ""
            for line in up.stderr:
                if "is up at" in line:
                    print(line, flush=True)
                    break
                said += line
            else:
                sys.exit(said or "The service did not start.")
            yield
        finally:
            up.terminate()
            up.communicate()


def skerry(*arguments: str) -> None:
    print("$ skerry", *arguments, flush=True)
    if status := subprocess.run([*SKERRY, *arguments], stderr=subprocess.STDOUT).returncode:
        sys.exit(status)
    print()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.chdir(Path(__file__).parents[1])
    for name in [name for name in os.environ if name.startswith("SKERRY_")]:
        if name != "SKERRY_MODEL_CACHE":
            del os.environ[name]  # The demo must not touch a service or a database of yours.
    shutil.rmtree(DRAWN, ignore_errors=True)
    Path(DRAWN).parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="skerry-demo-") as home:
        os.environ["SKERRY_HOME"] = home
        os.environ["SKERRY_MEDIA_ROOTS"] = str(Path(PHOTOS).resolve())
        with service():
            drawn = ("--out", DRAWN, "--format", "images")
            skerry("submit", "detect", PHOTOS, "--set", "threshold=0.9", *drawn)
    print(f"The service has stopped. The photos, with their boxes drawn on, are in {DRAWN}/.")
    print("Your own photos need no service: .venv/bin/skerry run detect ~/Pictures")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
