"""Jobs and their states.

A transaction locks chunks first and their job's row last, and never two jobs. That one order rules
out deadlocks, and keeps the lock that all of a job's workers share as short as can be.
"""

import logging
import re
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    bindparam,
    exists,
    func,
    insert,
    literal_column,
    select,
    update,
)

from skerry._internal.validation import quote
from skerry.access.policy import AccessPolicy
from skerry.access.projects import actor_name, project_in, scope, shown_name
from skerry.access.urls import redacted
from skerry.errors import ConflictError, NotFoundError, UsageError
from skerry.schema.job import JobSpec
from skerry.schema.records import Counts, Export, Job, JobFilter, JobState
from skerry.storage.blobs import graphs, references
from skerry.storage.blobs.references import Holder
from skerry.storage.db.database import (
    Clock,
    Database,
    UnixTime,
    after_commit,
    insert_new,
    now,
    update_one,
)
from skerry.storage.jobs import (
    counters,
    deliveries,
    endings,
    export_places,
    metadata,
    runs,
    url_secrets,
)
from skerry.storage.jobs.workers import ALL_DRAINED, BEAT_SILENCE, beat_notice
from skerry.storage.projects import audit
from skerry.storage.tables import ChunkRow, ChunkState, HolderKind, JobRow, Secrets, TurnRow
from skerry.storage.tables.encoding import storable

log = logging.getLogger(__name__)

ACTIVE = (JobState.QUEUED, JobState.RUNNING)
# Spelled out, since a list is expanded anew each time that its statement runs.
IS_ACTIVE = JobRow.state.in_([literal_column(f"'{state}'") for state in ACTIVE])
_TURN = select(TurnRow.served).where(TurnRow.job_id == JobRow.id)
SERVED = func.coalesce(_TURN.scalar_subquery(), 0.0)  # When a worker last took a chunk of the job.

# Each state, and the states from which a job may enter it.
TRANSITIONS: dict[JobState, tuple[JobState, ...]] = {
    JobState.QUEUED: (JobState.SUCCEEDED, JobState.FAILED, JobState.CANCELLED),
    JobState.RUNNING: (JobState.QUEUED,),
    JobState.SUCCEEDED: ACTIVE,
    JobState.FAILED: ACTIVE,
    JobState.CANCELLED: ACTIVE,
}

_RAN = func.coalesce(UnixTime(JobRow.finished_at) - UnixTime(JobRow.started_at), 0.0)
_REPORT = select(
    JobRow, ALL_DRAINED.label("all_drained"), BEAT_SILENCE.label("beat_silence")
).where(~JobRow.deleted)
# Built once, since building a statement costs more than running it.
_ONE = _REPORT.where(JobRow.id == bindparam("job"))
_LOCKED = (
    select(JobRow).where(JobRow.id == bindparam("job"), IS_ACTIVE).with_for_update(key_share=True)
)
_ADD = insert(JobRow)
_CHANGE = update(JobRow).where(JobRow.id == bindparam("job"))
_PROPOSE = _CHANGE.where(JobRow.networks.is_(None))
_SPEC, _POLICY, _NETWORKS = (
    select(column).where(JobRow.id == bindparam("job"))
    for column in (JobRow.spec, JobRow.reach, JobRow.networks)
)
CHUNK_IS_OPEN = ChunkRow.state.in_((ChunkState.PENDING, ChunkState.RUNNING))
_IS_UNFINISHED = select(exists().where(ChunkRow.job_id == bindparam("job"), CHUNK_IS_OPEN))


@dataclass(frozen=True)
class Key:
    """Makes it safe to submit a job again, when the first answer may have been lost."""

    text: str
    request: str  # The digest of the job that came with it.

    @classmethod
    def of(cls, text: str, spec: JobSpec, fingerprint: str | None = None) -> "Key":
        """A client that has uploaded the job's files gives the `fingerprint` from before that."""
        return cls(text, fingerprint or spec.fingerprint())

    def holder(self, connection: Connection) -> str | None:
        """The id of the job that was submitted with this key, if there is one."""
        query = select(JobRow.id, JobRow.request_digest).where(JobRow.idempotency_key == self.text)
        first = connection.execute(query).first()
        if first is not None and first.request_digest != self.request:
            raise ConflictError(
                f"the idempotency key {quote(self.text)} belongs to job {first.id}, "
                "which differs from this one. Use a new key for a new job."
            )
        return None if first is None else str(first.id)


def create(
    database: Database,
    spec: JobSpec,
    document: str,
    *,
    queue: str | None,
    key: Key | None = None,
    files: dict[str, Any] | None = None,
    policy: AccessPolicy | None = None,
    roles: Mapping[str, str] | None = None,
) -> Job:
    """Store a checked job, whose `graph` is the digest of `document`."""
    with database.write() as connection:
        graphs.add(connection, str(spec.graph), document)
        job_id = add(
            connection, spec, queue=queue, key=key, files=files, policy=policy, roles=roles
        )
    return get(database, job_id)


def add(
    connection: Connection,
    spec: JobSpec,
    *,
    queue: str | None,
    key: Key | None = None,
    files: dict[str, Any] | None = None,
    policy: AccessPolicy | None = None,
    schedule: str | None = None,
    roles: Mapping[str, str] | None = None,
) -> str:
    """As `create`, within a transaction, for a graph that is stored. Returns the job's id."""
    if roles is None:
        roles = {output: role for output, role in spec.roles.items() if role}
    job_id = "".join(secrets.choice("abcdefghjkmnpqrstuvwxyz23456789") for _ in range(10))
    fields = spec.model_dump(mode="json", exclude_defaults=True)
    place = spec.export and spec.export.filled(job_id, spec.day).to
    models = dict.fromkeys(redacted(spec.networks[tag].model) for tag in sorted(spec.networks))
    project = scope() or project_in(schedule or "")
    maker = f"schedule:{shown_name(schedule)}" if schedule else actor_name()
    highest = (
        spec.priority if policy is None or policy.max_priority is None else policy.max_priority
    )
    row = {
        "id": job_id,
        "project": project,
        "created_by": maker,
        "idempotency_key": key and key.text,
        "request_digest": key and key.request,
        "name": spec.name or job_id,
        "state": JobState.QUEUED,
        "device": spec.device,
        "priority": min(spec.priority, highest),  # A schedule may be older than the limit.
        "queue": queue,
        "schedule": schedule,
        "day": spec.day,
        "model": storable(", ".join(models)) or None,
        "export_to": place,
        "export_turn": place and export_places.draw_turn(connection, place),
        "graph_digest": spec.graph,
        "files": files or None,
        "roles": dict(roles) or None,
        "reach": policy and policy.model_dump(),
        "spec": fields,
        "secrets": Secrets.ALL if url_secrets.may_have_secrets(fields) else None,
        "created_at": now(),
    }
    connection.execute(_ADD if key is None else insert_new(connection, JobRow), row)
    # Of two that race, the second's INSERT waits, and then does nothing.
    if key is not None and (first := key.holder(connection) or job_id) != job_id:
        return first
    audit.note(connection, "submit", "job", job_id, project=project, actor=maker)
    metadata.index(connection, job_id, spec.metadata)
    holder = Holder(HolderKind.JOB, job_id)
    references.add(connection, ((holder, blob) for blob in references.in_spec(fields, files)))
    return job_id


def get(database: Database, job_id: str) -> Job:
    row = None
    if job_id.isascii() and job_id.isalnum():
        with database.read() as connection:
            row = connection.execute(_ONE, {"job": job_id}).first()
    if row is None:
        raise NotFoundError(f"there is no job {quote(job_id)}")
    return _told_of_the_disk(database, [_record(row)])[0]


def spec_of(database: Database, job_id: str) -> JobSpec:
    with database.read() as connection:
        spec = connection.execute(_SPEC, {"job": job_id}).scalar_one()
    return JobSpec.parse(spec)


def policy_of(database: Database, job_id: str) -> AccessPolicy | None:
    with database.read() as connection:
        policy = connection.scalar(_POLICY, {"job": job_id})
    return None if policy is None else AccessPolicy.model_validate(policy)


def latest(database: Database, limit: int, only: JobFilter | None = None) -> list[Job]:
    """Newest first. The id breaks ties, so that pages neither miss nor repeat a job."""
    query = _REPORT.order_by(JobRow.created_at.desc(), JobRow.id.desc()).limit(limit)
    with database.read() as connection:
        rows = connection.execute(query.where(*_conditions(connection, only or JobFilter())))
        found = [_record(row) for row in rows]
    return _told_of_the_disk(database, found)


def _told_of_the_disk(database: Database, found: list[Job]) -> list[Job]:
    """A full disk comes before any other reason to wait, and could not store its own notice."""
    if all(job.state.ended for job in found) or not (shortage := database.shortage()):
        return found
    paused = {"notice": f"paused: {shortage}"}
    return [job if job.state.ended else job.model_copy(update=paused) for job in found]


def _conditions(connection: Connection, only: JobFilter) -> Iterator[ColumnElement[bool]]:
    if only.id is not None:
        yield JobRow.id.startswith(only.id, autoescape=True)
    if only.state:
        yield JobRow.state.in_(set(only.state))
    if only.name is not None:
        yield JobRow.name == only.name
    if only.name_contains:  # SQLite's LIKE would ignore the case of ASCII letters alone.
        yield JobRow.name.regexp_match(f"(?i){re.escape(storable(only.name_contains))}")
    if only.device is not None:
        yield JobRow.device == only.device.lower()
    if only.schedule is not None:
        yield JobRow.schedule == only.schedule
    yield from map(metadata.has, only.metadata)
    if only.since:
        yield JobRow.created_at >= only.since
    if only.until:
        yield JobRow.created_at < only.until
    if only.before is not None:
        created = connection.scalar(select(JobRow.created_at).where(JobRow.id == only.before))
        if created is None:
            raise UsageError(
                f"before: there is no job {quote(only.before)}. If it was deleted, give the last "
                "listed job that was not."
            )
        yield JobRow.created_at <= created
        yield (JobRow.created_at < created) | (JobRow.id < only.before)


def _record(row: Any) -> Job:
    return Job(
        id=row.id,
        name=row.name,
        state=row.state,
        error=row.error,
        notice=_notice(row),
        warnings=row.spec.get("warnings", []),
        priority=row.priority,
        device=row.device,
        local=row.queue is None,
        project=row.project,
        created_by=row.created_by,
        schedule=row.schedule and shown_name(row.schedule),
        day=row.day,
        task=row.spec.get("task"),
        model=row.model,
        exported=_export(row) if row.export_to else None,
        metadata=row.spec.get("metadata", {}),
        graph=row.graph_digest,
        networks=row.networks or {},
        roles=row.roles or {},
        counts=Counts.model_validate(row, from_attributes=True),
        timings=row.timings or [],
        progress=min(round(row.work_done / row.sources, 9), 1) if row.sources else int(row.listed),
        listed=row.listed,
        created_at=row.created_at,
        started_at=row.started_at,
        finished_at=row.finished_at,
        seconds=_seconds(row),
    )


def _seconds(row: Any) -> float | None:
    earlier = max(float(row.earlier_seconds), 0)
    if row.started_at is None:
        return earlier or None
    return earlier + max(float(((row.finished_at or now()) - row.started_at).total_seconds()), 0)


def _export(row: Any) -> Export:
    return Export(
        to=row.export_to,
        state=row.export_state or ("waiting" if row.state in ACTIVE else "skipped"),
        attempts=row.export_attempts,
        error=row.export_error,
        delivered_at=row.exported_at,
    )


def _notice(row: Any) -> str | None:
    if row.state in ACTIVE and row.export_state:
        return row.export_error and f"not delivered yet: {row.export_error}"
    if row.state in ACTIVE and row.queue is not None and row.all_drained:
        return f"every {row.device} worker is drained. To go on: skerry workers resume NAME"
    if row.state in ACTIVE and row.queue is not None and row.all_drained is None:
        return f"no {row.device} worker is alive. Start one: skerry worker --device {row.device}"
    if row.state in ACTIVE and row.queue is not None:
        return row.notice or beat_notice(row.beat_silence)
    return row.notice if row.state in ACTIVE else None


def lock_active(connection: Connection, job_id: str) -> Any:
    """The job's row, locked until the transaction ends; None if the job has ended."""
    return connection.execute(_LOCKED, {"job": job_id}).first()


def change(connection: Connection, job_id: str, **values: Any) -> None:
    update_one(connection, _CHANGE, {"job": job_id}, values)


def move(
    connection: Connection,
    job_id: str,
    state: JobState,
    *only_if: ColumnElement[bool],
    after: tuple[JobState, ...] | None = None,
    **more: Any,
) -> bool:
    """Change a job's state, if the transition is allowed from where the job is now.

    `after` stands in for the table's states where a late delivery mends a failed job.
    """
    moment: dict[str, Any] = {"finished_at" if state.ended else "started_at": now()}
    if state == JobState.QUEUED:
        moment = {"started_at": None, "finished_at": None}
        moment["earlier_seconds"] = JobRow.earlier_seconds + _RAN
        more["secrets"] = Secrets.ALL  # What was kept for a retry is looked at anew after it.
        more |= {"export_attempts": 0, "export_error": None, "exported_at": None}
    if state not in (JobState.RUNNING, JobState.SUCCEEDED):
        more = {"export_state": None, "export_due": None} | more
    allowed = JobRow.state.in_(after or TRANSITIONS[state])
    moved = connection.execute(
        update(JobRow)
        .where(JobRow.id == job_id, allowed, ~JobRow.deleted, *only_if)
        .values(state=state, **moment, **more)
    )
    if moved.rowcount == 1 and state.ended:
        _note_end(connection, job_id)
    if moved.rowcount == 1 and state != JobState.RUNNING:
        runs.follow_job(connection, job_id)
    return moved.rowcount == 1


def _note_end(connection: Connection, job_id: str) -> None:
    job = connection.execute(_ONE, {"job": job_id}).one()
    if job.queue is not None and job.spec.get("webhook"):
        deliveries.add(connection, job_id, f"job.{job.state}", _record(job))
    url_secrets.forget_inputs(connection, job)
    counters.add(connection, job, {(counters.JOBS_ENDED, job.state): 1})
    fields = {name: getattr(job, name) for name in ("state", "ok", "failed", "reused", "error")}
    fields["job"] = job_id
    after_commit(connection, lambda: log.info("job ended", extra=fields))
    if job.queue is not None:
        after_commit(connection, lambda: endings.tell(job_id, "webhook" in job.spec))


def finish_if_done(connection: Connection, job_id: str) -> None:
    """The one place where a job that has run out of work gets its outcome."""
    if connection.scalar(_IS_UNFINISHED, {"job": job_id}):
        return
    done = JobRow.listed.is_(True), ~exists().where(ChunkRow.job_id == job_id, CHUNK_IS_OPEN)
    if (job := lock_active(connection, job_id)) is None:
        return
    if job.failed and not job.ok:
        error = f"every item failed. To see why: skerry results {job_id} --failed"
        move(connection, job_id, JobState.FAILED, *done, error=error)
    elif _is_delivered(connection, job):  # Its delivery ends it: see `exports`.
        waiting = update(JobRow).where(JobRow.id == job_id, JobRow.export_state.is_(None), *done)
        connection.execute(waiting.values(export_state="pending", export_due=Clock()))
    else:
        move(connection, job_id, JobState.SUCCEEDED, *done)


def _is_delivered(connection: Connection, job: Any) -> bool:
    return bool(job.export_to) and (job.schedule is None or runs.is_answer(connection, job))


def end(database: Database, job_id: str, state: JobState, error: str | None = None) -> bool:
    """End a job early. Of several workers that find the same error, only the first is heard."""
    database.make_room()
    with database.write() as connection:
        return move(connection, job_id, state, error=error and storable(error))


def fix_networks(database: Database, job_id: str, networks: dict[str, Any]) -> dict[str, Any]:
    """Propose the backends and precisions for a whole job. Returns the proposal that came first."""
    with database.write(outlasts_machine=False) as connection:
        connection.execute(_PROPOSE, {"job": job_id, "networks": networks})
        return connection.scalar(_NETWORKS, {"job": job_id}) or {}
