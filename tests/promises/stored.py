"""Puts back what a release stored, and asks for all that a user can read of it."""

import hashlib
import json
import socket
import sqlite3
import tarfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import psycopg

from tests.support.processes import Background, wait_until

RELEASES = Path(__file__).resolve().parent / "releases"
QUERIES = (
    "SELECT item_id, job_id, job_name, source, frame, time, width, height, status, error,"
    " decode_ms, run_ms, detections, outputs, columns FROM items ORDER BY job_id, source, frame",
    "SELECT item_id, job_id, job_name, source, frame, time, number, label, score,"
    " x, y, width, height FROM detections ORDER BY job_id, source, frame, number",
)


def connect(database_url):
    if database_url.startswith("sqlite"):
        return closing(sqlite3.connect(database_url.removeprefix("sqlite:///")))
    return psycopg.connect(database_url)


def restore(release, root, database_url):
    """Gives the record: a `token`, and the release's `answers` to it."""
    with tarfile.open(release / "stored.tar.xz") as archive:
        archive.extractall(root, filter="data")
    kind = root / database_url.partition(":")[0]
    (root / "home").mkdir()
    (kind / "artifacts").rename(root / "home" / "artifacts")
    dump, found = (
        (kind / name).read_text().replace("{root}", str(root))
        for name in ("dump.sql", "found.json")
    )
    with connect(database_url) as connection:
        (connection.executescript if kind.name == "sqlite" else connection.execute)(dump)
    return json.loads(found)


@contextmanager
def api(root, database_url, token):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    env = {
        "SKERRY_HOME": str(root / "home"),
        "SKERRY_DATABASE_URL": database_url,
        "SKERRY_MEDIA_ROOTS": str(root / "files"),
    }
    options = {"headers": {"Authorization": f"Bearer {token}"}, "trust_env": False, "timeout": 120}
    with (
        Background(root / "api.log", "api", "--port", port, env=env) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", **options) as http,
    ):

        def answers():
            assert server.process.poll() is None, server.log.read_text()
            with suppress(httpx.TransportError):
                return http.get("/healthz")

        wait_until(answers, "the API")
        yield http


def answers_of(http, database_url):
    found = {}

    def get(path):
        found[path] = http.get(path).raise_for_status().json()
        return found[path]

    for job in get("/v1/jobs"):
        at = f"/v1/jobs/{job['id']}"
        get(f"{at}/summary")
        get(f"{at}/skipped")
        get(f"/v1/graphs/{job['graph']}")
        queries = ["status=failed", *(["label=bee&min_score=0.5"] * (job["name"] == "detect"))]
        for query in queries:
            found[f"{at}/results?{query}"] = get(f"{at}/results?{query}")["results"]
        found[f"{at}/results"] = rows = get(f"{at}/results")["results"]
        for output in (output for row in rows for output in (row["outputs"] or {}).values()):
            if isinstance(output, dict):
                path = f"/v1/artifacts/{Path(output['artifact']).name}"
                found[path] = hashlib.sha256(http.get(path).raise_for_status().content).hexdigest()
    for path in ("/v1/datasets", "/v1/schedules", "/v1/schedules/nightly/runs"):
        get(path)
    with connect(database_url) as connection:
        found.update((query, connection.execute(query).fetchall()) for query in QUERIES)
    return json.loads(json.dumps(found))


def differences(old, new, at=""):
    """Where `new` lacks or changes something of `old`. It may have further keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            yield from differences(old[key], new.get(key, "(missing)"), f"{at} {key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{at} {index}")
    elif old != new:
        yield f"{at}: was {old!r}, is {new!r}"
