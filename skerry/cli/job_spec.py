"""The job that a command line describes."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from skerry.cli.options import JobChanges
from skerry.cli.readers import open_datasets
from skerry.errors import UsageError

if TYPE_CHECKING:
    from skerry.schema.job import JobSpec
    from skerry.schema.schedules import Schedule
    from skerry.worker.graph.ir.graph import IR


def describe_job(
    job: str,
    inputs: list[str] | None = None,
    changes: JobChanges = JobChanges(),  # noqa: B008 - it is immutable
    *,
    force: bool = False,
) -> "JobSpec":
    """A task or the job in a file, with the command line's changes."""
    from skerry.schema.job import JobSpec
    from skerry.tasks.registry import task_named

    spec = JobSpec(task=task) if (task := task_named(job)) else JobSpec.load(Path(job))
    fields = spec.model_dump(exclude={"networks"})
    keys = {"inputs": inputs, "device": changes.device, "force": force, "decode": changes.decode}
    fields |= {key: value for key, value in keys.items() if value}
    if inputs:
        fields["from_jobs"] = ()
    if changes.every is not None or changes.fps is not None:
        fields["video"] |= {"every": changes.every, "fps": changes.fps, "keyframes": False}
    if (changes.model is not None or changes.sets) and not spec.task:
        raise UsageError(
            f"--model and --set go with a task, and {job} has a graph. Give a graph its models "
            "with --net TAG=MODEL"
        )
    fields["model"] = spec.model if changes.model is None else changes.model
    fields["options"] |= dict(map(_option, changes.sets or ()))
    fields["networks"] = _networks(spec, changes, fields)
    return JobSpec.parse(fields, "command line").anchored(Path.cwd())


def changed_keys(
    schedule: "Schedule", inputs: list[str] | None, changes: JobChanges
) -> dict[str, Any]:
    """The keys of a schedule's job that the command line changes."""
    if (changes.model is not None or changes.sets) and not schedule.task:
        raise UsageError(
            f"--model and --set go with a task, and {schedule.name} has a graph. Give a graph "
            "its models with --net TAG=MODEL"
        )
    tags = list(schedule.models)
    if schedule.task:
        from skerry.tasks.registry import find_task

        tags = list(find_task(schedule.task).tags)
    flags = {"backend": changes.backend, "precision": changes.precision}
    for_every_network = {key: value for key, value in flags.items() if value}
    networks = dict.fromkeys(tags if for_every_network else (), for_every_network)
    for tag, model in map(_net, changes.net or ()):
        networks[tag] = for_every_network | {"model": model}
    keys = {"inputs": inputs, "device": changes.device, "decode": changes.decode}
    keys |= {"model": changes.model}
    merged: dict[str, Any] = {
        "networks": networks,
        "options": dict(map(_option, changes.sets or ())),
    }
    if changes.every is not None or changes.fps is not None:
        merged["video"] = {"every": changes.every, "fps": changes.fps, "keyframes": False}
    return {key: value for key, value in (keys | merged).items() if value}


def _net(text: str) -> tuple[str, str]:
    tag, _, model = text.partition("=")
    if not (tag and model):
        raise UsageError(f"--net takes TAG=MODEL, as in classifier=resnet18.onnx; got {text}")
    return tag, model


def on_jobs(
    spec: "JobSpec", ids: list[str] | None, *, has_inputs: bool, **conditions: Any
) -> "JobSpec":
    """The job as `--from-job` and its filters change it."""
    given = {key: value for key, value in conditions.items() if value not in (None, [], ())}
    if not ids:
        for key in given:
            raise UsageError(f"--{key.replace('_', '-')} chooses among the items of --from-job")
        return spec
    if has_inputs:
        raise UsageError("give either --from-job, or inputs or --dataset")
    from skerry._internal.validation import validated
    from skerry.schema.selections import JobInput

    chained = tuple(validated(JobInput, {"job": each, **given}) for each in ids)
    return spec.model_copy(update={"inputs": (), "from_jobs": chained})


def _option(text: str) -> tuple[str, Any]:
    """The task parses the value, since it knows the type. No value means the default."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise UsageError(f"--set takes KEY=VALUE, as in threshold=0.7; got {text}")
    if not value.startswith(("[", "{")):
        return key, value or None
    import yaml

    try:
        return key, yaml.load(value, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        raise UsageError(f'--set {key}: write a list as a,b or ["a", "b"]; got {value}') from None


def _networks(spec: "JobSpec", changes: JobChanges, fields: dict[str, Any]) -> dict[str, Any]:
    """What the command line names outranks the file, be it `model` or the first tag."""
    flags = {"backend": changes.backend, "precision": changes.precision}
    for_every_network = {key: value for key, value in flags.items() if value}
    is_here = not str(spec.graph).startswith("sha256:")  # Else only the service may have it.
    if not spec.task and is_here and (for_every_network or changes.net):
        from skerry.worker.graph.builder import with_bindings

        spec = with_bindings(spec, graph_of(spec))
    networks = {tag: each.model_dump(exclude_unset=True) for tag, each in spec.networks.items()}
    main = None
    if spec.task:
        from skerry.tasks.registry import find_task

        main, *others = find_task(spec.task).tags
        networks = {tag: {} for tag in (main, *others)} | networks
        if changes.model is not None:
            networks[main].pop("model", None)
    for tag, model in map(_net, changes.net or ()):
        networks.setdefault(tag, {})["model"] = model
        if tag == main and changes.model is None:
            fields["model"] = None
    return {tag: network | for_every_network for tag, network in networks.items()}


def graph_of(spec: "JobSpec") -> "IR":
    """That of a job whose task, if it has one, is resolved."""
    from skerry.worker.graph.builder import ir_of, load_graph
    from skerry.worker.graph.serde import json_format

    if isinstance(spec.graph, dict):
        return json_format.from_document(spec.graph)
    assert spec.graph is not None
    if not spec.graph.startswith("sha256:"):
        return ir_of(load_graph(spec.graph))
    from skerry.schema.settings import Settings
    from skerry.storage.blobs import graphs
    from skerry.storage.reader import LocalReader

    return ir_of(load_graph(graphs.document(LocalReader(Settings.load()).database, spec.graph)))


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
    job = job.model_copy(update={"day": wanted, "from_jobs": ()})
    return DatasetSpec.parse(name=name, inputs=listed, **patterns).applied_to(job)
