"""Checks what Skerry needs on this machine. It migrates nothing, and leaves nothing behind."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import httpx
from rich.filesize import decimal
from sqlalchemy import make_url, text
from sqlalchemy.exc import ArgumentError

from skerry.access.urls import fault, filesystem, is_remote
from skerry.errors import SkerryError, cause
from skerry.scheduler.service import redis_server
from skerry.schema.settings import Settings
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db import disk
from skerry.storage.db.database import Database, now
from skerry.storage.jobs import workers
from skerry.storage.migrations import is_current, revisions
from skerry.storage.monitoring import health, queues, schedule_health, space
from skerry.storage.monitoring.logs import scrubbed
from skerry.worker.interface import broker

PATIENCE_SECONDS = 20.0
UNSTARTED_SECONDS = 3600
LOW_BYTES = 1_000_000_000


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    fix: str | None = None


def examine(settings: Settings, seconds: float = PATIENCE_SECONDS) -> list[Finding]:
    """Run the checks side by side, and give up on any that takes longer than so many seconds."""
    checks: dict[str, tuple[Callable[[], Iterator[Finding]], str]] = {
        "database": (lambda: _database(settings), "Check SKERRY_DATABASE_URL and its server."),
        "broker": (lambda: _broker(settings), "Check SKERRY_BROKER_URL and its server."),
        "devices": (lambda: _devices(seconds), "Run `skerry devices`, and check the drivers."),
        "state": (lambda: _writable(settings, "state", settings.home), "Check SKERRY_HOME."),
        "space": (lambda: _space(settings), "Check SKERRY_HOME."),
        "artifacts": (lambda: _artifacts(settings), "Check SKERRY_ARTIFACTS and its credentials."),
        "media": (lambda: _media(settings), "Check SKERRY_MEDIA_ROOTS and their mounts."),
        "service": (lambda: _service(settings), "Check SKERRY_URL, and the API's log."),
    }
    found: dict[str, list[Finding]] = {}

    def run(name: str) -> None:
        check, fix = checks[name]
        try:
            found[name] = list(check())
        except Exception as error:  # Whatever a driver raises is a finding.
            problem = str(error) if isinstance(error, SkerryError) else fault(error)
            found[name] = [Finding(name, "failed", scrubbed(problem), fix)]

    # Daemons, since a call into a dead mount never returns.
    threads = [threading.Thread(target=run, args=[name], daemon=True) for name in checks]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + seconds + 0.5  # The devices' process is ended first.
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    silent = f"no answer within {seconds:g} s"
    return [
        finding
        for name, (_, fix) in checks.items()
        for finding in found.get(name, [Finding(name, "failed", silent, fix)])
    ]


def _database(settings: Settings) -> Iterator[Finding]:
    url = settings.database_url or f"sqlite:///{settings.home / 'skerry.db'}"
    with suppress(ArgumentError, ValueError):  # Opening it says what is wrong with the URL.
        parsed = make_url(url)
        if parsed.get_backend_name() == "sqlite" and not Path(parsed.database or "").is_file():
            if settings.database_url:
                fix = "Correct SKERRY_DATABASE_URL, or create it: skerry db upgrade"
                yield Finding("database", "failed", f"there is no file {parsed.database}", fix)
            else:
                yield Finding("database", "ok", f"the first job will create {parsed.database}")
            return
    with closing(Database(url, prepare=False)) as database:
        with database.read() as connection:
            current = is_current(connection, database.name)
        revision = f"revision {revisions()[-1]}"
        if not current:
            detail = f"{database.name} is not yet at {revision}"
            yield Finding("database", "failed", detail, "Run: skerry db upgrade")
            return
        yield Finding("database", "ok", f"{database.name}, at {revision}")
        if shortage := database.shortage():
            problem = shortage.removesuffix(f". {disk.REMEDY}")
            fix = "Free some space (skerry gc --older-than 30d)."
            yield Finding("database", "failed", f"work is paused: {problem}", fix)
            return  # Workers and beat may be silent for that reason alone.
        if database.dialect.name == "postgresql":
            with database.read() as connection:
                size = connection.scalar(text("SELECT pg_database_size(current_database())"))
            yield Finding("space", "ok", f"database {decimal(size)}, on its server")
        yield from _parts(database, expected=bool(settings.broker_url or settings.service_url()))
        yield from _schedules(database)


def _schedules(database: Database) -> Iterator[Finding]:
    for each in schedule_health.of_all(database, now()):
        see = f"See: skerry schedule show {each.name}"
        if each.is_ahead:
            detail = f"{each.name} last ticked by a clock that was ahead, and waits for that time"
            yield Finding("schedules", "failed", detail, "Start `skerry beat`; check its clock.")
        elif each.unstarted_seconds > UNSTARTED_SECONDS:
            detail = f"{each.name} has had a run due for {each.unstarted_seconds / 3600:.1f} hours"
            yield Finding("schedules", "warning", detail, see)
        elif each.last_day_state not in (None, "succeeded") and not each.paused:
            detail = f"the last day of {each.name} ended as {each.last_day_state}"
            yield Finding("schedules", "warning", detail, see)


def _parts(database: Database, *, expected: bool) -> Iterator[Finding]:
    """Workers and beat. With no service in sight, they are missed only if a job waits."""
    overview, alive = queues.overview(database), workers.alive(database)
    stranded = [queue for queue in overview if not queue.workers]
    for queue in stranded:
        detail = f"jobs wait in {queue.name}, and no worker takes from it"
        fix = f"Start one: skerry worker --device {queue.name.partition('.')[2]}"
        yield Finding("workers", "failed", detail, fix)
    if alive:
        names = ", ".join(worker.name for worker in alive[:4]) + ", ..." * (len(alive) > 4)
        yield Finding("workers", "ok", f"{len(alive)} alive: {names}")
    elif expected and not stranded:
        yield Finding("workers", "warning", "none is alive", "Start one: skerry worker")
    seen = health.beat_seen(database)
    silence = None if seen is None else max(health.clock(database) - seen, 0)
    detail = "none has ever run" if silence is None else f"last seen {silence:.0f} s ago"
    if silence is not None and silence < workers.BEAT_SILENT_SECONDS:
        yield Finding("beat", "ok", detail)
    elif expected or overview:
        yield Finding("beat", "failed", detail, "Start `skerry beat`, or read its log.")


def _broker(settings: Settings) -> Iterator[Finding]:
    if settings.broker_url or settings.running_service():
        url = settings.broker()
        broker.check(url, writing=True)
        yield Finding("broker", "ok", f"Redis takes messages at {broker.address(url)}")
    elif program := redis_server.find_program():
        yield Finding("broker", "ok", f"`skerry up` will start {program}")
    else:
        fix = "Install redis-server or valkey-server, or set SKERRY_BROKER_URL."
        yield Finding("broker", "warning", "no Redis is known, so only `skerry run` works", fix)


def _devices(seconds: float) -> Iterator[Finding]:
    # In a process of its own, since a broken driver may crash or hang the one that loads it.
    command = [sys.executable, "-P", "-m", "skerry", "devices", "--json"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise SkerryError(f"no answer within {seconds:g} s") from None
    if done.returncode:
        raise SkerryError(f"listing them ended with status {done.returncode}: {done.stderr[-300:]}")
    offers = json.loads(done.stdout)
    for offer in offers:
        if offer["available"]:
            yield Finding("devices", "ok", f"{offer['device']}: {offer['detail']}")
    if missing := [offer["device"] for offer in offers if not offer["available"]]:
        yield Finding("devices", "ok", f"not here: {', '.join(missing)}; `skerry devices` says why")


def _writable(settings: Settings, check: str, folder: Path) -> Iterator[Finding]:
    nearest = disk.nearest(folder)
    variable = "SKERRY_HOME" if check == "state" else "SKERRY_ARTIFACTS"
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        detail = f"{nearest} is not a folder that this user can write to"
        yield Finding(check, "failed", detail, f"Change its owner, or point {variable} elsewhere.")
        return
    free, least = disk.room(nearest, settings.min_free_mb)
    detail = f"{folder}{'' if nearest == folder else ' (not made yet)'}, {decimal(free)} free"
    if free < least:
        detail += f", so work is paused until {decimal(least)} are"
    if free < max(least, LOW_BYTES):
        fix = f"Free some space (skerry gc --older-than 30d), or point {variable} elsewhere."
        yield Finding(check, "failed" if free < least else "warning", detail, fix)
    else:
        yield Finding(check, "ok", detail)


def _space(settings: Settings) -> Iterator[Finding]:
    file: Path | None = settings.home / "skerry.db"
    if settings.database_url:
        file = None
        with (
            suppress(SkerryError),
            closing(Database(settings.database_url, prepare=False)) as named,
        ):
            file = named.file
    parts = [f"{name} {decimal(size)}" for name, size in space.usage(settings, file).items()]
    yield Finding("space", "ok", ", ".join(parts) or "none is taken yet")


def _artifacts(settings: Settings) -> Iterator[Finding]:
    root = ArtifactStore(settings.artifact_root()).root
    if not is_remote(root):
        yield from _writable(settings, "artifacts", Path(root))
        return
    system, path = filesystem(root)
    try:
        system.info(path)
    except FileNotFoundError:
        fix = "That is right before the first artifact. Otherwise check SKERRY_ARTIFACTS."
        yield Finding("artifacts", "warning", f"nothing is at {scrubbed(root)}", fix)
    else:
        yield Finding("artifacts", "ok", f"{scrubbed(root)} answers; writing was not tried")


def _media(settings: Settings) -> Iterator[Finding]:
    for root in settings.media_roots:
        if is_remote(root):
            continue
        try:
            with os.scandir(Path(root).expanduser()) as entries:
                empty = next(entries, None) is None
        except OSError as error:
            fix = "Mount it, let this user read it, or correct SKERRY_MEDIA_ROOTS."
            yield Finding("media", "failed", f"{root}: {cause(error)}", fix)
            continue
        if empty:
            yield Finding("media", "warning", f"{root} is empty", "Check that it is mounted.")
        else:
            yield Finding("media", "ok", f"{root} can be read")


def _service(settings: Settings) -> Iterator[Finding]:
    url = settings.service_url()
    if url is None:
        fix = "For queued jobs, start `skerry up` or set SKERRY_URL. `skerry run` needs neither."
        yield Finding("service", "warning", "none is known", fix)
        return
    try:
        answer = httpx.get(f"{url.rstrip('/')}/readyz", timeout=10, trust_env=bool(settings.url))
    except httpx.HTTPError as error:
        raise SkerryError(f"nothing answers at {url}: {fault(error)}") from None
    if not answer.is_success:
        raise SkerryError(f"{url} is not ready: it answered {answer.status_code}")
    yield Finding("service", "ok", f"{scrubbed(url)} is ready")
