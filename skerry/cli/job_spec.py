"""The job that a command line describes."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from skerry.cli.options import JobChanges
from skerry.cli.readers import open_datasets
from skerry.errors import UsageError

if TYPE_CHECKING:
    from skerry.schema.job import JobSpec


def describe_job(
    path: Path,
    inputs: list[str] | None = None,
    changes: JobChanges = JobChanges(),  # noqa: B008 - it is immutable
    *,
    force: bool = False,
) -> "JobSpec":
    """The job in a file, with the command line's changes."""
    from skerry.schema.job import JobSpec

    fields = JobSpec.load(path).model_dump()
    keys = {"inputs": inputs, "device": changes.device, "force": force, "decode": changes.decode}
    fields |= {key: value for key, value in keys.items() if value}
    if changes.every is not None or changes.fps is not None:
        fields["video"] |= {"every": changes.every, "fps": changes.fps, "keyframes": False}
    networks: dict[str, dict[str, Any]] = fields["networks"]
    for net in changes.net or ():
        tag, _, model = net.partition("=")
        if not (tag and model):
            raise UsageError(f"--net takes TAG=MODEL, as in classifier=resnet18.onnx; got {net}")
        networks.setdefault(tag, {})["model"] = model
    for_every_network = {"backend": changes.backend, "precision": changes.precision}
    for network in networks.values():
        network |= {key: value for key, value in for_every_network.items() if value}
    return JobSpec.parse(fields, "command line").anchored(Path.cwd())


def check_dataset_flags(name: str | None, day: str | None, inputs: list[str] | None) -> None:
    if name is None and day is not None:
        raise UsageError("--day goes with --dataset")
    if name is not None and inputs:
        raise UsageError("give either inputs or --dataset")


def on_dataset(
    job: "JobSpec",
    name: str | None,
    day: str | None,
    inputs: list[str] | None,
    *,
    to_run: bool = True,
) -> "JobSpec":
    """The job as `--dataset` and `--day` change it. Unless it is `to_run`, URLs may be cut."""
    check_dataset_flags(name, day, inputs)
    if name is None:
        return job
    from skerry.access.urls import is_remote
    from skerry.schema.date_templates import expand, is_dated
    from skerry.schema.schedules import DatasetSpec, RunRequest

    found, wanted = open_datasets().get(name), RunRequest.parse(day=day).day
    if wanted is None and is_dated(found.inputs):
        raise UsageError(f"the dataset {name} has a {{date}}, so say --day YYYY-MM-DD")
    if to_run and any(is_remote(each) and each.endswith("?...") for each in found.inputs):
        raise UsageError(f"the dataset {name} has a URL with a secret, which only the service gets")
    listed = expand(found.inputs, wanted, wanted) if wanted else found.inputs
    patterns = {"include": found.include, "exclude": found.exclude}
    return DatasetSpec.parse(name=name, inputs=listed, **patterns).applied_to(job)
