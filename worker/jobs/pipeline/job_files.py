"""Carries a queued job's models, and the files of its `values`, to workers through the database."""

import hashlib
import json
import re
from pathlib import Path

from skerry._internal import caches
from skerry._internal.validation import quote
from skerry.access.policy import confined, current_policy, require
from skerry.errors import JobError, MediaError, ModelError, UnavailableError, cause
from skerry.schema.job import JobSpec, file_of
from skerry.schema.uploads import DIGEST, is_upload
from skerry.storage.blobs import files, uploads
from skerry.storage.blobs.files import JobFiles
from skerry.storage.db.database import Database
from skerry.worker.media.sources.fetching import open_upload
from skerry.worker.models.files import (
    file_digest,
    is_exported_program,
    weight_files,
)
from skerry.worker.models.resolving import source_files

# What the file of an uploaded model is called. None of its weights has either name.
ONNX_NAME, IR_NAME = "model.onnx", "model.xml"


def send(database: Database, spec: JobSpec, value_files: dict[str, str]) -> JobFiles:
    """Store the files. The first worker fetches a model with a URL."""
    wanted = [(f"values.{name}", file, False) for name, file in value_files.items()]
    wanted += [(f"networks.{tag}.model", net.model, True) for tag, net in spec.networks.items()]
    sent = {}
    for field, given, is_model in wanted:
        if is_model and "://" in given:
            continue
        path = Path(given)
        try:
            if is_upload(given):  # Workers read it where it is.
                open_upload(given).close()
                continue
            if given.startswith("sha256:"):
                sent[given] = _registered(database, given)
                continue
            if is_model and path.is_dir():  # It lists only what the policy allows.
                sources = source_files(given).items()
                sent[given] = {name: files.store(database, file) for name, file in sources}
                continue
            names = [path.name, *(weight_files(path) if is_model else ())]
            policy = current_policy()
            is_program = is_model and is_exported_program(given)
            with confined(policy.for_code() if policy and is_program else policy):
                for name in names:
                    require(field, str(path.parent / name))
                sent[given] = {name: files.store(database, path.parent / name) for name in names}
        except OSError as error:
            unread = error.filename or path
            raise JobError(f"{field}: cannot read {unread}: {cause(error)}") from None
        except (MediaError, ModelError) as error:
            raise JobError(f"{field}: {error}") from None
    return sent


def _registered(database: Database, digest: str) -> dict[str, str]:
    if not (re.fullmatch(DIGEST, digest) and (parts := uploads.keep_model(database, digest))):
        raise ModelError(f"there is no model {quote(digest)}. Send it to POST /v1/models")
    return parts


def receive(database: Database, job_id: str, cache: Path | None) -> dict[str, str]:
    """For each path that travelled with a job, that of a verified copy on this machine."""
    copies = {}
    for given, parts in files.of_job(database, job_id).items():
        folder = copy_here(database, given, parts, cache)
        uploaded = IR_NAME if IR_NAME in parts else ONNX_NAME
        name = uploaded if given.startswith("sha256:") else Path(given).name
        copies[given] = str(folder / name if name in parts else folder)  # Or it was a folder.
    return copies


def copy_here(database: Database, given: str, parts: dict[str, str], cache: Path | None) -> Path:
    """The folder on this machine that has a verified copy of each stored file, by name."""
    if cache is None:
        raise UnavailableError(f"cannot keep a copy of {given}: SKERRY_HOME is not writable")
    folder = cache / "files" / hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
    caches.use(folder)
    for name, digest in parts.items():
        path = folder / name
        try:
            if not path.is_file() or file_digest(path) != digest:
                path.parent.mkdir(parents=True, exist_ok=True)
                files.fetch(database, digest, path)
        except OSError as error:
            raise UnavailableError(f"cannot write {path}: {cause(error)}") from None
    return folder


def with_copies(spec: JobSpec, copies: dict[str, str]) -> JobSpec:
    networks = {
        tag: network.model_copy(update={"model": copies.get(network.model, network.model)})
        for tag, network in spec.networks.items()
    }
    values = {
        name: {"file": copies[file]} if (file := file_of(value)) and file in copies else value
        for name, value in spec.values.items()
    }
    return spec.model_copy(update={"networks": networks, "values": values})
