"""Start a service, classify the example photos through it, print their labels and stop it.

`make demo` fetches the photos and the model, and then runs this.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SKERRY = [sys.executable, "-m", "skerry"]
JOB = Path(__file__).parent / "classify" / "job.yaml"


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


def skerry(*arguments: str) -> str:
    done = subprocess.run([*SKERRY, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def show(rows: list[dict]) -> None:
    print(f"{'photo':<22}{'label':<24}{'score':>5}   runner-up")
    for row in rows:
        # An ImageNet label is a list of synonyms.
        best, second = (label.split(",")[0] for label in row["outputs"]["labels"][:2])
        name, score = Path(row["source"]).name, row["outputs"]["scores"][0]
        print(f"{name:<22.21}{best:<24.23}{score:>5.0%}   {second:.26}")
    network = rows[0]["metadata"]["networks"]["classifier"]
    print(f"\nResNet-18 ran on {network['backend']} at {network['precision']}, ", end="")
    print("through Redis and Celery.")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for name in [name for name in os.environ if name.startswith("SKERRY_")]:
        del os.environ[name]  # The demo must not touch a service or a database of yours.
    with tempfile.TemporaryDirectory(prefix="skerry-demo-") as home:
        os.environ["SKERRY_HOME"] = home
        os.environ["SKERRY_MEDIA_ROOTS"] = str(JOB.parent.parent)
        with service():
            job = os.path.relpath(JOB)
            print(f"$ skerry submit {job} --wait", flush=True)
            job_id = skerry("submit", job, "--wait").strip()
            show([json.loads(line) for line in skerry("results", job_id, "--json").splitlines()])
    print("The service has stopped.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
