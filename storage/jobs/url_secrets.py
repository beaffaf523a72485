"""Keeps the key of URLs' stand-ins, and removes a job's whole URLs once nothing needs them.

| What is whole | Needed by | Goes |
|---|---|---|
| The inputs in `jobs.spec` | Listing, which a retry may repeat | Once there is nothing to retry |
| A source's address | Workers, then its images | A set time after the job's end |
| The address of a source that failed or never ran | A retry | When the time for that is over |
| The webhook | Its messages, also a retry's | Once nothing is due and no retry can come |
"""

import secrets
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, exists, select, text, update

from skerry.access.url_secrets import hide_all_but_host, hide_in_url
from skerry.schema.records import JobState
from skerry.storage.db.database import Database, insert_new, now
from skerry.storage.tables import DeliveryRow, HashKeyRow, JobRow, JobSourceRow, Secrets

RETRY_PERIOD = timedelta(days=7)  # The longest that S3 and Cloud Storage sign a URL for.
JOBS_AT_ONCE = 20
SOURCES_AT_ONCE = 5000

_KEY = select(HashKeyRow).where(HashKeyRow.name == "urls")
_COMPLETE = (JobRow.state == JobState.SUCCEEDED) & (JobRow.failed == 0)
_NO_FAILURE = """
    (SELECT 1 FROM result_sets s WHERE s.failed > 0
        AND s.source = (SELECT e.source FROM source_entries e WHERE e.id = job_sources.entry_id)
        AND (SELECT 1 FROM result_links l
            WHERE l.job_key = job_sources.job_key AND l.set_id = s.id) = 1) IS NULL"""


def key(database: Database) -> bytes:
    """It is in the database, so that every machine of a fleet gives a URL the same name."""
    return bytes.fromhex(_key_row(database).secret)


def _key_row(database: Database) -> Any:
    with database.read() as connection:
        if row := connection.execute(_KEY).first():
            return row
    with database.write() as connection:
        return _make_key(connection)


def _make_key(connection: Connection) -> Any:
    new = {"name": "urls", "secret": secrets.token_hex(32), "created_at": now()}
    connection.execute(insert_new(connection, HashKeyRow).values(new))
    return connection.execute(_KEY).one()


def may_have_secrets(spec: dict[str, Any]) -> bool:
    return "webhook" in spec or _without_secrets(spec, b"") != spec


def forget_inputs(connection: Connection, job: Any) -> None:
    """In the transaction that ends a job. One that lacks nothing is never listed again."""
    if job.secrets is not None and job.state == JobState.SUCCEEDED and not job.failed:
        spec = _without_secrets(job.spec, bytes.fromhex(_make_key(connection).secret))
        connection.execute(update(JobRow).where(JobRow.id == job.id).values(spec=spec))


def forget_expired(database: Database, keep_hours: float) -> bool:
    """Remove what has been kept long enough, from a few jobs. Returns whether more may be due."""
    made = _key_row(database)
    for_images = now() - timedelta(hours=keep_hours)
    for_retry = min(for_images, now() - RETRY_PERIOD)
    unsent = exists().where(DeliveryRow.job_id == JobRow.id, DeliveryRow.due.is_not(None))
    # Jobs that ended before there was a key come from an older release. Their time starts with it.
    if made.created_at > for_images:
        return False
    due = (JobRow.secrets == Secrets.ALL) & (JobRow.finished_at <= for_images)
    if made.created_at <= for_retry:
        due |= (JobRow.secrets == Secrets.FOR_RETRY) & (JobRow.finished_at <= for_retry)
    query = select(JobRow, _COMPLETE.label("complete")).where(due, ~unsent).limit(JOBS_AT_ONCE)
    with database.read() as connection:
        found = connection.execute(query).all()
    for job in found:
        _forget(database, job, bytes.fromhex(made.secret))
    return bool(found)


def _forget(database: Database, job: Any, key: bytes) -> None:
    """In short transactions, each of which gives way to a retry that has come meanwhile."""
    everything = job.complete or job.secrets == Secrets.FOR_RETRY
    unneeded: list[Any] = [JobSourceRow.job_key == job.key, JobSourceRow.address.is_not(None)]
    if not everything:
        unneeded.append(text(_NO_FAILURE))
    same = update(JobRow).where(JobRow.id == job.id, JobRow.retries == job.retries)
    # A job that ended early may yet need any of its sources.
    count = job.sources if everything or job.state == JobState.SUCCEEDED else 0
    for start in range(0, count, SOURCES_AT_ONCE):
        some = (*unneeded, JobSourceRow.number.between(start, start + SOURCES_AT_ONCE - 1))
        with database.read() as connection:
            if not connection.scalar(select(exists().where(*some))):
                continue
        with database.write() as connection:
            if not connection.execute(same.values(retries=job.retries)).rowcount:  # And locks it.
                return
            connection.execute(update(JobSourceRow).where(*some).values(address=None))
    spec = _without_secrets(job.spec, key) if everything else job.spec
    if everything and spec.get("webhook"):
        spec = spec | {"webhook": hide_all_but_host(spec["webhook"], key)}
    with database.write() as connection:
        connection.execute(
            same.values(spec=spec, secrets=None if everything else Secrets.FOR_RETRY)
        )


def _without_secrets(spec: dict[str, Any], key: bytes) -> dict[str, Any]:
    if "inputs" not in spec:
        return spec
    return spec | {"inputs": [hide_in_url(location, key) for location in spec["inputs"]]}
