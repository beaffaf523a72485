"""Refuses, before a job runs, an `export` that could not be delivered after it."""

import os
from collections.abc import Mapping
from datetime import date
from itertools import takewhile

from skerry.access.policy import AccessPolicy, confined, require_export
from skerry.access.urls import USUAL_NAMES, is_remote, redacted, scheme_of
from skerry.errors import JobError, UsageError
from skerry.schema.date_templates import days, expand, is_dated
from skerry.schema.export_formats import Destination
from skerry.schema.job import JobSpec
from skerry.schema.own_files import refuse_own_files
from skerry.schema.path_fields import FIELD, fields_in
from skerry.storage.db.database import now
from skerry.worker.interface.inputs import is_manifest, path_of
from skerry.worker.interface.local_files import glob_matches, is_excluded, is_glob, protect_file

_ANY_ID = "0" * 10


def check_export(
    spec: JobSpec, roles: Mapping[str, str], policy: AccessPolicy | None, *, scheduled: bool = False
) -> None:
    """`spec` has its inputs, with their templates if it is `scheduled`."""
    if (export := spec.export) is None:
        return
    if scheduled and _mixes_days(spec, export.to):
        raise JobError(
            "export.to: one day would replace another. Add the day, as in "
            f"{export.to}/day={{date}}/"
        )
    day = now().date() if scheduled else spec.day
    destination = Destination.partition(export.filled(_ANY_ID, day).to, export.format)
    require_export(str(destination.path), policy)
    try:
        destination.format.check(roles)
        export.filter().check_roles(roles, "the job")
        _check_columns(spec, list(export.where))
        _refuse_among_inputs(destination, spec, day)
        if path := destination.local:
            refuse_own_files(path)
            with confined(policy):
                protect_file(path, spec)
        destination.check()
    except UsageError as error:
        raise JobError(f"export: {error}") from None


def _mixes_days(spec: JobSpec, to: str) -> bool:
    """Whether two days of other inputs share a place, as they do in `{date:%Y-%m}`."""
    if "{job}" in to:
        return False
    dated = [each for each in spec.inputs if is_dated([each])][:20]
    inputs_at: dict[object, object] = {}
    for day in days(date(2027, 1, 1), date(2028, 12, 31)):
        inputs = expand(dated, day, day)
        if inputs_at.setdefault(expand([to], day, day), inputs) != inputs:
            return True
    return False


def _check_columns(spec: JobSpec, names: list[str]) -> None:
    """What a manifest, a shard or another job holds shows only once it is listed."""
    is_open = spec.from_jobs or any(
        is_manifest(i) or ".tar" in i or "://" in i for i in spec.inputs
    )
    for name in () if is_open else names:
        if name not in fields_in(spec.inputs):
            raise UsageError(f"where: no input has the field {{{name}}}")


def _refuse_among_inputs(destination: Destination, spec: JobSpec, day: date | None) -> None:
    out = _parts(str(destination.path))
    for written in spec.inputs:
        pattern = _parts(expand([written], day, day)[0] if day else written)
        # Any folder that is made where a field or `**` stands would be taken for an input's.
        fixed = list(takewhile(lambda part: part != "**" and not FIELD.fullmatch(part), pattern))
        if "**" in pattern and "." in pattern[-1] and not destination.format.media_suffix:
            fixed = fixed if glob_matches(pattern[-1], out[-1]) else pattern
        if not all(map(_matches, fixed, out)):
            continue
        if len(fixed) > len(out) and destination.is_folder:
            raise UsageError(
                f"cannot write {destination.path}: it holds the input {redacted(written)}, and "
                "would be replaced whole. Name a folder of its own"
            )
        root = len(list(takewhile(lambda part: not is_glob(part), fixed)))
        if len(fixed) <= len(out) and not is_excluded(spec, out[root:]):
            raise UsageError(
                f"cannot write {destination.path}: it lies among the job's inputs, "
                f"{redacted(written)}. Name a place outside them"
            )


def _matches(pattern: str, name: str) -> bool:
    return pattern == name or (is_glob(pattern) and glob_matches(pattern, name))


def _parts(location: str) -> list[str]:
    if not is_remote(location):
        return os.path.realpath(path_of(location)).split("/")
    scheme = scheme_of(location) or ""
    return [USUAL_NAMES.get(scheme, scheme), *location.partition("://")[2].rstrip("/").split("/")]
