"""Does the API stand many clients that submit and poll at once?

Each client submits a small job, polls it with hardly a pause, reads its rows, and starts again. The
requests are plain HTTP, so no retry hides an error. Run it as `make bench-load`.
"""

import argparse
import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from tests.support.photos import mean_graph, means_of, write_images
from tests.support.postgres import Postgres
from tests.support.processes import Service

PHOTOS = 10
DRAIN_SECONDS = 120  # How long after the end an accepted job may take.


@dataclass
class Tally:
    statuses: list[int | str] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    accepted: list[str] = field(default_factory=list)
    right: list[str] = field(default_factory=list)  # The jobs that ended with the expected rows.

    def faults(self) -> Counter[int | str]:
        return Counter(status for status in self.statuses if status not in (200, 201))


def hammer(service: Service, folder: Path, clients: int, seconds: float) -> Tally:
    expected, tally = write_images(folder, PHOTOS), Tally()
    job = {"graph": json.loads(mean_graph().to_json()), "inputs": [str(folder)], "force": True}
    headers, end = {"Authorization": f"Bearer {service.token}"}, time.monotonic() + seconds

    def ask(http: httpx.Client, method: str, route: str, **options: object) -> dict:
        started = time.perf_counter()
        try:
            response = http.request(method, f"{service.url}/v1/jobs{route}", **options)
        except httpx.TransportError as error:
            tally.statuses.append(type(error).__name__)
            return {}
        tally.seconds.append(time.perf_counter() - started)
        tally.statuses.append(response.status_code)
        return response.json() if response.is_success else {}

    def client(seed: int) -> None:
        chance = random.Random(seed)
        with httpx.Client(headers=headers, timeout=60, trust_env=False, verify=False) as http:
            while True:
                if job_id := ask(http, "POST", "", json=job).get("id"):
                    tally.accepted.append(job_id)
                    while not ask(http, "GET", f"/{job_id}").get("finished_at"):
                        if time.monotonic() > end + DRAIN_SECONDS:
                            return
                        if chance.random() < 0.1:
                            ask(http, "GET", "", params={"limit": 20})
                        time.sleep(chance.uniform(0, 0.2))
                    rows = ask(http, "GET", f"/{job_id}/results").get("results", [])
                    if means_of(rows) == expected:
                        tally.right.append(job_id)
                if time.monotonic() > end:
                    return

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("SKERRY_")]:
        del os.environ[name]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        env = {"SKERRY_MEDIA_ROOTS": str(scratch)}
        if options.postgres:
            env["SKERRY_DATABASE_URL"] = stack.enter_context(Postgres()).new_database()
        service = stack.enter_context(Service(scratch / "home", env=env))
        tally = hammer(service, scratch / "photos", options.clients, options.seconds)
    cuts = statistics.quantiles(tally.seconds, n=100)
    print(
        f"{options.clients} clients for {options.seconds:g} s",
        f"  requests  {len(tally.statuses):,}; errors: {dict(tally.faults()) or 'none'}",
        f"  answers   median {cuts[49]:.2f} s, 99th percentile {cuts[98]:.2f} s",
        f"  jobs      {len(tally.accepted):,} accepted, {len(tally.right):,} with the right rows",
        sep="\n",
    )
    if tally.faults() or len(tally.right) < len(tally.accepted):
        sys.exit("Missed: a request failed, or a job did not finish")


if __name__ == "__main__":
    main()
