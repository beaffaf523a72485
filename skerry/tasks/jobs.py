"""Turns a job that names a task into one with an ordinary graph and its networks."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from skerry.errors import ModelError
from skerry.schema.job import TASKS_MODEL, JobSpec, Network
from skerry.tasks.models import Models, noting_warnings
from skerry.tasks.registry import find_task
from skerry.worker.graph.builder import Graph, ir_of
from skerry.worker.graph.ir.values import Image
from skerry.worker.graph.serde import json_format
from skerry.worker.models.families import open_model


def named_models(spec: JobSpec) -> dict[str, Network]:
    """The models that a task's job names itself, by tag. It reads nothing."""
    given = find_task(str(spec.task)).given_networks(spec.model, spec.networks)
    return {tag: network for tag, network in given.items() if network.model != TASKS_MODEL}


def warn_of(spec: JobSpec, models: Collection[str]) -> None:
    """Give these models' warnings here, for a job that the service will resolve out of sight."""
    named = named_models(spec)
    for tag, network in named.items():
        if network.model in models:
            with suppress(ModelError):  # The service judges what it sees.
                Models(named).under(tag, open_model(network.model)).warn()


def with_checked_options(spec: JobSpec) -> JobSpec:
    """Each option has its type, and the labels of a file stand in its place."""
    task = find_task(str(spec.task))
    options = task.options.parse(spec.options, task.name)
    return spec.model_copy(update={"options": options.model_dump(mode="json", exclude_unset=True)})


def resolved(spec: JobSpec, copies: Mapping[str, str] = {}) -> JobSpec:
    """It reads the models' config files, and pins each to its revision. Other jobs stay the same.

    The bindings go to the job and not into its graph, whose digest is part of what is reused: a
    model that has only moved computes nothing again.

    `copies` has the path at which to read each model that the job gives by its digest.
    """
    if spec.task is None or spec.resolved:
        return spec
    task, image, spec = find_task(spec.task), Image("image"), with_checked_options(spec)
    given = _moved(task.given_networks(spec.model, spec.networks), copies)
    with noting_warnings() as warnings:
        graph = Graph([image], task.apply(image, None, None, given, spec.options))
    for name, path in copies.items():  # A copy's path means nothing to the job's readers.
        warnings = [warning.replace(path, name) for warning in warnings]
    return spec.model_copy(
        update={
            "name": spec.name or task.name,
            "graph": json.loads(json_format.dumps(replace(ir_of(graph), networks={}))),
            "networks": _moved(graph.networks, {path: name for name, path in copies.items()}),
            "resolved": True,
            "warnings": tuple(dict.fromkeys(warnings)),
        }
    )


def _moved(networks: Mapping[str, Network], places: Mapping[str, str]) -> dict[str, Network]:
    return {
        tag: network.model_copy(update={"model": places.get(network.model, network.model)})
        for tag, network in networks.items()
    }
