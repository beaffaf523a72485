"""Carries a queued job's models, and the files of its `values`, to workers through the database."""

import hashlib
import json
from pathlib import Path

from skerry.errors import JobError, ModelError, UnavailableError, cause
from skerry.spec import JobSpec, file_of
from skerry.storage import files
from skerry.storage.database import Database
from skerry.storage.files import JobFiles
from skerry.worker.backends.inference.model_files import file_digest, weight_files


def send(database: Database, spec: JobSpec, value_files: dict[str, str]) -> JobFiles:
    """Store the files. Workers fetch a model with a URL from that URL."""
    wanted = [(f"values.{name}", file, False) for name, file in value_files.items()]
    wanted += [(f"networks.{tag}.model", net.model, True) for tag, net in spec.networks.items()]
    sent = {}
    for field, given, is_model in wanted:
        if is_model and "://" in given:
            continue
        path = Path(given)
        try:
            names = [path.name, *(weight_files(path) if is_model else ())]
            sent[given] = {name: files.store(database, path.parent / name) for name in names}
        except OSError as error:
            unread = error.filename or path
            raise JobError(f"{field}: cannot read {unread}: {cause(error)}") from None
        except ModelError as error:
            raise JobError(f"{field}: {error}") from None
    return sent


def receive(database: Database, job_id: str, cache: Path | None) -> dict[str, str]:
    """For each path that travelled with a job, that of a verified copy on this machine."""
    copies = {}
    for given, parts in files.of_job(database, job_id).items():
        if cache is None:
            raise UnavailableError(f"cannot keep a copy of {given}: SKERRY_HOME is not writable")
        folder = cache / "files" / hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
        for name, digest in parts.items():
            path = folder / name
            try:
                if not path.is_file() or file_digest(path) != digest:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    files.fetch(database, digest, path)
            except OSError as error:
                raise UnavailableError(f"cannot write {path}: {cause(error)}") from None
        copies[given] = str(folder / Path(given).name)
    return copies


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
