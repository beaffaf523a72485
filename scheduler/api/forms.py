"""Reads a job from a form, as `curl -F task=detect -F file=@photo.jpg` and browsers send one."""

import hashlib
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException

from skerry._internal.validation import quote, validated
from skerry.errors import JobError, SkerryError, TooLargeError, UsageError
from skerry.scheduler.api.bodies import parse_json
from skerry.scheduler.api.resources import Resources
from skerry.schema.schedules import JobRequest
from skerry.schema.uploads import upload_source
from skerry.storage.blobs import uploads
from skerry.storage.blobs.upload_store import UploadStore

MOST_FILES, MOST_FIELDS, FIELD_BYTES = 100, 64, 1 << 20
_DOCUMENTS = ("job", "graph")  # A file in any other field is an input.
_PIECE_BYTES = 4 << 20


async def read_job(request: Request, resources: Resources) -> JobRequest:
    """Its files are stored as uploads, once its keys have been found sound."""
    try:
        form = await request.form(
            max_files=MOST_FILES, max_fields=MOST_FIELDS, max_part_size=FIELD_BYTES
        )
    except SkerryError:
        raise
    except (HTTPException, ValueError) as error:
        raise UsageError(f"cannot read the form: {getattr(error, 'detail', error)}") from None
    try:
        return await run_in_threadpool(_job_in, form, resources)
    finally:
        await form.close()


def _job_in(form: FormData, resources: Resources) -> JobRequest:
    keys: dict[str, Any] = {}
    files, inputs = [], []
    for name, value in sorted(form.multi_items(), key=lambda part: part[0] != "job"):
        if isinstance(value, UploadFile) and name not in _DOCUMENTS:
            files.append(_as_input(name, value))
        elif name == "job":
            if not isinstance(document := _value(name, value, resources), dict):
                raise JobError('job: must be a JSON object, such as {"task": "detect"}')
            keys |= document
        elif len(form.getlist(name)) > 1 and name not in ("inputs", "file"):
            raise JobError(f"the form has the field {quote(name)} twice")
        elif name == "inputs":
            given = _value(name, value, resources)
            inputs += given if isinstance(given, list) else [given]
        elif name == "file":
            raise JobError("file: is text, and not a file. With curl, write -F file=@photo.jpg")
        else:
            _put(keys, name, _value(name, value, resources))
    own = keys.get("inputs", [])
    inputs = [*(own if isinstance(own, list) else [own]), *inputs]
    digests = [f"sha256:{hashlib.file_digest(each.file, 'sha256').hexdigest()}" for each in files]  # type: ignore[call-overload]
    inputs += map(upload_source, digests, (str(each.filename) for each in files))
    try:
        job = validated(JobRequest, keys | {"inputs": inputs})
    except UsageError as error:
        raise JobError(str(error)) from None
    for each, digest in zip(files, digests, strict=True):
        _store(each, digest, resources)
    return job


def _as_input(field: str, file: UploadFile) -> UploadFile:
    if field == "model":
        raise JobError("model: send the file to POST /v1/models, and give its digest here")
    name = file.filename or ""
    if not name or len(name) > 4096 or "\0" in name or name.endswith("/"):
        raise UsageError(
            f"the file in the form's field {quote(field)} has no name that a row could have"
        )
    return file


def _value(name: str, value: str | UploadFile, resources: Resources) -> Any:
    """An object or a list is JSON. Other text is read by the type of its key."""
    if isinstance(value, UploadFile):
        if (value.size or 0) > resources.settings.max_body_mb * 2**20:
            raise TooLargeError(f"{name}: is larger than the service's SKERRY_MAX_BODY_MB allows")
        return parse_json(value.file.read(), f"the form's file {quote(name)}")
    if name != "name" and value.lstrip().startswith(("{", "[")):
        return parse_json(value.encode(), f"the form's field {quote(name)}")
    return value


def _put(keys: dict[str, Any], name: str, value: Any) -> None:
    """`options.only` is the key `only` in `options`."""
    outer, dot, inner = name.partition(".")
    if not dot:
        keys[name] = value
    elif isinstance(within := keys.setdefault(outer, {}), dict):
        within[inner] = value
    else:
        raise JobError(f"the form has both {quote(outer)} and {quote(name)}")


def _store(file: UploadFile, digest: str, resources: Resources) -> None:
    store = UploadStore(resources.artifacts)
    draft = Path(store.drafts, f"{secrets.token_hex(8)}.part")
    draft.parent.mkdir(parents=True, exist_ok=True)
    file.file.seek(0)
    try:
        with draft.open("xb") as copy:
            while piece := file.file.read(_PIECE_BYTES):
                resources.database.require_room(draft.parent)
                copy.write(piece)
        uploads.add_media(resources.database, store, draft, digest, job_follows=True)
    finally:
        with suppress(OSError):
            draft.unlink()
