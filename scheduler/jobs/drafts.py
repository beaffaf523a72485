"""A job before it is submitted: a trial of it, its text, and an earlier job to start from."""

import json
import shlex
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from typing import Any

import yaml

from skerry.access.policy import AccessPolicy, confined
from skerry.access.url_secrets import hide_in_data
from skerry.access.urls import redacted
from skerry.errors import JobError, UsageError
from skerry.scheduler.jobs.submission import check_access
from skerry.schema.date_templates import expand, is_dated
from skerry.schema.job import JobSpec
from skerry.storage.db.database import Database, now
from skerry.storage.jobs import jobs, url_secrets
from skerry.tasks.registry import find_task
from skerry.worker.interface.inputs import Found, are_images, check_inputs, list_inputs

TRIAL_SECONDS, TRIAL_FPS = 3, 2  # Of each video.
_LOOKED_AT = 2000  # Entries, among which a few sources are sought.
_DAYS_BACK = 31  # Among which a day with files is sought.
# What Skerry has added to a stored job, and what must not happen twice unasked.
_NOT_REPEATED = {"graph", "resolved", "warnings", "networks", "day", "force", "webhook", "export"}
_FLAGS = ("model", "device", "decode")


def first_sources(spec: JobSpec, policy: AccessPolicy | None) -> Iterator[str]:
    """Each once, as the job would list them. A `{date}` is the latest day that has files."""
    check_access(spec.model_copy(update={"networks": {}}), policy)
    with confined(policy):
        inputs = tuple(_latest(spec, each) if is_dated([each]) else each for each in spec.inputs)
        spec = spec.model_copy(update={"inputs": inputs})
        check_inputs(spec)
        entries = islice(list_inputs(spec), _LOOKED_AT)
        found = dict.fromkeys(each.source for each in entries if isinstance(each, Found))
    if not found:
        raise JobError(f"inputs: there is no image or video among the first {_LOOKED_AT:,} files")
    return iter(found)


def _latest(spec: JobSpec, dated: str) -> str:
    tomorrow = now().date() + timedelta(1)  # It is today somewhere.
    for location in reversed(expand([dated], tomorrow - timedelta(_DAYS_BACK), tomorrow)):
        with suppress(JobError):
            check_inputs(spec.model_copy(update={"inputs": (location,)}))
            return location
    raise JobError(
        f"inputs: found no media in {redacted(dated)} for the last {_DAYS_BACK} days. "
        "For now, write an earlier day in place of the date"
    )


def trial_of(spec: JobSpec, policy: AccessPolicy | None, sources: int) -> JobSpec:
    """The job on its first sources and the start of each video. It delivers and calls nothing."""
    video, end = spec.video, (spec.video.start or 0) + TRIAL_SECONDS
    shorter: dict[str, float] = {"end": min(end, video.end or end)}
    if not (video.every or video.fps or video.keyframes):
        shorter["fps"] = TRIAL_FPS
    inputs = tuple(islice(first_sources(spec, policy), sources))
    changes = {
        "name": f"{spec.name or spec.task or 'job'} (trial)",
        "inputs": inputs,
        "video": video if are_images(inputs) else video.model_copy(update=shorter),
    }
    return spec.model_copy(update=changes | {"export": None, "webhook": None, "from_jobs": ()})


def of_job(database: Database, job_id: str) -> dict[str, Any]:
    """The keys of a job that named a task, to change and submit again. URLs lose their secrets."""
    spec = jobs.spec_of(database, jobs.get(database, job_id).id)
    if spec.task is None:
        raise UsageError(f"job {job_id} has a graph of its own, and names no task")
    keys = spec.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_REPEATED)
    first, *others = find_task(spec.task).tags
    chosen = {first: {"precision", "backend"}}
    chosen |= {tag: {"model", "precision", "backend"} for tag in others}
    networks = {
        tag: given
        for tag, network in spec.networks.items()
        if (given := network.model_dump(include=chosen.get(tag, set()), exclude_defaults=True))
    }
    keys |= {"networks": networks} if networks else {}
    hidden: dict[str, Any] = hide_in_data(keys, url_secrets.key(database))
    return hidden


def job_file(keys: dict[str, Any]) -> str:
    return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True, default_flow_style=None)


def command(keys: dict[str, Any], schedule: dict[str, Any] | None) -> str:
    """It names `job.yaml` if flags cannot say all of the job. A name is left to the default."""
    start = ["schedule", "add", schedule["name"]] if schedule else ["submit"]
    settings = [(f"--{key.replace('_', '-')}", value) for key, value in (schedule or {}).items()]
    flags = [(flag, value) for flag, value in settings if flag != "--name"]
    rest = {key: value for key, value in keys.items() if key not in ("name", "task", "inputs")}
    flags += [(f"--{key}", rest.pop(key)) for key in _FLAGS if key in rest]
    flags += [("--set", f"{key}={_as_set(v)}") for key, v in rest.pop("options", {}).items()]
    if list(rest.get("video", ())) == ["fps"]:
        flags.append(("--fps", rest.pop("video")["fps"]))
    if rest or "task" not in keys:
        job, flags = ["job.yaml"], [(flag, value) for flag, value in settings if flag != "--name"]
    else:
        job = [keys["task"], *keys.get("inputs", ())]
    return shlex.join(["skerry", *start, *job, *(str(word) for flag in flags for word in flag)])


def _as_set(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
