"""Sends the files that a change of a schedule names, where the service does not see them."""

from typing import Any

from skerry.client.connection import Connection
from skerry.client.uploading import for_service
from skerry.schema.job import JobSpec, file_of

_MAIN = "model"  # Stands for the tag of a task's model.


def changes_for_service(connection: Connection, job: dict[str, Any]) -> dict[str, Any]:
    """The keys of a job, whose paths are absolute, with uploads in place of such files."""
    networks, values = (
        found if isinstance(found := job.get(key), dict) else {} for key in ("networks", "values")
    )
    networks = {t: {"model": n} if isinstance(n, str) else n for t, n in networks.items()}
    models = {f"{_MAIN}.{t}": n.get("model") for t, n in networks.items() if isinstance(n, dict)}
    models = {tag: model for tag, model in (models | {_MAIN: job.get("model")}).items() if model}
    files = {name: value for name, value in values.items() if file_of(value)}
    if not (models or files):
        return job
    only_files = JobSpec.parse({"graph": "sha256:", "networks": models, "values": files})
    sent = for_service(connection, only_files, inputs=False)
    job = job | ({"values": values | sent["values"]} if files else {})
    for key, network in sent.get("networks", {}).items():
        if tag := key.partition(".")[2]:
            job["networks"] = networks = networks | {tag: networks[tag] | network}
        else:
            job["model"] = network["model"]
    return job
