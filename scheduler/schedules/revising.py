"""Checks a schedule's next revision: a new job, some changes, or a way back."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skerry._internal.validation import suggest
from skerry.access.policy import AccessPolicy, confined
from skerry.access.urls import redacted
from skerry.errors import JobError, NotFoundError, UsageError
from skerry.scheduler.jobs import submission
from skerry.scheduler.jobs.export_checks import check_export
from skerry.scheduler.schedules.firing import whole_job
from skerry.scheduler.schedules.revision_history import BESIDE_THE_RESULTS
from skerry.schema.job import JobSpec
from skerry.schema.path_fields import fields_in
from skerry.schema.schedules import DatasetSpec, ScheduleChanges, ScheduleSpec
from skerry.storage.blobs import uploads
from skerry.storage.blobs.files import JobFiles
from skerry.storage.db.database import Database, now
from skerry.storage.schedules import datasets, schedules
from skerry.storage.schedules.schedules import Checked
from skerry.storage.tables.encoding import storable
from skerry.worker.interface.inputs import check_future_inputs, is_manifest

_ON_THE_HUB = re.compile(r"(hf://[^/@]+/[^/@]+)(@[0-9a-f]{40})?((?:/.*)?)")
_OF_AFTER = {"after": None, "label": (), "min_score": None, "where": ()}


def added(database: Database, spec: ScheduleSpec, old: Any, policy: AccessPolicy | None) -> Checked:
    """What `spec` leaves out of its settings and inputs comes from the `old` row, if any."""
    with confined(policy):
        job = spec.job.anchored(Path.cwd())
    if old is not None:
        before = ScheduleSpec.parse(**old.spec)
        spec = _with_settings(before, spec.given(), has_inputs=bool(job.inputs))
        job = job.model_copy(update={"inputs": job.inputs or before.job.inputs})
    return _pinned(database, _with_job(spec, job), policy)


def changed(
    database: Database, last: Any, changes: ScheduleChanges, policy: AccessPolicy | None
) -> Checked:
    """`last` is the revision in force. No model or file that `changes` leaves out moves on."""
    before, files = ScheduleSpec.parse(**last.spec), last.files or {}
    with confined(policy):
        keys = changes.anchored(Path.cwd()).job
    spec = _with_settings(before, changes.given(), has_inputs=bool(keys.get("inputs")))
    reads_as_before = not keys and (spec.dataset, spec.after) == (before.dataset, before.after)
    if policy is None or reads_as_before:
        policy = _policy_of(last)
    asked = last.asked and _merged(last.asked, keys)
    if keys.keys() <= BESIDE_THE_RESULTS:
        spec = _with_job(spec, JobSpec.parse(_merged(last.spec["job"], keys)))
        if keys or changes.given().keys() & {"dataset", *_OF_AFTER}:
            bare: dict[str, Any] = {"networks": {}, "values": {}, "options": {}}  # Stored already.
            submission.check_access(spec.job.model_copy(update=bare), policy)
            _check_surroundings(database, spec, policy)
        return Checked(spec, None, files, policy, asked)
    job = JobSpec.parse(_for_a_new_model(asked or _merged(last.spec["job"], keys), keys))
    job = job if "model" in keys else _at_its_commit(job, before.job)
    job = job.model_copy(update={"inputs": job.inputs if "inputs" in keys else before.job.inputs})
    new = _pinned(database, _with_job(spec, job), policy)
    _refuse_drift(before.job, files, new, keys)
    return new


def restored(target: Any) -> Checked:
    spec, files = ScheduleSpec.parse(**target.spec), target.files or {}
    return Checked(spec, None, files, _policy_of(target), target.asked, target.number)


def check_inputs(spec: JobSpec | DatasetSpec) -> None:
    """A day's folder may come later, but a typing error above it should show now."""
    if missing := check_future_inputs(spec, now().date()):
        raise JobError(f"inputs: there is no {storable(str(missing))}. Correct it, or create it")


def _policy_of(revision: Any) -> AccessPolicy | None:
    if revision.confined and not revision.reach:
        raise UsageError("an older release stored no limits for it. First start the service once")
    return AccessPolicy(**revision.reach) if revision.reach else None


def _with_settings(
    before: ScheduleSpec, given: dict[str, Any], *, has_inputs: bool
) -> ScheduleSpec:
    """One kind of trigger, or of inputs, takes the place of the other."""
    gone: dict[str, Any] = {}
    if has_inputs or given.get("after"):
        gone["dataset"] = None
    if given.get("after"):
        gone["cron"] = None
    elif given.get("cron"):
        gone |= _OF_AFTER
    if "keep" in given and given["keep"] is None:
        gone["keep_strictly"] = False
    return before.model_copy(update=gone | given)


def _with_job(spec: ScheduleSpec, job: JobSpec) -> ScheduleSpec:
    if spec.dataset or spec.after:
        job = job.model_copy(update={"inputs": (), "from_jobs": ()})
    spec = ScheduleSpec.parse(**dict(spec) | {"job": job})
    spec.check_whole()
    return spec


def _merged(old: Any, new: Any) -> Any:
    """As a JSON merge patch."""
    if not isinstance(new, dict):
        return new
    merged = dict(old) if isinstance(old, dict) else {}
    merged |= {key: _merged(merged.get(key), value) for key, value in new.items()}
    return {key: value for key, value in merged.items() if key not in new or value is not None}


def _for_a_new_model(job: dict[str, Any], keys: dict[str, Any]) -> dict[str, Any]:
    """A task's model is named by `model` or by its first tag. The change outranks either."""
    if not isinstance(job.get("task"), str):
        return job
    from skerry.tasks.registry import find_task

    main = find_task(job["task"]).tags[0]
    if not isinstance(networks := job.get("networks", {}), dict):
        return job  # Its own check names that.
    if job.get("resolved"):  # A client resolved it, or it is older than revisions.
        if "model" not in keys and main not in _named_tags(keys):
            job = job | {"model": networks.get(main, {}).get("model", job.get("model"))}
        job = _merged(job, dict.fromkeys(("resolved", "warnings", "graph", "networks")))
        job["networks"] = keys.get("networks") or {}
    if "model" in keys:
        own = job.get("networks", {}).get(main)
        return _merged(job, {"networks": {main: {"model": None}}}) if own else job
    return _merged(job, {"model": None}) if main in _named_tags(keys) else job


def _at_its_commit(job: JobSpec, before: JobSpec) -> JobSpec:
    """A repository on the hub may have moved on since the schedule pinned it."""
    if named := _ON_THE_HUB.fullmatch(job.model or ""):
        for network in before.networks.values():
            if (pinned := _ON_THE_HUB.fullmatch(network.model)) and pinned[1] == named[1]:
                return job.model_copy(update={"model": f"{named[1]}{pinned[2] or ''}{named[3]}"})
    return job


def _named_tags(keys: dict[str, Any]) -> set[str]:
    networks = keys.get("networks")
    named = networks.items() if isinstance(networks, dict) else ()
    return {tag for tag, each in named if not isinstance(each, dict) or "model" in each}


def _refuse_drift(before: JobSpec, files: JobFiles, new: Checked, keys: dict[str, Any]) -> None:
    """Checking the changed job has read its models anew, and they must be those it had."""
    after = new.spec.job
    if {"model", "task", "graph"} & keys.keys() or (after.task and _named_tags(keys)):
        return
    for tag in (before.networks.keys() & after.networks.keys()) - _named_tags(keys):
        old, model = before.networks[tag].model, after.networks[tag].model
        if (old, files.get(old)) != (model, new.files.get(model)):
            option = "--model " if after.task else f"--net {tag}="
            raise JobError(
                f"the model {redacted(model)} is no longer the one that the schedule pinned. "
                f"Name the one that you want as well: {option}{redacted(old)}"
            )


def _pinned(database: Database, spec: ScheduleSpec, policy: AccessPolicy | None) -> Checked:
    job, asked = spec.job, None
    if job.task and not job.resolved:
        asked = job.model_dump(mode="json", exclude_defaults=True)
        # Here a default that the user wrote out outranks the model's own.
        asked["networks"] = {
            tag: each.model_dump(mode="json", exclude_unset=True)
            for tag, each in job.networks.items()
        }
    with confined(policy):
        check_inputs(_with_dataset(database, spec))
    bare = job.model_copy(update={"inputs": ()})
    pinned, document, files = submission.pin(database, bare, policy)
    spec = spec.model_copy(update={"job": pinned.model_copy(update={"inputs": job.inputs})})
    _check_surroundings(database, spec, policy, document)
    return Checked(spec, document, files, policy, asked)


def _with_dataset(database: Database, spec: ScheduleSpec) -> JobSpec:
    if spec.dataset is None:
        return spec.job
    with database.read() as connection:
        return DatasetSpec.parse(**datasets.find(connection, spec.dataset).spec).applied_to(
            spec.job
        )


def _check_surroundings(
    database: Database, spec: ScheduleSpec, policy: AccessPolicy | None, document: str | None = None
) -> None:
    """Its inputs, what it expects of them, and its destination."""
    job = _with_dataset(database, spec)
    if document is None:
        with confined(policy):
            check_inputs(job)
        roles = submission.roles_for(database, job)
    else:
        roles = submission.roles_of(database, document, job)
    uploads.keep_named(database, spec.job.inputs)
    if spec.after is not None:
        job = job.model_copy(update={"inputs": _upstream_inputs(database, spec)})
    _check_columns(job, "expect.each", filter(None, [job.expect.each if job.expect else None]))
    check_export(job, roles, policy, scheduled=True)


def _upstream_inputs(database: Database, spec: ScheduleSpec) -> tuple[str, ...]:
    """Checks what it selects, and returns the inputs at the start of the chain."""
    chain, after = list[JobSpec](), spec.after
    while after is not None and after != spec.name:  # Storing it refuses a circle.
        try:
            with database.read() as connection:
                row = schedules.find(connection, after)
        except NotFoundError as error:
            raise NotFoundError(f"after: {error}") from None
        chain.append(whole_job(row, ScheduleSpec.parse(**row.spec)))
        after = row.upstream
    if not chain:
        return ()
    only = spec.selection("upstream").filter()
    only.check_roles(submission.roles_for(database, chain[0]), f"the schedule {spec.after}")
    _check_columns(chain[-1], "where", only.wanted_columns)
    return chain[-1].inputs


def _check_columns(job: JobSpec, key: str, names: Iterable[str]) -> None:
    """What a manifest or a shard holds shows only once it is listed."""
    if not job.inputs or any(is_manifest(each) or ".tar" in each for each in job.inputs):
        return
    fields = fields_in(job.inputs)
    for name in names:
        if name not in fields:
            hint = suggest(name, fields) or f". Write it in a path, as in cams/{{{name}}}/{{date}}/"
            raise JobError(f"{key}: no input has the field {{{name}}}{hint}")
